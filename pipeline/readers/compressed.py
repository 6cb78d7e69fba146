"""Manifests that are compressed. The content says so, whatever the name does."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, cast

from .reading import Reading


def _open_zstd(stream: BinaryIO) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(pa.PythonFile(_KeptOpen(stream), "r"), "zstd")


class _KeptOpen(io.RawIOBase):
    """Arrow closes what it reads from, and a reader may want another pass."""

    def __init__(self, stream: BinaryIO) -> None:
        self.read = stream.read  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


COMPRESSED_SUFFIXES = (".gz", ".zst", ".zstd", ".bz2", ".xz")
_FORMATS: dict[str, tuple[bytes, Callable[[BinaryIO], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _open_zstd),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}


def decompressed(stream: BinaryIO, reading: Reading) -> BinaryIO:
    """`stream` itself if it is not compressed. Otherwise, one that can only seek to its start."""
    start = stream.read(10)
    stream.seek(0)
    for name, (signature, _) in _FORMATS.items():
        if re.match(signature, start):
            return cast(BinaryIO, _Decompressed(stream, name, reading))
    return stream


class _Decompressed(io.RawIOBase):
    def __init__(self, stream: BinaryIO, name: str, reading: Reading) -> None:
        self._stream, self._name, self._reading = stream, name, reading
        self._content = _FORMATS[name][1](stream)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        assert (offset, whence) == (0, io.SEEK_SET)
        self._stream.seek(0)
        self._content = _FORMATS[self._name][1](self._stream)
        return 0

    def read(self, size: int = -1) -> bytes:
        try:
            return cast(bytes, self._content.read(size) if size >= 0 else self._content.read())
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):  # the disk failed, not the data
                raise
            remedy = "Restore it."
            if "too much memory" in str(error):
                remedy = "Decompress it first, with `zstd -d --long=31`."
            complaint = f"the {self._name} data is damaged or cannot be read ({error}). {remedy}"
            raise self._reading.error(None, complaint) from None
