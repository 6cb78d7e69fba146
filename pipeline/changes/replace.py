"""Replace: the source holds all the rows of each split that it names."""

from __future__ import annotations

from collections.abc import Collection

from ..build.embedding import known_ways, linked_fields
from ..build.plan import in_pieces, plan_shards
from ..build.receipts import Receipts
from ..build.task import ShardTask
from ..config.model import Subset
from ..config.options import Request
from ..dataset.index import IndexedSplit, Remembered
from ..dataset.published import Published
from ..model.fields import FieldPath, named_fields, overlap
from ..model.schema import Type
from ..model.shards import KEYLESS
from ..work.resolved import PlannedRows
from .plan import Source, SplitPlan, SubsetPlan, shard_tasks, stated_shard_size


def source_tasks(request: Request, published: Published, source: Source) -> list[ShardTask]:
    """The shards that the source's rows make by themselves."""
    subset, resolved, rows = source.subset, source.resolved, source.rows
    folder = request.work.subset(subset.name)
    linked = linked_fields(resolved, known_ways(published, subset), source.files)
    plans = plan_shards(resolved, rows, subset.shard_size, folder, linked)
    if not subset.is_patch:  # or every large append would leave small shards
        known = {shard.plan for shard in published.intact_shards(subset.name).values()}
        plans = in_pieces(plans, lambda plan: plan.id in known)
    receipts = Receipts(folder, subset, resolved.digest)
    if not request.limit:  # a trial should not cost the real release its receipts
        receipts.forget_others(plans)
    shards = (PlannedRows(rows, resolved.splits[plan.split], plan) for plan in plans)
    return shard_tasks(published, subset, resolved.identity, shards, source.finder, receipts)


def replace_subset(request: Request, published: Published, source: Source) -> SubsetPlan:
    subset, resolved = source.subset, source.resolved
    entry = IndexedSplit(resolved.identity, subset.derives_splits, [], {})
    entry.shard_size = stated_shard_size(subset)
    splits = {name: SplitPlan([], entry) for name in resolved.splits}
    for task in (tasks := source_tasks(request, published, source)):
        splits[task.job.plan.split].shards.append(task)
    splits |= removed_splits(request, published, subset, splits, entry)
    return SubsetPlan(
        subset,
        resolved.schema,
        resolved.identity,
        splits,
        source.remembered,
        asked=_asked(subset, request.guessed, published.schema(subset.name)),
        source_digest=resolved.digest,
        sources=tasks,
    )


def removed_splits(
    request: Request,
    published: Published,
    subset: Subset,
    staying: Collection[str],
    entry: IndexedSplit,
) -> dict[str, SplitPlan]:
    removed = {}
    for name, old in published.indexed_splits(subset.name).items():
        # A split that the data used to name has lost its rows: the config never left it out.
        has_lost_its_rows = old.derived and subset.derives_splits
        is_passed_over = name in subset.listed_splits and name not in subset.manifests  # by --split
        if name not in staying and not is_passed_over and (request.prune or has_lost_its_rows):
            removed[name] = SplitPlan([], entry, is_named_for_removal=request.prune)
    if request.prune:
        for name in published.known_splits(subset.name).keys() - {
            *staying,
            *published.splits(subset.name),
        }:
            removed.setdefault(name, SplitPlan([], entry))
    return removed


def _asked(subset: Subset, guessed: frozenset[str], old: Type | None) -> tuple[FieldPath, ...]:
    asked = [*subset.drop]
    if "columns" not in guessed:
        asked += [path for path, _ in subset.columns]
    if "assets" not in guessed:
        asked += [path for asset in subset.assets for path in (asset.field, asset.published)]
    if old and subset.keep:
        kept = named_fields(subset.keep)
        asked += [path for path, _ in old.walk() if not any(overlap(path, k) for k in kept)]
    return tuple(asked)


def removed_subsets(request: Request, published: Published) -> list[SubsetPlan]:
    """The subsets that go: with --prune, or because the column that named them no longer does."""
    columns = {subset.name_column for subset in request.subsets}
    has_every_subset = not request.picks_subsets and not request.limit
    # Data with no config speaks only for its own subset, unless it names several.
    is_whole_copy = (
        request.origin and request.origin.configs.keys() == request.config.subsets.keys()
    )
    prunes = request.prune and (
        request.has_config or is_whole_copy or len(request.config.subsets) > 1
    )
    plans = []
    for name in published.index_paths:
        if name in request.config.subsets:
            continue
        if prunes or (has_every_subset and published.remembered(name).named_by in columns):
            splits = {
                split: SplitPlan([], entry, is_named_for_removal=request.prune)
                for split, entry in published.known_splits(name).items()
            }
            schema = published.schema(name) or Type("struct")
            plans.append(SubsetPlan(Subset(name), schema, KEYLESS, splits, Remembered()))
    return plans
