"""Shard boundaries that survive an insert. They need sizes, but no reads and no history."""

from __future__ import annotations

import struct
from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, repeat
from operator import add
from pathlib import Path

import xxhash

from ..model import limits
from ..model.shards import ShardPlan
from ..model.values import digest, pack
from ..work import checkpoints
from ..work.records import Resolved, read_resolved

CHECKPOINT = "plan"
_POOLED_ROWS = 100


def cut(
    offsets: Sequence[int], scores: Sequence[int], start: int, stop: int, ceiling: int
) -> Iterator[tuple[int, int]]:
    """Split rows [start, stop) into runs of at most `ceiling` bytes. Row n starts at `offsets[n]`.

    Of the rows that would leave a run between a quarter full and full, the one with the lowest
    score ends it. Scores are hashes of keys, so that row most likely still wins after an edit,
    and every later boundary then stays where it was.
    """
    while start < stop:
        latest = bisect_right(offsets, offsets[start] + ceiling, start, stop + 1) - 1
        earliest = max(bisect_left(offsets, offsets[start] + ceiling // 4, start, stop), start + 1)
        if latest == stop or latest < earliest:
            end = max(latest, start + 1)
        else:
            window = scores[earliest - 1 : latest]
            end = earliest + window.index(min(window))
        yield start, end
        start = end


def pair_up(groups: Iterable[tuple[int, int]], offsets: Sequence[int]) -> list[tuple[int, int]]:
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


def overflows_the_loader(plans: list[ShardPlan]) -> bool:
    """Whether `load_dataset` would still pool too much, because rows have shards to themselves."""
    pooled: deque[int] = deque(maxlen=_POOLED_ROWS)
    for plan in plans:
        if max(plan.groups) > 1:
            pooled.clear()
            continue
        pooled.append(plan.size)
        if sum(pooled) >= 2**31:
            return True
    return False


def load_plans(resolved: Resolved, shard_size: int, folder: Path) -> list[ShardPlan] | None:
    inputs = digest(resolved.digest, shard_size)
    return checkpoints.load(folder / CHECKPOINT, inputs, list[ShardPlan])


def plan_shards(
    resolved: Resolved, rows_checkpoint: Path, shard_size: int, folder: Path
) -> list[ShardPlan]:
    plans = load_plans(resolved, shard_size, folder)
    if plans is None:
        plans = [
            plan
            for split in resolved.frames
            for plan in _SplitPlanner(resolved, rows_checkpoint, split).plans(shard_size)
        ]
        with checkpoints.writing(
            folder / CHECKPOINT, digest(resolved.digest, shard_size)
        ) as writer:
            writer.seal(plans)
    return plans


class _SplitPlanner:
    def __init__(self, resolved: Resolved, checkpoint: Path, split: str) -> None:
        self._resolved, self._checkpoint, self._split = resolved, checkpoint, split
        self._frames = resolved.frames[split]
        self._offsets, self._scores = array("Q", [0]), array("Q")
        self._first_rows = [0]
        for frame in self._frames:
            rows = read_resolved(checkpoint, frame)
            ends: Iterable[int] = rows.ends
            if rows.files:
                sizes = (sum(file.size for file in files) for files in rows.files)
                ends = map(add, ends, accumulate(sizes))
            self._offsets.fromlist(list(map(add, ends, repeat(self._offsets[-1]))))
            if resolved.identity.by == "content":
                self._scores.extend(struct.unpack(f"<{len(rows.ends)}Q", rows.row_hashes))
            else:
                self._scores.extend(rows.key_hashes)
            self._first_rows.append(len(self._scores))

    def plans(self, shard_size: int) -> Iterator[ShardPlan]:
        schema = self._resolved.schema
        common = pack((schema, self._resolved.identity))
        leaves = len(list(schema.leaves())) + len(schema.assets())
        most_rows = limits.ROW_GROUP_CELLS // max(leaves, 1)
        for start, stop in cut(self._offsets, self._scores, 0, len(self._scores), shard_size):
            runs = cut(self._offsets, self._scores, start, stop, limits.ROW_GROUP_BYTES)
            groups = [
                min(most_rows, last - at)
                for first, last in pair_up(runs, self._offsets)
                for at in range(first, last, most_rows)
            ]
            spans = list(self._spans(start, stop))
            size = self._offsets[stop] - self._offsets[start]
            values, sizes, stamps, places = (xxhash.xxh3_128() for _ in range(4))
            for frame, first, last in spans:
                rows = read_resolved(self._checkpoint, frame).slice(first, last)
                values.update(rows.row_hashes)
                for files in rows.files:
                    sizes.update(pack([file.size for file in files]))
                    stamps.update(pack(files))
                places.update(pack((rows.places, first, last)))
            yield ShardPlan(
                id=digest(common, values.digest(), sizes.digest()),
                split=self._split,
                size=size,
                most_bytes=size + size // 50 + 2048 + leaves * (512 + 768 * len(groups)),
                groups=groups,
                spans=spans,
                stamps=stamps.hexdigest(),
                places=places.hexdigest(),
            )

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        at = bisect_right(self._first_rows, start) - 1
        while start < stop:
            first, end = self._first_rows[at], min(stop, self._first_rows[at + 1])
            yield self._frames[at], start - first, end - first
            start, at = end, at + 1
