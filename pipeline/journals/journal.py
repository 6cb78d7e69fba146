"""A writer's rows on disk, until they are published. docs/formats.md specifies the files.

They are users' data and not checkpoints: nothing could make them again.
"""

from __future__ import annotations

import json
import mmap
import os
import shutil
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import xxhash

from ..config.options import Request
from ..errors import ConfigError
from ..model.fields import FieldPath
from ..model.schema import Type
from ..model.values import Values, pack, unpack
from ..schema.features import from_feature, to_feature
from ..work.durable import replacing, sync

FORMAT = 1
CHECKPOINTS = "checkpoints"  # the work folder of the flushes, beside the journals
SET_ASIDE, SET_ASIDE_ROWS = "set-aside", "rows.jsonl"
LOCKS = (_TURN, _LOOKING) = ("turn", "looking")
Types = dict[FieldPath, Type]
"""The types that a row's objects had and its plain values do not show, such as image or date."""

_MARK = b"\xffrow"
_FRAME = struct.Struct("<4sIQ")  # the mark, the payload's length, and its checksum


class Segment:
    """A file of rows that is published by one append, whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.start = int(path.stem)  # how many rows the writer wrote before these
        # These are known once the rows have been read to their end.
        self.types: Types = {}
        self.is_damaged = False

    def rows(self) -> Iterator[tuple[int, Values]]:
        """Each with its number, which is its place in all that its writer wrote, from 1."""
        for number, payload in enumerate(self._payloads(), self.start + 1):
            values, types = unpack(payload)
            self.types.update({tuple(path): from_feature(feature) for path, feature in types})
            yield number, values

    def _payloads(self) -> Iterator[bytes]:
        """Those of the sound frames. A last one that is cut short is a `write` that never ended."""
        try:
            file = self.path.open("rb")
        except FileNotFoundError:  # its writer has published it since it was listed
            return
        with file:
            offset, end, size = 0, 0, os.fstat(file.fileno()).st_size
            while offset + _FRAME.size <= size:
                file.seek(offset)
                mark, length, checksum = _FRAME.unpack(file.read(_FRAME.size).ljust(_FRAME.size))
                is_whole = offset + _FRAME.size + length <= size
                payload = file.read(length) if is_whole else b""
                if mark == _MARK and xxhash.xxh3_64_intdigest(payload, offset) == checksum:
                    self.is_damaged |= offset != end
                    offset = end = offset + _FRAME.size + length
                    yield payload
                else:
                    self.is_damaged |= is_whole
                    offset = _next_mark(file, offset + 1, size)

    def count(self) -> int:
        return sum(1 for _ in self._payloads())


def _next_mark(file: BinaryIO, start: int, size: int) -> int:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found = content.find(_MARK, start)
    return size if found < 0 else found


class OpenSegment:
    """The segment that a writer is adding to. Its caller sees that one thread uses it at a time."""

    def __init__(self, journal: Journal, start: int) -> None:
        self.path, self.start = journal.path / f"{start:015d}.rows", start
        self._file = self.path.open("xb", buffering=0)
        self.rows = self.size = 0
        self._types: Types = {}
        sync(journal.path)

    def append(self, values: Values, types: Types) -> None:
        """Hand one row to the operating system, which keeps it if the process is killed."""
        new = [(path, to_feature(each)) for path, each in types.items() if path not in self._types]
        rows, size, payload = self.rows, self.size, pack((values, new))
        frame = _FRAME.pack(_MARK, len(payload), xxhash.xxh3_64_intdigest(payload, size)) + payload
        try:
            written = self._file.write(frame)
            while written < len(frame):
                written += self._file.write(memoryview(frame)[written:])
            self.rows, self.size = rows + 1, size + len(frame)
        except BaseException:  # a full disk, or Ctrl-C
            self.rows, self.size = rows, size
            self._file.truncate(size)
            self._file.seek(size)
            raise
        if new:
            self._types = types | self._types

    def close(self) -> None:
        self._file.close()


class Journal:
    """One writer's folder. The writer holds its lock for life, and a kill releases that."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self._lock = filelock.FileLock(path / "lock", thread_local=False)
        header = json.loads((path / "journal.json").read_bytes())
        if header["format"] > FORMAT:
            raise ConfigError(f"A newer shardship wrote the journal {path}. Upgrade shardship.")
        self.target: str = header["target"]
        self.settings: dict[str, Any] = header["settings"]

    @classmethod
    def create(cls, folder: Path, target: str, settings: dict[str, Any]) -> Journal:
        """A new journal, already held. No two ever have one name, on any machine."""
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{os.urandom(6).hex()}"
        (path := folder / name).mkdir(mode=0o700, parents=True)
        lock = filelock.FileLock(path / "lock", thread_local=False)
        lock.acquire()  # first, since a journal that is not held is a dead writer's
        header = {"format": FORMAT, "target": target, "settings": settings}
        with replacing(path / "journal.json") as file:
            file.write(json.dumps(header, indent=1).encode() + b"\n")
        sync(folder)
        journal = cls(path)
        journal._lock = lock
        return journal

    def take(self) -> bool:
        """Hold the journal, if its writer is dead."""
        with self._looking():
            return self._try_lock()

    def is_held(self) -> bool:
        with self._looking():
            if is_free := self._try_lock():
                self.release()
        return not is_free

    def _looking(self) -> filelock.BaseFileLock:
        """Keeps one who holds the lock for an instant, to look, from passing for its writer."""
        return filelock.FileLock(self.path.parent / _LOOKING)

    def _try_lock(self) -> bool:
        try:
            # The lock would make the folder again, if its writer has just removed it.
            return self.path.exists() and bool(self._lock.acquire(blocking=False))
        except (filelock.Timeout, FileNotFoundError):
            return False

    def release(self) -> None:
        self._lock.release()

    def segments(self) -> list[Segment]:
        return [Segment(path) for path in sorted(self.path.glob("[0-9]" * 15 + ".rows"))]

    def remove(self) -> None:
        """For the holder. The lock goes last, since Windows cannot delete an open file."""
        for segment in self.segments():
            segment.path.unlink()
        (self.path / "journal.json").unlink(missing_ok=True)
        self.release()
        shutil.rmtree(self.path, ignore_errors=True)


def address(request: Request) -> str:
    """The target, as a journal names it."""
    if request.config.out:
        return str(request.config.out)
    from huggingface_hub.constants import ENDPOINT

    return f"{ENDPOINT}/datasets/{request.config.repo}"


def turn(folder: Path) -> filelock.BaseFileLock:
    """The lock that is held to publish any journal in the folder, or to remove another's."""
    folder.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(folder / _TURN)


def journals_in(folder: Path) -> list[Journal]:
    """The journals of live and dead writers, oldest first."""
    found = []
    for header in sorted(folder.glob("*/journal.json")):
        try:
            with suppress(FileNotFoundError):  # its writer has just finished
                found.append(Journal(header.parent))
        except (ValueError, KeyError, TypeError):
            raise ConfigError(
                f"{header} is damaged, so the rows beside it cannot be published. Copy that file "
                f"from another journal of the same job, or move {header.parent} elsewhere."
            ) from None
    return found
