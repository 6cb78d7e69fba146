"""JSON and JSON Lines, streamed, with the line on which each row starts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ..model import limits
from ..model.findings import brief
from ..model.json_text import JsonDecoder, decode_plain_lines
from ..model.phrases import nearest
from .reading import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, Reading
from .text import TextFile, split_lines

_SPACE = re.compile(r"[ \t\r\n]*")
_SKIPPER = json.JSONDecoder()  # for what is not published, and so needs no remarks


def _add_row(value: Any, line: int, chunk: Chunk, decoder: JsonDecoder, reading: Reading) -> None:
    for remark in decoder.new_remarks():
        reading.report(remark.placed(reading.manifest, line))
    if isinstance(value, dict):
        chunk.values.append(value)
        chunk.lines.append(line)
    else:
        reading.bad_row(line, f'{brief(value)} is not a row. Write it like {{"id": 1}}.')


def read_json_lines(text: TextFile, reading: Reading) -> Iterator[Chunk]:
    if re.match(r"\s*\[\s*\{", next(text.blocks(), "")):  # a JSON list under the wrong name
        yield from read_json(text, reading)
        return
    decoder, first = JsonDecoder(), 1
    for block in text.whole_lines():
        if rows := decode_plain_lines(block):
            yield Chunk(rows, list(range(first, first := first + len(rows))))
            continue
        chunk, lines = Chunk([], []), split_lines(block)
        numbers = range(first, first := first + len(lines))
        for number, line in zip(numbers, lines, strict=True):
            try:
                if line.strip():
                    _add_row(decoder.decode(line), number, chunk, decoder, reading)
            except (ValueError, RecursionError) as error:
                reading.bad_row(number, _complaint(error))
        yield chunk


def _complaint(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"the row is nested too deeply; the limit is {limits.NESTING} levels. Flatten it."
    return f"this is not valid JSON ({getattr(error, 'msg', error)}). Correct it."


class _Cursor:
    """Walks a JSON document while holding little more than one value."""

    def __init__(self, text: TextFile, reading: Reading) -> None:
        self._reading, self._blocks = reading, text.blocks()
        self._text, self._at = "", 0
        self.line, self.consumed = 1, 0

    def _read_more(self) -> bool:
        self._text, self._at = self._text[self._at :], 0
        before = len(self._text)
        for block in self._blocks:
            self._text += block
            if len(self._text) > 2 * before:  # doubling keeps retries linear
                break
        return len(self._text) > before

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self.consumed += to - self._at
        self._at = to

    def peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, expected: str) -> str:
        found = self.peek()
        if not found or found not in expected:
            raise self._reading.error(
                self.line,
                f"this is not valid JSON (expected {' or '.join(map(repr, expected))}, found "
                f"{repr(found) if found else 'the end of the file'}). Correct it.",
            )
        self._move(self._at + 1)
        return found

    def value(self, decoder: json.JSONDecoder = _SKIPPER) -> Any:
        self.peek()
        while True:
            try:
                value, end = decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.pos + 12 >= len(self._text) or "Unterminated" in error.msg
                line = self.line + self._text.count("\n", self._at, error.pos)
                if cut_short and len(self._text) - self._at > limits.ROW_BYTES:
                    raise self._reading.too_large(self.line) from None
                if not (cut_short and self._read_more()):
                    raise self._reading.error(line, _complaint(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._reading.error(self.line, _complaint(error)) from None
            else:
                length = end - self._at
                # A number near the end of the text may go on in the next block.
                if end + 2 < len(self._text) or not self._read_more():
                    self._move(self._at + length)
                    return value

    def _entries(self, brackets: str) -> Iterator[None]:
        self.take(brackets[0])
        if self.peek() == brackets[1]:
            self.take(brackets[1])
            return
        yield
        while self.take("," + brackets[1]) == ",":
            self.peek()
            yield

    def items(self, decoder: json.JSONDecoder = _SKIPPER) -> Iterator[tuple[int, Any]]:
        for _ in self._entries("[]"):
            yield self.line, self.value(decoder)

    def members(self) -> Iterator[str]:
        """The caller consumes each key's value before asking for the next key."""
        for _ in self._entries("{}"):
            key = self.value()
            self.take(":")
            yield key

    def skip(self) -> bool:
        """Pass over a value, and say whether it is a list that could hold the rows."""
        if self.peek() != "[":
            self.value()
            return False
        kinds = {type(item) for _, item in self.items()}
        return not kinds or dict in kinds

    def sequence(self, decoder: JsonDecoder) -> Iterator[tuple[int, Any]]:
        while self.peek():
            yield self.line, self.value(decoder)


def read_json(text: TextFile, reading: Reading) -> Iterator[Chunk]:
    key = _rows_key(text, reading)
    cursor, decoder = _Cursor(text, reading), JsonDecoder()
    chunk, start = Chunk([], []), 0
    for line, value in _rows(cursor, key, decoder):
        _add_row(value, line, chunk, decoder, reading)
        if len(chunk.lines) >= CHUNK_ROWS or cursor.consumed - start >= CHUNK_CHARACTERS:
            yield chunk
            chunk, start = Chunk([], []), cursor.consumed
    if cursor.peek():
        raise reading.error(cursor.line, "there is more after the end of the JSON. Remove it.")
    yield chunk


def _rows(cursor: _Cursor, key: str | None, decoder: JsonDecoder) -> Iterator[tuple[int, Any]]:
    if key is None:
        yield from cursor.items(decoder) if cursor.peek() == "[" else cursor.sequence(decoder)
        return
    for found in cursor.members():
        if found == key:
            yield from cursor.items(decoder)
        else:
            cursor.skip()


def _rows_key(text: TextFile, reading: Reading) -> str | None:
    """The key that holds the rows. None for a bare list, or for JSON Lines named `.json`."""
    cursor = _Cursor(text, reading)
    if cursor.peek() != "{":
        return None
    holds_rows = {key: cursor.skip() for key in cursor.members()}
    lists, stated = [key for key, holds in holds_rows.items() if holds], reading.json.rows
    if cursor.peek() == "{":
        return None
    if stated is not None and stated not in lists:
        raise reading.error(None, f"`json.rows`: no list {stated!r}. {nearest(stated, lists)}")
    if stated is None and len(lists) != 1:
        raise reading.error(
            None,
            f"the rows could be under any of {', '.join(lists)}. Choose one with "
            f"`json: {{rows: {lists[0]}}}`."
            if lists
            else "there is no list of rows. Write a list of objects, or an object that holds one.",
        )
    if stated is None and (others := [key for key in holds_rows if key != lists[0]]):
        reading.notice(None, f"the rows are under {lists[0]!r}; {brief(others)} is not published.")
    return stated or lists[0]
