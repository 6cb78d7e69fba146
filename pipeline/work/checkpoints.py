"""The one file format of the work folder: checksummed frames under a versioned header.

A checkpoint is believed only if every frame checks out, its header names the same code and the
same inputs, and it ends in a seal. A journal has no seal, and is believed up to its first bad
frame. So no crash can leave either half written and believed, and neither needs to be synced.

Journals, and checkpoints that have no inputs, record what happened rather than what can be worked
out again. They outlive a change of our code.
"""

from __future__ import annotations

import os
import struct
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import xxhash

from ..errors import TransientError
from ..model.values import pack
from ..version import code_digest
from .durable import replacing, replacing_unsynced, sync

_RECORD_FORMAT = 1
T = TypeVar("T")

_FRAME = struct.Struct("<QQ")  # the payload's length, and its checksum seeded with its offset
_SEAL = b""

# A large checkpoint that was found sound is given this modification time, so that later runs need
# not read all of it again. Any write to it takes the mark away.
_SOUND = 1_000_000_000
_LARGE_BYTES = 8_000_000
_WRITTEN_BACK_SECONDS = 60  # by then the system has put it on disk, so a sync costs nothing


def _header(inputs: str | None, format_: int | str) -> bytes:
    """The first frame. With no `inputs`, it is only the part that every such frame starts with."""
    header = pack(["shardship", format_, inputs or ""])
    return header[:-1] if inputs is None else header


def _format(inputs: str | None) -> int | str:
    return _RECORD_FORMAT if inputs == "" else code_digest()


def _write_frame(file: BinaryIO, payload: bytes | memoryview) -> int:
    offset, size = file.tell(), memoryview(payload).nbytes
    file.write(_FRAME.pack(size, xxhash.xxh3_64_intdigest(payload, offset)))
    file.write(payload)
    return offset


def _read_frame(file: BinaryIO, offset: int) -> bytes | None:
    """None if it is torn or damaged."""
    room = os.fstat(file.fileno()).st_size - offset - _FRAME.size
    if room < 0:
        return None
    file.seek(offset)
    length, checksum = _FRAME.unpack(file.read(_FRAME.size))
    payload = file.read(length) if length <= room else None
    is_sound = payload is not None and xxhash.xxh3_64_intdigest(payload, offset) == checksum
    return payload if is_sound else None


def _frames(path: Path, header: bytes, last_two: bool = False) -> Iterator[tuple[int, bytes]]:
    """The sound frames after the header, with their offsets."""
    try:
        file = path.open("rb")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return
    with file:
        if not (_read_frame(file, 0) or b"").startswith(header):
            return
        offset = _last_but_one(file) if last_two else file.tell()
        while (payload := _read_frame(file, offset)) is not None:
            yield offset, payload
            offset += _FRAME.size + len(payload)


def _last_but_one(file: BinaryIO) -> int:
    size = os.fstat(file.fileno()).st_size
    before = last = offset = file.tell()
    while offset + _FRAME.size <= size:
        file.seek(offset)
        before, last = last, offset
        offset += _FRAME.size + _FRAME.unpack(file.read(_FRAME.size))[0]
    return before


def read_frame(path: Path, offset: int) -> bytes:
    """One frame of a file that was found sound. If the disk has damaged it since, it is emptied."""
    with path.open("rb") as file:
        payload = _read_frame(file, offset)
    if payload is None:
        with suppress(OSError):
            path.write_bytes(b"")
        raise TransientError(f"The checkpoint {path} was damaged. Run the same command again.")
    return payload


def load(path: Path, inputs: str | None, summary_type: type[T]) -> T | None:
    """The checkpoint's summary, or None if it is absent, torn, stale or written by other code.

    If `inputs` is None, any inputs will do.
    """
    try:
        status = path.stat()
    except OSError:
        return None
    frames = _frames(path, _header(inputs, _format(inputs)), status.st_mtime == _SOUND)
    last_two = [payload for _, payload in deque(frames, maxlen=2)]
    if last_two[1:] != [_SEAL]:
        return None
    try:
        summary = msgspec.msgpack.decode(last_two[0], type=summary_type)
    except msgspec.DecodeError:
        return None
    if inputs is not None:  # otherwise the caller is only looking, and holds no lock
        _mark_sound(path, status)
    return summary


def _mark_sound(path: Path, status: os.stat_result) -> None:
    is_on_disk = _SOUND < status.st_mtime < time.time() - _WRITTEN_BACK_SECONDS
    if status.st_size > _LARGE_BYTES and is_on_disk:
        with suppress(OSError):
            sync(path)
            os.utime(path, (time.time(), _SOUND))


class Writer:
    """Writes frames, and keeps a digest of them for the next stage to take as its input."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._digest = file, xxhash.xxh3_128()

    def append(self, payload: bytes | memoryview) -> int:
        self._digest.update(payload)
        return _write_frame(self._file, payload)

    def read(self, offset: int) -> bytes:
        """A frame that has been appended already."""
        return read_frame(self.flushed(), offset)

    def flushed(self) -> Path:
        """Where the frames that have been appended so far can be read."""
        self._file.flush()
        return Path(self._file.name)

    def digest(self) -> str:
        return self._digest.hexdigest()

    def seal(self, summary: Any) -> None:
        _write_frame(self._file, pack(summary))
        _write_frame(self._file, _SEAL)


@contextmanager
def writing(path: Path, inputs: str) -> Iterator[Writer]:
    with replacing_unsynced(path) if inputs else replacing(path) as file:
        _write_frame(file, _header(inputs, _format(inputs)))
        yield Writer(file)


class Journal:
    """An append-only checkpoint, for work that must outlive a kill in the middle of a stage."""

    def __init__(self, path: Path, inputs: str) -> None:
        self.path, self._header = path, _header(inputs, _RECORD_FORMAT)
        self._end: int | None = None

    def read(self) -> Iterator[tuple[int, bytes]]:
        end = 0
        for offset, payload in _frames(self.path, self._header):
            end = offset + _FRAME.size + len(payload)
            yield offset, payload
        self._end = end

    def append(self, *payloads: bytes | memoryview) -> list[int]:
        if self._end is None:
            for _ in self.read():
                pass
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.seek(file.truncate(self._end))  # drops a torn tail
            if not self._end:
                _write_frame(file, self._header)
            offsets = [_write_frame(file, payload) for payload in payloads]
            file.flush()
            self._end = file.tell()
        return offsets

    def keep_only(self, offsets: list[int]) -> None:
        with replacing(self.path) as file:
            _write_frame(file, self._header)
            for offset in offsets:
                _write_frame(file, read_frame(self.path, offset))
        self._end = None

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
        self._end = 0
