"""Finds missing and repeated keys. Their hashes are kept on disk, so memory stays flat."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from ..model.arrays import Numbers, text_parts
from ..model.assets import Asset
from ..model.digests import NO_HASHES, distinct, hash_texts, repeats
from ..model.fields import KEY_PATH, field_label
from ..model.findings import Fault, place
from ..model.keys import row_keys
from ..model.shards import KEYLESS, Identity
from .draft import Draft

_HASHES_IN_MEMORY = 1 << 21


class Keys:
    """Hashes each row's key. Only hashes that repeat are looked into, on a second pass."""

    def __init__(
        self, identity: Identity | None, is_unique: bool, suspects: Numbers, spill: IO[bytes]
    ) -> None:
        self._identity = identity
        self._is_unique, self._suspects, self._spill = is_unique, suspects, spill
        self._first_seen: dict[tuple[str, str], str] = {}

    def hash_rows(self, draft: Draft, assets: list[Asset]) -> Numbers:
        """Empty if the rows have neither a key nor an asset to go by."""
        identity = self._identity = self._identity or _by_first_asset(assets)
        if identity.by == "content":
            return NO_HASHES
        texts = row_keys(draft.columns, identity, len(draft.batch))
        hashes = hash_texts(texts)
        keyless = np.flatnonzero((np.diff(text_parts(texts)[0]) == 0) & ~draft.lost)
        if identity.by == "asset" and len(keyless):
            self._identity = KEYLESS
            return NO_HASHES
        label = ", ".join(name for name in identity.fields if name != KEY_PATH)
        for row in keyless.tolist():
            draft.report(row, Fault("missing_key"), label, lose=True)
        if len(self._suspects):
            self._find_duplicates(draft, texts, hashes, label)
        return hashes

    def _find_duplicates(self, draft: Draft, texts: Any, hashes: Numbers, label: str) -> None:
        salts = np.array(list(map(_salt, draft.split_names)), np.uint64)
        is_suspect = np.isin(hashes ^ salts[draft.split_numbers], self._suspects) & ~draft.lost
        for row in np.flatnonzero(is_suspect).tolist():
            split, key = draft.split_names[draft.split_numbers[row]], texts[row].as_py()
            if first := self._first_seen.get((split, key)):
                draft.report(row, Fault("duplicate_key", key, first), label, lose=True)
            else:
                self._first_seen[split, key] = place(*draft.batch.places.at(row))

    def record(self, split: str, hashes: Numbers) -> None:
        self._spill.write((hashes ^ np.uint64(_salt(split))).data)

    @cached_property
    def repeated(self) -> Numbers:
        """The hashes that occur twice in a split. Only a share of them is in memory at a time."""
        if not self._is_unique:
            return NO_HASHES
        shares = self._spill.tell() // 8 // _HASHES_IN_MEMORY + 1
        found = [
            repeats([hashes[hashes % shares == share] for hashes in self._recorded()])
            for share in range(shares)
        ]
        return distinct(found)

    def _recorded(self) -> Iterator[Numbers]:
        self._spill.seek(0)
        while block := self._spill.read(1 << 21):
            yield np.frombuffer(block, np.uint64)

    def identity(self) -> Identity:
        if not self._identity or (self._identity.by == "asset" and len(self.repeated)):
            return KEYLESS
        return self._identity


def _by_first_asset(assets: list[Asset]) -> Identity:
    # A text asset is inlined, so a published shard would not have its path.
    fields = [field_label(asset.published) for asset in assets if asset.type.kind != "text"]
    return Identity("asset", (fields[0],)) if fields else KEYLESS


def _salt(split: str) -> int:
    """The same key may stand in two splits."""
    return xxh3_64_intdigest(split.encode())
