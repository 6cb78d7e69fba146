"""Reading any batch of a file in which reading can start only at a group of rows.

The build's threads each read a run of batches, for neighbouring shards, and a shard's last batch is
usually the next one's first. So that a large group is still decoded only once, the batches that
one thread passes over are held for the others, and so are those at which a run starts or ends.
"""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import pyarrow as pa

from ..work.scanned import Group

_IDLE_CURSORS = 8
_HELD_BYTES = 128_000_000


@dataclass
class _Cursor:
    """A reader that has got as far as `row`."""

    row: int
    batches: Iterator[Any]
    rest: Any = None  # of the record batch that it is in

    def advance(self, stop: int) -> Iterator[Any]:
        while self.row < stop:
            if (whole := self.rest or next(self.batches, None)) is None:
                raise pa.ArrowInvalid("rows are missing")
            part, self.rest = whole[: stop - self.row], whole[stop - self.row :] or None
            self.row += len(part)
            yield part


@dataclass
class _Held:
    parts: list[Any]
    size: int
    reads: int = 0


class Cursors:
    def __init__(
        self, groups: list[Group], stops: dict[int, int], open_at: Callable[[int], Iterator[Any]]
    ) -> None:
        """`stops` has each batch's stop by its start. `open_at` reads on from a group's start."""
        self._stops, self._open_at = stops, open_at
        self._starts = [0, *accumulate(group.rows for group in groups)]
        self._group_locks = [threading.Lock() for _ in groups]
        self._lock = threading.Lock()
        self._idle: list[_Cursor] = []
        self._held: dict[int, _Held] = {}
        # By thread: where its last batch started, and whether that batch began a run.
        self._previous: dict[int, tuple[int, bool]] = {}

    def read(self, start: int) -> list[Any]:
        """The record batches that hold the batch which starts at this row."""
        group = bisect_right(self._starts, start) - 1
        with self._group_locks[group]:
            held = self._held.get(start) or self._decode(start, group)
            self._release(start, held, group)
        return held.parts

    def _decode(self, start: int, group: int) -> _Held:
        with self._lock:
            usable = [each for each in self._idle if self._starts[group] <= each.row <= start]
            nearest = max(usable, key=lambda each: each.row, default=None)
            self._idle = [each for each in self._idle if each is not nearest]
        cursor = nearest or _Cursor(self._starts[group], self._open_at(group))
        while (row := cursor.row) <= start:
            parts = list(cursor.advance(self._stops[row]))
            self._hold(row, held := _Held(parts, sum(part.nbytes for part in parts)))
        if cursor.row < self._starts[-1]:
            with self._lock:
                self._idle = [*self._idle, cursor][-_IDLE_CURSORS:]
        return held

    def _hold(self, start: int, held: _Held) -> None:
        with self._lock:
            self._held[start] = held
            while sum(each.size for each in self._held.values()) > _HELD_BYTES:
                del self._held[next(iter(self._held))]

    def _release(self, start: int, held: _Held, group: int) -> None:
        """Let go of the batches that no thread is likely to ask for again."""
        with self._lock:
            previous, began_run = self._previous.get(thread := threading.get_ident(), (-1, True))
            continues = self._stops.get(previous) == start
            self._previous[thread] = start, not continues
            if continues and not began_run:
                self._held.pop(previous, None)
            held.reads += 1
            is_at_an_end = start == self._starts[group] or self._stops[start] == self._starts[-1]
            if held.reads > 1 or is_at_an_end:
                self._held.pop(start, None)
