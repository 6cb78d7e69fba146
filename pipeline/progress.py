"""How stages say how far they are. The command line draws it; the Python API stays silent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Advance = Callable[[int], object]


class Progress:
    @contextmanager
    def stage(self, name: str, unit: str, total: int | None = None) -> Iterator[Advance]:
        """Yield a function to call with each amount done. `unit` is "rows" or "bytes"."""
        yield lambda _amount: None

    def say(self, message: str) -> None:
        """Tell of something that explains a wait, such as a retry."""


SILENT = Progress()
current_progress = ContextVar("progress", default=SILENT)
