"""Reading a draft's values in the light of what their field is declared or published as.

This settles only what a value means: that `n/a` among floats is missing, or that 1 among labels
is the second class. What type the column then has is left to `schema.infer`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.model import Subset
from ..model.arrays import Column, Numbers, list_parts, numbers
from ..model.columns import packed_column, to_column, to_values
from ..model.fields import EACH, FieldPath, field_label, slots
from ..model.findings import Fault, Finding, brief
from ..model.questions import question
from ..model.schema import CELL, JSON, MIXED, NULL, STRING, Type, leaves_of
from ..schema.convert import cast, from_values, try_cast
from ..schema.declared import (
    READ_FROM_TEXT,
    read_at_once,
    read_texts,
    value_reader,
    without_missing,
)
from ..schema.json_text import JsonDecoder
from ..schema.labels import UNLABELLED, label_name, number_in, reading_of_numbers
from .draft import Draft


def parse_json(draft: Draft, name: str, decoder: JsonDecoder) -> None:
    """Read a column's cells as the JSON that they hold."""

    def parse(text: str | None) -> Any:
        return decoder.cell(text or "")

    found = draft.columns[name], np.arange(len(draft.batch))
    draft.columns[name] = to_column(_read_each(draft, (name,), found, parse, decoder))


def declare(draft: Draft, path: FieldPath, type_: Type, decimal: str, decoder: JsonDecoder) -> None:
    if not (found := draft.get(path)):
        return
    column = read_at_once(found[0], type_, decimal)
    if column is None:
        read = value_reader(type_, decimal, decoder)
        column = from_values(_read_each(draft, path, found, read, decoder), type_)
    if column is not found[0]:
        draft.put(path, column)


def _read_each(
    draft: Draft,
    path: FieldPath,
    found: tuple[Column, Numbers],
    read: Callable[[Any], Any],
    decoder: JsonDecoder,
) -> list[Any]:
    """Read the values one by one. One that goes wrong is reported, and left empty."""
    column, rows = found
    values = to_values(column)
    for at, value in enumerate(values):
        try:
            values[at] = read(value)
        except Fault as fault:
            values[at] = None
            draft.report(rows[at], fault, field_label(path))
        for finding in decoder.new_notices():
            draft.notice(rows[at], finding)
    return values


def read_as_published(
    draft: Draft, published: Type, declared: dict[FieldPath, Type], subset: Subset
) -> set[FieldPath]:
    """Passes over the `declared` fields. Returns those where text such as `n/a` became null."""
    reader, rows = _Reader(draft, declared, subset), np.arange(len(draft.batch))
    for name, column in draft.columns.items():
        if type_ := published.fields.get(name):
            draft.columns[name] = reader.read(column, rows, type_, (name,))
    return reader.emptied


