"""A shard as it is planned, and as it is once built."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from .findings import Finding


class Identity(Struct, frozen=True):
    """What tells rows apart: key columns, the path in an asset field, or all of their content."""

    by: Literal["key", "asset", "content"]
    fields: tuple[str, ...] = ()


KEYLESS = Identity("content")


class Leniency(enum.Flag):
    """How a comparison's fingerprints differ from those of the index."""

    NONE = 0
    FOLDERS = enum.auto()  # `push_to_hub` keeps only a file's base name
    JSON_SPELLING = enum.auto()  # format 1 sorted the keys of a `json` value
    UPPER_BITS = enum.auto()  # the half of each digest that the index leaves out


class ShardPlan(Struct, frozen=True):
    """Which rows make a shard. Known without reading any asset."""

    id: str  # covers schema, identity, values, asset paths and sizes
    split: str
    size: int  # of its values and assets
    most_bytes: int  # of its Parquet file, as near as can be told
    groups: list[int]  # rows in each row group
    spans: list[tuple[int, int, int]]  # (one of the split's stored batches, start, stop)
    stamps: str  # covers the times and ETags of its files
    linked: tuple[str, ...] = ()  # the fields whose files are not embedded, and not in `size`
    pieces: list[ShardPlan] = []  # if a split starts with this large shard: its rows, in small ones


class Content(Struct, frozen=True):
    """What a shard holds, known once its assets have been hashed and checked."""

    id: str  # the plan's id and the assets' digests
    rows: int
    filled: dict[str, int]  # for each asset field, the rows that have a file there
    labels: dict[str, list[int]]  # for each label field, how often each class occurs
    keys_size: int  # of the two parts of its fingerprints
    digests_size: int
    dropped: list[int]  # positions in the plan of the rows that failed a check
    findings: list[Finding]
    checksum: int
    linked: list[str] = []  # the fields that have links


class Blob(Struct, frozen=True):
    """A file, as the Hub knows one."""

    size: int
    sha256: str


class Shard(Struct):
    """A planned shard after the build stage. `blob` is None if it is yet to be built."""

    plan: ShardPlan
    content: Content
    blob: Blob | None
    keys: Callable[[], bytes]
    digests: Callable[[], bytes]
    address: str = ""  # what its links start with, if it has any
