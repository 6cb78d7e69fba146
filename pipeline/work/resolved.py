"""The resolve checkpoint: what it records, and reading its rows back.

Columns that resolve left as they were are not stored again. They are read from the scan.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from ..model.assets import FileCell
from ..model.findings import Finding
from ..model.schema import Type
from ..model.shards import Identity, ShardPlan
from .checkpoints import read_frame

if TYPE_CHECKING:
    from ..model.arrays import Columns
    from ..model.batches import Batch, ResolvedBatch
    from .frames import Measures

CHECKPOINT = "resolve"


class StoredBatch(Struct, array_like=True):
    """Where to find a batch of one split's rows. A frame is an offset in the checkpoint."""

    rows: int
    source: int | None  # the scanned batch that it borrows columns from
    borrowed: dict[str, str]  # the name that each of those columns has there
    columns_frames: list[int]  # a later frame's columns replace an earlier one's
    measures_frame: int
    files_frame: int | None


class Resolved(Struct):
    """The summary of the resolve checkpoint."""

    digest: str
    schema: Type
    identity: Identity
    splits: dict[str, list[StoredBatch]]
    rows: int
    skipped: int
    findings: list[Finding]
    published_schema: Type | None  # the one that `schema` was chosen to agree with
    shared_by: tuple[str, ...]  # the columns whose values picked the shares of rows with no key
    reads_frames: list[int]  # what the transform read
    is_reusable: bool  # whether those reads and its rows' files are all that it depends on


@dataclass(frozen=True)
class ResolvedRows:
    """The rows of one subset, read a batch at a time."""

    checkpoint: Path
    schema: Type
    scanned: Sequence[Batch]

    def files(self, stored: StoredBatch) -> list[FileCell]:
        """One for each cell that names a file, in the order of the rows."""
        if stored.files_frame is None:
            return []
        frame = read_frame(self.checkpoint, stored.files_frame)
        return msgspec.msgpack.decode(frame, type=list[FileCell])

    def measures(self, stored: StoredBatch) -> Measures:
        from .frames import Measures

        return Measures.unpack(read_frame(self.checkpoint, stored.measures_frame))

    def columns(self, stored: StoredBatch, measures: Measures, names: Collection[str]) -> Columns:
        """Those of these columns that the batch has, from its own frames or from the scan."""
        from .frames import unpack_columns

        columns: Columns = {}
        borrowed = {name: old for name, old in stored.borrowed.items() if name in names}
        if stored.source is not None and borrowed:
            source = self.scanned[stored.source]
            columns = {name: source.columns[old] for name, old in borrowed.items()}
            if len(source) > stored.rows:
                columns = {name: each.take(measures.positions) for name, each in columns.items()}
        for frame in stored.columns_frames:
            columns |= unpack_columns(read_frame(self.checkpoint, frame))
        return columns

    def read(self, stored: StoredBatch) -> ResolvedBatch:
        from ..model.arrays import Column
        from ..model.batches import ResolvedBatch

        measures = self.measures(stored)
        found = self.columns(stored, measures, self.schema.fields)
        columns = {
            name: Column(found[name].array, type_)
            if name in found and found[name].type.kind != "null"
            else Column.nulls(stored.rows, type_)
            for name, type_ in self.schema.fields.items()
        }
        places, _, keys, _, file_rows, digests = measures
        return ResolvedBatch(columns, places, keys, digests, self.files(stored), file_rows)


@dataclass(frozen=True)
class PlannedRows:
    """A shard's rows. They stream from the checkpoint here, and travel whole to a worker."""

    rows: ResolvedRows
    split: list[StoredBatch]
    plan: ShardPlan

    def __iter__(self) -> Iterator[ResolvedBatch]:
        for number, start, stop in self.plan.spans:
            yield self.rows.read(self.split[number]).slice(start, stop)

    def measured(self) -> Iterator[tuple[Measures, slice]]:
        """The measures of each batch that holds some of these rows, and where they lie in it."""
        for number, start, stop in self.plan.spans:
            yield self.rows.measures(self.split[number]), slice(start, stop)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
