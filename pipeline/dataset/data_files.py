"""Which files `datasets` loads for a card's entry, worked out without importing it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from ..model.naming import shard_owner
from ..model.splits import split_mentioned
from ..storage.finder import is_glob
from .card import unreadable_card

_NUMBERED = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.\w+")
_NOT_DATA = ("README.md", "config.json", "dataset_info.json", "dataset_infos.json")


def _is_visible(path: str) -> bool:
    *folders, name = path.split("/")
    hidden = name.startswith(".") or any(folder.startswith((".", "__")) for folder in folders)
    return not hidden and name not in _NOT_DATA


def tables_among(files: Iterable[str]) -> list[str]:
    """The files that someone may well be loading, although no card lists them."""
    endings = (".parquet", ".arrow", ".csv", ".tsv", ".json", ".jsonl")
    tables = (path for path in files if path.removesuffix(".gz").endswith(endings))
    return [path for path in tables if _is_visible(path) and not shard_owner(path)]


def is_numbered_shard(path: str) -> bool:
    """Named as `push_to_hub` names the shards of the default subset."""
    return bool(_NUMBERED.fullmatch(path))


def implied_splits(files: Iterable[str]) -> dict[str, list[str]]:
    """The splits that `datasets` finds by file names, when the card does not list them."""
    visible = sorted(path for path in files if _is_visible(path) and not shard_owner(path))
    rules: list[Callable[[str], str | None]] = [
        lambda path: match[1] if (match := _NUMBERED.fullmatch(path)) else None,
        lambda path: split_mentioned(posixpath.dirname(path)),
        lambda path: split_mentioned(posixpath.basename(path)),
    ]
    splits: dict[str, list[str]] = {}
    for rule in rules:  # the first that finds anything decides
        for path in visible:
            if split := rule(path):
                splits.setdefault(split, []).append(path)
        if splits:
            break
    return splits


def patterns_by_split(entry: dict[str, Any], files: Collection[str]) -> dict[str, list[str]]:
    """The entry's patterns, relative to its `data_dir` as the card has them."""
    stated = entry.get("data_files")
    if not isinstance(entry.get("data_dir"), str | None):
        raise unreadable_card("`data_dir` is not text")
    if stated is None:
        prefix = posixpath.join(entry.get("data_dir") or "", "")
        inside = [path.removeprefix(prefix) for path in files if path.startswith(prefix)]
        return implied_splits(inside) or {"train": ["**"]}
    stated = stated if isinstance(stated, list) else [stated]
    if all(isinstance(each, str) for each in stated):
        return {"train": stated}
    try:
        paths = {str(each["split"]): each["path"] for each in stated}
        return {
            split: [path] if isinstance(path, str) else [*path] for split, path in paths.items()
        }
    except (KeyError, TypeError):
        raise unreadable_card("each of `data_files` needs a `split` and a `path`") from None


def matching(entry: dict[str, Any], patterns: list[str], files: Collection[str]) -> list[str]:
    """The files that the patterns name, in order. A plain name is listed even if it is absent."""
    paths: list[str] = []
    for pattern in patterns:
        pattern = posixpath.normpath(posixpath.join(entry.get("data_dir") or "", str(pattern)))
        if not is_glob(pattern):
            paths.append(pattern)
            continue
        from fsspec.utils import glob_translate

        try:
            expression = re.compile(glob_translate(pattern))
        except ValueError as error:
            raise unreadable_card(f"{pattern!r}: {error}") from None
        hidden_too = not _is_visible(pattern)
        paths += sorted(p for p in files if expression.match(p) and (hidden_too or _is_visible(p)))
    return paths
