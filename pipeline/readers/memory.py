"""Data in memory: datasets, data frames, Arrow tables and streams, and iterables of dicts."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from ..model.arrays import numbers
from ..model.batches import Batch, Places
from ..work.scanned import Group
from .reading import BATCH_BYTES, BATCH_ROWS, Reading
from .table import Table, checked_type, type_notices

_STREAMED_ROWS = 100  # few, since each may hold an image


def is_instance(data: object, module: str, *classes: str) -> bool:
    """Without importing the module: if nothing has, `data` cannot be one of its classes."""
    return isinstance(data, tuple(getattr(sys.modules.get(module), name, ()) for name in classes))


class MemoryTable(Table):
    """An Arrow table, or those of its rows that `order` picks."""

    def __init__(self, name: str, table: Any, order: Any = None) -> None:
        self._batches = [batch for batch in table.to_batches() if len(batch)]
        self._starts = np.array([0, *accumulate(map(len, self._batches))])
        self._order = None if order is None else numbers(order.combine_chunks()).astype(np.int64)
        if order is None:
            groups = [Group(len(batch), batch.nbytes) for batch in self._batches]
        else:
            groups = [Group(len(order), table.nbytes * len(order) // (len(table) or 1))]
        super().__init__(name, table.schema, groups)

    def record_batches(self, start: int, stop: int) -> list[Any]:
        if self._order is not None:
            return [self._gather(self._order[start:stop])]
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right") - 1
        starts = self._starts[first : last + 1].tolist()
        return [
            batch[max(start - at, 0) : stop - at]
            for batch, at in zip(self._batches[first : last + 1], starts, strict=True)
        ]

    def _gather(self, rows: Any) -> Any:
        """`Table.take` would first join all of the table's chunks, which may not fit in memory."""
        ascending = np.argsort(rows, kind="stable")
        rows = rows[ascending]
        cuts = np.searchsorted(rows, self._starts)
        holders = np.searchsorted(self._starts, rows, "right") - 1
        within = pa.array(rows - self._starts[holders])
        parts = [
            self._batches[at].take(within[cuts[at] : cuts[at + 1]])
            for at in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        return pa.concat_batches(parts).take(np.argsort(ascending))


def lasting_table(data: object, name: str) -> MemoryTable | None:
    """If `data` is Arrow already, and can be read any number of times."""
    if is_instance(data, "datasets", "Dataset"):
        return _dataset_table(data, name)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return MemoryTable(name, pa.table(data))
    return None


def _dataset_table(dataset: Any, name: str) -> MemoryTable:
    # After select, filter or shuffle, only this private attribute has the order of the rows. The
    # public ways to follow it copy the dataset, or slice it one row at a time.
    order = None if dataset._indices is None else dataset._indices.column(0)
    table = dataset.data.table.replace_schema_metadata(dataset.features.arrow_schema.metadata)
    return MemoryTable(name, table, order)


def arrow_batches(data: Any, reading: Reading) -> Iterator[Batch] | None:
    """Reads `data` once. None if it has no Arrow form, and so can only be iterated."""
    if is_instance(data, "pandas", "DataFrame"):
        data = _from_pandas(data, reading)
    if table := lasting_table(data, reading.manifest):
        for finding in table.notices():
            reading.report(finding)
        return table.batches()
    if is_instance(data, "datasets", "IterableDataset") and data.features:
        tables = data.with_format("arrow").iter(batch_size=_STREAMED_ROWS)
        return _stream(data.features.arrow_schema, tables, reading)
    if hasattr(data, "__arrow_c_stream__"):
        reader = pa.RecordBatchReader.from_stream(data)
        return _stream(reader.schema, map(pa.table, reader), reading)
    return None


def _from_pandas(frame: Any, reading: Reading) -> Any:
    """An index is a column only if it has a name, or is something other than row numbers."""
    is_numbering = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    try:
        return pa.Table.from_pandas(frame, preserve_index=not is_numbering)
    except (pa.ArrowException, OverflowError, ValueError) as error:
        raise reading.error(None, f"Arrow cannot hold this frame ({error}).") from None


def _stream(schema: Any, tables: Iterable[Any], reading: Reading) -> Iterator[Batch]:
    """Cuts large tables and joins small ones."""
    name, done = reading.manifest, 0
    checked_type(schema, name)
    for finding in type_notices(schema, name):
        reading.report(finding)
    for run in _runs(tables):
        joined = pa.concat_tables(run).replace_schema_metadata(_features_only(schema))
        for batch in MemoryTable(name, joined).batches():
            batch.places = Places.in_one(name, batch.places.lines + done)
            yield batch
        done += len(joined)


def _features_only(schema: Any) -> dict[bytes, bytes]:
    return {key: value for key, value in (schema.metadata or {}).items() if key == b"huggingface"}


def _runs(tables: Iterable[Any]) -> Iterator[list[Any]]:
    run, size, rows = [], 0, 0
    for table in tables:
        run.append(table)
        size, rows = size + table.nbytes, rows + len(table)
        if size >= BATCH_BYTES // 2 or rows >= BATCH_ROWS // 2:
            yield run
            run, size, rows = [], 0, 0
    if run:
        yield run
