"""Copy: the new shards are another dataset's, byte for byte."""

from __future__ import annotations

from dataclasses import replace

from msgspec.structs import replace as changed

from ..config.model import Subset
from ..config.options import Request
from ..dataset.index import IndexedSplit, Remembered
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard
from ..errors import DataError
from ..model.schema import Type
from ..model.shards import KEYLESS
from .memory import inherited, recalled, to_remember
from .plan import SplitPlan, SubsetPlan, stated_shard_size
from .replace import removed_splits


def is_copy(request: Request, subset: Subset, published: Published | None) -> bool:
    """Whether the origin's shards can stand as they are. If not, their rows are read."""
    origin, name = request.origin, subset.name
    if not origin or subset.origin != name or subset.is_patch or request.limit:
        return False
    is_shaped = subset.transform or subset.drop or subset.keep or subset.columns or subset.assets
    if subset.has_split_rule or is_shaped or subset.check == "full":
        return False
    is_in_place = published and published.snapshot.address == origin.snapshot.address
    if subset.origin_links and (not is_in_place or origin.dead_addresses(name)):
        return False  # a link names the dataset that it is in, so its shard is written anew
    identity = origin.identity(name)
    key = recalled(subset, request, published).key if published else subset.key
    return (
        origin.is_plain_parquet(name)
        and key == (identity.fields if identity.by == "key" else ())
        and stated_shard_size(subset) == origin.shard_size(name)
        and all(new == old for new, old in subset.chosen_splits(origin.splits(name)).items())
    )


def copy_subset(request: Request, published: Published, subset: Subset) -> SubsetPlan:
    origin, name = request.origin, subset.name
    assert origin
    schema, identity = origin.schema(name) or Type("struct"), origin.identity(name)
    entry = IndexedSplit(identity, subset.derives_splits, [], {})
    entry.shard_size = stated_shard_size(subset)
    is_alike = (published.schema(name), published.identity(name)) == (schema, identity)
    splits, unchanged = {}, []
    for split in subset.chosen_splits(origin.splits(name)):
        olds, news = published.shards(name, split), _whole_shards(origin, name, split)
        is_same = is_alike and news and _versions(olds) == _versions(news)
        if is_same and _has_its_packs(published, name, split):
            unchanged.append(split)
            continue
        # Only its bytes tell another tool's shard, so the target's own stands for it.
        twins = {old.version: old for old in olds if old.entry and not old.entry.content}
        splits[split] = SplitPlan([twins.get(new.version, new) for new in news], entry)
    removed = removed_splits(request, published, subset, [*splits, *unchanged], entry)
    remembered = to_remember(subset, request, published)
    subset = recalled(subset, request, published)
    return SubsetPlan(subset, schema, identity, splits | removed, remembered, tuple(unchanged))


def _versions(shards: list[PublishedShard]) -> list[str | None]:
    return [shard.version for shard in shards]


def _has_its_packs(published: Published, name: str, split: str) -> bool:
    indexed = published.indexed_splits(name).get(split)
    return not indexed or all(published.holds(*each) for each in indexed.packs.items())


def _whole_shards(origin: Published, name: str, split: str) -> list[PublishedShard]:
    for shard in (shards := origin.shards(name, split)):
        if shard.is_damaged or not (shard.entry or shard.footer):
            raise DataError(
                f"{shard.path} in {origin.target.name} is missing or damaged. Upload that dataset "
                "again, or name an earlier release of it with @REV."
            )
    return shards


def with_origin(request: Request, published: Published, plan: SubsetPlan) -> SubsetPlan:
    """A plan of either kind, with what follows from its rows being the origin's."""
    origin, source = request.origin, plan.subset.origin
    if not origin or not source:
        return plan
    plan = replace(plan, origin=origin)
    if plan.subset.is_patch:
        return plan
    splits = dict(plan.splits)
    if origin.target.key == published.target.key and source == plan.name and not request.limit:
        for split in plan.subset.chosen_splits(origin.splits(source)).values():
            if split not in plan.unchanged and split in published.splits(source):
                # Its rows are in this release, so it goes unless some of them stay in it.
                planned = splits.get(split) or SplitPlan([], IndexedSplit(KEYLESS, False, [], {}))
                is_asked = _is_converted(origin, published, source, split)
                splits[split] = replace(planned, is_named_for_removal=is_asked)
    return replace(plan, splits=splits, remembered=_remembered(request, plan, origin))


def _is_converted(origin: Published, published: Published, name: str, split: str) -> bool:
    """Whether readers now get the split from just the files that the run turns into Parquet."""
    if origin.is_parquet(name):
        return False
    return _versions(origin.shards(name, split)) == _versions(published.shards(name, split))


def _remembered(request: Request, plan: SubsetPlan, origin: Published) -> Remembered:
    own, theirs = plan.remembered, origin.remembered(str(plan.subset.origin))
    settings = {key: each for key, each in theirs.settings.items() if key in ("assets", "columns")}
    own = changed(
        own,
        settings=dict(sorted((settings | own.settings).items())),
        credits=theirs.credits,
        shared_by=own.shared_by or theirs.shared_by,
    )
    return inherited(own, plan.subset, request, theirs.safeguards)
