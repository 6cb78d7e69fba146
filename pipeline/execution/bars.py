"""Progress as bars: drawn with text on a terminal, and as widgets in a notebook."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

from ..model.phrases import printable
from .progress import Advance, Progress


class Bars(Progress):
    @contextmanager
    def stage(self, name: str, unit: str, total: int | None = None) -> Iterator[Advance]:
        label, in_bytes = "B" if unit == "bytes" else " rows", unit == "bytes"
        with tqdm(
            desc=f"{name:<7}", total=total, unit=label, unit_scale=in_bytes, smoothing=0
        ) as bar:

            def advance(more: int, left: int | None = None) -> None:
                bar.total = total if left is None else bar.n + more + left
                bar.update(more)

            yield advance

    def say(self, message: str) -> None:
        tqdm.write(printable(message), sys.stderr)
