"""What a local folder and a bucket have in common. Paths are normal and relative to root."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, Protocol

from ..errors import TransientError
from ..model.assets import File
from ..model.findings import Fault

Probe = File | Fault | None
"""A regular file, the reason that what is there cannot be used, or nothing at all."""


class Store(Protocol):
    def probe(self, path: str) -> Probe: ...

    def probe_many(self, paths: Sequence[str]) -> list[Probe]: ...

    def relative(self, text: str) -> str:
        """The path for a URL, or for an absolute or `..` path. A Fault if it has none."""

    def location(self, path: str) -> str:
        """What `File.location` must hold for another name to lead to this file."""

    def names(self, folder: str) -> dict[str, bool]:
        """What a folder holds, and whether each entry is itself a folder."""

    def walk(self, folder: str) -> Iterator[str]:
        """Everything under a folder that is neither a folder nor hidden."""

    def read_into(self, file: File, buffer: memoryview) -> None:
        """Read the whole file, or fail if it is no longer the one that was probed."""

    def open(self, file: File) -> AbstractContextManager[BinaryIO]:
        """A seekable stream, with the same guarantee."""


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__")


def is_settled(file: File) -> bool:
    """Whether any later write is sure to change the file's times. Ask before reading it.

    A write in the same tick as the last one would not. A tick is up to 2 s where times are kept
    in whole seconds, and at most 10 ms elsewhere.
    """
    margin = 50_000_000 if file.ctime % 1_000_000_000 else 2_000_000_000
    return bool(file.etag) or time.time_ns() - file.ctime > margin


def changed_during_run(file: File) -> TransientError:
    return TransientError(
        f"{file.path} changed while shardship was running, so nothing was published. "
        "Run the same command again once the data is still."
    )
