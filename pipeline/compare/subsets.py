"""What a release changes in one subset: shards, rows and columns."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..dataset.fingerprints import Fingerprints, unpack_fingerprints
from ..dataset.index import IndexedShard
from ..dataset.published import Published
from ..dataset.published_rows import ShardReader, has_only_base_names
from ..model.schema import card_label
from ..model.shards import BuiltSubset, Shard
from ..push.desired import Desired
from ..report.model import (
    Change,
    ColumnChanges,
    RowCounts,
    ShardChange,
    SplitChanges,
    SubsetChanges,
)
from .rows import Entry, Matcher, changed_columns, entries, whole_shard

EXAMPLES = 24


@dataclass
class Example:
    """Where to find both sides of a change, to show them."""

    change: Change
    old: tuple[str, int] | None
    new: tuple[Shard, int] | None


@dataclass
class Comparison:
    published: Published
    # A shard's fingerprints with its files under their base names. Only a takeover needs them.
    with_base_names: Callable[[str, Shard], bytes]
    list_changes: bool
    changes: list[Change] = field(default_factory=list)
    examples: dict[str, list[Example]] = field(default_factory=lambda: defaultdict(list))
    removals: list[str] = field(default_factory=list)  # what needs --allow-removals
    notices: list[str] = field(default_factory=list)

    def subset(self, name: str, built: BuiltSubset | None, wanted: Desired) -> SubsetChanges:
        before = self.published.splits(name)
        splits = [
            _SplitComparison(self, name, split, built).run(paths)
            for split, paths in wanted.splits.items()
            if paths or before.get(split)
        ]
        self.notices += [
            f"{name}/{split} is kept as it is, since this config does not name it."
            for split in before
            if split not in wanted.splits
        ]
        old, new = (
            {each.get("name"): each for each in (info or {}).get("features") or ()}
            for info in (self.published.infos.get(name), wanted.info)
        )
        columns = ColumnChanges(
            added={k: card_label(v) for k, v in new.items() if k not in old},
            removed={k: card_label(v) for k, v in old.items() if k not in new},
            changed={
                k: [card_label(old[k]), card_label(v)] for k, v in new.items() if old.get(k, v) != v
            },
        )
        return SubsetChanges(name, not before, columns, splits)


class _SplitComparison:
    def __init__(
        self, whole: Comparison, subset: str, split: str, built: BuiltSubset | None
    ) -> None:
        self._whole, self._published = whole, whole.published
        self._subset, self._split, self._built = subset, split, built
        self._shards = built.splits.get(split, []) if built else []
        self._old_paths = self._published.shard_paths(subset).get(split, [])
        self._intact = self._published.intact_shards(subset)
        index = self._published.index(subset)
        self._indexed = index.splits.get(split) if index else None
        self._old_rows, self._filled = 0, Counter[str]()
        self._has_keys = True
        self._unread: list[str] = []
        old = [self._intact[path].content for path in self._old_paths if path in self._intact]
        self._common = Counter(old) & Counter(shard.content.id for shard in self._shards)

    def run(self, paths: list[str]) -> SplitChanges:
        counts = Counter[str]()
        total, matcher = sum(shard.content.rows for shard in self._shards), Matcher()
        if self._old_paths or self._whole.list_changes:
            base_names = self._uses_base_names()
            for old, new in matcher.differences(self._olds(base_names), self._news(base_names)):
                kind = "changed" if old and new else "added" if new else "removed"
                counts[kind] += 1
                if self._whole.list_changes:
                    self._list(kind, old, new)
        else:
            counts["added"] = total
        rows = RowCounts(total, counts["added"], counts["changed"], counts["removed"])
        if self._built and self._split in self._built.splits:  # --prune needs no second consent
            self._guard(rows)
        if self._unread:
            self._whole.notices.append(
                f"{self._unread[0]} is missing or damaged, so its rows count as added."
            )
        return SplitChanges(self._split, rows, matcher.reordered, self._shard_changes(paths))

    def _shard_changes(self, paths: list[str]) -> list[ShardChange]:
        changes, contents = [], {shard.content for shard in self._intact.values()}
        for shard, path in zip(self._shards, paths, strict=True):
            is_there = shard.content.id in contents
            state = "kept" if path in self._intact else "renamed" if is_there else "added"
            size = shard.blob.size if shard.blob else shard.plan.most_bytes
            changes.append(ShardChange(path, state, shard.content.rows, size))
        staying, files = {shard.content.id for shard in self._shards}, self._published.files
        for path in sorted({*self._old_paths} & files.keys() - {*paths}):
            old = self._intact.get(path)
            if not old or old.content not in staying:
                changes.append(
                    ShardChange(path, "removed", old.rows if old else None, files[path].size)
                )
        return changes

    def _can_use_index(self, shard: IndexedShard | None) -> bool:
        if not shard or not self._indexed:
            return False
        pack = shard.fingerprints[0]
        has_pack = pack in self._indexed.packs and self._published.holds(
            pack, self._indexed.packs[pack]
        )
        return has_pack and (not self._built or self._indexed.identity == self._built.identity)

    def _uses_base_names(self) -> bool:
        paths = [path for path in self._old_paths if path in self._published.files]
        if not paths or any(path in self._intact for path in paths):
            return False
        try:
            return has_only_base_names(self._published, paths[0])
        except (ValueError, OSError):  # what pyarrow raises for a damaged file
            return False

    def _olds(self, base_names: bool) -> Iterator[Entry]:
        common = self._common.copy()
        for path in self._old_paths:
            shard = self._intact.get(path)
            if shard and common[shard.content] > 0:
                common[shard.content] -= 1
                yield whole_shard(shard.content)
            elif shard and self._can_use_index(shard):
                packed = self._published.read(*shard.fingerprints)
                yield from entries(unpack_fingerprints(packed), path)
            else:
                yield from entries(self._read(path, base_names), path)
                continue
            self._old_rows += shard.rows
            self._filled.update(shard.filled)

    def _read(self, path: str, base_names: bool) -> Iterator[Fingerprints]:
        if path not in self._published.files or not self._built:
            self._unread.append(path)
            return
        reader = ShardReader(self._published, self._built, base_names)
        try:
            for group in reader.fingerprints(path):
                self._old_rows += len(group.keys)
                self._has_keys &= all(group.keys)
                yield group
        except (ValueError, OSError):
            self._unread.append(path)
        self._filled.update(reader.filled)

    def _news(self, base_names: bool) -> Iterator[Entry]:
        common = self._common.copy()
        for shard in self._shards:
            if common[shard.content.id] > 0:
                common[shard.content.id] -= 1
                yield whole_shard(shard.content.id)
            else:
                packed = self._whole.with_base_names(self._subset, shard) if base_names else None
                yield from entries(unpack_fingerprints(packed or shard.fingerprints()), shard)

    def _list(self, kind: str, old: Entry | None, new: Entry | None) -> None:
        columns: list[str] = []
        if old and new and self._built:
            changed = changed_columns(old, new)
            columns = [name for name in self._built.schema.fields if name in changed]
            columns += sorted(changed.difference(columns))
        key = next(str(entry[0]) for entry in (new, old) if entry)
        change = Change(self._subset, self._split, key, kind, columns)
        self._whole.changes.append(change)
        if len(examples := self._whole.examples[kind]) < EXAMPLES:
            examples.append(Example(change, old and old[3:], new and new[3:]))

    def _guard(self, rows: RowCounts) -> None:
        assert self._built
        name, before = f"{self._subset}/{self._split}", self._old_rows
        # Without a key, an edited row looks removed and added, so only the net loss counts.
        has_keys = self._has_keys and self._built.identity.by != "content"
        removed = rows.removed if has_keys else before - rows.total
        if removed * 2 > before:
            self._whole.removals.append(f"remove {removed:,} of the {before:,} rows of {name}")
            return
        now = Counter[str]()
        for shard in self._shards:
            now.update(shard.content.filled)
        for label in now:
            if (emptied := self._filled[label] - now[label]) * 2 > before:
                self._whole.removals.append(
                    f"empty {label} in {emptied:,} of the {before:,} rows of {name}"
                )
