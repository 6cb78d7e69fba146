"""The rows that `write` is given, and whether they fit the types of the earlier ones.

An append decides the types. This only foresees, one row at a time, what it would refuse.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from ..config.model import Subset
from ..model import limits
from ..model.columns import NATURAL_TYPES
from ..model.fields import EACH, FieldPath, field_label
from ..model.findings import Fault, Finding, brief
from ..model.schema import JSON, NULL, Type
from ..model.values import as_mapping
from ..readers.memory import arrow_batches
from ..readers.objects import ObjectTypes
from ..readers.reading import Reading
from ..schema.declared import value_reader
from ..schema.features import type_label
from ..schema.infer import RESERVED_NAMES
from .journal import Types

_NUMBERS = (int, float)
# The Python types that each family takes. Any other, such as a date's, takes text.
_TAKES: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "integer": _NUMBERS,
    "float": _NUMBERS,
    "duration": (int,),
    "decimal": (str, *_NUMBERS),
    "class_label": (str, int),
    "bytes": (bytes,),
    "list": (list,),
    "struct": (dict,),
}
_NEW = NATURAL_TYPES | {list: Type("list", NULL), dict: Type("struct")}
# Plain values show these by themselves.
_PLAIN_KINDS = ("null", "bool", "int64", "float64", "string", "large_string", "bytes", "mixed")


class BadRow(Exception):
    def __init__(self, fault: Fault | Finding, path: FieldPath = ()) -> None:
        field = field_label(path) or None
        self.finding = fault.at(None, None, field) if isinstance(fault, Fault) else fault


def rows_in(data: Any) -> Iterable[tuple[Any, Types]]:
    """Each row, with the types that its table states. What is not rows is one bad row."""
    if type(data) is dict or as_mapping(data) is not None:
        return [(data, {})]
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "features"):
        return _table_rows(data)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        return ((row, {}) for row in data)
    return [(data, {})]


def _table_rows(data: Any) -> Iterator[tuple[Any, Types]]:
    objects = ObjectTypes(times=True)
    batches = arrow_batches(data, Reading("<rows>", lambda _: None), objects)
    if batches is None:
        yield from ((row, {}) for row in data)
        return
    for batch in batches:
        schema = Type("struct", fields={name: each.type for name, each in batch.columns.items()})
        types = dict(_telling(schema, ())) | implied_types(objects)
        yield from ((row, types) for row in batch.rows())


def _telling(type_: Type, path: FieldPath) -> Iterator[tuple[FieldPath, Type]]:
    """The fields whose type could not be told from their plain values."""
    if type_.kind in ("list", "struct") and not (type_.feature or type_.options):
        for step, child in type_.children.items():
            yield from _telling(child, (*path, step))
    elif type_.kind not in _PLAIN_KINDS:
        yield path, type_


def implied_types(objects: ObjectTypes) -> Types:
    return objects.types() | {asset.field: asset.type for asset in objects.assets()}


def as_written(schema: Type, subset: Subset) -> Type:
    """The types of rows as they are written, before the settings have been applied to them."""
    for path, _ in (*subset.recalled_columns, *subset.columns):
        schema = schema.with_leaf(path, JSON)  # which takes any value: these have their own check
    for asset in subset.assets:
        schema = schema.with_leaf(asset.field, asset.type)
    for path in unpublished_fields(subset):
        schema = schema.with_leaf(path, JSON)
    return schema


def unpublished_fields(subset: Subset) -> list[FieldPath]:
    split_column = [(subset.split_column,)] if subset.split_column else []
    return [*subset.drop, *split_column]


def grown(type_: Type, value: Any, path: FieldPath, implied: Types) -> Type:
    """The type with any fields that the value adds, or else the same object. Raises BadRow."""
    kind = type(value)
    if value is None or type_.kind == "json":
        return type_
    if type_.kind == "null":
        if len(path) > limits.NESTING:
            raise BadRow(Fault("bad_row", f"is over {limits.NESTING} levels deep."), path[:1])
        return grown(implied.get(path) or _NEW[kind], value, path, implied)
    if type_.is_file and type_.kind != "struct":
        return type_  # it is checked when it is read
    if kind is float and value != value:
        return type_  # NaN stands for a missing value of any type
    if kind not in _TAKES.get(type_.family, (str,)) or (kind is int and value.bit_length() > 64):
        complaint = (
            f"{brief(value)} does not fit the field's type, {type_label(type_)[:200]}. Correct the "
            f"value. A field whose values vary needs `columns={{{field_label(path)!r}: 'json'}}` "
            "before its first rows are published."
        )
        raise BadRow(Fault("bad_row", complaint), path)
    if type_.kind in ("date32", "timestamp"):
        _refuse_bad_time(type_, value, path)
    elif kind is dict:
        for name, item in value.items():
            old = type_.fields.get(name)
            if old is None and ("\0" in name or (not path and name in RESERVED_NAMES)):
                raise BadRow(Fault("bad_row", f"Arrow cannot use the name {name!r}. Rename it."))
            if (new := grown(old or NULL, item, (*path, name), implied)) is not old:
                type_ = type_.with_children(type_.children | {name: new})
    elif kind is list and type_.item:
        item_type = type_.item
        for item in _one_of_each_kind(value):
            item_type = grown(item_type, item, (*path, EACH), implied)
        if item_type is not type_.item:
            type_ = type_.with_children({EACH: item_type})
    return type_


def _refuse_bad_time(type_: Type, text: str, path: FieldPath) -> None:
    finest = replace(type_, unit="ns") if type_.unit else type_  # as a column may become
    try:
        value_reader(finest)(text)
    except Fault as fault:
        raise BadRow(fault, path) from None


def _one_of_each_kind(items: list[Any]) -> list[Any]:
    """A long list of numbers or texts need not be looked at item by item."""
    by_kind = dict(zip(map(type, items), items, strict=True))
    return items if dict in by_kind or list in by_kind else list(by_kind.values())
