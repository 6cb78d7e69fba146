"""The names of the files that shardship publishes, and how it knows them again."""

from __future__ import annotations

import re

import xxhash

INDEX_FOLDER = ".shardship"
# Half of the Hub's limit for a folder, less a margin: a large release holds old and new together.
FLAT_SHARDS = 4500
_SHARDS_PER_SUBFOLDER = 1000

_SHARD = re.compile(r"([^/]+)/(?:[\w.]+-\d+/)?([\w.]+)-\d{5,}-([0-9a-f]{24})\.parquet")
_INDEX_FILE = re.compile(
    rf"\{INDEX_FOLDER}/([^/]+)/(index-[0-9a-f]{{24}}\.json|rows/[0-9a-f]/[0-9a-f]{{24}}\.bin)"
)


def content_id(digest: str) -> str:
    """Ends in a checksum of itself, so a file's name is proof that shardship wrote it."""
    return digest[:20] + xxhash.xxh32_hexdigest(digest[:20].encode())[:4]


def shard_path(subset: str, split: str, ordinal: int, content: str, spread: bool = False) -> str:
    folder = f"{subset}/{split}-{ordinal // _SHARDS_PER_SUBFOLDER:05d}" if spread else subset
    return f"{folder}/{split}-{ordinal:05d}-{content}.parquet"


def shard_owner(path: str) -> tuple[str, str] | None:
    """The subset and split of a shard that shardship wrote."""
    match = _SHARD.fullmatch(path)
    return (match[1], match[2]) if match and content_id(match[3]) == match[3] else None


def index_path(subset: str, sha256: str) -> str:
    return f"{INDEX_FOLDER}/{subset}/index-{sha256[:24]}.json"


def pack_path(subset: str, digest: str) -> str:
    return f"{INDEX_FOLDER}/{subset}/rows/{digest[0]}/{digest[:24]}.bin"


def retired_path(subset: str) -> str:
    return f"{INDEX_FOLDER}/{subset}/retired.json"


def index_owner(path: str) -> str | None:
    """The subset of an index or of a pack of fingerprints."""
    match = _INDEX_FILE.fullmatch(path)
    return match[1] if match else None