class _Reader:
    """Each method gives back the very column that it was given, if nothing in it changes."""

    def __init__(self, draft: Draft, declared: dict[FieldPath, Type], subset: Subset) -> None:
        self._draft, self._subset = draft, subset
        self._declared = leaves_of(declared.items())
        self._is_patch, self._is_typed = subset.is_patch, draft.batch.is_typed
        self.emptied: set[FieldPath] = set()

    def read(self, column: Column, rows: Numbers, type_: Type, path: FieldPath) -> Column:
        declared = self._declared.get(path)
        is_label = declared.kind == "class_label" if declared else True
        if type_.names and is_label and (self._is_patch or declared == Type("class_label")):
            return self._labels(column, rows, type_, path)
        if declared or type_.is_file or NULL in (type_, column.type):
            return column
        if type_.children and column.type.kind == type_.kind:
            return self._children(column, rows, type_, path)
        if type_.children and column.type == MIXED:
            return self._packed(column, rows, type_, path)
        if self._is_typed and not self._is_patch:
            return column
        if self._is_patch and column.type == JSON and type_ != JSON:
            return self.read(to_column(to_values(column)), rows, type_, path)
        column = _without_nan(column, type_)
        if type_.family in READ_FROM_TEXT:
            column = self._scalars(column, rows, type_, path)
        return self._for_patch(column, type_, path) if self._is_patch else column

    def _children(self, column: Column, rows: Numbers, type_: Type, path: FieldPath) -> Column:
        if type_.item:
            rows = np.repeat(rows, np.diff(list_parts(column.array)[0]))
        old, known = column.children(), type_.children
        new = {
            step: self.read(child, rows, known[step], (*path, step)) if step in known else child
            for step, child in old.items()
        }
        return column if all(new[step] is old[step] for step in old) else column.with_children(new)

    def _packed(self, column: Column, rows: Numbers, type_: Type, path: FieldPath) -> Column:
        """Lists and objects of several shapes, which must keep their shapes."""
        is_changed = False
        holders = [[value] for value in to_values(column)]  # so that a whole value has a slot too
        for inner, field in [((), Type(type_.kind)), *type_.leaves()]:
            if field.family in ("text", "json") and not self._is_patch:
                continue
            found = [
                (row, holder, key)
                for row, each in zip(rows.tolist(), holders, strict=True)
                for holder, key in slots(each, (EACH, *inner))
                if inner or not isinstance(holder[key], list | dict)
            ]
            old = to_column([holder[key] for _, holder, key in found])
            new = self.read(old, np.array([row for row, _, _ in found]), field, (*path, *inner))
            if new is not old:
                is_changed = True
                for (_, holder, key), value in zip(found, to_values(new), strict=True):
                    holder[key] = value
        return to_column([value for [value] in holders]) if is_changed else column

    def _scalars(self, column: Column, rows: Numbers, type_: Type, path: FieldPath) -> Column:
        if column.type.family in ("text", "cell"):
            return self._texts(column, rows, type_, path)
        values = to_values(column) if column.type == MIXED else []
        positions = [at for at, value in enumerate(values) if type(value) is str]
        if not positions:
            return column
        if len(positions) + values.count(None) == len(values):
            return self._texts(to_column(values), rows, type_, path)
        given = to_column([values[at] for at in positions])
        texts = self._texts(given, rows[positions], type_, path)
        for at, value in zip(positions, to_values(texts), strict=True):
            values[at] = value
        return to_column(values)

    def _texts(self, column: Column, rows: Numbers, type_: Type, path: FieldPath) -> Column:
        texts = without_missing(column.array)
        if column.type != CELL and not self._is_patch:  # JSON can tell text from a number
            if texts is column.array:
                return column
            self.emptied.add(path)
            return Column(texts, column.type)
        read, faults = read_texts(texts, type_, self._subset.csv.decimal_mark)
        for at, fault in faults.items():
            self._draft.report(rows[at], fault, field_label(path))
        return read

    def _for_patch(self, column: Column, type_: Type, path: FieldPath) -> Column:
        """Drop what a few rows' own type says, where it could only mislead."""
        if column.array.null_count == len(column.array):
            return Column.nulls(len(column.array), NULL)
        # A key must be spelt as the published ones are before it is hashed.
        is_key = EACH not in path and bool({path[0], field_label(path)} & {*self._subset.key})
        is_alike = column.type.family in (type_.family, "integer")
        if column.type.names or (is_key and is_alike):
            return try_cast(column, type_) or column
        return column

    def _labels(self, column: Column, rows: Numbers, type_: Type, path: FieldPath) -> Column:
        """Turn the numbers of classes into their names. Text is a name already."""
        family = column.type.family
        if family in ("text", "class_label", "null") or not (self._is_patch or family == "integer"):
            return column
        if column.type.children or column.type.is_file:  # packed, since Arrow cannot hash these
            column = packed_column(to_values(column))
        distinct = column.array.dictionary_encode(null_encoding="encode")
        labels = to_values(Column(distinct.dictionary, column.type))
        positions = numbers(distinct.indices)
        given = [number_in(label, is_cell=column.type == CELL) for label in labels]
        used = {number for number in given if number is not None and number != UNLABELLED}
        reading, doubt = reading_of_numbers(used, type_.names, self._is_typed, self._is_patch)
        if doubt is not None:
            row = rows[np.argmax(positions == given.index(doubt))]
            self._draft.notice(row, _doubt(doubt, type_.names, field_label(path)))
        numbered = type_.names if reading == "numbers" else ()
        names: list[str | None] = []
        for at, (label, number) in enumerate(zip(labels, given, strict=True)):
            try:
                names.append(_class_name(label, number, numbered))
            except Fault as fault:
                names.append(None)
                for row in rows[positions == at].tolist():
                    self._draft.report(row, fault, field_label(path))
        return Column(pa.array(names, pa.string()).take(distinct.indices), STRING)


def _class_name(label: Any, number: int | None, numbered: tuple[str, ...]) -> str | None:
    """`numbered` has the classes that a number stands for. It is empty if a number is a name."""
    if number is not None and numbered and number != UNLABELLED:
        if number not in range(len(numbered)):
            raise Fault(
                "bad_value", brief(number), f"the number of one of the {len(numbered):,} classes"
            )
        return numbered[number]
    if label in (None, "") or _is_nan(label):
        return None
    try:
        return label_name(label)
    except TypeError:
        raise Fault("bad_value", brief(label), "a class name") from None


def _doubt(number: int, names: tuple[str, ...], field: str) -> Finding:
    text = (
        f"{number} is read as the class named {str(number)!r}, but may be class number {number}, "
        f'which is {names[number]!r}. Give names as text, as in "{number}" in JSON. Numbers are '
        "read as numbers only from a data frame, Arrow or Parquet, with --mode upsert or append."
    )
    return question("class_numbers", text, field=field)


def _is_nan(value: Any) -> bool:
    return type(value) is float and math.isnan(value)


def _without_nan(column: Column, type_: Type) -> Column:
    """pandas has NaN for a missing value of any type."""
    if type_.family == "float":
        return column
    if column.type == MIXED:
        values = to_values(column)
        kept = [None if _is_nan(value) else value for value in values]
        return to_column(kept) if kept.count(None) > values.count(None) else column
    if column.type.family != "float":
        return column
    floats = cast(column, Type("float64"))
    if not pc.any(is_nan := pc.is_nan(floats.array)).as_py():
        return column
    kept_floats = Column(pc.if_else(is_nan, None, floats.array), floats.type)
    # Among fractions, the column will become one of floats, which can hold NaN.
    return column if type_.family == "integer" and not try_cast(kept_floats, type_) else kept_floats
