"""What the stages hand to one another."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ..model.assets import Asset, File
from ..model.fields import FieldPath
from ..model.findings import Finding
from ..model.schema import Type
from ..model.shards import Identity, ShardPlan
from ..model.values import Values, pack, unpack, unpack_joined
from . import checkpoints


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


class PlannedRows:
    """A shard's rows. They stream from the checkpoint here, and travel whole to a worker."""

    def __init__(self, checkpoint: Path, plan: ShardPlan) -> None:
        self._checkpoint, self._spans = checkpoint, plan.spans

    def __iter__(self) -> Iterator[ResolvedRows]:
        for frame, start, stop in self._spans:
            yield read_resolved(self._checkpoint, frame, with_values=True).slice(start, stop)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
