"""Results go to stdout. Progress goes to stderr: bars on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

from ..execution.progress import Advance, Progress
from ..model.phrases import count, format_size

_SECONDS_BETWEEN_LINES = 15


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
        tqdm.write(message, sys.stderr)


class Lines(Progress):
    @contextmanager
    def stage(self, name: str, unit: str, total: int | None = None) -> Iterator[Advance]:
        started = said = latest = time.monotonic()
        done = 0

        def amount(number: int) -> str:
            return format_size(number) if unit == "bytes" else count(number, "row")

        def finish() -> None:
            self.say(f"{name}: {amount(done)} in {latest - started:.1f} s")

        def advance(more: int, left: int | None = None) -> None:
            nonlocal done, said, latest
            if not more:
                return
            done, latest = done + more, time.monotonic()
            if done == total:
                finish()
            elif latest - said >= _SECONDS_BETWEEN_LINES:
                said, line = latest, f"{name}: {amount(done)}"
                if total:
                    line, left = f"{line} of {amount(total)}", total - done
                if left:
                    line += f", {tqdm.format_interval((latest - started) * left / done)} left"
                self.say(line)

        yield advance
        if done != total:
            finish()

    def say(self, message: str) -> None:
        sys.stderr.write(f"{message}\n")  # in one write, since several threads may speak


def terminal_progress() -> Progress:
    return Bars() if sys.stderr.isatty() else Lines()


def reserve_stdout() -> TextIO:
    """The real stdout. From now on, what hooks and their programs print goes to stderr."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, as by `>&-`
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    descriptor, encoding = os.dup(sys.stdout.fileno()), sys.stdout.encoding
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    return open(descriptor, "w", encoding=encoding, errors="backslashreplace")
