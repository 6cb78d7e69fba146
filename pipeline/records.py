"""What the stages hand to one another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pipeline import checkpoints
from pipeline.config.model import Asset
from pipeline.fields import FieldPath
from pipeline.problems import Finding
from pipeline.schema import Type
from pipeline.values import Values, pack, unpack, unpack_joined


class File(Struct, frozen=True, array_like=True, gc=False):
    """A file under root, as one probe saw it."""

    path: str
    size: int
    mtime: int = 0
    ctime: int = 0
    etag: str = ""
    location: str = ""  # where it really is, if a link or another spelling leads there


class Rows(Struct):
    """A run of scanned rows, and where each came from."""

    split: str
    base: str  # the folder that asset paths start from
    textual: bool  # the values began as cells of a CSV file or a spreadsheet
    values: list[Values]
    manifests: list[str]
    lines: list[int]

    def pick(self, members: Sequence[int]) -> Rows:
        if len(members) == len(self.lines):
            return self
        return msgspec.structs.replace(
            self,
            values=[self.values[at] for at in members],
            manifests=[self.manifests[at] for at in members],
            lines=[self.lines[at] for at in members],
        )


class Scanned(Struct):
    """The summary of the scan checkpoint."""

    digest: str
    frames: list[int]
    rows: int
    skipped: int
    splits: list[str]  # those that the config names, with rows or without
    manifests: list[str]
    settled: bool
    cell_types: dict[str, str]
    implied_columns: list[tuple[FieldPath, Type]]
    implied_assets: list[Asset]
    findings: list[Finding]


class Identity(Struct, frozen=True):
    """What tells rows apart: key columns, the path in an asset field, or all of their content."""

    by: Literal["key", "asset", "content"]
    fields: tuple[str, ...] = ()


class ResolvedRows(Struct):
    """A run of one split's rows, whose asset fields hold paths relative to root."""

    packed: bytes  # the rows, packed one by one and joined
    ends: list[int]
    row_hashes: bytes  # 64 bits a row, little-endian
    key_hashes: list[int]
    files: list[list[File]]  # for each row; empty if the subset has no assets
    places: bytes  # their manifests and lines, packed, since only a problem needs them
    skipped: int = 0  # how many of those places come before the first row

    def slice(self, start: int, stop: int) -> ResolvedRows:
        first = self.ends[start - 1] if start else 0
        return ResolvedRows(
            self.packed[first : self.ends[stop - 1]],
            [end - first for end in self.ends[start:stop]] if first else self.ends[start:stop],
            self.row_hashes[8 * start : 8 * stop],
            self.key_hashes[start:stop],
            self.files[start:stop],
            self.places,
            self.skipped + start,
        )

    def values(self) -> list[Values]:
        return unpack_joined(self.packed, len(self.ends))

    def manifests_and_lines(self) -> list[tuple[str, int]]:
        places = list(zip(*unpack(self.places), strict=True))
        return places[self.skipped : self.skipped + len(self.ends)]


_decode_resolved = msgspec.msgpack.Decoder(tuple[int, ResolvedRows]).decode


def write_resolved(writer: checkpoints.Writer, rows: ResolvedRows) -> int:
    """The values get a frame of their own, since only building needs them."""
    values_frame = writer.append(rows.packed)
    return writer.append(pack((values_frame, msgspec.structs.replace(rows, packed=b""))))


def read_resolved(checkpoint: Path, frame: int, *, with_values: bool = False) -> ResolvedRows:
    values_frame, rows = _decode_resolved(checkpoints.read_frame(checkpoint, frame))
    if with_values:
        rows.packed = checkpoints.read_frame(checkpoint, values_frame)
    return rows


class Resolved(Struct):
    """The summary of the resolve checkpoint."""

    digest: str
    schema: Type
    identity: Identity
    frames: dict[str, list[int]]  # by split
    rows: int
    skipped: int
    reusable: bool  # its rows' files are all that it depends on
    findings: list[Finding]


class ShardPlan(Struct, frozen=True):
    """Which rows make a shard. Known without reading any asset."""

    id: str  # covers schema, identity, values, asset paths and sizes
    split: str
    size: int  # of its values and assets
    most_bytes: int  # of its Parquet file, as near as can be told
    groups: list[int]  # rows in each row group
    spans: list[tuple[int, int, int]]  # (frame of the resolve checkpoint, start, stop)
    stamps: str  # covers the times and ETags of its files
    places: str  # covers the manifests and lines of its rows


class PlannedRows:
    """A shard's rows. They stream from the checkpoint here, and travel whole to a worker."""

    def __init__(self, checkpoint: Path, plan: ShardPlan) -> None:
        self._checkpoint, self._spans = checkpoint, plan.spans

    def __iter__(self) -> Iterator[ResolvedRows]:
        for frame, start, stop in self._spans:
            yield read_resolved(self._checkpoint, frame, with_values=True).slice(start, stop)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class Content(Struct, frozen=True):
    """What a shard holds, known once its assets have been hashed and checked."""

    id: str  # the plan's id and the assets' digests
    rows: int
    filled: dict[str, int]  # for each asset field, the rows that have a file there
    fingerprints_size: int
    dropped: list[int]  # positions in the plan of the rows that failed a check
    findings: list[Finding]


class Blob(Struct, frozen=True):
    """A file, as the Hub knows one."""

    size: int
    sha256: str


class Shard(Struct):
    """A planned shard after the build stage. `blob` is None if it is yet to be built."""

    plan: ShardPlan
    content: Content
    blob: Blob | None
    receipt: Path
    fingerprints_frame: int

    def fingerprints(self) -> bytes:
        return checkpoints.read_frame(self.receipt, self.fingerprints_frame)


class BuiltSubset(Struct):
    """Everything that the push stage needs to know of one subset."""

    name: str
    schema: Type
    identity: Identity
    derived: bool  # the data gave the splits' names, by a column or by folders
    splits: dict[str, list[Shard]]  # every split that the config names; some may be empty
