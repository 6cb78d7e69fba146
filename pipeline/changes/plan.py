"""What every change gives: for each split, the published shards to keep and the new to build."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ..build.embedding import FieldFiles, files_by_field
from ..build.job import ShardJob
from ..build.receipts import Receipts
from ..build.task import ShardTask
from ..config.model import Subset
from ..dataset.index import IndexedSplit, Remembered
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard, damaged
from ..model.fields import FieldPath, is_within
from ..model.findings import Finding
from ..model.lazy import Lazy
from ..model.schema import Type
from ..model.shards import Identity
from ..storage.finder import Finder
from ..work.resolved import PlannedRows, Resolved, ResolvedRows

if TYPE_CHECKING:
    from ..dataset.patched_rows import PatchedRows
    from .patch import Seen


@dataclass(frozen=True)
class Source:
    """One subset's rows, scanned and resolved."""

    subset: Subset  # with what it takes from the published dataset filled in
    resolved: Resolved
    rows: ResolvedRows
    finder: Finder
    remembered: Remembered  # what the dataset is to remember after this run

    @cached_property
    def files(self) -> Lazy[dict[str, FieldFiles]]:
        return Lazy(partial(files_by_field, self.resolved, self.rows))


@dataclass(frozen=True)
class SplitPlan:
    shards: list[ShardTask | PublishedShard]  # with none, the split is removed
    entry: IndexedSplit  # what the index is to say of it, apart from its shards and packs
    appended: frozenset[ShardTask] = frozenset()  # the new shards whose rows patches have added
    patched_rows: PatchedRows | None = None  # if they are no longer those that `entry` names
    is_named_for_removal: bool = False


@dataclass(frozen=True)
class SubsetPlan:
    subset: Subset
    schema: Type
    identity: Identity
    splits: dict[str, SplitPlan]  # those that change
    remembered: Remembered
    unchanged: tuple[str, ...] = ()  # the splits that the change speaks for, and leaves as they are
    asked: tuple[FieldPath, ...] = ()  # the fields that the user said to drop or to retype
    position: tuple[str, int] | None = None  # of the writer whose rows these are
    source_digest: str = ""  # covers the source's rows and their places
    findings: list[Finding] = field(default_factory=list)
    spooled: int = 0  # the bytes that its rows take in the work folder
    seen: Seen | None = None
    old_identity: Identity | None = None  # if an edit may have renamed its fields
    sources: list[ShardTask] = field(default_factory=list)  # the source's own, which name its files
    origin: Published | None = None  # the dataset that its rows are copied from

    @property
    def name(self) -> str:
        return self.subset.name

    @property
    def has_json(self) -> bool:
        return any(leaf.kind == "json" for _, leaf in self.schema.leaves())

    @property
    def tasks(self) -> list[ShardTask]:
        shards = (shard for split in self.splits.values() for shard in split.shards)
        return [shard for shard in shards if isinstance(shard, ShardTask)]

    @property
    def copied(self) -> list[PublishedShard]:
        """The origin's shards that it takes as they are."""
        shards = (shard for split in self.splits.values() for shard in split.shards)
        return [s for s in shards if isinstance(s, PublishedShard) and s.published is self.origin]

    def asks_for(self, path: FieldPath) -> bool:
        """Whether the user said to drop or to retype this field."""
        return any(is_within(path, asked) for asked in self.asked)

    def built_shards(self, split: str) -> list[ShardTask | PublishedShard]:
        """The split's shards, less any whose rows the build stage has all left out."""
        return [
            shard
            for shard in self.splits[split].shards
            if isinstance(shard, PublishedShard) or not shard.receipt or shard.receipt.content.rows
        ]


def shard_tasks(
    published: Published,
    subset: Subset,
    identity: Identity,
    shards: Iterable[PlannedRows],
    finder: Finder,
    receipts: Receipts,
    *,
    is_attached: bool = False,
) -> list[ShardTask]:
    dead = published.dead_addresses(subset.name)
    intact = [s for s in published.intact_shards(subset.name).values() if s.address not in dead]
    entries, plans = {each.content: each for each in intact}, {each.plan for each in intact}
    tasks = []
    for rows in shards:
        job = ShardJob(
            plan=rows.plan,
            rows=rows,
            schema=rows.rows.schema,
            identity=identity,
            finder=finder,
            on_error=subset.on_error,
            full_check=subset.check == "full",
            screening=receipts.screening,
            is_attached=is_attached,
            is_annotated=subset.format in ("coco", "voc", "masks"),
            subset=subset.name,
        )
        tasks.append(ShardTask(subset.name, job, receipts, entries, rows.plan.id in plans, rows))
    return tasks


def stated_shard_size(subset: Subset) -> int:
    """As the index has it: 0 for the default."""
    return 0 if subset.shard_size == Subset().shard_size else subset.shard_size


def refuse_damaged(published: Published, subset: str) -> None:
    """A change that keeps shards would hide the damage."""
    for shard in published.all_shards(subset):
        if shard.is_damaged:
            raise damaged(shard.path)
