"""Delete by a column: the source lists values, and every row that holds one goes."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.options import Request
from ..dataset.patched_rows import PatchedRows, marks
from ..dataset.published import Published
from ..dataset.published_rows import shard_columns
from ..dataset.published_shard import UNREADABLE, PublishedShard, damaged
from ..errors import ConfigError
from ..execution.threads import map_ahead
from ..model.arrays import Column, Columns, Numbers, numbers, values_at
from ..model.batches import Places, row_count
from ..model.digests import hash_texts, positions_in
from ..model.fields import EACH, FieldPath
from ..model.findings import Fault
from ..model.keys import column_named, key_texts
from ..model.schema import Type
from .delete import Without
from .edits import Editor, Edits
from .patches import refuse_damaged
from .plan import Source, SubsetPlan
from .rewrite import OldRows
from .settings import field_named

_FETCHES_AT_ONCE = 4


def delete_by(request: Request, published: Published, source: Source) -> SubsetPlan:
    subset, by = source.subset, str(request.by)
    schema = published.schema(subset.name) or Type("struct")
    refuse_damaged(published, subset.name)
    texts, places = _listed_values(source, by)
    distinct = pc.unique(texts.filter(pc.not_equal(texts, "")))
    order = np.argsort(listed := hash_texts(distinct))
    distinct = distinct.take(order)
    edits, is_found = Edits(), np.zeros(len(distinct), bool)
    splits = published.splits(subset.name)
    shards = [
        shard
        for split in splits
        if len(distinct) and (split == subset.split or not subset.split_is_named or request.guessed)
        for shard in published.shards(subset.name, split)
    ]
    search = partial(_search, by, field_named(schema, by) or (), distinct, listed[order])
    for shard, (positions, values) in zip(
        shards, map_ahead(search, shards, _FETCHES_AT_ONCE), strict=True
    ):
        if len(positions):
            is_found[values] = True
            edits.changed[shard] = Without(OldRows(shard), positions)
            hashes = shard.printed(shard.own_terms()).prints.hashes
            edits.mark(shard.split, PatchedRows(marks(hashes[positions])))
    unmatched = numbers(pc.is_in(texts, distinct.filter(~is_found)))
    findings = [
        Fault("no_such_value", texts[row].as_py()).at(*places.at(row), by)
        for row in np.flatnonzero(unmatched).tolist()
    ]
    identity = published.identity(subset.name)
    editor = Editor(request, published, subset, schema, identity, source.finder)
    plan = editor.plan(edits, source.remembered)
    plan.findings.extend(findings)
    return plan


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
    try:
        for columns in shard_columns(shard.published, shard.subset, shard.path, [str(path[0])]):
            if not columns:  # another tool's shard may lack the column
                break
            values, rows = _values(columns, by, path)
            texts = key_texts([values])
            cells, at = positions_in(hashes, hash_texts(texts))
            is_same = numbers(pc.equal(texts.take(cells), wanted.take(at)))
            positions.append(rows[cells[is_same]] + start)
            found.append(at[is_same])
            start += row_count(columns)
    except UNREADABLE:
        raise damaged(shard.path) from None
    return np.unique(np.concatenate(positions)), np.concatenate(found)


def _values(columns: Columns, by: str, path: FieldPath) -> tuple[Column, Numbers]:
    """The field's values, with the row of each. Every item of a list counts."""
    if EACH not in path and (column := column_named(columns, by)):
        return column, np.arange(row_count(columns))
    return values_at(columns, path)
