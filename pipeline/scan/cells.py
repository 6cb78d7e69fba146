"""Types for CSV cells. A column gets one only if every cell of every split has that one reading."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Collection
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..config.model import Subset
from ..model.arrays import Column, numbers, text_parts
from ..model.batches import Batch, Place
from ..model.fields import field_label
from ..model.findings import Finding, brief
from ..model.questions import question
from ..model.schema import CELL, Type
from ..readers.reading import yaml_text
from ..readers.records import with_nulls
from ..readers.spellings import MISSING, PLACEHOLDER
from ..work.scanned import CellType
from .manifests import columns_in_paths, stated_columns

_SPACERS = ("'", "\u2019", " ", "\u00a0", "\u202f")
"""What may stand between thousands, besides the point or comma that does not mark decimals."""
_LARGEST_EXACT_INTEGER = 2**53
_SAFE_DIGITS = 15  # a float keeps any number that has no more


def _number_pattern(decimal: str) -> str:
    """A number with this decimal mark. A leading zero, as in 007, makes a code and not a number."""
    separators = ["," if decimal == "." else ".", *_SPACERS]
    grouped = "|".join(rf"[1-9]\d{{0,2}}([{each}]\d{{3}})+" for each in separators)
    digits = rf"(0|[1-9]\d*|{grouped})([{decimal}]\d+)?|[{decimal}]\d+"
    return rf"[-+]?(({digits})([eE][-+]?\d+)?|[iI]nf(inity)?)"


_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")
_PATTERNS = {mark: _number_pattern(mark) for mark in ".,"}
_SIGNS = (".", ",", "-", "+", "e", "E", "e+", "E+", "nf", *_SPACERS)
_AMOUNT = r"[-+]?\d[\d.,\pZ]*"
_DRESSED = (
    rf"-?\p{{Sc}}\pZ?{_AMOUNT}|{_AMOUNT}(\p{{Sc}}|%)|\(\p{{Sc}}?{_AMOUNT}\)|{_AMOUNT}-"
    r"|[\x{ff10}-\x{ff19}\x{ff0c}-\x{ff0e}]+"
)
"""A number with a currency or a percent sign, an accountant's minus, or full-width digits."""
_FEW_WORDS = 3
_MOST_VERSIONS = 10_000  # a column with more distinct values holds measurements

_Locate = Callable[[str], Place]


class _Cell(NamedTuple):
    text: str
    place: Place


