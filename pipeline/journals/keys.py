"""The keys that a writer knows of, each with a digest of its row, at 16 bytes a key."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from ..config.model import Subset
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard
from ..execution.threads import fan_out
from ..model.arrays import Numbers
from ..model.assets import published_names
from ..model.columns import to_column
from ..model.digests import cell_digests
from ..model.schema import Type
from ..model.shards import Identity
from ..model.values import Values, key_text
from ..schema.convert import MISFITS, cast
from .row_types import unpublished_fields

_RECENT_KEYS = 100_000  # are kept in a dict, where each takes ten times the room


def key_of(parts: Sequence[Any]) -> str:
    """A key as text, as fingerprints have it. It is empty if no part has a value."""
    texts = list(map(key_text, parts))
    if len(texts) == 1:
        return texts[0]
    return json.dumps(texts, ensure_ascii=False) if any(texts) else ""


def key_hash(key: str) -> int:
    return xxhash.xxh3_64_intdigest(key.encode(errors="surrogatepass"))


class KeyTable:
    """Maps the hashes of keys to the digests of their rows."""

    def __init__(self) -> None:
        self._hashes = self._digests = np.zeros(0, np.uint64)  # in the order of the hashes
        self._recent: dict[int, int] = {}

    def get(self, hash_: int) -> int | None:
        if (digest := self._recent.get(hash_)) is not None or not len(self._hashes):
            return digest
        at = self._hashes.searchsorted(np.uint64(hash_))
        is_found = at < len(self._hashes) and int(self._hashes[at]) == hash_
        return int(self._digests[at]) if is_found else None

    def add(self, hash_: int, digest: int) -> None:
        self._recent[hash_] = digest
        if len(self._recent) == _RECENT_KEYS:
            hashes = np.fromiter(self._recent, np.uint64)
            self.extend(hashes, np.fromiter(self._recent.values(), np.uint64))
            self._recent = {}

    def extend(self, hashes: Numbers, digests: Numbers) -> None:
        order = np.argsort(hashes)
        places = self._hashes.searchsorted(hashes[order])
        self._hashes, self._digests = (
            np.insert(self._hashes, places, hashes[order]),
            np.insert(self._digests, places, digests[order]),
        )


class PublishedKeys:
    """The keys that were published when the writer opened. They are read from the fingerprints."""

    def __init__(self, published: Published, subset: Subset, schema: Type) -> None:
        altered = {path[0] for path in unpublished_fields(subset)}
        altered |= {asset.published[0] for asset in subset.assets}
        # Only the columns that are published just as they are written.
        self._compared = {
            name: type_
            for name, type_ in schema.fields.items()
            if name not in altered and not type_.assets()
        }
        key = published_names(subset.assets, subset.key)
        identity = published.identity(subset.name)
        identity = identity if identity.fields == key else Identity("key", key)

        def read(shard: PublishedShard) -> tuple[Numbers, Numbers]:
            prints = shard.fingerprinted(identity).prints
            return prints.hashes, self._row_digests(prints.cells, len(prints.hashes))

        self._table = KeyTable()
        if parts := fan_out(read, _shards_of(published, subset)):
            self._table.extend(*map(np.concatenate, zip(*parts, strict=True)))

    def __contains__(self, hash_: int) -> bool:
        return self._table.get(hash_) is not None

    def differs(self, hash_: int, values: Values) -> bool:
        """Whether the key is published with other values for certain."""
        if (published := self._table.get(hash_)) is None:
            return False
        try:
            cells = {
                name: cell_digests(name, cast(to_column([values[name]]), type_))
                for name, type_ in self._compared.items()
                if name in values
            }
        except MISFITS:
            return False
        return int(self._row_digests(cells, 1)[0]) != published

    def _row_digests(self, cells: dict[str, Numbers], rows: int) -> Numbers:
        total = np.zeros(rows, np.uint32)
        for name in self._compared.keys() & cells.keys():
            total += cells[name].astype(np.uint32)
        return total.astype(np.uint64)


def _shards_of(published: Published, subset: Subset) -> list[PublishedShard]:
    """Those of the splits that the writer's rows may go to."""
    splits = list(published.splits(subset.name))
    is_by_row = subset.split_column or subset.shares
    if not is_by_row and (subset.split_is_named or len(splits) > 1):
        splits = [subset.split]
    return [shard for split in splits for shard in published.shards(subset.name, split)]
