"""The packs of a split's fingerprints, and the index's entries that point into them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, pairwise

from msgspec.structs import replace

from ..dataset.index import IndexedShard, PackRange, blob_of
from ..dataset.published import Published
from ..model.naming import pack_path
from ..model.shards import Blob, Shard
from ..model.values import digest
from ..targets.target import Addition

_SHARDS_PER_PACK = 64  # on average
_PACK_BYTES = 4_000_000


class Packs:
    """Gathers one split's packs in `blobs`. Those that may have to be sent also go in `files`."""

    def __init__(
        self, published: Published, subset: str, split: str, files: dict[str, Addition]
    ) -> None:
        self._published, self._subset, self._split, self._files = published, subset, split, files
        self.old = published.known_splits(subset).get(split)
        self.blobs: dict[str, Blob] = {}

    def add(self, content: bytes) -> str:
        path = pack_path(self._subset, (blob := blob_of(content)).sha256)
        self._add(path, blob, partial(bytes, content))
        return path

    def _add(self, path: str, blob: Blob, read: Callable[[], bytes]) -> None:
        self.blobs[path], self._files[path] = blob, Addition(blob, read)

    def of_new(self, shards: list[Shard]) -> list[IndexedShard]:
        """The entries of new shards, as yet with no paths."""
        entries, old_packs = list[IndexedShard](), self.old.packs if self.old else {}
        old_ranges: dict[str, set[tuple[PackRange, PackRange]]] = {}
        for old in self.old.shards if self.old else ():
            if old.keys and old.digests:
                old_ranges.setdefault(old.digests[0], set()).add((old.keys, old.digests))
        for run in _runs(shards):
            path = pack_path(self._subset, digest([shard.content.id for shard in run]))
            # A published pack keeps its ranges, since another zstd may have given it other sizes.
            blob, ranges = old_packs.get(path), sorted(old_ranges.get(path, ()))
            if not (blob and self._published.holds(path, blob) and len(ranges) == len(run)):
                sizes = [s.content.keys_size for s in run] + [s.content.digests_size for s in run]
                blob, ranges = blob_of(_pack_content(run)), _ranges(path, sizes)
            self._add(path, blob, partial(_pack_content, run))
            entries += (_entry(shard, *own) for shard, own in zip(run, ranges, strict=True))
        return entries

    def of_kept(self, holder: Published, kept: list[IndexedShard]) -> list[IndexedShard]:
        """Kept shards, in packs that lack the shards which leave, so that no deleted key stays."""
        kept, old = list(kept), holder.indexed_splits(self._subset).get(self._split)
        for path, blob in old.packs.items() if old else ():
            members = [
                at for at, each in enumerate(kept) if each.digests and each.digests[0] == path
            ]
            # A pack has all the keys first, and then all the digests.
            parts = [*(kept[at].keys for at in members), *(kept[at].digests for at in members)]
            spans = [(start, stop) for _, start, stop in filter(None, parts)]
            if not spans:
                continue
            if sum(stop - start for start, stop in spans) == blob.size:
                self.blobs[path] = blob
                if not self._published.holds(path, blob):
                    self._files[path] = Addition(blob, partial(holder.read, path))
                continue
            whole = holder.read(path)
            new = self.add(b"".join(whole[a:b] for a, b in spans))
            moved = _ranges(new, [stop - start for start, stop in spans])
            for at, (keys, digests) in zip(members, moved, strict=True):
                kept[at] = replace(kept[at], keys=keys, digests=digests)
        return kept


def _runs(shards: list[Shard]) -> Iterator[list[Shard]]:
    """Shards that share a pack. The cuts depend on content, so an edit rewrites one pack."""
    run: list[Shard] = []
    size = 0
    for shard in shards:
        run.append(shard)
        size += shard.content.keys_size + shard.content.digests_size
        if size >= _PACK_BYTES or int(shard.content.id[:4], 16) % _SHARDS_PER_PACK == 0:
            yield run
            run, size = [], 0
    if run:
        yield run


def _pack_content(shards: list[Shard]) -> bytes:
    """A pack's bytes. All the keys come first, so that one request fetches them."""
    return b"".join([*(shard.keys() for shard in shards), *(shard.digests() for shard in shards)])


def _ranges(path: str, sizes: list[int]) -> list[tuple[PackRange, PackRange]]:
    """Each shard's two ranges, given the sizes of all the keys and then of all the digests."""
    spans = [(path, start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]
    shards = len(spans) // 2
    return list(zip(spans[:shards], spans[shards:], strict=True))


def _entry(shard: Shard, keys: PackRange, digests: PackRange) -> IndexedShard:
    plan, content = shard.plan, shard.content
    blob = shard.blob or Blob(plan.most_bytes, "")
    return IndexedShard(
        path="",
        size=blob.size,
        sha256=blob.sha256,
        rows=content.rows,
        num_bytes=plan.size,
        plan=plan.id,
        content=content.id,
        filled=content.filled,
        labels=content.labels,
        keys=keys,
        digests=digests,
        linked=content.linked,
        address=shard.address,
        checksum=f"{content.checksum:016x}",
    )
