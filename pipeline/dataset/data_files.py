"""Which files `datasets` loads for a card's entry.

A card that lists its Parquet files needs no help from `datasets`, which is slow to import. For any
other repo, its own private rules are asked. `tests/dataset/test_data_files.py` pins that use.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable
from typing import Any

from ..model.naming import parse_shard_path
from ..storage.media import media_kind
from .card import unreadable_card
from .patterns import Listing, is_visible, literal

_NUMBERED = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.\w+")
_DOCUMENT = re.compile(r"(?i)[^.]*|.*\.(md|py|toml)|(licen[cs]e|notice|requirements)[^.]*\.txt")


def is_numbered_shard(path: str) -> bool:
    """Whether the file is named as `push_to_hub` names the shards of the default subset."""
    return bool(_NUMBERED.fullmatch(path))


def unlisted_data(files: Iterable[str], card_body: str) -> list[str]:
    """The files that may be somebody's data, in a repo whose card lists none.

    A licence, a script or a picture that the card shows is not, even if `datasets` would make rows
    of it for want of anything better. Neither are our own shards, since their index is lost.
    """
    return [
        path
        for path in files
        if is_visible(path)
        and not parse_shard_path(path)
        and not _DOCUMENT.fullmatch(posixpath.basename(path))
        and not (media_kind(path) and path in card_body)
    ]


def implied_patterns(files: Collection[str]) -> dict[str, list[str]]:
    """The splits that `datasets` finds by file names, with a pattern for each file in order."""
    if not files:
        return {}
    from datasets.data_files import _get_data_files_patterns

    listing = Listing(files)
    try:
        patterns = _get_data_files_patterns(lambda pattern: listing.matching([pattern]))
    except (FileNotFoundError, ValueError):
        return {}
    splits = {str(split): loadable(listing.matching(each)) for split, each in patterns.items()}
    return {k: [*map(literal, _of_one_format(paths))] for k, paths in splits.items() if paths}


def loadable(paths: list[str]) -> list[str]:
    """Those of the files that have an ending which `datasets` knows."""
    if all(path.endswith(".parquet") for path in paths):
        return paths
    from datasets.packaged_modules import _ALL_ALLOWED_EXTENSIONS

    return [path for path in paths if _endings(path).intersection(_ALL_ALLOWED_EXTENSIONS)]


def _of_one_format(paths: list[str]) -> list[str]:
    """The files of the format that `datasets` would choose for them all, and their metadata."""
    from datasets import packaged_modules
    from datasets.load import infer_module_for_data_files_list

    # It would open an archive to see what that holds.
    module, _ = infer_module_for_data_files_list([p for p in paths if not p.endswith(".zip")])
    if not module:
        return paths
    endings = packaged_modules._MODULE_TO_EXTENSIONS[module]
    names = packaged_modules._MODULE_TO_METADATA_FILE_NAMES[module]
    return [p for p in paths if _endings(p).intersection(endings) or posixpath.basename(p) in names]


def _endings(path: str) -> set[str]:
    return {f".{ending}" for ending in posixpath.basename(path).split(".")[1:]}


def patterns_by_split(entry: dict[str, Any], files: Collection[str]) -> dict[str, list[str]]:
    """The entry's patterns, relative to its `data_dir` as the card has them."""
    stated = entry.get("data_files")
    if not isinstance(entry.get("data_dir"), str | None):
        raise unreadable_card("`data_dir` is not text")
    if stated is None:
        prefix = posixpath.join(entry.get("data_dir") or "", "")
        inside = [path.removeprefix(prefix) for path in files if path.startswith(prefix)]
        return implied_patterns(unlisted_data(inside, "")) or {"train": ["**"]}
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
