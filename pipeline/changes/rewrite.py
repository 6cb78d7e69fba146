"""Rewritten rows on their way to the same cutter as a whole upload's.

They are read once and measured. While there is room they wait in the work folder, and otherwise
they are read again when their shard is built.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ..build.boundaries import SplitPlanner
from ..build.receipts import Receipts
from ..build.task import ShardTask
from ..config.model import Subset
from ..config.options import Request
from ..dataset.published import Published
from ..errors import TransientError
from ..execution.threads import map_ahead, release_freed_memory
from ..model.batches import Batch, ResolvedBatch
from ..model.digests import cell_digests, hash_texts, row_sizes
from ..model.keys import row_keys
from ..model.schema import Type
from ..model.shards import Identity, ShardPlan
from ..model.values import digest
from ..storage.finder import Finder
from ..work import checkpoints
from ..work.frames import Measures, pack_columns
from ..work.resolved import PlannedRows, ResolvedRows, StoredBatch
from .parts import Part
from .plan import shard_tasks, stated_shard_size

_READS_AT_ONCE = 2


class Rewrite(NamedTuple):
    """Rows that stand side by side in a split, and are cut into shards together."""

    split: str
    part: Part
    is_appended: bool  # whether patches added all of these rows


class _Cut(Struct):
    """The summary of a rewrite's checkpoint."""

    batches: list[StoredBatch]  # they have columns only if there was room for them
    plans: list[ShardPlan]


@dataclass(frozen=True)
class Rewriter:
    """Plans new shards for a published subset, which then has this schema and identity."""

    request: Request
    published: Published
    subset: Subset
    schema: Type
    identity: Identity
    finder: Finder
    room: int | None = None  # for rows that wait on disk, if not the usual share
    build_early: Callable[[list[ShardTask]], None] | None = None

    @property
    def chosen_shard_size(self) -> int:
        """The stated one, or else the one that the subset was published with. 0 is the default."""
        return stated_shard_size(self.subset) or self.published.shard_size(self.subset.name)

    @property
    def shard_size(self) -> int:
        return self.chosen_shard_size or self.subset.shard_size

    def shards(self, rewrites: list[Rewrite]) -> tuple[list[list[ShardTask]], int]:
        """Each rewrite's shards, and the bytes that wait in the work folder for them."""
        request, subset = self.request, self.subset
        folder = request.work.rewrites(subset.name)
        terms = self.schema, self.identity, self.shard_size
        paths = [folder / "rows" / digest(*terms, each.split, each.part.id) for each in rewrites]
        for path in set(folder.glob("rows/*")).difference(paths):
            path.unlink()
        receipts = Receipts(folder, subset, "")
        room = room_for_rows(request) if self.room is None else self.room
        threads = 1 if request.workers == 1 else _READS_AT_ONCE

        def tasks_of(numbers: range, *, has_room: bool) -> list[list[ShardTask]]:
            release_freed_memory()
            cuts = map_ahead(lambda n: self._cut(rewrites[n], paths[n], has_room), numbers, threads)
            shards = list(cuts)
            release_freed_memory()
            arguments = self.published, subset, self.identity, chain(*shards), self.finder, receipts
            tasks = iter(shard_tasks(*arguments, is_attached=True))
            return [[next(tasks) for _ in each] for each in shards]

        *earlier, last = _waves([rewrite.part.size for rewrite in rewrites], room)
        if self.build_early:
            for wave in earlier:
                self.build_early([*chain(*tasks_of(wave, has_room=True))])
                for number in wave:
                    _forget_rows(paths[number])
        spooled = sum(rewrites[number].part.size for number in last)
        tasks = tasks_of(range(last.start), has_room=False)
        tasks += tasks_of(last, has_room=spooled <= room or bool(self.build_early))
        receipts.forget_others(task.job.plan for task in chain(*tasks))
        return tasks, min(spooled, room)

    def _cut(self, rewrite: Rewrite, path: Path, has_room: bool) -> list[PlannedRows]:
        cut = checkpoints.load(path, path.name, _Cut)
        if cut is None:
            with checkpoints.writing(path, path.name) as writer:
                read = filter(len, rewrite.part.read(self.schema))
                batches = [self._store(batch, writer, has_room) for batch in read]
                written = ResolvedRows(writer.flushed(), self.schema, [])
                planner = SplitPlanner(written, self.identity, rewrite.split, self.shard_size)
                writer.seal(cut := _Cut(batches, list(planner.plans(batches))))
        rows = ResolvedRows(path, self.schema, [])
        if all(batch.columns_frames for batch in cut.batches):
            return [PlannedRows(rows, cut.batches, plan) for plan in cut.plans]
        return [_ReadAgain(rows, cut.batches, plan, rewrite.part) for plan in cut.plans]

    def _store(self, batch: Batch, writer: checkpoints.Writer, has_room: bool) -> StoredBatch:
        columns, places = batch.columns, batch.places
        count, none = len(batch), np.zeros(0, np.int64)
        keys = np.zeros(0, np.uint64)
        if self.identity.by != "content":
            keys = hash_texts(row_keys(columns, self.identity, count))
        sizes = row_sizes(columns.values(), count)
        digests = {name: cell_digests(name, column) for name, column in columns.items()}
        measures = Measures(places, none, keys, sizes, none, digests)
        frames = [writer.append(pack_columns(columns))] if has_room else []
        return StoredBatch(count, None, {}, frames, writer.append(measures.pack()), None)


def room_for_rows(request: Request) -> int:
    """One subset's share of --max-disk for published rows. The other half is for shards."""
    return request.max_disk // 2 // len(request.subsets)


def _waves(sizes: list[int], room: int) -> list[range]:
    """Runs of rewrites whose rows fit on the disk together. One that is larger stands alone."""
    waves, start, size = [], 0, 0
    for number, each in enumerate(sizes):
        if size and size + each > room:
            waves.append(range(start, number))
            start, size = number, 0
        size += each
    return [*waves, range(start, len(sizes))]


def _forget_rows(path: Path) -> None:
    """Keep only the measures, once the shards have been sent."""
    cut = checkpoints.load(path, path.name, _Cut)
    if cut and any(batch.columns_frames for batch in cut.batches):
        frames = [checkpoints.read_frame(path, batch.measures_frame) for batch in cut.batches]
        with checkpoints.writing(path, path.name) as writer:
            for batch, frame in zip(cut.batches, frames, strict=True):
                batch.columns_frames, batch.measures_frame = [], writer.append(frame)
            writer.seal(cut)


@dataclass(frozen=True)
class _ReadAgain(PlannedRows):
    """A shard's rows, of which the checkpoint has only the measures."""

    part: Part

    def __iter__(self) -> Iterator[ResolvedBatch]:
        spans = {number: (start, stop) for number, start, stop in self.plan.spans}
        batches = ((b.columns, b.places) for b in self.part.read(self.rows.schema) if len(b))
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
