"""Reading the keys of one subset."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from ..model.assets import Asset, Download
from ..model.fields import FieldPath, overlap, parse_field
from ..model.phrases import nearest, parse_size
from ..model.schema import ASSET_KINDS, MEDIA_KINDS, Type
from .document import Section
from .expect import parse_expect
from .model import (
    GIVEN_FUNCTION,
    SPLIT_SLOT,
    SUBSET_KEYS,
    CsvSettings,
    Format,
    JsonSettings,
    Mode,
    Shares,
    Subset,
    is_split_name,
)
from .templates import template_columns
from .types import parse_type

_Count = Annotated[int, Meta(gt=0, lt=2**31)]
_ImageMode = Literal["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr", "HSV", "I", "I;16", "F"]
FEATURE_SETTINGS: dict[str, tuple[str, Any]] = {
    "mode": ("image", _ImageMode),
    "sampling_rate": ("audio", _Count),
    "num_channels": ("audio", _Count),
}
"""Those of an asset that pass through to its feature, each with the kind that has it."""
# Keys that cannot be set together. Setting one also hides its rivals among the defaults.
_RIVALS = {
    "manifest": ("source",),
    "format": ("source",),
    "source": ("manifest", "format"),
    "keep": ("drop",),
    "drop": ("keep",),
}
_REMEMBERED = ("key", "unique_key", "assets", "columns", "expect", "drop", "keep", "transform")
# The column that identifies a row of a format, where that is not the path of its first asset.
_FORMAT_KEYS = {"documents": "path", "librispeech": "id", "webdataset": "key"}


def _split_name(name: str) -> str:
    if not is_split_name(name):
        raise ValueError(
            f"{name!r} cannot name a split. Use letters, digits and underscores, and not 'all'"
        )
    return name


def _split_names(section: Section) -> Iterator[str]:
    for name in section:
        with section.about(name):
            yield _split_name(name)


def _merged(layers: Sequence[Section]) -> Section:
    """Each key of a subset comes from the first layer that sets it, or sets a rival of it."""
    merged = Section(None, {})
    for layer in reversed(layers):
        rivals = [rival for key in _RIVALS if key in layer for rival in _RIVALS[key]]
        merged = layer.over(merged, [k for k in SUBSET_KEYS if k in layer or k not in rivals])
    for key in _RIVALS:
        for rival in _RIVALS[key]:
            if merged.get(key, Any) is not None and merged.get(rival, Any) is not None:
                raise merged.error(key, f"`{rival}` is set too. Keep one of them")
    return merged


def read_subset(name: str, layers: Sequence[Section]) -> Subset:
    settings = _merged(layers)
    with settings.about("drop"):
        drop = tuple(map(parse_field, settings.names("drop")))
    if any(path[-1] is None for path in drop):
        raise settings.error("drop", "name the list itself, without `[]`")
    size = settings.get("shard_size", str | int, Subset().shard_size)
    columns, assets = settings.section("columns"), settings.section("assets")
    csv = settings.section("csv", CsvSettings.__struct_fields__)
    csv.check_encoding("encoding")
    split = _split(settings)
    manifests = _manifests(settings, split["split"])
    is_by_split = settings.is_section("manifest")
    listed_splits = tuple(manifests) if is_by_split else ()
    above_manifest = takewhile(lambda layer: "manifest" not in layer, layers)
    if is_by_split and any("split" in layer for layer in above_manifest):
        manifests = _one_split(manifests, settings)
    subset = settings.struct(
        Subset,
        name=name,
        manifests=manifests,
        format=settings.get("format", Format, _implied_format(manifests)),
        source=settings.parsed("source", str, _hook),
        transform=settings.parsed("transform", str, _hook),
        split_is_named=settings.get("split", Any) is not None or is_by_split,
        listed_splits=listed_splits,
        **split,
        keep=settings.names("keep") or None,
        drop=drop,
        columns=tuple(_column(columns, key) for key in columns),
        assets=tuple(_asset(assets, key) for key in assets),
        csv=csv.struct(CsvSettings),
        json=settings.section("json", JsonSettings.__struct_fields__).struct(JsonSettings),
        shard_size=parse_size(size, settings.place("shard_size")),
        mode=settings.get("mode", Mode, "replace"),
        expect=parse_expect(settings.section("expect")),
        stated={key: _as_written(settings, key) for key in _REMEMBERED if key in settings},
    )
    has_splits = len(manifests) > 1 or subset.has_slot(SPLIT_SLOT)
    if has_splits and (subset.shares or subset.split_folder):
        raise settings.error("split", "`manifest` names the splits too. Keep one of them")
    if subset.split_folder and (subset.format or subset.source):
        raise settings.error("split", "`folder` is for the rows of a manifest. Remove it")
    _refuse_overlaps(subset, assets)
    return _with_key_of_format(subset, settings.get("unique_key", bool))


def _as_written(section: Section, key: str) -> Any:
    value = section.get(key, Any)
    return bool(value) if key in ("drop", "keep", "transform") else value


def _implied_format(manifests: dict[str, tuple[str, ...]]) -> Format | None:
    paths = [path.lower() for each in manifests.values() for path in each]
    return "webdataset" if paths and all(path.endswith(".tar") for path in paths) else None


def _with_key_of_format(subset: Subset, unique_key: bool | None) -> Subset:
    """Give the subset its format's usual key, unless it has its own or drops that column."""
    column = _FORMAT_KEYS.get(subset.format or "")
    is_published = (column,) not in subset.drop and column in (subset.keep or [column])
    if not column or subset.key or subset.transform or not is_published:
        return subset
    # Some writers of WebDataset count from 0 again in each tar.
    is_unique = subset.format != "webdataset" if unique_key is None else unique_key
    return replace(subset, key=(column,), unique_key=is_unique)


