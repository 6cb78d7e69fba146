"""Shard boundaries that survive an insert. They need sizes, but no reads and no history."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..model import limits
from ..model.arrays import Numbers, running_total
from ..model.assets import FileCell
from ..model.schema import Type
from ..model.shards import Identity, ShardPlan
from ..model.values import digest
from ..work.frames import Measures
from ..work.resolved import ResolvedRows, StoredBatch
from .shard_ids import plan_id

# However small rows and files are, each takes this share of a shard, up to so many bytes. That
# keeps one change cheap, and the memory for one shard small.
_ROWS_PER_SHARD, _MOST_ROW_WEIGHT = 256_000, 1_000
_FILES_PER_SHARD, _MOST_FILE_WEIGHT = 16_000, 16_000
_LINK_BYTES = 200  # about what a link adds to a path. Shard ids depend on it
# Nothing is sent until a shard is built and hashed, so a split's first shard is cut into pieces
# if it is large. Each is ready while those before it are on their way. Shard ids depend on these.
_PIECE_ENDS, _LARGEST_WHOLE = (3_000_000, 20_000_000, 50_000_000), 64_000_000


def cut(
    offsets: Numbers, scores: Numbers, start: int, stop: int, ceiling: int, first: int | None = None
) -> Iterator[tuple[int, int]]:
    """Split rows [start, stop) into runs of at most `ceiling` bytes. Row n starts at `offsets[n]`.

    Of the rows that would leave a run between a quarter full and full, the one with the lowest
    score ends it. Scores are hashes of keys, so that row most likely still wins after an edit,
    and every later boundary then stays where it was.

    With `first`, the ceiling starts there and rises by half of all that comes before a run.
    """
    while start < stop:
        room = _room(offsets[start], ceiling, first)
        latest = bisect_right(offsets, offsets[start] + room, start, stop + 1) - 1
        earliest = max(bisect_left(offsets, offsets[start] + room // 4, start, stop), start + 1)
        if latest == stop or latest < earliest:
            end = max(latest, start + 1)
        else:
            end = earliest + int(scores[earliest - 1 : latest].argmin())
        yield start, end
        start = end


def _room(before: int, ceiling: int, first: int | None) -> int:
    return ceiling if first is None else min(ceiling, first + before // 2)


def pair_up(groups: Iterable[tuple[int, int]], offsets: Numbers) -> list[tuple[int, int]]:
    """Join a row group of one row to the next, where Arrow can hold both.

    `load_dataset` pools up to 100 one-row batches, and fails if together they pass 2 GiB.
    """
    paired: list[tuple[int, int]] = []
    for start, stop in groups:
        is_after_one_row = paired and paired[-1][0] == start - 1
        if is_after_one_row and offsets[stop] - offsets[start - 1] <= limits.ASSET_BYTES:
            start = paired.pop()[0]
        paired.append((start, stop))
    return paired


class _Waiting(NamedTuple):
    """Columns for the rows that are not in a shard yet."""

    weights: Numbers
    sizes: Numbers
    scores: Numbers
    digests: Numbers

    def slice(self, start: int, stop: int | None = None) -> _Waiting:
        return _Waiting(*(column[start:stop] for column in self))


class SplitPlanner:
    """Plans a split's shards as its batches come, and holds little more than one shard's rows."""

    def __init__(
        self,
        rows: ResolvedRows,
        identity: Identity,
        split: str,
        shard_size: int,
        linked: tuple[str, ...] = (),
        first_ceiling: int | None = None,
    ) -> None:
        self._rows, self._identity, self._split = rows, identity, split
        self._shard_size, self._linked, self._first = shard_size, linked, first_ceiling
        self._batch_starts = [0]
        self._waiting: list[_Waiting] = []
        self._files: list[FileCell] = []
        self._file_rows: list[int] = []  # the row of the split that each of those files belongs to
        self._planned_rows = self._planned_weight = self._waiting_weight = 0

    def plans(self, batches: Iterable[StoredBatch]) -> Iterator[ShardPlan]:
        for stored in batches:
            self._add(stored)
            if self._waiting_weight > _room(self._planned_weight, self._shard_size, self._first):
                yield from self._cut(is_last=False)
        if self._waiting:
            yield from self._cut(is_last=True)

    def _add(self, stored: StoredBatch) -> None:
        measures, start = self._rows.measures(stored), self._batch_starts[-1]
        files = self._rows.files(stored)
        if self._linked:
            measures = without_linked_bytes(measures, files, self._linked)
        self._batch_starts.append(start + stored.rows)
        self._waiting.append(_weighed(measures, self._identity, self._shard_size))
        self._waiting_weight += int(self._waiting[-1].weights.sum())
        self._files += files
        self._file_rows += (measures.file_rows + start).tolist()

    def _cut(self, is_last: bool) -> list[ShardPlan]:
        joined = _Waiting(*map(np.concatenate, zip(*self._waiting, strict=True)))
        offsets, count = running_total(joined.weights), len(joined.weights)
        offsets += self._planned_weight
        runs = list(cut(offsets, joined.scores, 0, count, self._shard_size, self._first))
        # The last run ended only because the rows did, so it waits for more of them.
        rest = count if is_last else runs.pop()[0]
        self._waiting = [joined.slice(rest)]
        self._planned_weight = int(offsets[rest])
        self._waiting_weight = int(offsets[-1] - offsets[rest])
        return [self._next_plan(joined.slice(start, stop)) for start, stop in runs]

    def _next_plan(self, rows: _Waiting) -> ShardPlan:
        plan = self._plan(rows, self._planned_rows)
        if not self._planned_rows:
            plan.pieces.extend(self._plan(rows.slice(*run), run[0]) for run in _pieces(rows.sizes))
        self._planned_rows += len(rows.sizes)
        planned = bisect_left(self._file_rows, self._planned_rows)
        del self._files[:planned], self._file_rows[:planned]
        return plan

    def _plan(self, rows: _Waiting, start: int) -> ShardPlan:
        """The plan of these rows, of which the first is the split's row `start`."""
        stop, file_rows = start + len(rows.sizes), self._file_rows
        files = self._files[bisect_left(file_rows, start) : bisect_left(file_rows, stop)]
        schema, offsets = self._rows.schema, running_total(rows.sizes)
        groups, size = _groups(schema, offsets, rows.scores), int(offsets[-1])
        return ShardPlan(
            id=plan_id(schema, self._identity, rows.digests, rows.sizes, self._linked),
            split=self._split,
            size=size,
            most_bytes=most_shard_bytes(schema, size, len(groups)),
            groups=groups,
            spans=_spans(self._batch_starts, start, stop),
            stamps=digest(files),
            linked=self._linked,
        )


