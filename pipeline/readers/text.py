"""A manifest's bytes as text. Only a Unicode encoding is ever assumed."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from itertools import count, islice
from typing import BinaryIO

from ..model import limits
from .reading import CHUNK_CHARACTERS, Reading

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def _encoding(start: bytes, stated: str | None) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if stated or len(start) < 4 or start.count(0) != 2:
        return stated or "utf-8"
    return "utf-16-be" if start[0] == 0 else "utf-16-le"


class TextFile:
    """Each method reads from the start, so a reader may make several passes."""

    def __init__(self, stream: BinaryIO, reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        self._encoding = _encoding(stream.read(4), reading.csv.encoding)

    def blocks(self) -> Iterator[str]:
        self._stream.seek(0)
        decoder = codecs.getincrementaldecoder(self._encoding)()
        for number in count():
            data = self._stream.read(CHUNK_CHARACTERS)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                raise self._reading.error(
                    self._line_after(number) + error.object[: error.start].count(b"\n"),
                    f"byte 0x{error.object[error.start]:02x} is not valid in the {error.encoding} "
                    "encoding. Save the file as UTF-8, or name its encoding, as in "
                    "`csv: {encoding: cp1252}`.",
                ) from None
            if not data:
                return
            yield text

    def _line_after(self, blocks: int) -> int:
        """Reads them again: only an error needs this, and counting as we go is slow."""
        return 1 + sum(block.count("\n") for block in islice(self.blocks(), blocks))

    def whole_lines(self) -> Iterator[str]:
        """Blocks that each end where a line does."""
        rest: list[str] = []
        for number, block in enumerate(self.blocks()):
            # A final CR is held back, since its LF may open the next block.
            last = block.rfind("\n")
            if end := max(last, block.rfind("\r", last + 1, -1)) + 1:
                yield "".join([*rest, block[:end]])
                rest = []
            rest.append(block[end:])
            if sum(map(len, rest)) > limits.ROW_BYTES:
                raise self._reading.too_large(self._line_after(number))
        if any(rest):
            yield "".join(rest)

    def lines(self) -> Iterator[str]:
        for block in self.whole_lines():
            yield from split_lines(block)


def split_lines(text: str) -> list[str]:
    """At CR, LF or both, and at none of the other breaks that `str.splitlines` knows."""
    return io.StringIO(text, newline="").readlines()