def _refuse_overlaps(subset: Subset, assets: Section) -> None:
    for key, asset in zip(assets, subset.assets, strict=True):
        others = [path for path, _ in subset.columns]
        others += [other.published for other in subset.assets if other is not asset]
        for path in others:
            if any(overlap(path, own) for own in (asset.field, asset.published)):
                raise assets.error(key, "this overlaps another entry of `assets` or `columns`")


def _hook(name: str | None) -> str | None:
    if name and name != GIVEN_FUNCTION and not re.fullmatch(r"[^/\\:]+\.py:\w+", name):
        raise ValueError(f"write {name!r} like `hooks.py:to_row`, for a file beside the config")
    return name


def _split(section: Section) -> dict[str, Any]:
    """The fields of a Subset that say which split a row goes to."""
    if not section.is_section("split"):
        return {"split": section.parsed("split", str, lambda name: _split_name(name or "train"))}
    split = section.section("split", ["column", "folder", "shares", "by"])
    if len(ways := [way for way in split if way != "by"]) > 1:
        raise split.error(ways[1], f"`{ways[0]}` is set too. Keep one of them")
    if "shares" not in split:
        if "by" in split:
            raise split.error("by", "this goes with `shares: {train: 0.9, test: 0.1}`")
        column, folder = split.get("column", str), split.get("folder", str)
        return {"split": "train", "split_column": column, "split_folder": folder}
    return {"split": "train", "shares": _shares(split), "shares_by": split.names("by")}


def _shares(split: Section) -> Shares:
    listed, shares = split.section("shares"), []
    for name in _split_names(listed):
        if not 0 < (share := listed.get(name, float, 0)) <= 1:
            raise listed.error(name, "a share is a fraction above 0, such as 0.1")
        shares.append((name, share))
    if not math.isclose(total := sum(share for _, share in shares), 1, abs_tol=1e-6):
        raise split.error("shares", f"these add up to {total:g}. Make them add up to 1")
    return tuple(shares)


def _manifests(section: Section, split: str) -> dict[str, tuple[str, ...]]:
    if not section.is_section("manifest"):
        return {split: section.names("manifest")} if section.names("manifest") else {}
    splits = section.section("manifest")
    return {name: splits.names(name) for name in _split_names(splits)}


def _one_split(
    manifests: dict[str, tuple[str, ...]], section: Section
) -> dict[str, tuple[str, ...]]:
    """What is left of a `manifest` by split, when --split names one of them."""
    is_flag = section.is_given("split") and not section.is_section("split")
    if not is_flag or not (name := section.get("split", str)):
        return manifests
    if name not in manifests:
        raise section.error("split", f"`manifest` has no {name!r}. {nearest(name, manifests)}")
    return {name: manifests[name]}


def _column(columns: Section, key: str) -> tuple[FieldPath, Type]:
    with columns.about(key):
        return parse_field(key), parse_type(columns.get(key, Any))


def _asset(assets: Section, key: str) -> Asset:
    with assets.about(key):
        field = parse_field(key)
    if not assets.is_section(key):
        return Asset(field, Type(_asset_kind(assets, key, assets.get(key, str, ""))))
    known = ["type", "as", "path", "decode", "download", "location", "embed", *FEATURE_SETTINGS]
    section = assets.section(key, known)
    template = section.get("path", str)
    if template and len(field) > 1:
        raise section.error("path", "a made path needs a top-level field. Use a `transform`")
    with section.about("path"):
        template_columns(template or "")
    kind = _asset_kind(assets, key, section.get("type", str, ""))
    if kind == "text" and section.get("embed", bool) is False:
        raise section.error("embed", "a text has no path to link by. Use `type: binary`")
    options = {}
    for name, (owner, expected) in FEATURE_SETTINGS.items():
        if value := section.get(name, expected):
            if kind != owner:
                raise section.error(name, f"only {owner} has one. Remove it")
            options[name] = value
    decode = section.get("decode", bool, True) or kind not in MEDIA_KINDS
    return Asset(
        field,
        Type(kind, decode=decode, options=options),
        rename=section.get("as", str),
        template=template,
        download=section.get("download", Download, False),
        removes_location=bool(section.get("location", Literal["remove"])),
        embed=section.get("embed", bool),
    )


def _asset_kind(assets: Section, key: str, kind: str) -> str:
    if kind not in ASSET_KINDS:
        raise assets.error(key, f"{kind!r} is not a type of asset. {nearest(kind, ASSET_KINDS)}")
    return kind
