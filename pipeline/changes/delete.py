"""Delete: the source holds the keys of the rows that go, or with --by, values that they hold."""

from __future__ import annotations

from functools import partial
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.options import Request
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard, reading
from ..errors import ConfigError
from ..execution.threads import map_ahead
from ..model.arrays import Column, Columns, Numbers, numbers, values_at
from ..model.batches import Places, row_count
from ..model.digests import hash_texts, positions_in
from ..model.fields import EACH, FieldPath
from ..model.findings import Fault
from ..model.keys import column_named, key_texts
from ..model.schema import Type
from .delta import Delta
from .lookup import SEARCHES_AT_ONCE
from .patch import Patch
from .plan import Source, SubsetPlan, refuse_damaged
from .rewrite import Rewriter
from .settings import field_named


def delete(patch: Patch) -> None:
    for shard, positions, rows, *_ in patch.find(patch.incoming.given):
        patch.seen.is_effective[rows] = True
        patch.delta.remove(shard, positions, patch.incoming.prints.hashes[rows])
    patch.report("no_such_key", patch.unmatched())


def delete_by(request: Request, published: Published, source: Source) -> SubsetPlan:
    subset, by = source.subset, str(request.by)
    schema = published.schema(subset.name) or Type("struct")
    refuse_damaged(published, subset.name)
    texts, places = _listed_values(source, by)
    distinct = pc.unique(texts.filter(pc.not_equal(texts, "")))
    order = np.argsort(listed := hash_texts(distinct))
    distinct = distinct.take(order)
    delta, is_found = Delta(), np.zeros(len(distinct), bool)
    shards = published.all_shards(subset.name) if len(distinct) else []
    if _names_splits(request, subset.name):
        shards = [shard for shard in shards if shard.split in source.resolved.splits]
    search = partial(_search, by, field_named(schema, by) or (), distinct, listed[order])
    searched = map_ahead(search, shards, SEARCHES_AT_ONCE)
    for shard, (positions, values) in zip(shards, searched, strict=True):
        if len(positions):
            is_found[values] = True
            delta.remove(shard, positions, shard.fingerprinted().prints.hashes[positions])
    unmatched = numbers(pc.is_in(texts, distinct.filter(~is_found)))
    findings = [
        Fault("no_such_value", texts[row].as_py()).at(*places.at(row), by)
        for row in np.flatnonzero(unmatched).tolist()
    ]
    identity = published.identity(subset.name)
    rewriter = Rewriter(request, published, subset, schema, identity, source.finder)
    plan = delta.plan(rewriter, source.remembered)
    plan.findings.extend(findings)
    return plan


def _names_splits(request: Request, name: str) -> bool:
    """Whether the user said where to search. A file's name or a rule for new rows does not."""
    subset = next(each for each in request.subsets if each.name == name)
    return subset.names_one_split and not request.guessed & {"manifest", "split"}


def _listed_values(source: Source, by: str) -> tuple[pa.Array, Places]:
    """The source's values as text, so that the cell 7 finds the number 7."""
    texts, places = [pa.array([], pa.string())], [Places.in_one("", [])]
    for stored in (batch for split in source.resolved.splits.values() for batch in split):
        batch = source.rows.read(stored)
        columns, own_name = batch.columns, by.replace("[]", "").rpartition(".")[2]
        is_list = list(columns) == ["text"] and batch.places.at(0)[0].lower().endswith(".txt")
        column = columns["text"] if is_list else column_named(columns, by) or columns.get(own_name)
        if not column:
            raise ConfigError(
                f"--by: {batch.places.at(0)[0]} has no column {own_name!r}. Put the values under "
                "that name, or one on each line of a .txt file."
            )
        texts.append(key_texts([column]))
        places.append(batch.places)
    return pa.concat_arrays(texts), Places.join(places)


def _search(
    by: str, path: FieldPath, wanted: pa.Array, hashes: Numbers, shard: PublishedShard
) -> tuple[Numbers, Numbers]:
    """The shard's rows that hold a wanted value, and which values those are."""
    positions, found, start = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], 0
    with reading(shard.path):
        # Another tool's shard may lack the column.
        for columns in takewhile(bool, shard.columns([str(path[0])])):
            values, rows = _values(columns, by, path)
            texts = key_texts([values])
            cells, at = positions_in(hashes, hash_texts(texts))
            is_same = numbers(pc.equal(texts.take(cells), wanted.take(at)))
            positions.append(rows[cells[is_same]] + start)
            found.append(at[is_same])
            start += row_count(columns)
    return np.unique(np.concatenate(positions)), np.concatenate(found)


def _values(columns: Columns, by: str, path: FieldPath) -> tuple[Column, Numbers]:
    """The field's values, with the row of each. Every item of a list counts."""
    if EACH not in path and (column := column_named(columns, by)):
        return column, np.arange(row_count(columns))
    return values_at(columns, path)
