"""CSV, TSV and their relatives: working out the delimiter and whether quotes are syntax."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ..model import limits
from .reading import Chunk, Reading
from .table import Record, read_table
from .text import TextFile, split_lines

_DELIMITERS = "\t|;,"  # ties go to the one least likely to be part of a value
_SAMPLE_LINES = 200
_SAMPLE_BLOCKS = 4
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


def read_delimited(text: TextFile, reading: Reading) -> Iterator[Chunk]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    sample = split_lines("".join(islice(text.whole_lines(), _SAMPLE_BLOCKS)))[:_SAMPLE_LINES]
    stated = _SEPARATOR_LINE.fullmatch(sample[0]) if sample else None
    skipped = 1 if stated else 0
    sample = [line for line in sample[skipped:] if line.strip()]
    delimiter = reading.csv.delimiter or (stated[1] if stated else _detect(sample, reading))
    quoting = reading.csv.quoting
    if quoting is None:
        quoting = delimiter not in "\t|" or _quotes_are_syntax(text, delimiter, skipped)
    dialect = _Dialect(delimiter, quoting, _is_padded(sample, delimiter, reading))
    yield from read_table(_records(text, dialect, skipped, reading), reading)


def _records(text: TextFile, dialect: _Dialect, skipped: int, reading: Reading) -> Iterator[Record]:
    reader, line = dialect.records(islice(text.lines(), skipped, None)), skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + skipped + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        if "field limit" in str(error):
            raise reading.too_large(line) from None
        raise reading.error(
            line,
            f"a quoted cell is not closed properly ({error}). Double the quotes inside it, "
            "or set `csv: {quoting: false}` if quotes are just text.",
        ) from None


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
    usual = "\t" if re.search(r"\.(tsv|tab)(\.gz)?$", reading.manifest, re.IGNORECASE) else ","
    best = max(scores, key=scores.__getitem__)
    return best.delimiter if scores[best][1] else usual


def _is_padded(sample: list[str], delimiter: str, reading: Reading) -> bool:
    """Whether a space follows every delimiter, header and all, as in `id, name`."""
    if delimiter == "\t" or reading.csv.names:
        return False
    lines = re.sub(r'"[^"]*"', '"', "".join(sample)).splitlines()
    header = next((line for line in lines if delimiter in line), "")
    bare = re.compile(re.escape(delimiter) + '[^ "]')
    return f"{delimiter} " in header and not any(map(bare.search, lines))


def _quotes_are_syntax(text: TextFile, delimiter: str, skipped: int) -> bool:
    """Tab and pipe files are as often written with a plain join as with a CSV writer.

    Quotes are syntax only if the whole file is well-formed that way. For pipes, something must
    also have needed quoting, so that a transcript such as `id|"Hello."` keeps its quotes.
    """
    d = re.escape(delimiter)
    cell = rf'(?:"(?:[^"]|"")*+"|[^"{d}\r\n]*+)'
    well_formed = re.compile(rf"{cell}(?:{d}{cell})*+\r?\n?")
    needed, record, odd = delimiter == "\t", "", False
    widths: set[int] = set()
    spans_lines = False
    for line in islice(text.lines(), skipped, None):
        if line.strip():
            widths.add(line.count(delimiter))
        if not record and '"' not in line:
            continue
        record += line
        odd ^= line.count('"') % 2 == 1
        if odd and len(record) <= limits.ROW_BYTES:
            spans_lines = True
            continue
        if not well_formed.fullmatch(record):
            return False
        quoted = re.findall(r'"((?:[^"]|"")*+)"', record)
        needed = needed or record[0] == '"' or any(re.search(f'["{d}\r\n]', q) for q in quoted)
        record = ""
    # Lines that are all whole rows were not meant to be joined by a pair of stray quotes.
    return needed and not record and not (spans_lines and len(widths) == 1)
