"""Which files `datasets` loads for a card's entry, worked out without importing it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from ..model.naming import parse_shard_path
from ..model.splits import split_mentioned
from .card import unreadable_card
from .patterns import is_visible

_NUMBERED = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.\w+")


def tables_among(files: Iterable[str]) -> list[str]:
    """The files that someone may well be loading, although no card lists them."""
    endings = (".parquet", ".arrow", ".csv", ".tsv", ".json", ".jsonl")
    tables = (path for path in files if path.removesuffix(".gz").endswith(endings))
    return [path for path in tables if is_visible(path) and not parse_shard_path(path)]


def is_numbered_shard(path: str) -> bool:
    """Whether the file is named as `push_to_hub` names the shards of the default subset."""
    return bool(_NUMBERED.fullmatch(path))


def implied_splits(files: Iterable[str]) -> dict[str, list[str]]:
    """The splits that `datasets` finds by file names, when the card does not list them."""
    visible = sorted(path for path in files if is_visible(path) and not parse_shard_path(path))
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
