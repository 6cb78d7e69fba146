"""What a release changes in one subset: shards, rows and columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..changes.plan import SubsetPlan
from ..dataset.index import Index, class_counts
from ..dataset.linked_files import lacking
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard
from ..model.links import Link
from ..model.schema import Type
from ..model.shards import Leniency
from ..push.desired import Desired
from ..report.model import (
    Change,
    ClassShift,
    ColumnChanges,
    RowCounts,
    ShardChange,
    SplitChanges,
    SubsetChanges,
    rows_before,
)
from ..schema.features import card_label, to_card
from .examples import Examples, Pair
from .sides import ComparedShard, NewShard, Terms, shards_after, terms_for, unshared

if TYPE_CHECKING:
    from .rows import Row


@dataclass
class Comparison:
    list_changes: bool
    changes: list[Change] = field(default_factory=list)
    examples: Examples = field(default_factory=Examples)
    notices: list[str] = field(default_factory=list)

    def subset(self, published: Published, plan: SubsetPlan, desired: Desired) -> SubsetChanges:
        name, before, splits = plan.name, published.splits(plan.name), []
        spoken_for = {split: before[split] for split in plan.unchanged} | desired.splits
        for split in dict.fromkeys([*(before if plan.unchanged else ()), *spoken_for]):
            if split in spoken_for and (spoken_for[split] or before.get(split)):
                olds, news = published.shards(name, split), shards_after(published, plan, split)
                changes = self.split(name, split, olds, news, terms_for(published, plan, split))
                changes.shards = shard_changes(published, name, olds, news, spoken_for[split])
                # Listing the linked files is slow, and a settled shard lacks none of its own.
                if not published.is_settled or any(s.change != "kept" for s in changes.shards):
                    changes.linked_bytes = _linked_bytes(published, name, news)
                splits.append(changes)
        self.notices += [
            f"{name}/{split} is kept as it is, since this config does not name it."
            for split in before
            if split not in spoken_for
        ]
        index, is_whole_upload = published.index(name), plan.tasks and not plan.subset.is_patch
        if is_whole_upload and index and index.format == 1:
            self.notices.append(
                f"{name} was published in an older format, so this release writes all its shards "
                "anew. That happens once, and changes no row by itself."
            )
        old_info = published.infos.get(name)
        if not old_info and desired.info and (schema := published.schema(name)):
            old_info = {"features": to_card(schema)["struct"]}  # the card never listed them
        columns = column_changes(old_info, desired.info)
        return SubsetChanges(name, not before, columns, splits)

    def split(
        self,
        subset: str,
        split: str,
        olds: Sequence[PublishedShard],
        news: Sequence[ComparedShard],
        terms: Terms,
    ) -> SplitChanges:
        """Count a split's changed rows. Only the shards that one side lacks are looked into."""
        is_same = [shard.id for shard in olds] == [shard.id for shard in news]
        if is_same or not (self.list_changes or (olds and news)):
            return net_change(split, olds, news)
        from .rows import Matching, Side  # which import NumPy

        leaving, arriving = unshared(olds, news)
        old, new = Side(olds, leaving, terms), Side(news, arriving, terms)
        self.notices += [
            f"{path} is missing or damaged, so its rows count as added."
            for path in old.unreadable[:1] + new.unreadable[:1]
            if path.endswith(".parquet")
        ]
        matching = Matching(old.hashes, new.hashes)
        then, now = matching.then, matching.now
        differs = old.digests[then] != new.digests[now]
        counts = len(matching.added), int(differs.sum()), len(matching.removed)
        is_known = old.checksum is not None and new.checksum is not None
        is_hidden = not any(counts) and is_known and old.checksum != new.checksum
        if is_hidden and Leniency.UPPER_BITS not in terms.leniency:
            # Two values share the 32 bits that the index keeps, so the other 32 must tell.
            terms = terms._replace(leniency=terms.leniency | Leniency.UPPER_BITS)
            return self.split(subset, split, olds, news, terms)
        if self.list_changes:
            pairs = chain(
                zip(old.rows(then[differs]), new.rows(now[differs]), strict=True),
                ((None, row) for row in new.rows(matching.added)),
                ((row, None) for row in old.rows(matching.removed)),
            )
            self._list(subset, split, pairs, terms.schema)
        is_reordered = bool((then[1:] < then[:-1]).any())
        return SplitChanges(split, RowCounts(new.total, *counts), is_reordered, [])

    def _list(
        self, subset: str, split: str, pairs: Iterable[tuple[Row | None, Row | None]], schema: Type
    ) -> None:
        order = {name: number for number, name in enumerate(schema.fields)}
        for old, new in pairs:
            kind = "changed" if old and new else "added" if new else "removed"
            changed = old.changed_columns(new) if old and new else ()
            columns = sorted(changed, key=lambda name: (order.get(name, len(order)), name))
            key = next(row.prints.key(row.position) for row in (new, old) if row)
            self.changes.append(change := Change(subset, split, key, kind, columns))
            self.examples.add(Pair(change, old, new, schema))


