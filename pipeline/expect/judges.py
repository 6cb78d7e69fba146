"""Judging the rows that a subset will have: those about to be built, and the published that stay.

One pass over the columns judges every rule. A second finds the places of any repeats.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..build.assets import AssetReader
from ..build.task import ShardTask
from ..config.expect import Rule
from ..dataset.published_rows import shard_columns
from ..errors import TargetError
from ..execution.threads import fan_out, read_ahead
from ..model.arrays import Column, Columns, Numbers, contains, file_parts, numbers, values_at
from ..model.batches import Places, take_rows
from ..model.columns import to_values
from ..model.digests import NO_HASHES, cell_digests, distinct, hash_texts, positions_in, repeats
from ..model.fields import EACH, field_label, is_within
from ..model.findings import Finding, brief, place
from ..model.schema import DIGEST, NULL, Type, as_published
from .secrets import any_matches
from .values import is_missing, tests_for
from .verdicts import FutureSubset, Verdict

_MOST_PLACES = 10_000


class _Rows(NamedTuple):
    """Rows with only the columns that the rules look at. A file has its bytes, or their digest."""

    split: str
    columns: Columns
    places: Places
    digests: dict[str, Numbers]  # of the cells of those columns that have them already


@dataclass
class _FutureRows:
    subset: FutureSubset
    is_repeatable: bool = True  # files with the same times would give the same rows

    def read(self, rules: list[Rule]) -> Iterator[_Rows]:
        """The published rows come first, so that a repeat is blamed on the new row."""
        subset = self.subset
        on_kept = [rule for rule in rules if rule.compares_rows or not subset.kept_rows_passed]
        for split, paths in subset.kept.items():
            for path in paths:
                yield from self._published(split, path, on_kept)
        for task in subset.tasks:
            yield from self._planned(task, rules)

    def _planned(self, task: ShardTask, rules: list[Rule]) -> Iterator[_Rows]:
        names, assets = {str(rule.field[0]) for rule in rules}, Type("struct")
        for path, leaf in task.job.schema.assets():
            if any(is_within(path, rule.field) for rule in rules):
                assets = assets.with_leaf(path, leaf)
        plan, receipts = task.job.plan, task.receipts
        known = receipts.known_digests(plan, receipts.load(plan)) if assets.fields else {}
        has_text = any(leaf.kind == "text" for _, leaf in assets.leaves())
        reader = AssetReader(replace(task.job, schema=assets, known=known), keeps_bytes=has_text)
        for batch in task.job.rows:
            columns = {name: batch.columns[name] for name in names}
            digests = {k: v for k, v in batch.digests.items() if k not in assets.fields}
            rows = _Rows(plan.split, columns, batch.places, digests)
            if assets.fields:
                attached = reader.attach(columns, batch.files)
                columns |= attached.whole if has_text else attached.digested
                self.is_repeatable &= reader.is_repeatable
                if attached.bad and task.job.on_error == "skip":
                    rows = _without(rows, [each.row for each in attached.bad])
            yield rows

    def _published(self, split: str, path: str, rules: list[Rule]) -> Iterator[_Rows]:
        published, name = self.subset.published, self.subset.name
        entry = published.intact_shards(name).get(path)
        full = [label for label, n in entry.filled.items() if n == entry.rows] if entry else []
        names = {
            str(rule.field[0])
            for rule in rules
            # The index knows that every row has its file, which spares fetching the files.
            if not (rule.name == "not_null" and len(rule.field) == 1 and rule.label in full)
        }
        if not names:
            return
        types, start = as_published(self.subset.schema).fields, 1
        try:
            held = published.parquet(path).schema_arrow.names
            wanted = [each for each in held if each in names] or held[:1]
            for columns in shard_columns(published, name, path, wanted):
                size = len(columns[wanted[0]].array)
                columns = {k: columns.get(k) or Column.nulls(size, types[k]) for k in names}
                yield _Rows(split, columns, Places.in_one(path, np.arange(size) + start), {})
                start += size
        except (ValueError, OSError) as error:
            raise TargetError(
                f"{path} cannot be read ({error}), so `expect` cannot judge its rows. "
                "Run `shardship verify`, and upload that split again."
            ) from None


def _without(rows: _Rows, lost: list[int]) -> _Rows:
    kept = np.delete(np.arange(len(rows.places.lines)), lost)
    columns = take_rows(rows.columns, kept)
    return _Rows(rows.split, columns, rows.places.take(kept), {})


def judge(rules: list[Rule], subset: FutureSubset) -> tuple[list[Verdict], bool]:
    """The verdicts, and whether files with the same times would be sure to give the same."""
    schema, dataset = subset.schema, _FutureRows(subset)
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
    verdicts = [Verdict(j.rule.name, j.rule.label, j.broken, j.findings) for j in judges]
    return verdicts, dataset.is_repeatable


def _find_places(broken: list[_RepeatJudge], dataset: _FutureRows) -> None:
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

    def see(self, rows: _Rows) -> None:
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

    def _digests(self, rows: _Rows) -> tuple[Column, Numbers, Numbers, Numbers]:
        """The values, their rows, their digests, and which of them are not missing."""
        (column, owners), name = values_at(rows.columns, self._path), str(self._path[0])
        known = rows.digests.get(name) if len(self._path) == 1 else None
        if known is None or column.type.is_file:
            known = cell_digests(name, column.map(lambda type_: type_.is_file, _content))
        return column, owners, known, ~is_missing(column) & (known != 0)

    def see(self, rows: _Rows) -> None:
        _, _, digests, is_present = self._digests(rows)
        self._by_split[rows.split].append(digests[is_present])

    def finish(self) -> None:
        splits = self._by_split.values()
        if self.rule.name == "unique":
            self._suspects = repeats([run for runs in splits for run in runs])
        elif len(splits) > 1:
            self._suspects = repeats([distinct(runs) for runs in splits])
        self.broken = len(self._suspects)

    def find_places(self, rows: _Rows) -> None:
        self.findings += islice(self._repeated(rows), _MOST_PLACES - len(self.findings))

    def _repeated(self, rows: _Rows) -> Iterator[Finding]:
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
