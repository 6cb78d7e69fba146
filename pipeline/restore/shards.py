"""Pulling one shard: its files go to the folder, and its rows, with paths, to a checkpoint."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from ..build.file_formats import recognise
from ..dataset.local_copy import LocalCopy
from ..dataset.published import Published
from ..dataset.published_rows import record_batches, shard_type
from ..errors import ShardshipError
from ..model.arrays import Column, Columns, file_parts, null_mask, struct_array, values_at
from ..model.fields import field_label
from ..model.findings import Fault, Finding, notice
from ..model.links import Link
from ..model.schema import STRING, Type
from ..model.shards import Blob
from ..model.values import digest
from ..schema.arrow import adopt_columns, stated_type
from ..work import checkpoints
from ..work.frames import pack_columns, unpack_columns
from .files import Content, FileWriter, Restored
from .manifests import can_be_asset, fits_json

_TEXT_TABLE = re.compile(r"\.(jsonl?|ndjson|[ct]sv|txt|arrow)(\.(gz|bz2|xz|zst))?$")
_ENDINGS = {
    "JPEG": "jpg",
    "MPEG audio": "mp3",
    "Matroska": "mkv",
    "SPHERE": "sph",
    "OpenEXR": "exr",
}


class PulledShard(Struct):
    """The summary of a shard's checkpoint."""

    type: Type  # with its files, which the frames have as paths
    checkpoint: str = ""
    frames: list[int] = []
    files: list[Restored] = []
    fits_json: bool = True
    notices: list[Finding] = []
    linked: set[str] = set()  # the fields whose files are not embedded

    def rows(self) -> Iterator[Columns]:
        for frame in self.frames:
            yield unpack_columns(checkpoints.read_frame(Path(self.checkpoint), frame))


Pulled = dict[str, dict[str, list[PulledShard]]]
"""By subset and split."""


