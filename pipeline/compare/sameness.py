"""Leaving a split as it is, where a whole upload has just its rows, however those were cut."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..build.task import ShardTask
from ..changes.plan import SubsetPlan
from ..dataset.published import Published
from ..dataset.published_shard import UNREADABLE, PublishedShard
from ..schema.features import to_card
from .sides import ComparedShard, Terms, shards_after, terms_for, unshared
from .subsets import Comparison


def keep_same_splits(
    published: Published, plan: SubsetPlan, survey: Callable[[list[ShardTask]], object]
) -> SubsetPlan:
    """The plan, less the splits that a patch or another tool has already given these rows."""
    same = []
    for split in filter(lambda split: _may_be_same(published, plan, split), plan.splits):
        survey(tasks := [s for s in plan.splits[split].shards if isinstance(s, ShardTask)])
        is_clean = not any(task.shard().content.findings for task in tasks)
        if (
            is_clean
            and _has_same_links(published.shards(plan.name, split), tasks)
            and _has_same_rows(published, plan, split)
        ):
            same.append(split)
    splits = {name: split for name, split in plan.splits.items() if name not in same}
    if plan.subset.keep_shards and not splits:  # a pulled copy says nothing new of the dataset
        plan = replace(plan, remembered=published.remembered(plan.name))
    return replace(plan, splits=splits, unchanged=(*plan.unchanged, *same))


def _may_be_same(published: Published, plan: SubsetPlan, split: str) -> bool:
    """Whether the types, the key and the number of rows are as published. Reads no asset."""
    new, old = plan.splits[split], published.indexed_splits(plan.name).get(split)
    is_patched = old and old.patches and old.shard_size == new.entry.shard_size
    if not new.shards or not (is_patched or plan.subset.keep_shards):
        return False
    schema, shards = published.schema(plan.name), published.shards(plan.name, split)
    if not schema or to_card(schema) != to_card(plan.schema):
        return False
    is_whole = old and all(published.holds(path, blob) for path, blob in old.files().items())
    if old and not (is_whole and old.identity == plan.identity):
        return False
    rows = sum(sum(s.job.plan.groups) for s in new.shards if isinstance(s, ShardTask))
    return rows == sum(shard.rows for shard in shards)


def _has_same_links(olds: list[PublishedShard], news: list[ShardTask]) -> bool:
    """Whether the same fields are linked, and by links that work. Rows compare equal either way."""
    before = {label for shard in olds if shard.entry for label in shard.entry.linked}
    after = {label for task in news for label in task.shard().content.linked}
    return before == after and not any(shard.has_dead_links for shard in olds)


def _has_same_rows(published: Published, plan: SubsetPlan, split: str) -> bool:
    olds, news = published.shards(plan.name, split), shards_after(published, plan, split)
    terms = terms_for(published, plan, split)
    found = Comparison(list_changes=False).split(plan.name, split, olds, news, terms)
    if found.rows.added or found.rows.changed or found.rows.removed or found.reordered:
        return False
    # That went by 32 bits of each cell, which are too few to rule a change out.
    try:
        before, after = (sum(_checksum(s, terms) for s in side) for side in unshared(olds, news))
    except UNREADABLE:
        return False
    return (before - after) % 2**64 == 0


def _checksum(shard: ComparedShard, terms: Terms) -> int:
    checksum = terms.fingerprinted(shard).checksum
    if checksum is None and isinstance(shard, PublishedShard):
        checksum = shard.read_fingerprints(terms.identity, terms.leniency).checksum
    return checksum or 0
