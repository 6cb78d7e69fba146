"""What every reader is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..config.model import CsvSettings, JsonSettings
from ..errors import DataError
from ..model import limits
from ..model.fields import FieldPath
from ..model.findings import Finding, notice, place
from ..model.schema import Type
from ..model.values import Values

# Every stage takes rows a chunk at a time, and is quicker while one fits in the processor's cache.
CHUNK_ROWS = 2048
CHUNK_CHARACTERS = 250_000


def loose_name(name: str) -> str:
    """Under which `File Name` is the column `file_name`."""
    return "_".join(name.casefold().split())


class Chunk(NamedTuple):
    values: list[Values]
    lines: list[int]
    textual: bool = False


@dataclass
class Reading:
    """One manifest being read."""

    manifest: str
    report: Callable[[Finding], None]
    csv: CsvSettings = field(default_factory=CsvSettings)
    json: JsonSettings = field(default_factory=JsonSettings)
    columns: list[str] = field(default_factory=list)  # known already; a header may add to them
    types: dict[FieldPath, Type] = field(default_factory=dict)  # those that the file states
    position: int = 0  # how many of its bytes have been read

    def known_among(self, cells: Iterable[object]) -> int:
        """How many of these cells could be the header of a column that is known already."""
        return len(set(map(loose_name, self.columns)) & {loose_name(str(cell)) for cell in cells})

    def notice(self, line: int | None, text: str) -> None:
        self.report(notice(text, self.manifest, line))

    def bad_row(self, line: int, complaint: str) -> None:
        self.report(Finding("bad_row", (complaint,), self.manifest, line))

    def error(self, line: int | None, complaint: str) -> DataError:
        """For a fault after which the rest of the file cannot be trusted."""
        return DataError(f"{place(self.manifest, line)}: {complaint}")

    def too_large(self, line: int) -> DataError:
        return self.error(
            line,
            f"this row is over the limit of {limits.ROW_BYTES:,} bytes. "
            "Look for an unclosed quote or bracket, or move large values to asset files.",
        )
