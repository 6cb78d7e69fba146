"""Reading a config. Nothing here touches the data or the network."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..model.phrases import nearest
from ..model.questions import QUESTIONS
from ..storage.urls import is_url
from .document import Section
from .model import CONFIG_KEYS, SUBSET_KEYS, SUBSET_SLOT, Config, Subset, is_subset_name
from .subset import read_subset

CONFIG_NAME = "shardship.yaml"
GENERATED_CARD_KEYS = ("configs", "dataset_info", "shardship")
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)


def load_config(given: str | os.PathLike[str], overrides: Mapping[str, Any] = {}) -> Config:
    """Read a config file, or the one in a folder."""
    path = Path(given, CONFIG_NAME) if os.path.isdir(given) else Path(given)
    return _config(Path(os.path.abspath(path)), Section.read(path), Section(None, overrides))


def config_from(settings: Mapping[str, Any], overrides: Mapping[str, Any] = {}) -> Config:
    """The config that a file with these settings would be, in the current folder."""
    return _config(Path.cwd() / CONFIG_NAME, Section(None, settings), Section(None, overrides))


def _config(path: Path, top: Section, overrides: Section) -> Config:
    def folder(key: str) -> Path:
        """Where the key's relative paths start."""
        return Path.cwd() if key in overrides else path.parent

    top.allow_only(CONFIG_KEYS)
    settings = overrides.over(top, CONFIG_KEYS)
    repo, out = top.get("repo", str), top.get("out", str)
    if repo and out:
        raise top.error("out", "`repo` is set too. Keep one of them")
    root, files = settings.get("root", str), settings.names("files")
    card, body = _card(settings.section("card"), folder("card"))
    subsets, each_subset = _subsets(top, overrides)
    settings.check_encoding("zip_encoding")
    accept = _accepted(top) | _accepted(overrides)
    informed = partial(replace, accept=tuple(sorted(accept)), listed_files=files)
    default = settings.get("default_subset", str)
    if default is not None and default not in subsets and not each_subset:
        complaint = f"there is no subset {default!r}. {nearest(default, subsets)}"
        raise settings.error("default_subset", complaint)
    return settings.struct(
        Config,
        path=path,
        root=locate(root or ".", folder("root")),
        root_is_named=bool(root),
        allow_roots=tuple(locate(p, folder("allow_roots")) for p in settings.names("allow_roots")),
        repo=repo,
        out=Path(locate(out, path.parent)) if out else None,
        accept=accept,
        card=card,
        card_body=body,
        files=files if "files" in settings else None,
        subsets={name: informed(subset) for name, subset in subsets.items()},
        each_subset=each_subset and informed(each_subset),
        default_subset=default,
    )


def locate(path: str, start: Path) -> str:
    return path if is_url(path) else os.path.abspath(start / os.path.expanduser(path))


def _accepted(section: Section) -> frozenset[str]:
    for name in (names := section.names("accept")):
        if name not in QUESTIONS:
            complaint = f"there is no question {name!r}. {nearest(name, QUESTIONS)}"
            raise section.error("accept", complaint)
    return frozenset(names)


def _card(section: Section, folder: Path) -> tuple[dict[str, Any], str | None]:
    for key in GENERATED_CARD_KEYS:
        if key in section:
            raise section.error(key, "shardship writes this part of the card. Remove it here")
    metadata = {key: section.get(key, Any) for key in section if key != "body"}
    if not (name := section.get("body", str)):
        return metadata, None
    try:
        body = (folder / name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise section.error("body", f"name a UTF-8 file beside the config: {error}") from None
    if not (match := _FRONT_MATTER.match(body)):
        return metadata, body
    front = Section.parse(name, match[1])
    # A README from a published dataset has the generated keys too, which each release writes anew.
    stated = {key: front.get(key, Any) for key in front if key not in GENERATED_CARD_KEYS}
    return stated | metadata, body[match.end() :]


def _subsets(top: Section, overrides: Section) -> tuple[dict[str, Subset], Subset | None]:
    """The subsets by name. If a column or the manifests' paths name them, their shared settings."""
    naming = overrides if "name" in overrides or "subsets" in overrides else top
    if "subsets" in naming or "subsets" in top:
        if "name" in naming:
            raise naming.error("name", "the keys of `subsets` are the names. Remove `name`")
        return _listed_subsets(naming, top, overrides), None
    subset = read_subset("default", [overrides, top])
    if naming.is_section("name"):
        if not (column := naming.section("name", ["column"]).get("column", str)):
            raise naming.error("name", "write a name, or `{column: NAME}`")
        if subset.has_slot(SUBSET_SLOT):
            complaint = f"{SUBSET_SLOT} in `manifest` names them too. Keep one of them"
            raise naming.error("name", complaint)
        return {}, replace(subset, name_column=column)
    if "name" not in naming and subset.has_slot(SUBSET_SLOT):
        return {}, subset
    name = naming.parsed("name", str, lambda name: _subset_name(name or "default"))
    return {name: replace(subset, name=name, name_is_implied="name" not in naming)}, None


def _listed_subsets(naming: Section, top: Section, overrides: Section) -> dict[str, Subset]:
    listed, subsets, folded = naming.section("subsets"), dict[str, Subset](), set[str]()
    for name in listed:
        with listed.about(name):
            _subset_name(name)
        if name.casefold() in folded:
            raise listed.error(name, "differs from another subset only in case. Rename it")
        folded.add(name.casefold())
        own = listed.section(name, SUBSET_KEYS)
        # Keywords override a file's subsets, but are only the defaults of their own.
        layers = [own, overrides, top] if naming is overrides else [overrides, own, top]
        subsets[name] = read_subset(name, layers)
    if not subsets:
        raise naming.error("subsets", "name at least one subset")
    return subsets


def _subset_name(name: str) -> str:
    if not is_subset_name(name):
        raise ValueError(
            f"{name!r} cannot name a subset. Use letters, digits, '-', '_' and '.', and not 'data'"
        )
    return name
