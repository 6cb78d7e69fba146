"""`diff`: showing the release plan."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..build.stage import Builder
from ..compare.subsets import EXAMPLES, Comparison
from ..config.options import Request
from ..dataset.published_rows import row_at
from ..execution.progress import Progress
from ..report.examples import Shown, readable
from ..report.model import Report
from ..report.page import write_page
from ..runner.run import Run, scanned_run


def diff(request: Request, progress: Progress, html: Path | None = None) -> Report:
    with scanned_run(request, progress) as run:
        report, published = run.report, run.read(run.open_target())
        report.changes = []
        run.resolve(pool := run.pool())
        run.plan(published)
        run.build(Builder(pool, request.max_disk, may_build=False))
        _, comparison = run.compare(published, list_changes=True)
        report.changes = comparison.changes
        shards = [
            shard for each in report.subsets for split in each.splits for shard in split.shards
        ]
        report.shards.built = report.shards.uploaded = sum(s.change == "added" for s in shards)
        if html:
            write_page(html, report, _shown(run, comparison))
    return report


def _shown(run: Run, comparison: Comparison) -> Iterator[Shown]:
    """Changed rows first, since they have two sides to show."""
    examples = comparison.examples
    share = max((EXAMPLES - len(examples["changed"])) // 2, 3)
    for example in examples["changed"] + examples["added"][:share] + examples["removed"][:share]:
        old = example.old and row_at(comparison.published, *example.old)
        new = example.new and run.stages.row(example.change.subset, *example.new)
        schema = run.stages.built(example.change.subset).schema if new else None
        yield Shown(example.change, readable(old, schema), readable(new, schema))
