"""Hashing and checking the files that rows link to. Each is read once, as a stream."""

from __future__ import annotations

import hashlib
import io
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import xxhash

from ..errors import TransientError
from ..execution.progress import Advance
from ..execution.threads import Pool, in_groups, io_map
from ..model.assets import File, published_path
from ..model.findings import Fault, Finding
from ..model.links import Link
from ..model.schema import Type
from ..model.shards import Blob
from ..model.values import pack
from ..storage.finder import Finder
from ..storage.store import is_settled
from ..work.checkpoints import Journal
from .checks import check
from .screening import Screening, is_text

_BLOCK_BYTES = 2 << 20
_LONGEST_SECRET = 16_384
_IN_MEMORY_BYTES = 16_000_000


class LinkedFile(NamedTuple):
    """A file, and what its checks depend on."""

    file: File
    field: str
    kind: str
    decode: bool
    full_check: bool
    screening: Screening

    @property
    def is_cleaned(self) -> bool:
        """Whether its position is blanked, which is done in memory, and never to a video."""
        return self.field in self.screening.cleaned and self.kind != "video"


class Examined(NamedTuple):
    result: Link | Fault
    is_repeatable: bool  # a file with the same times would give the same result
    leak: Finding | None = None


def link_to_bytes(content: Any, path: str | None) -> Link:
    blob = Blob(len(content), hashlib.sha256(content).hexdigest())
    return Link(blob, xxhash.xxh3_64_intdigest(content), path or None)


def examine(finder: Finder, linked: LinkedFile) -> Examined:
    file, is_repeatable = linked.file, is_settled(linked.file)
    try:
        if file.size <= _IN_MEMORY_BYTES or linked.is_cleaned:
            data, leak = _read_whole(finder, linked)
            link = link_to_bytes(data, published_path(file.path))
        else:
            link, leak = _read_in_blocks(finder, linked)
    except Fault as fault:
        # Permissions can be mended without a change to the file's times.
        return Examined(fault.copy(), is_repeatable and fault.kind != "unreadable_file")
    except OSError as error:
        raise TransientError(
            f"Reading {file.path} failed: {error.strerror}. Run the command again."
        ) from None
    return Examined(link, is_repeatable, leak)


def open_linked(finder: Finder, linked: LinkedFile) -> AbstractContextManager[BinaryIO]:
    """The bytes that its link stands for."""
    if linked.is_cleaned:
        return io.BytesIO(_read_whole(finder, linked)[0])
    return finder.store.open(linked.file)


def _check(linked: LinkedFile, data: memoryview) -> None:
    check(linked.file.path, data, Type(linked.kind, decode=linked.decode), linked.full_check)


def _read_whole(finder: Finder, linked: LinkedFile) -> tuple[memoryview, Finding | None]:
    finder.store.read_into(linked.file, data := memoryview(bytearray(linked.file.size)))
    _check(linked, data)
    return data, linked.screening.screen(linked.file.path, data, linked.kind, linked.field)


def _read_in_blocks(finder: Finder, linked: LinkedFile) -> tuple[Link, Finding | None]:
    """The checks get the file as a mapping, of which they touch only a few pages."""
    file, sha256, digest = linked.file, hashlib.sha256(), xxhash.xxh3_64()
    screen = partial(linked.screening.screen, file.path, field=linked.field)
    with ExitStack() as stack:
        stream = stack.enter_context(finder.store.open(file))
        on_disk = stream if _is_on_disk(stream) else stack.enter_context(tempfile.TemporaryFile())
        while block := stream.read(_BLOCK_BYTES):
            sha256.update(block)
            digest.update(block)
            if on_disk is not stream:
                on_disk.write(block)
        on_disk.seek(0)
        # It is unmapped once the last view of it is gone.
        data = memoryview(mmap.mmap(on_disk.fileno(), 0, access=mmap.ACCESS_READ))
        _check(linked, data)
        if is_text(data, linked.kind):
            leak = next(filter(None, (screen(each, "text") for each in _windows(on_disk))), None)
        else:
            leak = screen(data, linked.kind)
    blob = Blob(file.size, sha256.hexdigest())
    return Link(blob, digest.intdigest(), published_path(file.path)), leak


def _windows(stream: BinaryIO) -> Iterator[memoryview]:
    """Blocks that overlap, so that no secret is cut in two."""
    window = b""
    while block := stream.read(_BLOCK_BYTES):
        window = window[-_LONGEST_SECRET:] + block
        yield memoryview(window)


def _is_on_disk(stream: BinaryIO) -> bool:
    """A member of an archive may give the archive's descriptor, so `fileno` would not tell."""
    return isinstance(getattr(stream, "raw", None), io.FileIO)


def _examine_all(finder: Finder, files: list[LinkedFile]) -> list[Examined]:
    return io_map(lambda linked: examine(finder, linked), files)


class ExaminedFiles:
    """What is known of a subset's linked files.

    It is kept by file and not by shard, so that an edit of a row makes no file be read again.
    """

    def __init__(self, journal: Path | None = None) -> None:
        self._journal = Journal(journal, "") if journal else None

    @cached_property
    def _known(self) -> dict[LinkedFile, Examined]:
        decode = msgspec.msgpack.Decoder(tuple[LinkedFile, Link]).decode
        entries = (decode(frame) for _, frame in self._journal.read()) if self._journal else ()
        return {linked: Examined(link, is_repeatable=True) for linked, link in entries}

    def get(self, finder: Finder, linked: LinkedFile) -> Examined:
        if linked not in self._known:
            self._known[linked] = examine(finder, linked)
        return self._known[linked]

    def only(self, files: Iterable[LinkedFile]) -> ExaminedFiles:
        """A copy that is small enough to travel to a worker."""
        copy = ExaminedFiles()
        copy._known.update({linked: self._known[linked] for linked in files})
        return copy

    def unknown(self, files: Iterable[LinkedFile]) -> list[LinkedFile]:
        return [linked for linked in dict.fromkeys(files) if linked not in self._known]

    def learn(self, files: list[LinkedFile], finder: Finder, pool: Pool, advance: Advance) -> None:
        groups = list(in_groups((linked, linked.file.size) for linked in files))
        results = pool.in_order(partial(_examine_all, finder), groups)
        for group, examined in zip(groups, results, strict=True):
            found = dict(zip(group, examined or (), strict=True))
            self._known.update(found)
            if self._journal:
                self._journal.append(
                    *(
                        pack((linked, result))
                        for linked, (result, is_repeatable, leak) in found.items()
                        if is_repeatable and not leak and isinstance(result, Link)
                    )
                )
            advance(sum(linked.file.size for linked in group))
