"""From a plan whose shards are built to the subset's files, index and counts."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from ..build.task import ShardTask
from ..dataset.index import (
    FORMAT,
    Index,
    IndexedShard,
    IndexedSplit,
    blob_of,
    encode_index,
    index_shards,
    pack_ranges,
)
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard
from ..model import naming
from ..push.desired import Desired, dataset_info, split_order
from ..push.shard_names import name_shards, split_folder
from ..schema.features import to_card
from ..targets.target import Addition
from .plan import SubsetPlan

_WRITERS_REMEMBERED = 1000


def outcome(published: Published, plan: SubsetPlan) -> Desired:
    name, indexed = plan.name, published.indexed_splits(plan.name)
    # Our unchanged splits are named too, so that what a killed run left of them is tidied up.
    tidied = [split for split in plan.unchanged if split in indexed]
    before = published.shard_paths(name)
    order = [*before, *plan.splits] if plan.unchanged else [*plan.splits]
    desired = Desired({s: before.get(s, []) for s in order if s in plan.splits or s in tidied})
    known = published.known_splits(name)
    entries = {split: entry for split, entry in known.items() if split not in plan.splits}
    shards = sum(len(entries[split].shards) for split in tidied)
    shards += sum(len(plan.built_shards(split)) for split in plan.splits)
    for split, planned in plan.splits.items():
        desired.splits[split] = []
        if plan.built_shards(split):
            entries[split] = _index_split(published, plan, split, shards, desired)
        elif planned.patched_rows:  # so that the guard still knows which rows were deleted
            entry = entries[split] = replace(planned.entry, shards=[], packs={}, batches=[])
            entry.patched_rows = _add_pack(name, planned.patched_rows.pack(), entry, desired)
    desired.kept = {path for entry in entries.values() for path in entry.files()}
    if entries:
        _add_index(published, plan, entries, desired)
    elif split_order(published.splits(name), desired.splits) and name in published.infos:
        unchanged = published.infos[name]  # only another tool's splits are left
        desired.info = dataset_info(published, name, desired, {}) if plan.splits else unchanged
    return desired


def _add_index(
    published: Published, plan: SubsetPlan, entries: dict[str, IndexedSplit], desired: Desired
) -> None:
    name, old = plan.name, published.index(plan.name)
    writers = dict(published.positions(name))
    if plan.position and plan.splits:
        writer, position = plan.position
        writers.pop(writer, None)
        writers = dict([*writers.items(), (writer, position)][-_WRITERS_REMEMBERED:])
    features = old.features if old and not plan.splits else to_card(plan.schema)["struct"]
    index = Index(FORMAT, features, dict(sorted(entries.items())), plan.remembered, writers)
    if old and _says_the_same(old, index):
        index, path = old, published.index_paths[name]
        desired.kept.add(path)
    else:
        content = encode_index(index)
        path = naming.index_path(name, blob_of(content).sha256)
        desired.files[path] = Addition(blob_of(content), partial(bytes, content))
    desired.index, desired.index_path = index, path
    desired.info = published.infos.get(name)
    if plan.splits:
        desired.info = dataset_info(published, name, desired, entries) | {"features": features}


def _says_the_same(old: Index, new: Index) -> bool:
    """What a newer format adds by itself is no reason for a release."""

    def plain(index: Index) -> Index:
        splits = {
            name: replace(split, shards=[replace(shard, checksum="") for shard in split.shards])
            for name, split in index.splits.items()
        }
        return replace(index, format=FORMAT, splits=splits)

    return plain(old) == plain(new)


def _index_split(
    published: Published, plan: SubsetPlan, split: str, all_shards: int, desired: Desired
) -> IndexedSplit:
    """The split's entry in the index. Its paths and its files are added to `desired`."""
    name, planned, shards = plan.name, plan.splits[split], plan.built_shards(split)
    kept = {s: s.indexed(plan.identity) for s in shards if isinstance(s, PublishedShard)}
    paths = desired.splits[split] = _paths(published, plan, split, kept, all_shards, desired)
    new = [(s, path) for s, path in zip(shards, paths, strict=True) if isinstance(s, ShardTask)]
    old = published.known_splits(name).get(split)
    known = old.packs_with_ranges() if old else {}
    known = {path: pack for path, pack in known.items() if published.holds(path, pack.blob)}
    built, packs = index_shards(name, [s.shard() for s, _ in new], [p for _, p in new], known)
    desired.files |= packs | {entry.path: Addition(entry.blob) for entry in built}
    entry = replace(planned.entry, packs={path: each.blob for path, each in packs.items()})
    holder = plan.origin if plan.origin and plan.copied else published  # of the kept shards' packs
    repacked = iter(_repacked(published, holder, name, split, [*kept.values()], entry, desired))
    built_entries, entry.shards = iter(built), []
    for shard, path in zip(shards, paths, strict=True):
        if isinstance(shard, ShardTask):
            entry.shards.append(replace(next(built_entries), appended=shard in planned.appended))
            continue
        entry.shards.append(replace(next(repacked), path=path))
        if holder is not published:  # a copy counts as a whole upload
            entry.shards[-1].appended = False
        if not published.holds(path, kept[shard].blob):
            is_stored = shard.published.files[shard.path].sha256
            read = None if is_stored else partial(shard.published.read, shard.path)
            desired.files[path] = Addition(kept[shard].blob, read)
    if planned.patched_rows:
        entry.patched_rows = _add_pack(name, planned.patched_rows.pack(), entry, desired)
    elif old and entry.patched_rows:
        entry.packs[entry.patched_rows] = old.packs[entry.patched_rows]
    if plan.subset.is_patch:
        desired.absorbed.update(published.splits(name).get(split, ()))
    return entry


