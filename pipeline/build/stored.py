"""From plain values to the Python values that Arrow stores and gives back."""

from __future__ import annotations

import datetime
import decimal
import json
import struct
from collections.abc import Callable
from typing import Any

from ..model.fields import slots
from ..model.schema import Type
from ..model.values import Values

_FLOAT32 = struct.Struct("f")


def _json_text(value: Any) -> str:
    # `default` matters only while a conflict is being reported, when nothing is published.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=repr)


def _converter(type_: Type) -> Callable[[Any], Any] | None:
    kind = type_.kind
    if kind == "json":
        return _json_text
    if kind == "class_label":
        return {name: number for number, name in enumerate(type_.names)}.__getitem__
    if kind == "float32":
        return lambda value: _FLOAT32.unpack(_FLOAT32.pack(value))[0]
    if kind == "digits":
        return str
    if kind == "date32":
        return datetime.date.fromisoformat
    if kind.startswith("timestamp[ns"):
        from pandas import Timestamp

        return Timestamp  # type: ignore[no-any-return]
    if kind.startswith("timestamp"):
        return datetime.datetime.fromisoformat
    if kind.startswith("time"):
        return datetime.time.fromisoformat
    return decimal.Decimal if kind.startswith("decimal") else None


def convert_to_stored(rows: list[Values], schema: Type) -> None:
    for path, leaf in schema.leaves():
        if convert := _converter(leaf):
            for holder, key in (slot for row in rows for slot in slots(row, path)):
                if holder[key] is not None:
                    holder[key] = convert(holder[key])
