"""How a subset should stand after a release: as it was built, pruned, or as it once was."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..dataset.index import FORMAT, Index, IndexedSplit, blob_of, encode_index, index_split
from ..dataset.published import Published
from ..errors import TargetError
from ..model import naming
from ..model.schema import to_card
from ..model.shards import Blob, BuiltSubset
from ..targets.target import Addition


@dataclass
class Wanted:
    splits: dict[str, list[str]]  # those that the release speaks for; an empty list removes one
    info: dict[str, Any] | None = None  # the card's `dataset_info` entry
    index_path: str | None = None
    files: dict[str, Addition] = field(default_factory=dict)  # all that must be there
    kept: set[str] = field(default_factory=set)  # index files to leave as they are


def as_built(published: Published, built: BuiltSubset, prune: bool) -> Wanted:
    name, features = built.name, to_card(built.schema)["struct"]
    indexed = published.indexed_splits(name)
    wanted = Wanted({split: [] for split in [*built.splits, *(indexed if prune else ())]})
    kept = [split for split in published.splits(name) if split not in wanted.splits]
    splits = {split: indexed[split] for split in kept if split in indexed}
    wanted.kept = {pack for split in splits.values() for pack in split.packs}
    known = {pack: blob for split in indexed.values() for pack, blob in split.packs.items()}
    spread = sum(map(len, built.splits.values())) > naming.FLAT_SHARDS
    for split, shards in built.splits.items():
        if shards:
            wanted.splits[split] = [
                naming.shard_path(name, split, ordinal, shard.content.id, spread)
                for ordinal, shard in enumerate(shards)
            ]
            splits[split], files = index_split(built, split, wanted.splits[split], known)
            wanted.files |= files
    content = encode_index(Index(FORMAT, features, dict(sorted(splits.items()))))
    wanted.index_path = naming.index_path(name, blob_of(content).sha256)
    wanted.files[wanted.index_path] = Addition(blob_of(content), lambda: content)
    wanted.info = _info(published, name, wanted, splits) | {"features": features}
    return wanted


def split_order(before: Collection[str], wanted: dict[str, list[str]]) -> list[str]:
    """The splits that remain: others' first, as they were, then ours in the config's order."""
    return [s for s in before if s not in wanted] + [s for s, paths in wanted.items() if paths]


def _info(
    published: Published, name: str, wanted: Wanted, indexed: dict[str, IndexedSplit]
) -> dict[str, Any]:
    old = published.infos.get(name, {})
    info = {"config_name": name, "features": old.get("features")} | old
    counts = {split.get("name"): split for split in old.get("splits") or ()}
    for split, entry in indexed.items():
        counts[split] = {
            "name": split,
            "num_bytes": sum(shard.num_bytes for shard in entry.shards),
            "num_examples": sum(shard.rows for shard in entry.shards),
        }
    names = split_order(published.splits(name), wanted.splits)
    if not all(split in counts for split in names):
        # `datasets` refuses a list of splits with one missing, but does not need the list.
        return {
            k: v for k, v in info.items() if k not in ("splits", "download_size", "dataset_size")
        }
    sizes = {path: file.size for path, file in published.files.items()}
    sizes |= {path: addition.blob.size for path, addition in wanted.files.items()}
    paths = published.splits(name) | wanted.splits
    return info | {
        "splits": [counts[split] for split in names],
        "download_size": sum(sizes.get(path, 0) for split in names for path in paths[split]),
        "dataset_size": sum(counts[split].get("num_bytes") or 0 for split in names),
    }


def pruned(published: Published, name: str) -> Wanted:
    """Without the splits that shardship published."""
    wanted = Wanted({split: [] for split in published.indexed_splits(name)})
    if split_order(published.splits(name), wanted.splits) and name in published.infos:
        wanted.info = _info(published, name, wanted, {})
    return wanted


def as_it_was(published: Published, earlier: Published, name: str) -> Wanted:
    splits = {
        split: list[str]() for split in published.splits(name) if split not in earlier.splits(name)
    }
    wanted = Wanted(splits | earlier.splits(name), earlier.infos.get(name))
    paths = [path for each in earlier.splits(name).values() for path in each]
    if index := earlier.index(name):
        wanted.index_path = earlier.index_paths[name]
        paths += [wanted.index_path, *(p for split in index.splits.values() for p in split.packs)]
    for path in paths:
        if not (file := earlier.files.get(path)):
            raise TargetError(f"That release is not whole: it lacks {path}. Choose another.")
        if file.sha256:
            wanted.files[path] = Addition(Blob(file.size, file.sha256.get()))
        elif published.files.get(path) == file:
            wanted.kept.add(path)
        else:
            wanted.files[path] = Addition(blob_of(earlier.read(path)), partial(earlier.read, path))
    return wanted
