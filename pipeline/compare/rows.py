"""Matching two streams of rows by key. Memory follows how far rows moved, not their number."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import repeat, zip_longest
from typing import Any

from ..dataset.fingerprints import Fingerprints

Entry = tuple[str | bytes, tuple[str, ...], tuple[int, ...], Any, int]
"""A row's key, its columns, their digests, the shard that holds it and its position there."""


def entries(groups: Iterable[Fingerprints], shard: Any) -> Iterator[Entry]:
    start = 0
    for group in groups:
        size = len(group.keys)
        columns = [struct.unpack(f"<{size}I", digests) for digests in group.cells.values()]
        cells = zip(*columns, strict=True) if columns else repeat(())
        positions = range(start, start := start + size)
        yield from zip(group.keys, repeat(tuple(group.cells)), cells, repeat(shard), positions)


def whole_shard(content_id: str) -> Entry:
    """Stands for all the rows of a shard that both sides have, so that a move past it shows."""
    return content_id.encode(), (), (), None, 0


def changed_columns(old: Entry, new: Entry) -> set[str]:
    before, after = (dict(zip(e[1], e[2], strict=True)) for e in (old, new))
    return {name for name in before | after if before.get(name, 0) != after.get(name, 0)}


class Matcher:
    """Rows that share a key are matched in order."""

    def __init__(self) -> None:
        self.reordered = False

    def differences(
        self, olds: Iterable[Entry], news: Iterable[Entry]
    ) -> Iterator[tuple[Entry | None, Entry | None]]:
        """(old, new) for a changed row, (None, new) for an added one, (old, None) for a removed."""
        waiting: tuple[dict[str | bytes, deque[tuple[int, Entry]]], ...] = ({}, {})
        last = (-1, -1)
        for at, both in enumerate(zip_longest(olds, news)):
            for side, entry in enumerate(both):
                if entry is None:
                    continue
                if not (others := waiting[1 - side].get(entry[0])):
                    waiting[side].setdefault(entry[0], deque()).append((at, entry))
                    continue
                then, other = others.popleft()
                if not others:
                    del waiting[1 - side][entry[0]]
                old, new, places = (
                    (other, entry, (then, at)) if side else (entry, other, (at, then))
                )
                self.reordered |= places[0] < last[0] or places[1] < last[1]
                last = places
                if old[1:3] != new[1:3] and changed_columns(old, new):
                    yield old, new
        for _, entry in sorted(each for queue in waiting[1].values() for each in queue):
            yield None, entry
        for _, entry in sorted(each for queue in waiting[0].values() for each in queue):
            yield entry, None
