"""What every command that touches a target sets up, and how it reports."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from pipeline.config.options import Request
from pipeline.durable import replacing
from pipeline.errors import ShardshipError
from pipeline.problems import Finding, Problem
from pipeline.progress import Progress
from pipeline.push.folder import FolderTarget
from pipeline.push.retry import Retry
from pipeline.push.target import Target
from pipeline.report.model import Report


def open_target(request: Request, progress: Progress) -> Target:
    config, retry = request.config, Retry(request.retry_for, progress.say)
    names = [subset.name for subset in request.subsets]
    if config.out:
        return FolderTarget(config.out, retry, names)
    from pipeline.push.hub import HubTarget

    return HubTarget(
        str(config.repo),
        retry,
        request.revision,
        private=config.private,
        propose=request.pr,
        subsets=names,
    )


class Findings:
    """Collects a run's problems and notices in its report."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._facts: list[tuple[str | None, Finding]] = []

    def add(self, subset: str | None, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._facts.append((subset, finding))
            listed = self._report.problems if finding.is_problem else self._report.notices
            listed.append(Problem(finding, subset))

    def save(self, path: Path) -> None:
        """One line of facts for each. No message is formatted for this."""
        if not self._facts:
            path.unlink(missing_ok=True)
            return
        with replacing(path) as file:
            for subset, finding in self._facts:
                line = {"subset": subset, **msgspec.structs.asdict(finding)}
                file.write(json.dumps({k: v for k, v in line.items() if v}).encode() + b"\n")
        self._report.problems_file = str(path)


@contextmanager
def reporting(report: Report) -> Iterator[None]:
    """An error carries what had been found until then."""
    try:
        yield
    except ShardshipError as error:
        error.report = report
        raise
