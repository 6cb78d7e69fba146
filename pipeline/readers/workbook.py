"""Excel workbooks."""

from __future__ import annotations

import datetime
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO
from xml.etree import ElementTree

from ..errors import import_extra
from ..model import limits
from ..model.batches import Batch
from ..model.phrases import nearest
from .header import Record
from .reading import Reading, yaml_text
from .records import RecordTable
from .spellings import MISSING

_DAMAGE = (zipfile.BadZipFile, ElementTree.ParseError, KeyError, ValueError)
_SAMPLE_ROWS = 20
_NOTE_ROWS = 5
_IF_HIDDEN = "To leave out all that is hidden, set `csv: {skip: [hidden]}`."
_OF_INTEREST = re.compile(rb'hidden="(1|true)"|t="e"|[<:]f[ >]| (width|ht)="0"')
_ZERO_PADDED = re.compile(r"00+([- ]0+)*")


def read_workbook(stream: BinaryIO, reading: Reading) -> Iterator[Batch]:
    calamine = import_extra("python_calamine", "xlsx", f"Reading {reading.manifest}")
    try:
        archive = zipfile.ZipFile(stream)
        if sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_BYTES:
            raise reading.error(None, "the workbook unpacks to over 2 GB. Save it as CSV.")
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        sheet = book.get_sheet_by_name(_choose_sheet(book, reading))
        markup = _Markup(archive, sheet.name)
    except (calamine.CalamineError, *_DAMAGE) as error:
        raise reading.error(None, f"this is not a whole xlsx file ({error}).") from None
    visible = calamine.SheetVisibleEnum.Visible
    is_shown = {each.name: each.visible == visible for each in book.sheets_metadata}
    if not is_shown[sheet.name] and not reading.csv.sheet:
        setting = f"`csv: {{sheet: {yaml_text(sheet.name)}}}`"
        reading.ask("hidden_cells", None, f"the sheet is hidden. To read it, set {setting}.")
    if sheet.height:
        yield from _read_sheet(sheet, markup, reading)


def _read_sheet(sheet: Any, markup: _Markup, reading: Reading) -> Iterator[Batch]:
    first = sheet.start[1] + 1  # calamine leaves out the empty columns on the left
    skips_hidden, table = "hidden" in reading.csv.skip, RecordTable(reading)
    skipped_rows = markup.hidden_rows if skips_hidden else set()
    skipped_columns = markup.hidden_columns if skips_hidden else set()
    columns = [each for each in range(first, first + sheet.width) if each not in skipped_columns]
    suspects = markup.hidden_columns.intersection(columns)
    hidden_rows, hidden_columns = list[int](), set[int]()  # that are read, and hold something

    def records() -> Iterator[Record]:
        for row, values in enumerate(sheet.iter_rows(), 1):
            if row in skipped_rows:
                continue
            cells = {
                column: _text(value, markup.zero_formats.get((row, column)), reading)
                for column, value in enumerate(values, first)
            }
            hidden_columns.update(filter(cells.get, suspects))
            if row in markup.hidden_rows and any(cells.values()):
                hidden_rows.append(row)
            yield Record(row, [cells.get(column, "") for column in columns])

    yield from table.read(records())
    names = dict(zip(columns, table.names, strict=False))
    if rows := hidden_rows:
        which = "this row is" if len(rows) == 1 else f"{len(rows):,} rows such as this are"
        text = f"{which} hidden or filtered out in the workbook. {_IF_HIDDEN}"
        reading.ask("hidden_cells", rows[0], text)
    for column in sorted(hidden_columns):
        text = f"column {_column_letters(column)} is hidden in the workbook. {_IF_HIDDEN}"
        reading.ask("hidden_cells", None, text, names.get(column))
    # calamine gives an error, or a formula that was never calculated, as an empty cell.
    for (error, column), rows in markup.failures.items():
        rows = [row for row in rows if row not in skipped_rows]
        is_null = error in MISSING or (error and error in reading.csv.nulls)
        if rows and column not in skipped_columns and not is_null:
            cell = f"{_column_letters(column)}{rows[0]}"
            which = cell if len(rows) == 1 else f"{len(rows):,} cells such as {cell}"
            reading.ask("formulas", rows[0], _failure_text(error, which), names.get(column))


