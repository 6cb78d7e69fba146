"""Converting values to another type. No value is ever altered: one that would be is refused."""

from __future__ import annotations

import datetime
import decimal
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from ..model.arrays import Column, Columns, file_parts, null_mask, numbers, storage, struct_array
from ..model.batches import Places
from ..model.columns import nested_column, to_values
from ..model.fields import FieldPath, field_label
from ..model.findings import brief, place
from ..model.schema import ASSET_KINDS, CELL, FILE, JSON, MIXED, NULL, STRING, Type
from .features import type_label
from .labels import class_numbers, label_name

MISFITS = (ValueError, TypeError, KeyError, ArithmeticError, NotImplementedError)
"""What `cast` and `from_values` raise for a value that the type cannot hold."""
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
JSON_INTEGERS = range(-(2**63), 2**64)
"""Those that `datasets` can read inside a `json` value."""

_NUMBERS = {"integer", "float"}
# Without `007`, whose zeros a number would lose.
_NUMBER = r"^[-+]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"
_LONG_DIGITS = re.compile(r"[0-9]{19}")
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def convert(columns: Columns, schema: Type, places: Places) -> Columns:
    """The rows in another schema. A DataError names the first value that would be altered.

    A field that only the schema has is null, and one that it lacks is left out. A class keeps its
    name, and gets the number that the schema gives it.
    """
    converted = {}
    for name, type_ in schema.fields.items():
        column = columns.get(name) or Column.nulls(len(places.lines), NULL)
        try:
            converted[name] = cast(column, type_)
        except MISFITS:
            row, path, value, wanted = _first_misfit(column, type_, (name,))
            raise DataError(
                f"{place(*places.at(row))}: {field_label(path)}: {brief(value)} cannot become "
                f"{type_label(wanted)} without being altered. Correct it, or use a type that "
                "holds it."
            ) from None
    return converted


def try_cast(column: Column, type_: Type) -> Column | None:
    try:
        return cast(column, type_)
    except MISFITS:
        return None


def _first_misfit(column: Column, type_: Type, path: FieldPath) -> tuple[int, FieldPath, Any, Type]:
    """The first cell that does not fit, and in it the field to blame, its value and its type."""
    start, stop = 0, len(column.array)
    while stop - start > 1:
        middle = (start + stop) // 2
        if try_cast(column.slice(start, middle), type_):
            start = middle
        else:
            stop = middle
    cell = column.slice(start, start + 1)
    for step, child in cell.children().items():
        wanted = type_.children.get(step)
        if wanted and not try_cast(child, wanted):
            return start, *_first_misfit(child, wanted, (*path, step))[1:]
    return start, path, to_values(cell)[0], type_


def cast(column: Column, type_: Type) -> Column:
    """The column in that type. Raises one of `MISFITS` if a value would be altered."""
    array, given = column
    if given == type_ and array.type == storage(type_):  # equal types may order fields otherwise
        return column
    if array.null_count == len(array) or (given == CELL and _is_all_blank(array, type_)):
        return Column.nulls(len(array), type_)
    if given.kind in ASSET_KINDS or type_.kind in ASSET_KINDS:
        return _cast_files(column, type_)
    if given.kind == type_.kind and type_.kind in ("list", "struct"):
        old, absent = column.children(), Column.nulls(len(array), NULL)
        children = {k: cast(old.get(k, absent), each) for k, each in type_.children.items()}
        return _in_shape(column.with_children(children, type_))
    if given in (MIXED, JSON) or type_ == JSON or given.children or type_.children:
        return _in_shape(from_values(to_values(column), type_))
    return Column(_cast_scalars(column, type_), type_)


def _is_all_blank(cells: Any, type_: Type) -> bool:
    """A blank cell is empty text in a text column, and null in any other."""
    return type_.family != "text" and not pc.max(pc.binary_length(cells)).as_py()


def _cast_files(column: Column, type_: Type) -> Column:
    array, given = column
    if given.is_file and type_.family == "bytes":
        contents = file_parts(array)[0]
        if contents.null_count > array.null_count:
            raise ValueError("a file is only linked to")
        return Column(contents.cast(storage(type_)), type_)
    if given.is_file and type_.is_file:
        parts = dict(zip(FILE.fields, file_parts(array), strict=True))
    elif given.family == "bytes":
        parts = {"bytes": array.cast(pa.binary()), "path": pa.nulls(len(array), pa.string())}
    else:
        return from_values(to_values(column), type_)
    return Column(struct_array(parts, null_mask(array), len(array)), type_)


def _in_shape(column: Column) -> Column:
    """Arrow knows nothing of the shape that an ArrayXD feature gives, so it is checked here."""
    lists = column.array
    for length in column.type.options.get("shape", ()):
        if length is not None and (numbers(pc.list_value_length(lists), length) != length).any():
            raise ValueError("an array has another shape")
        lists = lists.flatten()
    return column


