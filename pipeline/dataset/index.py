"""The published index of a subset: its shards, and where each one's fingerprints are."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from ..errors import TargetError
from ..model import naming
from ..model.shards import Blob, BuiltSubset, Identity, Shard
from ..model.values import digest
from ..targets.target import Addition

FORMAT = 1
_SHARDS_PER_PACK = 64  # on average
_PACK_BYTES = 4_000_000


class IndexedShard(Struct):
    path: str
    plan: str
    content: str
    size: int
    sha256: str
    rows: int
    num_bytes: int
    filled: dict[str, int]
    fingerprints: tuple[str, int, int]  # a pack's path, and the start and stop of a range in it

    @property
    def blob(self) -> Blob:
        return Blob(self.size, self.sha256)


class IndexedSplit(Struct):
    identity: Identity
    derived: bool
    shards: list[IndexedShard]
    packs: dict[str, Blob]

    def files(self) -> dict[str, Blob]:
        return {shard.path: shard.blob for shard in self.shards} | self.packs


class Index(Struct):
    format: int
    features: list[dict[str, Any]]
    splits: dict[str, IndexedSplit]


class _Version(Struct):
    format: int


def blob_of(content: bytes) -> Blob:
    return Blob(len(content), hashlib.sha256(content).hexdigest())


def encode_index(index: Index) -> bytes:
    return msgspec.json.format(msgspec.json.encode(index), indent=1) + b"\n"


def decode_index(subset: str, path: str, content: bytes) -> Index | None:
    """None if it is damaged: the shards can say all that it did."""
    try:
        version = msgspec.json.decode(content, type=_Version).format
        if version > FORMAT:
            raise TargetError(
                f"{path} has format {version}, and this shardship knows only up to {FORMAT}. "
                "A newer version published it: upgrade shardship."
            )
        is_whole = path == naming.index_path(subset, blob_of(content).sha256)
        return msgspec.json.decode(content, type=Index) if is_whole else None
    except msgspec.DecodeError:
        return None


def _runs(shards: list[Shard]) -> Iterator[list[Shard]]:
    """Shards that share a pack. The cuts depend on content, so an edit rewrites one pack."""
    run: list[Shard] = []
    size = 0
    for shard in shards:
        run.append(shard)
        size += shard.content.fingerprints_size
        if size >= _PACK_BYTES or int(shard.content.id[:4], 16) % _SHARDS_PER_PACK == 0:
            yield run
            run, size = [], 0
    if run:
        yield run


def _pack_content(shards: list[Shard]) -> bytes:
    return b"".join(shard.fingerprints() for shard in shards)


def index_split(
    built: BuiltSubset, name: str, paths: list[str], known: dict[str, Blob]
) -> tuple[IndexedSplit, dict[str, Addition]]:
    """A split's entry in the index, and its files. `known` packs need not be joined again."""
    split, files = IndexedSplit(built.identity, built.derived, [], {}), dict[str, Addition]()
    for run in _runs(built.splits[name]):
        pack = naming.pack_path(built.name, digest([shard.content.id for shard in run]))
        split.packs[pack] = known.get(pack) or blob_of(_pack_content(run))
        files[pack] = Addition(split.packs[pack], partial(_pack_content, run))
        start = 0
        for shard in run:
            plan, content = shard.plan, shard.content
            path = paths[len(split.shards)]
            blob = shard.blob or Blob(plan.most_bytes, "")
            files[path] = Addition(blob)
            span = (pack, start, start := start + content.fingerprints_size)
            facts = (blob.size, blob.sha256, content.rows, plan.size, content.filled, span)
            split.shards.append(IndexedShard(path, plan.id, content.id, *facts))
    return split, files
