"""A shard whose build starts before the build stage, which may take it over or not."""

from __future__ import annotations

import threading
from concurrent.futures import CancelledError
from pathlib import Path

from ..execution.threads import Pool
from ..work.durable import partial_path
from .job import ShardJob, build_shard


class EarlyShard:
    """Starts the build, into a file in `folder` that has a temporary name."""

    def __init__(self, job: ShardJob, folder: Path, pool: Pool) -> None:
        self.plan, self.path = job.plan, partial_path(folder)
        self._is_discarded = threading.Event()
        self.outcome = pool.executor.submit(build_shard, job, self.path, self._stop_if_discarded)

    def _stop_if_discarded(self, done: int, /, left: int | None = None) -> None:
        if self._is_discarded.is_set():
            raise CancelledError

    def discard(self) -> None:
        """Stop the build, wait for the row group that it is on, and delete the file."""
        self._is_discarded.set()
        if not self.outcome.cancel():
            self.outcome.exception()
        self.path.unlink(missing_ok=True)
