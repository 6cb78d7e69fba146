"""Plain values (what JSON holds, and bytes), and their encoding in checkpoints and digests."""

from __future__ import annotations

import datetime
import decimal
import json
import os
from collections.abc import Mapping
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import xxhash

from .findings import Fault

Values = dict[str, Any]
Columns = dict[str, list[Any]]

_BIG_INTEGER = 1
_SCALARS = {type(None), bool, int, float, str, bytes}
_in_order = msgspec.msgpack.Encoder().encode
_sorted = msgspec.msgpack.Encoder(order="deterministic").encode


def _from_extension(_code: int, data: memoryview) -> int:
    return int(bytes(data))


unpack = msgspec.msgpack.Decoder(ext_hook=_from_extension).decode


def _wrap_big_integers(value: Any) -> Any:
    if type(value) is dict:
        return {key: _wrap_big_integers(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_wrap_big_integers(item) for item in value]
    if type(value) is int and not -(2**63) <= value < 2**64:
        return msgspec.msgpack.Ext(_BIG_INTEGER, str(value).encode())
    return value


def pack(value: Any) -> bytes:
    try:
        return _in_order(value)
    except OverflowError:
        return _in_order(_wrap_big_integers(value))


def pack_each(values: list[Any]) -> list[bytes]:
    """Encode each value so that the order of an object's keys makes no difference."""
    try:
        return list(map(_sorted, values))
    except OverflowError:
        return list(map(_sorted, _wrap_big_integers(values)))


def unpack_joined(data: bytes, count: int) -> list[Any]:
    """Decode `count` values that were packed one by one and joined."""
    values: list[Any] = unpack(b"\xdd" + count.to_bytes(4, "big") + data)
    return values


def names_in(rows: list[Values]) -> list[str]:
    """In the order first seen."""
    if rows and len(set().union(*rows)) == len(rows[0]):
        return list(rows[0])
    return list(dict.fromkeys(chain.from_iterable(rows)))


def column_of(rows: list[Values], name: str) -> list[Any]:
    try:
        return list(map(itemgetter(name), rows))
    except KeyError:
        return [row.get(name) for row in rows]


def digest(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(pack(parts))


def plain(value: Any) -> Any:
    """Copy what a hook or a typed manifest gave into plain values."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise Fault("hook_result", "an object whose keys are not all text")
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, decimal.Decimal):
        return str(value)
    for scalar in (str, int, float):  # enums, and YAML's own subclasses
        if isinstance(value, scalar):
            return "".join([value, ""]) if isinstance(value, str) else scalar(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return plain(value.tolist())
    raise Fault("hook_result", f"a value of type {type(value).__name__}")


def key_texts(columns: list[list[Any]]) -> list[str]:
    """Each row's key as text, from its key columns. A row with no key gets an empty text."""
    if len(columns) == 1:
        return [value if type(value) is str else _key_part(value) for value in columns[0]]
    rows = zip(*(key_texts([column]) for column in columns), strict=True)
    return [json.dumps(parts, ensure_ascii=False) if any(parts) else "" for parts in rows]


def _key_part(value: Any) -> str:
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return "" if value is None else str(value)
