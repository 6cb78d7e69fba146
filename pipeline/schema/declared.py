"""Reading values as the type that `columns` declares, and text as the type that is published.

The user has asked for a declared type, so more is allowed than in `convert`: `007` may become 7,
and a fraction is rounded to the width of its float.
"""

from __future__ import annotations

import datetime
import json
import re
import struct
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.arrays import Column, numbers, storage
from ..model.columns import to_column
from ..model.fields import EACH
from ..model.findings import Fault, brief
from ..model.schema import INTEGER_RANGES, NULL, STRING, TIME_UNITS, Type
from .convert import BOOLEANS, MISFITS, as_text, cast, from_values, json_text, try_cast
from .json_text import JsonDecoder
from .labels import class_numbers, label_name

SPELT_AS_TEXT = ("decimal", "date32", "time", "timestamp", "zoned timestamp")
"""The families that JSON can only give as text."""
READ_FROM_TEXT = ("bool", "integer", "float", "duration", *SPELT_AS_TEXT)

_MISSING = r"(?i)^\s*(#?n/?a|<na>|nan|nat|null|none|\\n)?\s*$"
# Three digits after a comma may be thousands.
_DECIMAL_COMMA = r"^(\s*[-+]?\d+),(\d{1,2}|\d{4,})\s*$"
_PADDED = re.compile(r"\s*[-+]?0\d")
_KEEPS_BLANKS = ("string", "large_string", "json")
# For each kind: the smallest and the largest magnitude, and its code for `struct`.
_FLOATS = {
    "float16": (6e-8, 65504, "e"),
    "float32": (1.4e-45, 3.4028235e38, "f"),
    "float64": (5e-324, sys.float_info.max, "d"),
}

# Spellings that Arrow and Python read alike, and that a float64 holds without losing a whole digit.
_PLAIN_NUMBERS = {"integer": r"^-?[0-9]+$", "float64": r"^-?[0-9]{1,15}(\.[0-9]{1,30})?$"}


def read_at_once(column: Column, type_: Type, decimal: str) -> Column | None:
    """The column in that type, if Arrow can convert it. If not, use `value_reader`."""
    given = column.type
    if given == type_ or (given.names and type_ == Type("class_label")):
        return column
    if given == NULL:
        return Column.nulls(len(column.array), type_)
    if given.item and type_.item and given.options == type_.options:
        items = read_at_once(column.children()[EACH], type_.item, decimal)
        return items and column.with_children({EACH: items}, type_)
    try:
        array = _scalars_at_once(column, type_, decimal)
    except (*MISFITS, Fault):
        return None
    return None if array is None else Column(array, type_)


def _scalars_at_once(column: Column, type_: Type, decimal: str) -> Any:
    array, family = column.array, column.type.family
    is_text = family in ("text", "cell")
    if type_.kind == "class_label" and (is_text or family == "integer"):
        distinct = array.dictionary_encode()
        labels = list(map(value_reader(type_), distinct.dictionary.to_pylist()))
        return from_values(labels, type_).array.take(distinct.indices)
    pattern = _PLAIN_NUMBERS.get(type_.family) or _PLAIN_NUMBERS.get(type_.kind)
    if is_text and pattern and decimal == ".":
        array = pc.if_else(pc.equal(array, ""), None, array)
        is_plain = pc.all(pc.match_substring_regex(array, pattern), min_count=0).as_py()
        return array.cast(storage(type_)) if is_plain else None
    if family == type_.family == "float":
        return _rounded(array, type_)
    is_number = family == "integer" and type_.family in ("integer", "float")
    if is_number or (is_text and type_.family == "text") or (family == type_.family and type_.unit):
        return cast(column, type_).array
    return None


def _rounded(floats: Any, type_: Type) -> Any:
    """The floats in another width. None if one of them is too large or too small for it."""
    rounded = floats.cast(storage(type_))
    before, after = numbers(floats), numbers(rounded)
    is_lost = (np.isinf(after) != np.isinf(before)) | ((after == 0) != (before == 0))
    return None if is_lost.any() else rounded


def value_reader(
    type_: Type, decimal: str = ".", decoder: JsonDecoder | None = None
) -> Callable[[Any], Any]:
    """A function that makes one value fit the type. Dates stay text, and labels stay names."""
    convert_item = type_.item and value_reader(type_.item, decimal, decoder)
    classes = class_numbers(type_.names)
    parse_cell = (decoder or JsonDecoder()).cell

    def convert(value: Any) -> Any:
        if value is None or (value == "" and type_.kind not in _KEEPS_BLANKS):
            return None
        if convert_item:
            items = parse_cell(value) if isinstance(value, str) else value
            if not isinstance(items, list | None):
                raise Fault("bad_value", brief(value), "a list")
            return items and list(map(convert_item, items))
        try:
            return _scalar(value, type_, decimal, classes)
        except MISFITS:
            raise Fault("bad_value", brief(value), _expectation(type_)) from None

    return convert


def _scalar(value: Any, type_: Type, decimal: str, classes: dict[str, int]) -> Any:
    kind = type_.kind
    if kind == "class_label":
        name = label_name(value)
        if classes and name not in classes:
            raise ValueError
        return name
    if kind == "json":
        json.dumps(value, allow_nan=False)
        json_text(value)  # raises unless `datasets` could read it back
        return value
    if kind in ("string", "large_string"):
        return as_text(value)
    if kind == "bool":
        return BOOLEANS[str(value).strip().lower()]
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TypeError
    if type_.family in ("integer", "duration"):
        return _integer(value, INTEGER_RANGES.get(kind, INTEGER_RANGES["int64"]))
    if type_.family == "float":
        return _float(value, kind, decimal)
    if kind == "date32":
        return datetime.date.fromisoformat(str(value).strip()).isoformat()
    if kind == "timestamp":
        return _timestamp(str(value).strip(), type_)
    from_values([value], type_)  # raises unless Arrow can hold it exactly
    return value


