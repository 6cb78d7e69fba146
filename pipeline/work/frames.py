"""Rows as the payload of a checkpoint's frame: their columns as Arrow IPC, and their measures."""

from __future__ import annotations

from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from ..model.arrays import Column, Columns, Numbers
from ..model.batches import Batch, Places
from ..model.schema import Type
from ..model.values import pack, unpack

_decode_types = msgspec.msgpack.Decoder(dict[str, Type]).decode
_Packed = tuple[str, memoryview]
_PackedMeasures = tuple[list[str], list[_Packed], dict[str, _Packed]]


def pack_columns(columns: Columns, note: Any = None) -> memoryview:
    """`note` is any plain value that should travel with them."""
    types = {name: column.type for name, column in columns.items()}
    arrays = {str(at): column.array for at, column in enumerate(columns.values())}
    schema = pa.schema(
        {name: array.type for name, array in arrays.items()},
        {"types": pack(types), "note": pack(note)},
    )
    batch = pa.RecordBatch.from_arrays(list(arrays.values()), schema=schema)
    # Writing to nowhere gives the size. A buffer that had to grow would be copied each time.
    _write(batch, nowhere := pa.MockOutputStream())
    _write(batch, pa.FixedSizeBufferWriter(payload := pa.allocate_buffer(nowhere.size())))
    return memoryview(payload)


def _write(batch: Any, sink: Any) -> None:
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)


def unpack_columns(payload: bytes | memoryview) -> Columns:
    """The arrays point into `payload`: nothing is copied."""
    return _unpack(payload)[0]


def _unpack(payload: bytes | memoryview) -> tuple[Columns, Any]:
    batch = pa.ipc.open_stream(pa.py_buffer(payload)).read_next_batch()
    metadata = batch.schema.metadata
    pairs = zip(_decode_types(metadata[b"types"]).items(), batch.columns, strict=True)
    return {name: Column(array, type_) for (name, type_), array in pairs}, unpack(metadata[b"note"])


def pack_batch(batch: Batch) -> memoryview:
    manifests, sources, lines = batch.places
    places = manifests, sources.astype("<u4").tobytes(), lines.astype("<i8").tobytes()
    flags = batch.split, batch.base, batch.is_typed, batch.is_exact
    return pack_columns(batch.columns, (places, flags, sorted(batch.sparse)))


def unpack_batch(payload: bytes | memoryview) -> Batch:
    columns, ((manifests, sources, lines), (split, base, is_typed, is_exact), sparse) = _unpack(
        payload
    )
    places = Places(manifests, np.frombuffer(sources, "<u4"), np.frombuffer(lines, "<i8"))
    return Batch(columns, places, split, base, is_typed, is_exact, frozenset(sparse))


class Measures(NamedTuple):
    """What resolve works out about each row, so that later steps need not read its values."""

    places: Places
    positions: Numbers  # in the scanned batch
    keys: Numbers  # the hash of each row's key, or of its first asset's path; else empty
    sizes: Numbers  # of its values and its assets
    file_rows: Numbers  # the row that each of the batch's files belongs to
    digests: dict[str, Numbers]  # of each column's cells, with files known only by their paths

    def row_digests(self) -> Numbers:
        return sum(self.digests.values(), np.zeros(len(self.sizes), np.uint64))

    def pack(self) -> bytes:
        manifests, *places = self.places
        arrays = [*places, self.positions, self.keys, self.sizes, self.file_rows]
        digests = {name: _packed(each) for name, each in self.digests.items()}
        return msgspec.msgpack.encode((manifests, list(map(_packed, arrays)), digests))

    @classmethod
    def unpack(cls, frame: Any) -> Measures:
        manifests, arrays, digests = msgspec.msgpack.decode(frame, type=_PackedMeasures)
        sources, lines, positions, keys, sizes, file_rows = map(_unpacked, arrays)
        cells = {name: _unpacked(each) for name, each in digests.items()}
        return cls(Places(manifests, sources, lines), positions, keys, sizes, file_rows, cells)


def _packed(array: Numbers) -> _Packed:
    return array.dtype.str, np.ascontiguousarray(array).view(np.uint8).data


def _unpacked(packed: _Packed) -> Numbers:
    return np.frombuffer(packed[1], packed[0])
