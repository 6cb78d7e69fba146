"""Finding a patch's keys among the published rows, while fetching as little as possible."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..dataset.fingerprints import Fingerprints, fingerprint, short_hashes, unpack_short_hashes
from ..dataset.published_rows import columns_at, key_hashes, shard_columns
from ..dataset.published_shard import UNREADABLE, PublishedShard, damaged
from ..execution.threads import map_ahead
from ..model.arrays import Numbers, numbers
from ..model.batches import row_count
from ..model.digests import mix, positions_in
from ..model.fields import named_columns
from ..model.shards import KEYLESS, Identity
from .incoming import IncomingRows, cell_table

_FETCHES_AT_ONCE = 4
_FILTER_BITS = 22


class Matches(NamedTuple):
    """The rows of one published shard whose keys the patch has."""

    shard: PublishedShard
    positions: Numbers  # in the shard, ascending
    rows: Numbers  # in the patch
    cells: Numbers  # the 32-bit digests that the published rows have
    is_whole: bool  # if not, only those of the wanted columns were read

    def take(self, chosen: Numbers) -> Matches:
        return self._replace(
            positions=self.positions[chosen], rows=self.rows[chosen], cells=self.cells[chosen]
        )


class Lookup:
    """Looks for the keys of some of a patch's rows. Its cost grows with their number."""

    def __init__(
        self, incoming: IncomingRows, rows: Numbers, identity: Identity, columns: list[str]
    ) -> None:
        """`columns` are those whose digests are wanted of each match."""
        self._incoming, self._identity, self._columns = incoming, identity, columns
        self._rows = rows[np.argsort(incoming.prints.hashes[rows])]
        self._hashes = incoming.prints.hashes[self._rows]
        self._short = np.sort(short_hashes(self._hashes))
        # Most published keys are ruled out by one look into this table.
        self._may_be_wanted = np.zeros(2**_FILTER_BITS, bool)
        self._may_be_wanted[_slots(self._short)] = True

    def matches(self, shards: list[PublishedShard]) -> Iterator[Matches]:
        if not len(self._rows):
            return
        runs = [list(run) for _, run in groupby(shards, partial(_pack_or_path, self._identity))]
        for found in map_ahead(self._search, runs, _FETCHES_AT_ONCE):
            yield from (each for each in found if len(each.rows))

    def _search(self, run: list[PublishedShard]) -> list[Matches]:
        found = []
        for shard, hashes in zip(run, _short_hashes(run, self._identity), strict=True):
            likely = hashes[self._may_be_wanted[_slots(hashes)]]
            if len(positions_in(self._short, likely)[0]):
                found.append(self._match(shard))
        return found

    def _match(self, shard: PublishedShard) -> Matches:
        incoming, identity = self._incoming, self._identity
        if shard.span("digests", identity):
            prints, is_whole = shard.printed(shard.own_terms()).prints, True
        else:
            names = list(dict.fromkeys([*named_columns(identity.fields), *self._columns]))
            batches = shard_columns(shard.published, shard.subset, shard.path, names)
            prints = Fingerprints.join([fingerprint(each, identity).narrowed() for each in batches])
            is_whole = set(names) >= set(incoming.names)
        positions, at = positions_in(self._hashes, prints.hashes)
        rows = self._rows[at]
        # The keys themselves are compared too, since their hashes could be alike by chance.
        is_same = numbers(pc.equal(prints.texts.take(positions), incoming.prints.texts.take(rows)))
        positions, rows = positions[is_same], rows[is_same]
        cells = cell_table(prints, incoming.names, positions)
        return Matches(shard, positions, rows, cells, is_whole)


def _slots(hashes: Numbers) -> Numbers:
    return hashes & np.uint64(2**_FILTER_BITS - 1)


def _pack_or_path(identity: Identity, shard: PublishedShard) -> str:
    return span[0] if (span := shard.span("keys", identity)) else shard.path


def _short_hashes(run: list[PublishedShard], identity: Identity) -> list[Numbers]:
    """The key hashes of shards that share a pack, or of one shard that has none in the index."""
    first = run[0]
    if not (spans := [span for shard in run if (span := shard.span("keys", identity))]):
        try:
            return [short_hashes(key_hashes(first.published, first.subset, first.path, identity))]
        except UNREADABLE:
            raise damaged(first.path) from None
    start, stop = min(span[1] for span in spans), max(span[2] for span in spans)
    content = first.published.read(spans[0][0], start, stop)
    return [unpack_short_hashes(content[a - start : b - start]) for _, a, b in spans]


def differing_cells(incoming: IncomingRows, matches: Matches, given: Numbers) -> Numbers:
    """For each match and column, whether the patch gives another value than is published.

    The index keeps 32 bits of a cell's digest, which can show a difference but never rule one out.
    So rows that look the same are compared again by all 64 bits.
    """
    differs: Numbers = (matches.cells != incoming.cells(matches.rows)) & given
    if differs.any():
        return differs  # the shard is written again or the patch is refused, whatever the rest say
    new, shard = incoming.whole_digests(matches.rows), matches.shard
    entry, checksum = shard.entry, int(mix(new.sum(1, np.uint64)).sum(dtype=np.uint64))
    if entry and len(new) == entry.rows and given.all() and entry.checksum == f"{checksum:016x}":
        return differs
    names = [incoming.names[at] for at in np.flatnonzero(given.any(0))]
    old = [
        cell_table(fingerprint(columns, KEYLESS), incoming.names, np.arange(row_count(columns)))
        for columns in columns_at(
            shard.published, shard.subset, shard.path, matches.positions, names
        )
    ]
    return np.asarray((np.concatenate(old) != new) & given)
