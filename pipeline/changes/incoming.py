"""A patch's own rows, numbered in the order of their shard plans, with their fingerprints."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..build.assets import AssetReader
from ..build.boundaries import without_linked_bytes
from ..build.task import ShardTask
from ..dataset.fingerprints import Fingerprints
from ..errors import TransientError
from ..model.arrays import Columns, Numbers, concatenate, running_total, text_parts
from ..model.assets import FileCell
from ..model.batches import Place, Places, ResolvedBatch
from ..model.digests import cell_digests
from ..model.fields import GIVEN, KEY_PATH
from ..model.limits import BATCH_BYTES
from ..model.values import digest
from ..work.resolved import Resolved, ResolvedRows, StoredBatch


class IncomingBatch(NamedTuple):
    """Some of a patch's rows, with their files read."""

    columns: Columns
    places: Places
    given: Numbers  # for each row and column, whether the source had a value or a null there


@dataclass(frozen=True)
class IncomingRows:
    id: str  # covers their values, their files and their places
    names: list[str]  # of the columns
    prints: Fingerprints
    given: Numbers
    sizes: Numbers
    splits: list[str]  # those that the source puts its rows in
    split_numbers: Numbers
    plan_numbers: Numbers
    tasks: list[ShardTask]
    stored: list[StoredBatch]
    positions: Numbers  # of each row among all those of `stored`, some of which were skipped
    source: ResolvedRows
    skipped: int  # the source's rows that had problems

    @classmethod
    def of(cls, resolved: Resolved, source: ResolvedRows, tasks: list[ShardTask]) -> IncomingRows:
        """Gather the rows of `tasks`, whose assets a survey has checked and hashed."""
        names = [name for name in resolved.schema.fields if name not in (GIVEN, KEY_PATH)]
        stored = [batch for batches in resolved.splits.values() for batch in batches]
        shards, splits = [task.shard() for task in tasks], list(resolved.splits)
        starts = running_total([sum(shard.plan.groups) for shard in shards])
        dropped = [
            s + at for s, each in zip(starts, shards, strict=False) for at in each.content.dropped
        ]
        positions = np.delete(np.arange(starts[-1]), np.array(dropped, np.int64))
        counts = [shard.content.rows for shard in shards]
        given, sizes = [np.zeros((0, len(names)), bool)], [np.zeros(0, np.int64)]
        linked = tasks[0].job.plan.linked if tasks else ()
        for batch in stored:
            sizes.append(
                without_linked_bytes(source.measures(batch), source.files(batch), linked).sizes
            )
            is_whole = GIVEN not in resolved.schema.fields
            flags = None if is_whole else _given_flags(source.read(batch).columns[GIVEN].array)
            given.append(np.ones((batch.rows, len(names)), bool) if flags is None else flags)
        prints = Fingerprints.join(
            [Fingerprints.unpack(s.digests()) for s in shards if s.content.rows]
        )
        return cls(
            id=digest(resolved.digest, [shard.content.id for shard in shards]),
            names=names,
            prints=prints._replace(cells={k: v for k, v in prints.cells.items() if k in names}),
            given=np.concatenate(given)[positions],
            sizes=np.concatenate(sizes)[positions],
            splits=splits,
            split_numbers=np.repeat([splits.index(s.plan.split) for s in shards], counts),
            plan_numbers=np.repeat(np.arange(len(shards)), counts),
            tasks=tasks,
            stored=stored,
            positions=positions,
            source=source,
            skipped=resolved.skipped + len(dropped),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def cells(self, rows: Numbers) -> Numbers:
        return cell_table(self.prints, self.names, rows)

    def whole_digests(self, rows: Numbers) -> Numbers:
        """Like `cells`, with all 64 bits of each digest. The rows' files are read for it."""
        distinct, turns = np.unique(rows, return_inverse=True)
        tables = []
        for start, stop in runs_of(self.sizes[distinct]):
            columns = self.read(distinct[start:stop]).columns
            tables.append(np.stack([cell_digests(k, columns[k]) for k in self.names], axis=1))
        digests: Numbers = np.concatenate(tables)[turns]
        return digests

    def _by_batch(self, rows: Numbers) -> Iterator[tuple[StoredBatch, Numbers]]:
        starts, positions = running_total([each.rows for each in self.stored]), self.positions[rows]
        numbers = np.searchsorted(starts, positions, "right") - 1
        edges = np.searchsorted(numbers, np.arange(len(starts)))
        for number in np.flatnonzero(np.diff(edges)).tolist():
            yield self.stored[number], positions[edges[number] : edges[number + 1]] - starts[number]

    def places(self, rows: Numbers) -> Iterator[Place]:
        """The place of each of these rows. Here and in `read`, they are in ascending order."""
        for stored, positions in self._by_batch(rows):
            yield from map(self.source.measures(stored).places.at, positions.tolist())

    def read(self, rows: Numbers) -> IncomingBatch:
        parts, places = [], []
        assets = AssetReader(job := self.tasks[0].job, keeps_bytes=True)
        for stored, positions in self._by_batch(rows):
            batch = self.source.read(stored)
            columns = {name: batch.columns[name].take(positions) for name in self.names}
            attached = assets.attach(columns, _files_of(batch, positions))
            if attached.bad and job.on_error != "empty":  # it passed its check a moment ago
                raise TransientError(f"{attached.bad[0].fault} Then run the same command again.")
            parts.append(columns | attached.whole)
            places.append(batch.places.take(positions))
        return IncomingBatch(concatenate(parts), Places.join(places), self.given[rows])


def runs_of(sizes: Numbers) -> list[tuple[int, int]]:
    """Cut rows of these sizes into runs that are small enough to hold in memory."""
    groups = running_total(sizes)[:-1] // BATCH_BYTES
    starts = [0, *(np.flatnonzero(np.diff(groups)) + 1).tolist()]
    return list(zip(starts, [*starts[1:], len(sizes)], strict=True))


def _files_of(batch: ResolvedBatch, positions: Numbers) -> list[FileCell]:
    return [batch.files[at] for at in np.flatnonzero(np.isin(batch.file_rows, positions)).tolist()]


def cell_table(prints: Fingerprints, names: list[str], rows: Numbers) -> Numbers:
    """The digests of these rows' cells, with a column for each name."""
    width = np.result_type(np.uint32, *prints.cells.values())
    table = np.zeros((len(rows), len(names)), width)
    for at, name in enumerate(names):
        if name in prints.cells:
            table[:, at] = prints.cells[name][rows]
    return table


def _given_flags(texts: pa.Array) -> Numbers:
    """The column GIVEN, as a row of flags for each row."""
    ends, data = text_parts(texts)
    digits = np.frombuffer(data[ends[0] : ends[-1]], np.uint8)
    flags: Numbers = digits.reshape(len(texts), -1) == ord("1")
    return flags
