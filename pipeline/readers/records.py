"""From records of text cells to rows: naming the columns, and minding a row of totals."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..model.arrays import Column, Numbers
from ..model.batches import Batch, Places
from ..model.phrases import count
from ..model.schema import CELL
from .header import Record, take_header
from .reading import BLOCK_BYTES, Reading, rows_per_batch, runs
from .spellings import is_number

HEAD = 50
"""The header is among this many records from the start, not counting blank ones."""
_TOTAL = re.compile(
    r"\s*((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|итого|合計|合计|总计)"
    r"\s*(\(.*\))?\s*:?\s*",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d]{4}")
_MOST_FOOTNOTES = 3


def _is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


class RecordTable:
    """The rows of one file. The first records that it reads give the names of the columns."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.names: list[str] = []
        self._unnamed: list[str] = []  # an empty cell in one of these counts as absent
        self._announced: set[str] = set()

    def read(self, records: Iterable[Record]) -> Iterator[Batch]:
        records = (record for record in records if not _is_blank(record.cells))
        if not self.names and (head := self._head(records)):
            names, rows = take_header(head, self._reading)
            self._name_columns(names)
            records = chain(rows, records)
        most = rows_per_batch(len(self.names))
        for run in runs(filter(self._fits, records), _size, BLOCK_BYTES, most):
            columns = islice(zip(*(each.cells for each in run), strict=False), len(self.names))
            lines = [each.line for each in run]
            yield self.batch([pa.array(each, pa.string()) for each in columns], lines)

    def _head(self, records: Iterator[Record]) -> list[Record]:
        """The records among which the header is, and some rows below it."""
        head, last = [], (self._reading.csv.header or 0)
        for record in records:
            head.append(record)
            if record.line >= last:
                break
        return [*head, *islice(records, HEAD - 1)]

    def _name_columns(self, names: list[str]) -> None:
        while names and not names[-1]:
            names.pop()
        for at, name in enumerate(names):
            if not name:
                names[at] = f"column_{at + 1}"
                while names.count(names[at]) > 1:
                    names[at] += "_"
                self._unnamed.append(names[at])
        self.names = names

    def _fits(self, record: Record) -> bool:
        cells, width = record.cells, len(self.names)
        if len(cells) >= width and _is_blank(cells[width:]):
            return True
        self._reading.bad_row(
            record.line,
            f"the row has {count(len(cells), 'cell')} and the header names {width}. "
            "Quote cells that hold the delimiter, delete a line that is no row, or set "
            "`csv: {delimiter: …}`.",
        )
        return False

    def batch(self, cells: list[Any], lines: Sequence[int] | Numbers) -> Batch:
        """The batch of these columns of text, whichever parser they come from."""
        if nulls := self._reading.csv.nulls:
            cells = [with_nulls(each, nulls) for each in cells]
        arrays = dict(zip(self.names, cells, strict=True))
        first_rows = dict.fromkeys(arrays, 0)  # as in JSON, a column is listed once it has a value
        for name in self._unnamed:
            arrays[name] = with_nulls(arrays[name], [""])
            first_rows[name] = pc.index(arrays[name].is_valid(), True).as_py()
            if first_rows[name] < 0:
                del first_rows[name]
            elif name not in self._announced:
                self._announced.add(name)
                text = f"a column with no name is published as {name!r}."
                self._reading.notice(int(lines[first_rows[name]]), text)
        names = sorted(first_rows, key=first_rows.__getitem__)
        return Batch(
            {name: Column(arrays[name], CELL) for name in names},
            Places.in_one(self._reading.manifest, lines),
            sparse=frozenset(n for n in self._unnamed if n in first_rows and arrays[n].null_count),
        )


def _size(record: Record) -> int:
    return sum(map(len, record.cells))


def with_nulls(cells: Any, missing: Collection[str]) -> Any:
    """The cells, with null in place of these."""
    is_missing = pc.is_in(cells, pa.array(missing, pa.string()))
    return pc.if_else(is_missing, None, cells) if is_missing.true_count else cells


def checking_total_row(batches: Iterable[Batch], reading: Reading) -> Iterator[Batch]:
    """The batches. A last row of totals is asked about, or left out if the config says so."""
    last = None
    for batch in filter(len, batches):
        if last:
            yield last
        last = batch
    if not last:
        return
    if found := _total_row(last):
        at, label = found
        if "total" in reading.csv.skip:
            last = last.slice(0, at)
        else:
            text = (
                f"this row starts with {label!r}. If it only sums the others, set "
                "`csv: {skip: [total]}`."
            )
            reading.ask("total_row", last.places.at(at)[1], text)
    yield last


def _total_row(batch: Batch) -> tuple[int, str] | None:
    """Its position and its label. Only notes, of one cell each, may follow it."""
    for at in reversed(range(len(batch))[-_MOST_FOOTNOTES - 1 :]):
        [row] = batch.slice(at, at + 1).rows()
        label, *others = [cell for cell in row.values() if cell and cell.strip()] or [""]
        if others:
            is_sums = any(map(is_number, others)) and not any(map(_WORD.search, others))
            return (at, label) if is_sums and _TOTAL.fullmatch(label) else None
    return None
