"""Choosing the reader for a manifest, by the ending of its name.

The readers are imported when one is needed, so that a run with nothing to read needs no pyarrow.
"""

from __future__ import annotations

import json
import posixpath
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

import xxhash

from ..errors import TransientError
from ..model.assets import File
from ..model.values import Rows
from ..storage.finder import Finder
from ..storage.ranges import open_exact_ranges, ranges_of
from ..storage.store import Store
from .reading import BLOCK_BYTES, Reading
from .text import TextFile, compression_suffix, content_of, refuse_mismatch

if TYPE_CHECKING:
    from ..model.batches import Batch
    from .table import Table

TABLE_SUFFIXES = (".parquet", ".arrow", ".feather")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_DELIMITED_SUFFIXES = (".csv", ".tsv", ".psv", ".tab", ".txt")
_SUFFIXES = (*_JSON_SUFFIXES, *_DELIMITED_SUFFIXES, *TABLE_SUFFIXES, *_WORKBOOK_SUFFIXES)
_STILL_WRITING_NS = 60 * 10**9  # after this long, half a line is damage


def manifest_suffix(path: str) -> str | None:
    """The ending that names the format, before any that names a compression."""
    suffix = posixpath.splitext(path.lower().removesuffix(compression_suffix(path)))[1]
    return suffix if suffix in _SUFFIXES else None


def read_manifest(finder: Finder, file: File, reading: Reading) -> Iterator[Rows]:
    """The rows as plain values."""
    for part in read_parts(finder, file, reading):
        if not isinstance(part, Rows):
            part = Rows("", "", part.rows(), [file.path] * len(part), part.places.lines.tolist())
        yield part


def read_parts(finder: Finder, file: File, reading: Reading) -> Iterator[Rows | Batch]:
    """The rows as the reader has them: as columns where Arrow read them, and else as values."""
    suffix = manifest_suffix(file.path) or (".csv" if reading.csv.delimiter else None)
    if suffix is None:
        raise reading.error(
            None,
            f"a manifest's name ends in one of {', '.join(_SUFFIXES)}, perhaps followed by .gz, "
            ".zst, .bz2 or .xz. For delimited text under another name, set `csv: {delimiter: …}`.",
        )
    is_plain_and_local = not compression_suffix(file.path) and not file.etag
    may_grow = reading.may_grow and is_plain_and_local and _is_json_lines(suffix, reading)
    store = finder.store
    with _open_growing(store, file, reading) if may_grow else store.open(file) as stream:
        for part in _read(stream, suffix, reading):
            reading.position = stream.tell()
            yield part


def _read(stream: BinaryIO, suffix: str, reading: Reading) -> Iterator[Rows | Batch]:
    from .delimited import read_delimited
    from .json_document import read_json
    from .json_lines import read_json_lines
    from .records import checking_total_row
    from .table import open_table
    from .workbook import read_workbook

    if suffix in _JSON_SUFFIXES:
        reader = read_json_lines if _is_json_lines(suffix, reading) else read_json
        yield from reader(TextFile(stream, reading), reading)
    elif suffix in _DELIMITED_SUFFIXES:
        yield from checking_total_row(read_delimited(TextFile(stream, reading), reading), reading)
    else:
        with _seekable(stream, reading) as content:
            if suffix in _WORKBOOK_SUFFIXES:
                yield from checking_total_row(read_workbook(content, reading), reading)
            else:
                yield from open_table(lambda: content, reading.manifest).read(reading)


@contextmanager
def _seekable(stream: BinaryIO, reading: Reading) -> Iterator[BinaryIO]:
    """The stream itself, or a decompressed copy."""
    refuse_mismatch(stream, reading)
    if not compression_suffix(reading.manifest):
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        with content_of(stream, reading) as content:
            shutil.copyfileobj(content, copy)
        yield copy


def _is_json_lines(suffix: str, reading: Reading) -> bool:
    stated = reading.json.lines
    return suffix in _JSON_SUFFIXES and (suffix != ".json" if stated is None else stated)


def table_in_place(finder: Finder, file: File, reading: Reading) -> Table | None:
    """The manifest as a table, if any of its batches can be read again at little cost."""
    # Only a remote object or a member of a zip has an etag.
    if not file.path.lower().endswith(TABLE_SUFFIXES) or file.etag:
        return None
    from .table import guarded_opener, open_table

    opener = guarded_opener(finder.store, file)
    refuse_mismatch(opener(), reading)
    table = open_table(opener, file.path)
    return table if table.has_small_groups else None


@contextmanager
def _open_growing(store: Store, file: File, reading: Reading) -> Iterator[BinaryIO]:
    """The whole lines that a local file had when it was probed. It may grow, but not be edited."""
    before = b""
    try:
        with store.open(file) as stream:
            digest, last_line = _survey(stream, file.size)
            size = file.size
            if _is_being_written(last_line, file):
                size -= len(last_line)
                reading.notice(None, "the last line is still being written, and is left for later.")
            yield open_exact_ranges(ranges_of(stream), size)
            before = digest
    except TransientError:  # the store found that the file has changed
        now = b""
        with suppress(TransientError), store.open(file) as stream:
            now = _survey(stream, file.size)[0]
        if not before or now != before:
            raise


def _survey(stream: BinaryIO, size: int) -> tuple[bytes, bytes]:
    """The digest of the first `size` bytes, if there are so many, and their unfinished line."""
    hasher, last_line = xxhash.xxh3_128(), bytearray()
    while block := stream.read(min(size, BLOCK_BYTES)):
        hasher.update(block)
        size -= len(block)
        _, line_feed, rest = block.rpartition(b"\n")
        if line_feed:
            last_line.clear()
        last_line += rest
    return hasher.digest() if not size else b"", bytes(last_line)


def _is_being_written(last_line: bytes, file: File) -> bool:
    if not last_line.lstrip().startswith(b"{") or time.time_ns() - file.mtime > _STILL_WRITING_NS:
        return False
    try:
        json.JSONDecoder().raw_decode(last_line.decode().lstrip())
    except (ValueError, RecursionError):
        return True
    return False
