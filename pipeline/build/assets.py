"""A row group's assets. One read of a file serves its digest, its check and its shard."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from ..execution.threads import io_map
from ..model import limits
from ..model.arrays import (
    Column,
    Columns,
    Numbers,
    file_parts,
    numbers,
    running_total,
    struct_array,
    text_parts,
    values_at,
)
from ..model.assets import File, FileCell
from ..model.batches import row_count
from ..model.fields import FieldPath, field_label
from ..model.findings import Fault, Finding
from ..model.lazy import Lazy
from ..model.link_cells import links_in
from ..model.links import Link
from ..model.schema import DIGEST, DIGESTED_FILE, STRING, Type
from ..storage.store import is_settled
from .checks import check
from .job import Digests, ShardJob
from .linked_files import link_to_bytes
from .picture_sizes import PictureSizes


class BadAsset(NamedTuple):
    row: int
    field: FieldPath
    fault: Fault


class Attached(NamedTuple):
    """Two forms of the columns that hold assets. A bad asset is null in both."""

    whole: Columns  # with the bytes, if they were wanted
    digested: Columns  # with a digest in place of the bytes
    bad: list[BadAsset]
    leaks: list[tuple[int, Finding]]  # by row: what a sound file would give away


class _Read(NamedTuple):
    digest: int
    leak: Finding | None = None


class _Field(NamedTuple):
    label: str
    type: Type


class _Source(NamedTuple):
    """Where a distinct file's bytes are once its digest has been asked for, if they are kept."""

    digest: Lazy[_Read]
    data: memoryview | None


class AssetReader:
    def __init__(self, job: ShardJob, keeps_bytes: bool) -> None:
        """Unless it `keeps_bytes`, a file whose digest the job knows already is not read."""
        self._job, self._keeps_bytes = job, keeps_bytes
        self.trusted: Digests = {}
        self._sizes = PictureSizes(job, self.trusted)
        self.is_repeatable = True  # the same files, by their times, would give the same result

    def attach(self, columns: Columns, files: list[FileCell]) -> Attached:
        attached = Attached({}, {}, [], [])
        if self._job.is_attached:
            return attached
        sources: dict[tuple[File, str], _Source] = {}
        self._sizes.start_group(columns)
        row_bytes = np.zeros(row_count(columns), np.int64)
        for path, _ in self._job.schema.assets():
            name, label, (cells, rows) = str(path[0]), field_label(path), values_at(columns, path)
            own = [file for field, file in files if field == label]
            if label in self._job.plan.linked:
                whole, faults, leaks = self._linked_field(label, cells, own)
                digested = whole  # a link gives its file's digest
            else:
                too_large = _too_large(cells, rows, own, row_bytes)
                whole, digested, faults, leaks = self._field(label, cells, own, sources, too_large)
            for forms, leaf in ((attached.whole, whole), (attached.digested, digested)):
                forms[name] = forms.get(name, columns[name]).replace(path[1:], leaf)
            attached.bad.extend(BadAsset(int(rows[at]), path, each) for at, each in faults.items())
            attached.leaks.extend((int(rows[at]), each) for at, each in leaks.items())
        return attached

    def _linked_field(
        self, label: str, column: Column, files: list[File]
    ) -> tuple[Column, dict[int, Fault], dict[int, Finding]]:
        job, type_, (contents, names) = self._job, column.type, file_parts(column.array)
        links: dict[int, Link] = {}
        bad: dict[int, Fault] = {}
        positions = _file_positions(column).tolist()
        # Only a published dataset's rows come with links, for which no file has been looked up.
        carried = links_in(column) if len(files) < len(positions) else {}
        by_cell = dict(zip((at for at in positions if at not in carried), files, strict=True))
        leaks: dict[int, Finding] = {}
        for at, file in by_cell.items():
            linked = job.linked_file(label, type_, file)
            result, is_repeatable, leak = job.examined.get(job.finder, linked)
            if leak:
                leaks[at] = leak
            self.is_repeatable &= is_repeatable
            if isinstance(result, Link):
                links[at] = result
            else:
                bad[at] = result
        bad |= self._sizes.misfits(label, {at: by_cell[at] for at in links})
        links = carried | {at: link for at, link in links.items() if at not in bad}
        contents, embedded = self._embedded(contents, names, _Field(label, type_))
        for at, checked in embedded.items():
            if fault := self._fault_of(checked):
                bad[at] = fault
            else:
                links[at] = link_to_bytes(contents[at].as_buffer(), names[at].as_py())
        count = len(names)
        paths = [links[at].stored_path(job.subset) if at in links else None for at in range(count)]
        cells = {"bytes": pa.nulls(count, pa.binary()), "path": pa.array(paths, pa.string())}
        whole = Column(struct_array(cells, cells["path"].is_null(), count), type_)
        return whole, bad, leaks | _leaks(embedded, bad)

    def _field(
        self,
        label: str,
        column: Column,
        files: list[File],
        sources: dict[tuple[File, str], _Source],
        too_large: dict[int, Fault],
    ) -> tuple[Column, Column, dict[int, Fault], dict[int, Finding]]:
        (contents, names), type_ = file_parts(column.array), column.type
        is_present = numbers(column.array.is_valid()).copy()
        is_file = is_present & numbers(contents.is_null())
        positions = np.flatnonzero(is_file).tolist()
        sizes = np.zeros(len(is_file), np.int64)
        sizes[is_file] = [file.size for file in files]
        sizes[list(too_large)] = 0
        offsets = running_total(sizes)
        # The files are read side by side into one buffer, which Arrow then uses as it is.
        buffer = pa.allocate_buffer(offsets[-1] if self._keeps_bytes else 0)
        room, ends = memoryview(buffer).cast("B"), offsets.tolist()
        field, repeats = _Field(label, type_), []
        contents, cells = self._embedded(contents, names, field)
        for at, file in zip(positions, files, strict=True):
            if at in too_large:
                continue
            key = (file, f"{type_.kind} {type_.decode} {self._is_cleaned(field)}")
            place = room[ends[at] : ends[at + 1]] if self._keeps_bytes else None
            if key in sources:
                repeats.append((place, sources[key].data))
            else:
                sources[key] = _Source(self._digest(key, field, place), place)
            cells[at] = sources[key].digest
        unread = [digest for digest in dict.fromkeys(cells.values()) if not digest.is_computed]
        faults = dict(zip(unread, io_map(self._fault_of, unread), strict=True))
        for place, data in repeats:
            if place and data:
                place[:] = data
        bad = {
            at: fault for at, digest in cells.items() if (fault := faults.get(digest))
        } | too_large
        readable = {at: file for at, file in zip(positions, files, strict=True) if at not in bad}
        bad |= self._sizes.misfits(label, readable)
        is_present[list(bad)] = False
        digests = np.zeros(len(is_file), np.uint64)
        digests[is_present] = [cells[at].get().digest for at in np.flatnonzero(is_present).tolist()]
        if self._keeps_bytes and files:
            parts = [None, pa.py_buffer(offsets.astype(np.int32)), buffer]
            read = pa.Array.from_buffers(pa.binary(), len(is_file), parts)
            contents = read if contents.null_count == len(contents) else pc.coalesce(contents, read)
        return (*_both_forms(type_, contents, names, digests, is_present), bad, _leaks(cells, bad))

    def _is_cleaned(self, field: _Field) -> bool:
        return field.label in self._job.screening.cleaned

    def _embedded(
        self, contents: Any, names: Any, field: _Field
    ) -> tuple[Any, dict[int, Lazy[_Read]]]:
        """The cells that came with their bytes, which are checked like any file."""
        if self._is_cleaned(field):
            contents = pa.concat_arrays([contents])  # a copy, since cleaning writes to it
        positions = np.flatnonzero(numbers(contents.is_valid()))
        (ends, data), cells = text_parts(contents), {}
        for at, name in zip(positions.tolist(), names.take(positions).to_pylist(), strict=True):
            content = data[ends[at] : ends[at + 1]]
            cells[at] = Lazy(partial(self._checked, name or "the embedded file", content, field))
        return contents, cells

    def _digest(
        self, key: tuple[File, str], field: _Field, place: memoryview | None
    ) -> Lazy[_Read]:
        if place is None and key in self._job.known:
            self.trusted[key] = self._job.known[key]
            return Lazy.precomputed(_Read(self.trusted[key]))
        return Lazy(partial(self._read, key, field, place))

    def _read(self, key: tuple[File, str], field: _Field, place: memoryview | None) -> _Read:
        file = key[0]
        data = memoryview(bytearray(file.size)) if place is None else place
        if not (settled := is_settled(file)):
            self.is_repeatable = False
        self._job.finder.store.read_into(file, data)
        read = self._checked(file.path, data, field)
        self._sizes.note(field.label, file, data)
        if settled and not read.leak:
            self.trusted[key] = read.digest
        return read

    def _checked(self, name: str, data: memoryview, field: _Field) -> _Read:
        check(name, data, field.type, self._job.full_check)
        leak = self._job.screening.screen(name, data, field.type.kind, field.label)
        return _Read(xxh3_64_intdigest(data), leak)

    def _fault_of(self, digest: Lazy[_Read]) -> Fault | None:
        try:
            digest.get()
        except Fault as fault:
            # Permissions can be mended without a change to the file's times.
            self.is_repeatable &= fault.kind != "unreadable_file"
            return fault.copy()
        return None


