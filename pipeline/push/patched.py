"""How a subset should stand after a patch: kept shards and built shards in one index."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from ..dataset.index import IndexedShard, IndexedSplit, PackRange, blob_of, index_split, pack_ranges
from ..dataset.published import Published
from ..model import naming
from ..model.shards import BuiltSubset, Shard
from ..targets.target import Addition
from .desired import Desired, with_index
from .shard_names import name_shards, split_folder


def as_patched(
    published: Published, built: BuiltSubset, patched: dict[str, IndexedSplit]
) -> Desired:
    """`patched` outlines the splits that change. In it, a shard with no path is a built one."""
    name, before = built.name, published.shard_paths(built.name)
    splits = published.indexed_splits(name) | patched
    # Our other splits are named too, so that what a killed patch left of them is tidied up.
    desired = Desired(
        {split: before.get(split, []) for split in [*before, *patched] if split in splits}
    )
    spread = sum(len(split.shards) for split in splits.values()) > naming.FLAT_SHARDS
    for split, outline in patched.items():
        contents, foreign = _contents(outline, built.splits[split])
        folder = split_folder(published, name, split)
        paths = name_shards(folder, split, before.get(split, []), contents, spread, foreign)
        desired.splits[split] = paths
        outline = _repacked(published, name, outline, desired)
        splits[split] = _filled_in(published, built, split, outline, desired)
        if renamed := sorted(foreign.keys() - {*paths}):
            desired.notices.append(
                f"{renamed[0]} and its like are renamed, with their bytes unchanged, so that one "
                f"pattern gives the shards of {name}/{split} in order."
            )
    splits = {split: entry for split, entry in splits.items() if entry.shards}
    desired.kept = {path for split in splits.values() for path in split.files()}
    if patched:
        return with_index(published, built, desired, splits)
    desired.info, desired.index = published.infos.get(name), published.index(name)
    desired.index_path = published.index_paths.get(name)
    desired.kept.add(desired.index_path or "")
    return desired


def _contents(outline: IndexedSplit, built: list[Shard]) -> tuple[list[str], dict[str, str]]:
    """The content id of each shard, and by path those that stand in for another tool's shards."""
    new, contents, foreign = iter(built), [], {}
    for shard in outline.shards:
        if not shard.path:
            contents.append(next(new).content.id)
        elif ours := naming.parse_shard_path(shard.path):
            contents.append(ours.content)
        else:
            foreign[shard.path] = naming.content_id(shard.sha256)
            contents.append(foreign[shard.path])
    return contents, foreign


def _filled_in(
    published: Published, built: BuiltSubset, split: str, outline: IndexedSplit, desired: Desired
) -> IndexedSplit:
    """The outline with every shard's path, and the built ones' entries. Adds their files."""
    named = list(zip(outline.shards, desired.splits[split], strict=True))
    indexed, files = index_split(built, split, [path for s, path in named if not s.path], {})
    new, shards = iter(indexed.shards), []
    for shard, path in named:
        shards.append(
            replace(shard if shard.path else next(new), path=path, appended=shard.appended)
        )
        if shard.path not in ("", path):
            is_stored = published.files[shard.path].sha256
            files[path] = Addition(
                shard.blob, None if is_stored else partial(published.read, shard.path)
            )
    desired.files |= files
    return replace(outline, shards=shards, packs=outline.packs | indexed.packs)


def _repacked(
    published: Published, subset: str, outline: IndexedSplit, desired: Desired
) -> IndexedSplit:
    """The outline with new packs that lack the shards which leave, so no deleted key stays."""
    shards, packs = list(outline.shards), {}
    for path, blob in outline.packs.items():
        members = [at for at, each in enumerate(shards) if each.digests and each.digests[0] == path]
        spans = _spans([shards[at] for at in members])
        if sum(stop - start for _, start, stop in spans) == blob.size:
            packs[path] = blob
            continue
        old = published.read(path)
        content = b"".join(old[start:stop] for _, start, stop in spans)
        new = naming.pack_path(subset, (blob := blob_of(content)).sha256)
        packs[new], desired.files[new] = blob, Addition(blob, partial(bytes, content))
        moved = pack_ranges(new, [stop - start for _, start, stop in spans])
        for at, (keys, digests) in zip(members, moved, strict=True):
            shards[at] = replace(shards[at], keys=keys, digests=digests)
    return replace(outline, shards=shards, packs=packs)


def _spans(shards: list[IndexedShard]) -> list[PackRange]:
    """The shards' ranges in the order of a pack: all the keys, and then all the digests."""
    return [*filter(None, (s.keys for s in shards)), *filter(None, (s.digests for s in shards))]
