"""Matching the rows of two versions of a split by their keys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ..dataset.fingerprints import Fingerprints
from ..dataset.published_shard import UNREADABLE, PublishedShard
from ..model.arrays import Numbers, running_total
from ..model.digests import NO_HASHES, mix, positions_in, repeats
from .sides import ComparedShard, Terms


class Matching:
    """The old row `then[n]` is the new row `now[n]`. The others were `removed` or `added`."""

    def __init__(self, old_hashes: Numbers, new_hashes: Numbers) -> None:
        old, new = _told_apart(old_hashes), _told_apart(new_hashes)
        order = np.argsort(old)
        now, at = positions_in(old[order], new) if len(order) else (order, order)
        self.then: Numbers = order[at]
        self.now: Numbers = now
        self.added = np.delete(np.arange(len(new)), self.now)
        self.removed = np.delete(np.arange(len(old)), self.then)


def _told_apart(hashes: Numbers) -> Numbers:
    """Make the hashes distinct: rows that share a key are numbered, so that they match in order."""
    if not len(repeats([hashes])):
        return hashes
    hashes, order = hashes.copy(), np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    turns = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    hashes[order] = ordered + mix(turns.astype(np.uint64))
    return hashes


class Row(NamedTuple):
    shard: ComparedShard
    position: int
    prints: Fingerprints

    def changed_columns(self, other: Row) -> set[str]:
        own, theirs = (
            {name: int(digests[row.position]) for name, digests in row.prints.cells.items()}
            for row in (self, other)
        )
        return {name for name in own | theirs if own.get(name, 0) != theirs.get(name, 0)}


class Side:
    """One version's rows. Only the shards that are its `own` are looked into.

    Each of the others stands as one row, so that a row which moves past it shows.
    """

    def __init__(
        self, shards: Sequence[ComparedShard], own: Sequence[ComparedShard], terms: Terms
    ) -> None:
        self._shards, self.unreadable, self.total = shards, list[str](), 0
        self._runs, checksums, is_own = list[Fingerprints](), list[int | None](), set(own)
        for shard in shards:
            if shard not in is_own:
                stand_in = np.array([xxh3_64_intdigest(shard.id.encode())], np.uint64)
                self._runs.append(Fingerprints(stand_in, None, {}))
                self.total += shard.rows
                continue
            try:
                prints, checksum = terms.fingerprinted(shard)
            except UNREADABLE:
                if not isinstance(shard, PublishedShard):
                    raise
                self.unreadable.append(shard.path)
                prints, checksum = Fingerprints.join([]), None
            self._runs.append(prints)
            self.total += len(prints.hashes)
            checksums.append(checksum)
        self.checksum = None if None in checksums else sum(filter(None, checksums)) % 2**64
        self.hashes = np.concatenate([NO_HASHES, *(run.hashes for run in self._runs)])
        sums = (sum(run.cells.values(), np.zeros_like(run.hashes)) for run in self._runs)
        self.digests = np.concatenate([NO_HASHES, *sums])

    def rows(self, numbers: Numbers) -> Iterator[Row]:
        starts = running_total([len(run.hashes) for run in self._runs])
        runs = np.searchsorted(starts, numbers, "right") - 1
        for run, position in zip(runs.tolist(), (numbers - starts[runs]).tolist(), strict=True):
            yield Row(self._shards[run], position, self._runs[run])
