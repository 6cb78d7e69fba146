"""Comparing two published releases, with no source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from ..dataset.card import Card
from ..dataset.published import INDEXES_KEY, Published
from ..dataset.published_shard import PublishedShard
from ..model.shards import Identity
from ..report.model import SubsetChanges
from .sides import Terms, leniency_for, unshared
from .subsets import Comparison, column_changes, net_change, shard_changes


def compare_subset(
    comparison: Comparison | None,
    old: Published,
    new: Published,
    name: str,
    key: Sequence[str] = (),
) -> SubsetChanges:
    """`key` identifies rows where neither release does. With no comparison, rows are counted."""
    splits = []
    for split, olds, news in _sides(old, new, name):
        if comparison:
            changes = comparison.split(name, split, olds, news, _terms(olds, news, key))
        else:
            changes = net_change(split, olds, news)
        changes.shards = shard_changes(old, name, olds, news, [shard.path for shard in news])
        splits.append(changes)
    columns = column_changes(old.infos.get(name), new.infos.get(name))
    return SubsetChanges(name, not old.splits(name), columns, splits)


def count_subset(old: Published, new: Published, name: str) -> SubsetChanges:
    """Like `compare_subset`, but where that would fetch shards, only the net change counts."""
    comparison = Comparison(list_changes=False) if indexes_suffice(old, new, name) else None
    return compare_subset(comparison, old, new, name)


def indexes_suffice(old: Published, new: Published, name: str) -> bool:
    """Whether the subset can be compared without reading the rows of any shard."""
    return all(
        shard.span("digests", _identity(olds, news, ()))
        for _, olds, news in _sides(old, new, name)
        if olds and news
        for shard in chain(*unshared(olds, news))
    )


def card_changes(old: Card, new: Card) -> list[str]:
    keys = [key for key in new.data | old.data if old.data.get(key) != new.data.get(key)]
    return [str(key) for key in keys if key != INDEXES_KEY] + ["body"] * (old.body != new.body)


def _sides(
    old: Published, new: Published, name: str
) -> Iterator[tuple[str, list[PublishedShard], list[PublishedShard]]]:
    for split in new.splits(name) | old.splits(name):
        olds, news = (side.shards(name, split) for side in (old, new))
        if olds or news:
            yield split, olds, news


def _identity(
    olds: list[PublishedShard], news: list[PublishedShard], key: Sequence[str]
) -> Identity:
    known = [side[0].identity for side in (news, olds) if side]
    keyed = [each for each in known if each.by == "key"] or known
    return Identity("key", tuple(key)) if key and keyed[0].by != "key" else keyed[0]


def _terms(olds: list[PublishedShard], news: list[PublishedShard], key: Sequence[str]) -> Terms:
    schema, (leaving, arriving) = (news or olds)[0].schema, unshared(olds, news)
    leniency = leniency_for(leaving, schema) | leniency_for(arriving, schema)
    return Terms(_identity(olds, news, key), schema, leniency)
