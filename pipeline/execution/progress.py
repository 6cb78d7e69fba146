"""How stages say how far they are. The command line draws it; the Python API stays silent."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from ..model.phrases import printable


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


class Bars(Progress):
    """Drawn with text on a terminal, and as widgets in a notebook."""

    def __init__(self) -> None:
        from tqdm.auto import tqdm  # slow to import

        self._tqdm = tqdm

    @contextmanager
    def stage(self, name: str, unit: str, total: int | None = None) -> Iterator[Advance]:
        label, in_bytes = "B" if unit == "bytes" else " rows", unit == "bytes"
        with self._tqdm(
            desc=f"{name:<7}", total=total, unit=label, unit_scale=in_bytes, smoothing=0
        ) as bar:

            def advance(more: int, left: int | None = None) -> None:
                bar.total = total if left is None else bar.n + more + left
                bar.update(more)

            yield advance

    def say(self, message: str) -> None:
        self._tqdm.write(printable(message), sys.stderr)


SILENT = Progress()
current_progress = ContextVar("progress", default=SILENT)
