"""The two sides of a comparison: a split's shards as they are published, and as they will be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, TypeVar

from ..build.job import survey_shard
from ..build.task import ShardTask
from ..changes.plan import SubsetPlan
from ..dataset.linked_files import listed_links
from ..dataset.published import Published
from ..dataset.published_shard import UNREADABLE, Fingerprinted, PublishedShard
from ..model.assets import published_path
from ..model.links import Link
from ..model.schema import Type
from ..model.shards import Identity, Leniency, Shard
from ..model.values import Values

if TYPE_CHECKING:
    from ..dataset.fingerprints import Fingerprints


class NewShard:
    """A planned shard. Once it has been surveyed or built, it answers as a published one does."""

    def __init__(self, task: ShardTask) -> None:
        self.task = task

    @cached_property
    def shard(self) -> Shard:
        return self.task.shard()

    @property
    def id(self) -> str:
        return self.shard.content.id

    @property
    def rows(self) -> int:
        return self.shard.content.rows

    @property
    def filled(self) -> dict[str, int]:
        return self.shard.content.filled

    def fingerprinted(self, identity: Identity, leniency: Leniency) -> Fingerprinted:
        from ..dataset.fingerprints import Fingerprints

        task, shard = self.task, self.shard
        if not leniency:
            return Fingerprinted(Fingerprints.unpack(shard.digests()), shard.content.checksum)
        known = task.receipts.known_digests(shard.plan, task.receipt)
        outcome = survey_shard(replace(task.job, known=known), leniency)
        return Fingerprinted(Fingerprints.unpack(outcome.digests), outcome.content.checksum)

    def planned_prints(self) -> Fingerprints:
        """What is known of its rows before a survey: all but the cells that hold files."""
        from ..dataset.fingerprints import Fingerprints

        runs, is_keyless = [], self.task.job.identity.by == "content"
        for measures, rows in self.task.rows.measured():
            hashes = measures.row_digests() if is_keyless else measures.keys
            cells = {name: digests[rows] for name, digests in measures.digests.items()}
            runs.append(Fingerprints(hashes[rows], None, cells).narrowed())
        return Fingerprints.join(runs)

    def values(self, positions: list[int], names: list[str] | None = None) -> Iterator[Values]:
        from ..build.shard import shard_rows

        return shard_rows(self.task.job, self.shard.content, positions, names)

    def linked_paths(self, subset: str) -> list[str]:
        """Those that may have to be sent. A shard that the target has needs none."""
        if self.shard.blob or not self.shard.content.linked:
            return []
        return listed_links(subset, self.shard.digests())

    def open_link(self, link: Link) -> AbstractContextManager[BinaryIO] | None:
        """The source's file. None for a link that was published before."""
        job = self.task.job
        for _, file in (cell for batch in job.rows for cell in batch.files):
            if (file.size, published_path(file.path)) == (link.blob.size, link.path):
                return job.finder.store.open(file)
        return None


ComparedShard = NewShard | PublishedShard
_Old = TypeVar("_Old", bound=ComparedShard)
_New = TypeVar("_New", bound=ComparedShard)


class Terms(NamedTuple):
    """How the rows of both sides are to be fingerprinted."""

    identity: Identity
    schema: Type
    leniency: Leniency = Leniency.NONE
    old_identity: Identity | None = None  # for published shards, if an edit renames the key

    def fingerprinted(self, shard: ComparedShard) -> Fingerprinted:
        return shard.fingerprinted(self.old_identity or self.identity, self.leniency)


def shards_after(published: Published, plan: SubsetPlan, split: str) -> list[ComparedShard]:
    if split not in plan.splits:
        return [*published.shards(plan.name, split)]
    shards = plan.built_shards(split)
    return [NewShard(each) if isinstance(each, ShardTask) else each for each in shards]


def terms_for(published: Published, plan: SubsetPlan, split: str) -> Terms:
    olds = published.shards(plan.name, split)
    if olds and not (split in plan.splits and plan.splits[split].shards):
        return Terms(olds[0].identity, olds[0].schema)
    # A patch leaves published rows as they are spelt.
    leniency = Leniency.NONE if plan.subset.is_patch else leniency_for(olds, plan.schema)
    return Terms(plan.identity, plan.schema, leniency, plan.old_identity)


def leniency_for(shards: list[PublishedShard], schema: Type) -> Leniency:
    """What to overlook so that these shards, if written in another way, can match ours."""
    foreign = [each for each in shards if not (each.entry and each.entry.digests)]
    leniency = Leniency.NONE
    if foreign and any(leaf.kind == "json" for _, leaf in schema.leaves()):
        leniency |= Leniency.JSON_SPELLING
    has_ours = any(each.entry and each.entry.content for each in shards)
    with suppress(*UNREADABLE):
        if foreign and schema.assets() and not has_ours and _has_only_base_names(foreign[0]):
            leniency |= Leniency.FOLDERS
    return leniency


def _has_only_base_names(shard: PublishedShard) -> bool:
    """Whether its files are named without their folders, as `push_to_hub` names them."""
    parquet = shard.published.parquet(shard.path)
    leaves = [parquet.schema.column(at).path for at in range(len(parquet.schema))]
    names = [leaf for leaf in leaves if leaf.endswith(".path") and f"{leaf[:-5]}.bytes" in leaves]
    return bool(names) and "/" not in str(parquet.read(names).to_pylist())


def unshared(
    olds: Sequence[_Old],
    news: Sequence[_New],
    id_of: Callable[[ComparedShard], str] = lambda shard: shard.id,
) -> tuple[list[_Old], list[_New]]:
    """The shards of each side that the other lacks. One that stands twice needs two twins."""

    def is_own(shard: ComparedShard, others: Counter[str]) -> bool:
        others[id_of(shard)] -= 1
        return others[id_of(shard)] < 0

    old_ids, new_ids = Counter(map(id_of, olds)), Counter(map(id_of, news))
    return [s for s in olds if is_own(s, new_ids)], [s for s in news if is_own(s, old_ids)]
