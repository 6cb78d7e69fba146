"""Rows that a change writes anew, on their way to the same cutter as a whole upload's.

They are read once and measured. While there is room they wait in the work folder, and otherwise
they are read again when their shard is built.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from msgspec import Struct

from ..build.boundaries import SplitPlanner
from ..dataset.published_rows import shard_columns
from ..dataset.published_shard import UNREADABLE, PublishedShard, damaged
from ..errors import DataError, TransientError
from ..model.arrays import Columns
from ..model.batches import Places, ResolvedBatch, row_count
from ..model.digests import cell_digests, cell_sizes, hash_texts
from ..model.fields import field_label
from ..model.keys import row_keys
from ..model.schema import Type
from ..model.shards import Identity, ShardPlan
from ..model.values import digest
from ..schema.convert import convert
from ..work import checkpoints
from ..work.frames import Measures, pack_columns
from ..work.resolved import PlannedRows, ResolvedRows, StoredBatch

Rows = tuple[Columns, Places]


class Part(Protocol):
    """A run of rows whose assets come with their bytes."""

    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int:
        """About how many bytes they take."""

    def id(self) -> str:
        """Equal for parts that give the same rows."""

    def read(self, schema: Type) -> Iterator[Rows]: ...


@dataclass(frozen=True)
class OldRows:
    """A published shard's rows, as they are."""

    shard: PublishedShard

    @property
    def rows(self) -> int:
        return self.shard.indexed(self.shard.own_terms().identity).rows

    @property
    def size(self) -> int:
        return self.shard.indexed(self.shard.own_terms().identity).num_bytes

    def id(self) -> str:
        file = self.shard.published.files[self.shard.path]
        return digest(file.sha256.get() if file.sha256 else file.version, self.shard.own_terms())

    def read(self, schema: Type) -> Iterator[Rows]:
        shard, start = self.shard, 1
        batches = shard_columns(shard.published, shard.subset, shard.path)
        while True:
            try:
                columns = next(batches, None)
            except UNREADABLE:
                raise damaged(shard.path) from None
            if columns is None:
                return
            self._refuse_unknown_fields(columns, schema)
            places = Places.in_one(shard.path, np.arange(start, start + row_count(columns)))
            start += row_count(columns)
            yield convert(columns, schema, places), places

    def _refuse_unknown_fields(self, columns: Columns, schema: Type) -> None:
        own = Type("struct", fields={name: column.type for name, column in columns.items()})
        for path, _ in own.walk():
            parent = schema.at(path[:-1])
            if parent and parent.kind == "struct" and not schema.at(path):
                raise DataError(
                    f"{self.shard.path} has a field {field_label(path)!r} that the rest of "
                    f"{self.shard.subset} lacks, and writing it again would lose that. Declare "
                    "the field under `columns`, so that every shard gets it."
                )


@dataclass(frozen=True)
class Rewrite:
    """Parts that stand side by side in a split, and are cut into shards together."""

    split: str
    parts: list[Part]
    is_appended: bool  # whether patches added all of these rows

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def read(self, schema: Type) -> Iterator[Rows]:
        batches = (rows for part in self.parts for rows in part.read(schema))
        return (rows for rows in batches if row_count(rows[0]))


class _Cut(Struct):
    """The summary of a rewrite's checkpoint."""

    batches: list[StoredBatch]  # they have columns only if there was room for them
    plans: list[ShardPlan]


@dataclass(frozen=True)
class Cutter:
    schema: Type
    identity: Identity
    shard_size: int
    folder: Path

    def checkpoint(self, rewrite: Rewrite) -> Path:
        parts = [part.id() for part in rewrite.parts]
        return self.folder / digest(
            self.schema, self.identity, self.shard_size, rewrite.split, parts
        )

    def cut(self, rewrite: Rewrite, path: Path, has_room: bool) -> list[PlannedRows]:
        rows = ResolvedRows(path, self.schema, [])
        cut = checkpoints.load(path, path.name, _Cut)
        if cut is None:
            with checkpoints.writing(path, path.name) as writer:
                batches = [
                    self._store(each, writer, has_room) for each in rewrite.read(self.schema)
                ]
                planner = SplitPlanner(
                    ResolvedRows(writer.flushed(), self.schema, []),
                    self.identity,
                    rewrite.split,
                    self.shard_size,
                )
                writer.seal(cut := _Cut(batches, list(planner.plans(batches))))
        if all(batch.columns_frames for batch in cut.batches):
            return [PlannedRows(rows, cut.batches, plan) for plan in cut.plans]
        return [_ReadAgain(rows, cut.batches, plan, rewrite) for plan in cut.plans]

    def forget_rows(self, path: Path) -> None:
        """Keep only the measures, once the shards have been sent."""
        cut = checkpoints.load(path, path.name, _Cut)
        if cut and any(batch.columns_frames for batch in cut.batches):
            frames = [checkpoints.read_frame(path, batch.measures_frame) for batch in cut.batches]
            with checkpoints.writing(path, path.name) as writer:
                for batch, frame in zip(cut.batches, frames, strict=True):
                    batch.columns_frames, batch.measures_frame = [], writer.append(frame)
                writer.seal(cut)

    def _store(self, rows: Rows, writer: checkpoints.Writer, has_room: bool) -> StoredBatch:
        columns, places = rows
        count, none = row_count(columns), np.zeros(0, np.int64)
        keys = np.zeros(0, np.uint64)
        if self.identity.by != "content":
            keys = hash_texts(row_keys(columns, self.identity, count))
        sizes = sum(map(cell_sizes, columns.values()), np.zeros(count, np.int64))
        digests = {name: cell_digests(name, column) for name, column in columns.items()}
        measures = Measures(places, none, keys, sizes, none, digests)
        frames = [writer.append(pack_columns(columns))] if has_room else []
        return StoredBatch(count, None, {}, frames, writer.append(measures.pack()), None)


@dataclass(frozen=True)
class _ReadAgain(PlannedRows):
    """A shard's rows, of which the checkpoint has only the measures."""

    rewrite: Rewrite

    def __iter__(self) -> Iterator[ResolvedBatch]:
        spans = {number: (start, stop) for number, start, stop in self.plan.spans}
        batches = self.rewrite.read(self.rows.schema)
        for number, (columns, places) in zip(range(max(spans) + 1), batches, strict=False):
            if number not in spans:
                continue
            measures = self.rows.measures(self.split[number])
            digests = {name: cell_digests(name, column) for name, column in columns.items()}
            if not all(np.array_equal(digests[name], measures.digests[name]) for name in digests):
                self.rows.checkpoint.unlink(missing_ok=True)
                raise TransientError(
                    "The rows changed during this run. Run the same command again."
                )
            batch = ResolvedBatch(columns, places, measures.keys, digests, [], measures.file_rows)
            yield batch.slice(*spans[number])
