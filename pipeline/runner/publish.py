"""`upload` and `diff`. Both make the same release plan: one applies it, and the other shows it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from pipeline.build.stage import Builder
from pipeline.concurrency import Pool, local_pool
from pipeline.config.options import Request, Stage
from pipeline.durable import writing_under
from pipeline.errors import DataError, RemovalError, TargetError
from pipeline.phrases import count
from pipeline.problems import notice
from pipeline.progress import Progress
from pipeline.push import wanted
from pipeline.push.apply import apply
from pipeline.push.card import Card
from pipeline.push.compare import EXAMPLES, Comparison
from pipeline.push.courier import Courier
from pipeline.push.folder import FolderTarget
from pipeline.push.published import INDEXES_KEY, Published
from pipeline.push.published_rows import row_at
from pipeline.push.refusals import refuse_unloadable
from pipeline.push.release import Release, plan_release
from pipeline.push.target import Target
from pipeline.push.verify import quick_check
from pipeline.report.html import Shown, render
from pipeline.report.model import Report
from pipeline.report.text import commit_message
from pipeline.runner.session import Findings, open_target, reporting
from pipeline.runner.stages import Stages
from pipeline.runner.tagging import Tagger


def upload(request: Request, progress: Progress, until: Stage | None = None) -> Report:
    with _Run(request, progress) as run:
        run.upload(until)
    return run.report


def diff(request: Request, progress: Progress, html: Path | None = None) -> Report:
    with _Run(request, progress) as run:
        run.diff(html)
    return run.report


class _Run(ExitStack):
    def __init__(self, request: Request, progress: Progress) -> None:
        super().__init__()
        self._request, self._progress = request, progress
        self.report = Report(target=request.config.repo or str(request.config.out))
        self._findings = Findings(self.report)

    def _start(self) -> None:
        work = self._request.work
        self._stages = Stages(self._request, self._progress)
        self.enter_context(reporting(self.report))
        self.enter_context(work.held())
        self.callback(self._findings.save, work.problems)
        if self._request.fresh:
            work.clear()
        for name, scanned in self._stages.scan():
            self._findings.add(name, scanned.findings)
            self.report.rows.total += scanned.rows

    def upload(self, until: Stage | None) -> None:
        self._start()
        if until == "resolve":
            self._resolve(self._pool(None))
        if until in ("scan", "resolve"):
            return self._refuse_problems()
        target = self._target()
        if not until:
            target.check_access()
        published = self._read(target)
        metadata, current = self._request.config.card, published.card.data
        if not until and current | metadata != current:
            target.check_card(Card().edited(metadata, ""))
        if not until and not target.has_history and self._request.scheduler:
            target.create()  # so that workers can show that they see it
        self._resolve(pool := self._pool(None if until else target))
        if not until and not published.snapshot.revision and not self._fatal_problems():
            target.create()
            published = self._read(target)
        folder = self._request.work.target(target.key)
        courier = None if until else Courier(target, folder, published.unlisted_shards())
        if until and pool.is_remote:  # shards that are not sent must wait on this machine's disk
            pool = self._local_pool()
        builder = Builder(pool, self._request.max_disk, not self._fatal_problems(), courier)
        try:
            self._build(published, builder)
            if courier:
                self._release(published, builder, courier)
        except DataError:
            if courier and isinstance(target, FolderTarget):
                self._take_back(target, builder, courier)
            raise
        return None

    def _take_back(self, target: FolderTarget, builder: Builder, courier: Courier) -> None:
        """Move a refused release's shards from `--out` to the work folder, as far as they fit."""
        room = self._request.max_disk
        for item in builder.sent:
            if item.blob and (room := room - item.blob.size) >= 0:
                target.take_back(item.blob, item.receipts.shard_file(item.shard().content))
        courier.forget_lost()

    def diff(self, html: Path | None) -> None:
        self._start()
        self.report.changes = []
        published = self._read(self._target())
        self._resolve(pool := self._pool(None))
        self._build(published, Builder(pool, self._request.max_disk, may_build=False))
        _, comparison = self._compare(published, list_changes=True)
        self.report.changes, shards = comparison.changes, self.report.shards
        splits = [split for subset in self.report.subsets for split in subset.splits]
        shards.built = shards.uploaded = sum(s.change == "added" for p in splits for s in p.shards)
        if html:
            page = render(self.report, self._shown(published, comparison))
            with writing_under(html.parent):
                html.parent.mkdir(parents=True, exist_ok=True)
                html.write_text(page, encoding="utf-8")

    def _target(self) -> Target:
        target = open_target(self._request, self._progress)
        self.callback(target.retry.stopped.set)
        if isinstance(target, FolderTarget):
            target.remember_hashes_in(self._request.work.folder_hashes(target.key))
        return target

    def _read(self, target: Target) -> Published:
        published = Published(target)
        for subset in self._request.subsets:
            published.index(subset.name)  # one of a newer format is refused before the long work
        return published

    def _local_pool(self) -> Pool:
        pool = local_pool(self._request.workers)
        self.callback(pool.executor.shutdown, wait=False, cancel_futures=True)
        return pool

    def _pool(self, target: Target | None) -> Pool:
        request, finder = self._request, self._stages.finder
        if not request.scheduler:
            return self._local_pool()
        from pipeline.cluster import cluster_pool

        sample = [path for each in self._stages.scanned.values() for path in each.manifests[:1]]
        return self.enter_context(
            cluster_pool(request.scheduler, request.workers, finder, sample, target)
        )

    def _resolve(self, pool: Pool) -> None:
        rows = self.report.rows
        rows.total = 0
        for name, resolved in self._stages.resolve(pool):
            self._findings.add(name, resolved.findings)
            rows.total += resolved.rows
            rows.skipped += resolved.skipped

    def _build(self, published: Published, builder: Builder) -> None:
        self._stages.plan(published)
        if not self._fatal_problems():
            refuse_unloadable(published, self._stages.outlines(), self._request.prune)
        self._stages.build(builder)
        for name, items in self._stages.items.items():
            for content in (item.shard().content for item in items):
                self._findings.add(name, content.findings)
                self.report.rows.total -= len(content.dropped)
                self.report.rows.skipped += len(content.dropped)
                self.report.shards.total += bool(content.rows)
        self.report.shards.built, self.report.shards.uploaded = (
            len(builder.built),
            len(builder.sent),
        )
        self._refuse_problems()

    def _fatal_problems(self) -> int:
        strict = {subset.name for subset in self._request.subsets if subset.on_error == "fail"}
        return sum(p.subset in strict or p.kind == "type_conflict" for p in self.report.problems)

    def _refuse_problems(self) -> None:
        if fatal := self._fatal_problems():
            can_skip = all(problem.kind != "type_conflict" for problem in self.report.problems)
            error = DataError(
                f"{count(fatal, 'problem')} in the data, so nothing was published."
                + " To go on regardless, use --on-error skip or --on-error empty." * can_skip
            )
            error.add_note(f"The first: {self.report.problems[0]}")
            raise error

    def _plan(self, published: Published) -> Release:
        request, config = self._request, self._request.config
        refuse_unloadable(published, self._stages.outlines(), request.prune)
        subsets = {
            name: wanted.as_built(published, self._stages.built(name), request.prune)
            for name in self._stages.items
        }
        for name in published.index_paths if request.prune else ():
            if name not in config.subsets:
                subsets[name] = wanted.pruned(published, name)
        return plan_release(published, subsets, config.repo, config.card, config.card_body)

    def _compare(self, published: Published, list_changes: bool) -> tuple[Release, Comparison]:
        report, stages = self.report, self._stages
        built = {name: stages.built(name) for name in stages.items}
        for name, subset in built.items():
            if not any(subset.splits.values()):
                kind = RemovalError if published.splits(name) else DataError
                raise kind(
                    f"The subset {name} has no rows left to publish, and an empty one cannot be "
                    "loaded, so not even --allow-removals permits it. Check root and the manifest."
                )
        release = self._plan(published)
        comparison = Comparison(published, stages.fingerprints_with_base_names, list_changes)
        report.subsets = [comparison.subset(n, built.get(n), w) for n, w in release.wanted.items()]
        report.changed, report.removals = bool(release), comparison.removals
        for split in (split for subset in report.subsets for split in subset.splits):
            report.rows.added += split.rows.added
            report.rows.changed += split.rows.changed
            report.rows.removed += split.rows.removed
            report.shards.removed += sum(shard.change == "removed" for shard in split.shards)
        if release.card is not None:
            old, new = published.card, Card(release.card)
            keys = [key for key in new.data | old.data if old.data.get(key) != new.data.get(key)]
            report.card = [key for key in keys if key != INDEXES_KEY] + ["body"] * (
                old.body != new.body
            )
        self._findings.add(None, map(notice, release.notices + comparison.notices))
        return release, comparison

    def _release(self, published: Published, builder: Builder, courier: Courier) -> None:
        request, report, target = self._request, self.report, published.target
        release, _ = self._compare(published, list_changes=False)
        if report.removals and not request.allow_removals:
            raise RemovalError(
                f"This release would {' and '.join(report.removals)}. Check that the data is all "
                "there. If that is meant, run again with --allow-removals."
            )

        def resend() -> bool:
            if lost := courier.forget_lost():
                self._stages.build(builder)
            return lost

        tagger, revision = Tagger(request, target), str(published.snapshot.revision)
        if release:
            tagger.before_commit()
            had_release = any(published.splits(name) for name in release.wanted)
            message = request.message or commit_message(report)
            commit = apply(published, release, message, self._plan, resend)
            if target.has_history:
                report.commit, report.previous = commit, revision if had_release else None
            published, revision = Published(target, commit), commit
        report.shards.built, report.shards.uploaded = len(builder.built), len(builder.sent)
        report.pull_request = target.pull_request
        target.tidy()
        items = [item for each in self._stages.items.values() for item in each]
        courier.finish([item.shard().content.id for item in items])
        self._verify(published, release)
        report.tag = tagger.finish(revision)

    def _verify(self, published: Published, release: Release) -> None:
        before = len(self.report.problems)
        for name in self._stages.items:
            self._findings.add(name, quick_check(published, name, release.wanted[name].splits))
        if len(self.report.problems) > before:
            raise TargetError(f"{published.target.name} does not hold what was sent. Upload again.")

    def _shown(self, published: Published, comparison: Comparison) -> Iterator[Shown]:
        changed, added, removed = (
            comparison.examples.get(k, []) for k in ("changed", "added", "removed")
        )
        share = max((EXAMPLES - len(changed)) // 2, 3)
        for example in changed + added[:share] + removed[:share]:
            old = example.old and row_at(published, *example.old)
            new = example.new and self._stages.row(example.change.subset, *example.new)
            yield Shown(example.change, old, new)
