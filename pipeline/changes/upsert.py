"""Upsert: the source holds changed or new rows, perhaps with only some of their columns."""

from __future__ import annotations

import numpy as np

from ..dataset.patched_rows import PatchedRows, marks
from ..model.arrays import Numbers
from ..model.findings import Finding
from ..model.phrases import count
from ..model.questions import question
from .lookup import differing_cells
from .parts import old_rows, overlaid
from .patch import Patch


def upsert(patch: Patch) -> None:
    incoming = patch.incoming
    given = dict(zip(incoming.names, incoming.given.T, strict=True))
    for matches in patch.find(incoming.given):
        shard, positions, rows, *_ = matches
        differs = differing_cells(incoming, matches, incoming.given[rows])
        if not differs.any():
            continue
        patch.seen.is_effective[rows[differs.any(1)]] = True
        patch.delta.changed[shard] = overlaid(old_rows(shard), positions, incoming, rows, given)
        own = marks(incoming.prints.hashes[rows])
        columns = zip(incoming.names, differs.T, strict=True)
        changed = {name: own[flags] for name, flags in columns if flags.any()}
        patch.delta.mark(shard.split, PatchedRows(changed=changed))
    if patch.subset.split_column and len(incoming):
        patch.findings += _moves(patch)
    new = patch.with_their_key_files(patch.unmatched())
    for split, rows in patch.by_split(new).items():
        patch.add(split, rows)
    patch.findings += _partial_rows(patch, new)


def _partial_rows(patch: Patch, new: Numbers) -> list[Finding]:
    """A new row that lacks published columns is most likely a change whose key is mistyped."""
    incoming, old = patch.incoming, patch.published.schema(patch.subset.name)
    columns = [at for at, name in enumerate(incoming.names) if old and name in old.fields]
    if not len(rows := new[~incoming.given[new][:, columns].all(1)]):
        return []
    lacking = [incoming.names[at] for at in columns if not incoming.given[rows, at].all()]
    text = (
        f"the key {incoming.prints.key(rows[0])!r} is not published, so this would add a row with "
        f"null in {', '.join(lacking[:20])} ({count(len(rows), 'such row')}). Correct the key, or "
        "give the row all its columns."
    )
    return [question("partial_rows", text, *next(incoming.places(rows)))]


def _moves(patch: Patch) -> list[Finding]:
    """Rows whose split column names another split than the one that holds them."""
    incoming, column = patch.incoming, patch.subset.split_column
    wanted = np.array(incoming.splits, str)[incoming.split_numbers]
    is_stated = wanted != patch.subset.split  # which a row has if it lacks the column
    if column in incoming.names:
        is_stated |= incoming.given[:, incoming.names.index(column)]
    held = np.array([*patch.splits, ""], str)[patch.homes]
    if not len(rows := np.flatnonzero(is_stated & (patch.homes >= 0) & (wanted != held))):
        return []
    text = (
        f"this row stays in {held[rows[0]]}, since an upsert moves no row to another split "
        f"({count(len(rows), 'such row')}). To move it, delete it and append it."
    )
    return [Finding("notice", (text,), *next(incoming.places(rows)), column)]
