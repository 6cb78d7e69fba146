"""One pass over the columns judges every rule. A second finds the places of any repeats."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from ..config.expect import Rule
from ..execution.threads import fan_out, read_ahead
from ..model.arrays import Column, Numbers, contains, file_parts, numbers, values_at
from ..model.columns import to_values
from ..model.digests import NO_HASHES, cell_digests, distinct, hash_texts, positions_in, repeats
from ..model.fields import EACH, field_label
from ..model.findings import Finding, brief, place
from ..model.schema import DIGEST, NULL, Type
from .rows import FutureRows, JudgedBatch
from .secrets import any_matches
from .values import is_missing, tests_for
from .verdicts import Verdict

_MOST_PLACES = 10_000


def judge(rules: list[Rule], dataset: FutureRows) -> list[Verdict]:
    schema = dataset.subset.schema
    judges: list[_RepeatJudge | _ValueJudge] = [
        (_RepeatJudge if rule.compares_rows else _ValueJudge)(rule, schema.at(rule.field) or NULL)
        for rule in rules
    ]
    for rows in read_ahead(dataset.read(rules)):
        for each in judges:
            each.see(rows)
    fan_out(lambda each: each.finish(), judges, threads=2)
    if broken := [each for each in judges if isinstance(each, _RepeatJudge) and each.broken]:
        _find_places(broken, dataset)
    return [Verdict(each.rule.name, each.rule.label, each.broken, each.findings) for each in judges]


def _find_places(broken: list[_RepeatJudge], dataset: FutureRows) -> None:
    for rows in dataset.read([each.rule for each in broken]):
        for each in broken:
            each.find_places(rows)
        if all(len(each.findings) == min(each.broken, _MOST_PLACES) for each in broken):
            break


def _shown(column: Column, at: int) -> str:
    if contains(column.type, lambda type_: type_.is_file):
        return "the file's content"
    return brief(to_values(column.slice(at, at + 1))[0])


class _ValueJudge:
    def __init__(self, rule: Rule, type_: Type) -> None:
        self.rule, self.broken, self.findings = rule, 0, list[Finding]()
        self._type, self._tests = type_, tests_for(rule, type_)

    def see(self, rows: JudgedBatch) -> None:
        for path, test in self._tests:
            column, owners = values_at(rows.columns, path)
            bad = np.flatnonzero(test(column)) if len(owners) else owners
            self.broken += len(bad)
            for at in bad[: _MOST_PLACES - len(self.findings)].tolist():
                facts = (_shown(column, at),) if self.rule.name in ("values", "range") else ()
                where = rows.places.at(owners[at])
                kind = f"expect_{self.rule.name}"
                self.findings.append(Finding(kind, facts, *where, field_label(path)))

    def finish(self) -> None:
        """`forbid` also judges the names of fields, and of unused classes: the card lists those."""
        if self.rule.name != "forbid":
            return
        names = [[path[-1]] for path, _ in self._type.walk() if path[-1]]
        if not self.broken:
            names += [[name] for _, leaf in self._type.leaves() for name in leaf.names]
        if count := sum(any_matches(self.rule, names)):
            self.broken += count
            self.findings.append(Finding("expect_forbid_name", field=self.rule.label))


class _RepeatJudge:
    """Judges `unique` or `disjoint`, and holds a digest of eight bytes for each value."""

    def __init__(self, rule: Rule, type_: Type) -> None:
        self.rule, self.broken, self.findings = rule, 0, list[Finding]()
        self._path = (*rule.field, EACH) if type_.item and type_.item.is_file else rule.field
        self._by_split: dict[str, list[Numbers]] = defaultdict(list)
        self._suspects = NO_HASHES
        self._first: dict[int, tuple[str, str]] = {}  # a digest's split and place
        self._reported: set[tuple[int, str]] = set()

    def _digests(self, rows: JudgedBatch) -> tuple[Column, Numbers, Numbers, Numbers]:
        """The values, their rows, their digests, and which of them are not missing."""
        (column, owners), name = values_at(rows.columns, self._path), str(self._path[0])
        known = rows.digests.get(name) if len(self._path) == 1 else None
        if known is None or column.type.is_file:
            known = cell_digests(name, column.map(lambda type_: type_.is_file, _content))
        return column, owners, known, ~is_missing(column) & (known != 0)

    def see(self, rows: JudgedBatch) -> None:
        _, _, digests, is_present = self._digests(rows)
        self._by_split[rows.split].append(digests[is_present])

    def finish(self) -> None:
        splits = self._by_split.values()
        if self.rule.name == "unique":
            self._suspects = repeats([run for runs in splits for run in runs])
        elif len(splits) > 1:
            self._suspects = repeats([distinct(runs) for runs in splits])
        self.broken = len(self._suspects)

    def find_places(self, rows: JudgedBatch) -> None:
        self.findings += islice(self._repeated(rows), _MOST_PLACES - len(self.findings))

    def _repeated(self, rows: JudgedBatch) -> Iterator[Finding]:
        column, owners, digests, is_present = self._digests(rows)
        suspects, _ = positions_in(self._suspects, digests)
        for at in suspects[is_present[suspects]].tolist():
            digest, where = int(digests[at]), rows.places.at(owners[at])
            if digest not in self._first:
                self._first[digest] = rows.split, place(*where)
            elif self.rule.name == "unique" or (digest, rows.split) not in self._reported:
                split, first = self._first[digest]
                facts = _shown(column, at), first, split, rows.split
                yield Finding(f"expect_{self.rule.name}", facts, *where, self.rule.label)
            self._reported.add((digest, rows.split))


def _content(files: Column) -> Column:
    """A file counts by its bytes alone, whatever it is called."""
    contents = file_parts(files.array)[0]
    if not pa.types.is_integer(contents.type):  # the bytes themselves, and not yet their digest
        contents = pa.array(hash_texts(contents), mask=numbers(contents.is_null()))
    return Column(contents, DIGEST)
