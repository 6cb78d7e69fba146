"""Matching the rows of two versions of a split by their keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ..dataset.fingerprints import Fingerprints
from ..model.arrays import Numbers, running_total
from ..model.digests import mix, positions_in, repeats

ShardRows = Fingerprints | str
"""A shard's rows, or the id of a shard that both sides have, so that a move past it shows."""


class RowPrint(NamedTuple):
    shard: int  # its position among the split's shards
    position: int
    prints: Fingerprints

    @property
    def key(self) -> str:
        return self.prints.key(self.position)

    def cells(self) -> dict[str, int]:
        return {name: int(digests[self.position]) for name, digests in self.prints.cells.items()}


def changed_columns(old: RowPrint, new: RowPrint) -> set[str]:
    before, after = old.cells(), new.cells()
    return {name for name in before | after if before.get(name, 0) != after.get(name, 0)}


class _Side:
    def __init__(self, runs: list[ShardRows]) -> None:
        self._runs = [_stand_in(run) if isinstance(run, str) else run for run in runs]
        self._starts = running_total([len(run.hashes) for run in self._runs])
        none = np.zeros(0, np.uint64)
        self.keys = _told_apart(np.concatenate([none, *(run.hashes for run in self._runs)]))
        sums = (sum(run.cells.values(), np.zeros_like(run.hashes)) for run in self._runs)
        self.digests = np.concatenate([none, *sums])

    def rows(self, numbers: Numbers) -> Iterator[RowPrint]:
        shards = np.searchsorted(self._starts, numbers, "right") - 1
        positions = numbers - self._starts[shards]
        for shard, position in zip(shards.tolist(), positions.tolist(), strict=True):
            yield RowPrint(shard, position, self._runs[shard])


def _stand_in(shard_id: str) -> Fingerprints:
    return Fingerprints(np.array([xxh3_64_intdigest(shard_id.encode())], np.uint64), None, {})


def _told_apart(hashes: Numbers) -> Numbers:
    """Make the hashes distinct: rows that share a key are numbered, so that they match in order."""
    if not len(repeats([hashes])):
        return hashes
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    turns = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    hashes[order] = ordered + mix(turns.astype(np.uint64))
    return hashes


class Matching:
    """The numbers of the rows that were changed, added and removed.

    The old row `then[n]` is the new row `now[n]`.
    """

    def __init__(self, olds: list[ShardRows], news: list[ShardRows]) -> None:
        self._old, self._new = old, new = _Side(olds), _Side(news)
        order = np.argsort(old.keys)
        now, at = positions_in(old.keys[order], new.keys) if len(order) else (order, order)
        self.then, self.now = then, now = order[at], now
        differs = old.digests[then] != new.digests[now]
        self.is_reordered = bool((np.diff(then) < 0).any())
        self._changed_from, self.changed = then[differs], now[differs]
        self.added = np.delete(np.arange(len(new.keys)), now)
        self.removed = np.delete(np.arange(len(old.keys)), then)

    def differences(self) -> Iterator[tuple[RowPrint | None, RowPrint | None]]:
        """(old, new) for a changed row, (None, new) for an added one, (old, None) for a removed."""
        olds, news = self._old.rows(self._changed_from), self._new.rows(self.changed)
        yield from zip(olds, news, strict=True)
        yield from ((None, row) for row in self._new.rows(self.added))
        yield from ((row, None) for row in self._old.rows(self.removed))
