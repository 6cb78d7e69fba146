"""From records of text cells to rows: finding the header, and naming the columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..model import limits
from .reading import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, Reading, loose_name

Record = tuple[int, list[str]]
"""A line number and the cells that start there."""

_HEAD = 50
_PROSE = re.compile(r"\S+ \S+ \S+ \S|\w[.!?。]\W*$")


def read_table(records: Iterable[Record], reading: Reading) -> Iterator[Chunk]:
    records = (record for record in records if any(map(str.strip, record[1])))
    head = list(islice(records, _HEAD))
    if not head:
        return
    settings = reading.csv
    if settings.header is False or (settings.names and settings.header is None):
        cells, start = list(settings.names), 0
    else:
        at = _find_header(head, reading)
        cells, start = list(settings.names) or head[at][1], at + 1
        _ask_if_prose(head[at], reading)
        for line, title in head[:at]:
            text = " ".join(filter(None, title))[:60]
            reading.notice(line, f"{text!r} is above the header, and is not published.")
    line = head[max(start - 1, 0)][0]
    yield from _rows(chain(head[start:], records), _names(cells, line, reading), reading)


def _ask_if_prose(first: Record, reading: Reading) -> None:
    """A .txt file is more often a line for each row than a table with a header."""
    line, cells = first
    is_stated = reading.csv.header is not None or reading.csv.delimiter
    if is_stated or ".txt" not in reading.manifest.lower()[-9:] or reading.known_among(cells):
        return
    if len(cells) == 1 and cells[0].strip().isidentifier():
        reading.notice(line, f"{cells[0]!r} is the header. If it is a row, set `format: lines`.")
    elif len(cells) == 1 or any(_PROSE.search(cell.strip()) for cell in cells):
        raise reading.error(
            line,
            "is this line a header? If each line is a row of text, set `format: lines`. "
            "If it names the columns, set `csv: {header: true}`.",
        )


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _find_header(head: list[Record], reading: Reading) -> int:
    stated = reading.csv.header
    if stated is not None:
        return next((at for at, (line, _) in enumerate(head) if line >= stated), 0)
    width = Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    fullest = max(_filled(cells) for _, cells in head)
    for at, (_, cells) in enumerate(head):
        if reading.known_among(cells) and len(cells) * 2 > width:
            return at
    for at, (_, cells) in enumerate(head):
        is_alone = _filled(cells) == 1 and bool(cells[0].strip()) and fullest > 1
        if not is_alone and _filled(cells) * 2 >= fullest and len(cells) >= min(width, fullest):
            return at
    return 0


def _names(cells: list[str], line: int, reading: Reading) -> list[str]:
    """Trimmed, and spelt as the config or an earlier manifest spells them."""
    if len(cells) > limits.FIELDS:
        raise reading.error(
            line, f"{len(cells):,} columns are over the limit of {limits.FIELDS:,}."
        )
    names = [cell.strip() for cell in cells]
    exact = set(reading.columns)
    spelling = {loose_name(name): name for name in exact.difference(names)}
    for at, name in enumerate(names):
        if name not in exact and loose_name(name) in spelling:
            names[at] = spelling.pop(loose_name(name))
            reading.notice(line, f"the column {name!r} is read as {names[at]!r}.")
    for name, times in Counter(filter(None, names)).items():
        if times > 1:
            raise reading.error(
                line,
                f"the header has {name!r} {times} times. Rename one, or give all the names with "
                "`csv: {header: true, names: […]}`.",
            )
    reading.columns += [name for name in names if name and name not in exact]
    return names


def _rows(records: Iterable[Record], names: list[str], reading: Reading) -> Iterator[Chunk]:
    while names and not names[-1]:
        names.pop()
    unnamed = [at for at, name in enumerate(names) if not name]
    for at in unnamed:
        names[at] = f"column_{at + 1}"
    announced: set[int] = set()
    chunk, size = Chunk([], [], True), 0
    for line, cells in records:
        if len(cells) != len(names) and (len(cells) < len(names) or _filled(cells[len(names) :])):
            reading.bad_row(
                line,
                f"the row has {len(cells)} cells and the header names {len(names)}. "
                "Quote cells that hold the delimiter, or set `csv: {delimiter: …}`.",
            )
            continue
        row = dict(zip(names, cells, strict=False))
        for at in unnamed:
            if not cells[at]:
                del row[names[at]]
            elif at not in announced:
                announced.add(at)
                reading.notice(line, f"a column with no name is published as {names[at]!r}.")
        chunk.values.append(row)
        chunk.lines.append(line)
        size += sum(map(len, cells))
        if len(chunk.lines) >= CHUNK_ROWS or size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = Chunk([], [], True), 0
    if chunk.lines:
        yield chunk