def _integer(value: str | float, allowed: range) -> int:
    if isinstance(value, str):
        if not (whole := re.fullmatch(r"\s*([-+]?[0-9]+)(\.0+)?\s*", value)):
            raise ValueError
        value = int(whole[1])
    if value != int(value) or int(value) not in allowed:
        raise ValueError
    return int(value)


def _float(value: str | float, kind: str, decimal: str) -> float:
    if isinstance(value, str) and ("_" in value or (decimal == "," and "." in value)):
        raise ValueError
    plain = value.replace(decimal, ".") if isinstance(value, str) else value
    number, exact = float(plain), Decimal(plain)
    smallest, largest, code = _FLOATS[kind]
    is_out_of_range = exact.is_finite() and exact and not smallest <= abs(number) <= largest
    is_integer = isinstance(value, int) or str(value).strip(" +-").isdigit()
    # A fraction is rounded, as any float is. An integer must come through whole.
    stored: float = struct.unpack(code, struct.pack(code, number))[0]
    if is_out_of_range or (is_integer and Decimal(stored) != exact):
        raise ValueError
    return stored


def _timestamp(text: str, type_: Type) -> str:
    """One spelling for each moment, so that equal keys look equal."""
    moment = datetime.datetime.fromisoformat(text)
    fraction = re.search(r"[.,](\d*[1-9])", text)
    digits = len(fraction[1]) if fraction else 0
    if bool(moment.tzinfo) != bool(type_.zone) or digits > 3 * TIME_UNITS.index(type_.unit):
        raise ValueError
    if digits > 6:  # finer than Python's own times
        return text
    return (moment.astimezone(datetime.UTC) if moment.tzinfo else moment).isoformat()


def _expectation(type_: Type) -> str:
    """What a value of this type is, for a message on one that is not."""
    if type_.kind == "class_label":
        return f"one of the classes {brief(list(type_.names))}" if type_.names else "a class name"
    if type_.kind == "timestamp":
        return "a time like 2024-12-31T23:59:00" + ("Z" if type_.zone else "")
    if type_.family == "float":
        return f'a {type_.kind} (for a decimal comma, set `csv: {{decimal: ","}}`)'
    if type_.kind == "json":
        return "JSON that `datasets` can read, with finite numbers and integers of 64 bits"
    return "a date like 2024-12-31" if type_.kind == "date32" else f"a valid {type_.dtype}"


def without_missing(texts: Any) -> Any:
    """With null for blanks and for words such as `n/a`. The same array, if it has none."""
    is_missing = pc.match_substring_regex(texts, _MISSING)
    return pc.if_else(is_missing, None, texts) if pc.any(is_missing).as_py() else texts


def read_texts(texts: Any, type_: Type, decimal: str) -> tuple[Column, dict[int, Fault]]:
    """The values in that type, or in a wider one. Text that is neither is null, with a fault."""
    texts = texts.cast(pa.string())
    if type_.family in ("integer", "float", "decimal") and decimal == ".":
        texts = pc.replace_substring_regex(texts, _DECIMAL_COMMA, r"\1.\2")
    elif type_.family in ("integer", "float", "decimal"):
        # The two change places, so that a point, which marks thousands there, is not read.
        has_point = pc.match_substring(texts, ".")
        with_points = pc.replace_substring(texts, ",", ".")
        texts = pc.if_else(has_point, pc.replace_substring(texts, ".", ","), with_points)
    candidates = [type_, *_wider(type_)]
    if column := _first_that_fits(texts, candidates):
        return column, {}
    readers = list(map(value_reader, candidates))
    values, faults = texts.to_pylist(), {}
    for at, text in enumerate(values):
        values[at] = _read_one(text, readers, type_)
        if values[at] is None and text is not None:
            expected = f"{_expectation(type_)}, as the published values are"
            faults[at] = Fault("bad_value", brief(text), expected)
    if type_.family in SPELT_AS_TEXT:
        good = pa.array(values, pa.string())
    else:
        good = pc.if_else(pa.array([value is None for value in values]), None, texts)
    return _first_that_fits(good, candidates) or to_column(values), faults


def _wider(type_: Type) -> list[Type]:
    if type_.family == "integer":
        return [Type("int64"), Type("uint64"), Type("float64")]
    if type_.family == "float":
        return [Type("float64")]
    if type_.unit and type_.family != "duration":
        return [type_.in_unit(unit) for unit in TIME_UNITS[TIME_UNITS.index(type_.unit) + 1 :]]
    return []


def _first_that_fits(texts: Any, candidates: list[Type]) -> Column | None:
    return next(filter(None, (try_cast(Column(texts, STRING), each) for each in candidates)), None)


def _read_one(text: str | None, readers: list[Callable[[Any], Any]], type_: Type) -> Any:
    """None if the text is no such value. `007` is not, since a number would lose its zeros."""
    if text is None or (type_.family in ("integer", "float") and _PADDED.match(text)):
        return None
    for read in readers:
        try:
            return read(text)
        except Fault:
            continue
    return None
