"""Plain values (what JSON holds, and bytes), and their encoding in checkpoints and digests."""

from __future__ import annotations

import json
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import xxhash

Values = dict[str, Any]

_BIG_INTEGER = 1
_encode = msgspec.msgpack.Encoder().encode
_NIL = _encode(None)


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
        return _encode(value)
    except OverflowError:
        return _encode(_wrap_big_integers(value))


def pack_each(values: list[Any]) -> list[bytes]:
    try:
        return list(map(_encode, values))
    except OverflowError:
        return list(map(pack, values))


def unpack_each(packed: list[bytes | None]) -> list[Any]:
    """Decodes all of them in one call, as the items of one list."""
    items = b"".join([each or _NIL for each in packed])
    values: list[Any] = unpack(b"\xdd" + len(packed).to_bytes(4, "big") + items)
    return values


def names_in(rows: list[Values]) -> list[str]:
    """The keys that any of the rows has, in the order first seen."""
    if rows and len(set().union(*rows)) == len(rows[0]):
        return list(rows[0])
    return list(dict.fromkeys(chain.from_iterable(rows)))


def column_of(rows: list[Values], name: str) -> list[Any]:
    try:
        return list(map(itemgetter(name), rows))
    except KeyError:
        return [row.get(name) for row in rows]


def key_text(value: object) -> str:
    """One value of a key. It is empty if there is none."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return "" if value is None else str(value)


def digest(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(pack(parts))
