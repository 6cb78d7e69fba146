"""Edit: there is no source. The published rows are changed, a shard at a time."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.edit import Edit
from ..dataset.index import Remembered
from ..dataset.patched_rows import PatchedRows, marks
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard
from ..errors import ConfigError, DataError
from ..model.arrays import Column, Numbers, numbers, values_at
from ..model.batches import Batch, Places
from ..model.digests import hash_texts, repeats
from ..model.fields import RETURNED, FieldPath
from ..model.keys import key_texts, row_keys
from ..model.limits import CLASSES
from ..model.schema import NULL, Type, as_published
from ..model.shards import Identity
from ..model.values import digest
from ..schema.unify import unify
from .delta import Delta
from .field_map import FieldMap
from .incoming import IncomingRows
from .parts import Part, old_rows, overlaid, without
from .plan import SubsetPlan
from .rewrite import Rewriter


class Results:
    """What the transform returned: a row for each that it kept, with only the cells it changed."""

    def __init__(self, incoming: IncomingRows, old: Type) -> None:
        self.incoming = incoming
        names = [name for name in incoming.names if name != RETURNED]
        places, runs = [Places.in_one("", [])], list[dict[str, Numbers]]()
        for batch in map(incoming.source.read, incoming.stored):
            runs.append(_given(batch.columns[RETURNED], names))
            places.append(batch.places)
        self._places = Places.join(places)
        flags = {name: np.concatenate([run[name] for run in runs]) for name in names}
        self.changed = {name: rows for name, rows in flags.items() if rows.any()}
        # The columns in which it left some rows as they were.
        self.mended = [k for k, rows in self.changed.items() if k in old.fields and not rows.all()]
        returned = as_published(incoming.source.schema).fields
        fields = old.fields | {name: returned[name] for name in self.changed}
        fields |= {name: _holding_both(old.fields[name], returned[name]) for name in self.mended}
        self.schema = Type("struct", fields=fields)

    def of(self, shard: PublishedShard) -> tuple[Numbers, Numbers]:
        """The numbers of a shard's results, and the positions in it of the rows that gave them."""
        manifests, sources, lines = self._places
        number = manifests.index(shard.path) if shard.path in manifests else len(manifests)
        rows = np.arange(*np.searchsorted(sources, [number, number + 1]))
        return rows, lines[rows] - 1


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


def field_map(published: Published, subset: str, edit: Edit, results: Results | None) -> FieldMap:
    def labels_at(path: FieldPath) -> set[str]:
        if results and path[0] in results.changed:
            raise ConfigError(
                f"--cast: the transform gives {path[0]}, so its classes are not known yet. Cast "
                "it in a second edit."
            )
        labels: set[str] = set()
        for shard in published.all_shards(subset):
            for columns in shard.columns([str(path[0])]):
                labels.update(pc.unique(key_texts([values_at(columns, path)[0]])).to_pylist())
                if len(labels) > CLASSES:
                    raise ConfigError(
                        f"--cast: {path[0]} has over {CLASSES:,} values. Leave it as it is."
                    )
        return labels - {""}

    schema = results.schema if results else published.schema(subset) or NULL
    return FieldMap(edit, schema, labels_at)


def plan_edit(
    rewriter: Rewriter, fields: FieldMap, results: Results | None, remembered: Remembered
) -> SubsetPlan:
    published, name = rewriter.published, rewriter.subset.name
    identity, named = published.identity(name), {str(path[0]) for path in fields.named}
    returned = set(results.changed if results else ())
    changes_keys = bool(returned & {key.split(".")[0] for key in identity.fields})
    # Where rows keep their keys, the guard can be told of the very cells that were mended.
    is_followed = identity.by != "content" and not changes_keys
    mended = set(results.mended) - named if results and is_followed else set()
    whole = (named | returned) - mended
    delta = Delta(columns=sorted(whole | {*filter(None, map(fields.new_name, whole))}))
    is_retyped = fields.after != published.schema(name) or fields.relabelled != fields.before
    for shard in published.all_shards(name):
        part, is_changed = old_rows(shard), False
        if results:
            part, is_changed = _transformed(shard, results, mended, delta)
        if is_changed or is_retyped or fields.renamed:
            delta.changed[shard] = _mapped(part, fields, identity)
    if any(len(rows.removed) for each in delta.patched_rows.values() for rows in each):
        # The guard must see how many rows go before anything is sent.
        rewriter = replace(rewriter, build_early=None)
    plan = replace(
        delta.plan(rewriter, remembered),
        asked=tuple(fields.named),
        old_identity=identity,
        sources=results.incoming.tasks if results else [],
    )
    if changes_keys and identity.by == "key":
        _refuse_repeated_keys(plan)
    return plan


def _transformed(
    shard: PublishedShard, results: Results, mended: set[str], delta: Delta
) -> tuple[Part, bool]:
    """The shard's rows after the transform, and whether they differ. `delta` is told which do."""
    rows, kept = results.of(shard)
    dropped = np.delete(np.arange(shard.rows), kept)
    changed = {name: own for name, flags in results.changed.items() if (own := flags[rows]).any()}
    if len(dropped) or mended & changed.keys():
        old_marks = marks(shard.fingerprinted().prints.hashes)
        cells = {name: old_marks[kept[changed[name]]] for name in mended & changed.keys()}
        delta.mark(shard.split, PatchedRows(old_marks[dropped], cells))
    left = without(old_rows(shard), dropped)
    # They are read in their old types, since a value that is replaced need not fit the new one.
    old = replace(left, read=lambda _: left.read(shard.schema))
    part = overlaid(old, np.arange(len(rows)), results.incoming, rows, results.changed)
    return part, bool(changed or len(dropped))


def _mapped(part: Part, fields: FieldMap, identity: Identity) -> Part:
    def read(schema: Type) -> Iterator[Batch]:
        for batch in part.read(fields.before):
            try:
                yield Batch(fields.apply(batch.columns, batch.places), batch.places)
            except DataError:
                if identity.by != "content":  # it fails again, and names the row by its key
                    keys = row_keys(batch.columns, identity, len(batch)).to_pylist()
                    labels = [f"The row with the key {key!r}" for key in keys]
                    fields.apply(batch.columns, Places.of(labels, [0] * len(keys)))
                raise

    id_ = digest(part.id, fields.relabelled, fields.converted, [*fields.renamed.items()])
    return replace(part, id=id_, read=read)


def _refuse_repeated_keys(plan: SubsetPlan) -> None:
    for name, split in plan.splits.items():
        hashes = []
        for shard in split.shards:
            if isinstance(shard, PublishedShard):
                hashes.append(shard.fingerprinted().prints.hashes)
            else:
                hashes += [measures.keys[rows] for measures, rows in shard.rows.measured()]
        if repeated := len(repeats([hash_texts(pa.array([""])), *hashes])):
            raise DataError(
                f"The transform would give {repeated:,} of the rows of {plan.name}/{name} an empty "
                f"key or another row's, in {', '.join(plan.identity.fields)}. Make the keys differ."
            )
