"""What a transform returned in an edit, laid over the published rows that it was given."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..dataset.published_shard import PublishedShard
from ..model.arrays import Column, Columns, Numbers, numbers
from ..model.batches import Places, row_count, take_rows
from ..model.fields import RETURNED
from ..model.schema import Type, as_published
from ..model.values import digest
from ..schema.convert import convert
from ..schema.unify import unify
from .incoming import IncomingRows, runs_of
from .rewrite import OldRows, Rows


class Results:
    """A row for each one that the transform kept, with only the cells that it changed.

    `columns` are all that it changed, and `mended` those in which it left some rows as they were.
    """

    def __init__(self, incoming: IncomingRows, old: Type) -> None:
        self.incoming = incoming
        names = [name for name in incoming.names if name != RETURNED]
        places, runs = [Places.in_one("", [])], list[dict[str, Numbers]]()
        for batch in map(incoming.source.read, incoming.stored):
            runs.append(_given(batch.columns[RETURNED], names))
            places.append(batch.places)
        self._places = Places.join(places)
        self._changed = {name: np.concatenate([run[name] for run in runs]) for name in names}
        self.columns = [name for name in names if self._changed[name].any()]
        self.mended = [k for k in self.columns if k in old.fields and not self._changed[k].all()]
        returned = as_published(incoming.source.schema).fields
        fields = old.fields | {name: returned[name] for name in self.columns}
        fields |= {name: _holding_both(old.fields[name], returned[name]) for name in self.mended}
        self.schema = Type("struct", fields=fields)

    def over(self, shard: PublishedShard) -> Overlaid:
        """The results are in the order of the shards, so one shard's stand together."""
        manifests, sources, lines = self._places
        number = manifests.index(shard.path) if shard.path in manifests else len(manifests)
        start, stop = np.searchsorted(sources, [number, number + 1])
        flags = {name: self._changed[name][start:stop] for name in self.columns}
        changed = {name: each for name, each in flags.items() if each.any()}
        return Overlaid(OldRows(shard), self.incoming, int(start), lines[start:stop] - 1, changed)


def _given(returned: Column, names: list[str]) -> dict[str, Numbers]:
    """For each column, the rows in which the transform changed it."""
    coded = returned.array.dictionary_encode()
    lists = [json.loads(each) for each in coded.dictionary.to_pylist()]
    rows = numbers(coded.indices)
    return {name: np.array([name in each for each in lists], bool)[rows] for name in names}


def _holding_both(old: Type, new: Type) -> Type:
    """If no type holds both, it is the new one, and converting an old value will say why not."""
    if old.kind == new.kind and old.children:
        shared = {
            k: _holding_both(v, new.children[k])
            for k, v in old.children.items()
            if k in new.children
        }
        return new.with_children(old.children | new.children | shared)
    is_scalar = not (old.children or new.children or old.is_file or new.names)
    return (is_scalar and unify([old, new])) or new


@dataclass(frozen=True)
class Overlaid:
    old: OldRows
    incoming: IncomingRows
    start: int  # the number of its first result
    kept: Numbers  # the positions of the rows that the transform did not drop
    changed: dict[str, Numbers]  # for each column that has new cells, which kept rows have them

    @property
    def rows(self) -> int:
        return len(self.kept)

    @property
    def size(self) -> int:
        return self.old.size + int(self.incoming.sizes[self.start : self.start + self.rows].sum())

    def id(self) -> str:
        return digest(self.old.id(), self.incoming.id, self.start)

    def read(self, schema: Type) -> Iterator[Rows]:
        offset = 0
        for columns, places in self.old.read(self.old.shard.own_terms().schema):
            first, last = np.searchsorted(self.kept, [offset, offset + row_count(columns)])
            positions = self.kept[first:last] - offset
            offset += row_count(columns)
            results = np.arange(self.start + first, self.start + last)
            for low, high in runs_of(self.incoming.sizes[results]) if len(results) else []:
                own = positions[low:high]
                is_whole = len(own) == row_count(columns)
                old, where = columns if is_whole else take_rows(columns, own), places.take(own)
                yield (
                    _merged(old, self.incoming.read(results[low:high]).columns, schema, where),
                    where,
                )


def _merged(old: Columns, new: Columns, schema: Type, places: Places) -> Columns:
    given, count = _given(new[RETURNED], list(schema.fields)), row_count(old)
    rows, merged = np.arange(count), Columns()
    for name, type_ in schema.fields.items():
        own, is_given = Type("struct", fields={name: type_}), given[name]
        if not is_given.any():
            merged |= convert(old, own, places)
            continue
        # The old values that are replaced need not fit the new type.
        left = {name: old[name].take(pa.array(rows, mask=is_given))} if name in old else {}
        both = pa.concat_arrays([convert(side, own, places)[name].array for side in (left, new)])
        merged[name] = Column(both.take(rows + count * is_given), type_)
    return merged
