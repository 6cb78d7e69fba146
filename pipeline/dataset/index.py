"""The published index of a subset: its shards, and where each one's fingerprints are."""

from __future__ import annotations

import hashlib
from itertools import zip_longest
from typing import Any

import msgspec
from msgspec import Struct

from ..errors import TargetError
from ..model import naming
from ..model.fields import field_label
from ..model.shards import Blob, Identity
from ..schema.features import from_card

FORMAT = 3

PackRange = tuple[str, int, int]
"""A pack's path, and the start and stop of a range in it."""


class IndexedShard(Struct, omit_defaults=True):
    """A shard's entry. Another tool's shard has no ids, and like format 1's no fingerprints."""

    path: str
    size: int
    sha256: str
    rows: int
    num_bytes: int
    plan: str = ""
    content: str = ""
    filled: dict[str, int] = {}
    labels: dict[str, list[int]] = {}
    keys: PackRange | None = None
    digests: PackRange | None = None
    linked: list[str] = []  # the fields that have links
    address: str = ""  # what those start with
    appended: bool = False  # a patch added its rows, so a later one may merge it with others
    checksum: str = ""  # of all 64 bits of its cells' digests, in hex

    @property
    def blob(self) -> Blob:
        return Blob(self.size, self.sha256)


class IndexedSplit(Struct, omit_defaults=True):
    identity: Identity
    derived: bool
    shards: list[IndexedShard]
    packs: dict[str, Blob]
    patches: int = 0  # since the last whole upload
    batches: list[str] = []  # the ids of the batches among those
    shard_size: int = 0  # the config's, unless that was the default
    patched_rows: str = ""  # the pack that lists the rows which those changed or removed
    edited: list[str] = []  # the columns that an edit has made, changed or dropped since
    untracked: bool = False  # some patches left no record of their rows, as in format 2

    def files(self) -> dict[str, Blob]:
        return {shard.path: shard.blob for shard in self.shards} | self.packs


class Remembered(Struct, frozen=True, omit_defaults=True):
    """What holds for every later run that does not state otherwise."""

    settings: dict[str, Any] = {}  # `assets`, `columns` and `expect`, as a config spells them
    safeguards: tuple[str, ...] = ()  # the settings that were in force, but cannot be stored
    inherited: tuple[str, ...] = ()  # those of them that it has only as a copy of another dataset
    key_is_guessed: bool = False  # nobody has stated the key, so it may be a mere row number
    named_by: str = ""  # the column whose value names this subset
    credits: tuple[tuple[str, str], ...] = ()  # what the source says of its makers and licences
    shared_by: tuple[str, ...] = ()  # the columns whose values picked the shares of keyless rows


class Index(Struct, omit_defaults=True):
    format: int
    features: list[dict[str, Any]]
    splits: dict[str, IndexedSplit]
    remembered: Remembered = Remembered()
    writers: dict[str, int] = {}  # for each, the position up to which its journal is published


class _Version(Struct):
    format: int


def class_counts(index: Index | None) -> dict[str, dict[str, dict[str, int]]]:
    """By field, split and class. A split is left out if one of its shards has no counts."""
    counts: dict[str, dict[str, dict[str, int]]] = {}
    if not index or not (schema := from_card(index.features)):
        return counts
    for path, leaf in schema.leaves():
        label = field_label(path)
        for name, split in index.splits.items():
            if leaf.names and all(label in shard.labels for shard in split.shards):
                # A shard that is older than a class has no count for it.
                each = [[0] * len(leaf.names), *(shard.labels[label] for shard in split.shards)]
                totals = map(sum, zip_longest(*each, fillvalue=0))
                counts.setdefault(label, {})[name] = dict(zip(leaf.names, totals, strict=False))
    return counts


def blob_of(content: bytes) -> Blob:
    return Blob(len(content), hashlib.sha256(content).hexdigest())


def encode_index(index: Index) -> bytes:
    """The index as JSON, with a line for each shard. No string holds the bare quote used here."""
    return msgspec.json.encode(index).replace(b'{"path":', b'\n{"path":') + b"\n"


def decode_index(subset: str, path: str, content: bytes) -> Index | None:
    """The index, or None if it is damaged. The shards can then say all that it did."""
    try:
        version = msgspec.json.decode(content, type=_Version).format
        if version > FORMAT:
            raise TargetError(
                f"{path} has format {version}, and this shardship knows only up to {FORMAT}. "
                "A newer version published it: upgrade shardship."
            )
        if path != naming.index_path(subset, blob_of(content).sha256):
            return None
        index = msgspec.json.decode(content, type=Index)
    except msgspec.DecodeError:
        return None
    for split in index.splits.values():
        split.untracked |= version < 3 and split.patches > 0
    return index
