"""The hashes of a folder's files, remembered so that a run with no change reads no shard."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from .. import system
from ..model.values import pack
from ..work import checkpoints
from ..work.durable import sha256_of


class Stamp(NamedTuple):
    """What the file system says of a file. A hash is trusted while all of it stays the same."""

    path: str
    size: int
    mtime: int
    ctime: int

    @classmethod
    def of(cls, folder: Path, path: str) -> Stamp:
        status = os.stat(file := os.path.join(folder, path))
        changed = system.change_time(file, status)
        return cls(path, status.st_size, status.st_mtime_ns, changed)


def _doubt_marker(journal: Path) -> Path:
    return journal.with_suffix(".doubted")


def doubt_hashes(journal: Path) -> None:
    """Make the next run hash every file again. This is safe while another run uses the journal."""
    with suppress(OSError):
        _doubt_marker(journal).touch()


class FolderHashes:
    def __init__(self, folder: Path, journal: Path | None) -> None:
        self._folder = folder
        self._journal = checkpoints.Journal(journal, journal.parent.name) if journal else None
        if journal and _doubt_marker(journal).exists():
            journal.unlink(missing_ok=True)
            _doubt_marker(journal).unlink()
        frames = self._journal.read() if self._journal else ()
        self._known = dict(msgspec.msgpack.decode(f, type=tuple[Stamp, str]) for _, f in frames)

    def sha256(self, stamp: Stamp) -> str:
        if stamp not in self._known:
            self.remember(stamp, sha256_of(self._folder / stamp.path))
        return self._known[stamp]

    def remember(self, stamp: Stamp, sha256: str) -> None:
        self._known[stamp] = sha256
        if self._journal:
            self._journal.append(pack((stamp, sha256)))
