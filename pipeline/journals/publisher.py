"""Publishing journals: one append for each segment, which lands once however often it is tried.

A segment never changes after its first try, and the append names its last row's number. The index
keeps the highest such number for each writer, so a try that follows a lost reply adds nothing.
"""

from __future__ import annotations

import json
import logging
import re
import time
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import DataError, ShardshipError, TransientError
from ..execution.memory import release_freed_memory
from ..model.fields import parse_field, slots
from ..model.findings import Finding, Problem
from ..model.phrases import count
from ..model.schema import is_embedded_file
from ..readers.objects import TypedRows
from ..report.model import Report
from ..system import replace
from ..work.durable import replacing, writing_under
from .journal import SET_ASIDE, SET_ASIDE_ROWS, Journal, Segment, journals_in, turn

Append = Callable[[TypedRows, dict[str, Any], tuple[str, int], float], Report]
"""Takes the rows, their journal's settings, their position, and the seconds to keep trying for."""

log = logging.getLogger("shardship")
_REASONS = "reasons.jsonl"


@dataclass
class Publisher:
    folder: Path  # of the journals
    takes_over: Callable[[Journal], bool]  # which of them are its concern
    append: Append
    retry_for: float
    _unreported: list[Problem] = field(default_factory=list)  # why rows were set aside

    def journals(self) -> list[Journal]:
        return [each for each in journals_in(self.folder) if self.takes_over(each)]

    def has_dead_writers(self) -> bool:
        return not all(journal.is_held() for journal in self.journals())

    def publish(self, since: float, own: tuple[Journal, Iterable[Segment]] | None = None) -> Report:
        """Publish all that dead writers left, and then these segments of the caller's journal.

        A dead writer's journal that is refused holds up no other. Its error is raised at the end.
        Writers that share a folder take turns, and the time to keep trying for runs from `since`.
        """
        report, refusal, deadline = Report(), None, since + self.retry_for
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
        aside, report = _SetAside(journal, segment), Report()
        last = segment.start + segment.count()
        retry_for = max(deadline - time.monotonic(), self.retry_for / 10)
        while numbers := [n for n in range(segment.start + 1, last + 1) if n not in aside.reasons]:
            left = (row for number, row in segment.rows() if number not in aside.reasons)
            rows = TypedRows(left, segment.types)
            try:
                report = self.append(rows, journal.settings, (journal.name, last), retry_for)
                break
            except DataError as error:
                if not (problems := aside.add_those_blamed(error, numbers)):
                    raise
                self._unreported += problems
                log.warning(f"{count(len(problems), 'row')} set aside, unpublished. {problems[0]}")
        if segment.is_damaged:
            aside.folder.mkdir(parents=True, exist_ok=True)
            replace(segment.path, kept := aside.folder / "damaged.rows")
            log.warning(f"Part of a journal was damaged. The rest is published. It is now {kept}")
        segment.path.unlink(missing_ok=True)
        release_freed_memory()
        return report


def _summed(earlier: Report, later: Report) -> Report:
    """The last report that changed anything, with the rows that all of them added."""
    if earlier.changed and not later.changed:
        return earlier
    later.rows.added += earlier.rows.added
    return later


class _SetAside:
    """The rows of a segment that were refused after their `write`. They are kept as a manifest."""

    def __init__(self, journal: Journal, segment: Segment) -> None:
        self._segment = segment
        self.folder = journal.path.parent / SET_ASIDE / f"{journal.name}-{segment.start}"
        self.reasons: dict[int, str] = {}  # by the rows' numbers
        self._problems: dict[int, Problem] = {}
        if (self.folder / _REASONS).exists():
            lines = map(json.loads, (self.folder / _REASONS).read_bytes().splitlines())
            self.reasons = {line["row"]: line["reason"] for line in lines}

    def add_those_blamed(self, error: DataError, numbers: list[int]) -> list[Problem]:
        """Set aside the rows that an append of the rows `numbers` was refused for.

        Returns a problem for each, which names its line here. With none, the settings are at fault.
        """
        report = error.report or Report()
        found = [*report.problems, *report.questions]
        # Any other place is that of a published row, or of the card.
        own = [each for each in found if str(each.manifest).startswith("<")]
        blamed = {numbers[each.line - 1]: each for each in reversed(own) if each.line}
        if not found:  # nothing says which row it is, and only a manifest can be mended
            blamed = dict.fromkeys(numbers, Problem(Finding("bad_row", (str(error),))))
        blamed = self._alike(blamed) | blamed
        for number, each in blamed.items():
            self.reasons[number] = ": ".join(filter(None, [each.field, each.message]))
            self._problems[number] = copy(each)
        if blamed:
            self._save()
        for line, number in enumerate(sorted(self.reasons), 1):
            if problem := self._problems.get(number):
                problem.manifest, problem.line = str(self.folder / SET_ASIDE_ROWS), line
        return [self._problems[number] for number in sorted(blamed)]

    def _alike(self, blamed: dict[int, Problem]) -> dict[int, Problem]:
        """A conflict of types is reported once, but holds for every row of the same shape."""
        alike: dict[int, Problem] = {}
        for first, problem in blamed.items():
            if problem.kind == "type_conflict" and problem.field:
                path = parse_field(problem.field)
                shapes = {
                    number: hash(_shape([holder[at] for holder, at in slots(row, path)]))
                    for number, row in self._segment.rows()
                    if number not in self.reasons
                }
                alike |= {number: problem for number in shapes if shapes[number] == shapes[first]}
        return alike

    def _save(self) -> None:
        """The reasons are saved last, since it is they that keep a row out of the append."""
        with replacing(self.folder / SET_ASIDE_ROWS) as file:
            for number, values in self._segment.rows():
                if number in self.reasons:
                    row = self._with_files(values, str(number))
                    file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
        with replacing(self.folder / _REASONS) as file:
            for number, reason in sorted(self.reasons.items()):
                file.write(json.dumps({"row": number, "reason": reason}).encode() + b"\n")

    def _with_files(self, value: Any, name: str) -> Any:
        """The value with a path in place of any bytes, which are saved there."""
        if is_embedded_file(value):
            base_name = re.sub(r"(?s).*[/\\]|[^\w.-]", "", value["path"] or "")[-60:]
            return self._with_files(value["bytes"], f"{name}-{base_name}".rstrip("-."))
        if isinstance(value, bytes):
            with replacing(self.folder / "files" / name) as file:
                file.write(value)
            return f"files/{name}"
        if isinstance(value, list):
            return [self._with_files(item, f"{name}-{at}") for at, item in enumerate(value)]
        if isinstance(value, dict):
            items = enumerate(value.items())
            return {key: self._with_files(item, f"{name}-{at}") for at, (key, item) in items}
        return value


def _shape(value: Any) -> object:
    """All that a value's type depends on."""
    if isinstance(value, dict):
        return frozenset((name, _shape(item)) for name, item in value.items())
    if isinstance(value, list):
        return list, frozenset(map(_shape, value))
    is_odd = value != value or (isinstance(value, int) and abs(value) > 2**53)
    return type(value), is_odd
