"""Results go to stdout and messages to stderr. What becomes of a message never changes a run."""

from __future__ import annotations

import io
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from ..execution.progress import Advance, Bars, Progress
from ..model.phrases import count, format_size, printable
from ..system import is_windows_console

_STDOUT, _STDERR = 1, 2
_SECONDS_BETWEEN_LINES = 15


class _ForgivingFile(io.FileIO):
    """Once a write fails, as on a full disk or a closed pipe, the rest goes to the null device."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            null = os.open(os.devnull, os.O_WRONLY)
            if os.path.sameopenfile(_STDOUT, _STDERR) and sys.stdout is sys.stderr:
                os.dup2(null, _STDOUT)  # for the programs that hooks start
            os.dup2(null, _STDERR)
            os.close(null)
            return len(data)


def forgive_stderr() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed, as by `>&-`, so its descriptor is next
            null = os.open(os.devnull, os.O_RDWR)
            setattr(sys, name, open(null, mode, closefd=False))  # noqa: SIM115
    if is_windows_console(sys.stderr):
        return  # it is never full or closed
    file = _ForgivingFile(_STDERR, "w", closefd=False)
    sys.stderr = io.TextIOWrapper(file, sys.stderr.encoding, "backslashreplace", write_through=True)


def reserve_stdout() -> TextIO:
    """Return the real stdout. From now on, what hooks and their programs print goes to stderr."""
    descriptor, encoding = os.dup(_STDOUT), sys.stdout.encoding
    os.dup2(_STDERR, _STDOUT)
    sys.stdout = sys.stderr
    return open(descriptor, "w", encoding=encoding, errors="backslashreplace")


def inert(message: str) -> str:
    """The message, so that no text of a user's in it can act on a terminal or a CI runner.

    GitHub's runner obeys a line that starts with `::`, and `##[` anywhere. Azure's obeys `##vso[`.
    """
    text = printable(message, keep="\n").replace("\n", "\n  | ")
    return re.sub(r"^\s*:(?=:)|#(?=#(vso)?\[)", r"\g<0>\\", text)


def say(message: str) -> None:
    sys.stderr.write(f"{inert(message)}\n")  # in one write, since several threads may speak


class _Lines(Progress):
    """Progress for a log, where bars cannot be drawn."""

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
                    from tqdm import tqdm  # only now, since most runs are too short to need it

                    line += f", {tqdm.format_interval((latest - started) * left / done)} left"
                self.say(line)

        yield advance
        if done != total:
            finish()

    def say(self, message: str) -> None:
        say(message)


def terminal_progress() -> Progress:
    return Bars() if sys.stderr.isatty() else _Lines()
