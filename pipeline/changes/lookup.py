"""Finding a patch's keys among the published rows, while fetching as little as possible."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..dataset.fingerprints import fingerprint, short_hashes, unpack_short_hashes
from ..dataset.published_shard import PublishedShard, reading
from ..execution.threads import map_ahead
from ..model.arrays import Numbers, numbers
from ..model.batches import row_count
from ..model.digests import hash_texts, mix, positions_in
from ..model.fields import named_columns
from ..model.keys import row_keys
from ..model.shards import KEYLESS, Identity
from .incoming import IncomingRows, cell_table

SEARCHES_AT_ONCE = 4
_FILTER_SLOTS = 2**22


class Matches(NamedTuple):
    """The rows of one published shard whose keys the patch has."""

    shard: PublishedShard
    positions: Numbers  # in the shard, ascending
    rows: Numbers  # in the patch
    cells: Numbers  # the 32-bit digests that the published rows have
    is_whole: bool  # if not, only those of the wanted columns were read


def find_keys(
    incoming: IncomingRows,
    rows: Numbers,
    identity: Identity,
    columns: list[str],
    shards: list[PublishedShard],
) -> Iterator[Matches]:
    """Look for the keys of these rows. `columns` are those whose digests are wanted of a match."""
    if not len(rows):
        return
    rows = rows[np.argsort(incoming.prints.hashes[rows])]
    hashes = incoming.prints.hashes[rows]
    short = np.sort(short_hashes(hashes))
    # Most published keys are ruled out by one look into this table.
    may_be_wanted = np.zeros(_FILTER_SLOTS, bool)
    may_be_wanted[short & np.uint64(_FILTER_SLOTS - 1)] = True

    def search(run: list[PublishedShard]) -> list[Matches]:
        found = []
        for shard, own in zip(run, _short_hashes(run, identity), strict=True):
            likely = own[may_be_wanted[own & np.uint64(_FILTER_SLOTS - 1)]]
            if len(positions_in(short, likely)[0]):
                found.append(match(shard))
        return found

    def match(shard: PublishedShard) -> Matches:
        if shard.span("digests", identity):
            prints, is_whole = shard.fingerprinted().prints, True
        else:
            names = list(dict.fromkeys([*named_columns(identity.fields), *columns]))
            prints = shard.read_fingerprints(identity, names=names).prints
            is_whole = set(names) >= set(incoming.names)
        positions, at = positions_in(hashes, prints.hashes)
        # The keys themselves are compared too, since their hashes could be alike by chance.
        keys = prints.texts.take(positions), incoming.prints.texts.take(rows[at])
        is_same = numbers(pc.equal(*keys))
        cells = cell_table(prints, incoming.names, positions[is_same])
        return Matches(shard, positions[is_same], rows[at[is_same]], cells, is_whole)

    runs = [list(run) for _, run in groupby(shards, partial(_pack_or_path, identity))]
    for found in map_ahead(search, runs, SEARCHES_AT_ONCE):
        yield from (each for each in found if len(each.rows))


def _pack_or_path(identity: Identity, shard: PublishedShard) -> str:
    return span[0] if (span := shard.span("keys", identity)) else shard.path


def _short_hashes(run: list[PublishedShard], identity: Identity) -> list[Numbers]:
    """The key hashes of shards that share a pack, or of one shard that has none in the index."""
    first = run[0]
    if not (spans := [span for shard in run if (span := shard.span("keys", identity))]):
        with reading(first.path):
            return [short_hashes(_key_hashes(first, identity))]
    start, stop = min(span[1] for span in spans), max(span[2] for span in spans)
    content = first.published.read(spans[0][0], start, stop)
    return [unpack_short_hashes(content[a - start : b - start]) for _, a, b in spans]


def _key_hashes(shard: PublishedShard, identity: Identity) -> Numbers:
    """From the shard's key columns alone. A row with no key is left out."""
    runs = [np.zeros(0, np.uint64)]
    for columns in filter(None, shard.columns(named_columns(identity.fields))):
        texts = row_keys(columns, identity, row_count(columns))
        runs.append(hash_texts(texts.filter(pc.not_equal(texts, ""))))
    return np.concatenate(runs)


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
        for columns in shard.columns(names, matches.positions)
    ]
    return np.asarray((np.concatenate(old) != new) & given)
