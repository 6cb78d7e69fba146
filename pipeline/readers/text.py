"""A manifest's bytes as text. Only a Unicode encoding is ever assumed."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterator
from itertools import count, islice
from typing import BinaryIO

from ..model import limits
from .reading import CHUNK_CHARACTERS, Reading


class TextFile:
    """A file's text. Each method reads from the start, so a reader may make several passes."""

    def __init__(self, stream: BinaryIO, reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        start, stated = stream.read(4), reading.csv.encoding
        detected = json.detect_encoding(start)
        is_marked = detected in ("utf-8-sig", "utf-16", "utf-32")
        self._encoding = codecs.lookup(stated).name if stated and not is_marked else detected

    def blocks(self) -> Iterator[str]:
        self._stream.seek(0)
        decoder = codecs.getincrementaldecoder(self._encoding)()
        for number in count():
            data = self._stream.read(CHUNK_CHARACTERS)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                # Only an error needs the line, and counting lines as we go is slow.
                before = sum(block.count("\n") for block in islice(self.blocks(), number))
                raise self._reading.error(
                    1 + before + error.object[: error.start].count(b"\n"),
                    f"byte 0x{error.object[error.start]:02x} is not valid in the {error.encoding} "
                    "encoding. Save the file as UTF-8, or name its encoding, as in "
                    "`csv: {encoding: cp1252}`.",
                ) from None
            if not data:
                return
            yield text

    def _utf8(self, size: int) -> Iterator[bytes]:
        if not self._encoding.startswith("utf-8"):
            yield from map(str.encode, self.blocks())
            return
        self._stream.seek(0)
        data = self._stream.read(len(codecs.BOM_UTF8) + CHUNK_CHARACTERS)
        data = data.removeprefix(codecs.BOM_UTF8)
        while data:
            yield data
            data = self._stream.read(size)

    def byte_blocks(self, size: int = 0) -> Iterator[bytes]:
        """Blocks of whole lines, in UTF-8 that is not checked yet. The first block is small."""
        rest: list[bytes | memoryview] = []
        for number, data in enumerate(self._utf8(size or CHUNK_CHARACTERS)):
            # A final CR is held back, since its LF may open the next block.
            last = data.rfind(b"\n")
            if end := max(last, data.rfind(b"\r", last + 1, -1)) + 1:
                yield b"".join([*rest, memoryview(data)[:end]])
                rest = []
            rest.append(data[end:])
            if sum(map(len, rest)) > limits.ROW_BYTES:
                before = islice(self._utf8(size or CHUNK_CHARACTERS), number)
                raise self._reading.too_large(1 + sum(each.count(b"\n") for each in before))
        if any(rest):
            yield b"".join(rest)

    def decode(self, block: bytes) -> str:
        """The text of one of the `byte_blocks`. A bad byte is reported with its line."""
        try:
            return block.decode()
        except UnicodeDecodeError:
            for _ in self.blocks():  # fails at the same byte, and knows its line
                pass
            raise

    def whole_lines(self) -> Iterator[str]:
        """Blocks that each end where a line does."""
        return map(self.decode, self.byte_blocks())

    def lines(self) -> Iterator[str]:
        for block in self.whole_lines():
            yield from split_lines(block)


def split_lines(text: str) -> list[str]:
    """Split at CR, LF or both, and at none of the other breaks that `str.splitlines` knows."""
    return list(map(bytes.decode, text.encode().splitlines(keepends=True)))
