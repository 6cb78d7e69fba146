"""CSV, TSV and their relatives. Cells stay text.

Arrow parses the blocks that are beyond doubt, and the careful reader all others.
"""

from __future__ import annotations

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..execution.threads import map_ahead
from ..model import limits
from ..model.arrays import Numbers, numbers
from ..model.batches import Batch
from ..model.findings import brief
from ..model.limits import BATCH_BYTES
from .header import Record
from .reading import BLOCK_BYTES, PARSING_THREADS, Reading
from .records import RecordTable
from .text import TextFile, split_lines

_LONG_LINE = 100_000
_QUOTE, _LF, _CR = b'"\n\r'
_BLANK = r"^[\s\v\x1c-\x1f\x85\pZ]*$"  # what `str.strip` takes away
_DELIMITERS = "\t|;,"  # ties go to the one least likely to be part of a value
_SAMPLE_LINES = 200
_SAMPLE_BLOCKS = 4
_SAMPLE_CHARACTERS = 2_000_000
_QUOTED = r'"((?:[^"]++|"")*+)"'
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)


class _Dialect(NamedTuple):
    delimiter: str
    quoting: bool = True
    padded: bool = False

    def records(self, lines: Iterable[str], strict: bool = True) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=strict,
        )


def read_delimited(text: TextFile, reading: Reading) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    dialect, skipped = _find_dialect(text, reading)
    reading.delimiter = dialect.delimiter
    records, table = _Records(dialect, skipped, reading), RecordTable(reading)
    blocks = text.whole_lines(BLOCK_BYTES)
    if dialect.quoting:
        blocks = _at_record_ends(blocks)

    def until_the_header_is_known() -> Iterator[Record]:
        while not table.names and (block := next(blocks, None)) is not None:
            yield from records.run(block, blocks)

    yield from table.read(until_the_header_is_known())
    width = len(table.names)
    parsed = map_ahead(lambda b: (b, _parse_block(b, dialect, width)), blocks, PARSING_THREADS)
    for block, cells in parsed:
        if cells:
            yield table.batch(cells.columns, cells.lines + records.line)
            records.line += cells.height
        else:
            yield from table.read(records.run(block, (following for following, _ in parsed)))


class _Records:
    """The careful reader. It can stop at the end of a block, and go on at a later one."""

    def __init__(self, dialect: _Dialect, skipped: int, reading: Reading) -> None:
        self._dialect, self._skipped, self._reading = dialect, skipped, reading
        self.line = 1  # on which the next record starts

    def run(self, block: str, following: Iterator[str]) -> Iterator[Record]:
        """The records of a block, and of as many more as it takes for both to end together."""
        first, given = self.line, 0

        def lines() -> Iterator[str]:
            nonlocal given
            unfinished = 0  # characters of the blocks in which no record has ended
            for each in chain([block], following):
                before = self.line
                for line in split_lines(each):
                    if len(line) > _LONG_LINE:
                        self._refuse_too_many_cells(line, first + given == self.line)
                    yield "" if first + given <= self._skipped else line
                    given += 1
                if self.line == first + given:
                    return
                unfinished = unfinished + len(each) if self.line == before else 0
                if unfinished > limits.ROW_BYTES:
                    raise self._reading.too_large(self.line)

        reader = self._dialect.records(lines())
        try:
            for cells in reader:
                line, self.line = self.line, first + reader.line_num  # type: ignore[attr-defined]
                yield Record(line, cells)
        except csv.Error as error:
            if "field limit" in str(error):
                raise self._reading.too_large(self.line) from None
            raise self._reading.error(
                self.line,
                f"a quoted cell is not closed properly ({error}). Double the quotes inside it, "
                "or set `csv: {quoting: false}` if quotes are just text.",
            ) from None

    def _refuse_too_many_cells(self, line: str, starts_record: bool) -> None:
        """Refuse such a line before it is split, since millions of empty cells take gigabytes."""
        if self._dialect.quoting:
            line = re.sub(r'"[^"]*+"?', "", line if starts_record else f'"{line}')
        if line.count(self._dialect.delimiter) > _LONG_LINE:
            raise self._reading.error(
                self.line,
                f"this row has far more cells than the limit of {limits.FIELDS:,}. "
                "Look for missing line breaks, or quote the cell that holds these delimiters.",
            )


