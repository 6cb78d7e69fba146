"""From the rows that a patch or an edit touches to the shards that it keeps and builds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from msgspec.structs import replace

from ..build.task import ShardTask
from ..dataset.index import IndexedSplit, Remembered
from ..dataset.patched_rows import PatchedRows, marks
from ..dataset.published_shard import PublishedShard
from ..model.arrays import Numbers
from ..model.fields import field_label
from ..model.findings import notice
from ..model.schema import Type
from ..schema.features import type_label
from .parts import Part, joined, old_rows, without
from .plan import SplitPlan, SubsetPlan
from .rewrite import Rewrite, Rewriter

# The shards that appends left at the tail are merged once this many are of about one size. So
# their number grows with the logarithm of the appends', and so does how often a row is rewritten.
_SHARDS_PER_MERGE = 4
_MOST_MERGED_ROWS = 256_000
_BATCHES_REMEMBERED = 10_000

_Slot = PublishedShard | Rewrite


@dataclass
class Delta:
    """What a change does to a subset's rows."""

    changed: dict[PublishedShard, Part] = field(default_factory=dict)  # what takes a shard's place
    added: dict[str, list[Part]] = field(default_factory=dict)  # by split
    patched_rows: dict[str, list[PatchedRows]] = field(default_factory=dict)  # by split
    batches: dict[str, str] = field(default_factory=dict)  # by split: the id of the added rows
    columns: list[str] = field(default_factory=list)  # those that it may change in every row
    is_sent: bool = False  # an overtaken try has sent the added rows, so they stay as they are
    may_lose: bool = False  # other writers are at work, so a merge may be built in vain

    def mark(self, split: str, rows: PatchedRows) -> None:
        self.patched_rows.setdefault(split, []).append(rows)

    def remove(self, shard: PublishedShard, positions: Numbers, key_hashes: Numbers) -> None:
        self.changed[shard] = without(old_rows(shard), positions)
        self.mark(shard.split, PatchedRows(marks(key_hashes)))

    def plan(self, rewriter: Rewriter, remembered: Remembered) -> SubsetPlan:
        published, subset, schema = rewriter.published, rewriter.subset, rewriter.schema
        name, identity = subset.name, rewriter.identity
        old, before = published.schema(name), tuple(published.splits(name))
        if not self.changed and not self.added:
            return SubsetPlan(
                subset, old or schema, identity, {}, published.remembered(name), before
            )
        retyped = _stored_otherwise(old, schema) if old else None
        slots = {}
        for split in dict.fromkeys([*before, *self.added]):
            shards = published.shards(name, split)
            own = self._with_changes(shards, rewrites_all=bool(retyped))
            self._add_rows(own, split, rewriter.shard_size)
            if own != shards:
                slots[split] = own
        rewrites = [slot for own in slots.values() for slot in own if isinstance(slot, Rewrite)]
        cuts, spooled = rewriter.shards(rewrites)
        tasks = iter(cuts)
        splits = {k: self._split_plan(rewriter, k, own, tasks) for k, own in slots.items()}
        unchanged = tuple(split for split in before if split not in slots)
        plan = SubsetPlan(subset, schema, identity, splits, remembered, unchanged, spooled=spooled)
        if retyped and subset.mode != "edit":
            plan.findings.append(notice(f"{retyped}, so this rewrites every shard of {name}."))
        return plan

    def _with_changes(self, shards: list[PublishedShard], *, rewrites_all: bool) -> list[_Slot]:
        slots: list[_Slot] = []
        for shard in shards:
            if not (shard in self.changed or rewrites_all or shard.has_dead_links):
                slots.append(shard)
            elif (part := self.changed.get(shard) or old_rows(shard)).rows:
                slots.append(Rewrite(shard.split, part, shard.is_appended))
        return slots

    def _add_rows(self, slots: list[_Slot], split: str, shard_size: int) -> None:
        if self.is_sent and split in self.added:
            _merge_tail(slots, _SHARDS_PER_MERGE, shard_size)
        for part in self.added.get(split, []):
            slots.append(Rewrite(split, part, is_appended=True))
            if not self.is_sent:
                _merge_tail(slots, _SHARDS_PER_MERGE * (2 if self.may_lose else 1), shard_size)

    def _split_plan(
        self, rewriter: Rewriter, split: str, slots: list[_Slot], tasks: Iterator[list[ShardTask]]
    ) -> SplitPlan:
        shards: list[ShardTask | PublishedShard] = []
        appended: set[ShardTask] = set()
        for slot in slots:
            if isinstance(slot, PublishedShard):
                shards.append(slot)
                continue
            shards += (own := next(tasks))
            if slot.is_appended:
                appended.update(own)
        published, identity = rewriter.published, rewriter.identity
        known = published.known_splits(rewriter.subset.name)
        old = known.get(split) or IndexedSplit(identity, False, [], {})
        batches = [*old.batches, self.batches[split]] if split in self.batches else old.batches
        entry = replace(
            old,
            identity=identity,
            patches=old.patches + 1,
            batches=batches[-_BATCHES_REMEMBERED:],
            shard_size=rewriter.chosen_shard_size,
            edited=sorted({*old.edited, *self.columns}),
            # The record of the earlier patches goes by the identity that the rows had then.
            untracked=old.untracked or bool(old.patched_rows and old.identity != identity),
        )
        patched = None
        if split in self.patched_rows:
            earlier = PatchedRows.read(published, old)
            patched = PatchedRows.join([earlier, *self.patched_rows[split]])
        return SplitPlan(shards, entry, frozenset(appended), patched)


def _merge_tail(slots: list[_Slot], fewest: int, shard_size: int) -> None:
    """Merge the last shard with each earlier one that is at most twice all that follow it."""
    tail, rows, size = list[Part](), 0, 0
    for slot in takewhile(lambda each: each.is_appended, reversed(slots)):
        part = slot.part if isinstance(slot, Rewrite) else old_rows(slot)
        is_too_large = size + part.size > shard_size or rows + part.rows > _MOST_MERGED_ROWS
        if tail and (is_too_large or part.size > 2 * size):
            break
        tail.insert(0, part)
        rows, size = rows + part.rows, size + part.size
    if len(tail) >= fewest:
        slots[-len(tail) :] = [Rewrite(slots[-1].split, joined(tail), is_appended=True)]


def _stored_otherwise(old: Type, new: Type) -> str | None:
    """Why the published shards cannot stay. A new class is no reason: only the card lists it."""
    for path, now in new.walk():
        was = old.at(path)
        if was is None:
            return f"{field_label(path)} is new"
        has_more_classes = was.names and now.names[: len(was.names)] == was.names
        if was.shell != now.shell and not has_more_classes:
            return f"{field_label(path)} becomes {type_label(now)}"
    return None
