"""`upload` and `release`: publishing a source, whole or as a patch."""

from __future__ import annotations

import os
import time
from dataclasses import replace
from functools import partial
from typing import Unpack, get_args

from ..build.stage import Builder
from ..config.options import Data, Keywords, Location, Request, Stage
from ..errors import ConfigError
from ..execution.progress import Progress
from ..report.model import Report
from ..report.summary import summarised
from ..run.appends import in_turn, start_beside_others
from ..run.path import publish
from ..run.plans import plan_sources
from ..run.refusals import judge, refuse_broken_rules, refuse_problems
from ..run.run import Run
from ..run.shards import build
from ..run.sources import resolve_subsets, scan_subsets
from .calls import command, progress_for
from .diff import diff
from .requests import source_request

DEFAULT_TAG = "release-{date}-{commit}"


@command()
def upload(
    config: Location | Data,
    *,
    until: Stage | None = None,
    dry_run: bool = False,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Scan, resolve, build and push. Call it again to resume.

    `config` is the path of a config, of a data file or of a folder. Or it is the data itself: a
    Dataset, a data frame, an Arrow table or stream, an iterable of dicts, or those by split.
    """
    if until not in (None, *get_args(Stage)) or (until and dry_run):
        raise ConfigError("--until takes scan, resolve or build, and does not go with --dry-run.")
    if dry_run:
        return diff(config, progress=progress, **options)
    return run_upload(source_request(config, **options), progress_for(progress), until)


@command()
def release(
    config: Location | Data,
    *,
    summary: Location | None = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Diff, upload if anything changed, verify and tag. Appends Markdown to the file `summary`."""

    def run() -> Report:
        request = source_request(config, **options)
        if request.config.repo and not request.pr:
            request = replace(request, tag=request.tag or DEFAULT_TAG)
        return run_upload(request, progress_for(progress), list_changes=True)

    return summarised(run, summary or os.environ.get("GITHUB_STEP_SUMMARY"))


def run_upload(
    request: Request, progress: Progress, until: Stage | None = None, list_changes: bool = False
) -> Report:
    with start_beside_others(request, progress) as run:
        if until:
            _rehearse(run, until)
            return run.report
        run.report.changes = [] if list_changes else None
        started = time.time()
        scans = scan_subsets(run, Run.read_target_for_writing)
        assert scans.published
        pool = scans.run.pool(scans.sample, sending_to=scans.published.target)
        with in_turn(scans.run, scans.published, started) as published:
            publish(scans.run, published, partial(plan_sources, scans, pool), pool)
    return run.report


def _rehearse(run: Run, until: Stage) -> None:
    """Take the stages up to one, and send nothing. Until `build`, only a patch needs the target."""
    is_patch = any(subset.is_patch for subset in run.request.settings)
    scans = scan_subsets(run, Run.read_target if is_patch or until == "build" else None)
    run, published = scans.run, scans.published
    if published and until == "build":
        plans = plan_sources(scans, run.pool(scans.sample), published, [])
        judge(run, published, plans)
        # Not on a cluster: shards that are not sent must wait on this machine's disk.
        build(run, plans, Builder(run.local_pool(), run.request.max_disk, may_build=True))
    elif until == "resolve":
        resolve_subsets(scans, published, run.pool(scans.sample))
    refuse_problems(run)
    refuse_broken_rules(run)
