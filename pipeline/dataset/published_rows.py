"""Rows read back from published shards, for when no index can speak for them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..model.arrays import Columns, Numbers
from ..model.limits import BATCH_BYTES
from ..model.schema import Type
from ..schema.arrow import adopt_columns, stated_type
from .published import Published

_BATCH_ROWS = 65_536


def record_batches(parquet: Any, names: list[str] | None = None) -> Iterator[Any]:
    """A shard's rows, a few megabytes at a time."""
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        size = min(BATCH_BYTES * group.num_rows // (group.total_byte_size + 1) + 1, _BATCH_ROWS)
        yield from parquet.iter_batches(size, [number], names)


def shard_type(published: Published, subset: str, parquet: Any) -> Type:
    """A shard's type, with the card's classes, since a patch may have added one."""
    stated, listed = stated_type(parquet.schema_arrow), published.schema(subset)
    for path, leaf in listed.leaves() if listed else ():
        own = stated.at(path)
        if leaf.names and own and own.kind in ("class_label", "int64"):
            stated = stated.with_leaf(path, leaf)
    return stated


def shard_columns(
    published: Published,
    subset: str,
    path: str,
    names: list[str] | None = None,
    positions: Numbers | None = None,
) -> Iterator[Columns]:
    """All of a shard's columns or these, in all of its rows or those at these rising positions."""
    parquet = published.parquet(path)
    type_ = shard_type(published, subset, parquet)
    names = names and [name for name in names if name in type_.fields]
    if positions is None:
        batches = record_batches(parquet, names)
    else:
        batches = _batches_at(parquet, names, np.asarray(positions))
    for batch in batches:
        yield adopt_columns(batch, type_)


def _batches_at(parquet: Any, names: list[str] | None, positions: Numbers) -> Iterator[Any]:
    """Only the row groups that hold these rows are fetched."""
    start = 0
    for number in range(parquet.num_row_groups):
        stop = start + parquet.metadata.row_group(number).num_rows
        first, last = np.searchsorted(positions, [start, stop])
        if first < last:
            rows = parquet.read_row_group(number, names).take(positions[first:last] - start)
            yield from rows.to_batches()
        start = stop
