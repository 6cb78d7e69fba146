"""Writing files so that a crash or a power cut leaves the old one or the new one."""

from __future__ import annotations

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import ConfigError, TransientError
from ..system import replace
from ..system import sync as sync

PARTIAL = ".shardship-partial"
_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.EROFS)
_BAD_PATH = (errno.ENOTDIR, errno.EEXIST, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP)


def partial_path(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".{os.urandom(8).hex()}{PARTIAL}"


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Write under a temporary name, in `scratch` or beside `path`; sync; rename; sync again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(scratch or path.parent)
    try:
        with partial.open("wb") as file:
            yield file
        sync(partial)
        replace(partial, path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_unsynced(path: Path) -> Iterator[BinaryIO]:
    """For a file that shows by itself whether a crash has torn it, and can be made again."""
    partial = partial_path(path.parent)
    try:
        with partial.open("wb") as file:
            yield file
        path.unlink(missing_ok=True)  # ext4 would flush a file that is renamed over another
        replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    """Reads larger blocks than `hashlib.file_digest`, since each one has to wait for the GIL."""
    sha256 = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(2 << 20):
            sha256.update(block)
    return sha256.hexdigest()


@contextmanager
def writing_under(folder: Path) -> Iterator[None]:
    """Turn the operating system's refusal to write into an error that names the folder."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise TransientError(
                f"There is no room left in {folder}. Free some space, or lower --max-disk, "
                "and run the same command again."
            ) from error
        if error.errno in _FORBIDDEN + _BAD_PATH:
            raise ConfigError(
                f"Cannot write to {error.filename or folder}: {error.strerror}. "
                "Correct that, or choose another folder."
            ) from error
        raise
