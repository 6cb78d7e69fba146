"""`diff`: showing the release plan."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..build.stage import Builder
from ..compare.subsets import EXAMPLES, Comparison
from ..config.options import Request
from ..execution.progress import Progress
from ..report.examples import Shown, readable
from ..report.model import Report
from ..report.page import write_page
from ..runner.run import scanned_run


def diff(request: Request, progress: Progress, html: Path | None = None) -> Report:
    if request.fresh or request.limit:  # either would undo the progress of an unfinished upload
        request = replace(request, work=request.work.trial())
    with scanned_run(request, progress) as run:
        report, published = run.report, run.read(run.open_target())
        report.changes = []
        run.resolve(pool := run.pool(), published)
        run.plan(published)
        run.build(Builder(pool, request.max_disk, may_build=False))
        _, comparison = run.compare(published, list_changes=True)
        report.changes = comparison.changes
        shards = [
            shard for each in report.subsets for split in each.splits for shard in split.shards
        ]
        report.shards.built = report.shards.uploaded = sum(s.change == "added" for s in shards)
        if html:
            write_page(html, report, _shown(comparison))
    return report


def _shown(comparison: Comparison) -> Iterator[Shown]:
    """Changed rows first, since they have two sides to show."""
    examples = comparison.examples
    share = max((EXAMPLES - len(examples["changed"])) // 2, 3)
    for example in examples["changed"] + examples["added"][:share] + examples["removed"][:share]:
        old, new = (
            read and readable(read(), example.schema) for read in (example.old, example.new)
        )
        yield Shown(example.change, old, new)
