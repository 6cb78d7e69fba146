"""What lasts as long as one run: its request, its report, and what it has opened."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial

from ..config.options import Request
from ..dataset.card import Card
from ..dataset.published import Published
from ..errors import ConfigError
from ..execution.progress import Progress
from ..execution.threads import Pool, local_pool, together
from ..expect.secrets import Concealer
from ..hooks.code import HookCode
from ..push.cards import CardSettings, card_settings
from ..report.findings import Findings, reporting
from ..report.model import Report
from ..storage.finder import Finder
from ..targets.target import Target
from .aftermath import is_settled, resumable, secrecy
from .imports import do_without_pandas, import_arrays
from .opening import open_finder, open_target


@dataclass(frozen=True)
class Run:
    request: Request
    progress: Progress
    report: Report
    findings: Findings
    conceal: Concealer
    finder: Finder
    code: HookCode
    cleanup: ExitStack

    @cached_property
    def card_settings(self) -> CardSettings:
        return card_settings(self.request.config, self.finder)

    def mark(self) -> Callable[[], None]:
        """Gives a function that takes back what has been found and counted since this call."""
        report, known = self.report, self.findings.count()
        counts = deepcopy((report.rows, report.shards, report.expectations, report.classes))

        def rewind() -> None:
            self.findings.keep_first(known)
            report.rows, report.shards, report.expectations, report.classes = deepcopy(counts)

        return rewind

    def read_target(self) -> Published:
        return self.read(self._open_target())

    def read_target_for_writing(self) -> Published:
        """Also refuses a bad token or bad card metadata, before any work that costs something."""
        request, read = self.request, partial(self._check_and_read, self._open_target())
        if request.origin or request.work.subset_names():
            published = read()
        else:  # with no checkpoints the rows must be read, so the wait is put to use
            published, _ = together(read, import_arrays)
            if not published.snapshot.revision and not _has_hooks(request):
                do_without_pandas()
        card = request.config.card
        if published.card.data | card != published.card.data:
            published.target.check_card(Card().edited(card, ""))
        return published

    def _check_and_read(self, target: Target) -> Published:
        if self.request.pr:  # the check finds the account, and so which pull request is ours
            target.check_access()
            return self.read(target)
        return together(target.check_access, partial(self.read, target))[1]

    def _open_target(self) -> Target:
        target = open_target(self.request, self.progress, holds_work=True)
        self.cleanup.callback(target.retry.stopped.set)
        return target

    def read(self, target: Target) -> Published:
        published = Published(target)
        published.is_settled = is_settled(self.request, target, published.snapshot.revision)
        for subset in self.request.subsets:
            published.index(subset.name)  # one of a newer format is refused before the long work
        return published

    def local_pool(self, at_most: int | None = None) -> Pool:
        pool = local_pool(self.request.workers)
        if at_most and at_most < pool.width:
            pool = local_pool(at_most)
        self.cleanup.callback(pool.executor.shutdown, wait=False, cancel_futures=True)
        return pool

    def pool(self, sample: list[str] | None, sending_to: Target | None = None) -> Pool:
        """The cluster, if one is named. Its workers must see the files in `sample`."""
        request = self.request
        if not request.scheduler:
            return self.local_pool()
        from ..execution.cluster import cluster_pool

        if sending_to:
            sending_to.prepare_for_workers()
        check = partial(_check_worker, self.finder, sample, sending_to)
        return self.cleanup.enter_context(cluster_pool(request.scheduler, request.workers, check))


@contextmanager
def start_run(request: Request, progress: Progress) -> Iterator[Run]:
    """The run holds the work folder until it ends."""
    config, subsets = request.config, request.settings
    if request.prune and any(subset.is_patch for subset in subsets):
        raise ConfigError("--prune removes what the source lacks, so it does not go with --mode.")
    if request.batch_id and any(subset.mode != "append" for subset in subsets):
        raise ConfigError("--batch-id names the rows of an append. Add --mode append.")
    if request.by and any(subset.mode != "delete" for subset in subsets):
        raise ConfigError("--by names the column whose values a delete lists. Add --mode delete.")
    has_hooks = _has_hooks(request)
    finder, code = open_finder(request), HookCode(config.path.parent, has_hooks, request.transform)
    report, conceal = Report(target=config.repo or str(config.out)), Concealer(config)
    findings = Findings(report, conceal.findings, config.accept)
    with ExitStack() as cleanup:
        cleanup.enter_context(reporting(report))
        cleanup.enter_context(request.work.held())
        cleanup.callback(findings.save, request.work.problems)
        cleanup.enter_context(resumable(request.work, report))
        cleanup.enter_context(secrecy(request, report))
        if request.fresh:
            request.work.clear()
        findings.add(None, request.doubts)
        yield Run(request, progress, report, findings, conceal, finder, code, cleanup)


def _has_hooks(request: Request) -> bool:
    return any(subset.source or subset.transform for subset in request.settings)


def _check_worker(finder: Finder, sample: list[str] | None, target: Target | None) -> None:
    """Runs on a cluster's worker, which must see the files in `sample` and reach the target."""
    # A `source` hook names no manifest, and then root must at least not be empty.
    sees_data = sample is None or (
        all(map(finder.probe, sample)) if sample else finder.store.names("")
    )
    if not sees_data:
        raise ConfigError(f"A worker does not see the data in {finder.root}. Mount it there.")
    if target:
        target.check_from_worker()