def _cast_scalars(column: Column, type_: Type) -> Any:
    array, given = column
    source = "text" if given == CELL else given.family
    families, wanted = {source, type_.family}, storage(type_)
    if type_.kind == "class_label":
        distinct = array.dictionary_encode()
        values = to_values(Column(distinct.dictionary, given))
        # A class that has no name, such as -1, keeps its number. Any other label must be a class.
        labels = from_values(values if given.names else _each(label_name, values), type_)
        return labels.array.take(distinct.indices)
    if families <= _NUMBERS or (given.names and type_.family in _NUMBERS):
        return _cast_numbers(array, wanted)
    if len(families) == 1:
        return array.cast(wanted)  # Arrow refuses a time or a decimal that would be cut
    if families == {"date32", "timestamp"}:
        if not (times := array.cast(wanted)).cast(array.type).equals(array):
            raise ValueError("a time of day would be lost")
        return times
    if source == "bool" and type_.family in _NUMBERS:
        return _cast_numbers(array.cast(pa.int8()), wanted)
    if families == {"integer", "bool"} or (source == "decimal" and type_.family in _NUMBERS):
        array, source = array.cast(pa.string()), "text"
    if source == "text" and type_.family in (*_NUMBERS, "duration"):
        return _parse_numbers(pc.utf8_trim_whitespace(array), type_)
    if source == "text" and type_.kind == "bool":
        texts = pc.utf8_lower(pc.utf8_trim_whitespace(array)).to_pylist()
        return pa.array([None if text is None else BOOLEANS[text] for text in texts], wanted)
    if source == "duration":
        raise TypeError("a duration would lose its unit")
    return from_values(to_values(column), type_).array


def _cast_numbers(array: Any, wanted: Any) -> Any:
    if pa.types.is_integer(array.type) and pa.types.is_integer(wanted):
        return array.cast(wanted)
    floats = array.cast(pa.float64())  # Arrow refuses an integer that would not stay whole
    converted = floats.cast(wanted)
    if not np.array_equal(numbers(converted.cast(pa.float64())), numbers(floats), equal_nan=True):
        raise ValueError("a number would be rounded")
    return converted


def _parse_numbers(texts: Any, type_: Type) -> Any:
    """A narrow float takes the text that it is printed as, so `0.1` is a float32."""
    if not pc.all(pc.match_substring_regex(texts, _NUMBER), min_count=0).as_py():
        raise ValueError("some text is not a number")
    if type_.family != "float":
        whole = pc.replace_substring_regex(texts, r"^\+|\.0*$", "")
        return whole.cast(pa.int64() if type_.unit else storage(type_)).cast(storage(type_))
    floats = texts.cast(pa.float64())
    sizes = abs(numbers(floats, 1))
    for text in pc.unique(texts.filter((sizes >= 2**53) | (sizes == 0))).to_pylist():
        exact, stored = decimal.Decimal(text), decimal.Decimal(float(text))
        if stored != exact and (text.lstrip("+-").isdigit() or not stored.is_normal()):
            raise ValueError("a number is too large or too small for a float")
    if type_.kind == "float64":
        return floats
    rounded = floats.cast(storage(type_))
    wide, narrow = numbers(floats), numbers(rounded)
    differs = narrow != wide
    if (narrow[differs].astype(str).astype(np.float64) != wide[differs]).any():
        raise ValueError("a number would be rounded")
    return rounded


def from_values(values: list[Any], type_: Type) -> Column:
    """A column from plain values, in which a label is a name and a date or a decimal is text."""
    if type_.kind in ASSET_KINDS:
        return Column(from_values(values, FILE).array, type_)
    kinds = set(map(type, values)) - {type(None)}
    if type_.kind not in ("list", "struct"):
        return Column(_scalars_from_values(values, kinds, type_), type_)
    if not kinds <= {list if type_.item else dict}:
        raise TypeError("a value has another shape")
    if dict in kinds and not type_.fields.keys() >= set().union(*filter(None, values)):
        raise KeyError("an object has a key that the type lacks")
    return nested_column(values, type_, lambda step, each: from_values(each, type_.children[step]))


def _scalars_from_values(values: list[Any], kinds: set[type], type_: Type) -> Any:
    family, wanted = type_.family, storage(type_)
    if family in (*_NUMBERS, "duration"):
        if not kinds <= {int, float}:
            raise TypeError("a value is not a number")
        if family == "float":
            return _cast_numbers(pa.array(values, pa.float64()), wanted)
        return pa.array(_each(_whole, values) if float in kinds else values, wanted)
    if type_.kind == "timestamp":
        return pa.array(values, pa.string()).cast(wanted)
    if family == "time":  # by way of Arrow's timestamps, since Python's times stop at microseconds
        moments = pa.array(_each("1970-01-01T".__add__, values), pa.string())
        return moments.cast(pa.timestamp("ns")).view(pa.time64("ns")).cast(wanted)
    if type_.names:
        classes = {"": None, **class_numbers(type_.names)}  # a blank cell is null
        return pa.array(_each(lambda label: _class_number(label, classes), values), wanted)
    if family == "bytes" and str in kinds:
        raise TypeError("text is not bytes")
    parse = _PARSERS.get(family)
    return pa.array(_each(parse, values) if parse else values, wanted)


def _each(function: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    return [None if value is None else function(value) for value in values]


def _whole(number: float) -> int:
    if number != int(number):
        raise ValueError("a number has a fraction")
    return int(number)


def _class_number(label: str | float, classes: dict[str, int | None]) -> int | None:
    """A number that names no class stays as it is, as -1 does for a row that has none."""
    if isinstance(label, str):
        return classes[label]
    return classes.get(str(_whole(label)), _whole(label))


def json_text(value: Any) -> str:
    """Raises one of `MISFITS` for a value that `datasets` could not read back."""
    text = _encode_json(value)
    if _LONG_DIGITS.search(text):
        json.loads(text, parse_int=lambda digits: JSON_INTEGERS.index(int(digits)))
    return text


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    JSON.family: json_text,
    STRING.family: as_text,
    "class_label": as_text,  # until its classes are known, a label is held by name
    "decimal": lambda value: decimal.Decimal(str(value)),
    "date32": datetime.date.fromisoformat,
}
