"""Types for CSV cells. A column gets one only if every cell of every split loses nothing by it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ..model.findings import Finding
from ..model.rows import Rows

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_BOOLEANS = {"true": True, "True": True, "TRUE": True}
_BOOLEANS |= {"false": False, "False": False, "FALSE": False}
_NUMBER_LIKE = {
    "has numbers such as {!r}, whose spelling a float would lose, so it stays text. To convert "
    "it, set `columns: {{{}: float64}}`.": re.compile(r" *[-+]?\d*\.?\d+([eE][-+]?\d+)? *"),
    "has cells such as {!r}, where a separator may mark decimals or thousands, so it stays text. "
    'For a decimal comma, set `csv: {{decimal: ","}}` and `columns: {{{}: float64}}`.': re.compile(
        r"-?(\d+|\d{1,3}([.,\s']\d{3})+)([.,]\d+)?"
    ),
}


def _is_integer(cell: str) -> bool:
    return bool(_INTEGER.fullmatch(cell)) and -(2**63) <= int(cell) < 2**63


class CellTypes:
    def __init__(self, text: set[str], whole: set[str], decimal: str) -> None:
        """Columns in `text` stay text. Those in `whole` go into paths, so may only be integers."""
        self._text, self._whole, self._decimal = text, whole, decimal
        self._tests: dict[str, Callable[[str], object]] = {
            "int64": _is_integer,
            "float64": self._is_float,
            "bool": _BOOLEANS.__contains__,
            **{advice: pattern.fullmatch for advice, pattern in _NUMBER_LIKE.items()},
        }
        self._possible: dict[str, list[str]] = {}
        self._examples: dict[str, tuple[str, str, int]] = {}

    def _is_float(self, cell: str) -> bool:
        if _INTEGER.fullmatch(cell):
            return abs(int(cell)) <= 2**53
        try:
            spelling = repr(float(cell.replace(self._decimal, ".")))
        except ValueError:
            return False
        return spelling.replace(".", self._decimal) == cell and cell[-1].isdigit()

    def observe(self, rows: Rows) -> None:
        for name in set().union(*rows.values) - self._text:
            if self._possible.get(name) == []:
                continue
            column = [row.get(name, "") for row in rows.values]
            if not (cells := set(column) - {""}):
                continue
            start = ["int64"] if name in self._whole else self._tests
            possible = [
                k for k in self._possible.get(name, start) if all(map(self._tests[k], cells))
            ]
            self._possible[name] = possible
            if possible and possible[0] in _NUMBER_LIKE and name not in self._examples:
                # Digits alone, as in a postcode or a long id, are text and need no remark.
                odd = (
                    n for n, c in enumerate(column) if c and not (c.isdigit() or self._is_float(c))
                )
                if (at := next(odd, None)) is not None:
                    self._examples[name] = (column[at], rows.manifests[at], rows.lines[at])

    def types(self) -> dict[str, str]:
        first = {name: kinds[0] for name, kinds in sorted(self._possible.items()) if kinds}
        return {name: kind for name, kind in first.items() if kind not in _NUMBER_LIKE}

    def notices(self) -> list[Finding]:
        return [
            Finding("notice", (self._possible[name][0].format(cell, name),), manifest, line, name)
            for name, (cell, manifest, line) in sorted(self._examples.items())
            if self._possible[name]
        ]


def apply_cell_types(rows: Rows, types: dict[str, str]) -> None:
    parsers: dict[str, Callable[[str], Any]] = {
        "int64": int,
        "float64": lambda cell: float(cell.replace(",", ".")),
        "bool": _BOOLEANS.__getitem__,
    }
    for name, kind in types.items():
        parse = parsers[kind]
        for row in rows.values:
            if name in row:
                row[name] = parse(row[name]) if row[name] else None
