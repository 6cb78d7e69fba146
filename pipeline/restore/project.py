"""The manifests and the config of a pulled folder, with which an upload changes nothing."""

from __future__ import annotations

import os
import shutil
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from ..changes.memory import kept_settings
from ..config.document import yaml_lines
from ..config.load import CONFIG_NAME, GENERATED_CARD_KEYS
from ..config.model import is_split_name, is_subset_name
from ..config.subset import FEATURE_SETTINGS
from ..config.types import spell_type
from ..dataset.card_body import own_text_digest
from ..dataset.companions import listed_files
from ..dataset.published import Published
from ..model.batches import row_count
from ..model.digests import hash_texts, repeats
from ..model.fields import field_label, parse_field
from ..model.findings import Fault, notice
from ..model.keys import row_keys
from ..model.schema import MEDIA_KINDS, STRING, Type
from ..model.shards import Identity
from ..targets.target import CARD
from ..work.durable import partial_path
from .files import Content, FileWriter, digest_of
from .manifests import ENDINGS, can_be_asset, write_json_lines, write_parquet
from .shards import Pulled, PulledShard

_HEADER = "# Written by `shardship pull`."
_FIRST_LINE = f"{_HEADER} Edit the rows or the files, then see `shardship diff`."
_SPARE_CARD = "README.pulled.md"  # for a folder that has a README of its own


def manifest_name(subset: str, split: str, ending: str) -> str:
    return f"{split}.{ending}" if subset == "default" else f"{subset}-{split}.{ending}"


def own_paths(published: Published, names: list[str]) -> list[str]:
    """The paths that are needed for other things than the rows' files."""
    splits = [(name, split) for name in published.configs for split in published.splits(name)]
    manifests = [manifest_name(*each, ending) for each in splits for ending in ENDINGS]
    return [CONFIG_NAME, CARD, _SPARE_CARD, *manifests, *listed_files(published, names)]


class _InTheWay(Exception):
    """Why the rows and the config cannot be written."""


