"""`pull`: restoring the embedded files and the rows, with a config that publishes them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..config.load import CONFIG_NAME
from ..config.options import Location, as_names, check_token, local_path, retry_seconds
from ..dataset.history import refuse_erased
from ..dataset.published import Published
from ..errors import ConfigError, DataError, TargetError
from ..model.phrases import count, nearest
from ..report.findings import Findings, reporting
from ..report.model import FileCounts, Report
from ..restore.files import FileWriter
from ..restore.project import Project, own_paths
from ..restore.shards import Puller
from ..run.opening import open_dataset
from ..run.overview import loaded_paths, report_on, total_size
from ..targets.retry import Retry
from ..work.durable import writing_under
from ..work.folder import WorkFolder, default_work_folder
from .calls import command, progress_for


@command()
def pull(
    source: Location,
    directory: Location,
    *,
    subset: str | Sequence[str] | None = None,
    revision: str | None = None,
    retry_for: str | float | None = None,
    token: str | None = None,
    progress: bool = False,
) -> Report:
    """Restore the files and rows of a repo or a published folder, with a config to upload them."""
    shown, folder, subsets = progress_for(progress), local_path(directory), as_names(subset)
    retry = Retry(retry_seconds(retry_for), shown.say)
    dataset = open_dataset(os.fspath(source), retry, check_token(token))
    published = Published(dataset, revision)
    if not published.configs:
        raise TargetError(f"{dataset.name} has no dataset that this token can read. Check it.")
    for name in subsets:
        if name not in published.configs:
            raise ConfigError(
                f"--subset: {dataset.name} has no {name!r}. {nearest(name, published.configs)}"
            )
    # The work folder is that of the config to be written, so that `clean` finds it.
    work = WorkFolder(default_work_folder(Path(os.path.abspath(folder), CONFIG_NAME)))
    names = subsets or list(published.configs)
    refuse_erased(published, names)
    report = report_on(published, names)
    with reporting(report), work.held(), writing_under(folder):
        notes = work.target(published.target.key)
        files = FileWriter(folder, own_paths(published, names), notes / "pulled-files")
        puller = Puller(published, files, notes / "pulled-shards")
        size = total_size(published, loaded_paths(published, names))
        with closing(files):
            with shown.stage("pull", "bytes", size) as advance:
                pulled = puller.pull(names, lambda path: advance(total_size(published, [path])))
            if pulled:
                report.config = Project(published, files).write(pulled)
        report.files = FileCounts(files.total, files.written)
        report.changed = files.changed
        findings = Findings(report)
        findings.add(None, files.findings)
        findings.save(work.problems)
        if report.problems:
            raise DataError(
                f"{count(len(report.problems), 'problem')}. The other files were restored, but "
                "not the rows, since uploading those would lose data."
            )
    return report
