"""What every function of the Python API has: a report on its errors, and bars on request."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import ShardshipError
from ..execution.progress import Bars, Progress, current_progress
from ..report.model import Report


@contextmanager
def command() -> Iterator[None]:
    """As a decorator, sees that each error has a report, even if no run had started."""
    try:
        yield
    except ShardshipError as error:
        error.report = error.report or Report()
        raise


def progress_for(bars: bool = False) -> Progress:
    """Without bars, it is the command line's progress, and from Python it is silent."""
    return Bars() if bars else current_progress.get()