class _Evidence:
    """What the cells of one column have been so far."""

    def __init__(self, name: str, decimal: str | None) -> None:
        self.name, self.is_text = name, False
        self.marks = [decimal] if decimal else [".", ","]  # the decimal marks that fit all numbers
        self.signs: dict[str, _Cell] = {}  # the first number that has each of _SIGNS
        self.numbers = self.others = 0
        self.words: dict[str, Place] = {}  # the first few of those others
        self.are_booleans = self.are_near_numbers = True  # of all the others
        self.too_precise: _Cell | None = None
        self.spellings: set[str] = set()

    def observe(self, cells: Any, locate: _Locate) -> None:
        """The cells are tidied, and none is null."""
        if (integers := _as_integers(cells)) is not None:
            self.numbers += len(cells)
            for extreme in pc.min_max(integers).as_py().values():
                if abs(extreme) > _LARGEST_EXACT_INTEGER:
                    self.too_precise = _Cell(str(extreme), locate(str(extreme)))
                if extreme < 0 and "-" not in self.signs:
                    self.signs["-"] = _Cell(str(extreme), locate(str(extreme)))
            return
        if not (marks := self._fitting_marks(cells)):
            is_number = _matches(cells, "|".join(_PATTERNS.values()))
            self._observe_others(cells.filter(pc.invert(is_number)), locate)
            cells = cells.filter(is_number)
            marks = self._fitting_marks(cells)
        if len(cells) and not self.is_text:
            self.marks = marks
            self._observe_numbers(cells, locate)

    def _fitting_marks(self, cells: Any) -> list[str]:
        return [mark for mark in self.marks if not _matches(cells, _PATTERNS[mark]).false_count]

    def _observe_numbers(self, cells: Any, locate: _Locate) -> None:
        self.numbers += len(cells)
        text = _text_of(cells)
        rest = text.translate(None, b"0123456789")  # far shorter, so it is searched first
        for sign in _SIGNS:
            if sign not in self.signs and sign.encode() in rest and sign.encode() in text:
                cell = cells.filter(pc.match_substring(cells, sign))[0].as_py()
                self.signs[sign] = _Cell(cell, locate(cell))
        if len(self.spellings) <= _MOST_VERSIONS:
            fractions = pc.unique(cells.filter(pc.match_substring(cells, ".")))
            self.spellings.update(fractions[: _MOST_VERSIONS + 1].to_pylist())
        if not self.marks:
            return
        plain = _plainly_spelt(cells, self.marks[0])
        if long := _too_precise(plain):
            integers = [cell for cell in long if cell.lstrip("-").isdigit()]
            self.is_text = _as_integers(pa.array(integers, pa.string())) is None  # long ids
            cell = cells[pc.index(plain, long[0]).as_py()].as_py()
            self.too_precise = self.too_precise or _Cell(cell, locate(cell))

    def _observe_others(self, others: Any, locate: _Locate) -> None:
        self.others += len(others)
        for word in pc.unique(others)[: _FEW_WORDS + 1].to_pylist():
            if word not in self.words and len(self.words) <= _FEW_WORDS:
                self.words[word] = locate(word)
        self.are_booleans &= not pc.is_in(others, pa.array(_BOOLEANS)).false_count
        self.are_near_numbers &= not _matches(others, f"{_DRESSED}|{PLACEHOLDER}").false_count
        has_many_words = len(self.words) > _FEW_WORDS
        has_codes = bool(pc.ascii_is_decimal(others).true_count)
        self.is_text = has_codes or (
            has_many_words and not self.are_booleans and not self.are_near_numbers
        )

    @property
    def shown_mark(self) -> str | None:
        """The decimal mark, if the numbers have one that cannot separate thousands."""
        is_clear = len(self.marks) == 1 and self.marks[0] in self.signs
        return self.marks[0] if is_clear and not (self.is_text or self.others) else None

    @property
    def has_both_separators(self) -> bool:
        mark = self.shown_mark
        return mark is not None and self.has("," if mark == "." else ".", *_SPACERS)

    def has(self, *signs: str) -> bool:
        return any(sign in self.signs for sign in signs)

    def rival_versions(self) -> tuple[str, str] | None:
        """Two cells such as 3.1 and 3.10, or 3.9 and 3.10, that only version numbers explain."""
        if len(self.spellings) > _MOST_VERSIONS or self.has("-", ",", "e", "E"):
            return None
        seen: dict[str, str] = {}
        for cell in sorted(self.spellings):
            short = cell.rstrip("0")
            if not short.endswith(".") and seen.setdefault(short, cell) != cell:
                return seen[short], cell
            if cell.endswith(".9") and f"{cell[:-1]}10" in self.spellings:
                return cell, f"{cell[:-1]}10"
        return None


