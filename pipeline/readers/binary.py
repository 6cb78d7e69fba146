"""Parquet files and Excel workbooks."""

from __future__ import annotations

import datetime
import json
import zipfile
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from ..errors import import_extra
from ..model.fields import EACH, FieldPath, field_label, slots
from ..model.phrases import nearest
from ..model.schema import INTEGER_RANGES, Type
from ..model.values import plain
from .reading import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, Reading
from .table import read_table

# A workbook is read whole, unlike every other format.
_WORKBOOK_BYTES = 2_000_000_000
_FLOATS = {"float": "float32", "halffloat": "float32"}
_INFERRED = ("null", "bool", "int64", "double", "string", "binary")


def read_parquet(stream: BinaryIO, reading: Reading) -> Iterator[Chunk]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        for field in file.schema_arrow:
            _state_types((field.name,), field.type, reading)
        _state_class_labels(file.schema_arrow.metadata or {}, reading)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        widest = max((g.total_byte_size // (g.num_rows or 1) for g in groups), default=0)
        row = 1
        for batch in file.iter_batches(min(CHUNK_ROWS, CHUNK_CHARACTERS // (widest + 1) + 1)):
            values = _decode(plain(batch.to_pylist()), reading)
            yield Chunk(values, list(range(row, row := row + len(values))))
    except (pa.ArrowException, OSError) as error:
        raise reading.error(None, f"this is not a whole Parquet file ({error}).") from None


def _state_types(path: FieldPath, arrow: Any, reading: Reading) -> None:
    """Record the types that plain values would not show, so that they are published as they are."""
    import pyarrow as pa

    name = str(arrow).removeprefix("large_").removesuffix("_view")
    if pa.types.is_struct(arrow):
        for field in arrow:
            _state_types((*path, field.name), field.type, reading)
    elif pa.types.is_dictionary(arrow):
        _state_types(path, arrow.value_type, reading)
    elif name.startswith(("list", "fixed_size_list")):
        _state_types((*path, EACH), arrow.value_type, reading)
    elif name == "extension<arrow.json>":
        reading.types[path] = Type("json")
    elif name in _INFERRED or name.startswith("fixed_size_binary"):
        pass
    elif name in INTEGER_RANGES or name in _FLOATS or name.startswith(("time", "decimal128")):
        reading.types[path] = Type(_FLOATS.get(name, name))
    elif name.startswith("date"):
        reading.types[path] = Type("date32")
    else:
        raise reading.error(
            None,
            f"{field_label(path)} has the type {arrow}, which shardship cannot carry. Cast it.",
        )


def _state_class_labels(metadata: dict[bytes, bytes], reading: Reading) -> None:
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    for name, feature in features.items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            reading.types[(name,)] = Type("class_label", names=tuple(feature["names"]))


def _decode(rows: list[dict[str, Any]], reading: Reading) -> list[dict[str, Any]]:
    for path, stated in reading.types.items():
        if stated.kind in ("json", "class_label"):
            names = dict(enumerate(stated.names))
            for holder, key in (slot for row in rows for slot in slots(row, path)):
                if holder[key] is not None:
                    holder[key] = names.get(holder[key]) if names else json.loads(holder[key])
    return rows


def read_workbook(stream: BinaryIO, reading: Reading) -> Iterator[Chunk]:
    calamine = import_extra("python_calamine", "xlsx", f"Reading {reading.manifest}")
    try:
        if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > _WORKBOOK_BYTES:
            raise reading.error(None, "the workbook unpacks to over 2 GB. Save it as CSV.")
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        sheet = book.get_sheet_by_name(_choose_sheet(book, reading))
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise reading.error(None, f"this is not a whole xlsx file ({error}).") from None
    rows = sheet.iter_rows() if sheet.height else ()
    yield from read_table(
        ((line, list(map(_cell_text, cells))) for line, cells in enumerate(rows, 1)), reading
    )


def _choose_sheet(book: Any, reading: Reading) -> str:
    names: list[str] = book.sheet_names
    if stated := reading.csv.sheet:
        if stated not in names:
            raise reading.error(None, f"there is no sheet {stated!r}. {nearest(stated, names)}")
        return stated
    if len(names) > 1:
        sheets = {name: book.get_sheet_by_name(name) for name in names}
        names = [name for name in names if sheets[name].height] or names[:1]
        heads = {name: chain(*sheets[name].to_python(nrows=20)) for name in names}
        fitting = [name for name in names if reading.known_among(heads[name])]
        if len(names) > 1 and len(fitting) == 1:
            reading.notice(
                None,
                f"only the sheet {fitting[0]!r} has the config's columns, so it is the one read.",
            )
            return fitting[0]
    if len(names) > 1:
        raise reading.error(
            None,
            f"the rows could be on any of the sheets {', '.join(names)}. "
            f"Choose one with `csv: {{sheet: {names[0]}}}`.",
        )
    return names[0]


def _cell_text(cell: Any) -> str:
    """The cell as a CSV file would hold it, so that both get the same types."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)
