"""How stages say how far they are. The command line draws it; the Python API stays silent."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Advance(Protocol):
    def __call__(self, done: int, /, left: int | None = None) -> None:
        """`left` is an estimate, from a stage that could not know its total."""


def unheard(done: int, /, left: int | None = None) -> None:
    """An Advance that tells no one."""


class Progress:
    @contextmanager
    def stage(self, name: str, unit: str, total: int | None = None) -> Iterator[Advance]:
        """Yield a function to call with each amount done. `unit` is "rows" or "bytes"."""
        yield unheard

    def say(self, message: str) -> None:
        """Tell of something that explains a wait, such as a retry."""


SILENT = Progress()
current_progress = ContextVar("progress", default=SILENT)
