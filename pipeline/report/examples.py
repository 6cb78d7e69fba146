"""The rows that a comparison hands to the diff page."""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import xxhash

from ..model.links import Link
from ..model.schema import Type, is_embedded_file
from ..model.values import Values
from .model import Change

Conceal = Callable[[str], str]


@dataclass(frozen=True)
class ShownFile:
    """An embedded or a linked file. Its `repr` tells contents apart without spelling them out."""

    path: str
    size: int
    digest: int
    field_name: str
    open: Callable[[], AbstractContextManager[BinaryIO] | None] = field(repr=False)

    @classmethod
    def of(cls, path: str, content: bytes, field_name: str) -> ShownFile:
        digest = xxhash.xxh3_64_intdigest(content)
        return cls(path, len(content), digest, field_name, partial(io.BytesIO, content))

    def read(self, most: int) -> bytes:
        """Its first bytes. There are none if a linked file is not at hand."""
        with self.open() or io.BytesIO() as stream:
            return stream.read(most)


class Shown(NamedTuple):
    """A change, with the row as it was and as it would be, each from `Readable`."""

    change: Change
    old: Values | None
    new: Values | None


class Group(NamedTuple):
    """Rows that differ in the same places."""

    paths: list[str]
    rows: int
    first: Shown


class Review(NamedTuple):
    """What the page shows of the rows."""

    shown: list[Shown]
    groups: list[Group]
    ids: frozenset[str]  # the fields that look renumbered, such as `objects[].id`
    renumbered: list[Change]  # the rows that differ in nothing else
    examined: int  # how many of the changed rows the groups are drawn from


class Readable(NamedTuple):
    """Makes plain values ready to show."""

    conceal: Conceal
    open_link: Callable[[Link], AbstractContextManager[BinaryIO] | None]

    def row(self, row: Values, schema: Type | None) -> Values:
        fields = schema.fields if schema else {}
        return {self.conceal(k): self._value(v, k, fields.get(k)) for k, v in row.items()}

    def _value(self, value: Any, name: str, type_: Type | None) -> Any:
        if is_embedded_file(value):
            return ShownFile.of(self.conceal(value["path"] or ""), value["bytes"], name)
        if isinstance(value, dict):
            if type_ and type_.is_file and (link := Link.parse(value.get("path"))):
                path, opener = self.conceal(link.path or ""), partial(self.open_link, link)
                return ShownFile(path, link.blob.size, link.digest, name, opener)
            return self.row(value, type_)
        if isinstance(value, list):
            return [self._value(item, name, type_ and type_.item) for item in value]
        if type_ and type_.kind == "float32" and value is not None:
            import numpy as np  # only now, since an unchanged run has no row to show

            return float(str(np.float32(value)))  # 0.1, and not 0.10000000149011612
        return self.conceal(value) if isinstance(value, str) else value
