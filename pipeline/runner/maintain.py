"""The commands that need no source data: `verify`, `pull` and `revert`."""

from __future__ import annotations

import os
from pathlib import Path

from pipeline import checkpoints
from pipeline.config.options import Request, check_repo_id
from pipeline.durable import writing_under
from pipeline.errors import ConfigError, DataError, TargetError
from pipeline.phrases import count, nearest
from pipeline.problems import notice
from pipeline.progress import Progress
from pipeline.push.apply import apply
from pipeline.push.folder import FolderTarget
from pipeline.push.published import Published
from pipeline.push.pull import Puller
from pipeline.push.release import Release, plan_release
from pipeline.push.retry import Retry
from pipeline.push.target import Target
from pipeline.push.verify import deep_check, quick_check
from pipeline.push.wanted import as_it_was
from pipeline.report.model import FileCounts, Report
from pipeline.runner.session import Findings, open_target, reporting
from pipeline.runner.tagging import Tagger
from pipeline.workdir import WorkFolder, default_work_folder


def _shards(published: Published, subsets: list[str]) -> list[str]:
    splits = [paths for name in subsets for paths in published.splits(name).values()]
    return [path for paths in splits for path in paths]


def _size(published: Published, paths: list[str]) -> int:
    return sum(published.files[path].size for path in paths if path in published.files)


def _describe(published: Published, subsets: list[str]) -> Report:
    report = Report(target=published.target.name)
    report.commit = published.snapshot.revision if published.target.has_history else None
    report.shards.total = len(_shards(published, subsets))
    splits = [split for name in subsets for split in published.indexed_splits(name).values()]
    report.rows.total = sum(shard.rows for split in splits for shard in split.shards)
    return report


def verify(request: Request, progress: Progress, deep: bool = False) -> Report:
    target, names = open_target(request, progress), [subset.name for subset in request.subsets]
    published = Published(target, request.revision)
    findings = Findings(report := _describe(published, names))
    for name in names:
        findings.add(name, quick_check(published, name))
    if deep:
        with progress.stage(
            "verify", "bytes", _size(published, _shards(published, names))
        ) as advance:
            for name in filter(published.splits, names):
                findings.add(name, deep_check(published, name, advance))
    if report.problems:
        report.changed = True
        # Damage that left a file's times alone would be hidden from the upload that repairs it.
        request.work.folder_hashes(target.key).unlink(missing_ok=True)
    return report


def pull(
    source: str,
    folder: Path,
    subsets: list[str],
    revision: str | None,
    retry: Retry,
    progress: Progress,
) -> Report:
    published = Published(_source(source, revision, retry), revision)
    if not published.configs:
        raise TargetError(f"{source} has no dataset that this token can read. Check the name.")
    for name in subsets:
        if name not in published.configs:
            raise ConfigError(
                f"--subset: {source} has no {name!r}. {nearest(name, published.configs)}"
            )
    names, work = subsets or list(published.configs), WorkFolder(default_work_folder(folder))
    report, shards = _describe(published, names), _shards(published, names)
    with reporting(report), work.held(), writing_under(folder):
        journal = checkpoints.Journal(work.target(published.target.key) / "pulled", "")
        puller = Puller(published, folder, journal)
        with progress.stage("pull", "bytes", _size(published, shards)) as advance:
            for shard in dict.fromkeys(shards):
                puller.pull(shard)
                advance(_size(published, [shard]))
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


def _source(source: str, revision: str | None, retry: Retry) -> Target:
    if os.path.isdir(source):
        if revision:
            raise ConfigError(f"--revision is for the Hub, and {source} is a folder.")
        return FolderTarget(Path(source).absolute(), retry)
    if source.startswith((".", "/", "~")) or source.count("/") != 1:
        raise ConfigError(f"{source} is neither a folder nor a repo id like ORG/NAME.")
    from pipeline.push.hub import HubTarget

    return HubTarget(check_repo_id(source), retry)


def revert(request: Request, progress: Progress, to: str) -> Report:
    target, names = open_target(request, progress), [subset.name for subset in request.subsets]
    if not target.has_history:
        raise ConfigError("A folder keeps no earlier release to go back to. Add --repo.")
    target.check_access()
    published, earlier = Published(target), Published(target, to)
    if not any(map(earlier.splits, names)):
        raise ConfigError(
            f"At {to}, {target.name} had none of this config's subsets. Name a later one."
        )
    for name in names:
        published.index(name)  # refuses one of a newer format

    def plan(now: Published) -> Release:
        return plan_release(
            now, {name: as_it_was(now, earlier, name) for name in names}, target.name
        )

    findings = Findings(report := _describe(earlier, names))
    tagger = Tagger(request, target, findings)
    report.commit, revision = None, str(published.snapshot.revision)
    if release := plan(published):
        gone = [
            f"{n}/{s}" for n in names for s in published.splits(n) if s not in earlier.splits(n)
        ]
        remarks = [f"{split} did not exist at {to}, so it is removed." for split in gone]
        findings.add(None, map(notice, remarks + release.notices))
        tagger.before_commit()
        message = request.message or f"Revert to {str(earlier.snapshot.revision)[:7]}"
        report.changed, report.previous = True, revision
        report.commit = revision = apply(published, release, message, plan)
    report.pull_request, report.tag = target.pull_request, tagger.finish(revision)
    return report