def _text(value: Any, zero_format: str | None, reading: Reading) -> str:
    """The cell as a CSV file would hold it, so that both get the same types."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if not isinstance(value, int | float):
        return str(value)
    if not float(value).is_integer() or abs(value) > 2**53:
        return str(value).replace(".", reading.csv.decimal_mark)
    return _padded(int(value), zero_format) if zero_format and value >= 0 else str(int(value))


def _failure_text(error: str, cells: str) -> str:
    if error:
        return (
            f"the error {error} in {cells} would be an empty cell. Correct the formula, or set "
            f'`csv: {{nulls: ["{error}"]}}`.'
        )
    return (
        f"the formula in {cells} was never calculated, and would be an empty cell. "
        "Open the workbook in a spreadsheet program, and save it."
    )


def _padded(number: int, zero_format: str) -> str:
    """As the sheet shows it: 501 is 00501 in the format 00000."""
    places = zero_format.count("0")
    digits = str(number).zfill(places)
    extra, rest = digits[:-places], iter(digits[-places:])
    return extra + "".join(next(rest) if each == "0" else each for each in zero_format)


def _choose_sheet(book: Any, reading: Reading) -> str:
    names: list[str] = book.sheet_names
    if stated := reading.csv.sheet:
        if stated not in names:
            raise reading.error(None, f"there is no sheet {stated!r}. {nearest(stated, names)}")
        return stated
    sheets = {name: book.get_sheet_by_name(name) for name in names} if len(names) > 1 else {}
    names = [name for name, sheet in sheets.items() if sheet.height] or names[:1]
    if len(names) == 1:
        return names[0]
    heads = {name: chain(*sheets[name].to_python(nrows=_SAMPLE_ROWS)) for name in names}
    fitting = [name for name in names if reading.known_among(heads[name])]
    # A few lines in one column are notes.
    tables = [name for name in names if sheets[name].width > 1 or sheets[name].height > _NOTE_ROWS]
    if len(likely := fitting or tables) != 1:
        raise reading.error(
            None,
            f"the rows could be on any of the sheets {', '.join(names)}. "
            f"Choose one with `csv: {{sheet: {yaml_text(names[0])}}}`.",
        )
    reason = "has the config's columns" if fitting else "holds a table"
    reading.notice(None, f"only the sheet {likely[0]!r} {reason}, so it is the one read.")
    return likely[0]


class _Markup:
    """What a worksheet's XML says and calamine does not. Rows and columns count from 1."""

    def __init__(self, archive: zipfile.ZipFile, sheet: str) -> None:
        self.hidden_rows, self.hidden_columns = set[int](), set[int]()
        # The rows that show an error in a column. It is "" for a formula never calculated.
        self.failures: dict[tuple[str, int], list[int]] = {}
        self.zero_formats: dict[tuple[int, int], str] = {}  # such as "00000", by row and column
        xml, formats, row = _sheet_xml(archive, sheet), _zero_formats(archive), 0
        if not formats and not _OF_INTEREST.search(xml):
            return
        for _, element in ElementTree.iterparse(io.BytesIO(xml)):
            if element.tag.endswith("}col") and _is_hidden(element, "width"):
                first, last = int(element.attrib["min"]), int(element.attrib["max"])
                self.hidden_columns.update(range(first, min(last, 16_384) + 1))
            elif element.tag.endswith("}row"):
                row = int(element.get("r", row + 1))
                self._read_row(element, row, formats)
                element.clear()

    def _read_row(self, cells: ElementTree.Element, row: int, formats: dict[str, str]) -> None:
        if _is_hidden(cells, "ht"):
            self.hidden_rows.add(row)
        column = 0
        for cell in cells:
            column = _column_number(cell.get("r", "")) or column + 1
            value, kind = cell.findtext("{*}v") or "", cell.get("t")
            if kind == "e" or (not value and kind != "str" and cell.find("{*}f") is not None):
                self.failures.setdefault((value, column), []).append(row)
            if pattern := formats.get(cell.get("s", "0")):
                self.zero_formats[row, column] = pattern


def _is_hidden(element: ElementTree.Element, size: str) -> bool:
    return element.get("hidden") in ("1", "true") or element.get(size) == "0"


def _column_number(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _column_letters(number: int) -> str:
    above, last = divmod(number - 1, 26)
    return (_column_letters(above) if above else "") + chr(ord("A") + last)


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    sheets = {sheet.get("name"): sheet for sheet in book.iterfind(".//{*}sheet")}
    link = next(value for key, value in sheets[name].items() if key.endswith("}id"))
    return archive.read(posixpath.join("/xl", targets[link]).lstrip("/"))


def _zero_formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """The number formats that pad with zeros, by the number of the style that has each."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {
        each.get("numFmtId"): re.sub(r'["\\]', "", each.get("formatCode", "").partition(";")[0])
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = [codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/{*}xf")]
    return {str(at): code for at, code in enumerate(used) if _ZERO_PADDED.fullmatch(code)}
