"""A subset's schema, and its spellings for Arrow, `datasets` and the card.

Only `to_arrow` needs pyarrow, so a run that builds nothing never imports it.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from .fields import EACH, FieldPath

MEDIA_KINDS = ("image", "audio", "video", "pdf")
ASSET_KINDS = (*MEDIA_KINDS, "binary", "text")
INTEGER_RANGES = {f"int{n}": range(-(2 ** (n - 1)), 2 ** (n - 1)) for n in (8, 16, 32, 64)} | {
    f"uint{n}": range(2**n) for n in (8, 16, 32, 64)
}
# An inlined file, an integer too large for 64 bits, and bytes that were never a file.
_DTYPES = {"text": "string", "digits": "string", "bytes": "binary"}


class Type(msgspec.Struct, frozen=True, omit_defaults=True):
    """`kind` is list, struct, json, class_label, an asset kind, a dtype or a key of _DTYPES."""

    kind: str
    item: Type | None = None
    fields: dict[str, Type] = {}
    names: tuple[str, ...] = ()
    decode: bool = True

    def leaves(self, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Type]]:
        if self.item:
            yield from self.item.leaves((*path, EACH))
        elif self.kind == "struct":
            for name, field in self.fields.items():
                yield from field.leaves((*path, name))
        else:
            yield path, self

    def assets(self) -> list[tuple[FieldPath, Type]]:
        return [(path, leaf) for path, leaf in self.leaves() if leaf.kind in ASSET_KINDS]


_FILE = Type("struct", fields={"bytes": Type("bytes"), "path": Type("string")})


def is_embedded_file(value: Any) -> bool:
    """Whether a value read from a shard is an asset, with its bytes."""
    is_file = type(value) is dict and value.keys() == _FILE.fields.keys()
    return is_file and isinstance(value["bytes"], bytes)


def to_feature(type_: Type) -> dict[str, Any]:
    """As `datasets.Features.to_dict` writes it."""
    kind = type_.kind
    if type_.item:
        return {"feature": to_feature(type_.item), "_type": "List"}
    if kind == "struct":
        return {name: to_feature(field) for name, field in type_.fields.items()}
    if kind == "binary":
        return to_feature(_FILE)
    if kind == "class_label":
        return {"names": list(type_.names), "_type": "ClassLabel"}
    if kind in MEDIA_KINDS or kind == "json":
        return ({} if type_.decode else {"decode": False}) | {"_type": kind.title()}
    return {"dtype": _DTYPES.get(kind, kind), "_type": "Value"}


def to_card(type_: Type) -> dict[str, Any]:
    """As a dataset card's `dataset_info` writes it."""
    kind = type_.kind
    if type_.item:
        item = to_card(type_.item)
        return {"list": item.get("dtype") or item.get("struct") or item}
    if kind == "struct":
        return {"struct": [{"name": name} | to_card(field) for name, field in type_.fields.items()]}
    if kind == "binary":
        return to_card(_FILE)
    if kind == "class_label":
        return {"dtype": {kind: {"names": {str(n): name for n, name in enumerate(type_.names)}}}}
    return {"dtype": _DTYPES.get(kind, kind) if type_.decode else {kind: {"decode": False}}}


def card_label(entry: Any) -> str:
    """A short spelling, for people, of one feature from any dataset card."""
    if isinstance(entry, list):
        return "{" + ", ".join(f"{each.get('name')}: {card_label(each)}" for each in entry) + "}"
    if not isinstance(entry, dict):
        return str(entry)
    inner: Any
    key, inner = next(((k, v) for k, v in entry.items() if k != "name"), ("", {}))
    if key in ("list", "large_list", "sequence"):
        return f"list[{card_label(inner)}]"
    if key == "class_label":
        return f"class_label({len(inner.get('names', ()))})"
    if key in ("dtype", "struct"):
        return card_label(inner)
    return f"{key} (not decoded)" if inner == {"decode": False} else key


def to_arrow(type_: Type) -> Any:
    import pyarrow as pa

    kind = type_.kind
    if type_.item:
        return pa.list_(to_arrow(type_.item))
    if kind == "struct":
        return pa.struct({name: to_arrow(field) for name, field in type_.fields.items()})
    if kind == "binary" or kind in MEDIA_KINDS:
        return to_arrow(_FILE)
    if kind == "json":
        return pa.json_()
    if kind.startswith("decimal128("):
        return pa.decimal128(*map(int, kind[11:-1].split(",")))
    if ", tz=" in kind:
        return pa.timestamp(*kind[10:-1].split(", tz="))
    return pa.type_for_alias("int64" if kind == "class_label" else _DTYPES.get(kind, kind))


def to_arrow_schema(schema: Type) -> Any:
    import pyarrow as pa

    features = json.dumps({"info": {"features": to_feature(schema)}})
    return pa.schema(to_arrow(schema), metadata={"huggingface": features})
