"""JSON Lines. Arrow parses the blocks that it safely can."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..model import limits
from ..model.json_text import JsonDecoder, decode_plain_lines, has_too_many_values
from .json_cursor import TOO_MANY_VALUES, complaint
from .json_document import add_row, read_json
from .reading import BLOCK_BYTES, Chunk, Reading, parsed_ahead
from .text import TextFile, split_lines

if TYPE_CHECKING:
    from ..model.batches import Batch


def read_json_lines(text: TextFile, reading: Reading) -> Iterator[Chunk | Batch]:
    if re.match(r"\s*\[\s*\{", next(text.blocks(), "")):  # a JSON list under the wrong name
        return read_json(text, reading)
    lines = _Lines(text, reading)
    if not reading.fast:
        return map(lines.read, text.byte_blocks())
    return _read_with_arrow(text.byte_blocks(BLOCK_BYTES), lines, reading)


def _read_with_arrow(
    blocks: Iterator[bytes], careful: _Lines, reading: Reading
) -> Iterator[Chunk | Batch]:
    from ..model.batches import Batch, Places
    from .arrow_json import JsonShape

    chunk = careful.read(next(blocks, b""))
    shape = JsonShape().widened(chunk.values)
    yield chunk

    def latest_parser() -> Callable[[bytes], Any] | None:
        return shape.parse if shape and not (reading.exact and shape.has_objects) else None

    for block, parsed in parsed_ahead(latest_parser, blocks):
        if parsed and (parsed.is_exact or not reading.exact):
            columns, rows, is_exact = parsed
            places = Places.in_one(reading.manifest, rows + careful.line)
            careful.line += len(rows)
            yield Batch(columns, places, is_exact=is_exact)
        else:
            chunk = careful.read(block)
            shape = shape and shape.widened(chunk.values)
            yield chunk


class _Lines:
    """The careful reader of JSON Lines."""

    def __init__(self, text: TextFile, reading: Reading) -> None:
        self._text, self._reading, self._decoder = text, reading, JsonDecoder()
        self.line = 1  # on which the next block starts

    def read(self, block: bytes) -> Chunk:
        if len(block) < 2 * limits.ROW_CONTAINERS and (rows := decode_plain_lines(block)):
            first, self.line = self.line, self.line + len(rows)
            return Chunk(rows, list(range(first, self.line)))
        chunk, decoder, reading = Chunk([], []), self._decoder, self._reading
        for line in split_lines(self._text.decode(block)):
            try:
                if has_too_many_values(line):
                    reading.bad_row(self.line, TOO_MANY_VALUES)
                elif not line.isspace():
                    add_row(decoder.decode(line), self.line, chunk, decoder, reading)
            except (ValueError, RecursionError) as error:
                reading.bad_row(self.line, complaint(error))
            self.line += 1
        return chunk
