"""Giving each row its split: by the value in a column, by its file's folder, or by shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow.compute as pc

from ..config.model import Subset, is_split_name
from ..errors import DataError
from ..model import limits
from ..model.arrays import Column, Numbers, first_of_each_row, numbers
from ..model.assets import Asset
from ..model.columns import to_values
from ..model.digests import cell_digests, hash_texts
from ..model.fields import FieldPath
from ..model.findings import Fault, brief
from ..model.keys import column_named, key_texts, row_keys
from ..model.schema import NULL, STRING, Type
from ..model.shards import Identity
from ..storage.finder import Finder
from ..work.resolved import StoredBatch
from .draft import Draft
from .selection import is_selected


def split_by_column(draft: Draft, name: str, default: str | None) -> None:
    """`default` is the split of a row that has no value there, if such a row is allowed."""
    column = column_named(draft.columns, name) or Column.nulls(len(draft.batch), NULL)
    texts = key_texts([column]).dictionary_encode()
    positions = numbers(texts.indices)
    firsts = np.unique(positions, return_index=True)[1]
    values = to_values(column.take(firsts))
    if default:
        values = [default if each in (None, "") else each for each in values]
    is_valid = np.array([type(v) in (str, int) and is_split_name(str(v)) for v in values], bool)
    draft.set_splits([str(v) if is_valid[at] else "" for at, v in enumerate(values)], positions)
    for row in np.flatnonzero(~is_valid[positions]).tolist():
        draft.report(row, Fault("bad_split", brief(values[positions[row]])), name, lose=True)


def split_by_folder(draft: Draft, field: FieldPath, splits: dict[str, str], finder: Finder) -> None:
    """A row whose file lies in none of the folders in `splits` keeps the split that it has."""
    paths = key_texts([_first_values(draft, field)])
    folders = pc.replace_substring_regex(paths, r"[^/\\]*$", "").dictionary_encode()

    def split_of(folder: str) -> str:
        with suppress(Fault):  # locating the file will report its path
            path = finder.normalise(folder.lstrip(), draft.batch.base)
            while path and path not in splits:
                path = path.rpartition("/")[0]
            return splits.get(path, draft.batch.split)
        return draft.batch.split

    draft.set_splits(list(map(split_of, folders.dictionary.to_pylist())), numbers(folders.indices))


class ShareSplitter:
    """Picks a row's share by a hash of `by`, of the key, of its first file, or else of its values.

    That depends on no other row, and on no column that came later, so rows stay in their splits.
    """

    def __init__(self, subset: Subset, published: Type | None) -> None:
        self._subset, self._published = subset, published
        self._earlier = subset.shared_by or tuple(published.fields if published else ())
        self._seen: dict[str, None] = {}  # the columns of rows that were hashed by their values

    def split(self, draft: Draft, assets: list[Asset]) -> None:
        shares = self._subset.shares
        # The last share has no end, because rounding can leave a sliver after it.
        ends = np.cumsum([share for _, share in shares[:-1]])
        positions = np.searchsorted(ends, self._hashes(draft, assets) / 2**64, "right")
        draft.set_splits([name for name, _ in shares], positions)

    def _hashes(self, draft: Draft, assets: list[Asset]) -> Numbers:
        subset, published = self._subset, self._published
        if names := subset.shares_by or subset.key:
            old_names = {asset.published[0]: str(asset.field[0]) for asset in assets}
            by = Identity("key", tuple(old_names.get(name, name) for name in names))
            return hash_texts(row_keys(draft.columns, by, len(draft.batch)))
        older = [asset for asset in assets if published and published.at(asset.published)]
        is_related = published and not draft.columns.keys().isdisjoint(published.fields)
        if not subset.shared_by and (files := older if older or is_related else assets):
            return hash_texts(key_texts([_first_values(draft, files[0].field)]))
        self._seen |= dict.fromkeys(draft.columns)
        hashes = np.zeros(len(draft.batch), np.uint64)
        for name in filter(self._counts, draft.columns):
            texts = key_texts([draft.columns[name]])
            filled = Column(pc.if_else(pc.equal(texts, ""), None, texts), STRING)
            hashes += cell_digests(name, filled)
        return hashes

    def _counts(self, name: str) -> bool:
        if self._subset.shared_by:
            return name in self._earlier
        # With no record, the published columns counted, and so did those that are left out.
        return not self._earlier or name in self._earlier or not is_selected(self._subset, (name,))

    def columns(self) -> tuple[str, ...]:
        """Those whose values picked the shares, for the dataset to remember."""
        if not self._seen:
            return ()
        return tuple(sorted({*self._earlier, *filter(self._counts, self._seen)}))

    def fresh_start(self) -> tuple[str, ...]:
        """The columns to go by if the source has lost one that counted. The rest may say little."""
        if self._subset.is_patch or self._seen.keys() >= {*self._earlier}:
            return ()
        return tuple(self._seen)


def _first_values(draft: Draft, path: FieldPath) -> Column:
    column, rows = draft.get(path) or (Column.nulls(0, NULL), np.arange(0))
    return Column(first_of_each_row(column.array, rows, len(draft.batch)), column.type)


class SplitTally:
    """The rows that each split has taken so far."""

    def __init__(self, names: Iterable[str], limit: int | None) -> None:
        """`limit` is the most rows that a split takes."""
        self.batches: dict[str, list[StoredBatch]] = {name: [] for name in names}
        self.rows: Counter[str] = Counter()
        self.beyond_limit = 0
        self._limit = limit

    def admit(self, draft: Draft) -> dict[str, Numbers]:
        """The draft's rows that are not lost and that their split has room for, by split."""
        admitted = {}
        for number, name in enumerate(draft.split_names):
            is_in_split = draft.split_numbers == number
            if not name or not is_in_split.any():
                continue
            self.batches.setdefault(name, [])  # even if all rows are lost, so the guard sees it
            if len(self.batches) > limits.SPLITS:
                raise DataError(
                    f"`split`: the column has over {limits.SPLITS:,} values. Choose another."
                )
            rows = np.flatnonzero(is_in_split & ~draft.lost)
            room = len(rows) if self._limit is None else self._limit - self.rows[name]
            self.beyond_limit += len(rows[room:])
            if len(rows[:room]):
                admitted[name] = rows[:room]
        return admitted

    def add(self, split: str, stored: StoredBatch) -> None:
        self.batches[split].append(stored)
        self.rows[split] += stored.rows