def _pieces(sizes: Numbers) -> Iterable[tuple[int, int]]:
    """Runs of a shard's rows that start small. There are none for a small shard or large rows."""
    offsets = running_total(sizes)
    if offsets[-1] <= _LARGEST_WHOLE or sizes.max() > limits.ROW_GROUP_BYTES:
        return ()
    return pairwise(sorted({0, *np.searchsorted(offsets, _PIECE_ENDS).tolist(), len(sizes)}))


def without_linked_bytes(
    measures: Measures, files: list[FileCell], linked: tuple[str, ...]
) -> Measures:
    """The measures in which a linked file takes only the room of its link."""
    spared = [file.size - _LINK_BYTES if field in linked else 0 for field, file in files]
    sizes = measures.sizes.copy()
    np.subtract.at(sizes, measures.file_rows, np.array(spared, np.int64))
    return measures._replace(sizes=sizes)


def _weighed(measures: Measures, identity: Identity, shard_size: int) -> _Waiting:
    sizes, digests = measures.sizes, measures.row_digests()
    least: Numbers | int = max(min(shard_size // _ROWS_PER_SHARD, _MOST_ROW_WEIGHT), 1)
    if len(measures.file_rows):
        file_counts = np.bincount(measures.file_rows, minlength=len(sizes))
        least += file_counts * min(shard_size // _FILES_PER_SHARD, _MOST_FILE_WEIGHT)
    scores = digests if identity.by == "content" else measures.keys
    return _Waiting(np.maximum(sizes, least), sizes, scores, digests)


def _spans(batch_starts: list[int], start: int, stop: int) -> list[tuple[int, int, int]]:
    """Each batch that holds some of a split's rows [start, stop), and where in it they lie."""
    numbers = range(bisect_right(batch_starts, start) - 1, bisect_left(batch_starts, stop))
    edges = ((number, *batch_starts[number : number + 2]) for number in numbers)
    return [(number, max(start - at, 0), min(stop, end) - at) for number, at, end in edges]


def _parquet_columns(schema: Type) -> int:
    return max(len(list(schema.leaves())) + len(schema.assets()), 1)


def most_group_rows(schema: Type) -> int:
    return max(limits.ROW_GROUP_CELLS // _parquet_columns(schema), 1)


def most_shard_bytes(schema: Type, size: int, groups: int) -> int:
    """The size of a Parquet file in which nothing compresses, with its headers and footer."""
    return size + size // 50 + 2048 + _parquet_columns(schema) * (512 + 768 * groups)


def _groups(schema: Type, offsets: Numbers, scores: Numbers) -> list[int]:
    """The number of rows in each of a shard's row groups."""
    most_rows = most_group_rows(schema)
    runs = cut(offsets, scores, 0, len(scores), limits.ROW_GROUP_BYTES)
    return [
        min(most_rows, last - at)
        for first, last in pair_up(runs, offsets)
        for at in range(first, last, most_rows)
    ]
