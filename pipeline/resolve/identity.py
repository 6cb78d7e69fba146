"""Telling rows apart, at eight bytes a row."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from typing import Any

import xxhash

from ..config.model import Subset
from ..model.assets import Asset
from ..model.fields import FieldPath, field_label, slots
from ..model.findings import Fault, place
from ..model.shards import Identity
from ..model.values import Values, column_of, key_texts
from .shaping import Batch

# Up to here a Counter is quicker than importing NumPy.
_FEW_ROWS = 50_000


class Keys:
    """Hashes each row's key. Only hashes that repeat are looked into, on a second pass."""

    def __init__(
        self, subset: Subset, columns: tuple[str, ...], assets: list[Asset], suspects: set[int]
    ) -> None:
        self.columns, self._unique, self._suspects = columns, subset.unique_key, suspects
        # A text asset is inlined, so a published shard would not have its path.
        paths = [asset.published for asset in assets if asset.type.kind != "text"]
        self._asset = paths[0] if paths and not columns else None
        self._hashes: dict[str, array[int]] = defaultdict(lambda: array("Q"))
        self._first_seen: dict[tuple[str | None, str], str] = {}

    def hash_rows(self, batch: Batch) -> list[int]:
        values = batch.rows.values
        if self.columns:
            keys = key_texts([column_of(values, name) for name in self.columns])
        elif self._asset:
            keys = [_first_path(row, self._asset) for row in values]
        else:
            return []
        hashes = list(map(xxhash.xxh3_64_intdigest, map(str.encode, keys)))
        if "" in keys or self._suspects:
            self._look_into(batch, keys, hashes)
        return hashes

    def _look_into(self, batch: Batch, keys: list[str], hashes: list[int]) -> None:
        rows, label = batch.rows, ", ".join(self.columns)
        for at, key in enumerate(keys):
            if at in batch.lost:
                continue
            if not key and self.columns:
                batch.report(at, Fault("missing_key"), label, lose=True)
            elif not key:
                self._asset = None
            elif hashes[at] in self._suspects:
                if first := self._first_seen.get((batch.splits[at], key)):
                    batch.report(at, Fault("duplicate_key", key, first), label, lose=True)
                else:
                    here = place(rows.manifests[at], rows.lines[at])
                    self._first_seen[batch.splits[at], key] = here

    def record(self, split: str, hashes: list[int]) -> None:
        self._hashes[split].extend(hashes)

    def repeated(self) -> set[int]:
        if self.columns and not self._unique:
            return set()
        return set().union(*map(_repeated, self._hashes.values()))

    def identity(self) -> Identity:
        if self.columns:
            return Identity("key", self.columns)
        if self._asset and not self.repeated():
            return Identity("asset", (field_label(self._asset),))
        return Identity("content")


def _first_path(row: Values, field: FieldPath) -> Any:
    return next((holder[key] for holder, key in slots(row, field) if holder[key]), "")


def _repeated(hashes: array[int]) -> set[int]:
    if len(hashes) <= _FEW_ROWS:
        return {each for each, times in Counter(hashes).items() if times > 1}
    import numpy as np

    ordered = np.sort(np.frombuffer(hashes, np.uint64))
    return set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())
