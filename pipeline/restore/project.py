"""The manifests and the config of a pulled folder, with which an upload changes nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from .. import system
from ..config.load import CONFIG_NAME
from ..config.model import is_split_name, is_subset_name
from ..config.subset import FEATURE_SETTINGS
from ..config.types import spell_type
from ..config.writing import yaml_lines
from ..dataset.published import Published
from ..model.batches import row_count
from ..model.digests import hash_texts
from ..model.fields import field_label, parse_field
from ..model.keys import row_keys
from ..model.schema import MEDIA_KINDS, STRING, Type
from ..model.shards import Identity
from ..work import checkpoints
from ..work.durable import partial_path, sha256_of
from .files import FileWriter
from .manifests import ENDINGS, write_json_lines, write_parquet
from .shards import PulledShard

_HEADER = "# Written by `shardship pull`."

Pulled = dict[str, dict[str, list[PulledShard]]]
"""By subset and split."""


def manifest_name(subset: str, split: str, ending: str) -> str:
    return f"{split}.{ending}" if subset == "default" else f"{subset}-{split}.{ending}"


def own_paths(published: Published) -> list[str]:
    splits = [(name, split) for name in published.configs for split in published.splits(name)]
    return [CONFIG_NAME, *(manifest_name(*each, ending) for each in splits for ending in ENDINGS)]


class _InTheWay(Exception):
    """Why the rows and the config cannot be written."""


class Project:
    def __init__(self, published: Published, files: FileWriter, checkpoint: Path) -> None:
        """`checkpoint` keeps the hashes of what was written, so that an edit can be told."""
        self._published, self._checkpoint = published, checkpoint
        self._folder, self._scratch = files.folder, files.scratch
        self._drafts: dict[str, Path] = {}
        self.notices: list[str] = []
        self.changed = False

    def write(self, pulled: Pulled) -> str | None:
        """Returns the config's path, unless something stands in the way."""
        try:
            return self._write(pulled)
        except _InTheWay as reason:
            self.notices.append(f"{reason}, so only the files were restored, and not the rows.")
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
        text = "\n".join(self._config_lines(subsets)) + "\n"
        self._draft(CONFIG_NAME).write_bytes(text.encode())
        hashes = {name: sha256_of(draft) for name, draft in self._drafts.items()}
        found = {name: _hash_of(self._folder / name) for name in hashes}
        differing = [name for name in reversed(hashes) if found[name] != hashes[name]]
        if not is_ours and (taken := [name for name in differing if found[name]]):
            raise _InTheWay(f"the folder has a {taken[0]} of its own")
        earlier = checkpoints.load(self._checkpoint, "", dict[str, str]) or {}
        for name in differing:  # the config first, since it marks the others as ours
            if found[name] in (None, earlier.get(name)) or self._set_aside(name, earlier, hashes):
                system.replace(self._drafts[name], self._folder / name)
                self.changed = True
        with checkpoints.writing(self._checkpoint, "") as writer:
            writer.seal(earlier | hashes)
        return str(config)

    def _set_aside(self, name: str, earlier: dict[str, str], hashes: dict[str, str]) -> bool:
        """Make room for a file that has been edited. An edited config stays where it is."""
        if name == CONFIG_NAME:
            if earlier.get(name) != hashes[name]:
                self.notices.append(f"{name} was edited, so it stays. It may be out of date.")
            return False
        names = (f"{name}.{number}.bak" for number in count(1))
        aside = next(each for each in names if not os.path.lexists(self._folder / each))
        system.replace(self._folder / name, self._folder / aside)
        self.notices.append(f"{name} had other content, which is now in {aside}.")
        return True

    def _draft(self, name: str) -> Path:
        return self._drafts.setdefault(name, partial_path(self._scratch))

    def _subset(self, name: str, splits: dict[str, list[PulledShard]]) -> dict[str, Any]:
        """Writes its manifests, and returns its settings."""
        shards = list(chain(*splits.values()))
        fields = {k: v for shard in shards for k, v in shard.summary.type.fields.items()}
        type_ = Type("struct", fields=fields)
        files = dict(type_.files())
        for path in files:
            type_ = type_.with_leaf(path, STRING)
        is_json = all(shard.summary.fits_json for shard in shards)
        ending = "jsonl" if is_json else "parquet"
        manifests = {split: manifest_name(name, split, ending) for split in splits}
        for split, manifest in manifests.items():
            rows = (columns for shard in splits[split] for columns in shard.rows())
            with self._draft(manifest).open("wb") as file:
                if is_json:
                    write_json_lines(file, rows)
                else:
                    write_parquet(file, rows, type_)
        indexed = next(iter(self._published.indexed_splits(name).values()), None)
        identity = indexed.identity if indexed else Identity("content")
        settings: dict[str, Any] = {"manifest": manifests}
        if identity.by == "key":
            settings["key"] = list(identity.fields)
            if any(_has_repeated_key(each, identity) for each in splits.values()):
                settings["unique_key"] = False
        if indexed and indexed.shard_size:
            settings["shard_size"] = indexed.shard_size
        # Without a key, the first asset field is the one that identifies a row.
        first = parse_field(identity.fields[0]) if identity.by == "asset" else None
        order = sorted(files, key=lambda path: path != first)
        settings["assets"] = {field_label(path): _asset(files[path]) for path in order}
        self.notices += [
            f"a config cannot say all of the type that {field_label(path)} has in {name}, so an "
            "upload would change that column's feature."
            for path, file in files.items()
            if file.feature or file.options.keys() - FEATURE_SETTINGS.keys()
        ]
        spelt = {path: spell_type(leaf) for path, leaf in type_.leaves() if is_json}
        settings["columns"] = {field_label(p): s for p, s in spelt.items() if s and p not in files}
        return {key: value for key, value in settings.items() if value != {}}

    def _config_lines(self, subsets: dict[str, Any]) -> Iterator[str]:
        target = self._published.target
        yield f"{_HEADER} Edit the rows or the files, then see `shardship diff`."
        yield from yaml_lines({target.config_key: target.name})
        yield "keep_shards: true"
        yield from yaml_lines(
            subsets["default"] if [*subsets] == ["default"] else {"subsets": subsets}
        )


def _hash_of(path: Path) -> str | None:
    return sha256_of(path) if path.is_file() else "other" if os.path.lexists(path) else None


def _asset(type_: Type) -> Any:
    kind = type_.kind if type_.kind in MEDIA_KINDS else "binary"
    options = {k: v for k, v in type_.options.items() if k in FEATURE_SETTINGS}
    options |= {} if type_.decode else {"decode": False}
    return {"type": kind, **options} if options else kind


def _has_repeated_key(shards: list[PulledShard], identity: Identity) -> bool:
    runs = [np.zeros(0, np.uint64)]
    for columns in (columns for shard in shards for columns in shard.rows()):
        size = row_count(columns)
        runs.append(hash_texts(row_keys(columns, identity, size)))
    hashes = np.sort(np.concatenate(runs))
    return bool((hashes[1:] == hashes[:-1]).any())
