"""What one split would lose: most of its rows, most of a column, or the work of a patch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..dataset.fingerprints import Fingerprints
from ..dataset.index import IndexedSplit
from ..dataset.patched_rows import PatchedRows, marks
from ..dataset.published_shard import PublishedShard
from ..model.arrays import Column, Numbers, storage
from ..model.digests import cell_digests
from ..model.phrases import count
from ..model.schema import STRING, TEXT_KINDS, Type
from .rows import Matching
from .sides import ComparedShard, Terms
from .split_change import SplitChange, cells, readable_prints

_NO_KEY = " (rows with no `key` go by their values; with one, an edited row would show as edited)"
_GUESSED_KEY = " (their key was only guessed; if these are edits, give it with --key)"


def lost_rows(change: SplitChange, *, is_trial: bool) -> Iterator[str]:
    subset, total = change.plan.subset, _rows(change.shards)
    # An edit adds no row, so its counts tell all. It may have changed every value.
    matching = change.matching if change.arriving and subset.mode != "edit" else None
    removed = len(matching.removed) if matching else _net_loss(change)
    if removed * 2 > total or (removed and is_trial):
        remark = _NO_KEY if matching and not change.key and not subset.is_patch else ""
        yield f"remove {removed:,} of the {total:,} rows of {change.name}{remark}"
        return
    if matching and change.plan.remembered.key_is_guessed and not subset.is_patch:
        # Unrelated tables have the same ids if both count their rows from 1.
        replaced = removed + _with_other_values(change, matching)
        if replaced * 2 > total:
            yield f"replace {replaced:,} of the {total:,} rows of {change.name}{_GUESSED_KEY}"
            return
    if change.leaving and change.arriving:
        emptied = _emptied_columns(change, matching) | _emptied_inner_files(change)
        for label, rows in emptied.items():
            yield f"empty {label} in {rows:,} of the {total:,} rows of {change.name}"
    if not subset.is_patch:
        yield from _undone_patches(change)


def _rows(shards: list[PublishedShard]) -> int:
    return sum(shard.rows for shard in shards)


def _with_other_values(change: SplitChange, matching: Matching) -> int:
    differs = np.zeros(len(matching.then), bool)
    for name in (name for name in change.known_columns if name not in change.retyped_columns):
        differs |= cells(change.old, name)[matching.then] != cells(change.new, name)[matching.now]
    return int(differs.sum())


def _net_loss(change: SplitChange) -> int:
    if not change.arriving:
        return _rows(change.leaving)  # which needs no fingerprints
    return max(len(change.old.hashes) - len(change.new.hashes), 0)


def _emptied_columns(change: SplitChange, matching: Matching | None) -> dict[str, int]:
    """The columns that lose more than half of their values, and how many each loses."""
    found = {}
    for name in (name for name in change.common_columns if name in change.old.cells):
        before = _is_filled(change.old, name, change.old_schema)
        after = _is_filled(change.new, name, change.plan.schema)
        if matching and change.key:
            emptied = int((before[matching.then] & ~after[matching.now]).sum())
        else:  # the rows that go may have held any of the values
            emptied = int(before.sum()) - int(after.sum()) - _net_loss(change)
        if _is_most_of_column(change, name, emptied, int(before.sum())):
            found[name] = emptied
    return found


def _is_most_of_column(change: SplitChange, name: str, emptied: int, filled: int) -> bool:
    """`filled` counts the shards that leave. The others are read only until the answer is no."""
    leaving = set(change.leaving)
    for shard in (shard for shard in change.shards if shard not in leaving):
        if emptied * 2 <= filled:
            break
        prints = readable_prints(shard, Terms(shard.identity, shard.schema))
        filled += int(_is_filled(prints, name, change.old_schema).sum())
    return emptied * 2 > filled


def _emptied_inner_files(change: SplitChange) -> dict[str, int]:
    """A cell's digest does not show a file inside it, but the index counts those."""
    if change.stage == "planned":
        return {}
    after, before, whole = _filled(change.arriving), _filled(change.leaving), _filled(change.shards)
    inner = (label for label in after if label not in change.plan.schema.fields)
    emptied = {label: before[label] - after[label] - _net_loss(change) for label in inner}
    return {label: rows for label, rows in emptied.items() if rows * 2 > whole[label]}


def _filled(shards: Sequence[ComparedShard]) -> Counter[str]:
    filled = Counter[str]()
    for shard in shards:
        filled.update(shard.filled)
    return filled


