"""Leaving fields out, as `keep` and `drop` say."""

from __future__ import annotations

from typing import Any, TypeVar

from msgspec.structs import replace

from ..config.model import Subset
from ..model.arrays import Column, Columns
from ..model.columns import to_column, to_values
from ..model.fields import EACH, FieldPath, is_within, named_fields, overlap, slots
from ..model.schema import JSON, MIXED, NULL

_Step = TypeVar("_Step", bound=str | None)


def is_selected(subset: Subset, path: FieldPath) -> bool:
    """Whether any of this field is published."""
    if any(is_within(path, each) for each in subset.drop):
        return False
    return subset.keep is None or any(overlap(path, each) for each in named_fields(subset.keep))


def keep_only(columns: dict[_Step, Column], paths: list[FieldPath]) -> dict[_Step, Column]:
    """What lies at these paths, of a batch's columns or of a column's children."""
    inside = {step: _inside(paths, step) for step in columns}
    return {step: _only(columns[step], inner) for step, inner in inside.items() if inner}


def _inside(paths: list[FieldPath], step: str | None) -> list[FieldPath]:
    return [path[1:] for path in paths if path[0] == step]


def _only(column: Column, paths: list[FieldPath]) -> Column:
    if () in paths or column.type.is_file:
        return column
    if column.type in (MIXED, JSON):
        return to_column([_only_in_value(value, paths) for value in to_values(column)])
    if not (children := keep_only(column.children(), paths)):
        return Column.nulls(len(column.array), NULL)
    is_list = column.type.kind == "list"
    like = column.type if is_list else replace(column.type, feature="", options={})
    return column.with_children(children, like)


def _only_in_value(value: Any, paths: list[FieldPath]) -> Any:
    if () in paths:
        return value
    if isinstance(value, dict):
        inside = {key: _inside(paths, key) for key in value}
        return {k: _only_in_value(value[k], inner) for k, inner in inside.items() if inner} or None
    if isinstance(value, list) and (inner := _inside(paths, EACH)):
        return [_only_in_value(item, inner) for item in value]
    return None


def drop(columns: Columns, path: FieldPath) -> bool:
    """Remove a field from the columns, and return whether it was there."""
    name = str(path[0])
    if name not in columns or len(path) == 1:
        return columns.pop(name, None) is not None
    if rest := _without(columns[name], path[1:]):
        columns[name] = rest
    return rest is not None


def _without(column: Column, path: FieldPath) -> Column | None:
    if column.type in (MIXED, JSON):
        found = slots(values := to_values(column), (EACH, *path))
        for holder, key in found:
            del holder[key]
        return to_column(values) if found else None
    children = column.children()
    if path[0] not in children:
        return None
    if len(path) == 1:
        del children[path[0]]
        return column.with_children(children, replace(column.type, feature="", options={}))
    rest = _without(children[path[0]], path[1:])
    return rest and column.with_children(children | {path[0]: rest})
