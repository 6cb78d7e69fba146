"""JSON Lines. Arrow parses a block under a schema that the careful reader has shown to fit.

Arrow's own inference would turn text into timestamps and large integers into floats. So it never
infers: a block that does not fit the schema, or that is doubtful in any way, is left to the careful
reader, which also finds the line and widens the schema.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from ..execution.threads import map_ahead
from ..model import limits
from ..model.arrays import Column, contains, numbers, storage
from ..model.batches import Batch, Places
from ..model.columns import NATURAL_TYPES
from ..model.fields import EACH, FieldPath
from ..model.limits import BATCH_BYTES
from ..model.schema import NULL, Type
from ..model.values import Rows, column_of, names_in
from ..schema.json_text import JsonDecoder, decode_plain_lines, has_too_many_values
from .json_document import TOO_MANY_VALUES, add_row, complaint
from .reading import BLOCK_BYTES, PARSING_THREADS, Reading
from .text import TextFile, split_lines

_MOST_FIELDS = 1_000
_FEW_FIELDS = 16
_NEGATIVE_ZERO = re.compile(rb"-0[\s,\]}]")


def read_json_lines(text: TextFile, reading: Reading) -> Iterator[Rows | Batch]:
    if re.match(r"\s*\[\s*\{", next(text.blocks(), "")):
        raise reading.error(
            None,
            "this is one JSON list, not an object on each line. Make the name end in .json, or "
            "set `json: {lines: false}`.",
        )
    lines = _Lines(reading)
    if not reading.fast:
        return map(lines.read, text.whole_lines())
    return _read_with_arrow(text.whole_lines(BLOCK_BYTES), lines, reading)


def _read_with_arrow(
    blocks: Iterator[str], careful: _Lines, reading: Reading
) -> Iterator[Rows | Batch]:
    chunk = careful.read(next(blocks, ""))
    shape = JsonShape().widened(chunk.values)
    yield chunk

    def parse(job: tuple[str, JsonShape | None]) -> tuple[str, Batch | None]:
        block, known = job
        if known is None or (reading.exact and known.has_objects):
            return block, None
        return block, known.parse(block, reading.manifest)

    jobs = ((block, shape) for block in blocks)  # each has the latest shape when it is handed out
    for block, batch in map_ahead(parse, jobs, PARSING_THREADS):
        if batch and (batch.is_exact or not reading.exact):
            batch.places.lines[:] += careful.line
            careful.line += len(batch)
            yield batch
        else:
            chunk = careful.read(block)
            shape = shape and shape.widened(chunk.values)
            yield chunk


class _Lines:
    """The careful reader of JSON Lines."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._decoder = reading, JsonDecoder()
        self.line = 1  # on which the next block starts

    def read(self, block: str) -> Rows:
        lines = split_lines(block)
        if len(block) < 2 * limits.ROW_CONTAINERS and (rows := decode_plain_lines(lines)):
            first, self.line = self.line, self.line + len(rows)
            manifests = [self._reading.manifest] * len(rows)
            return Rows("", "", rows, manifests, list(range(first, self.line)))
        chunk, decoder, reading = Rows.empty(), self._decoder, self._reading
        for line in lines:
            try:
                if has_too_many_values(line):
                    reading.bad_row(self.line, TOO_MANY_VALUES)
                elif not line.isspace():
                    add_row(decoder.decode(line), self.line, chunk, decoder, reading)
            except (ValueError, RecursionError) as error:
                reading.bad_row(self.line, complaint(error))
            self.line += 1
        return chunk


class _NoSchemaError(Exception):
    """No one Arrow type holds these values."""


