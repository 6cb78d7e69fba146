"""`diff`: showing the release plan, or what changed between two releases."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from ..compare.releases import card_changes, compare_subset
from ..compare.subsets import Comparison, class_shifts
from ..config.load import CONFIG_NAME
from ..config.options import Data, Keywords, Location, Request, as_names, local_path
from ..dataset.companions import companion_changes
from ..dataset.history import refuse_erased
from ..errors import ConfigError
from ..execution.progress import Progress
from ..expect.secrets import Concealer
from ..model.findings import notice
from ..report.findings import Findings
from ..report.model import Report, all_splits
from ..report.summary import summarised
from ..run.comparison import sum_up
from ..run.opening import open_target
from ..run.overview import chosen_subsets, read_revision, report_on
from ..run.path import preview
from ..run.plans import plan_sources
from ..run.run import Run, start_run
from ..run.sources import scan_subsets
from .calls import command, progress_for
from .requests import source_request, target_request


@command()
def diff(
    config: Location | Data | None = None,
    *,
    from_: str | None = None,
    to: str | None = None,
    html: Location | None = None,
    summary: Location | None = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """What an upload would change, or what changed from the release `from_` to the release `to`."""

    def run() -> Report:
        shown, page = progress_for(progress), local_path(html) if html else None
        if from_ is None and to is None:
            request = source_request(CONFIG_NAME if config is None else config, **options)
            return _diff_source(request, shown, page)
        if not from_ or to == "":
            raise ConfigError("--from and --to each name a commit or a tag, and --to needs --from.")
        if not isinstance(config, str | os.PathLike | None):
            raise ConfigError("`from_` compares two releases, and takes no data. Leave that out.")
        request, key = target_request(config, **options), as_names(options.get("key"))
        return _diff_releases(request, shown, from_, to, key, page)

    return summarised(run, summary, is_preview=True)


def _diff_source(request: Request, progress: Progress, html: Path | None) -> Report:
    if request.fresh or request.limit:  # either would undo the progress of an unfinished upload
        request = replace(request, work=request.work.inner("trial"))
    with start_run(request, progress) as run:
        run.report.changes = []
        scans = scan_subsets(run, Run.read_target)
        assert scans.published
        pool = scans.run.pool(scans.sample)
        preview(scans.run, scans.published, partial(plan_sources, scans, pool), pool, html)
    return run.report


def _diff_releases(
    request: Request,
    progress: Progress,
    start: str,
    end: str | None,
    key: list[str],
    html: Path | None,
) -> Report:
    target = open_target(request, progress)
    old, new = read_revision(target, start), read_revision(target, end or request.revision)
    names, comparison = chosen_subsets(request, new, old), Comparison(list_changes=True)
    for release in (old, new):
        refuse_erased(release, names)
    report = report_on(new, names)
    conceal = Concealer(request.config)
    for name in names:
        own = request.config.subsets[name].key if name in request.config.subsets else key
        report.subsets.append(changes := compare_subset(comparison, old, new, name, own))
        report.classes += class_shifts(changes, old.index(name), new.index(name))
    sum_up(report, comparison.changes, conceal)
    splits = all_splits(report)
    report.previous, report.changes = old.snapshot.commit, comparison.changes
    report.card = card_changes(old.card, new.card)
    report.listed_files = dict(companion_changes(old, new))
    shards_differ = any(shard.change != "kept" for split in splits for shard in split.shards)
    report.changed = bool(report.card or report.listed_files) or shards_differ
    Findings(report).add(None, map(notice, comparison.notices))
    if html:
        from ..report.page import write_page  # which imports Pillow and pyarrow

        write_page(html, report, comparison.examples.review(conceal), is_past=True)
    return report