class _Cells(NamedTuple):
    columns: list[Any]
    lines: Numbers  # on which each row starts, counting from 0
    height: int  # of the block, in lines


def _at_record_ends(blocks: Iterable[str]) -> Iterator[str]:
    """Cuts blocks of lines again, where the quotes so far are paired.

    That is only a guess at where a record ends, since a quote may also be part of a cell's text.
    """
    rest = ""
    for lines in blocks:
        block = rest + lines
        end, quotes = len(block), block.count('"') if '"' in block else 0
        while quotes % 2:
            start = block.rfind("\n", 0, end - 1) + 1
            if start <= len(block) // 2:  # so long a record is more likely a stray quote
                end = len(block)
                break
            quotes, end = quotes - block.count('"', start, end), start
        yield block[:end]
        rest = block[end:]
    if rest:
        yield rest


def _parse_block(text: str, dialect: _Dialect, width: int) -> _Cells | None:
    """The cells of a block that starts with a record. None leaves it to the careful reader."""
    if dialect.padded or not dialect.delimiter.isascii():
        return None
    block = text.encode()
    if len(block) > 2 * BATCH_BYTES or block.startswith(codecs.BOM_UTF8):
        return None
    is_quoted = dialect.quoting and _QUOTE in block
    if (layout := _record_lines(block, dialect.delimiter, is_quoted)) is None:
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char='"' if is_quoted else False,
                newlines_in_values=is_quoted,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowException:
        return None
    lines, height = layout
    if len(table) != len(lines):
        return None
    [batch] = table.combine_chunks().to_batches()
    if len(blank := _blank_rows(batch)):
        kept = np.delete(np.arange(len(lines)), blank)
        batch, lines = batch.take(kept), lines[kept]
    return _Cells(batch.columns, lines, height)


def _record_lines(block: bytes, delimiter: str, is_quoted: bool) -> tuple[Numbers, int] | None:
    """Each record's first line, and the number of lines, if both readers are sure to agree."""
    data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    if _CR in block and (data[np.flatnonzero(data == _CR) + 1] != _LF).any():
        return None
    if not is_quoted:
        height = int(np.count_nonzero(data == _LF))
        return np.arange(height), height
    ends, quotes = np.flatnonzero(data == _LF), np.flatnonzero(data == _QUOTE)
    # A quote that opens must follow, and one that closes must precede, one of these. The
    # block's first byte follows its last, which is a line feed.
    is_edge = np.zeros(256, bool)
    is_edge[[ord(delimiter), _QUOTE, _LF, _CR]] = True
    neighbours = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    if len(quotes) % 2 or not is_edge[neighbours].all():
        return None
    last_lines = np.flatnonzero(np.searchsorted(quotes, ends) % 2 == 0)
    return np.concatenate([[0], last_lines[:-1] + 1]), len(ends)


def _blank_rows(batch: Any) -> Numbers:
    # A row that starts with a visible ASCII character need not be searched.
    first = batch.columns[0]
    rows = np.flatnonzero(numbers(pc.or_(pc.less(first, "!"), pc.greater_equal(first, "\x7f"))))
    for column in batch.columns:
        if not len(rows):
            break
        rows = rows[numbers(pc.match_substring_regex(column.take(rows), _BLANK))]
    return rows


def _find_dialect(text: TextFile, reading: Reading) -> tuple[_Dialect, int]:
    """The file's dialect, and how many lines come before the records, as Excel's `sep=;` does."""
    start = ""
    for block in islice(text.whole_lines(), _SAMPLE_BLOCKS):
        start += block[: _SAMPLE_CHARACTERS - len(start)]
    sample = split_lines(start)[:_SAMPLE_LINES]
    stated = _SEPARATOR_LINE.fullmatch(sample[0]) if sample else None
    skipped = 1 if stated else 0
    sample = [line for line in sample[skipped:] if line.strip()]
    delimiter = reading.csv.delimiter or (stated[1] if stated else _detect(sample, reading))
    quoting = reading.csv.quoting
    if quoting is None:
        quoting = delimiter not in "\t|" or _quotes_are_syntax(text, delimiter, skipped, reading)
    return _Dialect(delimiter, quoting, _is_padded(sample, delimiter, reading)), skipped


