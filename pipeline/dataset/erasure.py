"""Which large files only older releases use. Erasing cannot be undone, so a doubt keeps a file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from ..errors import TransientError
from ..execution.threads import fan_out
from ..model.links import Link
from ..model.naming import index_owner
from ..targets.hub import HubTarget
from ..targets.target import Refs, Snapshot
from .commits import HASH_DIGITS
from .history import History, Revision, large_files
from .index import decode_index

# The tag that `shardship release` gives by itself. Any other is a person's choice.
_AUTOMATIC_TAG = re.compile(r"release-\d{4}-\d\d-\d\d-([0-9a-f]{7})")


@dataclass(frozen=True)
class Erasure:
    """A plan that holds only while the repo has these `refs`."""

    refs: Refs
    history: History
    stored: dict[str, int]  # the size of every large file, by SHA-256
    kept: dict[str, str]  # what must go on loading, such as "tag v1", and its commit
    files: dict[str, str]  # the SHA-256 of each file to erase, and a path that it had
    used: set[str]  # the hashes of the files that `kept` needs


class Eraser:
    """Plans again cheaply, since what it has read of a commit stays true."""

    def __init__(self, target: HubTarget, keep: int, *, keeps_tags: bool) -> None:
        self._target, self._keep, self._keeps_tags = target, keep, keeps_tags
        self._snapshot = cache(target.snapshot)
        self._indexed: dict[str, set[str]] = {}

    def files_at(self, commit: str) -> dict[str, str]:
        """The SHA-256 of each large file, by path."""
        return large_files(self._snapshot(commit))

    def plan(self, refs: Refs, stored: dict[str, int]) -> Erasure:
        history = History(self._target, self._snapshot(refs.branches[self._target.branch]))
        kept = dict(self._newest_releases(history)) | dict(self._kept_refs(refs, history))
        trees = fan_out(self.files_at, sorted(set(kept.values())))
        used = {sha256 for tree in trees for sha256 in tree.values()}
        unused = stored.keys() - used
        return Erasure(refs, history, stored, kept, self._our_files(history, unused), used)

    def _newest_releases(self, history: History) -> Iterator[tuple[str, str]]:
        """Someone else's commit that changes no large file, such as to the card, does not count."""
        left = self._keep
        for release in history.releases():
            yield f"release {release.id[:7]}", release.id
            before = self.files_at(release.parent) if release.parent else {}
            if release.switch.record or self.files_at(release.id) != before:
                left -= 1
            if not left:
                return

    def _kept_refs(self, refs: Refs, history: History) -> Iterator[tuple[str, str]]:
        """A release that is under way has its files on a branch, or else in no commit yet."""
        for name, commit in refs.branches.items():
            yield f"branch {name}", commit
        for ref in self._target.open_requests():
            if ref in refs.requests:  # or else it is newer than `refs`, and this plan is stale
                yield f"pull request {ref.rpartition('/')[2]}", refs.requests[ref]
        if self._keeps_tags:
            commits = {revision.id[:7] for revision in history.revisions()}
            for name in refs.tags:
                automatic = _AUTOMATIC_TAG.fullmatch(name)
                if automatic and automatic[1] in commits:
                    continue
                tagged = self._target.commit_of(
                    f"refs/tags/{name}" if name in refs.branches else name
                )
                if not tagged:
                    raise TransientError(f"The tag {name} has just gone. Run the command again.")
                yield f"tag {name}", tagged

    def _our_files(self, history: History, unused: set[str]) -> dict[str, str]:
        """Those of the `unused` that an index of ours names, or that a release of ours replaced."""
        beginnings = {sha256[:HASH_DIGITS] for sha256 in unused}
        revisions = list(history.revisions()) if unused else []
        steps = [
            (parent, child)
            for child, parent in pairwise(revisions)
            if child.drops is None or beginnings.intersection(child.drops)
        ]
        fan_out(self._snapshot, [parent.id for parent, _ in steps])
        files: dict[str, str] = {}
        for parent, child in steps:
            tree = self.files_at(parent.id)
            undecided = unused.intersection(tree.values()) - files.keys()
            ours = undecided & self._replaced(parent, child) if undecided else set()
            if undecided - ours:
                ours |= undecided & self._named_by_indexes(self._snapshot(parent.id), unused)
            files |= {sha256: path for path, sha256 in tree.items() if sha256 in ours}
        return files

    def _replaced(self, parent: Revision, child: Revision) -> set[str]:
        before = self.files_at(parent.id)
        if child.drops is not None:
            return {sha256 for sha256 in before.values() if sha256[:HASH_DIGITS] in child.drops}
        # A commit of version 0.1, or a merged pull request, is known by the index that it adds.
        added = self._snapshot(child.id).files.keys() - self._snapshot(parent.id).files.keys()
        if child.step != "tidy" and not any(map(index_owner, added)):
            return set()
        after = self.files_at(child.id)
        shards = (
            path
            for path in before
            if path.endswith(".parquet") or index_owner(path) or Link.parse(path)
        )
        return {before[path] for path in shards if after.get(path) != before[path]}

    def _named_by_indexes(self, snapshot: Snapshot, unused: set[str]) -> set[str]:
        named: set[str] = set()
        for path in snapshot.files:
            if (subset := index_owner(path)) and path.endswith(".json"):
                if path not in self._indexed:  # its name stands for its content
                    self._indexed[path] = self._read_index(snapshot, subset, path)
                named |= self._indexed[path] & unused
        return named

    def _read_index(self, snapshot: Snapshot, subset: str, path: str) -> set[str]:
        own = snapshot.files[path].sha256  # a very long index is a large file too
        if own and own.get() not in (self._target.stored() or ()):
            return set()
        index = decode_index(subset, path, self._target.read(snapshot, path))
        if not index:
            return set()
        named = {blob.sha256 for split in index.splits.values() for blob in split.files().values()}
        return named | {own.get()} if own else named
