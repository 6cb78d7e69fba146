"""A manifest's content: decompressed if its name's ending says so, and then decoded as text.

Only a Unicode encoding is ever assumed.
"""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import json
import lzma
import posixpath
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, islice
from typing import Any, BinaryIO, NamedTuple

from ..model import limits
from ..storage.store import POINTER_START, refuse_lfs_pointer
from .reading import CHUNK_CHARACTERS, Reading


def _open_zstd(stream: BinaryIO) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(pa.PythonFile(_KeptOpen(stream), "r"), "zstd")


class _KeptOpen(io.RawIOBase):
    """Arrow closes what it reads from, and a reader may want another pass."""

    def __init__(self, stream: BinaryIO) -> None:
        self.read = stream.read  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


class _Compression(NamedTuple):
    name: str
    open: Callable[[BinaryIO], Any]
    signature: bytes  # only for the message about a name that does not fit the content


_ZSTD = _Compression("zstd", _open_zstd, rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
COMPRESSIONS = {
    ".gz": _Compression("gzip", gzip.open, rb"\x1f\x8b"),
    ".zst": _ZSTD,
    ".zstd": _ZSTD,
    ".bz2": _Compression("bzip2", bz2.open, rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    ".xz": _Compression("xz", lzma.open, rb"\xfd7zXZ\x00"),
}


def compression_suffix(path: str) -> str:
    """Such as ".gz", or empty."""
    suffix = posixpath.splitext(path.lower())[1]
    return suffix if suffix in COMPRESSIONS else ""


@contextmanager
def content_of(stream: BinaryIO, reading: Reading) -> Iterator[BinaryIO]:
    """One pass over the manifest's content, from its start."""
    stream.seek(0)
    if not (compression := COMPRESSIONS.get(compression_suffix(reading.manifest))):
        yield stream
        return
    try:
        yield compression.open(stream)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):  # the disk failed, not the data
            raise
        remedy = "Restore it."
        if "too much memory" in str(error):
            remedy = "Decompress it first, with `zstd -d --long=31`."
        complaint = f"the {compression.name} data is damaged or cannot be read ({error}). {remedy}"
        raise reading.error(None, complaint) from None


def refuse_mismatch(stream: BinaryIO, reading: Reading) -> None:
    """Refuse a file that plainly does not hold what its name says."""
    start = stream.read(len(POINTER_START))
    stream.seek(0)
    refuse_lfs_pointer(reading.manifest, start)
    named = compression_suffix(reading.manifest)
    found = next((end for end, each in COMPRESSIONS.items() if re.match(each.signature, start)), "")
    if start and COMPRESSIONS.get(named) != COMPRESSIONS.get(found):
        name = posixpath.basename(reading.manifest)
        what = f"compressed with {COMPRESSIONS[found].name}" if found else "not compressed"
        right = name[: len(name) - len(named)] + found
        raise reading.error(None, f"this file is {what}. Rename it {right}.")


class TextFile:
    """A file's text. Each method reads from the start, so a reader may make several passes."""

    def __init__(self, stream: BinaryIO, reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        refuse_mismatch(stream, reading)
        with content_of(stream, reading) as content:
            unicode = json.detect_encoding(content.read(4))
        has_bom = unicode in ("utf-8-sig", "utf-16", "utf-32")
        self._encoding = unicode if has_bom else reading.csv.encoding or unicode

    def blocks(self, size: int = 0) -> Iterator[str]:
        """The text, `size` bytes at a time. The first block is small, whatever the size."""
        decoder = codecs.getincrementaldecoder(self._encoding)()
        with content_of(self._stream, self._reading) as content:
            for number in count():
                data = content.read(size if size and number else CHUNK_CHARACTERS)
                try:
                    text = decoder.decode(data, final=not data)
                except UnicodeDecodeError as error:
                    raise self._reading.error(
                        self._line_of(number, size) + error.object[: error.start].count(b"\n"),
                        f"byte 0x{error.object[error.start]:02x} is not valid in the "
                        f"{error.encoding} encoding. Save the file as UTF-8, or name its encoding, "
                        "as in `csv: {encoding: cp1252}`.",
                    ) from None
                except UnicodeError as error:  # such as UTF-16 that has no BOM
                    raise self._reading.error(None, f"{error}. Remove `csv.encoding`.") from None
                if not data:
                    return
                yield text

    def whole_lines(self, size: int = 0) -> Iterator[str]:
        """As `blocks`, but each ends where a line does."""
        rest: list[str] = []
        for number, text in enumerate(self.blocks(size)):
            # A final CR is held back, since its LF may open the next block.
            last = text.rfind("\n")
            if end := max(last, text.rfind("\r", last + 1, -1)) + 1:
                yield "".join([*rest, text[:end]])
                rest = []
            rest.append(text[end:])
            if sum(map(len, rest)) > limits.ROW_BYTES:
                raise self._reading.too_large(self._line_of(number, size))
        if any(rest):
            yield "".join(rest)

    def lines(self) -> Iterator[str]:
        for block in self.whole_lines():
            yield from split_lines(block)

    def _line_of(self, block: int, size: int) -> int:
        """The line on which a block starts. Only an error needs it, so it is counted afresh."""
        return 1 + sum(text.count("\n") for text in islice(self.blocks(size), block))


def split_lines(text: str) -> list[str]:
    """Split at CR, LF or both, and at none of the other breaks that `str.splitlines` knows."""
    return io.StringIO(text, newline="").readlines()
