"""`writer`: the object that a long job writes its rows to."""

from __future__ import annotations

import json
import logging
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from types import TracebackType
from typing import Any, Self, Unpack

from ..changes.memory import recalled, safeguard_questions
from ..changes.settings import before_scan, completed, patched_schema
from ..config.model import CONFIG_KEYS
from ..config.options import Keywords, Request
from ..dataset.card import Card
from ..dataset.published import Published
from ..errors import ConfigError, DataError, ShardshipError, TransientError
from ..execution.progress import SILENT
from ..journals.checks import RowChecks
from ..journals.journal import (
    Journal,
    OpenSegment,
    Segment,
    Types,
    address,
    turn,
)
from ..journals.keys import PublishedKeys
from ..journals.row_types import BadRow, rows_in
from ..model import limits
from ..model.findings import Finding, Problem, describe
from ..model.phrases import count, parse_duration
from ..model.values import Values, plain
from ..report.model import Report
from ..run.opening import open_finder, open_target
from ..targets.read_cache import ReadCache
from ..targets.target import Moved, Target
from ..work.durable import sync, writing_under
from .calls import command
from .flush import Publisher
from .requests import source_request

# What a journal keeps of its writer's options. The others concern only one process.
_KEPT = {*CONFIG_KEYS, "subset", "revision", "pr", "tag", "message"} - {"repo", "out", "name"}
_NOT_FOR_WRITERS = {
    "transform": "Call the function on each row, and write what it returns.",
    "subsets": "Open a writer for each subset.",
    "on_error": "Catch the DataError that `write` raises for a bad row.",
    "mode": "A writer only appends.",
    "files": "Publish them with `upload`.",
    **dict.fromkeys(("limit", "prune", "scheduler", "batch_id"), "Leave it out."),
}
# Background flushes leave a fifth of the Hub's quota for the flushes that end jobs.
_QUOTA_SECONDS = 1200
_QUOTA_COMMITS = limits.HUB_COMMITS_PER_HOUR * _QUOTA_SECONDS // 3600 * 4 // 5
_SYNC_SECONDS = 0.5
_REST_SECONDS = 60  # after a flush that failed, however many rows are waiting

log = logging.getLogger("shardship")


@command()
def writer(*, every: str | float = "10m", **options: Unpack[Keywords]) -> Writer:
    """Open a writer, which keeps each row on disk at once and appends them in the background.

    Use it in a `with` block. It also publishes the rows that dead writers left on this machine.
    """
    if not (seconds := parse_duration(every, "every")):
        raise ConfigError("`every` must be more than 0. To publish at once, call `flush`.")
    for name, advice in _NOT_FOR_WRITERS.items():
        if options.get(name) and (name, options.get(name)) != ("mode", "append"):
            raise ConfigError(f"A writer takes no `{name}`. {advice}")
    request = replace(source_request([], **options | {"mode": "append"}), cache=ReadCache())
    if not request.subsets or any(asset.template for asset in request.subsets[0].assets):
        raise ConfigError("A writer takes neither a subset nor a file's path from another column.")
    target = open_target(request, SILENT)
    target.check_access()
    if request.config.card:
        target.check_card(Card().edited(request.config.card, ""))
    with writing_under(request.journals):
        return Writer(*_read_what_is_known(request, options, target), target, seconds)


class Writer:
    """Takes rows, keeps each on disk at once, and publishes them in the background.

    `shardship.writer` makes one. Any number of threads may use it.
    """

    def __init__(
        self, checks: RowChecks, publisher: Publisher, target: Target, every: float
    ) -> None:
        self._checks, self._publisher, self._target, self._every = checks, publisher, target, every
        self._first_pause = 0.0 if publisher.has_dead_writers() else every
        self._journal = Journal.create(
            publisher.folder, address(publisher.request), publisher.settings
        )
        self._process = os.getpid()
        self._flushing = threading.Lock()
        self._state = threading.Condition()  # guards all that follows
        self._open = OpenSegment(self._journal, 0)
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
        return self._waiting_bytes() >= self._publisher.request.max_disk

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
        if before < self._checks.subset.shard_size <= self._open.size:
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
        every, shard_size = self._every, self._checks.subset.shard_size

        def is_urgent() -> bool:
            return self._is_closed or self._is_full()

        def is_due() -> bool:
            return is_urgent() or self._open.size >= shard_size

        pause = self._first_pause
        # Workers that started together should not flush together.
        while self._wait(is_due, pause * random.uniform(0.8, 1)):
            pause = every
            try:
                if self._waiting_bytes() or self._publisher.has_dead_writers():
                    if not self._wait(is_urgent, _quota_wait(self._target)):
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


def _read_what_is_known(
    request: Request, options: Keywords, target: Target
) -> tuple[RowChecks, Publisher]:
    """Both have the settings as the dataset completes them. The checks know every earlier row."""
    backoff = target.retry.backoff()
    while True:
        try:
            with turn(request.journals):  # so that no row moves from a journal to the dataset
                published = Published(target)
                subset = completed(
                    before_scan(request, published).subsets[0], frozenset(), published
                )
                # With no schema, since a writer may add any column that a safeguard was there for.
                for asked in safeguard_questions(subset, request, published, schema=None):
                    if asked.kind not in request.config.accept:
                        raise DataError(describe(asked))
                subset = recalled(subset, request, published)
                settings = _settings(request, options) | {"subset": subset.name}
                schema = patched_schema(published, subset.name)
                checks = RowChecks(subset, schema, partial(open_finder, request))
                publisher = Publisher(request, options, settings, SILENT)
                for journal in publisher.journals():
                    checks.learn(journal)
            if schema and subset.key:
                checks.published = PublishedKeys(published, subset, schema)
            return checks, publisher
        except Moved:  # a folder keeps no files of an earlier release
            if not backoff.wait(f"{target.name} has moved on"):
                raise


def _settings(request: Request, options: Keywords) -> dict[str, Any]:
    """The options that say how the rows are published, as JSON that holds in any folder."""
    config = request.config
    settings: dict[str, Any] = {k: v for k, v in options.items() if k in _KEPT and v is not None}
    if config.root_is_named:
        settings["root"] = config.root
    if config.allow_roots:
        settings["allow_roots"] = config.allow_roots
    if body := settings.get("card", {}).get("body"):
        settings["card"] = settings["card"] | {"body": os.path.abspath(body)}
    return dict(json.loads(json.dumps(settings, default=plain)))


def _quota_wait(target: Target) -> float:
    """The seconds until the repo's recent commits, whoever made them, leave room for one more."""
    if target.files_per_commit is None:  # a folder
        return 0
    try:
        recent = list(islice(target.history(), _QUOTA_COMMITS))
    except ShardshipError:  # there is no repo yet, or the flush will meet the same failure
        return 0
    if len(recent) < _QUOTA_COMMITS:
        return 0
    wait = _QUOTA_SECONDS - max((datetime.now(UTC) - recent[-1].date).total_seconds(), 0)
    # At random, or all the writers that are waiting would take the same place.
    return wait + random.uniform(0, _QUOTA_SECONDS / 4) if wait > 0 else 0
