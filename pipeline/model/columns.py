"""From Python values to columns and back, losing nothing on the way.

Values that all have one shape get the Arrow type that is natural for them. Any others are packed
as they are, until resolve has seen all rows and can choose their type.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from . import limits
from .arrays import Column, Columns, list_array, list_parts, running_total, storage, struct_array
from .fields import EACH
from .schema import ASSET_KINDS, FILE, LIST, MIXED, NULL, STRUCT, Type
from .values import Values, column_of, holders_of, names_in, pack, plain, unpack

NATURAL_TYPES = {bool: Type("bool"), int: Type("int64"), float: Type("float64")}
NATURAL_TYPES |= {str: Type("string"), bytes: Type("bytes")}
_PLAIN_FAMILIES = ("null", "bool", "integer", "float", "text", "cell", "bytes")


class _IrregularError(Exception):
    """No Arrow type holds these values exactly."""


def to_columns(rows: list[Values]) -> tuple[Columns, frozenset[str]]:
    """The rows as columns, and the names of those in which null stands for an absent key."""
    names = names_in(rows)
    if sum(map(len, rows)) == len(names) * len(rows):
        return {name: to_column(column_of(rows, name)) for name in names}, frozenset()
    holders = holders_of(rows)  # rows may each have a few of very many keys
    columns = {
        name: _spread([rows[at][name] for at in ats], ats, len(rows))
        for name, ats in holders.items()
    }
    return columns, frozenset(name for name in names if len(holders[name]) < len(rows))


def _spread(values: list[Any], rows: list[int], length: int) -> Column:
    """A column with `values` at `rows`, and null elsewhere. A None is packed, to tell it apart."""
    if len(values) == length:
        return to_column(values)
    column = packed_column(values) if None in values else to_column(values)
    positions = np.full(length, -1)
    positions[rows] = np.arange(len(rows))
    return column.take(pa.array(positions, mask=positions < 0))


def to_column(values: list[Any]) -> Column:
    try:
        return _regular_column(values, 1)
    except _IrregularError:
        return packed_column(values, _nulls(values))


def packed_column(values: list[Any], mask: Any = None) -> Column:
    return Column(pa.array(list(map(pack, values)), storage(MIXED), mask=mask), MIXED)


def _regular_column(values: list[Any], depth: int) -> Column:
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return Column.nulls(len(values), NULL)
    if len(kinds) > 1 or depth > limits.NESTING:
        raise _IrregularError
    if type_ := NATURAL_TYPES.get(next(iter(kinds))):
        try:
            return Column(pa.array(values, storage(type_)), type_)
        except OverflowError:
            raise _IrregularError from None
    if kinds == {dict}:
        shapes = {tuple(each) for each in values if each is not None}
        if len(shapes) > 1 or not 0 < len(shapes.pop()) <= limits.FIELDS:
            raise _IrregularError
    like = LIST if kinds == {list} else STRUCT
    return nested_column(values, like, lambda _, inner: _regular_column(inner, depth + 1))


def nested_column(
    values: list[Any], like: Type, child: Callable[[str | None, list[Any]], Column]
) -> Column:
    """A column of lists or of objects. `child` makes one of their items, or of each field."""
    if like.kind == "list":
        items = child(EACH, list(chain.from_iterable(filter(None, values))))
        offsets = running_total([len(each) if each else 0 for each in values])
        type_ = like.with_children({EACH: items.type})
        return Column(list_array(offsets, items.array, _nulls(values), type_), type_)
    objects = [each or {} for each in values]
    names = like.fields or names_in(objects)
    fields = {name: child(name, column_of(objects, name)) for name in names}
    array = struct_array({k: v.array for k, v in fields.items()}, _nulls(values), len(values))
    return Column(array, like.with_children({k: v.type for k, v in fields.items()}))


def _nulls(values: list[Any]) -> Any:
    flags = [value is None for value in values]
    return pa.array(flags, pa.bool_()) if any(flags) else None


def to_values(column: Column) -> list[Any]:
    """As plain values: a label is its name, JSON is decoded, and a date or a decimal is text."""
    array, type_ = column
    values: list[Any]
    if type_.kind in ASSET_KINDS:
        return to_values(Column(array, FILE))
    if all(leaf.family in _PLAIN_FAMILIES for _, leaf in type_.leaves()):
        return list(array.to_pylist())
    if type_ == MIXED:
        return [each and unpack(each) for each in array.to_pylist()]
    if type_.kind not in ("list", "struct"):
        return _scalar_values(array, type_)
    children = {step: to_values(child) for step, child in column.children().items()}
    if type_.item:
        values = [children[EACH][a:b] for a, b in pairwise(list_parts(array)[0].tolist())]
    else:
        cells = zip(*children.values(), strict=True)
        values = [dict(zip(children, each, strict=True)) for each in cells]
    present = array.is_valid().to_pylist()
    return [value if is_there else None for value, is_there in zip(values, present, strict=True)]


def _scalar_values(array: Any, type_: Type) -> list[Any]:
    if type_.kind == "json":
        return [text and json.loads(text) for text in array.to_pylist()]
    if type_.kind == "class_label":
        names = dict(enumerate(type_.names))
        return [names.get(label, label) for label in array.to_pylist()]
    if type_.family == "duration":
        return list(array.cast(pa.int64()).to_pylist())
    if type_.unit == "ns":  # Python's own times stop at microseconds
        try:
            array = array.cast(storage(type_.in_unit("us")))
        except pa.ArrowInvalid:
            return _as_arrow_spells_them(array)
    try:
        return list(map(plain, array.to_pylist()))
    except (OverflowError, ValueError):  # a year beyond Python's calendar
        return _as_arrow_spells_them(array)


def _as_arrow_spells_them(array: Any) -> list[Any]:
    return [text and text.replace(" ", "T", 1) for text in array.cast(pa.string()).to_pylist()]
