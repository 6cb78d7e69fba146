"""Rows that the user's own code gives: a `source` hook, or data in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..config.model import Subset, is_split_name
from ..errors import ConfigError, DataError, ShardshipError
from ..hooks.code import HookCode
from ..hooks.context import Context, Dropped, Row
from ..model.fields import named_columns
from ..model.findings import Fault, Finding, brief, describe, failure
from ..model.phrases import nearest
from ..model.values import Rows, Values, as_mapping, pack, plain
from ..readers.objects import ObjectTypes, TypedRows, cursor_rows, is_cursor
from ..readers.reading import CHUNK_CHARACTERS, Reading
from ..storage.finder import Finder
from .source import InPlace, Part, Source

_ROWS = 256


def by_split(data: Any, default: str) -> dict[str, Any]:
    """The data of each split. Raises a ConfigError for any that could not be rows."""
    splits = {str(k): v for k, v in data.items()} if isinstance(data, Mapping) else {default: data}
    for split, part in splits.items():
        is_iterable = isinstance(part, Iterable) and not isinstance(part, str | bytes | Mapping)
        first = part[0] if isinstance(part, list | tuple) and part else {}
        is_column = isinstance(data, Mapping) and as_mapping(first) is None
        is_column |= type(part).__name__ in ("Series", "ndarray")
        if is_column or not (is_iterable or is_cursor(part) or hasattr(part, "__arrow_c_stream__")):
            holder = f"The split {split!r} holds" if isinstance(data, Mapping) else "The data is"
            raise ConfigError(
                f"{holder} {brief(part)}, not rows. Give a Dataset, a data frame, an Arrow table, "
                "a cursor, an iterable of dicts, or a dict of those by split. For a dict of "
                "columns, give pyarrow.table(columns)."
            )
        if not is_split_name(split):
            raise ConfigError(str(Fault("bad_split", brief(split))))
    return splits


class UserRows(Source):
    """`data`, or else what the subset's hook gives."""

    def __init__(self, subset: Subset, finder: Finder, code: HookCode, data: object) -> None:
        super().__init__(subset, finder)
        self._code, self._data = code, data
        self._hook = subset.source if data is None else None
        self._context = Context(finder, subset, self.base)
        self._context._reads = None  # it runs every time, so there is nothing to reuse
        self._objects = ObjectTypes(times=not self._hook)  # a hook's dates are published as text

    def find_inputs(self) -> None:
        """Only the rows themselves show whether they have changed."""

    def read(self) -> Iterator[Part]:
        hook = self._hook
        function = self._code.function(hook) if hook else None
        try:
            given = function(self._context) if function else self._data
            self.is_by_split = isinstance(given, Mapping)
            for split, data in by_split(given, self.subset.split).items():
                parts = self._parts_of(data, hook or f"<{split} data>")
                yield from self.placed(parts, split, self.base)
        except ShardshipError:
            raise
        except (Exception, SystemExit) as error:
            # This ends the run, since the rows that the code never gave cannot be listed.
            complaint = describe(failure(error))
            if hook:
                raise DataError(f"{hook}, for {self.subset.name}: {complaint}") from None
            complaint = complaint.replace("the hook", "reading it", 1)
            raise DataError(f"The data, for {self.subset.name}: {complaint}") from error
        self.findings += self._context._take_findings(hook, None)
        self.assets, self.types = self._objects.assets(), self._objects.types()

    def _parts_of(self, data: Any, name: str) -> Iterable[Part]:
        """Reads `data` once, as columns if it has them."""
        if hasattr(data, "__arrow_c_stream__") or hasattr(data, "features"):
            from ..readers.memory import arrow_batches, lasting_table

            # A hook's table is gone by the time of the next stage, so it is copied.
            if not self._hook and (table := lasting_table(data, name)):
                return [InPlace(table, None, table.rows)]
            if batches := arrow_batches(data, Reading(name, self.findings.append), self._objects):
                return batches
        return self._rows(cursor_rows(data) if is_cursor(data) else data, name)

    def _rows(self, data: Iterable[Any], name: str) -> Iterator[Rows]:
        context, rows, size = self._context, Rows.empty(), 0
        for number, row in enumerate(data, 1):
            # A row that the hook made itself takes the place of the last one that it read.
            manifest, line = (row.manifest, row.line) if isinstance(row, Row) else context._place
            manifest, line = manifest or name, line or number
            self.findings += context._take_findings(manifest, line)
            if isinstance(row, Dropped):
                self.findings.append(Finding("dropped", (row.reason,), manifest, line))
                continue
            try:
                if (fields := as_mapping(row)) is None:
                    raise Fault("hook_result", brief(row))
                values = plain(fields)
            except Fault as fault:
                self.findings.append(fault.at(manifest, line))
                continue
            if number == 1:
                _refuse_missing_key(values, self.subset, f"{manifest}:{line}")
            self._objects.observe(fields)
            rows.append(values, manifest, line)
            size += _size(values)
            if len(rows.lines) == _ROWS or size >= CHUNK_CHARACTERS:
                yield rows
                rows, size = Rows.empty(), 0
        if isinstance(data, TypedRows):
            self._objects.stated |= data.types
        yield rows


def _refuse_missing_key(row: Values, subset: Subset, place: str) -> None:
    """Resolve would refuse it too, but only once a generator had run to its end."""
    if subset.transform or subset.on_error != "fail" or subset.mode not in ("replace", "append"):
        return
    made = {str(asset.published[0]) for asset in subset.assets}
    for name in subset.key:
        if made.union(row).isdisjoint(named_columns([name])):
            raise DataError(
                f"{place}: `key`: this row has no column {name!r}. {nearest(name, row)}"
            )


def _size(values: Values) -> int:
    try:
        return len(pack(values))
    except (UnicodeError, RecursionError):  # `Source.parts` reports the row
        return 0
