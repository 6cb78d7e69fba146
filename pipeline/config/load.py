"""Reading a config file. Nothing here touches the data or the network."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path
from typing import Any, Literal

from ..errors import ConfigError
from ..model.assets import Asset
from ..model.fields import FieldPath, parse_field
from ..model.phrases import nearest, parse_size
from ..model.schema import ASSET_KINDS, MEDIA_KINDS, Type
from ..storage.finder import is_url
from .document import Section
from .model import Config, CsvSettings, JsonSettings, OnError, Subset, is_split_name, is_subset_name
from .templates import template_columns
from .types import parse_type

CONFIG_NAME = "shardship.yaml"
_TOP_KEYS = ("repo", "out", "private", "root", "allow_roots", "card", "name", "subsets")
_SUBSET_KEYS = (
    *("manifest", "source", "transform", "split", "key", "unique_key", "keep", "drop", "columns"),
    *("assets", "base", "csv", "json", "shard_size", "check", "on_error", "processes"),
)
_RIVALS = {"manifest": "source", "source": "manifest", "keep": "drop", "drop": "keep"}
_GENERATED_CARD_KEYS = ("configs", "dataset_info", "shardship")


def load_config(given: str | os.PathLike[str]) -> Config:
    path = Path(given)
    if path.is_dir():
        path /= CONFIG_NAME
    top = Section.read(path)
    top.allow_only((*_TOP_KEYS, *_SUBSET_KEYS))
    path = Path(os.path.abspath(path))
    if top.get("repo", str) and top.get("out", str):
        raise top.error("out", "`repo` is set too. Keep one of them")
    out = top.get("out", str)
    card, body = _card(top.section("card"), path.parent)
    return Config(
        path=path,
        root=locate(top.get("root", str, "."), path.parent),
        allow_roots=tuple(locate(each, path.parent) for each in top.names("allow_roots")),
        repo=top.get("repo", str),
        out=Path(locate(out, path.parent)) if out else None,
        private=top.get("private", bool, True),
        card=card,
        card_body=body,
        subsets=_subsets(top),
    )


def locate(path: str, start: Path) -> str:
    return path if is_url(path) else os.path.abspath(start / os.path.expanduser(path))


def _card(section: Section, folder: Path) -> tuple[dict[str, Any], str | None]:
    for key in _GENERATED_CARD_KEYS:
        if key in section:
            raise section.error(key, "shardship writes this part of the card. Remove it here")
    metadata = {key: section.get(key, Any) for key in section if key != "body"}
    if not (name := section.get("body", str)):
        return metadata, None
    try:
        body = (folder / name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise section.error("body", f"name a UTF-8 file beside the config: {error}") from None
    if re.match(r"\s*---\s*\n", body):
        raise section.error("body", f"{name} starts with metadata. Move that under `card`")
    return metadata, body


def _subsets(top: Section) -> dict[str, Subset]:
    if "subsets" not in top:
        name = top.parsed("name", str, lambda name: _subset_name(name or "default"))
        return {name: _subset(name, top, top)}
    if "name" in top:
        raise top.error("name", "the keys of `subsets` are the names. Remove this line")
    listed, subsets = top.section("subsets"), dict[str, Subset]()
    for name in listed:
        with listed.about(name):
            _subset_name(name)
        if name.casefold() in map(str.casefold, subsets):
            raise listed.error(name, "differs from another subset only in case. Rename it")
        own = listed.section(name)
        own.allow_only(_SUBSET_KEYS)
        subsets[name] = _subset(name, own, top)
    if not subsets:
        raise top.error("subsets", "name at least one subset")
    return subsets


def _subset_name(name: str) -> str:
    if not is_subset_name(name):
        raise ValueError(
            f"{name!r} cannot name a subset. Use letters, digits, '-', '_' and '.', and not 'data'"
        )
    return name


def _split_name(name: str) -> str:
    if not is_split_name(name):
        raise ValueError(
            f"{name!r} cannot name a split. Use letters, digits and underscores, and not 'all'"
        )
    return name


def _subset(name: str, own: Section, defaults: Section) -> Subset:
    def holder(key: str) -> Section:
        return own if key in own or _RIVALS.get(key, "") in own else defaults

    def get(key: str, kind: Any, default: Any = None) -> Any:
        return holder(key).get(key, kind, default)

    for key, rival in _RIVALS.items():
        if get(key, Any) is not None and get(rival, Any) is not None:
            raise holder(key).error(key, f"`{rival}` is set too. Keep one of them")
    split, split_column = _split(holder("split"))
    with holder("drop").about("drop"):
        drop = tuple(map(parse_field, holder("drop").names("drop")))
    if any(path[-1] is None for path in drop):
        raise holder("drop").error("drop", "name the list itself, without `[]`")
    try:
        shard_size = parse_size(get("shard_size", str | int, Subset().shard_size), "size")
    except ConfigError as error:
        raise holder("shard_size").error("shard_size", str(error).partition(": ")[2]) from None
    columns, assets = holder("columns").section("columns"), holder("assets").section("assets")
    subset = Subset(
        name=name,
        manifests=_manifests(holder("manifest"), split),
        source=holder("source").parsed("source", str, _hook),
        transform=holder("transform").parsed("transform", str, _hook),
        processes=get("processes", bool, False),
        split=split,
        split_column=split_column,
        key=holder("key").names("key"),
        unique_key=get("unique_key", bool, True),
        keep=holder("keep").names("keep") or None,
        drop=drop,
        columns=tuple(_column(columns, key) for key in columns),
        assets=tuple(_asset(assets, key) for key in assets),
        base=get("base", str),
        csv=_csv(holder("csv").section("csv")),
        json=holder("json").section("json").struct(JsonSettings),
        shard_size=shard_size,
        check=get("check", Literal["quick", "full"], "quick"),
        on_error=get("on_error", OnError, "fail"),
    )
    _refuse_overlaps(subset, assets)
    return subset


def _refuse_overlaps(subset: Subset, assets: Section) -> None:
    for key, asset in zip(assets, subset.assets, strict=True):
        others = [path for path, _ in subset.columns]
        others += [other.published for other in subset.assets if other is not asset]
        for path in others:
            if any(path[: len(own)] == own[: len(path)] for own in (asset.field, asset.published)):
                raise assets.error(key, "this overlaps another entry of `assets` or `columns`")


def _hook(name: str | None) -> str | None:
    if name and not re.fullmatch(r"[^/\\:]+\.py:\w+", name):
        raise ValueError(f"write {name!r} like `hooks.py:to_row`, for a file beside the config")
    return name


def _split(section: Section) -> tuple[str, str | None]:
    if not section.is_section("split"):
        return section.parsed("split", str, lambda name: _split_name(name or "train")), None
    split = section.section("split")
    split.allow_only(["column"])
    return "train", split.get("column", str)


def _manifests(section: Section, split: str) -> dict[str, tuple[str, ...]]:
    if not section.is_section("manifest"):
        return {split: section.names("manifest")} if section.names("manifest") else {}
    splits = section.section("manifest")
    for name in splits:
        with splits.about(name):
            _split_name(name)
    return {name: splits.names(name) for name in splits}


def _csv(section: Section) -> CsvSettings:
    settings = section.struct(CsvSettings)
    with section.about("encoding"):
        codecs.lookup(settings.encoding or "utf-8")
    if settings.header is False and not settings.names:
        raise section.error("header", "a file with no header needs `names: [first, second]`")
    return settings


def _column(columns: Section, key: str) -> tuple[FieldPath, Type]:
    with columns.about(key):
        return parse_field(key), parse_type(columns.get(key, Any))


def _asset(assets: Section, key: str) -> Asset:
    with assets.about(key):
        field = parse_field(key)
    rename = template = None
    decode = True
    if assets.is_section(key):
        section = assets.section(key)
        section.allow_only(["type", "as", "path", "decode"])
        kind, rename = section.get("type", str, ""), section.get("as", str)
        template, decode = section.get("path", str), section.get("decode", bool, True)
        if template and len(field) > 1:
            raise section.error("path", "a made path needs a top-level field. Use a `transform`")
        with section.about("path"):
            template_columns(template or "")
    else:
        kind = assets.get(key, str, "")
    if kind not in ASSET_KINDS:
        raise assets.error(key, f"{kind!r} is not a type of asset. {nearest(kind, ASSET_KINDS)}")
    return Asset(field, Type(kind, decode=decode or kind not in MEDIA_KINDS), rename, template)
