"""Field paths such as `parts[].crop`, which name values at any depth of a row."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

EACH = None
FieldPath = tuple[str | None, ...]
"""Keys to follow, with EACH standing for every item of a list."""
_NAME = r"(?:\\.|[^.\\\[]|\[(?!\]))+"
_STEP = re.compile(rf"({_NAME})|\[\]")
_PATH = re.compile(rf"{_NAME}(?:\[\])*(?:\.{_NAME}(?:\[\])*)*")

# The columns that resolve adds to the rows of a patch or an edit. None is ever published.
GIVEN = "\x01given"
"""Which of the schema's columns the row has, so that one it lacks is not taken for a null.

It is a text of 0s and 1s, with a digit for each column.
"""
RETURNED = "\x01returned"
"""In an edit, the columns whose cells the transform changed, as a list in JSON."""
KEY_PATH = "\x01key"
"""The path that identifies the row, where its file need not be at hand."""


def parse_field(text: str) -> FieldPath:
    if not _PATH.fullmatch(text):
        raise ValueError(f"{text!r} is not a field. Write it like `image` or `parts[].crop`")
    return tuple(re.sub(r"\\(.)", r"\1", name) or EACH for name in _STEP.findall(text))


def field_label(path: FieldPath) -> str:
    """The inverse of `parse_field`."""
    steps = ("[]" if s is EACH else "." + re.sub(r"[.\\]|\[(?=\])", r"\\\g<0>", s) for s in path)
    return "".join(steps)[1:]


def named_fields(names: Iterable[str]) -> list[FieldPath]:
    """What these names may stand for: `a.b` is a column of that name, or a field inside `a`."""
    paths: list[FieldPath] = []
    for name in names:
        paths.append((name,))
        if _PATH.fullmatch(name) and (path := parse_field(name)) != (name,):
            paths.append(path)
    return paths


def named_columns(names: Iterable[str]) -> list[str]:
    """The columns that may hold the fields with these names."""
    return list(dict.fromkeys(str(path[0]) for path in named_fields(names)))


def is_within(path: FieldPath, parent: FieldPath) -> bool:
    """Whether `path` is `parent`, or a field inside it."""
    return path[: len(parent)] == parent


def overlap(first: FieldPath, second: FieldPath) -> bool:
    return is_within(first, second) or is_within(second, first)


def slots(value: Any, path: FieldPath) -> list[tuple[Any, Any]]:
    """Each dict and key, or list and index, at which the value holds something at this path."""
    found: list[tuple[Any, Any]] = [([value], 0)]
    for step in path:
        parents, found = [holder[key] for holder, key in found], []
        for parent in parents:
            if step is EACH and type(parent) is list:
                found += [(parent, index) for index in range(len(parent))]
            elif isinstance(parent, dict) and step in parent:
                found.append((parent, step))
    return found
