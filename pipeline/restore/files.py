"""Writing a pulled folder's files. Nothing that a shard says is trusted, and no edit is lost."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import xxhash

from .. import system
from ..model import limits
from ..model.assets import PULLED, UNNAMED
from ..model.findings import Fault, Finding, notice
from ..work import checkpoints
from ..work.durable import PARTIAL, partial_path


class Restored(msgspec.Struct, array_like=True):
    path: str
    digest: int
    size: int
    mtime: int


class Content(NamedTuple):
    """A file's bytes. They are fetched only if the folder does not have them already."""

    digest: int  # XXH3
    write: Callable[[BinaryIO], object]

    @classmethod
    def of(cls, data: bytes) -> Content:
        return cls(xxhash.xxh3_64_intdigest(data), lambda file: file.write(data))


def digest_of(path: Path) -> int | None:
    """None if nothing is there, and -1 for what is no plain file."""
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        return -1
    with path.open("rb") as file:
        return int(hashlib.file_digest(file, xxhash.xxh3_64).hexdigest(), 16)


class FileWriter:
    """Writes each distinct file once, and never outside its folder."""

    def __init__(self, folder: Path, reserved: Iterable[str], checkpoint: Path) -> None:
        """No row's file gets one of the `reserved` paths, which are for the rows and the config.

        `checkpoint` keeps the digests of what was written, so that an edit can be told.
        """
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._reserved = folder.resolve(), {path.casefold() for path in reserved}
        self.scratch, self._checkpoint = self.folder / PARTIAL, checkpoint
        self.pulled = checkpoints.load(checkpoint, "", dict[str, int]) or {}
        self._digests: dict[str, int] = {}
        self.written = 0
        self.changed = False
        self.findings: list[Finding] = []

    @property
    def total(self) -> int:
        return len(self._digests)

    def close(self) -> None:
        with checkpoints.writing(self._checkpoint, "") as writer:
            writer.seal(self.pulled)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def still_holds(self, files: list[Restored]) -> bool:
        """Whether what an earlier run wrote is still there. If so, it counts as written."""
        try:
            is_whole = all(self._stamp(each.path, each.digest) == each for each in files)
        except OSError:
            return False
        if not is_whole:
            return False
        self.pulled |= {each.path: each.digest for each in files}
        return all(
            self._digests.setdefault(system.same_file_key(each.path), each.digest) == each.digest
            for each in files
        )

    def restore_unnamed(self, name: str, content: Content) -> Restored:
        return self._restore(f"{UNNAMED}{name}", content)

    def restore(self, path: str, content: Content) -> Restored:
        """Write a file. If its path is taken, it goes under a folder that an upload leaves out."""
        self.check(path)
        is_taken = self._digests.get(system.same_file_key(path), content.digest) != content.digest
        if is_taken or path.startswith(PULLED) or self._is_reserved(path):
            path = f"{PULLED}{content.digest:016x}/{path}"
        return self._restore(path, content)

    def _is_reserved(self, path: str) -> bool:
        return not self._reserved.isdisjoint((path.casefold(), path.split("/")[0].casefold()))

    def _restore(self, path: str, content: Content) -> Restored:
        if (key := system.same_file_key(path)) not in self._digests:
            if path.startswith(PULLED):
                self.check(path)
            self.written += self.write(path, content)
            self._digests[key] = content.digest
        return self._stamp(path, content.digest)

    def _stamp(self, path: str, digest: int) -> Restored:
        status = os.lstat(self.folder / path)
        return Restored(path, digest, status.st_size, status.st_mtime_ns)

    def check(self, path: str) -> None:
        parts = path.split("/")
        if not all(map(system.is_writable_name, parts)):
            raise _refusal(f"Windows cannot have a file named {path!r}")
        is_odd = len(path) >= 2048 or re.search(r"[\\\0]|^[A-Za-z]:/|://", path)
        if is_odd or not all(map(_is_plain_name, parts)) or self._leads_out(path):
            raise _refusal(f"{path!r} is not a path inside the folder")

    def _leads_out(self, path: str) -> bool:
        """A link that is already in the folder could lead out of it."""
        return not Path(os.path.realpath((self.folder / path).parent)).is_relative_to(self.folder)

    def write(self, path: str, content: Content) -> bool:
        """Put the content at a checked path. False if it was there already."""
        destination = self.folder / path
        is_link = destination.is_symlink()
        found = -1 if is_link else digest_of(destination)
        if found != content.digest:
            with (partial := partial_path(self.scratch)).open("wb") as file:
                content.write(file)
            try:
                if destination.is_dir() and not is_link:
                    raise IsADirectoryError
                destination.parent.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError, IsADirectoryError):
                raise _refusal(f"{path!r} is both a file and a folder") from None
            if found not in (None, self.pulled.get(path)):
                self._set_aside(path)
            system.replace(partial, destination)
            self.changed = True
        self.pulled[path] = content.digest
        return found != content.digest

    def _set_aside(self, path: str) -> None:
        """Keep a file that no pull wrote, or that has been edited since."""
        folder, slash, name = path.rpartition("/")
        start = name.encode()[: limits.NAME_BYTES - 16].decode(errors="ignore")
        names = (f"{folder}{slash}{start}.{number}.bak" for number in count(1))
        aside = next(each for each in names if not os.path.lexists(self.folder / each))
        system.replace(self.folder / path, self.folder / aside)
        self.findings.append(notice(f"{path} had other content, which is now in {aside}."))


def _is_plain_name(name: str) -> bool:
    is_special = name.lower() in ("", ".", "..", ".git", PARTIAL)
    return not is_special and len(name.encode()) <= limits.NAME_BYTES


def _refusal(reason: str) -> Fault:
    return Fault("damaged", f"{reason}: not written.")
