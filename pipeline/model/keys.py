"""A row's key as text, which is the same whatever type its columns have."""

from __future__ import annotations

import json

import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Column, Columns, first_of_each_row, values_at
from .columns import to_column, to_values
from .fields import EACH, named_fields, parse_field
from .link_cells import own_paths
from .schema import JSON, MIXED, NULL
from .shards import Identity
from .values import key_text


def row_keys(columns: Columns, identity: Identity, count: int) -> pa.Array:
    """Each row's key as text, where rows are known by key columns or by an asset's path."""
    if identity.by == "key":
        blank = Column.nulls(count, NULL)
        return key_texts([column_named(columns, name) or blank for name in identity.fields])
    files, rows = values_at(columns, parse_field(identity.fields[0]))
    return first_of_each_row(_key_part(files), rows, count).fill_null("")


def column_named(columns: Columns, name: str) -> Column | None:
    """A column, or a field in one such as `metadata.language`. None if no row has it."""
    for top, *steps in named_fields([name]):
        column = columns.get(str(top)) if EACH not in steps else None
        for step in steps:
            column = column and _field_of(column, str(step))
        if column:
            return column
    return None


def _field_of(objects: Column, name: str) -> Column | None:
    if objects.type not in (MIXED, JSON):
        return objects.children().get(name)
    values = [each.get(name) if type(each) is dict else None for each in to_values(objects)]
    return to_column(values) if values.count(None) < len(values) else None


def key_texts(columns: list[Column]) -> pa.Array:
    """Each row's key as text. It is empty for a row that has none."""
    parts = [_key_part(column).fill_null("") for column in columns]
    if len(parts) == 1:
        return parts[0]
    if any(pc.any(pc.match_substring_regex(part, r'["\\\x00-\x1f]')).as_py() for part in parts):
        rows = zip(*(part.to_pylist() for part in parts), strict=True)
        texts = pa.array([json.dumps(row, ensure_ascii=False) for row in rows], pa.string())
    else:
        texts = pc.binary_join_element_wise(
            '["', pc.binary_join_element_wise(*parts, '", "'), '"]', ""
        )
    return pc.if_else(pc.equal(texts, json.dumps([""] * len(parts))), "", texts)


def _key_part(column: Column) -> pa.Array:
    array, type_ = column
    if type_.is_file:
        return own_paths(column)
    if type_.family in ("text", "cell", "integer", "bool", "null"):
        return array.cast(pa.string())
    return pa.array(list(map(key_text, to_values(column))), pa.string())
