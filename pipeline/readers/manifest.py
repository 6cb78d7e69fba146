"""Choosing the reader for a manifest."""

from __future__ import annotations

import gzip
import posixpath
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from ..model.assets import File
from ..storage.finder import Finder
from .binary import read_parquet, read_workbook
from .delimited import read_delimited
from .json_rows import read_json, read_json_lines
from .reading import Chunk, Reading
from .text import TextFile

_BINARY_READERS = {".parquet": read_parquet, ".xlsx": read_workbook, ".xlsm": read_workbook}
_TEXT_READERS: dict[str, Callable[[TextFile, Reading], Iterator[Chunk]]] = {
    ".json": read_json,
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    **dict.fromkeys((".csv", ".tsv", ".psv", ".tab", ".txt"), read_delimited),
}


def manifest_suffix(path: str) -> str | None:
    suffix = posixpath.splitext(path.lower().removesuffix(".gz"))[1]
    return suffix if suffix in _TEXT_READERS or suffix in _BINARY_READERS else None


def read_manifest(finder: Finder, file: File, reading: Reading) -> Iterator[Chunk]:
    suffix = manifest_suffix(file.path) or (".csv" if reading.csv.delimiter else None)
    if suffix is None:
        known = ", ".join([*_TEXT_READERS, *_BINARY_READERS])
        raise reading.error(
            None,
            f"a manifest's name ends in one of {known}, with or without .gz. "
            "For delimited text under another name, set `csv: {delimiter: …}`.",
        )
    with finder.store.open(file) as stream, decompressed(stream, reading) as content:
        if suffix in _BINARY_READERS:
            chunks = _BINARY_READERS[suffix](content, reading)
        else:
            chunks = _TEXT_READERS[suffix](TextFile(content, reading), reading)
        for chunk in chunks:
            reading.position = stream.tell()
            yield chunk


@contextmanager
def decompressed(stream: BinaryIO, reading: Reading) -> Iterator[BinaryIO]:
    is_gzip = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    try:
        yield cast(BinaryIO, gzip.GzipFile(fileobj=stream, mode="rb")) if is_gzip else stream
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise reading.error(None, f"the gzip data is damaged ({error}). Restore it.") from None