class CellTypes:
    """Observes all the batches, and then settles `types` and `findings`."""

    def __init__(self, subset: Subset) -> None:
        self._decimal = subset.csv.decimal
        self._habit: str | None = None  # the decimal mark, if the numbers leave no doubt
        self._declared = {
            str(path[0])
            for path, type_ in subset.columns
            if len(path) == 1 and type_.family in ("integer", "float")
        }
        self._text = (stated_columns(subset) - self._declared) | {"file_name"}
        # These go into paths, so their spelling must survive: they may only be plain integers.
        self._in_paths = columns_in_paths(subset)
        self._columns: dict[str, _Evidence] = {}
        self.has_cells = False
        self.types: dict[str, CellType] = {}
        self.findings: list[Finding] = []

    def observe(self, batch: Batch) -> None:
        for name, (array, type_) in batch.columns.items():
            self.has_cells |= type_ == CELL
            if type_ != CELL or name in self._text:
                continue
            column = self._columns.setdefault(name, _Evidence(name, self._decimal))
            if name in self._in_paths:
                column.is_text |= _as_integers(with_nulls(array, [""])) is None
            if column.is_text:
                continue
            cells = _tidied(array, self._missing(name))
            if len(filled := cells.drop_null()):
                column.observe(filled, partial(_place_of, batch, cells))

    def _missing(self, name: str) -> list[str]:
        """A column that is declared a float can hold NaN itself, so that is left to its type."""
        return [each for each in MISSING if name not in self._declared or "nan" not in each.lower()]

    def settle(self, has_semicolons: bool) -> None:
        """Semicolons between the cells are the habit where numbers have a decimal comma."""
        shown = {column.shown_mark for column in self._columns.values()}
        # A column such as 1,234.5 also shows how the file separates thousands.
        grouped = [each.shown_mark for each in self._columns.values() if each.has_both_separators]
        if grouped and len(shown - {None}) == 1:
            self._habit = grouped[0]
        for name, column in sorted(self._columns.items()):
            if column.is_text:
                continue
            if column.others:
                self._settle_words(column)
            elif column.numbers and (mark := self._decimal_mark(column, shown, has_semicolons)):
                self._settle_numbers(column, mark)
            if name in self._declared:  # a cell that does not fit is a problem in the next stage
                self.findings = [each for each in self.findings if each.field != name]

    def _decimal_mark(
        self, column: _Evidence, shown: set[str | None], semicolons: bool
    ) -> str | None:
        """None if the column stays text."""
        if not column.marks:
            rivals = ".," if self._decimal == "," else ",."
            cell = next(column.signs[sign] for sign in rivals if column.has(sign))
            doubt = f"{brief(cell.text)} is not written as the other numbers are"
            self._ask_about_text(column, cell.place, doubt, "Write them all alike.")
            return None
        if self._decimal or not column.has(".", ",", *_SPACERS):
            return self._decimal or "."
        if self._habit in column.marks:
            return self._habit
        mark = column.shown_mark
        if mark and (mark == "." or semicolons or column.has_both_separators):
            return mark
        may_be_point = "." in column.marks and column.has(".")
        if may_be_point and "," not in shown and ("." in shown or not semicolons):
            return "."
        if "," in column.marks and column.has(",") and semicolons and shown - {None} == {","}:
            return ","
        cell = next(column.signs[sign] for sign in (".", ",", *_SPACERS) if column.has(sign))
        values = {each: _plainly_spelt(pa.array([cell.text]), each)[0] for each in column.marks}
        readings = [f'For {values[each]}, set `csv: {{decimal: "{each}"}}`.' for each in values]
        text = f"what is {brief(cell.text)}? {' '.join(readings)}"
        self._ask("decimal_mark", column, cell.place, text)
        return "." if may_be_point else None

    def _settle_numbers(self, column: _Evidence, mark: str) -> None:
        name, is_declared = column.name, column.name in self._declared
        if column.has("+", "e", "E") and not column.has(mark, "-", "e+", "E+"):
            return  # such as the dialling code +44, or the hash 12e3
        if not column.has(mark, "e", "E", "nf"):
            self.types[name] = CellType("int64", mark)
        elif cell := column.too_precise:
            text = f"a float would round {brief(cell.text)}, so the column stays text."
            self.findings.append(Finding("stays_text", (text,), *cell.place, name))
        elif mark == "." and not is_declared and (rivals := column.rival_versions()):
            text = (
                f"has both {rivals[0]} and {rivals[1]}, as versions do, so it stays text. For "
                f"numbers, set {_declaration(column, 'float64')}."
            )
            self.findings.append(Finding("stays_text", (text,), *column.signs["."].place, name))
        else:
            self.types[name] = CellType("float64", mark)

    def _settle_words(self, column: _Evidence) -> None:
        words, name = list(column.words), column.name
        listed = json.dumps([word[:80] for word in words], ensure_ascii=False)
        if_missing = f"If that marks a missing value, set `csv: {{nulls: {listed}}}`."
        dressed = [word for word in words if not re.fullmatch(PLACEHOLDER, word)]
        if column.are_booleans and not column.numbers:
            self.types[name] = CellType("bool")
        elif column.are_near_numbers and dressed:
            doubt = f"{brief(dressed[0])} is not a plain number"
            remedy = "For numbers, save the file without such formatting."
            self._ask_about_text(column, column.words[dressed[0]], doubt, remedy)
        elif column.are_near_numbers and column.numbers:
            doubt = f"there is {brief(words[0])} among the numbers"
            self._ask_about_text(column, column.words[words[0]], doubt, if_missing)
        elif column.numbers and name in words:
            doubt = "the header is repeated here"
            self._ask_about_text(column, column.words[name], doubt, "Delete this line.")
        elif column.numbers > column.others and len(words) <= _FEW_WORDS:
            doubt = f"holds numbers apart from {', '.join(map(brief, words))}"
            place = column.words[words[0]]
            # Whole numbers and a few words are often classes, as 1 to 22, X and Y are.
            if column.has(".", ",") or any(re.search(r"\d | \d", word) for word in words):
                self._ask_about_text(column, place, doubt, f"Correct that. {if_missing}")
            else:
                text = f"{doubt}, so it stays text. {if_missing}"
                self.findings.append(Finding("stays_text", (text,), *place, name))

    def _ask_about_text(self, column: _Evidence, place: Place, doubt: str, remedy: str) -> None:
        text = f"{doubt}, so the column would be text. {remedy}"
        self._ask("numbers_as_text", column, place, text)

    def _ask(self, name: str, column: _Evidence, place: Place, text: str) -> None:
        text += f" For text, set {_declaration(column, 'string')}."
        self.findings.append(question(name, text, *place, column.name))


