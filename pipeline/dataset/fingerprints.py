"""A key for each row and a digest for each cell: what a diff compares.

They are made from values as Arrow stores them, so rows about to be built and rows read from a
published shard give the same ones. Absent and null are alike, as are 1 and 1.0.
"""

from __future__ import annotations

import datetime
import posixpath
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import msgspec
import xxhash

from ..model.fields import FieldPath, field_label, parse_field, slots
from ..model.lazy import Lazy
from ..model.shards import Identity
from ..model.values import Columns, Values, key_texts, pack_each

_AS_THEY_ARE = {type(None), bool, int, str, bytes}
_NULL = b"\xc0"


class Embedded:
    """An asset in a cell. An inlined text keeps no path in the shard."""

    __slots__ = ("digest", "inlined", "path")

    def __init__(self, path: str, digest: Lazy[bytes], inlined: bool = False) -> None:
        self.path, self.digest, self.inlined = path, digest, inlined


class Fingerprints(msgspec.Struct, array_like=True):
    """Of one row group."""

    keys: list[str]
    cells: dict[str, bytes]  # by column: a little-endian 32-bit digest a row, 0 for null


def unpack_fingerprints(data: bytes) -> Iterator[Fingerprints]:
    for group in msgspec.msgpack.decode(data, type=list[msgspec.Raw]):
        yield msgspec.msgpack.decode(group, type=Fingerprints)


def filled_rows(rows: list[Values], fields: list[FieldPath]) -> dict[str, int]:
    """For each asset field, how many rows have a file there."""
    return {
        field_label(path): sum(any(holder[key] for holder, key in slots(row, path)) for row in rows)
        for path in fields
    }


def fingerprint(columns: Columns, identity: Identity, base_names: bool = False) -> Fingerprints:
    """`base_names` compares files as `push_to_hub` names them, without their folders."""
    import numpy as np

    def name(file: Embedded) -> str:
        return posixpath.basename(file.path) if base_names else file.path

    def canonical(value: Any, with_bytes: bool) -> Any:
        if type(value) in _AS_THEY_ARE:
            return value
        if type(value) is float:
            return int(value) if value.is_integer() else value
        if isinstance(value, Embedded):
            digest = value.digest.get() if with_bytes or value.inlined else None
            return [None if value.inlined else name(value), digest]
        if isinstance(value, dict):
            return {k: canonical(v, with_bytes) for k, v in value.items() if v is not None}
        if isinstance(value, list | tuple):
            return [canonical(item, with_bytes) for item in value]
        if isinstance(value, datetime.datetime) and value.tzinfo:
            value = value.astimezone(datetime.UTC)
        return str(value)

    def digests(column: str, with_bytes: bool) -> Any:
        values, kinds = columns[column], types[column]
        if not (
            kinds <= _AS_THEY_ARE or (kinds == {float} and not any(map(float.is_integer, values)))
        ):
            values = [canonical(value, with_bytes) for value in values]
        seed = xxhash.xxh3_64_intdigest(column.encode())
        hashes = map(xxhash.xxh3_64_intdigest, pack_each(values), repeat(seed))
        # Taking away the digest of null leaves 0 there.
        null = np.uint64(xxhash.xxh3_64_intdigest(_NULL, seed))
        return np.fromiter(hashes, np.uint64, len(values)) ^ null

    types = {column: set(map(type, values)) for column, values in columns.items()}
    cells = {column: digests(column, True) for column in sorted(columns)}
    if identity.by == "content":  # with each file's path, but not its bytes
        total: Any = sum(
            cells[column] if types[column] <= {*_AS_THEY_ARE, float} else digests(column, False)
            for column in columns
        )
        keys = total.astype(">u8").tobytes().hex(" ", 8).split()
    else:
        paths = [parse_field(f) if identity.by == "asset" else (f,) for f in identity.fields]
        parts = [_first_values(columns, path) for path in paths]
        keys = key_texts([[name(v) if isinstance(v, Embedded) else v for v in p] for p in parts])
    return Fingerprints(
        keys, {column: each.astype("<u4").tobytes() for column, each in cells.items()}
    )


def _first_values(columns: Columns, path: FieldPath) -> list[Any]:
    column = columns.get(top := str(path[0])) or [None] * len(next(iter(columns.values())))
    if len(path) == 1:
        return column
    return [next((h[k] for h, k in slots({top: v}, path) if h[k]), None) for v in column]


def join_fingerprints(runs: list[Fingerprints]) -> Fingerprints:
    """Of runs with the same columns. A column that is null throughout is left out."""
    cells = {name: b"".join(run.cells[name] for run in runs) for name in runs[0].cells}
    keys = list(chain.from_iterable(run.keys for run in runs))
    return Fingerprints(keys, {name: data for name, data in cells.items() if any(data)})