def _paths(
    published: Published,
    plan: SubsetPlan,
    split: str,
    kept: dict[PublishedShard, IndexedShard],
    all_shards: int,
    desired: Desired,
) -> list[str]:
    contents, foreign = [], {}
    for shard in plan.built_shards(split):
        if isinstance(shard, ShardTask):
            contents.append(shard.shard().content.id)
        elif ours := naming.parse_shard_path(shard.path):
            contents.append(ours.content)
        else:
            contents.append(naming.content_id(kept[shard].sha256))
            if shard.published is not plan.origin:
                foreign[shard.path] = contents[-1]
    folder = split_folder(published, plan.name, split)
    before = published.shard_paths(plan.name).get(split, [])
    paths = name_shards(folder, split, before, contents, all_shards > naming.FLAT_SHARDS, foreign)
    if renamed := sorted(foreign.keys() - {*paths}):
        desired.notices.append(
            f"{renamed[0]} and its like are renamed, with their bytes unchanged, so that one "
            f"pattern gives the shards of {plan.name}/{split} in order."
        )
    return paths


def _repacked(
    published: Published,
    holder: Published,
    subset: str,
    split: str,
    kept: list[IndexedShard],
    entry: IndexedSplit,
    desired: Desired,
) -> list[IndexedShard]:
    """The kept shards, in packs that lack those which leave, so that no deleted key stays."""
    kept, old = list(kept), holder.indexed_splits(subset).get(split)
    for path, blob in old.packs.items() if old else ():
        members = [at for at, each in enumerate(kept) if each.digests and each.digests[0] == path]
        # A pack has all the keys first, and then all the digests.
        parts = [*(kept[at].keys for at in members), *(kept[at].digests for at in members)]
        spans = [(start, stop) for _, start, stop in filter(None, parts)]
        if not spans:
            continue
        if sum(stop - start for start, stop in spans) == blob.size:
            entry.packs[path] = blob
            if not published.holds(path, blob):
                desired.files[path] = Addition(blob, partial(holder.read, path))
            continue
        whole = holder.read(path)
        new = _add_pack(subset, b"".join(whole[a:b] for a, b in spans), entry, desired)
        moved = pack_ranges(new, [stop - start for start, stop in spans])
        for at, (keys, digests) in zip(members, moved, strict=True):
            kept[at] = replace(kept[at], keys=keys, digests=digests)
    return kept


def _add_pack(subset: str, content: bytes, entry: IndexedSplit, desired: Desired) -> str:
    blob = blob_of(content)
    path = naming.pack_path(subset, blob.sha256)
    entry.packs[path], desired.files[path] = blob, Addition(blob, partial(bytes, content))
    return path
