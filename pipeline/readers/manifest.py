"""Choosing the reader for a manifest."""

from __future__ import annotations

import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, BinaryIO

from ..model.assets import File
from ..storage.finder import Finder
from .compressed import COMPRESSED_SUFFIXES, decompressed
from .delimited import read_delimited
from .json_document import read_json
from .json_lines import read_json_lines
from .reading import Chunk, Reading
from .text import TextFile

if TYPE_CHECKING:
    from ..model.batches import Batch
    from .table import Table

TABLE_SUFFIXES = (".parquet", ".arrow", ".feather")
# To reach a row, the rows before it in its group are read. Past this, one copy costs less.
_GROUP_BYTES = 512_000_000
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_TEXT_READERS: dict[str, Callable[[TextFile, Reading], Iterator[Chunk | Batch]]] = {
    ".json": read_json,
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    **dict.fromkeys((".csv", ".tsv", ".psv", ".tab", ".txt"), read_delimited),
}
_SUFFIXES = (*_TEXT_READERS, *TABLE_SUFFIXES, *_WORKBOOK_SUFFIXES)


def manifest_suffix(path: str) -> str | None:
    stem, suffix = posixpath.splitext(path.lower())
    if suffix in COMPRESSED_SUFFIXES:
        suffix = posixpath.splitext(stem)[1]
    return suffix if suffix in _SUFFIXES else None


def read_manifest(finder: Finder, file: File, reading: Reading) -> Iterator[Chunk]:
    """The rows as plain values."""
    for part in read_parts(finder, file, reading):
        yield part if isinstance(part, Chunk) else Chunk(part.rows(), part.places.lines.tolist())


def read_parts(finder: Finder, file: File, reading: Reading) -> Iterator[Chunk | Batch]:
    """The rows as the reader has them: as columns where Arrow read them, and else as values."""
    suffix = manifest_suffix(file.path) or (".csv" if reading.csv.delimiter else None)
    if suffix is None:
        raise reading.error(
            None,
            f"a manifest's name ends in one of {', '.join(_SUFFIXES)}, perhaps followed by .gz, "
            ".zst, .bz2 or .xz. For delimited text under another name, set `csv: {delimiter: …}`.",
        )
    with finder.store.open(file) as stream, ExitStack() as stack:
        content = decompressed(stream, reading)
        if suffix in _TEXT_READERS:
            parts = _TEXT_READERS[suffix](TextFile(content, reading), reading)
        else:
            if content is not stream:
                content = stack.enter_context(_seekable_copy(content))
            reader = _read_workbook if suffix in _WORKBOOK_SUFFIXES else _read_table
            parts = reader(content, reading)
        for part in parts:
            reading.position = stream.tell()
            yield part


def table_in_place(finder: Finder, file: File, reading: Reading) -> Table | None:
    """The manifest as a table, if any of its rows can be read again at little cost."""
    # Only a remote object or a member of a zip has an etag.
    if manifest_suffix(file.path) not in TABLE_SUFFIXES or file.etag:
        return None
    from .table_files import guarded_opener, open_table

    opener = guarded_opener(finder.store, file)
    if decompressed(stream := opener(), reading) is not stream:
        return None
    table = open_table(opener, file.path)
    return table if all(group.size <= _GROUP_BYTES for group in table.groups) else None


def _read_workbook(stream: BinaryIO, reading: Reading) -> Iterator[Chunk | Batch]:
    from .workbook import read_workbook

    return read_workbook(stream, reading)


def _read_table(stream: BinaryIO, reading: Reading) -> Iterator[Batch]:
    from .table_files import open_table

    table = open_table(lambda: stream, reading.manifest)
    for finding in table.notices():
        reading.report(finding)
    return table.batches()


@contextmanager
def _seekable_copy(content: BinaryIO) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(content, copy)
        copy.seek(0)
        yield copy
