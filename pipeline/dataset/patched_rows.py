"""Which rows of a split have been changed or removed since its last whole upload.

The guard reads this to tell whether a whole upload would undo a patch. Appended rows are not
listed here, since their shards are marked in the index.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import msgspec
import numpy as np

from ..model.arrays import Numbers
from ..model.digests import NO_HASHES, distinct, mix
from .index import IndexedSplit
from .published import Published

_decode = msgspec.msgpack.Decoder(tuple[bytes, dict[str, bytes]]).decode


def marks(key_hashes: Numbers) -> Numbers:
    """What stands for each of these rows here. The keys themselves are never stored."""
    return mix(key_hashes)


@dataclass(frozen=True)
class PatchedRows:
    removed: Numbers = field(default_factory=NO_HASHES.copy)
    changed: dict[str, Numbers] = field(default_factory=dict)  # by column

    @classmethod
    def read(cls, published: Published, split: IndexedSplit) -> PatchedRows:
        blob = split.packs.get(split.patched_rows)
        if not blob or not published.holds(split.patched_rows, blob):
            return cls()
        removed, changed = _decode(published.read(split.patched_rows))
        columns = {name: np.frombuffer(each, "<u8") for name, each in changed.items()}
        return cls(np.frombuffer(removed, "<u8"), columns)

    @classmethod
    def join(cls, parts: list[PatchedRows]) -> PatchedRows:
        changed = {
            name: distinct([part.changed[name] for part in parts if name in part.changed])
            for name in sorted({name for part in parts for name in part.changed})
        }
        return cls(distinct([part.removed for part in parts]), changed)

    def pack(self) -> bytes:
        changed = {name: each.astype("<u8").tobytes() for name, each in self.changed.items()}
        return msgspec.msgpack.encode((self.removed.astype("<u8").tobytes(), changed))
