"""A row group's assets. One read of a file serves its digest, its check and its shard."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import xxhash

from ..dataset.fingerprints import Embedded
from ..execution.threads import io_map
from ..model.assets import File
from ..model.fields import FieldPath, slots
from ..model.findings import Fault
from ..model.lazy import Lazy
from ..model.schema import Type
from ..model.values import Values
from ..storage.finder import Finder
from ..storage.store import is_settled
from .checks import check

Digests = dict[tuple[File, str], bytes]
"""Of files that passed the check for a kind of asset."""


class Attachment(Embedded):
    """An asset that is on its way into a shard: `size` bytes of `buffer`, from `start`."""

    __slots__ = ("buffer", "size", "start")
    buffer: Any
    start: int
    size: int

    @property
    def data(self) -> memoryview:
        return memoryview(self.buffer).cast("B")[self.start : self.start + self.size]

    def as_read(self) -> str | Values:
        if self.inlined:
            return str(self.data, "utf-8")
        return {"bytes": bytes(self.data), "path": self.path}


class BadAsset(NamedTuple):
    row: int
    field: FieldPath
    fault: Fault


class AssetReader:
    def __init__(self, finder: Finder, schema: Type, full_check: bool, known: Digests) -> None:
        self._store, self._fields = finder.store, schema.assets()
        self._full_check, self._known = full_check, known
        self.trusted: Digests = {}
        self.all_settled = True

    def attach(
        self, rows: list[Values], files: list[list[File]], allocate: Callable[[int], Any] | None
    ) -> tuple[list[Attachment], list[BadAsset]]:
        """Replace each path in `rows` by an Attachment, or by None if its file is bad.

        With `allocate`, each field's files are read side by side into one buffer, which Arrow
        then uses as it is. Without, only digests are wanted, and known ones cost no read.
        """
        by_path = {file.path: file for each in files for file in each}
        cells: list[tuple[int, FieldPath, Any, Any, Attachment, Attachment]] = []
        originals: dict[tuple[str, str, bool], Attachment] = {}
        for field, type_ in self._fields:
            found = [(n, h, k) for n, row in enumerate(rows) for h, k in slots(row, field) if h[k]]
            buffer = allocate(sum(by_path[h[k]].size for _, h, k in found)) if allocate else None
            start = 0
            for number, holder, key in found:
                file = by_path[holder[key]]
                holder[key] = cell = self._attachment(file, type_, buffer, start)
                original = originals.setdefault((file.path, type_.kind, type_.decode), cell)
                cell.digest = original.digest
                cells.append((number, field, holder, key, cell, original))
                start += file.size
        unread = [each for each in originals.values() if not each.digest.is_computed]
        faults = dict(zip(unread, io_map(_fault_of, unread), strict=True))
        good, bad = [], []
        for number, field, holder, key, cell, original in cells:
            if fault := faults.get(original):
                holder[key] = None
                bad.append(BadAsset(number, field, fault))
                continue
            if allocate and cell is not original:
                cell.data[:] = original.data
            good.append(cell)
        return good, bad

    def _attachment(self, file: File, type_: Type, buffer: Any, start: int) -> Attachment:
        key = (file, f"{type_.kind} {type_.decode}")
        if buffer is None and key in self._known:
            self.trusted[key] = self._known[key]
            digest = Lazy.precomputed(self._known[key])
        else:
            digest = Lazy(partial(self._read, key, type_, buffer, start))
        attachment = Attachment(file.path, digest, type_.kind == "text")
        attachment.buffer, attachment.start, attachment.size = buffer, start, file.size
        return attachment

    def _read(self, key: tuple[File, str], type_: Type, buffer: Any, start: int) -> bytes:
        file = key[0]
        if buffer is None:
            data = memoryview(bytearray(file.size))
        else:
            data = memoryview(buffer).cast("B")[start : start + file.size]
        if not (settled := is_settled(file)):
            self.all_settled = False
        self._store.read_into(file, data)
        check(file.path, data, type_, self._full_check)
        digest = xxhash.xxh3_128_digest(data)
        if settled:
            self.trusted[key] = digest
        return digest


def _fault_of(attachment: Attachment) -> Fault | None:
    try:
        attachment.digest.get()
    except Fault as fault:
        return Fault(fault.kind, *fault.facts)  # without the traceback, which holds the bytes
    return None
