"""Progress on stderr: bars on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..execution.progress import Advance, Bars, Progress
from ..model.phrases import count, format_size
from .streams import say

_SECONDS_BETWEEN_LINES = 15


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
                    from tqdm import tqdm  # only now, since most runs are too short to need it

                    line += f", {tqdm.format_interval((latest - started) * left / done)} left"
                self.say(line)

        yield advance
        if done != total:
            finish()

    def say(self, message: str) -> None:
        say(message)


def terminal_progress() -> Progress:
    if not sys.stderr.isatty():
        return Lines()
    return Bars()