class Puller:
    def __init__(self, published: Published, files: FileWriter, folder: Path) -> None:
        """`folder` is for the checkpoints."""
        self._published, self._files, self._folder = published, files, folder
        self._findings = files.findings
        self._copies: dict[str, LocalCopy] = {}

    def pull(self, subsets: list[str], advance: Callable[[str], None]) -> Pulled | None:
        """Pull every shard, and tell `advance` of each. None if anything could not be restored."""
        pulled: Pulled = {name: {} for name in subsets}
        unused = set(self._folder.glob("*"))
        for name in subsets:
            for split, paths in self._published.shard_paths(name).items():
                for path in paths:
                    if shard := self._shard(name, split, path):
                        pulled[name].setdefault(split, []).append(shard)
                        unused.discard(Path(shard.checkpoint))
                    advance(path)
        if any(finding.is_problem for finding in self._findings):
            return None
        for checkpoint in unused:
            checkpoint.unlink()
        return pulled

    def _shard(self, subset: str, split: str, shard: str) -> PulledShard | None:
        """Restore one shard, or reuse its checkpoint. None if any of it could not be restored."""
        if not (file := self._published.files.get(shard)):
            self._findings.append(
                Finding("damaged", ("the card lists it, but it is missing.",), shard)
            )
            return None
        checkpoint = self._folder / digest(subset, shard)
        inputs = digest(file.version, self._published.schema(subset) or self._leaders(subset))
        summary = checkpoints.load(checkpoint, inputs, PulledShard)
        if not summary or not self._files.still_holds(summary.files):
            with checkpoints.writing(checkpoint, inputs) as writer:
                if not (summary := self._download(subset, split, shard, writer)):
                    return None
                writer.seal(summary)
        self._findings += summary.notices
        summary.checkpoint = str(checkpoint)
        return summary

    def _leaders(self, subset: str) -> list[str]:
        """The version of each split's first file. One gives the types if the card does not."""
        firsts = (path for paths in self._published.splits(subset).values() for path in paths[:1])
        return [file.version for file in map(self._published.files.get, firsts) if file]

    def _download(
        self, subset: str, split: str, shard: str, writer: checkpoints.Writer
    ) -> PulledShard | None:
        before, first = len(self._findings), 1
        summary = PulledShard(self._published.schema(subset) or Type("struct"))
        read = self._parquet_rows if shard.endswith(".parquet") else self._loaded_rows
        try:
            for type_, batch in read(subset, split, shard):
                summary.type, columns = type_, adopt_columns(batch, type_)
                columns = self._with_paths(columns, subset, shard, first, summary)
                summary.frames.append(writer.append(pack_columns(columns)))
                summary.fits_json &= fits_json(columns)
                first += len(batch)
        except Fault as fault:
            self._findings.append(fault.at(shard, None))
        return None if any(each.is_problem for each in self._findings[before:]) else summary

    def _parquet_rows(self, subset: str, split: str, shard: str) -> Iterator[tuple[Type, Any]]:
        with self._published.download(shard) as (file, blob):
            self._check(shard, blob)
            try:
                parquet = pq.ParquetFile(file)
                type_ = shard_type(self._published, subset, parquet)
                yield from ((type_, batch) for batch in record_batches(parquet))
            except ValueError as error:
                raise Fault("damaged", f"it does not read as Parquet ({error}).") from None

    def _loaded_rows(self, subset: str, split: str, path: str) -> Iterator[tuple[Type, Any]]:
        """Another tool's JSON Lines or CSV, with the types that its readers get."""
        if not _TEXT_TABLE.search(path):
            raise Fault("damaged", "pull reads Parquet, JSON Lines and CSV. Use `hf download`.")
        if subset not in self._copies:
            folder = self._files.scratch / f"subset-{len(self._copies)}"
            self._copies[subset] = LocalCopy(self._published, subset, folder)
        with self._copies[subset].holding(path) as blob:
            self._check(path, blob)
            try:
                for table in self._copies[subset].tables(split, path):
                    type_ = self._published.schema(subset) or stated_type(table.schema)
                    yield from ((type_, batch) for batch in table.to_batches())
            except (ShardshipError, OSError):
                raise
            except Exception as error:  # whatever a reader would be shown
                raise Fault("damaged", f"`load_dataset` fails on it: {error}") from None

    def _check(self, shard: str, blob: Blob) -> None:
        if not self._published.holds(shard, blob):
            raise Fault("damaged", "the download is not what the target lists.")

    def _with_paths(
        self, columns: Columns, subset: str, shard: str, first: int, summary: PulledShard
    ) -> Columns:
        for field, type_ in summary.type.files():
            name, label = str(field[0]), field_label(field)
            files, owners = values_at(columns, field)
            paths, turn, rows = [], 0, (owners + first).tolist()
            for at, (content, path) in enumerate(zip(*file_parts(files.array), strict=True)):
                turn = turn + 1 if at and rows[at - 1] == rows[at] else 0
                place = _Place(subset, shard, rows[at], label, turn)
                paths.append(self._restored(content.as_py(), path.as_py(), place, summary))
            leaf = Column(pa.array(paths, pa.string()), STRING)
            if not can_be_asset(type_):
                parts = {"bytes": pa.nulls(len(paths), pa.binary()), "path": leaf.array}
                leaf = Column(struct_array(parts, null_mask(leaf.array), len(paths)), type_)
            columns[name] = columns[name].replace(field[1:], leaf)
        return columns

    def _restored(self, content: Any, path: Any, place: _Place, summary: PulledShard) -> Any:
        """The path that the rows are to have for a file."""
        where = place.shard, place.row
        link = Link.parse(path) if content is None else None
        if content is None and not link:
            if path and not summary.notices:
                text = f"the shard holds only the path {path!r}, and not the file."
                summary.notices.append(notice(text, *where))
            return path
        try:
            if link:
                summary.linked.add(place.field)
                path, whole = link.path, self._linked_content(place.subset, link)
            else:
                whole = Content.of(content)
            if path:
                restored = self._files.restore(path, whole)
            else:
                head = content or (link and self._head(place.subset, link)) or b""
                restored = self._files.restore_unnamed(place.name(head), whole)
        except Fault as fault:
            self._findings.append(fault.at(*where))
            return None
        summary.files.append(restored)
        return restored.path

    def _linked_content(self, subset: str, link: Link) -> Content:
        """It is read from this release, wherever the link's address leads."""
        if (path := link.stored_path(subset)) not in self._published.snapshot.linked.get():
            raise Fault("damaged", f"a row links to {path}, which is missing.")

        def write(file: BinaryIO) -> None:
            if self._published.copy(path, file) != link.blob:
                raise Fault("damaged", f"{path} is not what its name says.")

        return Content(link.digest, write)

    def _head(self, subset: str, link: Link) -> bytes:
        with self._published.open_link(subset, link) as file:
            return file.read(4096)


class _Place(Struct):
    subset: str
    shard: str
    row: int
    field: str
    turn: int  # among the row's files in that field

    def name(self, content: bytes) -> str:
        """A name for a file that has none. No other place gives the same."""
        kind = recognise(memoryview(content))
        ending = _ENDINGS.get(kind.name, kind.name.lower()) if kind and kind.kinds else "bin"
        words = "-".join(re.findall(r"\w+", self.field))[:40]
        folder = f"{words}-{digest(self.shard, self.field)[:10]}"
        turn = f"-{self.turn}" if self.turn else ""
        return f"{folder}/{self.row:06d}{turn}.{ending}"
