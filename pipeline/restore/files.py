"""Restoring embedded files at their paths. Nothing that a shard says is trusted."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
import xxhash

from .. import system
from ..model import limits
from ..model.assets import PULLED, UNNAMED
from ..model.findings import Fault
from ..work.durable import PARTIAL, partial_path


class Restored(msgspec.Struct, array_like=True):
    path: str
    digest: int
    size: int
    mtime: int


class FileWriter:
    """Writes each distinct file once, and never outside its folder."""

    def __init__(self, folder: Path, reserved: Iterable[str]) -> None:
        """No file gets one of the `reserved` paths, which are for the rows and the config."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._reserved = folder.resolve(), {path.casefold() for path in reserved}
        self.scratch = self.folder / PARTIAL
        self._digests: dict[str, int] = {}
        self.written = 0
        self.replaced: list[str] = []

    @property
    def total(self) -> int:
        return len(self._digests)

    def still_holds(self, files: list[Restored]) -> bool:
        """Whether what an earlier run wrote is still there. If so, it counts as written."""
        try:
            is_whole = all(self._stamp(each.path, each.digest) == each for each in files)
        except OSError:
            return False
        return is_whole and all(
            self._digests.setdefault(system.same_file_key(each.path), each.digest) == each.digest
            for each in files
        )

    def restore_unnamed(self, name: str, content: bytes) -> Restored:
        return self._restore(f"{UNNAMED}{name}", content, xxhash.xxh3_64_intdigest(content))

    def restore(self, path: str, content: bytes) -> Restored:
        """Write a file. If its path is taken, it goes under a folder that an upload leaves out."""
        self._check(path)
        digest = xxhash.xxh3_64_intdigest(content)
        is_taken = self._digests.get(system.same_file_key(path), digest) != digest
        if is_taken or path.startswith(PULLED) or path.split("/")[0].casefold() in self._reserved:
            path = f"{PULLED}{digest:016x}/{path}"
        return self._restore(path, content, digest)

    def _restore(self, path: str, content: bytes, digest: int) -> Restored:
        if (key := system.same_file_key(path)) not in self._digests:
            if path.startswith(PULLED):
                self._check(path)
            try:
                self._write(path, content)
            except (FileExistsError, NotADirectoryError, IsADirectoryError):
                raise _refusal(f"{path!r} is both a file and a folder") from None
            self._digests[key] = digest
        return self._stamp(path, digest)

    def _stamp(self, path: str, digest: int) -> Restored:
        status = os.lstat(self.folder / path)
        return Restored(path, digest, status.st_size, status.st_mtime_ns)

    def _check(self, path: str) -> None:
        parts = path.split("/")
        if not all(map(system.is_writable_name, parts)):
            raise _refusal(f"Windows cannot have a file named {path!r}")
        is_odd = len(path) >= 2048 or bool(re.search(r"[\\\0]|^[A-Za-z]:/|://", path))
        is_odd = is_odd or any(
            part.lower() in ("", ".", "..", ".git", PARTIAL)
            or len(part.encode()) > limits.NAME_BYTES
            for part in parts
        )
        # A link that is already in the folder could lead out of it.
        if is_odd or not Path(os.path.realpath((self.folder / path).parent)).is_relative_to(
            self.folder
        ):
            raise _refusal(f"{path!r} is not a path inside the folder")

    def _write(self, path: str, content: bytes) -> None:
        destination = self.folder / path
        if destination.is_file() and not destination.is_symlink():
            if destination.stat().st_size == len(content) and destination.read_bytes() == content:
                return
            self.replaced.append(path)
        partial = partial_path(self.scratch)
        partial.write_bytes(content)
        destination.parent.mkdir(parents=True, exist_ok=True)
        system.replace(partial, destination)  # replaces a link, where writing would follow it
        self.written += 1


def _refusal(reason: str) -> Fault:
    return Fault("damaged", f"{reason}: not written.")
