"""Reading a scanned batch: from the checkpoint, or from the table that it was left in."""

from __future__ import annotations

import threading
from functools import lru_cache
from pathlib import Path

from ..model.batches import Batch
from ..model.findings import fatal_faults
from ..readers.memory import lasting_table
from ..readers.table import Table
from ..readers.table_files import guarded_opener, open_table
from ..storage.finder import Finder
from ..work.checkpoints import read_frame
from ..work.frames import unpack_batch
from ..work.scanned import Scanned, TableSpan
from .cells import apply_cell_types
from .given import by_split

_OPEN_TABLES = 16


class BatchReader:
    def __init__(self, scanned: Scanned, checkpoint: Path, finder: Finder, data: object) -> None:
        self._scanned, self._checkpoint = scanned, checkpoint
        self._finder, self._data = finder, data
        self._table = lru_cache(_OPEN_TABLES)(self._open)
        self._opening = threading.Lock()  # threads must share a table, to share what it decodes

    def read(self, number: int) -> Batch:
        frame = self._scanned.frames[number]
        if isinstance(frame, TableSpan):
            origin = self._scanned.origins[frame.origin]
            with fatal_faults():
                if origin.file:  # a change must be noticed even if this batch is still in memory
                    self._finder.store.read_range(origin.file, 0, 0)
                with self._opening:
                    table = self._table(frame.origin)
                batch = table.batch(frame.start, frame.stop)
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
