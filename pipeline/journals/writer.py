"""The object that a job writes to."""

from __future__ import annotations

import logging
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any, NamedTuple, Self

from ..errors import ConfigError, DataError, ShardshipError, TransientError
from ..model.findings import Finding, Problem
from ..model.phrases import count
from ..model.values import Values
from ..report.model import Report
from ..work.durable import sync, writing_under
from .checks import RowChecks
from .journal import Journal, OpenSegment, Segment, Types
from .publisher import Publisher
from .row_types import BadRow, rows_in

_SYNC_SECONDS = 0.5
_REST_SECONDS = 60  # after a flush that failed, however many rows are waiting

log = logging.getLogger("shardship")


class Schedule(NamedTuple):
    every: float
    shard_size: int  # rows are published early once they take this much
    max_disk: int  # and `write` waits once they take this much
    quota_wait: Callable[[], float]  # the seconds until the target has commits to spare


class Writer:
    """Takes rows, keeps each on disk at once, and publishes them in the background.

    `shardship.writer` makes one. Any number of threads may use it.
    """

    def __init__(
        self, journal: Journal, checks: RowChecks, publisher: Publisher, schedule: Schedule
    ) -> None:
        self._journal, self._checks, self._publisher = journal, checks, publisher
        self._schedule, self._process = schedule, os.getpid()
        self._flushing = threading.Lock()
        self._state = threading.Condition()  # guards all that follows
        self._open = OpenSegment(journal, 0)
        self._sealed: OpenSegment | None = None  # it has been tried, so it may not grow
        self._refusal: Exception | None = None  # of the last flush, if waiting will not mend it
        self._is_closed = False
        self._stopped = threading.Event()
        for work in (self._keep_syncing, self._keep_publishing):
            threading.Thread(target=work, name="shardship-writer", daemon=True).start()

    def write(self, rows: Any) -> None:
        """Keep a row, or a list, frame or table of rows. Once this returns, a kill loses none.

        A bad row raises a DataError, after the others have been kept.
        """
        refused, total = {}, 0
        for total, (row, types) in enumerate(rows_in(rows), 1):
            try:
                prepared = self._checks.prepare(row, types)
                with self._state:
                    self._wait_for_room()
                    self._checks.admit(prepared, self._append)
            except BadRow as bad:
                refused[total] = bad.finding
        if refused:
            raise _refusal(refused, total)

    def __contains__(self, key: object) -> bool:
        """Whether a row with this key is published or written. Give a tuple for several columns."""
        with self._state:
            return self._checks.knows(key)

    def flush(self) -> Report:
        """Publish all that has been written. The report's problems are the rows set aside."""
        self._refuse_other_process()
        report = self._flush()
        with self._flushing:
            return self._publisher.with_set_aside(report)

    def close(self) -> Report:
        """Publish what is left. If that fails, the rows wait on disk for the next writer."""
        self._refuse_other_process()
        with self._state:
            self._is_closed = True
            self._state.notify_all()
        try:
            return self.flush()
        except BaseException as error:
            error.add_note(
                f"No row is lost: those not published wait in {self._publisher.folder}. "
                "Run the job again, or `shardship flush`."
            )
            raise
        finally:
            if not self._stopped.is_set():
                self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if not self._is_closed:
                self.close()
        except ShardshipError as failure:
            if error is None:
                raise
            # The job's own exception is the one that its caller expects.
            notes = getattr(failure, "__notes__", [])
            error.add_note("\n".join([f"The last flush failed too: {failure}", *notes]))

    def _refuse_other_process(self) -> None:
        if os.getpid() != self._process:
            raise ConfigError("This writer belongs to another process. Open one in each process.")

    def _waiting_bytes(self) -> int:
        return self._open.size + (self._sealed.size if self._sealed else 0)

    def _is_full(self) -> bool:
        return self._waiting_bytes() >= self._schedule.max_disk

    def _wait_for_room(self) -> None:
        self._refuse_other_process()
        while self._is_full() and not self._is_closed:
            if self._refusal:
                raise self._refusal
            self._state.notify_all()
            self._state.wait()
        if self._is_closed:
            raise ConfigError("This writer is closed. Open another with `shardship.writer`.")

    def _append(self, values: Values, types: Types) -> None:
        before = self._open.size
        try:
            self._open.append(values, types)
        except OSError:
            with writing_under(self._journal.path):
                raise
        if before < self._schedule.shard_size <= self._open.size:
            self._state.notify_all()

    def _flush(self) -> Report:
        since = time.monotonic()
        with self._flushing:
            try:
                own = None if self._stopped.is_set() else (self._journal, self._segments())
                return self._publisher.publish(since, own)
            finally:
                with self._state:
                    self._state.notify_all()

    def _segments(self) -> Iterator[Segment]:
        """The segment whose flush failed, if any, and then the open one.

        Each is forgotten when the next is asked for, which shows that it has been published.
        """
        if self._sealed:
            yield Segment(self._sealed.path)
        with self._state:
            self._sealed = self._refusal = None
            if not (last := self._open).rows:
                return
            self._sealed, self._open = last, OpenSegment(self._journal, last.start + last.rows)
            self._state.notify_all()
        last.close()
        sync(last.path)
        yield Segment(last.path)
        with self._state:
            self._sealed = None

    def _finish(self) -> None:
        """Let go of the journal. If it still has rows, it is now a dead writer's."""
        self._stopped.set()
        with self._state:
            self._open.close()
            if self._waiting_bytes():
                with suppress(OSError):
                    sync(self._open.path)
                self._journal.release()
            else:
                self._journal.remove()

    def _keep_syncing(self) -> None:
        """Put new rows on the disk itself, where they survive a loss of power."""
        synced = self._open, 0
        while not self._stopped.wait(_SYNC_SECONDS):
            segment = self._open
            if (now := (segment, segment.size)) != synced:
                try:
                    sync(segment.path)
                    synced = now
                except OSError as error:
                    if segment.path.exists():
                        log.warning(f"Cannot sync {segment.path}: {error.strerror}.")

    def _keep_publishing(self) -> None:
        every, shard_size = self._schedule.every, self._schedule.shard_size

        def is_urgent() -> bool:
            return self._is_closed or self._is_full()

        def is_due() -> bool:
            return is_urgent() or self._open.size >= shard_size

        pause = 0.0 if self._publisher.has_dead_writers() else every
        # Workers that started together should not flush together.
        while self._wait(is_due, pause * random.uniform(0.8, 1)):
            pause = every
            try:
                if self._waiting_bytes() or self._publisher.has_dead_writers():
                    if not self._wait(is_urgent, self._schedule.quota_wait()):
                        return
                    self._flush()
            except Exception as error:
                log.warning(f"The rows wait in {self._publisher.folder}, unpublished. {error}")
                with self._state:
                    is_stuck = self._sealed and not isinstance(error, TransientError)
                    self._refusal = error if is_stuck else None
                    self._state.notify_all()
                rest = min(every, _REST_SECONDS)
                self._stopped.wait(rest)
                pause = every - rest

    def _wait(self, is_time: Callable[[], bool], seconds: float) -> bool:
        """False if the writer has been closed meanwhile."""
        with self._state:
            self._state.wait_for(is_time, min(seconds, threading.TIMEOUT_MAX))
            return not self._is_closed


def _refusal(refused: dict[int, Finding], total: int) -> DataError:
    """`refused` has the bad rows of one `write`, by their numbers in it."""
    report = Report()
    for number, finding in refused.items():
        listed = report.questions if finding.is_question else report.problems
        listed.append(Problem(finding.placed("<rows>", number) if total > 1 else finding))
    shown = "\n".join(map(str, [*report.problems, *report.questions][:10]))
    if total == 1:
        error = DataError(f"The row is not written. {shown}")
    else:
        error = DataError(
            f"{count(len(refused), 'row')} of {total:,} not written. The others are.\n{shown}"
        )
    error.report = report
    return error
