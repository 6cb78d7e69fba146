"""The rows that a change writes anew: published ones, a patch's own, or one laid over the other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..dataset.published_shard import PublishedShard, reading
from ..errors import DataError
from ..model.arrays import Column, Columns, Numbers
from ..model.batches import Batch, Places, row_count
from ..model.fields import field_label
from ..model.schema import Type
from ..model.values import digest
from ..schema.convert import convert
from .incoming import IncomingRows, runs_of


@dataclass(frozen=True)
class Part:
    """A run of rows whose assets come with their bytes. Nothing is fetched until it is read."""

    id: str  # equal for parts that give the same rows
    rows: int
    size: int  # about how many bytes they take
    read: Callable[[Type], Iterator[Batch]]  # gives them in that schema


def old_rows(shard: PublishedShard) -> Part:
    def fetched() -> Iterator[Columns]:
        with reading(shard.path):
            yield from shard.columns()

    def read(schema: Type) -> Iterator[Batch]:
        start = 1
        for columns in fetched():
            places = Places.in_one(shard.path, np.arange(start, start + row_count(columns)))
            start += row_count(columns)
            _refuse_unknown_fields(shard, Batch(columns, places).type, schema)
            yield Batch(convert(columns, schema, places), places, is_typed=True)

    id_ = digest(shard.version, shard.identity, shard.schema)
    return Part(id_, shard.rows, shard.num_bytes, read)


def _refuse_unknown_fields(shard: PublishedShard, own: Type, schema: Type) -> None:
    for path, _ in own.walk():
        parent = schema.at(path[:-1])
        if parent and parent.kind == "struct" and not schema.at(path):
            raise DataError(
                f"{shard.path} has a field {field_label(path)!r} that the rest of {shard.subset} "
                "lacks, and writing it again would lose that. Declare the field under `columns`, "
                "so that every shard gets it."
            )


def new_rows(incoming: IncomingRows, rows: Numbers) -> Part:
    """These of a patch's rows, which are in ascending order."""

    def read(schema: Type) -> Iterator[Batch]:
        return (incoming.read(rows[start:stop]) for start, stop in runs_of(incoming.sizes[rows]))

    size = int(incoming.sizes[rows].sum())
    return Part(digest(incoming.id, rows.tobytes()), len(rows), size, read)


def joined(parts: list[Part]) -> Part:
    return Part(
        digest([part.id for part in parts]),
        sum(part.rows for part in parts),
        sum(part.size for part in parts),
        lambda schema: (batch for part in parts for batch in part.read(schema)),
    )


def without(old: Part, positions: Numbers) -> Part:
    """The rows, less those at these ascending positions."""

    def read(schema: Type) -> Iterator[Batch]:
        for batch, own, _ in _located(old.read(schema), positions):
            yield batch.take(np.delete(np.arange(len(batch)), own))

    left = old.rows - len(positions)
    size = old.size * left // max(old.rows, 1)
    return Part(digest(old.id, "without", positions.tobytes()), left, size, read)


def overlaid(
    old: Part, positions: Numbers, incoming: IncomingRows, rows: Numbers, given: dict[str, Numbers]
) -> Part:
    """The row at `positions[n]` takes the cells that the incoming row `rows[n]` gives.

    `given` says, for each column that may change, which of all the incoming rows give a cell there.
    """

    def read(schema: Type) -> Iterator[Batch]:
        for batch, own, span in _located(old.read(schema), positions):
            # The new cells may be far larger than the old, so the batch is cut by their size.
            sizes = np.zeros(len(batch), np.int64)
            sizes[own] = incoming.sizes[rows[span]]
            for low, high in runs_of(sizes) if len(batch) else []:
                inside = (own >= low) & (own < high)
                yield merged(batch.slice(low, high), own[inside] - low, rows[span][inside], schema)

    def merged(batch: Batch, at: Numbers, sources: Numbers, schema: Type) -> Batch:
        if not len(at):
            return batch
        distinct, turns = np.unique(sources, return_inverse=True)
        new, columns = incoming.read(distinct), Columns()

        def picks(chosen: Numbers | slice) -> Numbers:
            """Each row's position among the old rows followed by the new."""
            order = np.arange(len(batch))
            order[at[chosen]] = len(batch) + turns[chosen]
            return order

        for name, type_ in schema.fields.items():
            if name in given and (is_given := given[name][sources]).any():
                columns[name] = _mixed(batch, new, name, type_, picks(is_given))
            else:
                columns[name] = _converted(batch.columns, name, type_, batch.places)
        return Batch(columns, Places.join([batch.places, new.places]).take(picks(slice(None))))

    id_ = digest(old.id, incoming.id, positions.tobytes(), rows.tobytes())
    return Part(id_, old.rows, old.size + int(incoming.sizes[rows].sum()), read)


def _mixed(old: Batch, new: Batch, name: str, type_: Type, picks: Numbers) -> Column:
    columns = old.columns
    if name in columns and columns[name].type != type_:
        # The old values that are replaced need not fit the new type.
        columns = {name: columns[name].take(pa.array(picks, mask=picks >= len(old)))}
    before = _converted(columns, name, type_, old.places)
    after = _converted(new.columns, name, type_, new.places)
    return Column(pa.concat_arrays([before.array, after.array]).take(picks), type_)


def _converted(columns: Columns, name: str, type_: Type, places: Places) -> Column:
    return convert(columns, Type("struct", fields={name: type_}), places)[name]


def _located(
    batches: Iterator[Batch], positions: Numbers
) -> Iterator[tuple[Batch, Numbers, slice]]:
    """Each batch, where these ascending positions lie in it, and which of them those are."""
    start = 0
    for batch in batches:
        span = slice(*np.searchsorted(positions, [start, start + len(batch)]))
        yield batch, positions[span] - start, span
        start += len(batch)
