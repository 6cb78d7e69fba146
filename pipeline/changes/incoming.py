"""A patch's own rows, numbered in the order of their shard plans, with their fingerprints."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..build.assets import AssetReader
from ..build.boundaries import without_linked_bytes
from ..build.task import ShardTask
from ..dataset.fingerprints import Fingerprints
from ..errors import TransientError
from ..model.arrays import Numbers, concatenate, running_total, text_parts
from ..model.assets import FileCell
from ..model.batches import Batch, Place, Places, ResolvedBatch
from ..model.digests import cell_digests
from ..model.fields import GIVEN, KEY_PATH
from ..model.limits import BATCH_BYTES
from ..model.values import digest
from ..work.resolved import Resolved, ResolvedRows, StoredBatch


class IncomingRows:
    def __init__(self, resolved: Resolved, source: ResolvedRows, tasks: list[ShardTask]) -> None:
        """Gather the rows of `tasks`, whose assets a survey has checked and hashed."""
        shards, self.tasks, self.source = [task.shard() for task in tasks], tasks, source
        self.id = digest(resolved.digest, [shard.content.id for shard in shards])
        self.names = [name for name in resolved.schema.fields if name not in (GIVEN, KEY_PATH)]
        self.stored = [batch for batches in resolved.splits.values() for batch in batches]
        starts = running_total([sum(shard.plan.groups) for shard in shards])
        dropped = [starts[n] + at for n, shard in enumerate(shards) for at in shard.content.dropped]
        self.skipped = resolved.skipped + len(dropped)  # the source's rows that had problems
        # Where each row lies among all those of `stored`.
        self._positions = np.delete(np.arange(starts[-1]), np.array(dropped, np.int64))

        counts = [shard.content.rows for shard in shards]
        self.splits = list(resolved.splits)  # those that the source puts its rows in
        self.split_numbers = np.repeat([self.splits.index(s.plan.split) for s in shards], counts)
        self.plan_numbers = np.repeat(np.arange(len(shards)), counts)

        given, sizes = [np.zeros((0, len(self.names)), bool)], [np.zeros(0, np.int64)]
        linked = tasks[0].job.plan.linked if tasks else ()
        for batch in self.stored:
            measures = without_linked_bytes(source.measures(batch), source.files(batch), linked)
            sizes.append(measures.sizes)
            if GIVEN in resolved.schema.fields:
                given.append(_given_flags(source.read(batch).columns[GIVEN].array))
            else:
                given.append(np.ones((batch.rows, len(self.names)), bool))
        self.sizes: Numbers = np.concatenate(sizes)[self._positions]
        # For each row and column, whether the source had a value or a null there.
        self.given: Numbers = np.concatenate(given)[self._positions]

        runs = [Fingerprints.unpack(shard.digests()) for shard in shards if shard.content.rows]
        self.prints = Fingerprints.join(runs)

    def __len__(self) -> int:
        return len(self._positions)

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
        starts, positions = (
            running_total([each.rows for each in self.stored]),
            self._positions[rows],
        )
        numbers = np.searchsorted(starts, positions, "right") - 1
        edges = np.searchsorted(numbers, np.arange(len(starts)))
        for number in np.flatnonzero(np.diff(edges)).tolist():
            yield self.stored[number], positions[edges[number] : edges[number + 1]] - starts[number]

    def places(self, rows: Numbers) -> Iterator[Place]:
        """The place of each of these rows. Here and in `read`, they are in ascending order."""
        for stored, positions in self._by_batch(rows):
            yield from map(self.source.measures(stored).places.at, positions.tolist())

    def read(self, rows: Numbers) -> Batch:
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
        return Batch(concatenate(parts), Places.join(places))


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
