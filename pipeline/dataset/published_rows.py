"""Rows read back from published shards, for when no index can speak for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import xxhash

from ..model.fields import slots
from ..model.lazy import Lazy
from ..model.schema import is_embedded_file
from ..model.shards import BuiltSubset
from ..model.values import Values, column_of
from .fingerprints import Embedded, Fingerprints, filled_rows, fingerprint
from .published import Published

_BATCH_BYTES = 24_000_000


def batches(parquet: Any, columns: list[str] | None = None) -> Iterator[list[Values]]:
    """A shard's rows, a few megabytes at a time."""
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        size = min(_BATCH_BYTES * group.num_rows // (group.total_byte_size + 1) + 1, 65_536)
        for batch in parquet.iter_batches(size, [number], columns):
            yield batch.to_pylist()


def row_at(published: Published, path: str, position: int) -> Values:
    parquet = published.parquet(path)
    for number in range(parquet.num_row_groups):
        if position < (size := parquet.metadata.row_group(number).num_rows):
            row: Values = parquet.read_row_group(number).slice(position, 1).to_pylist()[0]
            return row
        position -= size
    return {}


def has_only_base_names(published: Published, path: str) -> bool:
    """Whether a shard's files are named without their folders, as `push_to_hub` names them."""
    parquet = published.parquet(path)
    leaves = [parquet.schema.column(at).path for at in range(len(parquet.schema))]
    names = [leaf for leaf in leaves if leaf.endswith(".path") and f"{leaf[:-5]}.bytes" in leaves]
    return bool(names) and "/" not in str(parquet.read(names).to_pylist())


class ShardReader:
    """Gives published rows the fingerprints that they would have if we had built them."""

    def __init__(self, published: Published, built: BuiltSubset, base_names: bool) -> None:
        self._published, self._built, self._base_names = published, built, base_names
        self._assets = built.schema.assets()
        self.filled: Counter[str] = Counter()

    def fingerprints(self, path: str) -> Iterator[Fingerprints]:
        for rows in batches(self._published.parquet(path)):
            rows = _with_files_embedded(rows)
            for field, type_ in self._assets:
                for holder, key in (slot for row in rows for slot in slots(row, field)):
                    if type_.kind == "text" and isinstance(holder[key], str):
                        holder[key] = _embedded("", holder[key].encode(), inlined=True)
                self.filled.update(filled_rows(rows, [field]))
            columns = {name: column_of(rows, name) for name in rows[0]}
            yield fingerprint(columns, self._built.identity, self._base_names)


def _embedded(path: str, content: bytes, inlined: bool = False) -> Embedded:
    return Embedded(path, Lazy.precomputed(xxhash.xxh3_128_digest(content)), inlined)


def _with_files_embedded(value: Any) -> Any:
    if is_embedded_file(value):
        return _embedded(str(value["path"] or ""), value["bytes"])
    if type(value) is dict:
        return {key: _with_files_embedded(item) for key, item in value.items()}
    return list(map(_with_files_embedded, value)) if type(value) is list else value
