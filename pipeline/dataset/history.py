"""A branch's commits, grouped into releases, and which of those have been erased."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from ..errors import ConfigError
from ..model.naming import LINKS_FOLDER
from ..model.phrases import count
from ..targets.target import Snapshot, Target
from .commits import HASH_DIGITS, Record, read_message
from .published import Published


@dataclass(frozen=True)
class Revision:
    """One commit."""

    id: str
    date: datetime
    words: str
    record: Record | None

    @property
    def step(self) -> str:
        return self.record.step if self.record else "switch"

    @property
    def drops(self) -> list[str] | None:
        """How the hashes of the large files that it took away begin, if it says."""
        return self.record.drops if self.record else None


@dataclass(frozen=True)
class PastRelease:
    """A release of ours, or one commit by anyone else."""

    switch: Revision
    commits: list[Revision]  # newest first: those that tidied up, and the switch
    parent: str | None

    @property
    def id(self) -> str:
        return self.commits[0].id


class History:
    """Asks the target for commits only as they are needed, and for each commit's files once."""

    def __init__(self, target: Target, head: Snapshot) -> None:
        self._target, self._unread = target, target.history(head.commit)
        self._revisions: list[Revision] = []
        self._hashes = {str(head.commit): frozenset(large_files(head).values())}

    def revisions(self) -> Iterator[Revision]:
        """The commits, newest first."""
        position = 0
        while True:
            if position == len(self._revisions):
                if not (commit := next(self._unread, None)):
                    return
                message = read_message(commit.message)
                self._revisions.append(Revision(commit.id, commit.date, *message))
            yield self._revisions[position]
            position += 1

    def releases(self) -> Iterator[PastRelease]:
        """The releases, newest first. The commits that only prepare one belong to none."""
        commits: list[Revision] = []
        for revision in self.revisions():
            if commits and commits[-1].step == "switch":
                yield PastRelease(commits[-1], commits, revision.id)
                commits = []
            if revision.step != "prepare":
                commits.append(revision)
        if commits:
            yield PastRelease(commits[-1], commits, None)

    def hashes(self, commit: str) -> frozenset[str]:
        """The SHA-256 of each large file at a commit."""
        if commit not in self._hashes:
            self.remember(self._target.snapshot(commit))
        return self._hashes[commit]

    def remember(self, snapshot: Snapshot) -> None:
        self._hashes[str(snapshot.commit)] = frozenset(large_files(snapshot).values())

    def erased(self, stored: Collection[str], back_to: str | None = None) -> set[str]:
        """The commits that have a file which is not among the `stored` hashes.

        A commit's files are its child's, less some, plus those that the child dropped. So most
        commits are judged by the child's record, without a request.
        """
        beginnings = {sha256[:HASH_DIGITS] for sha256 in stored}
        erased: set[str] = set()
        child = None
        for revision in self.revisions():
            drops = child.drops if child else None
            if drops and not beginnings.issuperset(drops):
                is_erased = True
            elif child and drops is not None and child.id not in erased:
                is_erased = False
            else:
                is_erased = any(sha256 not in stored for sha256 in self.hashes(revision.id))
            if is_erased:
                erased.add(revision.id)
            if revision.id == back_to:
                break
            child = revision
        return erased


def large_files(snapshot: Snapshot) -> dict[str, str]:
    """The SHA-256 of each file in large-file storage, by path. Only these can be erased."""
    files = snapshot.files | snapshot.linked.get()
    return {path: file.sha256.get() for path, file in files.items() if file.sha256}


def erased_files(published: Published) -> list[str]:
    """The files that a commit names but the target no longer stores, if it will say."""
    stored = published.target.stored()
    if stored is None:
        return []
    return [
        path for path, sha256 in large_files(published.snapshot).items() if sha256 not in stored
    ]


def refuse_erased(published: Published, subsets: Iterable[str]) -> None:
    """Stop unless these subsets of a release can still be read."""
    needed: set[str] = set()
    if erased := erased_files(published):
        for name in subsets:
            needed.update(published.paths(name))
            needed.update(path for path in erased if path.startswith(f"{LINKS_FOLDER}/{name}/"))
            if (path := published.index_paths.get(name)) in erased:
                needed.add(str(path))
            elif index := published.index(name):
                needed.update(*(split.files() for split in index.splits.values()))
    if lost := needed.intersection(erased):
        raise ConfigError(
            f"The release {str(published.snapshot.commit)[:7]} of {published.target.name} has been "
            f"erased: the Hub no longer has {count(len(lost), 'file')} of it, such as {min(lost)}. "
            "`shardship log` shows the releases that are left."
        )
