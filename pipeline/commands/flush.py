"""`flush`: publishing writers' journals. A segment is one append, and lands once.

A segment never changes after its first try, and the append names its last row's number. The index
keeps the highest such number for each writer, so a try that follows a lost reply adds nothing.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from ..config.options import Keywords, Location, Request, as_names, with_each_subset
from ..errors import DataError, ShardshipError, TransientError
from ..execution.progress import Progress
from ..execution.threads import release_freed_memory
from ..journals.journal import (
    CHECKPOINTS,
    Journal,
    Segment,
    address,
    journals_in,
    turn,
)
from ..journals.set_aside import SetAside
from ..model.findings import Problem
from ..model.phrases import count
from ..readers.objects import TypedRows
from ..report.model import Report
from ..work.durable import writing_under
from .calls import command, progress_for
from .requests import source_request, target_request
from .upload import run_upload

log = logging.getLogger("shardship")


@command()
def flush(
    config: Location | None = None, *, progress: bool = False, **options: Unpack[Keywords]
) -> Report:
    """Publish the rows that dead writers left in the work folder, without running their job."""
    request = target_request(config, **options)
    publisher = Publisher(request, options, {}, progress_for(progress))
    report = Report()
    if publisher.has_dead_writers():
        report = publisher.with_set_aside(publisher.publish(time.monotonic()))
    report.target = request.config.repo or str(request.config.out)
    return report


class Publisher:
    def __init__(
        self, request: Request, options: Keywords, settings: dict[str, Any], progress: Progress
    ) -> None:
        """`settings` are those of the writer that this publishes for. For `flush` they are {}."""
        self.request, self.folder, self.settings = request, request.journals, settings
        self._options, self._progress = options, progress
        self._unreported: list[Problem] = []  # why rows were set aside

    def journals(self) -> list[Journal]:
        """A writer takes over those that add to its own split. `flush` takes the whole target's."""
        found = [each for each in journals_in(self.folder) if each.target == address(self.request)]
        if self.settings:
            return [each for each in found if _split_of(each.settings) == _split_of(self.settings)]
        named = as_names(self._options.get("subset"))
        return [each for each in found if not named or each.settings["subset"] in named]

    def has_dead_writers(self) -> bool:
        return not all(journal.is_held() for journal in self.journals())

    def publish(self, since: float, own: tuple[Journal, Iterable[Segment]] | None = None) -> Report:
        """Publish all that dead writers left, and then these segments of the caller's journal.

        A dead writer's journal that is refused holds up no other. Its error is raised at the end.
        Writers that share a folder take turns, and the time to keep trying for runs from `since`.
        """
        report, refusal, deadline = Report(), None, since + self.request.retry_for
        with writing_under(self.folder), turn(self.folder):
            for journal in self.journals():
                if journal.take():
                    try:
                        for segment in journal.segments():
                            report = _summed(report, self._publish(journal, segment, deadline))
                        journal.remove()
                    except TransientError:
                        raise
                    except ShardshipError as error:
                        error.add_note(f"These are the rows of an earlier writer: {journal.path}")
                        refusal = refusal or error
                    finally:
                        journal.release()
            if own:
                journal, segments = own
                for segment in segments:
                    report = _summed(report, self._publish(journal, segment, deadline))
        if refusal:
            raise refusal
        return report

    def with_set_aside(self, report: Report) -> Report:
        """Add to the report why rows were set aside, since the last time that this was asked."""
        report.problems, self._unreported = self._unreported, []
        report.rows.skipped = len(report.problems)
        return report

    def _publish(self, journal: Journal, segment: Segment, deadline: float) -> Report:
        aside, report = SetAside(journal, segment), Report()
        last = segment.start + segment.count()
        retry_for = max(deadline - time.monotonic(), self.request.retry_for / 10)
        while numbers := [n for n in range(segment.start + 1, last + 1) if n not in aside.reasons]:
            left = (row for number, row in segment.rows() if number not in aside.reasons)
            rows = TypedRows(left, segment.types)
            try:
                report = self._append(rows, journal, last, retry_for)
                break
            except DataError as error:
                if not (problems := aside.add_those_blamed(error, numbers)):
                    raise
                self._unreported += problems
                log.warning(f"{count(len(problems), 'row')} set aside, unpublished. {problems[0]}")
        if segment.is_damaged:
            kept = aside.keep_damaged_segment()
            log.warning(f"Part of a journal was damaged. The rest is published. It is now {kept}")
        segment.path.unlink(missing_ok=True)
        release_freed_memory()
        return report

    def _append(self, rows: TypedRows, journal: Journal, last: int, retry_for: float) -> Report:
        """Rows go by their journal's settings, but a restarted job's own can correct those."""
        request, options = self.request, self._options
        accepted = {*as_names(journal.settings.get("accept")), *request.config.accept}
        given: Any = journal.settings | self.settings
        given |= {
            "mode": "append",
            "repo": request.config.repo,
            "out": request.config.out,
            "work": self.folder / CHECKPOINTS,
            "token": request.token,
            "max_disk": options.get("max_disk"),
            "workers": options.get("workers") or 1,  # the cores and the memory are the job's
            "accept": sorted(accepted),
            "retry_for": round(retry_for, 3),
        }
        appending = source_request(rows, **given)
        appending = replace(appending, position=(journal.name, last), cache=request.cache)
        # `write` has refused any column that should not be added.
        return run_upload(with_each_subset(appending, adds_columns=True), self._progress)


def _split_of(settings: dict[str, Any]) -> tuple[object, ...]:
    return settings["subset"], settings.get("split", "train"), settings.get("revision", "main")


def _summed(earlier: Report, later: Report) -> Report:
    """The last report that changed anything, with the rows that all of them added."""
    if earlier.changed and not later.changed:
        return earlier
    later.rows.added += earlier.rows.added
    return later
