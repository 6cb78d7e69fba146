"""The report that the Python API returns and `--json` prints."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgspec

from ..model.findings import Problem


@dataclass
class RowCounts:
    total: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0
    skipped: int = 0


@dataclass
class ShardCounts:
    total: int = 0
    built: int = 0
    uploaded: int = 0
    removed: int = 0
    copied: int = 0  # by the Hub itself, from another dataset


@dataclass
class FileCounts:
    total: int = 0
    written: int = 0


@dataclass(slots=True)
class Change:
    subset: str
    split: str
    key: str
    change: str  # added, changed or removed
    columns: list[str]


@dataclass
class ShardChange:
    path: str
    change: str  # kept, renamed, added or removed
    rows: int | None
    bytes: int  # at most, for a shard that is not built yet


@dataclass
class SplitChanges:
    name: str
    rows: RowCounts
    reordered: bool
    shards: list[ShardChange]
    linked_bytes: int = 0  # of the files that its new shards link to, and that the target lacks


@dataclass
class ColumnChanges:
    added: dict[str, str]
    removed: dict[str, str]
    changed: dict[str, list[str]]  # the old type and the new


@dataclass
class SubsetChanges:
    name: str
    new: bool
    columns: ColumnChanges
    splits: list[SplitChanges]


@dataclass
class RuleResult:
    subset: str
    rule: str
    field: str | None
    broken: int  # how many values or rows break it


@dataclass
class ClassShift:
    subset: str
    split: str
    field: str
    name: str
    before: int
    after: int


@dataclass
class Report:
    """For `diff`, the counts are those that an upload would give."""

    changed: bool = False
    commit: str | None = None
    rows: RowCounts = field(default_factory=RowCounts)
    shards: ShardCounts = field(default_factory=ShardCounts)
    changes: list[Change] | None = None
    problems: list[Problem] = field(default_factory=list)
    questions: list[Problem] = field(default_factory=list)  # those that were not accepted
    notices: list[Problem] = field(default_factory=list)
    target: str = ""
    previous: str | None = None
    tag: str | None = None
    pull_request: str | None = None
    visibility: str | None = None  # private, gated or public. A folder has none
    subsets: list[SubsetChanges] = field(default_factory=list)
    card: list[str] = field(default_factory=list)  # changed metadata keys, and "body"
    listed_files: dict[str, str] = field(default_factory=dict)  # added, changed or removed
    removals: list[str] = field(default_factory=list)
    files: FileCounts | None = None
    problems_file: str | None = None
    expectations: list[RuleResult] = field(default_factory=list)
    classes: list[ClassShift] = field(default_factory=list)  # those whose count changes
    config: str | None = None  # the one that `pull` wrote

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        values = msgspec.to_builtins(self, enc_hook=Problem._as_json)
        optional = ("changes", "files", "config")
        return {k: v for k, v in values.items() if v is not None or k not in optional}


def all_splits(report: Report) -> list[SplitChanges]:
    return [split for subset in report.subsets for split in subset.splits]


def rows_before(rows: RowCounts) -> int:
    return rows.total - rows.added + rows.removed
