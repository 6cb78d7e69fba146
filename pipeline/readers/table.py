"""Sources that state their types and can give any run of their rows, so that they need no copy.

They are Arrow tables in memory, and Parquet and Arrow files.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import DataError
from ..model import limits
from ..model.arrays import Column, Columns, concatenate, numbers
from ..model.assets import File
from ..model.batches import Batch, Places
from ..model.fields import field_label
from ..model.findings import Finding, notice
from ..model.limits import BATCH_BYTES
from ..model.schema import CELL, Type
from ..schema.arrow import adopt_columns, approximations, stated_type
from ..storage.ranges import open_exact_ranges
from ..storage.store import Store
from ..work.scanned import Group
from .reading import BATCH_ROWS, Reading, rows_per_batch, runs

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
Opener = Callable[[], BinaryIO]

# The largest group that is read in place, as one batch.
_GROUP_BYTES = 32_000_000
_GROUP_ROWS = 131_072
_SAMPLE_ROWS = 16
_READ_BYTES = 1 << 20


class Table(ABC):
    """Safe to read from several threads. A row's line is its number."""

    def __init__(self, name: str, schema: Any, groups: list[Group]) -> None:
        self.name, self.schema, self.groups = name, schema, groups
        self.rows = sum(group.rows for group in groups)
        if len(schema) > limits.FIELDS:
            raise DataError(
                f"{name}: {len(schema):,} columns are over the limit of {limits.FIELDS:,}."
            )
        for column, times in Counter(schema.names).items():
            if times > 1:
                raise DataError(f"{name}: there are {times} columns named {column!r}. Rename one.")
        self._type = stated_type(schema)

    @abstractmethod
    def record_batches(self, start: int, stop: int) -> list[Any]:
        """The record batches with just these rows: one of `spans`, or the start of one."""

    def notices(self) -> list[Finding]:
        return [
            notice(sentence, self.name, None, field_label(path))
            for field in self.schema
            for path, sentence in approximations(field.type, (field.name,))
        ]

    def read(self, reading: Reading) -> Iterator[Batch]:
        """Reports the notices at once, and gives the batches."""
        for finding in self.notices():
            reading.report(finding)
        return self.batches()

    def step(self, group: Group) -> int:
        """How many of the group's rows make a batch."""
        most = rows_per_batch(len(self.schema))
        parts = max(-(-group.size // BATCH_BYTES), -(-group.rows // most), 1)
        return max(-(-group.rows // parts), 1)

    def spans(self) -> Iterator[tuple[int, int]]:
        """Where each batch starts and stops. Small groups are joined, and large ones are cut."""
        start = stop = size = 0
        most = rows_per_batch(len(self.schema))
        for group in self.groups:
            if stop > start and (
                size + group.size > BATCH_BYTES or stop - start + group.rows > most
            ):
                yield start, stop
                start, size = stop, 0
            stop, size, step = stop + group.rows, size + group.size, self.step(group)
            if step < group.rows:
                yield from ((at, min(at + step, stop)) for at in range(start, stop, step))
                start, size = stop, 0
        if stop > start:
            yield start, stop

    def batch(self, start: int, stop: int) -> Batch:
        return self._adopt(self.record_batches(start, stop), start)

    def _adopt(self, record_batches: list[Any], start: int) -> Batch:
        stop = start + sum(map(len, record_batches))
        indexes = {
            name: Column(pa.array(np.arange(start, stop) * each.step + each.start), Type("int64"))
            for name, each in self._pandas_indexes.items()
        }
        columns = concatenate([adopt_columns(each, self._type) for each in record_batches])
        return self._batch(indexes | columns, start, stop)

    def partition_batch(self) -> Batch:
        """One row, with only the columns that the table's folders give."""
        return self._batch({}, 0, 1)

    def _batch(self, columns: Columns, start: int, stop: int) -> Batch:
        for name, cell in self._partition.items():
            columns[name] = Column(pa.repeat(pa.scalar(cell, pa.string()), stop - start), CELL)
        return Batch(columns, Places.in_one(self.name, np.arange(start, stop) + 1), is_typed=True)

    def batches(self) -> Iterator[Batch]:
        return (self.batch(*span) for span in self.spans())

    @cached_property
    def _partition(self) -> dict[str, str]:
        """The cells that folders such as `lang=en` give, where the table lacks that column."""
        pairs = (folder.partition("=") for folder in self.name.split("/")[:-1])
        return {
            unquote(name): "" if cell == _HIVE_NULL else unquote(cell)
            for name, equals, cell in pairs
            if name and equals and unquote(name) not in self._type.fields
        }

    @cached_property
    def _pandas_indexes(self) -> dict[str, range]:
        """pandas stores an evenly spaced index as three numbers in the metadata."""
        found = {}
        with suppress(KeyError, TypeError, ValueError):
            for index in (self.schema.pandas_metadata or {}).get("index_columns", ()):
                if isinstance(index, dict) and index["name"] not in (None, *self._type.fields):
                    found[str(index["name"])] = range(index["start"], index["stop"], index["step"])
        return {name: values for name, values in found.items() if len(values) == self.rows}


def joined(parts: Iterable[Any], columns: int) -> Iterator[list[Any]]:
    """Arrow tables or record batches, with small ones put together until they fill half a batch."""
    least_row_bytes = BATCH_BYTES // rows_per_batch(columns)
    return runs(
        parts, lambda p: max(p.nbytes, len(p) * least_row_bytes), BATCH_BYTES // 2, BATCH_ROWS
    )


class MemoryTable(Table):
    """An Arrow table, or those of its rows that `order` picks."""

    def __init__(self, name: str, table: Any, order: Any = None) -> None:
        self._table, self._batches = table, [batch for batch in table.to_batches() if len(batch)]
        self._starts = np.array([0, *accumulate(map(len, self._batches))])
        self._order = None if order is None else numbers(order.combine_chunks()).astype(np.int64)
        if order is None:
            groups = [Group(len(batch), batch.nbytes) for batch in self._batches]
        else:
            groups = [Group(len(order), table.nbytes * len(order) // (len(table) or 1))]
        super().__init__(name, table.schema, groups)

    def record_batches(self, start: int, stop: int) -> list[Any]:
        if self._order is not None:
            return [self._gather(self._order[start:stop])]
        return [batch for batch in self._table[start:stop].to_batches() if len(batch)]

    def _gather(self, rows: Any) -> Any:
        """These rows as one batch. `Table.take` would first join all chunks, in memory."""
        ascending = np.argsort(rows, kind="stable")
        rows = rows[ascending]
        cuts = np.searchsorted(rows, self._starts)
        holders = np.searchsorted(self._starts, rows, "right") - 1
        within = pa.array(rows - self._starts[holders])
        parts = [
            self._batches[at].take(within[cuts[at] : cuts[at + 1]])
            for at in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        return pa.concat_batches(parts).take(np.argsort(ascending))


def open_table(opener: Opener, name: str, groups: list[Group] | None = None) -> FileTable:
    """Open a Parquet or Arrow file. `groups`, from an earlier opening, spares a pass over it."""
    is_parquet = ".parquet" in name.rpartition("/")[2].lower()
    with _readable(name, "Parquet" if is_parquet else "Arrow"):
        return _Parquet(opener, name, groups) if is_parquet else _Arrow(opener, name, groups)


def guarded_opener(store: Store, file: File) -> Opener:
    """An opener whose streams hold nothing open, and fail on a read if the file has changed."""
    return lambda: open_exact_ranges(partial(store.read_range, file), file.size)


@contextmanager
def _readable(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):  # the disk failed, not the data
            raise
        raise DataError(f"{name}: this is not a whole {kind} file ({error}). Restore it.") from None


class FileTable(Table):
    """Decoding starts only where a group does, so a batch that is read in place is whole groups."""

    kind: str

    def __init__(self, name: str, schema: Any, groups: list[Group]) -> None:
        super().__init__(name, schema, groups)
        self._starts = [0, *accumulate(group.rows for group in groups)]

    @abstractmethod
    def decode(self, groups: list[Group]) -> Iterator[Any]:
        """The rows of these neighbouring groups, as record batches of at most `step` rows."""

    @property
    def has_small_groups(self) -> bool:
        return all(map(self._is_small, self.groups))

    def _is_small(self, group: Group) -> bool:
        most_rows = min(_GROUP_ROWS, limits.ROW_GROUP_CELLS // (len(self.schema) or 1))
        return group.size <= _GROUP_BYTES and group.rows <= most_rows

    def step(self, group: Group) -> int:
        return max(group.rows, 1) if self._is_small(group) else super().step(group)

    def record_batches(self, start: int, stop: int) -> list[Any]:
        groups = self.groups[bisect_left(self._starts, start) : bisect_left(self._starts, stop)]
        whole = pa.Table.from_batches(self._checked(groups))
        batches: list[Any] = whole[: stop - start].to_batches()
        return batches

    def batches(self) -> Iterator[Batch]:
        """One pass over the file, which works for groups of any size."""
        start = 0
        for run in joined(self._checked(self.groups), len(self.schema)):
            yield (batch := self._adopt(run, start))
            start += len(batch)

    def _checked(self, groups: list[Group]) -> Iterator[Any]:
        missing = sum(group.rows for group in groups)
        with _readable(self.name, self.kind):
            for part in self.decode(groups):
                part.validate(full=True)  # Arrow takes a file's offsets and its UTF-8 on trust
                missing -= len(part)
                yield part
            if missing:
                raise pa.ArrowInvalid("rows are missing")


class _Parquet(FileTable):
    kind = "Parquet"

    def __init__(self, opener: Opener, name: str, groups: list[Group] | None) -> None:
        self._opener = opener
        file = pq.ParquetFile(opener(), buffer_size=_READ_BYTES, pre_buffer=False)
        self._metadata = file.metadata
        super().__init__(name, file.schema_arrow, _row_groups(file) if groups is None else groups)

    def decode(self, groups: list[Group]) -> Iterator[Any]:
        file = pq.ParquetFile(
            self._opener(), metadata=self._metadata, buffer_size=_READ_BYTES, pre_buffer=False
        )
        for each in groups:
            yield from file.iter_batches(self.step(each), [each.entry], use_threads=False)


def _row_groups(file: Any) -> list[Group]:
    """The row groups. The footer's sizes understate repeated values, so a sample counts too."""
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    first = [number for number, group in enumerate(groups) if group.num_rows][:1]
    samples = file.iter_batches(_SAMPLE_ROWS, first, use_threads=False) if first else iter(())
    sample = next(samples, None)
    width = 0 if not sample or _has_dictionary(sample.schema) else sample.nbytes // len(sample)
    return [
        Group(group.num_rows, max(group.total_byte_size, width * group.num_rows), number)
        for number, group in enumerate(groups)
        if group.num_rows
    ]


def _has_dictionary(fields: Any) -> bool:
    """Whether any of these fields is dictionary-encoded, at any depth."""
    return any(
        pa.types.is_dictionary(type_) or _has_dictionary(map(type_.field, range(type_.num_fields)))
        for type_ in (field.type for field in fields)
    )


class _Arrow(FileTable):
    """The file format (Feather), or the stream format that `datasets` writes."""

    kind = "Arrow"

    def __init__(self, opener: Opener, name: str, groups: list[Group] | None) -> None:
        self._opener = opener
        stream = opener()
        stream.seek(0)
        self._has_footer = stream.read(6) == b"ARROW1"
        reader = self._reader(stream)
        if groups is None:
            groups = [group for group in self._find(stream) if group.rows]
        super().__init__(name, reader.schema, groups)

    def _reader(self, stream: BinaryIO) -> Any:
        stream.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return (pa.ipc.open_file if self._has_footer else pa.ipc.open_stream)(
            stream, options=options
        )

    def _find(self, stream: BinaryIO) -> list[Group]:
        reader = self._reader(stream)
        if self._has_footer:
            batches = map(reader.get_batch, range(reader.num_record_batches))
            return [Group(len(batch), batch.nbytes, at) for at, batch in enumerate(batches)]
        groups, offset = [], stream.tell()
        for batch in reader:
            groups.append(Group(len(batch), batch.nbytes, offset))
            offset = stream.tell()
        if groups and _has_dictionary(reader.schema):  # later batches rest on earlier ones
            rows, size, _ = map(sum, zip(*groups, strict=True))
            return [Group(rows, size, groups[0].entry)]
        return groups

    def decode(self, groups: list[Group]) -> Iterator[Any]:
        reader = self._reader(stream := self._opener())
        if groups and not self._has_footer:
            stream.seek(groups[0].entry)
        for group in groups:
            rows, step = 0, self.step(group)
            while rows < group.rows:
                whole = reader.get_batch(group.entry) if self._has_footer else next(reader)
                yield from (whole.slice(at, step) for at in range(0, len(whole), step))
                rows += len(whole)
