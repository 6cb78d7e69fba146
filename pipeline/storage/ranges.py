"""Reading by ranges of bytes: as a seekable stream, or with small neighbouring reads joined."""

from __future__ import annotations

import io
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, BinaryIO, cast

from ..model.assets import File
from ..model.lazy import Lazy

Fetch = Callable[[int, int], Any]
"""Gives the bytes from a start up to a stop, as any object with the buffer protocol."""

_LEAST_AHEAD, _MOST_AHEAD = 64 << 10, 16 << 20
_BLOCK_BYTES, _BLOCKS_KEPT = 4 << 20, 16
_LARGEST_READ = _BLOCK_BYTES // 4  # a larger one is worth a request of its own
_NEAR_BYTES = 256 << 10
_READS_REMEMBERED = 32
_NEIGHBOURS = 3


def open_ranges(fetch: Fetch, size: int) -> BinaryIO:
    """For a reader that makes many small reads. Nothing is fetched until it is read."""
    return cast(BinaryIO, io.BufferedReader(_ReadingAhead(fetch, size)))


def open_exact_ranges(fetch: Fetch, size: int) -> BinaryIO:
    """For a reader that knows what it needs, as pyarrow does. Each read is one fetch."""
    return cast(BinaryIO, _Ranges(fetch, size))


def ranges_of(stream: BinaryIO) -> Fetch:
    lock = threading.Lock()

    def fetch(start: int, stop: int) -> bytes:
        with lock:
            stream.seek(start)
            return stream.read(stop - start)

    return fetch


def fill(buffer: memoryview, chunks: Iterable[Any]) -> bool:
    """Copy the chunks into the buffer, one after another. False unless they fit it exactly."""
    done = 0
    for chunk in chunks:
        if done + len(chunk) > len(buffer):
            return False
        buffer[done : done + len(chunk)] = memoryview(chunk).cast("B")
        done += len(chunk)
    return done == len(buffer)


class _Ranges(io.RawIOBase):
    def __init__(self, fetch: Fetch, size: int) -> None:
        self._fetch, self._size, self._position = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if origin + offset < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = origin + offset
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        stop = self._size if size is None or size < 0 else min(self._position + size, self._size)
        data = bytes(self._fetch(self._position, stop)) if stop > self._position else b""
        self._position += len(data)
        return data


class _ReadingAhead(_Ranges):
    """Reads ahead by more and more while the reader moves forward, and by little after a jump."""

    def __init__(self, fetch: Fetch, size: int) -> None:
        super().__init__(fetch, size)
        self._block, self._block_start = memoryview(b""), 0

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._size - self._position)
        if wanted <= 0:
            return 0
        offset, held = self._position - self._block_start, len(self._block)
        if not 0 <= offset < held:
            ahead = 4 * held if 0 <= offset < 2 * held else 0
            length = min(max(wanted, ahead, _LEAST_AHEAD), _MOST_AHEAD)
            block = self._fetch(self._position, min(self._position + length, self._size))
            self._block, self._block_start, offset = memoryview(block).cast("B"), self._position, 0
        part = self._block[offset : offset + wanted]
        memoryview(buffer).cast("B")[: len(part)] = part
        self._position += len(part)
        return len(part)


class _Block:
    """Of the threads that want it at once, one fetches it and the others wait."""

    def __init__(self, fetch: Callable[[], Any]) -> None:
        self._content, self._lock = Lazy(fetch), threading.Lock()

    def get(self) -> Any:
        with self._lock:
            return self._content.get()


class Neighbours:
    """For a remote archive. Fetches a whole block once several recent reads lie near one another.

    Scattered reads stay exact, so a release that needs few members fetches little else.
    """

    def __init__(self, read_range: Callable[[File, int, int], Any]) -> None:
        self._read_range = read_range
        self._recent: deque[tuple[File, int]] = deque(maxlen=_READS_REMEMBERED)
        self._blocks: OrderedDict[tuple[File, int], _Block] = OrderedDict()
        self._lock = threading.Lock()

    def read_range(self, file: File, start: int, stop: int) -> Any:
        first, blocks = start - start % _BLOCK_BYTES, {}
        if stop - start <= _LARGEST_READ:
            with self._lock:
                if self._note(file, start, stop) or (file, first) in self._blocks:
                    blocks = {at: self._block(file, at) for at in range(first, stop, _BLOCK_BYTES)}
        if not blocks:
            return self._read_range(file, start, stop)
        return b"".join(
            memoryview(block.get())[max(start - at, 0) : stop - at] for at, block in blocks.items()
        )

    def _note(self, file: File, start: int, stop: int) -> bool:
        """Remember a read, and say whether it has enough neighbours among the recent ones."""
        near = max(_NEAR_BYTES, (_NEIGHBOURS + 1) * (stop - start))
        others = {at for each, at in self._recent if abs(at - start) <= near and each == file}
        self._recent.append((file, start))
        return len(others - {start}) >= _NEIGHBOURS

    def _block(self, file: File, start: int) -> _Block:
        fetch = partial(self._read_range, file, start, min(start + _BLOCK_BYTES, file.size))
        block = self._blocks.setdefault((file, start), _Block(fetch))
        self._blocks.move_to_end((file, start))
        if len(self._blocks) > _BLOCKS_KEPT:
            self._blocks.popitem(last=False)
        return block