def _is_filled(prints: Fingerprints, name: str, schema: Type) -> Numbers:
    """For each row, whether its cell is neither null nor blank."""
    blanks = [np.uint32(0)]
    for value, type_ in _blanks(schema.fields[name]):
        digests = cell_digests(name, Column(pa.array([value], storage(type_)), type_))
        blanks.append(digests.astype(np.uint32)[0])
    return np.isin(cells(prints, name), blanks, invert=True)


def _blanks(type_: Type) -> list[tuple[Any, Type]]:
    """The values that say nothing: empty text, an empty list, and an object of only such lists."""
    no_items = Type("list", item=STRING)
    if type_.kind in TEXT_KINDS:
        return [("", STRING)]
    if type_.item:
        return [([], no_items)]
    if type_.kind == "struct" and (lists := [k for k, v in type_.fields.items() if v.item]):
        return [({k: [] for k in lists}, Type("struct", fields=dict.fromkeys(lists, no_items)))]
    return []


def _undone_patches(change: SplitChange) -> Iterator[str]:
    """What a whole upload would undo of the patches, writers and edits since the last one."""
    patched = change.base.patched_splits(change.plan.name)
    # Rows with no key can be told apart only once every column is known, which may take a build.
    if not patched or not (change.key or change.known_columns == change.common_columns):
        return
    if not (matching := change.matching):
        return
    own = patched.get(change.split)
    rows = _brought_back(change, matching, patched) if len(matching.added) else 0
    rows += _removed_or_overwritten(change, matching, own) if own else 0
    if rows and own and own.untracked:
        yield (
            f"change {count(rows, 'row')} of {change.name}, which may undo patches that left no "
            "record of their rows"
        )
    elif rows:
        yield f"undo what patches or edits did to {count(rows, 'row')} of {change.name}"


def _removed_or_overwritten(change: SplitChange, matching: Matching, split: IndexedSplit) -> int:
    """How many rows would no longer be as they were appended, upserted or edited."""
    old, new, then, now = change.old, change.new, matching.then, matching.now
    # With no record that fits, any cell may be the work of a patch.
    is_unknown = split.untracked or change.old_terms.identity != split.identity
    is_appended, old_marks = _is_appended(change), marks(old.hashes)
    upserted = PatchedRows.read(change.base, split).changed
    is_patched, is_undone = is_appended | is_unknown, np.zeros(len(old.hashes), bool)
    if split.edited and not change.key:  # undoing the edit then shows as removing the row
        is_patched[:] = True
    dropped = [name for name in split.edited if name not in change.old_schema.fields]
    for name in [*change.old_schema.fields, *dropped]:
        is_upserted = np.isin(old_marks, upserted.get(name, ()))
        is_patched |= is_upserted
        if name in change.known_columns or name in dropped:
            is_given = is_upserted | (is_appended & (cells(old, name) != 0))
            is_guarded = is_given | (is_unknown or name in split.edited)
            is_undone[then] |= is_guarded[then] & (cells(old, name)[then] != cells(new, name)[now])
    is_undone[matching.removed] = is_patched[matching.removed]
    return int(is_undone.sum())


def _is_appended(change: SplitChange) -> Numbers:
    """For each row that leaves, whether its shard came from a patch."""
    flags = np.array([shard.is_appended for shard in change.leaving], bool)
    return np.repeat(flags, np.array([len(each.hashes) for each in change.old_by_shard], int))


def _brought_back(change: SplitChange, matching: Matching, patched: dict[str, IndexedSplit]) -> int:
    """How many of the added rows were deleted, from this split or from another."""
    added = marks(change.new.hashes[matching.added])
    is_back = np.zeros(len(added), bool)
    for name, split in patched.items():
        removed = PatchedRows.read(change.base, split).removed
        if _knows_rows_again(change, split):
            is_back |= np.isin(added, removed)
        elif name == change.split and (len(removed) or split.untracked):
            return len(added)  # any of them may be one that was deleted
    return int(is_back.sum())


def _knows_rows_again(change: SplitChange, split: IndexedSplit) -> bool:
    """Whether a row that was deleted from this split would now have the hash that it had then."""
    identity, terms = split.identity, change.new_terms
    if split.untracked or identity != terms.identity:
        return False
    if identity.by == "content":
        return change.keeps_its_columns and not split.edited and not terms.leniency
    return identity.by == "key" or not terms.leniency
