"""The scan's checkpoint: a frame for each batch, unless it can be read where it lies."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from ..config.model import Subset
from ..errors import DataError
from ..execution.progress import Advance
from ..model import limits
from ..model.batches import Batch
from ..model.findings import Finding, fatal_faults, notice, place
from ..model.values import Rows, digest
from ..readers.memory import lasting_table
from ..readers.reading import rows_per_batch
from ..readers.table import Table, guarded_opener, open_table
from ..schema.infer import may_become_json
from ..schema.observed import Observed
from ..storage.finder import Finder
from ..work import checkpoints
from ..work.checkpoints import read_frame
from ..work.frames import pack_batch, unpack_batch
from ..work.scanned import Origin, Scanned, TableSpan
from .cells import CellTypes, apply_cell_types
from .source import InPlace, Part, Source
from .user_rows import by_split

_OPEN_TABLES = 16
_LOST_ROWS = ("bad_row", "dropped", "hook_result")


def store(
    source: Source,
    parts: Iterable[Part],
    settled: bool,
    writer: checkpoints.Writer,
    advance: Advance,
) -> Scanned | None:
    """None if some batches are not exact, and the rows have to be read again exactly."""
    subset, frames = source.subset, _Frames(source.subset, writer)
    for part in parts:
        advance(frames.add(part), source.rows_left())
    if frames.need_exact_values():
        return None
    findings, cells, taken = source.findings, frames.cells, source.taken
    cells.settle(source.has_semicolons)
    # A line that may be a header, or units, also puts words among the numbers.
    doubted = {each.manifest for each in findings if each.kind == "header"}
    findings += [
        each
        for each in cells.findings
        if not (each.kind == "numbers_as_text" and each.manifest in doubted)
    ]
    by_folder = source.split_folders
    splits = [] if subset.split_column or by_folder else [*taken] or [subset.split]
    for split in splits:
        if not taken[split] and frames.rows:
            findings.append(notice(f"the split {split!r} has no rows, and is left out."))
    # A table in place is known by its file's size and times. If it has none that can be trusted,
    # it counts as new: the next stage reads every value in any case, and finds what changed.
    is_known = all(origin.file and settled for origin in frames.origins)
    tables = frames.origins, frames.frames, None if is_known else os.urandom(16)
    types, credits = list(source.types.items()), tuple(source.credits)
    return Scanned(
        digest=digest(
            writer.digest(), tables, splits, cells.types, types, source.assets, by_folder, credits
        ),
        frames=frames.frames,
        origins=frames.origins,
        rows=frames.rows,
        skipped=sum(finding.kind in _LOST_ROWS for finding in findings),
        splits=splits,
        is_by_split=source.is_by_split,
        manifests=[file.path for file in source.files] or source.names[:1],
        settled=settled,
        is_exact=frames.is_exact,
        has_cells=cells.has_cells,
        cell_types=cells.types,
        implied_columns=types,
        implied_assets=source.assets,
        split_folders=by_folder,
        credits=credits,
        findings=[each for each in findings if not _is_moot(each, subset)],
    )


def _is_moot(finding: Finding, subset: Subset) -> bool:
    """Whether it is a question about a column that is not published as it is read."""
    if not finding.is_question or finding.field is None:
        return False
    if subset.transform:
        return finding.kind == "numbers_as_text"  # the function may well be there to parse them
    is_kept = subset.keep is None or finding.field in subset.keep
    return (finding.field,) in subset.drop or not is_kept


class _Frames:
    def __init__(self, subset: Subset, writer: checkpoints.Writer) -> None:
        self._subset, self._writer = subset, writer
        self.cells = CellTypes(subset)
        self.frames: list[int | TableSpan] = []
        self.origins: list[Origin] = []
        self.rows, self.is_exact = 0, True
        self._names: set[str] = set()
        self._observed = Observed()  # the batches that are not exact
        self._exact_frames: list[int] = []

    def need_exact_values(self) -> bool:
        if self.is_exact:
            return False
        for frame in self._exact_frames:
            self._observed.add_batch(unpack_batch(self._writer.read(frame)))
        return any(map(may_become_json, self._observed.children.values()))

    def add(self, part: Part) -> int:
        """Store a part, and return the number of its rows."""
        before = self.rows
        if isinstance(part, InPlace):
            self._add_table(part)
        else:
            for batch in self._tabulated(part) if isinstance(part, Rows) else [part]:
                step = rows_per_batch(len(batch.columns))
                for start in range(0, len(batch), step):
                    self._add_batch(batch.slice(start, start + step))
        return self.rows - before

    def _add_table(self, part: InPlace) -> None:
        spans = [(start, min(stop, part.rows)) for start, stop in part.table.spans()]
        self.frames += [TableSpan(len(self.origins), *span) for span in spans if span[0] < span[1]]
        table = part.table
        self.origins.append(Origin(table.name, part.split, part.base, part.file, table.groups))
        self.rows += part.rows
        if part.rows:
            self.cells.observe(table.partition_batch())

    def _add_batch(self, batch: Batch) -> None:
        self.cells.observe(batch)
        self.frames.append(frame := self._writer.append(pack_batch(batch)))
        if batch.is_exact:
            self._exact_frames.append(frame)
        else:
            self._observed.add_batch(batch)
        self.rows += len(batch)
        self.is_exact &= batch.is_exact

    def _tabulated(self, rows: Rows) -> Iterator[Batch]:
        """The rows as batches. Absent cells take room, so rows with many keys make small ones."""
        names = set[str]().union(*rows.values)
        self._refuse_too_many_columns(rows, names)
        step = rows_per_batch(len(names))
        for start in range(0, count := len(rows.lines), step):
            yield Batch.from_rows(rows.pick(range(count)[start : start + step]))

    def _refuse_too_many_columns(self, rows: Rows, names: set[str]) -> None:
        if self._subset.keep or self._subset.transform:  # they may leave few enough
            return
        if len(self._names | names) <= limits.FIELDS + len(self._subset.drop):
            self._names |= names
            return
        for row, manifest, line in zip(rows.values, rows.manifests, rows.lines, strict=True):
            self._names.update(row)
            if len(self._names) > limits.FIELDS:
                raise DataError(
                    f"{place(manifest, line)}: this row takes the fields past {limits.FIELDS:,}. "
                    "Put keys that vary under one column, and declare it `json` in `columns`."
                )


class BatchReader:
    """Reads a batch from the checkpoint, or from the table that it was left in."""

    def __init__(self, scanned: Scanned, checkpoint: Path, finder: Finder, data: object) -> None:
        self._scanned, self._checkpoint = scanned, checkpoint
        self._finder, self._data = finder, data
        self._table = lru_cache(_OPEN_TABLES)(self._open)

    def read(self, number: int) -> Batch:
        frame = self._scanned.frames[number]
        if isinstance(frame, TableSpan):
            origin = self._scanned.origins[frame.origin]
            with fatal_faults():
                batch = self._table(frame.origin).batch(frame.start, frame.stop)
            batch.split, batch.base = origin.split, origin.base
        else:
            batch = unpack_batch(read_frame(self._checkpoint, frame))
        apply_cell_types(batch, self._scanned.cell_types)
        return batch

    def _open(self, number: int) -> Table:
        origin = self._scanned.origins[number]
        if origin.file:
            opener = guarded_opener(self._finder.store, origin.file)
            return open_table(opener, origin.name, origin.groups)
        table = lasting_table(by_split(self._data, origin.split)[origin.split], origin.name)
        assert table, "only such data is left in place"
        return table
