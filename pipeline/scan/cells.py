"""Types for CSV cells. A column gets one only if every cell of every split loses nothing by it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..model.arrays import Column, numbers, text_parts
from ..model.batches import Batch, Place
from ..model.findings import Finding, brief, notice
from ..model.schema import CELL, Type

_TRUE, _FALSE = ("true", "True", "TRUE"), ("false", "False", "FALSE")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_NUMBER = r" *[-+]?\d*\.?\d+([eE][-+]?\d+)? *"
_SEPARATED = r"-?(\d+|\d{1,3}([.,\s\pZ']\d{3})+)([.,]\d+)?"
_ADVICE = {
    _NUMBER: "has numbers such as {!r}, whose spelling a float would lose, so it stays text. To "
    "convert it, set `columns: {{{}: float64}}`.",
    _SEPARATED: "has cells such as {!r}, where a separator may mark decimals or thousands, so it "
    'stays text. For a decimal comma, set `csv: {{decimal: ","}}` and `columns: {{{}: float64}}`.',
}
_THOUSANDS = r"-?(0|[1-9]\d{0,2}(\.\d{3})?)"
_THOUSANDS_ADVICE = (
    "has cells such as {!r}, which are read as fractions. If the point marks thousands, save the "
    "file without it. If not, say so with `columns: {{{}: float64}}`."
)
_MISSING = re.compile(
    r"(?i)\s*(#?n/?a|nan|null|none|nil|missing|unknown|\\n|[-\u2013\u2014?.]*|#.*[!?])\s*"
)
_FEW_WORDS = 3


def _matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _as_integers(cells: Any) -> Any:
    """The cells as integers. None unless each is spelt just as its number is."""
    try:
        integers = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return integers if integers.cast(pa.string()).equals(cells) else None


def _as_floats(cells: Any, comma: bool) -> Any:
    return (pc.replace_substring(cells, ",", ".") if comma else cells).cast(pa.float64())


def _is_float(cell: str, decimal: str) -> bool:
    """Whether it is an integer that a float holds, or a float as Python spells it."""
    if _INTEGER.fullmatch(cell):
        return abs(int(cell)) <= 2**53
    try:
        spelling = repr(float(cell.replace(decimal, ".")))
    except ValueError:
        return False
    return spelling.replace(".", decimal) == cell and cell[-1].isdigit()


def _are_floats(cells: Any, decimal: str) -> bool:
    """`_is_float` for all of them. Arrow spells floats of ordinary size as Python does."""
    try:
        floats = _as_floats(cells, decimal == ",")
    except pa.ArrowInvalid:
        return False
    spelt = floats.cast(pa.string())
    spelt = pc.replace_substring(spelt, ".", ",") if decimal == "," else spelt
    size = abs(numbers(floats))
    is_plain = numbers(pc.equal(spelt, cells)) & (size >= 1e-4) & (size < 1e9)
    others = pc.unique(cells.filter(~is_plain))
    return all(_is_float(cell, decimal) for cell in others.to_pylist())


class _Candidate:
    """What one column could still be, given its cells so far."""

    def __init__(self, kinds: list[str], decimal: str) -> None:
        self.kinds, self._decimal = kinds, decimal  # types, then the patterns in _ADVICE
        self.example: tuple[str, Place] | None = None  # a number whose spelling would be lost
        self.may_be_thousands = decimal == "."  # every point so far has three digits after it
        self.thousands: tuple[str, Place] | None = None
        self.numbers = self.others = 0  # how many cells are numbers, and how many are not
        self.words: dict[str, Place] = {}  # those others, while there are few distinct ones

    @property
    def is_text(self) -> bool:
        return not self.kinds and len(self.words) > _FEW_WORDS

    def observe(self, cells: Any, locate: Callable[[str], Place]) -> None:
        """Rule out the types that these cells do not fit. None of the cells may be empty."""
        fits = self._number_kinds(cells)
        if fits:
            self.numbers += len(cells)
        else:
            self._count_words(cells, locate)
        if "bool" in self.kinds and not fits:
            is_bool = pc.all(pc.is_in(cells, pa.array(_TRUE + _FALSE))).as_py()
            fits = {"bool"} if is_bool else set()
        self.kinds = [
            kind
            for kind in self.kinds
            if kind in fits or (kind in _ADVICE and pc.all(_matches(cells, kind)).as_py())
        ]
        if self.kinds[:1] == ["float64"] and self.may_be_thousands:
            self.may_be_thousands = pc.all(_matches(cells, _THOUSANDS)).as_py()
            for cell in cells.filter(pc.match_substring(cells, "."))[:1].to_pylist():
                self.thousands = self.thousands or (cell, locate(cell))
        if self.kinds and self.kinds[0] in _ADVICE and not self.example:
            # Digits alone, as in a postcode or a long id, are text and need no remark.
            odd = pc.unique(cells.filter(pc.invert(pc.ascii_is_decimal(cells)))).to_pylist()
            if cell := next((each for each in odd if not _is_float(each, self._decimal)), None):
                self.example = cell, locate(cell)

    def _number_kinds(self, cells: Any) -> set[str]:
        """The kinds that these cells fit, if they are all integers or all floats."""
        if "int64" in self.kinds and (integers := _as_integers(cells)) is not None:
            values = numbers(integers)
            is_small = values.min() >= -(2**53) and values.max() <= 2**53
            return {"int64", *_ADVICE, *["float64"] * bool(is_small)}
        if "float64" in self.kinds and _are_floats(cells, self._decimal):
            return {"float64", *_ADVICE}
        return set()

    def _count_words(self, cells: Any, locate: Callable[[str], Place]) -> None:
        others = cells.filter(pc.invert(_matches(cells, f"{_NUMBER}|{_SEPARATED}")))
        self.numbers += len(cells) - len(others)
        self.others += len(others)
        for word in pc.unique(others)[: _FEW_WORDS + 1].to_pylist():
            if word not in self.words:
                self.words[word] = locate(word)

    def remark(self, name: str) -> tuple[str, Place] | None:
        if self.kinds[:1] == ["float64"] and self.may_be_thousands and self.thousands:
            return _THOUSANDS_ADVICE.format(self.thousands[0], name), self.thousands[1]
        if self.kinds:
            cell, where = self.example or (None, None)
            return (_ADVICE[self.kinds[0]].format(cell, name), where) if where else None
        if not self.numbers or not 0 < len(self.words) <= _FEW_WORDS:
            return None
        if self.numbers <= self.others and not all(map(_MISSING.fullmatch, self.words)):
            return None
        words = list(self.words)
        return (
            f"holds numbers apart from {', '.join(map(brief, words))}, so it stays text. If such "
            f"a cell means that the value is missing, set `csv: {{nulls: {_listed(words)}}}`.",
            self.words[words[0]],
        )


def _listed(words: list[str]) -> str:
    return json.dumps([word[:80] for word in words], ensure_ascii=False)


class CellTypes:
    def __init__(self, text: set[str], whole: set[str], decimal: str) -> None:
        """Columns in `text` stay text. Those in `whole` go into paths, so may only be integers."""
        self._text, self._whole, self._decimal = text, whole, decimal
        self._candidates: dict[str, _Candidate] = {}

    def observe(self, batch: Batch) -> None:
        for name, (array, type_) in batch.columns.items():
            known = self._candidates.get(name)
            if type_ != CELL or name in self._text or (known and known.is_text):
                continue
            if not len(cells := _without_empty(array).drop_null()):
                continue
            if not known:
                kinds = ["int64"] if name in self._whole else ["int64", "float64", "bool", *_ADVICE]
                known = self._candidates[name] = _Candidate(kinds, self._decimal)
            known.observe(cells, partial(_place_of, batch, array))

    def types(self) -> dict[str, str]:
        first = {name: each.kinds[0] for name, each in self._candidates.items() if each.kinds}
        return {name: kind for name, kind in sorted(first.items()) if kind not in _ADVICE}

    def notices(self) -> list[Finding]:
        names = sorted(self._candidates.keys() - self._whole)
        remarks = {name: self._candidates[name].remark(name) for name in names}
        return [notice(r[0], *r[1], name) for name, r in remarks.items() if r]


def _place_of(batch: Batch, cells: Any, cell: str) -> Place:
    return batch.places.at(pc.index(cells, cell).as_py())


def _without_empty(cells: Any) -> Any:
    """The cells, with null in place of each empty one."""
    is_filled = numbers(pc.binary_length(cells)) > 0
    return (
        cells if is_filled.all() else pc.if_else(is_filled, cells, pa.nulls(len(cells), "string"))
    )


def apply_cell_types(batch: Batch, types: dict[str, str]) -> None:
    for name, kind in types.items():
        if (column := batch.columns.get(name)) and column.type == CELL:
            cells = _without_empty(column.array)
            has_comma = kind == "float64" and b"," in bytes(text_parts(cells)[1])
            values = _as_floats(cells, True) if has_comma else cells.cast(kind)
            batch.columns[name] = Column(values, Type(kind))