def net_change(
    split: str, olds: Sequence[PublishedShard], news: Sequence[ComparedShard]
) -> SplitChanges:
    """What the numbers of rows alone tell."""
    before, after = (sum(shard.rows for shard in side) for side in (olds, news))
    rows = RowCounts(after, added=max(after - before, 0), removed=max(before - after, 0))
    return SplitChanges(split, rows, False, [])


def column_changes(
    old_info: dict[str, Any] | None, new_info: dict[str, Any] | None
) -> ColumnChanges:
    """How the columns differ between two of a card's `dataset_info` entries."""
    old, new = (
        {each.get("name"): each for each in (info or {}).get("features") or ()}
        for info in (old_info, new_info)
    )
    return ColumnChanges(
        added={k: card_label(v) for k, v in new.items() if k not in old},
        removed={k: card_label(v) for k, v in old.items() if k not in new},
        changed={
            k: [card_label(old[k]), card_label(v)] for k, v in new.items() if old.get(k, v) != v
        },
    )


def _linked_bytes(published: Published, subset: str, news: list[ComparedShard]) -> int:
    paths = [path for new in news if isinstance(new, NewShard) for path in new.linked_paths(subset)]
    return sum(blob.size for blob in {Link.of(path).blob for path in lacking(published, paths)})


def shard_changes(
    published: Published,
    subset: str,
    olds: list[PublishedShard],
    news: Sequence[ComparedShard],
    paths: list[str],
) -> list[ShardChange]:
    """`paths` are those that the new side's shards have in the release."""
    changes, old_ids, before = [], {old.id for old in olds}, {old.path: old.id for old in olds}
    for new, path in zip(news, paths, strict=True):
        if isinstance(new, PublishedShard):
            is_kept, size = before.get(path) == new.id, new.file.size if new.file else 0
        else:
            is_kept = path in published.intact_shards(subset)
            size = new.shard.blob.size if new.shard.blob else new.shard.plan.most_bytes
        state = "kept" if is_kept else "renamed" if new.id in old_ids else "added"
        changes.append(ShardChange(path, state, new.rows, size))
    staying = {*paths, *(new.id for new in news)}
    for old in sorted(olds, key=lambda each: each.path):
        if old.file and staying.isdisjoint((old.path, old.id)):
            rows = old.entry.rows if old.entry else None
            changes.append(ShardChange(old.path, "removed", rows, old.file.size))
    return changes


def class_shifts(
    subset: SubsetChanges, old: Index | None, new: Index | None
) -> Iterator[ClassShift]:
    before, after = class_counts(old), class_counts(new)
    for split in subset.splits:
        rows = split.rows
        had_rows = rows_before(rows) > 0
        for label in before | after:
            then = before.get(label, {}).get(split.name, None if had_rows else {})
            now = after.get(label, {}).get(split.name, None if rows.total else {})
            if then is not None and now is not None:
                for name in then | now:
                    if (was := then.get(name, 0)) != (will_be := now.get(name, 0)):
                        yield ClassShift(subset.name, split.name, label, name, was, will_be)
