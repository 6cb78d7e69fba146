"""The one description of a column's type, which every stage shares.

It is plain data, so that a run with nothing to build never imports pyarrow or `datasets`.
`schema/features.py` spells a type for `datasets` and the card, and `arrays.py` for Arrow.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from .fields import EACH, FieldPath

MEDIA_KINDS = ("image", "audio", "video", "pdf", "nifti", "mesh")
ASSET_KINDS = (*MEDIA_KINDS, "binary", "text")
TEXT_KINDS = ("string", "large_string")
FLOAT_KINDS = ("float16", "float32", "float64")
INTEGER_RANGES = {f"int{n}": range(-(2 ** (n - 1)), 2 ** (n - 1)) for n in (8, 16, 32, 64)} | {
    f"uint{n}": range(2**n) for n in (8, 16, 32, 64)
}
TIME_UNITS = ("s", "ms", "us", "ns")
_FAMILIES = {
    **dict.fromkeys(INTEGER_RANGES, "integer"),
    **dict.fromkeys(FLOAT_KINDS, "float"),
    **dict.fromkeys(TEXT_KINDS, "text"),
    "text": "text file",
    "large_binary": "bytes",
    "fixed_size_binary": "bytes",
    "time32": "time",
    "time64": "time",
    "decimal128": "decimal",
    "decimal256": "decimal",
}
_DTYPE = re.compile(
    r"(?P<kind>\w+)(\[(?P<unit>[mun]?s)(, ?tz=(?P<zone>.+))?\]"
    r"|\((?P<precision>\d+), *(?P<scale>-?\d+)\)|\[(?P<width>\d+)\])"
)


class Type(msgspec.Struct, frozen=True, omit_defaults=True):
    """`kind` is list, struct, json, class_label, a kind of asset, or the name of a dtype.

    The dtype `binary` is called `bytes` here, since `binary` is a kind of asset. Some more kinds
    exist only on the way to a shard: see the constants below.
    """

    kind: str
    item: Type | None = None
    fields: dict[str, Type] = {}
    names: tuple[str, ...] = ()  # of the classes; until they are known, a label is held by name
    decode: bool = True
    feature: str = ""  # the `datasets` feature, such as Array2D, where the kind does not imply it
    options: dict[str, Any] = {}  # that feature's other settings, such as `length`
    unit: str = ""  # of a time, a timestamp or a duration
    zone: str = ""
    precision: int = 0  # of a decimal
    scale: int = 0
    width: int = 0  # of bytes that have a fixed size

    @classmethod
    def of(cls, dtype: str) -> Type:
        """The type that `datasets` and Arrow spell so, such as `timestamp[us, tz=UTC]`."""
        if not (match := _DTYPE.fullmatch(dtype)):
            return cls(dtype)
        return cls(
            match["kind"],
            unit=match["unit"] or "",
            zone=match["zone"] or "",
            precision=int(match["precision"] or 0),
            scale=int(match["scale"] or 0),
            width=int(match["width"] or 0),
        )

    @property
    def dtype(self) -> str:
        """The inverse of `of`."""
        if self.zone:
            return f"{self.kind}[{self.unit}, tz={self.zone}]"
        if self.precision:
            return f"{self.kind}({self.precision}, {self.scale})"
        if self.unit or self.kind == "fixed_size_binary":
            return f"{self.kind}[{self.unit or self.width}]"
        return self.kind

    def in_unit(self, unit: str) -> Type:
        """The same kind of time, counted in another unit."""
        if self.family == "time":
            return Type("time32" if unit in ("s", "ms") else "time64", unit=unit)
        return msgspec.structs.replace(self, unit=unit)

    @property
    def family(self) -> str:
        """Types of one family differ only in width or precision."""
        return "zoned timestamp" if self.zone else _FAMILIES.get(self.kind, self.kind)

    @property
    def is_file(self) -> bool:
        """Whether a value is stored as `{bytes, path}`, with a feature or without."""
        return self.kind in ASSET_KINDS or self in (FILE, DIGESTED_FILE)

    @property
    def children(self) -> dict[str | None, Type]:
        return {EACH: self.item} if self.item else dict(self.fields.items())

    @property
    def shell(self) -> Type:
        """A list or a struct without what it holds. Any other type is its own shell."""
        return msgspec.structs.replace(self, item=None, fields={})

    def with_children(self, children: dict[str | None, Type]) -> Type:
        if self.kind == "list":
            return msgspec.structs.replace(self, item=children[EACH])
        return msgspec.structs.replace(self, fields={str(k): v for k, v in children.items()})

    def at(self, path: FieldPath) -> Type | None:
        if not path:
            return self
        child = self.item if path[0] is EACH else self.fields.get(path[0])
        return child.at(path[1:]) if child else None

    def with_leaf(self, path: FieldPath, leaf: Type) -> Type:
        """With another type at a path. The lists and structs on the way are made if need be."""
        if not path:
            return leaf
        kind = "list" if path[0] is EACH else "struct"
        parent = self if self.kind == kind else Type(kind)
        child = parent.children.get(path[0], NULL).with_leaf(path[1:], leaf)
        return parent.with_children(parent.children | {path[0]: child})

    def leaves(self, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Type]]:
        if self.kind in ("list", "struct"):
            for step, child in self.children.items():
                yield from child.leaves((*path, step))
        else:
            yield path, self

    def walk(self, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Type]]:
        """Every field at any depth, each before those inside it."""
        for step, child in self.children.items():
            yield (*path, step), child
            yield from child.walk((*path, step))

    def files(self) -> list[tuple[FieldPath, Type]]:
        """The fields that hold files. Unlike `assets`, it includes those that have no feature."""
        return [(path, field) for path, field in self.walk() if field.is_file]

    def assets(self) -> list[tuple[FieldPath, Type]]:
        return [(path, leaf) for path, leaf in self.leaves() if leaf.kind in ASSET_KINDS]


NULL, STRING, JSON = Type("null"), Type("string"), Type("json")
LIST, STRUCT = Type("list"), Type("struct")
"""Shells, with no children yet."""
FILE = Type("struct", fields={"bytes": Type("bytes"), "path": STRING})
"""How an asset is stored."""
CELL = Type("cell")
"""The text of a CSV or spreadsheet cell, whose type is not settled yet."""
MIXED = Type("mixed")
"""Values that no Arrow type holds exactly as they are. Each is packed as MessagePack."""
DIGEST = Type("digest")
"""Stands in for a file's bytes where only their digest is known."""
DIGESTED_FILE = Type("struct", fields={"bytes": DIGEST, "path": STRING})


def is_embedded_file(value: Any) -> bool:
    """Whether a value read from a shard is an asset, with its bytes."""
    is_file = type(value) is dict and value.keys() == FILE.fields.keys()
    return is_file and isinstance(value["bytes"], bytes)


def leaves_of(fields: Iterable[tuple[FieldPath, Type]]) -> dict[FieldPath, Type]:
    return {path: leaf for top, type_ in fields for path, leaf in type_.leaves(top)}


def as_published(type_: Type) -> Type:
    """A text asset is a path until it is read, and a string from then on."""
    if type_.kind == "text":
        return STRING
    children = {name: as_published(child) for name, child in type_.children.items()}
    return type_.with_children(children) if children else type_
