"""The removal guard: what a release would take away that needs `--allow-removals`.

It looks twice. Resolved rows tell enough to refuse most such releases before anything is sent.
Rows that a bad asset costs are known only once the shards are built.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ..dataset.published import Published
from ..model.fields import field_label
from ..model.schema import NULL, Type
from ..model.shards import Identity
from ..work.resolved import Resolved, ResolvedRows
from .sides import PublishedShard, Tally, published_shards

if TYPE_CHECKING:
    from ..model.arrays import Numbers


def split_removals(name: str, before: Tally, after: Tally, removed: int | None) -> list[str]:
    """What a split loses that needs consent. If `removed` is None, only the net loss counts."""
    removed = before.rows - after.rows if removed is None else removed
    if removed * 2 > before.rows:
        return [f"remove {removed:,} of the {before.rows:,} rows of {name}"]
    return [
        f"empty {label} in {emptied:,} of the {before.rows:,} rows of {name}"
        for label in after.filled
        if (emptied := before.filled[label] - after.filled[label]) * 2 > before.rows
    ]


def column_removals(published: Published, subset: str, schema: Type) -> list[str]:
    """The fields of files that are gone, unless new ones have taken their place."""
    old, new = (
        [path for path, field in each.files() if field.kind != "text"]
        for each in (published.schema(subset) or NULL, schema)
    )
    lost = [path for path in old if path not in new]
    if len(lost) <= sum(path not in old for path in new):
        return []
    return [f"remove the files in {field_label(path)} from {subset}" for path in lost]


def foreseen_removals(
    published: Published,
    subset: str,
    splits: Collection[str],
    plans: Collection[str],
    resolved: Resolved,
    rows: ResolvedRows,
) -> list[str]:
    """What is certain already from the resolved rows and the ids of their plans."""
    removals = column_removals(published, subset, resolved.schema) if resolved.rows else []
    for split in splits:
        shards = published_shards(published, subset, split)
        tallies = [shard.tally() for shard in shards]
        stored = resolved.splits.get(split, [])
        filled = Counter({field_label(path): 0 for path, _ in resolved.schema.assets()})
        filled.update(resolved.filled.get(split, {}))
        before, after = Tally.of(tallies), Tally(sum(each.rows for each in stored), filled)
        changed = {
            shard: tally.rows
            for shard, tally in zip(shards, tallies, strict=True)
            if not (shard.entry and shard.entry.plan in plans)
        }
        removed = None
        if resolved.identity.by != "content" and sum(changed.values()) * 2 > before.rows:
            keys = (rows.measures(each).keys for each in stored)
            removed = max(_count_lost(changed, resolved.identity, keys), before.rows - after.rows)
        removals += split_removals(f"{subset}/{split}", before, after, removed)
    return removals


def _count_lost(
    shards: Collection[PublishedShard], identity: Identity, new: Iterator[Numbers]
) -> int:
    """How many of the shards' keys are not among the new ones."""
    import numpy as np

    from ..dataset.fingerprints import short_hashes

    old = np.concatenate([np.zeros(0, np.uint64), *(_keys(each, identity) for each in shards)])
    distinct, times = np.unique(old, return_counts=True)
    for hashes in new if len(old) else ():
        wanted = np.sort(short_hashes(hashes))
        nearest = np.minimum(np.searchsorted(distinct, wanted), len(distinct) - 1)
        times[nearest[distinct[nearest] == wanted]] = 0
    return int(times.sum())


def _keys(shard: PublishedShard, identity: Identity) -> Numbers:
    """The short hashes of a shard's keys, if the index or its key columns give them cheaply."""
    import numpy as np

    from ..dataset.fingerprints import short_hashes, unpack_short_hashes
    from ..dataset.published_rows import key_hashes

    if span := shard.span("keys", identity):
        return unpack_short_hashes(shard.published.read(*span))
    with suppress(ValueError, OSError):
        if identity.by == "key":
            return short_hashes(key_hashes(shard.published, shard.subset, shard.path, identity))
    return np.zeros(0, np.uint64)
