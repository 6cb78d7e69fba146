"""Making a value fit the type that `columns` gives it, or saying why it does not."""

from __future__ import annotations

import datetime
import json
import re
import struct
import sys
from decimal import Decimal
from typing import Any

from ..model.findings import Fault, brief
from ..model.json_text import JsonDecoder
from ..model.schema import INTEGER_RANGES, Type

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KEEPS_BLANKS = ("string", "large_string", "json")
_FLOAT_RANGES = {"float32": (1.4e-45, 3.4028235e38), "float64": (5e-324, sys.float_info.max)}


def conform(type_: Type, decimal: str, decoder: JsonDecoder, value: Any) -> Any:
    """The result is still a plain value: dates stay text, and class labels stay names."""
    if value is None or (value == "" and type_.kind not in _KEEPS_BLANKS):
        return None
    if type_.item:
        items = decoder.cell(value) if isinstance(value, str) else value
        if not isinstance(items, list | None):
            raise Fault("bad_value", brief(value), "a list")
        return items and [conform(type_.item, decimal, decoder, item) for item in items]
    try:
        return _scalar(value, type_, decimal)
    except (ValueError, TypeError, KeyError, ArithmeticError):
        raise Fault("bad_value", brief(value), _expectation(type_)) from None


def _scalar(value: Any, type_: Type, decimal: str) -> Any:
    kind = type_.kind
    if kind == "json":
        json.dumps(value, allow_nan=False)
        return value
    if kind in ("string", "large_string"):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if kind == "bool":
        return _BOOLEANS[str(value).strip().lower()]
    if kind == "class_label":
        return _label(value, type_.names)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TypeError
    if kind in INTEGER_RANGES:
        return _integer(value, INTEGER_RANGES[kind])
    if kind.startswith("float"):
        return _float(value, kind, decimal)
    if kind == "date32":
        return datetime.date.fromisoformat(str(value).strip()).isoformat()
    if kind.startswith("timestamp"):
        return _timestamp(str(value).strip(), kind)
    return value  # a time or a decimal, from a Parquet file that vouches for it


def _label(value: Any, names: tuple[str, ...]) -> str:
    if not isinstance(value, str | int):
        raise TypeError
    name = value if isinstance(value, str) else json.dumps(value)
    if not names or name in names:
        return name
    if re.fullmatch("[0-9]+", name) and int(name) < len(names) and not any(map(str.isdigit, names)):
        return names[int(name)]
    raise ValueError


def _integer(value: str | float, allowed: range) -> int:
    if isinstance(value, str):
        whole = re.fullmatch(r"\s*([-+]?[0-9]+)(\.0+)?\s*", value)
        value = int(whole[1] if whole else "")
    if value != int(value) or int(value) not in allowed:
        raise ValueError
    return int(value)


def _float(value: str | float, kind: str, decimal: str) -> float:
    if isinstance(value, str) and ("_" in value or (decimal == "," and "." in value)):
        raise ValueError
    number = float(value.replace(decimal, ".") if isinstance(value, str) else value)
    exact = Decimal(value.replace(decimal, ".") if isinstance(value, str) else value)
    smallest, largest = _FLOAT_RANGES[kind]
    is_out_of_range = exact.is_finite() and exact and not smallest <= abs(number) <= largest
    is_integer = isinstance(value, int) or str(value).strip(" +-").isdigit()
    # A fraction is rounded, as any float is. An integer must come through whole.
    stored = struct.unpack("f", struct.pack("f", number))[0] if kind == "float32" else number
    if is_out_of_range or (is_integer and Decimal(stored) != exact):
        raise ValueError
    return number


def _timestamp(text: str, kind: str) -> str:
    moment = datetime.datetime.fromisoformat(text)
    too_fine = re.search(r"[.,]\d{6}0*[1-9]", text)
    if bool(moment.tzinfo) != ("tz=" in kind) or (too_fine and not kind.startswith("timestamp[ns")):
        raise ValueError
    # One spelling for each moment, so that equal keys look equal.
    return (
        text
        if too_fine
        else (moment.astimezone(datetime.UTC) if moment.tzinfo else moment).isoformat()
    )


def _expectation(type_: Type) -> str:
    if type_.kind == "class_label":
        return f"one of the classes {brief(list(type_.names))}" if type_.names else "a class name"
    if type_.kind.startswith("timestamp"):
        zone = "Z" if "tz=" in type_.kind else ""
        return f"a time like 2024-12-31T23:59:00{zone}"
    if type_.kind.startswith("float"):
        return f'a {type_.kind} (for a decimal comma, set `csv: {{decimal: ","}}`)'
    return "a date like 2024-12-31" if type_.kind == "date32" else f"a valid {type_.kind}"
