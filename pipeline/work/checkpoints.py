"""The one file format of the work folder: checksummed frames under a versioned header.

A checkpoint is believed only if every frame checks out, its header names this format and the
same inputs, and it ends in a seal. A journal has no seal, and is believed up to its first bad
frame. So no crash can leave either half written and believed.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import xxhash

from ..model.values import pack
from .durable import replacing

FORMAT = 1
T = TypeVar("T")

_FRAME = struct.Struct("<QQ")  # the payload's length, and its checksum seeded with its offset
_SEAL = b""


def _header(inputs: str) -> bytes:
    return pack(["shardship", FORMAT, inputs])


def _write_frame(file: BinaryIO, payload: bytes) -> int:
    offset = file.tell()
    file.write(_FRAME.pack(len(payload), xxhash.xxh3_64_intdigest(payload, offset)))
    file.write(payload)
    return offset


def _frames(path: Path, inputs: str | None) -> Iterator[tuple[int, bytes]]:
    """The sound frames after the header, with their offsets. `None` accepts any inputs."""
    try:
        file = path.open("rb")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return
    with file:
        size = os.fstat(file.fileno()).st_size
        while (offset := file.tell()) + _FRAME.size <= size:
            length, checksum = _FRAME.unpack(file.read(_FRAME.size))
            if length > size - file.tell():
                return
            payload = file.read(length)
            if xxhash.xxh3_64_intdigest(payload, offset) != checksum:
                return
            if offset:
                yield offset, payload
            elif not payload.startswith(_header("")[:-1] if inputs is None else _header(inputs)):
                return


def read_frame(path: Path, offset: int) -> bytes:
    """One frame of a file that has already been found sound."""
    with path.open("rb") as file:
        file.seek(offset)
        length, _ = _FRAME.unpack(file.read(_FRAME.size))
        return file.read(length)


def load(path: Path, inputs: str | None, summary_type: type[T]) -> T | None:
    """The checkpoint's summary, or None if it is absent, torn, stale or of another format."""
    summary: bytes | None = None
    for _, payload in _frames(path, inputs):
        if payload == _SEAL and summary is not None:
            try:
                return msgspec.msgpack.decode(summary, type=summary_type)
            except msgspec.DecodeError:
                return None
        summary = payload
    return None


class Writer:
    """Writes frames, and keeps a digest of them for the next stage to take as its input."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._digest = file, xxhash.xxh3_128()

    def append(self, payload: bytes) -> int:
        self._digest.update(payload)
        return _write_frame(self._file, payload)

    def digest(self) -> str:
        return self._digest.hexdigest()

    def seal(self, summary: Any) -> None:
        _write_frame(self._file, pack(summary))
        _write_frame(self._file, _SEAL)


@contextmanager
def writing(path: Path, inputs: str) -> Iterator[Writer]:
    with replacing(path) as file:
        _write_frame(file, _header(inputs))
        yield Writer(file)


class Journal:
    """An append-only checkpoint, for work that must outlive a kill in the middle of a stage."""

    def __init__(self, path: Path, inputs: str) -> None:
        self.path, self._inputs = path, inputs
        self._end: int | None = None

    def read(self) -> Iterator[tuple[int, bytes]]:
        end = 0
        for offset, payload in _frames(self.path, self._inputs):
            end = offset + _FRAME.size + len(payload)
            yield offset, payload
        self._end = end

    def append(self, *payloads: bytes) -> list[int]:
        if self._end is None:
            for _ in self.read():
                pass
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("r+b") if self._end else self.path.open("wb") as file:
            if self._end:
                file.truncate(self._end)  # drops a torn tail
                file.seek(self._end)
            else:
                _write_frame(file, _header(self._inputs))
            offsets = [_write_frame(file, payload) for payload in payloads]
            file.flush()
            self._end = file.tell()
        return offsets

    def keep_only(self, offsets: list[int]) -> None:
        with writing(self.path, self._inputs) as writer:
            for offset in offsets:
                writer.append(read_frame(self.path, offset))
        self._end = None

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
        self._end = 0
