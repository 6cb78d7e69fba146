"""Rows that were refused after their `write` had returned. They are kept as a manifest."""

from __future__ import annotations

import json
import os
import re
import shutil
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any

from .. import system
from ..errors import DataError
from ..model.fields import parse_field, slots
from ..model.findings import Finding, Problem
from ..model.schema import is_embedded_file
from ..report.model import Report
from ..work.durable import replacing
from .journal import SET_ASIDE, SET_ASIDE_ROWS, Journal, Segment

_REASONS, _TARGET = "reasons.jsonl", "target"


class SetAside:
    """Those of one segment."""

    def __init__(self, journal: Journal, segment: Segment) -> None:
        self._segment, self._target = segment, journal.target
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

    def keep_damaged_segment(self) -> Path:
        self._make_folder()
        system.replace(self._segment.path, kept := self.folder / "damaged.rows")
        return kept

    def _make_folder(self) -> None:
        with replacing(self.folder / _TARGET) as file:
            file.write(os.fsencode(self._target))

    def _save(self) -> None:
        """The reasons are saved last, since it is they that keep a row out of the append."""
        self._make_folder()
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


def discard_set_aside(journals: Path, target: str) -> None:
    """Delete the rows that were set aside, but for those that name another target."""
    for folder in journals.glob(f"{SET_ASIDE}/*/"):
        if not (named := folder / _TARGET).exists() or named.read_bytes() == os.fsencode(target):
            shutil.rmtree(folder)
    with suppress(OSError):
        (journals / SET_ASIDE).rmdir()


def _shape(value: Any) -> object:
    """All that a value's type depends on."""
    if isinstance(value, dict):
        return frozenset((name, _shape(item)) for name, item in value.items())
    if isinstance(value, list):
        return list, frozenset(map(_shape, value))
    is_odd = value != value or (isinstance(value, int) and abs(value) > 2**53)
    return type(value), is_odd
