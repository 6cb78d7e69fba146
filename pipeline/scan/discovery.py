"""What a folder holds, by the conventions of `imagefolder` and `audiofolder`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator

from ..model.assets import Asset
from ..model.fields import EACH
from ..model.findings import Finding, notice
from ..model.media import media_kind, suffix_of
from ..model.naming import INDEX_FOLDER
from ..model.phrases import count
from ..model.schema import Type
from ..model.values import Values, column_of, names_in
from ..readers.manifest import manifest_suffix
from ..storage.finder import Finder


def data_files(finder: Finder, folder: str) -> list[str]:
    """Every file under a folder, apart from the datasets that shardship has published there."""
    paths = finder.walk(folder)
    shard_folders = {posixpath.dirname(path) for path in paths if path.endswith(".parquet")}
    candidates = {above for each in shard_folders for above in folders_above(each)} - {folder}
    ours = tuple(f"{each}/" for each in candidates if INDEX_FOLDER in finder.store.names(each))
    return [path for path in paths if not path.startswith(ours)] if ours else paths


def folders_above(path: str) -> Iterator[str]:
    """The folders that hold a path, from the nearest up. Root itself is left out."""
    while path := posixpath.dirname(path):
        yield path


def is_metadata(path: str) -> bool:
    name = posixpath.basename(path)
    return name.lower().startswith("metadata.") and manifest_suffix(name) not in (None, ".txt")


def asset_type(paths: Iterable[str], default: str = "binary") -> Type:
    """The type that suits all of these files, or `default` if their names do not agree on one."""
    suffixes = {suffix_of(path) for path in paths}
    kinds = {media_kind(f"_{suffix}") for suffix in suffixes}
    kind = (kinds.pop() if len(kinds) == 1 else None) or default
    return Type(kind, decode=kind == "binary" or ".svg" not in suffixes)


def implied_assets(rows: list[Values], known: list[Asset]) -> list[Asset]:
    """The assets in `file_name`, `mask_file_name`, `file_names` and the like, that are new here."""
    assets, names = [], names_in(rows)
    for name in names:
        match = re.fullmatch(r"(?:(.+)_)?file_name(s?)", name)
        if not match or any(asset.field[0] == name for asset in known):
            continue
        values = list(filter(None, column_of(rows, name)))
        if match[2]:  # lists, or CSV cells that hold them
            values = re.findall(r"\w\.\w+(?=[\"'])", repr(values))
        if values:
            type_ = asset_type(value for value in values if isinstance(value, str))
            rename = (match[1] or type_.kind.replace("binary", "file")) + match[2]
            field = (name, EACH) if match[2] else (name,)
            assets.append(Asset(field, type_, None if rename in names else rename))
    return assets


def media_without_metadata(paths: list[str]) -> list[Finding]:
    covered = tuple(posixpath.join(posixpath.dirname(p), "") for p in paths if is_metadata(p))
    left = [path for path in paths if media_kind(path) and not path.startswith(covered)]
    text = f"under no metadata file, so no row: {count(len(left), 'file')} such as "
    return [notice(text + path) for path in left[:1]]
