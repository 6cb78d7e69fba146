"""What every reader is given, and what it gives back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from json import dumps
from typing import TypeVar

from ..config.model import CsvSettings, JsonSettings
from ..errors import DataError
from ..model import limits
from ..model.findings import Finding, notice, place
from ..model.questions import question

T = TypeVar("T")

# Python values are quicker to work on while a chunk of them fits in the processor's cache.
CHUNK_ROWS = 2048
CHUNK_CHARACTERS = 250_000
BLOCK_BYTES = 2_000_000  # of text, for Arrow to parse
BATCH_ROWS = 65_536
PARSING_THREADS = 2


class UnreadableFile(DataError):
    line: int | None
    complaint: str


def rows_per_batch(columns: int) -> int:
    return max(min(BATCH_ROWS, limits.ROW_GROUP_CELLS // (columns or 1)), 1)


def yaml_text(text: str) -> str:
    """A name as a config must spell it, for advice that works as it is printed."""
    is_plain = re.fullmatch(r"(?!(?i:true|false|null)$)[^\W\d][\w.]*", text)
    return text if is_plain else dumps(text, ensure_ascii=False)


def loose_name(name: str) -> str:
    """A name without its case and spacing, so that `File Name` matches `file_name`."""
    return "_".join(name.casefold().split())


def runs(
    items: Iterable[T], size: Callable[[T], int], most_size: int, most_items: int = CHUNK_ROWS
) -> Iterator[list[T]]:
    """The items in lists. A list ends with the item that takes it to either limit."""
    run: list[T] = []
    total = 0
    for item in items:
        run.append(item)
        total += size(item)
        if total >= most_size or len(run) >= most_items:
            yield run
            run, total = [], 0
    if run:
        yield run


@dataclass
class Reading:
    """One manifest being read."""

    manifest: str
    report: Callable[[Finding], None]
    csv: CsvSettings = field(default_factory=CsvSettings)
    json: JsonSettings = field(default_factory=JsonSettings)
    columns: list[str] = field(default_factory=list)  # known already; a header may add to them
    fast: bool = False  # whether Arrow may parse JSON Lines, which loses the order of the keys
    exact: bool = True  # if not, batches need not be: see `Batch.is_exact`
    may_grow: bool = False  # whether lines may be added to a JSON Lines file meanwhile
    delimiter: str = ""  # the one that the reader found
    position: int = 0  # how many of its bytes have been read

    def known_among(self, cells: Iterable[object]) -> int:
        """How many of these cells could be the header of a column that is known already."""
        return len(set(map(loose_name, self.columns)) & {loose_name(str(cell)) for cell in cells})

    def notice(self, line: int | None, text: str) -> None:
        self.report(notice(text, self.manifest, line))

    def ask(self, name: str, line: int | None, text: str, column: str | None = None) -> None:
        self.report(question(name, text, self.manifest, line, column))

    def bad_row(self, line: int, complaint: str) -> None:
        self.report(Finding("bad_row", (complaint,), self.manifest, line))

    def error(self, line: int | None, complaint: str) -> DataError:
        """The error for a fault after which the rest of the file cannot be trusted."""
        error = UnreadableFile(f"{place(self.manifest, line)}: {complaint}")
        error.line, error.complaint = line, complaint
        return error

    def too_large(self, line: int) -> DataError:
        return self.error(
            line,
            f"this row is over the limit of {limits.ROW_BYTES:,} bytes. "
            "Look for an unclosed quote or bracket, or move large values to asset files.",
        )
