"""Class labels: which number a label has, and where a new class goes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any, Literal

from ..model.arrays import Column
from ..model.columns import to_values
from ..model.schema import MIXED

_INTEGER = re.compile(r"-?[0-9]{1,18}")
UNLABELLED = -1  # what `datasets` gives a row that has no class


def class_numbers(names: tuple[str, ...]) -> dict[str, int]:
    """A label is a class's name, or its number if no name could be mistaken for one."""
    classes = {str(UNLABELLED): UNLABELLED} if names else {}
    if not any(map(str.isdigit, names)):
        classes |= {str(number): number for number in range(len(names))}
    return classes | {name: number for number, name in enumerate(names)}


def with_new_classes(names: Iterable[str], labels: set[str]) -> tuple[str, ...]:
    """The classes that there are, and then the new ones, sorted. Numbers sort as numbers."""
    known = tuple(dict.fromkeys(names))
    new = labels.difference(known, [str(UNLABELLED)] if known else [])
    is_numeric = all(map(_INTEGER.fullmatch, new))
    return (*known, *sorted(new, key=lambda name: (int(name) if is_numeric else 0, name)))


def labels_in(column: Column) -> set[str]:
    """The distinct labels that a column gives as text."""
    if column.type.names:
        return set()
    distinct = column if column.type == MIXED else Column(column.array.unique(), column.type)
    return {label for label in to_values(distinct) if isinstance(label, str) and label}


def label_name(label: Any) -> str:
    """A label as text. A float must be whole, as those are in which pandas holds integers."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if not isinstance(label, str | int):
        raise TypeError("a label is text, a whole number or a boolean")
    return label if isinstance(label, str) else json.dumps(label)


def number_in(label: Any, *, is_cell: bool) -> int | None:
    """The whole number that a label is, if it is one. Text is not, but a cell of digits is."""
    if isinstance(label, str):
        return int(label) if is_cell and _INTEGER.fullmatch(label) else None
    is_whole = type(label) is int or (type(label) is float and label.is_integer())
    return int(label) if is_whole else None


def reading_of_numbers(
    given: set[int], names: tuple[str, ...], is_typed: bool, is_patch: bool
) -> tuple[Literal["numbers", "names"], int | None]:
    """Whether these labels are the numbers of classes or their names, and one that is in doubt.

    The two can be confused only if some class is named by digits, as stars from 1 to 5 are.
    """
    if not any(map(str.isdigit, names)):
        return "numbers", None
    numbers = given.intersection(range(len(names)))
    shifted = {number for number in numbers if names[number] != str(number)}
    unnamed = {number for number in given if str(number) not in names}
    if not shifted:
        return "names", None
    if is_patch and is_typed:  # such as a loaded dataset, by way of pandas
        return ("numbers", None) if numbers == given else ("names", min(shifted))
    if is_patch:
        is_clear = numbers != given and not unnamed
        return "names", None if is_clear else min(shifted)
    # In a whole upload, the config has declared that the source's values are names.
    return "names", min(shifted) if numbers == given and unnamed else None
