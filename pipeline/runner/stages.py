"""Taking the subsets through scan, resolve and build."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ..build.job import ShardJob, survey_shard
from ..build.plan import plan_shards
from ..build.receipts import Receipts
from ..build.stage import Builder
from ..build.task import ShardTask
from ..compare.guard import foreseen_removals
from ..compare.sameness import has_same_outline, has_same_rows
from ..config.expect import Expect
from ..config.model import Subset
from ..config.options import Request
from ..dataset.index import IndexedSplit
from ..dataset.published import Published
from ..errors import ConfigError
from ..execution.progress import SILENT, Advance, Progress, unheard
from ..execution.threads import Pool
from ..hooks.code import HookCode
from ..model.schema import Type
from ..model.shards import BuiltSubset, Content, Identity, Leniency, Shard
from ..model.values import Values, digest
from ..patch.settings import completed, published_schema
from ..push.refusals import Outline
from ..resolve.job import InexactScanError, ResolveJob
from ..resolve.stage import resolve
from ..scan.division import forget_others
from ..scan.stage import scan, scanned_batches
from ..storage.finder import Finder, is_url
from ..work.resolved import PlannedRows, Resolved, ResolvedRows
from ..work.scanned import Scanned
from .subsets import ColumnSubsets, names_in_paths, with_subsets

if TYPE_CHECKING:
    from ..patch.stage import Patch


def open_finder(request: Request) -> Finder:
    config = request.config
    return Finder(
        config.root,
        config.allow_roots,
        request.retry_for,
        _own_folders(request),
        confined=config.root_is_named or request.data is None,
        allow_hosts=config.allow_hosts,
        downloads=request.work.downloads,
    )


def _own_folders(request: Request) -> tuple[str, ...]:
    """Those of the target and the work folder that lie under root, as paths from there."""
    config = request.config
    if is_url(config.root) or (request.data is not None and not config.root_is_named):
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


def _with_text_kept(scanned: Scanned, subset: Subset, published: Type | None) -> Scanned:
    """A CSV column that is published as text stays text, even once all its cells are numbers.

    In a patch every published column does, to be read later as the type that it has.
    """
    fields = published.fields if published and not subset.transform else {}
    texts = [k for k, type_ in fields.items() if type_.family == "text" or subset.mode != "replace"]
    kept = [name for name in scanned.cell_types if name in texts]
    if not kept:
        return scanned
    types = {name: kind for name, kind in scanned.cell_types.items() if name not in kept}
    return msgspec.structs.replace(scanned, cell_types=types, digest=digest(scanned.digest, kept))


def _ruleless(subset: Subset) -> Subset:
    """Scan and resolve keep their checkpoints when only `expect` is edited."""
    return msgspec.structs.replace(subset, expect=Expect())


@dataclass
class PlannedSubset:
    splits: list[str]  # those that the release speaks for
    tasks: list[ShardTask]
    schema: Type
    identity: Identity
    patch: Patch | None = None
    stays: bool = False  # as it is published, since it holds the same rows


class Stages:
    """Each stage fills one of the dicts here, by subset, for the next to read."""

    def __init__(self, request: Request, progress: Progress) -> None:
        self.request, self._progress, config = request, progress, request.config
        self.finder = open_finder(request)
        subsets = [config.each_subset] if config.each_subset else request.subsets
        has_hooks = any(subset.source or subset.transform for subset in subsets)
        self._code = HookCode(config.path.parent, read=has_hooks)
        self._scan_folders: dict[str, Path] = {}
        self.subsets: dict[str, Subset] = {}  # as resolved: a patch takes settings from the target
        self.scanned: dict[str, Scanned] = {}
        self.resolved: dict[str, Resolved] = {}
        self.rows: dict[str, ResolvedRows] = {}
        self.planned: dict[str, PlannedSubset] = {}
        self._first_patches: dict[str, Patch] = {}  # as planned before any rival's release

    def scan(self) -> Iterator[tuple[str, Scanned]]:
        """If the data names the subsets, `request` lists them from here on."""
        with self._progress.stage("scan", "rows") as advance:
            each, divided = self.request.config.each_subset, None
            if each and each.name_column:
                forget_others((divided := self._divide(each, advance)).folder)
            if each:
                names = divided.names() if divided else names_in_paths(each, self.finder)
                self.request = with_subsets(self.request, each, names)
            for subset in self.request.subsets:
                yield subset.name, self._scan(subset, advance, divided=divided)

    def _scan(
        self,
        subset: Subset,
        advance: Advance,
        exact: bool = False,
        divided: ColumnSubsets | None = None,
    ) -> Scanned:
        if subset.name_column:
            divided = divided or self._divide(subset, advance, exact)
            folder, is_first = divided.folder, subset is self.request.subsets[0]
            scanned = divided.scanned(subset.name, with_findings=is_first)
        else:
            folder, limit = self.request.work.subset(subset.name), self.request.limit
            scanned = self._read(subset, folder, limit, advance, exact)
        self.scanned[subset.name], self._scan_folders[subset.name] = scanned, folder
        return scanned

    def _divide(self, subset: Subset, advance: Advance, exact: bool = False) -> ColumnSubsets:
        work, each = self.request.work, msgspec.structs.replace(subset, name="default")
        whole = self._read(each, work.undivided, None, advance, exact)
        return ColumnSubsets(whole, str(each.name_column), self.request, self.finder)

    def _read(
        self, subset: Subset, folder: Path, limit: int | None, advance: Advance, exact: bool
    ) -> Scanned:
        data = self.request.data
        return scan(
            _ruleless(subset),
            self.finder,
            self._code,
            folder,
            limit,
            advance,
            exact=exact,
            data=data,
        )

    def resolve(self, pool: Pool, published: Published | None) -> Iterator[tuple[str, Resolved]]:
        """The columns keep the types that they have in `published`, as far as the data fits."""
        total = sum(each.rows for each in self.scanned.values())
        with self._progress.stage("resolve", "rows", total) as advance:
            for subset in self.request.subsets:
                schema = published.schema(subset.name) if published else None
                given = subset
                if published and subset.mode != "replace":
                    schema = published_schema(published, subset.name)
                    subset = completed(subset, self.request.guessed, published)
                self.subsets[subset.name] = subset
                with _pool_for_transform(subset, pool) as own:
                    try:
                        resolved = self._resolve(subset, schema, own, advance)
                    except InexactScanError:
                        self._scan(given, unheard, exact=True)
                        resolved = self._resolve(subset, schema, own, unheard)
                yield subset.name, resolved

    def _resolve(
        self, subset: Subset, schema: Type | None, pool: Pool, advance: Advance
    ) -> Resolved:
        request, folder = self.request, self.request.work.subset(subset.name)
        scanned = _with_text_kept(self.scanned[subset.name], subset, schema)
        job = ResolveJob(
            subset=_ruleless(subset),
            scanned=scanned,
            batches=scanned_batches(
                scanned, self._scan_folders[subset.name], self.finder, request.data
            ),
            published_schema=schema,
            finder=self.finder,
            code=self._code,
            pool=pool,
            may_overlap=request.workers is None and pool.width > 1,
            folder=folder,
            limit=request.limit,
        )
        resolved = self.resolved[subset.name] = resolve(job, advance)
        self.rows[subset.name] = ResolvedRows(job.checkpoint, resolved.schema, job.batches)
        return resolved

    def plan(self, published: Published) -> None:
        """A patch is planned as if its rows were all that there is, until `plan_patch`."""
        for subset in self.subsets.values():
            resolved = self.resolved[subset.name]
            splits, tasks = [*resolved.splits], self._tasks(subset, published)
            if subset.derives_splits and not self.request.prune:
                # One that the data used to name has lost its rows: the config never left it out.
                earlier = published.indexed_splits(subset.name).items()
                splits += [name for name, split in earlier if split.derived and name not in splits]
            planned = PlannedSubset(splits, tasks, resolved.schema, resolved.identity)
            self.planned[subset.name] = planned

    def survey(self, name: str, builder: Builder) -> list[Content]:
        """Check and hash the files of the planned rows, and build nothing."""
        tasks = self.planned[name].tasks
        total = sum(task.job.plan.size for task in tasks)
        stage = self._progress.stage if self.resolved[name].schema.assets() else SILENT.stage
        with stage("check", "bytes", total) as checked:
            builder.run(tasks, checked, unheard)
        return [task.shard().content for task in tasks]

    def plan_patch(self, name: str, published: Published) -> Patch:
        """Look up the surveyed rows, and plan the shards that they touch in their place."""
        from ..patch.stage import plan_patch  # only now, since it imports pyarrow

        rows = self.resolved[name], self.rows[name], self.planned[name].tasks
        folder, earlier = self.request.work.subset(name) / "patch", self._first_patches.get(name)
        patch = plan_patch(published, self.subsets[name], *rows, folder, earlier)
        self._first_patches.setdefault(name, patch)
        self.planned[name] = PlannedSubset(
            [*patch.splits], patch.tasks, patch.schema, patch.identity, patch
        )
        return patch

    def _tasks(self, subset: Subset, published: Published) -> list[ShardTask]:
        resolved, rows = self.resolved[subset.name], self.rows[subset.name]
        folder = self.request.work.subset(subset.name)
        plans = plan_shards(resolved, rows, subset.shard_size, folder)
        receipts = Receipts(folder, subset, resolved.digest)
        if not self.request.limit:  # a trial should not cost the real release its receipts
            receipts.forget_others(plans)
        intact = published.intact_shards(subset.name).values()
        blobs, known = {s.content: s.blob for s in intact}, {s.plan for s in intact}
        new_job = partial(
            ShardJob,
            schema=resolved.schema,
            identity=resolved.identity,
            finder=self.finder,
            on_error=subset.on_error,
            full_check=subset.check == "full",
        )
        jobs = (new_job(p, PlannedRows(rows, resolved.splits[p.split], p)) for p in plans)
        return [ShardTask(subset.name, job, receipts, blobs, job.plan.id in known) for job in jobs]

    @property
    def tasks(self) -> list[ShardTask]:
        return [task for subset in self.planned.values() for task in subset.tasks]

    def outlines(self) -> dict[str, Outline]:
        return {
            name: Outline(each.schema, each.splits, [t.job.plan.id for t in each.tasks])
            for name, each in self.planned.items()
        }

    def foreseen_removals(self, published: Published) -> list[str]:
        removals = []
        for name, each in self.planned.items():
            if each.patch:
                removals += each.patch.removals
                continue
            plans = {task.job.plan.id for task in each.tasks}
            arguments = (each.splits, plans, self.resolved[name], self.rows[name])
            removals += foreseen_removals(published, name, *arguments)
        return removals

    def build(self, builder: Builder) -> None:
        total, stage = sum(task.job.plan.size for task in self.tasks), self._progress.stage
        name = "build" if builder.may_build else "check"
        sending = stage if builder.uploads and builder.may_build else SILENT.stage
        with stage(name, "bytes", total) as built, sending("push", "bytes", total) as sent:
            builder.run(self.tasks, built, sent)

    def built(self, name: str) -> BuiltSubset:
        planned = self.planned[name]
        splits: dict[str, list[Shard]] = {split: [] for split in planned.splits}
        for shard in (task.shard() for task in planned.tasks):
            if shard.content.rows:
                splits[shard.plan.split].append(shard)
        subset = self.request.config.subsets[name]
        size = subset.shard_size if subset.shard_size != Subset().shard_size else 0
        return BuiltSubset(
            name, planned.schema, planned.identity, subset.derives_splits, splits, size
        )

    def keep_if_same(self, name: str, published: Published, surveyor: Builder) -> None:
        """If no row differs from what is published, plan to leave that as it is."""
        if not has_same_outline(published, name, self.resolved[name]):
            return
        is_clean = not any(content.findings for content in self.survey(name, surveyor))
        if is_clean and has_same_rows(published, self.built(name), self):
            self.planned[name] = replace(self.planned[name], splits=[], tasks=[], stays=True)

    def patched(self, name: str) -> dict[str, IndexedSplit] | None:
        """The outlines of the splits that a patch changes. None for a whole upload."""
        planned = self.planned.get(name)
        if planned and planned.stays:
            return {}  # like a patch that changes nothing
        return planned.patch.splits if planned and planned.patch else None

    def _task(self, subset: str, shard: Shard) -> ShardTask:
        return next(task for task in self.planned[subset].tasks if task.job.plan is shard.plan)

    def lenient_digests(self, subset: str, shard: Shard, leniency: Leniency) -> bytes:
        task = self._task(subset, shard)
        known = task.receipts.known_digests(shard.plan, task.receipt)
        return survey_shard(replace(task.job, known=known), leniency).digests

    def row(self, subset: str, shard: Shard, position: int) -> Values:
        from ..build.shard import shard_row

        return shard_row(self._task(subset, shard).job, shard.content, position)
