"""A batch while the config is being applied to it, with what has been found out about each row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..model.arrays import Column, Columns, Numbers
from ..model.assets import FileCell
from ..model.batches import Batch
from ..model.columns import nested_column, to_column, to_values
from ..model.fields import EACH, FieldPath, field_label
from ..model.findings import Fault, Finding, brief
from ..model.schema import LIST, NULL, STRUCT


class Draft:
    def __init__(self, batch: Batch, findings: list[Finding], skips_bad_rows: bool) -> None:
        self.batch = replace(batch, columns=dict(batch.columns))
        self.lost = np.zeros(len(batch), bool)
        self.split_names = [batch.split]  # each once; "" is for rows that name no valid split
        self.split_numbers = np.zeros(len(batch), np.int64)  # each row's position in those
        self.files: list[FileCell] = []
        self.file_rows: list[int] = []
        self.findings, self._skips_bad_rows = findings, skips_bad_rows

    @property
    def columns(self) -> Columns:
        return self.batch.columns

    def report(self, row: int, fault: Fault, field: str | None, *, lose: bool = False) -> None:
        self.findings.append(fault.at(*self.batch.places.at(row), field))
        if lose or self._skips_bad_rows:
            self.lost[row] = True

    def notice(self, row: int, finding: Finding) -> None:
        self.findings.append(finding.placed(*self.batch.places.at(row)))

    def set_splits(self, names: list[str], positions: Numbers) -> None:
        """Put each row in the split at its position in `names`, where a name may repeat."""
        distinct = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self.split_names = list(distinct)
        self.split_numbers = np.array([distinct[name] for name in names], np.int64)[positions]

    def get(self, path: FieldPath) -> tuple[Column, Numbers] | None:
        """The values at a field, and the row of each. None if no row here has the field.

        A value of the wrong shape on the way there is reported, and left empty.
        """
        found = None
        for depth in range(1, len(path) + 1):
            column = self.columns.get(str(path[0]))
            if not (found := column and column.at(path[1:depth])):
                return None
            if depth < len(path):
                self._open(*found, path, depth)
        return found

    def put(self, path: FieldPath, column: Column) -> None:
        """Replace the values that `get` gave."""
        name = str(path[0])
        self.columns[name] = self.columns[name].replace(path[1:], column) if path[1:] else column

    def _open(self, column: Column, rows: Numbers, path: FieldPath, depth: int) -> None:
        """Hold these values as Arrow's lists or structs, so that the next step can be taken."""
        is_list = path[depth] is EACH
        like = LIST if is_list else STRUCT
        if column.type.kind in ("null", like.kind):
            return
        values = to_values(column)
        for at, value in enumerate(values):
            if value is not None and not isinstance(value, list if is_list else dict):
                fault = Fault("wrong_shape", "a list" if is_list else "an object", brief(value))
                self.report(rows[at], fault, field_label(path))
                values[at] = None
        if values.count(None) == len(values):
            self.put(path[:depth], Column.nulls(len(values), NULL))
        else:
            self.put(path[:depth], nested_column(values, like, lambda _, each: to_column(each)))
