"""Reading any batch of a file in which reading can start only at a group of rows.

Resolve reads every batch, and then the build's threads each read a run of them, in any order. So
the batches that were decoded last are kept, those that a reader only passed over included. A source
that fits in that much memory is decoded once.
"""

from __future__ import annotations

import threading
import weakref
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import pyarrow as pa

from ..work.scanned import Group

_IDLE_CURSORS = 8
_HELD_BYTES = 256_000_000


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


class _Shelf:
    """The latest batches of all open files, so that the bound holds however many those are."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may call `forget` at any point
        self._batches: OrderedDict[tuple[object, int], tuple[list[Any], int]] = OrderedDict()
        self._bytes = 0

    def get(self, owner: object, start: int) -> list[Any] | None:
        found = self._batches.get((owner, start))
        return found[0] if found else None

    def put(self, owner: object, start: int, parts: list[Any]) -> None:
        size = sum(part.nbytes for part in parts)
        with self._lock:
            self.forget(owner, [start])
            self._batches[owner, start] = parts, size
            self._bytes += size
            while self._bytes > _HELD_BYTES:
                _, (_, freed) = self._batches.popitem(last=False)
                self._bytes -= freed

    def forget(self, owner: object, starts: Iterable[int]) -> None:
        with self._lock:
            for start in starts:
                _, freed = self._batches.pop((owner, start), (None, 0))
                self._bytes -= freed


_shelf = _Shelf()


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
        self._owner = object()
        weakref.finalize(self, _shelf.forget, self._owner, stops)

    def read(self, start: int) -> list[Any]:
        """The record batches that hold the batch which starts at this row."""
        group = bisect_right(self._starts, start) - 1
        with self._group_locks[group]:
            return _shelf.get(self._owner, start) or self._decode(start, group)

    def _decode(self, start: int, group: int) -> list[Any]:
        with self._lock:
            usable = [each for each in self._idle if self._starts[group] <= each.row <= start]
            nearest = max(usable, key=lambda each: each.row, default=None)
            self._idle = [each for each in self._idle if each is not nearest]
        cursor = nearest or _Cursor(self._starts[group], self._open_at(group))
        while (row := cursor.row) <= start:
            _shelf.put(self._owner, row, parts := list(cursor.advance(self._stops[row])))
        if cursor.row < self._starts[-1]:
            with self._lock:
                self._idle = [*self._idle, cursor][-_IDLE_CURSORS:]
        return parts