def _detect(sample: list[str], reading: Reading) -> str:
    """The delimiter that gives the expected header, or else the most regular table."""

    def score(dialect: _Dialect) -> tuple[int, float]:
        records: list[list[str]] = []
        with suppress(csv.Error):
            records += dialect.records(sample, strict=False)
        if not records:
            return 0, 0
        width, times = Counter(map(len, reversed(records))).most_common(1)[0]
        named = max(map(reading.known_among, records[:20]))
        fits = width == len(reading.csv.names) if reading.csv.names else width > 1
        # Lines that quoting swallowed count for it, unless a stray quote swallowed nearly all.
        return named, fits * times / max(len(records), min(len(sample), 3))

    dialects = [_Dialect(d, quoting) for d in _DELIMITERS for quoting in (True, False)]
    scores = {d: score(d) for d in dialects if d.quoting or d.delimiter in "\t|"}
    usual = "\t" if re.search(r"\.(tsv|tab)(\.\w+)?$", reading.manifest, re.IGNORECASE) else ","
    best = max(scores, key=scores.__getitem__)
    return best.delimiter if scores[best][1] else usual


def _is_padded(sample: list[str], delimiter: str, reading: Reading) -> bool:
    """Whether a space follows every delimiter, header and all, as in `id, name`."""
    if delimiter == "\t" or reading.csv.names:
        return False
    lines = split_lines(re.sub(r'"[^"]*"', '"', "".join(sample)))
    header = next((line for line in lines if delimiter in line), "")
    bare = re.compile(re.escape(delimiter) + r'[^ "\r\n]')
    return f"{delimiter} " in header and not any(map(bare.search, lines))


def _quotes_are_syntax(text: TextFile, delimiter: str, skipped: int, reading: Reading) -> bool:
    """Tab and pipe files are as often written with a plain join as with a CSV writer.

    Quotes are syntax only if the whole file is well-formed that way. For pipes, something must
    also have needed quoting, so that a transcript such as `id|"Hello."` keeps its quotes.
    """
    if not any('"' in block for block in text.blocks()):
        return False
    d = re.escape(delimiter)
    cell = rf'(?:{_QUOTED}|[^"{d}\r\n]*+)'
    well_formed = re.compile(rf"{cell}(?:{d}{cell})*+\r?\n?")
    whole_cell = re.compile(rf"(?:^|(?<={d})){_QUOTED}(?={d}|\r?$)")
    needs_quotes = re.compile(f'["{d}\r\n]').search
    needed, is_well_formed = delimiter == "\t", True
    # The line and text of the first cell that needs no quotes, and the first with doubled ones.
    needless: tuple[int, str] | None = None
    doubled: tuple[int, str] | None = None
    widths: set[int] = set()
    spans_lines = False
    for number, lines in _quoted_records(islice(text.lines(), skipped, None), skipped + 1):
        widths.update(line.count(delimiter) for line in lines if not line.isspace())
        if '"' not in (record := "".join(lines)):
            continue
        spans_lines |= len(lines) > 1
        is_well_formed = is_well_formed and bool(well_formed.fullmatch(record))
        for content in whole_cell.findall(record):
            needed = needed or record[0] == '"' or bool(needs_quotes(content))
            if not needless and not needs_quotes(content):
                needless = number, content
            if not doubled and '""' in content:
                doubled = number, content
    # Lines that are all whole rows were not meant to be joined by a pair of stray quotes.
    is_syntax = needed and is_well_formed and not (spans_lines and len(widths) == 1)
    # A quoted header shows a writer that quotes all text, and then there is nothing to ask.
    doubt = needless if is_syntax else doubled
    if doubt and not (is_syntax and doubt[0] == skipped + 1):
        reading.ask(
            "quotes",
            doubt[0],
            f"are the quotes around {brief(doubt[1])} part of the text? Other lines decide that "
            f"they are{' not' if is_syntax else ''}. To keep them, set `csv: {{quoting: false}}`. "
            "If they only enclose the cell, set `csv: {quoting: true}`.",
        )
    return is_syntax


def _quoted_records(lines: Iterable[str], first: int) -> Iterator[tuple[int, list[str]]]:
    """The lines of each record, if a quote stays open until the next. Each has its line number."""
    record: list[str] = []
    quotes = size = 0
    for line in lines:
        record.append(line)
        quotes, size = quotes + line.count('"'), size + len(line)
        if quotes % 2 == 0 or size > limits.ROW_BYTES:
            yield first, record
            first, record, quotes, size = first + len(record), [], 0, 0
    if record:
        yield first, record
