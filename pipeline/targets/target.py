"""What the Hub and a folder have in common."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..errors import TransientError
from ..model.lazy import Lazy
from ..model.shards import Blob
from .retry import Retry

CARD = "README.md"


class RemoteFile(NamedTuple):
    size: int
    version: str  # differs whenever the content does
    sha256: Lazy[str] | None  # the Hub knows it only for files in large-file storage

    def matches(self, blob: Blob) -> bool:
        return self.size == blob.size and (not self.sha256 or self.sha256.get() == blob.sha256)


@dataclass(frozen=True)
class Snapshot:
    """The target's files at one moment. `revision` is None if the target does not exist yet."""

    revision: str | None = None
    files: dict[str, RemoteFile] = field(default_factory=dict)


class Addition(NamedTuple):
    """A file to add. With no `content`, the target holds the bytes already."""

    blob: Blob
    content: Callable[[], bytes] | None = None


@dataclass
class Step:
    """One commit. A folder takes its parts in this order."""

    additions: dict[str, Addition] = field(default_factory=dict)
    card: str | None = None
    deletions: list[str] = field(default_factory=list)


class Moved(Exception):
    """The target is no longer at the parent revision, so the commit was refused."""


class Expired(Exception):
    """The commit was refused, perhaps because the target has lost a file that was sent to it."""


class Unanswered(TransientError):
    """A request failed in passing. If it was a commit, it may have landed all the same."""

    wait: float | None = None


def gave_up(error: Unanswered) -> TransientError:
    asked = f", and asked for a wait of {error.wait:.0f} s" if error.wait else ""
    return TransientError(
        f"{error}{asked}. The time in --retry-for is used up. "
        "Nothing is lost: run the same command again to carry on."
    )


class Target(Protocol):
    name: str  # what `load_dataset` takes
    key: str  # tells targets apart in the work folder
    retry: Retry
    has_history: bool
    files_per_commit: int | None  # None for a folder, where no two files can change as one
    pull_request: str | None

    def snapshot(self, revision: str | None = None) -> Snapshot: ...

    def read(self, snapshot: Snapshot, path: str, start: int = 0, stop: int | None = None) -> bytes:
        """Part or all of a file."""

    def check_access(self) -> None:
        """Refuse now what would be refused at the end."""

    def check_from_worker(self) -> None:
        """On a cluster's worker: refuse unless it can send to this very target."""

    def check_card(self, text: str) -> None: ...

    def create(self) -> None: ...

    def send(self, file: Path, blob: Blob, likely_name: str) -> None:
        """Store a file, unseen by readers until a commit names it."""

    def missing(self, blobs: Iterable[Blob]) -> set[Blob]: ...

    def hold(self, blobs: list[Blob]) -> None:
        """Keep sent files from expiring."""

    def commit(self, parent: Snapshot, revision: str | None, step: Step, message: str) -> str:
        """Apply a step on top of `revision`, which descends from `parent` by earlier steps."""

    def finish(self, revision: str) -> None:
        """After a release, changed or not: remove what `send` and `hold` left."""

    def tags(self) -> dict[str, str]:
        """The revision that each one names."""

    def tag(self, name: str, revision: str) -> None:
        """Does nothing if the tag exists."""


class RemoteReader(io.RawIOBase):
    """A published file as a seekable stream, so that pyarrow fetches only what it needs."""

    def __init__(self, target: Target, snapshot: Snapshot, path: str) -> None:
        self._target, self._snapshot, self._path = target, snapshot, path
        self._size, self._at = snapshot.files[path].size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int | None = -1) -> Any:
        stop = self._size if size is None or size < 0 else min(self._at + size, self._size)
        if stop <= self._at:
            return b""
        data = self._target.read(self._snapshot, self._path, self._at, stop)
        self._at += len(data)
        return data
