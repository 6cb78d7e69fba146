"""`pull`: restoring the embedded files."""

from __future__ import annotations

from pathlib import Path

from ..dataset.published import Published
from ..dataset.restore import Puller
from ..errors import ConfigError, DataError, TargetError
from ..execution.progress import Progress
from ..model.phrases import count, nearest
from ..report.collecting import Findings, reporting
from ..report.model import FileCounts, Report
from ..runner.opening import open_source
from ..runner.overview import describe, shard_paths, total_size
from ..targets.retry import Retry
from ..work import checkpoints
from ..work.durable import writing_under
from ..work.folder import WorkFolder, default_work_folder


def pull(
    source: str,
    folder: Path,
    subsets: list[str],
    revision: str | None,
    retry: Retry,
    progress: Progress,
) -> Report:
    published = Published(open_source(source, retry), revision)
    if not published.configs:
        raise TargetError(f"{source} has no dataset that this token can read. Check the name.")
    for name in subsets:
        if name not in published.configs:
            raise ConfigError(
                f"--subset: {source} has no {name!r}. {nearest(name, published.configs)}"
            )
    names, work = subsets or list(published.configs), WorkFolder(default_work_folder(folder))
    report, shards = describe(published, names), shard_paths(published, names)
    with reporting(report), work.held(), writing_under(folder):
        journal = checkpoints.Journal(work.target(published.target.key) / "pulled", "")
        puller = Puller(published, folder, journal)
        with progress.stage("pull", "bytes", total_size(published, shards)) as advance:
            for shard in dict.fromkeys(shards):
                puller.pull(shard)
                advance(total_size(published, [shard]))
        report.files, report.changed = (
            FileCounts(puller.total, puller.written),
            bool(puller.written),
        )
        findings = Findings(report)
        findings.add(None, puller.findings)
        findings.save(work.problems)
        if report.problems:
            raise DataError(f"{count(len(report.problems), 'problem')}. The rest was restored.")
    return report