class Project:
    def __init__(self, published: Published, files: FileWriter) -> None:
        self._published, self._files, self._folder = published, files, files.folder
        self._drafts: dict[str, Path] = {}

    def write(self, pulled: Pulled) -> str | None:
        """Returns the config's path, unless something stands in the way."""
        try:
            return self._write(pulled)
        except _InTheWay as reason:
            text = f"{reason}, so only the files were restored, and not the rows."
            self._files.findings.append(notice(text))
            return None

    def _write(self, pulled: Pulled) -> str:
        for name, splits in pulled.items():
            if not is_subset_name(name) or not all(map(is_split_name, splits)):
                raise _InTheWay(f"a config cannot name the subset {name!r} or its splits")
        config = self._folder / CONFIG_NAME
        is_ours = config.is_file() and config.read_bytes().startswith(_HEADER.encode())
        if os.path.lexists(config) and not is_ours:
            raise _InTheWay(f"the folder has a {CONFIG_NAME} of its own")
        subsets = {name: self._subset(name, splits) for name, splits in pulled.items() if splits}
        lines = [_FIRST_LINE, *yaml_lines(self._settings(subsets, list(pulled))), ""]
        self._draft(CONFIG_NAME).write_bytes("\n".join(lines).encode())
        digests = {name: int(digest_of(draft) or 0) for name, draft in self._drafts.items()}
        found = {name: digest_of(self._folder / name) for name in digests}
        taken = [name for name in digests if found[name] not in (None, digests[name])]
        if taken and not is_ours:
            raise _InTheWay(f"the folder has a {taken[0]} of its own")
        earlier = self._files.pulled.get(CONFIG_NAME)
        if CONFIG_NAME in taken and found[CONFIG_NAME] != earlier:
            if digests[CONFIG_NAME] != earlier:
                text = f"{CONFIG_NAME} was edited, so it stays. It may be out of date."
                self._files.findings.append(notice(text))
            self._files.pulled[CONFIG_NAME] = digests.pop(CONFIG_NAME)
        for name in reversed(digests):  # the config first, since it marks the others as ours
            self._files.write(name, Content(digests[name], partial(_copy, self._drafts[name])))
        return str(config)

    def _draft(self, name: str) -> Path:
        return self._drafts.setdefault(name, partial_path(self._files.scratch))

    def _card(self) -> dict[str, Any]:
        """Drafts the card, if it has more than a release would generate. Returns its settings."""
        card = self._published.card
        if card.data.keys() <= {*GENERATED_CARD_KEYS} and not own_text_digest(card.body):
            return {}
        content = card.text.encode()
        is_free = digest_of(self._folder / CARD) in (None, Content.of(content).digest)
        name = CARD if is_free or CARD in self._files.pulled else _SPARE_CARD
        self._draft(name).write_bytes(content)
        return {"card": {"body": name}}

    def _companions(self, names: list[str]) -> dict[str, Any]:
        paths = listed_files(self._published, names)
        for path in paths:
            try:
                self._files.check(path)
            except Fault as fault:
                raise _InTheWay(str(fault).rstrip(".")) from None
            self._draft(path).write_bytes(self._published.read(path))
        return {"files": paths} if paths else {}

    def _subset(self, name: str, splits: dict[str, list[PulledShard]]) -> dict[str, Any]:
        """Writes its manifests, and returns its settings."""
        shards = list(chain(*splits.values()))
        fields = {k: v for shard in shards for k, v in shard.type.fields.items()}
        type_ = Type("struct", fields=fields)
        files = {path: file for path, file in type_.files() if can_be_asset(file)}
        for path in files:
            type_ = type_.with_leaf(path, STRING)
        is_json = all(shard.fits_json for shard in shards)
        ending = "jsonl" if is_json else "parquet"
        manifests = {split: manifest_name(name, split, ending) for split in splits}
        for split, manifest in manifests.items():
            rows = (columns for shard in splits[split] for columns in shard.rows())
            with self._draft(manifest).open("wb") as file:
                if is_json:
                    write_json_lines(file, rows)
                else:
                    write_parquet(file, rows, type_)
        identity = self._published.identity(name)
        settings = {"manifest": manifests} | kept_settings(self._published, name)
        if "key" in settings and any(_has_repeated_key(each, identity) for each in splits.values()):
            settings["unique_key"] = False
        # Without a key, the first asset field is the one that identifies a row.
        first = parse_field(identity.fields[0]) if identity.by == "asset" else None
        order = sorted(files, key=lambda path: path != first)
        linked = {label for shard in shards for label in shard.linked}
        settings["assets"] = {
            field_label(path): _asset(files[path], field_label(path) in linked) for path in order
        }
        spelt = {path: spell_type(leaf) for path, leaf in type_.leaves() if is_json}
        # Parquet stores whole seconds as milliseconds, so only the config can keep that type.
        leaves = (self._published.schema(name) or type_).leaves()
        spelt |= {path: leaf.dtype for path, leaf in leaves if leaf.dtype == "timestamp[s]"}
        settings["columns"] = {field_label(p): s for p, s in spelt.items() if s and p not in files}
        # An empty setting lifts a remembered one, which would not fit the pulled manifests.
        remembered = self._published.remembered(name).settings
        return {key: value for key, value in settings.items() if value != {} or key in remembered}

    def _settings(self, subsets: dict[str, Any], names: list[str]) -> dict[str, Any]:
        target = self._published.target
        settings = {target.config_key: target.name} | self._card() | self._companions(names)
        if self._published.default_subset in subsets:
            settings["default_subset"] = self._published.default_subset
        own = subsets["default"] if [*subsets] == ["default"] else {"subsets": subsets}
        return {**settings, "keep_shards": True, **own}


def _copy(source: Path, destination: BinaryIO) -> None:
    with source.open("rb") as file:
        shutil.copyfileobj(file, destination)


def _asset(type_: Type, is_linked: bool) -> Any:
    kind = type_.kind if type_.kind in MEDIA_KINDS else "binary"
    options = {k: v for k, v in type_.options.items() if k in FEATURE_SETTINGS}
    if not type_.decode:
        options["decode"] = False
    if is_linked:
        options["embed"] = False
    return {"type": kind, **options} if options else kind


def _has_repeated_key(shards: list[PulledShard], identity: Identity) -> bool:
    batches = (columns for shard in shards for columns in shard.rows())
    runs = [hash_texts(row_keys(columns, identity, row_count(columns))) for columns in batches]
    return len(repeats(runs)) > 0