class JsonShape:
    """What the careful reader has seen so far. Immutable, so that threads may parse with it."""

    def __init__(self, type_: Type = NULL, ragged: frozenset[FieldPath] = frozenset()) -> None:
        self._type = type_
        self._ragged = ragged  # where objects have been seen to differ in their keys
        self._fields = sum(1 for _ in type_.leaves())
        # Arrow does not keep the order of an object's keys, so then no block is exact.
        self.has_objects = any(contains(each, _is_object) for each in type_.fields.values())

    def widened(self, rows: list[dict[str, Any]]) -> JsonShape | None:
        """A shape that fits these rows too. None if Arrow cannot read such rows as they are."""
        ragged = {*self._ragged, ()}
        try:
            shape = JsonShape(_widen(self._type, rows, (), ragged), frozenset(ragged))
        except _NoSchemaError:
            return None
        return shape if shape._fields <= _MOST_FIELDS else None

    def parse(self, text: str, manifest: str) -> Batch | None:
        """The block's rows, with lines from 0. None leaves the block to the careful reader."""
        block = text.encode()
        if not self._type.fields or len(block) > 2 * BATCH_BYTES:
            return None
        is_wide = self._fields > _FEW_FIELDS
        if is_wide and self._fields * block.count(b"{") > 2 * limits.ROW_GROUP_CELLS:
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(block),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pyarrow.json.ParseOptions(pa.schema(storage(self._type)), False, "error"),
            )
            table.validate(full=True)  # the parser lets a lone surrogate through
        except (pa.ArrowException, UnicodeError):
            return None
        if len(table) != _lines_in_braces(block):
            return None
        [batch] = table.to_batches()
        pairs = zip(self._type.fields.items(), batch.columns, strict=True)
        columns = {name: Column(array, type_) for (name, type_), array in pairs}
        parts = [part for name, column in columns.items() for part in _walk(column, (name,))]
        floats = [numbers(part.array, 0.5) for _, part in parts if part.type.kind == "float64"]
        if not all(_are_faithful(each, block) for each in floats):
            return None
        if self._hides_raggedness(parts, len(batch), block):
            return None
        is_inexact = (
            self.has_objects
            or any(column.array.null_count for column in columns.values())  # absent, or null
            or any((each == np.trunc(each)).any() for each in floats)  # 1, or 1.0
        )
        return Batch(
            columns, Places.in_one(manifest, np.arange(len(batch))), is_exact=not is_inexact
        )

    def _hides_raggedness(
        self, parts: list[tuple[FieldPath, Column]], rows: int, block: bytes
    ) -> bool:
        """Whether an object lacks a key, in a field where the careful reader has seen none do."""
        objects = {path: len(array) - array.null_count for path, (array, _) in parts} | {(): rows}
        expected: Counter[str] = Counter()
        doubtful = set()
        for (*above, name), (array, _) in parts:
            if name is not EACH:
                expected[name] += (holders := objects[tuple(above)])
                if tuple(above) not in self._ragged and len(array) - array.null_count < holders:
                    doubtful.add(name)
        # A quote inside a string is escaped, so this finds only keys.
        return any(block.count(f'"{name}":'.encode()) != expected[name] for name in doubtful)


def _is_object(type_: Type) -> bool:
    return type_.kind == "struct"


def _widen(known: Type, values: list[Any], path: FieldPath, ragged: set[FieldPath]) -> Type:
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return known
    if len(path) >= limits.NESTING:
        raise _NoSchemaError
    if kinds == {list} and known.kind in ("null", "list"):
        items = list(chain.from_iterable(filter(None, values)))
        return Type("list", _widen(known.item or NULL, items, (*path, EACH), ragged))
    if kinds == {dict} and known.kind in ("null", "struct"):
        objects = [each for each in values if each is not None]
        names = list(dict.fromkeys([*known.fields, *names_in(objects)]))
        if len(names) > _MOST_FIELDS or any(re.search(r'["\0\ud800-\udfff]', n) for n in names):
            raise _NoSchemaError
        has_grown = known != NULL and len(names) > len(known.fields)
        if has_grown or min(map(len, objects)) < len(names):
            ragged.add(path)
        fields = {
            name: _widen(
                known.fields.get(name, NULL), column_of(objects, name), (*path, name), ragged
            )
            for name in names
        }
        return Type("struct", fields=fields)
    if not kinds <= NATURAL_TYPES.keys():
        raise _NoSchemaError
    found = {known.kind, *(NATURAL_TYPES[kind].kind for kind in kinds)} - {"null"}
    if len(found) > 1 and found != {"int64", "float64"}:
        raise _NoSchemaError
    return Type("float64" if len(found) > 1 else found.pop())


def _walk(column: Column, path: FieldPath) -> Iterator[tuple[FieldPath, Column]]:
    yield path, column
    for step, child in column.children().items():
        yield from _walk(child, (*path, step))


def _are_faithful(floats: Any, block: bytes) -> bool:
    """Whether no value was NaN, Infinity, the integer -0, or an integer that a float rounds."""
    if not len(floats):
        return True
    if not -(2**53) < floats.min() <= floats.max() < 2**53:
        return False
    return not (np.signbit(floats[floats == 0]).any() and _NEGATIVE_ZERO.search(block))


def _lines_in_braces(block: bytes) -> int | None:
    """How many lines there are, if each opens and closes with a brace.

    In valid JSON, such a line holds whole objects. So as many rows as lines means one on each.
    """
    data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    has_return = data[ends - 1] == ord("\r")
    if b"\r" in block and np.count_nonzero(data == ord("\r")) != np.count_nonzero(has_return):
        return None
    opened = data[0] == ord("{") and (data[ends[:-1] + 1] == ord("{")).all()
    return len(ends) if opened and (data[ends - 1 - has_return] == ord("}")).all() else None
