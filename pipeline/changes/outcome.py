"""From a plan whose shards are built to the subset's files, index and counts."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from ..build.task import ShardTask
from ..dataset.index import FORMAT, Index, IndexedShard, IndexedSplit, blob_of, encode_index
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard
from ..model import naming
from ..push.desired import Desired, dataset_info, split_order
from ..push.shard_names import name_shards, split_folder
from ..schema.features import to_card
from ..targets.target import Addition
from .packs import Packs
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
            packs = Packs(published, name, split, desired.files)
            path = packs.add(planned.patched_rows.pack())
            entries[split] = replace(
                planned.entry, shards=[], packs=packs.blobs, batches=[], patched_rows=path
            )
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
    packs = Packs(published, name, split, desired.files)
    holder = plan.origin if plan.origin and plan.copied else published  # of the kept shards' packs
    built = iter(packs.of_new([shard.shard() for shard in shards if isinstance(shard, ShardTask)]))
    repacked = iter(packs.of_kept(holder, [*kept.values()]))
    entry = replace(planned.entry, shards=[], packs=packs.blobs)
    for shard, path in zip(shards, paths, strict=True):
        if isinstance(shard, ShardTask):
            own = replace(next(built), path=path, appended=shard in planned.appended)
            desired.files[path] = Addition(own.blob)
        else:
            own = replace(next(repacked), path=path)
            own.appended &= holder is published  # a copy counts as a whole upload
            if not published.holds(path, own.blob):
                is_stored = shard.file and shard.file.sha256
                read = None if is_stored else partial(shard.published.read, shard.path)
                desired.files[path] = Addition(own.blob, read)
        entry.shards.append(own)
    if planned.patched_rows:
        entry.patched_rows = packs.add(planned.patched_rows.pack())
    elif packs.old and entry.patched_rows:
        entry.packs[entry.patched_rows] = packs.old.packs[entry.patched_rows]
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