def _leaks(cells: dict[int, Lazy[_Read]], bad: dict[int, Fault]) -> dict[int, Finding]:
    return {at: leak for at, read in cells.items() if at not in bad and (leak := read.get().leak)}


def _file_positions(column: Column) -> Numbers:
    """The cells that name a file, and did not come with its bytes."""
    is_file = pc.and_(column.array.is_valid(), file_parts(column.array)[0].is_null())
    return np.flatnonzero(numbers(is_file))


def _too_large(
    column: Column, rows: Numbers, files: list[File], row_bytes: Numbers
) -> dict[int, Fault]:
    """The files that a row has no room left for. The others are added to `row_bytes`."""
    positions, sizes = _file_positions(column), np.array([file.size for file in files], np.int64)
    if row_bytes.max(initial=0) + sizes.sum() <= limits.ASSET_BYTES:
        np.add.at(row_bytes, rows[positions], sizes)
        return {}
    faults = {}
    for at, file in zip(positions.tolist(), files, strict=True):
        if (total := int(row_bytes[rows[at]]) + file.size) > limits.ASSET_BYTES:
            faults[at] = Fault("assets_too_large", file.path, total, limits.ASSET_BYTES)
        else:
            row_bytes[rows[at]] = total
    return faults


def _both_forms(
    type_: Type, contents: Any, names: Any, digests: Any, present: Any
) -> tuple[Column, Column]:
    count, mask = len(present), None if present.all() else pa.array(~present)
    if type_.kind == "text":
        # Wrapping the bytes in a struct blanks the bad ones without copying the others.
        texts = struct_array({"": contents}, mask, count).flatten()[0].view(pa.string())
        return Column(texts, STRING), Column(pa.array(digests, mask=~present), DIGEST)
    whole = struct_array({"bytes": contents, "path": names}, mask, count)
    digested = struct_array({"bytes": pa.array(digests), "path": names}, mask, count)
    return Column(whole, type_), Column(digested, DIGESTED_FILE)