def _declaration(column: _Evidence, kind: str) -> str:
    return f"`columns: {{{yaml_text(field_label((column.name,)))}: {kind}}}`"


def _place_of(batch: Batch, cells: Any, cell: str) -> Place:
    return batch.places.at(pc.index(cells, cell).as_py())


def apply_cell_types(batch: Batch, types: dict[str, CellType]) -> None:
    for name, (kind, decimal) in types.items():
        if (column := batch.columns.get(name)) and column.type == CELL:
            cells = _tidied(column.array)
            plain = cells if kind == "bool" else _plainly_spelt(cells, decimal)
            batch.columns[name] = Column(plain.cast(kind), Type(kind))


def _matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _text_of(cells: Any) -> bytes:
    """All the cells run together, which is much quicker to search than each of them."""
    offsets, data = text_parts(cells)
    return bytes(data[offsets[0] : offsets[-1]])


def _tidied(cells: Any, missing: Collection[str] = MISSING) -> Any:
    """The cells without padding, with plain minus signs, and with null for a missing value."""
    if not _text_of(cells).translate(None, b"0123456789.,-+eE"):
        return cells if numbers(pc.binary_length(cells)).all() else with_nulls(cells, [""])
    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
    return with_nulls(cells, ["", *missing])


def _plainly_spelt(cells: Any, decimal: str) -> Any:
    """Tidied cells that fit one of `_PATTERNS`, as Arrow can cast them."""
    text = _text_of(cells)
    for mark in ("+", "," if decimal == "." else ".", *_SPACERS):
        if mark.encode() in text:
            cells = pc.replace_substring(cells, mark, "")
    return pc.replace_substring(cells, ",", ".") if decimal == "," else cells


def _as_integers(cells: Any) -> Any:
    """The cells as integers. None unless each is spelt just as its number is."""
    if _text_of(cells).translate(None, b"0123456789-"):  # a cast that fails is slow
        return None
    try:
        integers = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return integers if integers.cast(pa.string()).equals(cells) else None


def _too_precise(plain: Any) -> list[str]:
    """Those of these plainly spelt numbers from which a float would take digits."""
    floats = plain.cast(pa.float64())
    size = abs(numbers(floats))
    is_long = numbers(pc.binary_length(plain)) > _SAFE_DIGITS
    doubtful = is_long | (size < 1e-300) | (size > 1e300)
    plain, floats = plain.filter(doubtful), floats.filter(doubtful)
    respelt = pc.unique(plain.filter(pc.not_equal(floats.cast(pa.string()), plain)))
    return [cell for cell in respelt.to_pylist() if not _survives_as_float(cell)]


def _survives_as_float(cell: str) -> bool:
    """Whether the float, rounded to as many places as the cell has, gives the cell again."""
    number = float(cell)
    if cell.lstrip("-").isdigit():
        return len(cell) < 20 and abs(int(cell)) <= _LARGEST_EXACT_INTEGER
    if math.isinf(number):
        return "i" in cell.lower()
    try:
        exact = Decimal(cell)
        last_place = Decimal(1).scaleb(int(exact.as_tuple().exponent))
        return exact == Decimal(repr(number)) or 2 * abs(Decimal(number) - exact) <= last_place
    except ArithmeticError:  # an exponent that not even Decimal takes
        return False
