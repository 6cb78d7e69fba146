"""Writing shaped batches to the checkpoint, and mending them once the schema is known.

Each batch is measured as soon as it is shaped, on the guess that its types are the final ones.
Only a column for which the guess proves wrong is read, converted and measured again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..model.arrays import Column, Columns, Numbers, contains
from ..model.assets import FileCell
from ..model.batches import Batch
from ..model.digests import cell_digests, row_sizes
from ..model.fields import FieldPath
from ..model.schema import CELL, MIXED, NULL, STRING, Type
from ..model.values import pack
from ..schema.convert import convert, try_cast
from ..work.checkpoints import Writer
from ..work.frames import Measures, pack_columns
from ..work.resolved import ResolvedRows, StoredBatch
from .draft import Draft


class BatchStore:
    def __init__(self, writer: Writer, scanned: Sequence[Batch]) -> None:
        self._writer, self._scanned = writer, scanned
        self._written: list[tuple[StoredBatch, dict[str, Type]]] = []

    def add(
        self, draft: Draft, rows: Numbers, keys: Numbers, source: tuple[int, Batch] | None
    ) -> StoredBatch:
        """Store some of a draft's rows. Columns that are still those of `source` are not copied."""
        old_names = {id(c.array): name for name, c in source[1].columns.items()} if source else {}
        borrowed = {
            name: old_names[id(column.array)]
            for name, column in draft.columns.items()
            if id(column.array) in old_names
        }
        batch = draft.batch.take(rows)
        own = {name: column for name, column in batch.columns.items() if name not in borrowed}
        files, file_rows = _files_of(draft, rows)
        sizes = row_sizes(batch.columns.values(), len(batch))
        np.add.at(sizes, file_rows, np.array([file.size for _, file in files], np.int64))
        digests = {
            name: cell_digests(name, column)
            for name, column in batch.columns.items()
            if not contains(column.type, lambda type_: type_ == MIXED)
        }
        positions = rows if len(rows) < len(draft.batch) else rows[:0]
        measures = Measures(batch.places, positions, keys, sizes, file_rows, digests)
        stored = StoredBatch(
            rows=len(rows),
            source=source[0] if source else None,
            borrowed=borrowed,
            columns_frames=[self._writer.append(pack_columns(own))] if own else [],
            measures_frame=self._writer.append(measures.pack()),
            files_frame=self._writer.append(pack(files)) if files else None,
        )
        self._written.append((stored, batch.type.fields))
        return stored

    def _read(self, stored: StoredBatch, types: dict[str, Type]) -> tuple[Columns, Measures]:
        """A borrowed column has the scan's type, so each is given the one that it was added as."""
        rows = ResolvedRows(self._writer.flushed(), NULL, self._scanned)
        measures = rows.measures(stored)
        found = rows.columns(stored, measures, types)
        return {name: Column(found[name].array, type_) for name, type_ in types.items()}, measures

    def values_at(self, path: FieldPath) -> Iterator[Column]:
        name = str(path[0])
        for stored, types in self._written:
            if name in types:
                columns, measures = self._read(stored, {name: types[name]})
                if found := Draft(Batch(columns, measures.places), [], False).get(path):
                    yield found[0]

    def convert_to(self, schema: Type, *, is_refused: bool) -> None:
        """If the run `is_refused` for its types, what does not convert is null for the checks."""
        for stored, types in self._written:
            unfit = {k: v for k, v in types.items() if not _serves_as(v, schema.fields[k])}
            if not unfit:
                continue
            old, measures = self._read(stored, unfit)
            wanted = {name: schema.fields[name] for name in unfit}
            fitting = {k: v for k, v in old.items() if not is_refused or try_cast(v, wanted[k])}
            new = convert(fitting, Type("struct", fields=wanted), measures.places)
            growth = row_sizes(new.values(), stored.rows) - row_sizes(old.values(), stored.rows)
            measures = measures._replace(
                sizes=measures.sizes + growth,
                digests=measures.digests | {k: cell_digests(k, v) for k, v in new.items()},
            )
            stored.borrowed = {k: v for k, v in stored.borrowed.items() if k not in new}
            stored.columns_frames.append(self._writer.append(pack_columns(new)))
            stored.measures_frame = self._writer.append(measures.pack())


def _files_of(draft: Draft, rows: Numbers) -> tuple[list[FileCell], Numbers]:
    """The files of these rows, in the order of the rows, and where each one's row is among them."""
    file_rows = np.array(draft.file_rows, np.int64)
    if not draft.files:
        return [], file_rows
    order = np.argsort(file_rows, kind="stable")
    order = order[np.isin(file_rows[order], rows)]
    return [draft.files[at] for at in order.tolist()], np.searchsorted(rows, file_rows[order])


def _serves_as(given: Type, wanted: Type) -> bool:
    """Unlike equality, this minds the order of a struct's fields."""
    return given == NULL or pack(STRING if given == CELL else given) == pack(wanted)
