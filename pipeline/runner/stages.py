"""Taking the subsets through scan, resolve and build."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..build.plan import plan_shards
from ..build.receipts import Receipts
from ..build.shard import ShardJob, shard_row, survey_shard
from ..build.stage import Builder, Item
from ..config.model import Subset
from ..config.options import Request
from ..dataset.published import Published
from ..errors import ConfigError
from ..execution.progress import SILENT, Progress
from ..execution.threads import Pool
from ..hooks.code import HookCode
from ..model.shards import BuiltSubset, Shard
from ..model.values import Values
from ..push.refusals import Outline
from ..resolve import stage as resolving
from ..scan.stage import scan, scanned_rows
from ..storage.finder import Finder, is_url
from ..work.records import PlannedRows, Resolved, Scanned


def open_finder(request: Request) -> Finder:
    config = request.config
    return Finder(
        config.root,
        config.allow_roots,
        request.retry_for,
        _own_folders(request),
        allow_hosts=config.allow_hosts,
        downloads=request.work.downloads,
    )


def _own_folders(request: Request) -> tuple[str, ...]:
    """Those of the target and the work folder that lie under root, as paths from there."""
    config = request.config
    if is_url(config.root):
        return ()
    root = Path(config.root).resolve()
    out, work = config.out and config.out.resolve(), request.work.path.resolve()
    if out and root.is_relative_to(out):
        raise ConfigError(
            f"The target {config.out} holds the data in {config.root}, which a release could "
            "replace. Choose another folder with --out."
        )
    return tuple(
        f.relative_to(root).as_posix() for f in (out, work) if f and f.is_relative_to(root)
    )


def _pool_for_transform(subset: Subset, pool: Pool) -> AbstractContextManager[Pool]:
    if not subset.processes or pool.is_remote or pool.width == 1:
        return nullcontext(pool)
    from ..execution.processes import process_pool

    return process_pool(pool.width)


class Stages:
    def __init__(self, request: Request, progress: Progress) -> None:
        self._request, self._progress, config = request, progress, request.config
        self.finder = open_finder(request)
        has_hooks = any(subset.source or subset.transform for subset in request.subsets)
        self._code = HookCode(config.path.parent, read=has_hooks)
        self.scanned: dict[str, Scanned] = {}
        self.resolved: dict[str, Resolved] = {}
        self._splits: dict[str, list[str]] = {}
        self.items: dict[str, list[Item]] = {}

    def scan(self) -> Iterator[tuple[str, Scanned]]:
        request = self._request
        with self._progress.stage("scan", "rows") as advance:
            for subset in request.subsets:
                folder = request.work.subset(subset.name)
                scanned = scan(subset, self.finder, self._code, folder, request.limit, advance)
                self.scanned[subset.name] = scanned
                yield subset.name, scanned

    def resolve(self, pool: Pool) -> Iterator[tuple[str, Resolved]]:
        request, total = self._request, sum(each.rows for each in self.scanned.values())
        with self._progress.stage("resolve", "rows", total) as advance:
            for subset in request.subsets:
                scanned, folder = self.scanned[subset.name], request.work.subset(subset.name)
                rows = partial(scanned_rows, scanned, folder)
                with _pool_for_transform(subset, pool) as own:
                    self.resolved[subset.name] = resolving.Resolver(
                        subset, scanned, rows, self.finder, self._code, own, folder, request.limit
                    ).run(advance)
                yield subset.name, self.resolved[subset.name]

    def plan(self, published: Published) -> None:
        for subset in self._request.subsets:
            resolved, folder = self.resolved[subset.name], self._request.work.subset(subset.name)
            rows, receipts = folder / resolving.CHECKPOINT, Receipts(folder, subset)
            plans = plan_shards(resolved, rows, subset.shard_size, folder)
            if not self._request.limit:  # a trial should not cost the real release its receipts
                receipts.forget_others(plans)
            self._splits[subset.name] = [*resolved.frames]
            if subset.derives_splits and not self._request.prune:
                # One that the data used to name has lost its rows: the config never left it out.
                earlier = published.indexed_splits(subset.name).items()
                self._splits[subset.name] += [name for name, split in earlier if split.derived]
            intact = published.intact_shards(subset.name).values()
            blobs, known = {s.content: s.blob for s in intact}, {s.plan for s in intact}
            common = (resolved.schema, resolved.identity, self.finder, subset.on_error)
            jobs = [
                ShardJob(p, PlannedRows(rows, p), *common, subset.check == "full") for p in plans
            ]
            self.items[subset.name] = [
                Item(subset.name, job, receipts, blobs, job.plan.id in known) for job in jobs
            ]

    def outlines(self) -> dict[str, Outline]:
        return {
            name: Outline(
                each.schema, self._splits[name], [i.job.plan.id for i in self.items[name]]
            )
            for name, each in self.resolved.items()
        }

    def build(self, builder: Builder) -> None:
        items = [item for each in self.items.values() for item in each]
        total, stage = sum(item.job.plan.size for item in items), self._progress.stage
        name = "build" if builder.may_build else "check"
        sending = stage if builder.courier and builder.may_build else SILENT.stage
        with stage(name, "bytes", total) as built, sending("push", "bytes", total) as sent:
            builder.run(items, built, sent)

    def built(self, name: str) -> BuiltSubset:
        resolved = self.resolved[name]
        splits: dict[str, list[Shard]] = {split: [] for split in self._splits[name]}
        for shard in (item.shard() for item in self.items[name]):
            if shard.content.rows:
                splits[shard.plan.split].append(shard)
        derived = self._request.config.subsets[name].derives_splits
        return BuiltSubset(name, resolved.schema, resolved.identity, derived, splits)

    def _item(self, subset: str, shard: Shard) -> Item:
        return next(item for item in self.items[subset] if item.job.plan is shard.plan)

    def fingerprints_with_base_names(self, subset: str, shard: Shard) -> bytes:
        item = self._item(subset, shard)
        known = item.receipts.known_digests(shard.plan, item.receipt)
        return survey_shard(replace(item.job, known=known, base_names=True)).fingerprints

    def row(self, subset: str, shard: Shard, position: int) -> Values:
        return shard_row(self._item(subset, shard).job, shard.content, position)
