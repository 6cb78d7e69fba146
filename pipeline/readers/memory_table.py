"""An Arrow table in memory, or mapped into it, as a `datasets.Dataset` has one."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from ..model.arrays import numbers
from ..work.scanned import Group
from .table import Table


class MemoryTable(Table):
    """An Arrow table, or those of its rows that `order` picks."""

    def __init__(self, name: str, table: Any, order: Any = None) -> None:
        self._batches = [batch for batch in table.to_batches() if len(batch)]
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
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right") - 1
        starts = self._starts[first : last + 1].tolist()
        return [
            batch[max(start - at, 0) : stop - at]
            for batch, at in zip(self._batches[first : last + 1], starts, strict=True)
        ]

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
