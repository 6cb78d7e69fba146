"""What the Hub and a folder have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from ..errors import TargetError, TransientError
from ..model.lazy import Lazy
from ..model.shards import Blob
from ..work.folder import WorkFolder
from .retry import Retry
from .visibility import Visibility

CARD = "README.md"


class RemoteFile(NamedTuple):
    size: int
    version: str  # differs whenever the content does
    sha256: Lazy[str] | None  # the Hub knows it only for files in large-file storage
    xet_hash: str | None = None  # with which the Hub can copy it to another repo

    def matches(self, blob: Blob) -> bool:
        return self.size == blob.size and (not self.sha256 or self.sha256.get() == blob.sha256)


@dataclass(frozen=True)
class Snapshot:
    """The target's files at one moment."""

    revision: str | None = None  # changes whenever they do; None if the target does not exist
    files: dict[str, RemoteFile] = field(default_factory=dict)
    commit: str | None = None  # the name of this state, if the target keeps a history
    notice: str | None = None  # set if these are the files of another branch than was asked for
    address: str = ""  # what a link to one of these files starts with
    # The files that rows link to. They are not among `files`, since they may be very many.
    linked: Lazy[dict[str, RemoteFile]] = field(default_factory=lambda: Lazy(dict))
    visibility: Visibility | None = None  # a folder has none
    base: str | None = None  # if this is a pull request, the commit that it would be merged into
    card: bytes | None = None  # if it was fetched beside the listing, which spares `read` a wait


class Commit(NamedTuple):
    id: str
    date: datetime
    message: str


class Refs(NamedTuple):
    """Each ref's name, with an id that changes when it moves. A tag's id need not be a commit's."""

    branches: dict[str, str]
    tags: dict[str, str]
    requests: dict[str, str]  # pull requests, open or not, as refs/pr/N


class Addition(NamedTuple):
    """A file to add. With no `content`, the target holds the bytes already."""

    blob: Blob
    content: Callable[[], bytes] | None = None


class Stream(NamedTuple):
    """A file to send, which may be too large for memory and need not be on this machine."""

    blob: Blob
    open: Callable[[], AbstractContextManager[BinaryIO]]


@dataclass
class Step:
    """One commit. A folder takes its parts in this order."""

    additions: dict[str, Addition] = field(default_factory=dict)
    card: str | None = None
    deletions: list[str] = field(default_factory=list)


class Moved(TargetError):
    """The target is no longer as its snapshot has it, so a commit or a read was refused."""


class Erased(TargetError):
    """A commit names a file that the target no longer stores."""


class StorageFull(TargetError):
    """The account has no room for more files."""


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
    """The methods from `finish` on have defaults, which suit a target with no server."""

    name: str  # what `load_dataset` takes
    config_key: str  # the one under which a config gives that name
    key: str  # tells targets apart in the work folder
    retry: Retry
    files_per_commit: int | None = None  # None for a folder, where no two files can change as one
    pull_request: str | None = None

    def snapshot(self, revision: str | None = None) -> Snapshot:
        """The files at a commit, a tag or a branch. The default is the branch to publish to."""

    def read(self, snapshot: Snapshot, path: str, start: int = 0, stop: int | None = None) -> bytes:
        """Part or all of a file."""

    def answers_at(self, address: str) -> bool:
        """Whether links that start with this address still lead into the target."""

    def check_access(self) -> None:
        """Refuse now what would be refused at the end."""

    def check_from_worker(self) -> None:
        """On a cluster's worker: refuse unless it can send to this very target."""

    def create(self) -> None:
        """Make the target, unless it exists."""

    def send(self, file: Path, blob: Blob, likely_name: str) -> None:
        """Store a file, unseen by readers until a commit names it."""

    def send_streams(self, streams: list[Stream]) -> None:
        """Store these files, as `send` does."""

    def missing(self, blobs: Iterable[Blob]) -> set[Blob]:
        """The blobs that would have to be sent again before a commit could name them."""

    def commit(self, revision: str | None, step: Step, message: str) -> str:
        """Apply a step and return the new revision. Raises `Moved` unless it is at `revision`."""

    def abandon(self, keep: dict[Blob, Path]) -> None:
        """Remove what `send` and `hold` left, but move `keep` back if that is free."""

    def finish(self, revision: str) -> None:
        """After a release, changed or not."""
        self.abandon({})

    def check_card(self, text: str) -> None:
        """Refuse a card that a commit would be refused for."""
        return

    def prepare_for_workers(self) -> None:
        """Do what `check_from_worker` needs to have been done."""
        return

    def send_ahead(self, additions: dict[str, Addition]) -> None:
        """Store the content that a commit is about to add, if that makes the commit quicker."""
        return

    def copy_from(self, source: Target, files: dict[str, RemoteFile]) -> set[str]:
        """Store those of another target's files that need not travel, and give their paths."""
        return set()

    def hold(self, blobs: list[Blob]) -> None:
        """Keep sent files from expiring."""
        return

    def title_request(self, title: str) -> None:
        """Set the title that the next commit gives its pull request, if it goes to one."""
        return

    def doubt(self, work: WorkFolder) -> None:
        """After damage was found: stop trusting what `work` remembers of the target's files."""
        return

    def history(self, revision: str | None = None) -> Iterator[Commit]:
        """The commits that lead to `revision`, newest first."""
        return iter(())

    def refs(self) -> Refs:
        return Refs({}, {}, {})

    def commit_of(self, revision: str) -> str | None:
        """The commit that a branch or a tag names, if there is one."""
        return None

    def stored(self) -> dict[str, int] | None:
        """The size of every large file in the history, by SHA-256. None if it will not say."""
        return None

    def tag(self, name: str, revision: str) -> None:
        """Give a commit this tag, unless the tag exists."""
        raise TargetError("A folder has no tags. Publish with --repo.")
