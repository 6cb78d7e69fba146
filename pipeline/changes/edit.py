"""Edit: there is no source. The published rows are changed, a shard at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace as changed

from ..config.edit import Edit
from ..dataset.index import Remembered
from ..dataset.patched_rows import PatchedRows, marks
from ..dataset.published import Published
from ..dataset.published_rows import shard_columns
from ..dataset.published_shard import PublishedShard
from ..errors import ConfigError, DataError
from ..model.arrays import values_at
from ..model.batches import Places, row_count
from ..model.digests import hash_texts, repeats
from ..model.fields import FieldPath
from ..model.keys import key_texts, row_keys
from ..model.limits import CLASSES
from ..model.schema import NULL, Type
from ..model.shards import KEYLESS, Identity
from ..model.values import digest
from .column_edits import ColumnEdits
from .edits import Editor, Edits
from .overlay import Overlaid, Results
from .plan import SubsetPlan
from .rewrite import OldRows, Part, Rows


def shards_of(published: Published, subset: str) -> list[PublishedShard]:
    return [
        shard for split in published.splits(subset) for shard in published.shards(subset, split)
    ]


def column_edits(
    published: Published, subset: str, edit: Edit, results: Results | None
) -> ColumnEdits:
    schema = results.schema if results else published.schema(subset) or NULL
    return ColumnEdits.of(edit, schema, partial(_labels_at, published, subset, results))


def _labels_at(
    published: Published, subset: str, results: Results | None, path: FieldPath
) -> set[str]:
    if results and path[0] in results.columns:
        raise ConfigError(
            f"--cast: the transform gives {path[0]}, so its classes are not known yet. Cast it in "
            "a second edit."
        )
    labels: set[str] = set()
    for shard in shards_of(published, subset):
        for columns in shard_columns(published, subset, shard.path, [str(path[0])]):
            labels.update(pc.unique(key_texts([values_at(columns, path)[0]])).to_pylist())
            if len(labels) > CLASSES:
                raise ConfigError(
                    f"--cast: {path[0]} has over {CLASSES:,} values. Leave it as it is."
                )
    return labels - {""}


def edited_identity(old: Identity, columns: ColumnEdits) -> Identity:
    fields = [columns.new_name(name) for name in old.fields]
    if None not in fields:
        return Identity(old.by, tuple(map(str, fields)))
    if old.by == "key":
        raise ConfigError(
            f"--drop: {', '.join(old.fields)} is the key. Upload the dataset with another key "
            "first, or keep the column."
        )
    return KEYLESS


def edited_memory(old: Remembered, columns: ColumnEdits) -> Remembered:
    settings = dict(old.settings)
    for key in {"columns", "assets"} & settings.keys():
        settings[key] = columns.by_new_names(settings[key])
    if "expect" in settings:
        settings["expect"] = columns.rules(settings["expect"])
    return changed(old, settings={key: each for key, each in settings.items() if each != {}})


def plan_edit(
    editor: Editor, columns: ColumnEdits, results: Results | None, remembered: Remembered
) -> SubsetPlan:
    published, name = editor.published, editor.subset.name
    old, identity = published.schema(name), published.identity(name)
    named = {str(path[0]) for path in columns.named}
    returned = set(results.columns if results else ())
    changes_keys = bool(returned & {key.split(".")[0] for key in identity.fields})
    # Where rows keep their keys, the guard can be told of the very cells that were mended.
    is_followed = results and identity.by != "content" and not changes_keys
    mended = set(results.mended) - named if results and is_followed else set()
    whole = (named | returned) - mended
    edits = Edits(columns=sorted(whole | {*filter(None, map(columns.new_name, whole))}))
    before = results.schema if results else old or NULL
    is_reshaped = bool(columns.renamed) or columns.schema != old or columns.relabelled != before
    for shard in shards_of(published, name):
        part: Part = OldRows(shard)
        is_changed = is_reshaped
        if results:
            part = overlaid = results.over(shard)
            if overlaid.changed or overlaid.rows < overlaid.old.rows:
                is_changed = True
                _mark(edits, overlaid, mended)
        if is_changed:
            edits.changed[shard] = _Edited(part, before, columns, identity)
    if any(len(rows.removed) for each in edits.patched_rows.values() for rows in each):
        # The guard must see how many rows go before anything is sent.
        editor = replace(editor, build_early=None)
    plan = replace(
        editor.plan(edits, remembered),
        asked=columns.named,
        old_identity=identity,
        sources=results.incoming.tasks if results else [],
    )
    if changes_keys and identity.by == "key":
        _refuse_repeated_keys(plan)
    return plan


def _mark(edits: Edits, overlaid: Overlaid, mended: set[str]) -> None:
    shard, changed = overlaid.old.shard, mended & overlaid.changed.keys()
    if changed or overlaid.rows < overlaid.old.rows:
        own = marks(shard.printed(shard.own_terms()).prints.hashes)
        cells = {name: own[overlaid.kept[overlaid.changed[name]]] for name in changed}
        edits.mark(shard.split, PatchedRows(np.delete(own, overlaid.kept), cells))


def _refuse_repeated_keys(plan: SubsetPlan) -> None:
    for name, split in plan.splits.items():
        hashes = []
        for shard in split.shards:
            if isinstance(shard, PublishedShard):
                hashes.append(shard.printed(shard.own_terms()).prints.hashes)
            else:
                hashes += [measures.keys[rows] for measures, rows in shard.rows.measured()]
        if repeated := len(repeats([hash_texts(pa.array([""])), *hashes])):
            raise DataError(
                f"The transform would give {repeated:,} of the rows of {plan.name}/{name} an empty "
                f"key or another row's, in {', '.join(plan.identity.fields)}. Make the keys differ."
            )


@dataclass(frozen=True)
class _Edited:
    """Rows in the schema `before`, with the edit's changes to their columns."""

    part: Part
    before: Type
    columns: ColumnEdits
    identity: Identity  # of the rows before

    @property
    def rows(self) -> int:
        return self.part.rows

    @property
    def size(self) -> int:
        return self.part.size

    def id(self) -> str:
        edits = self.columns
        return digest(self.part.id(), edits.relabelled, edits.converted, [*edits.renamed.items()])

    def read(self, schema: Type) -> Iterator[Rows]:
        for columns, places in self.part.read(self.before):
            try:
                yield self.columns.apply(columns, places), places
            except DataError:
                if self.identity.by != "content":  # it fails again, and names the row by its key
                    keys = row_keys(columns, self.identity, row_count(columns)).to_pylist()
                    labels = [f"The row with the key {key!r}" for key in keys]
                    self.columns.apply(columns, Places.of(labels, [0] * len(keys)))
                raise
