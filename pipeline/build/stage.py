"""Running the build stage: the least work for each shard, overlapped with sending, in bounded disk.

Each shard moves along one of these routes, and a rerun picks it up where it stopped:

    (survey) ─► already published, or already sent
    (survey) ─► (build) ─► send
"""

from __future__ import annotations

import tempfile
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import msgspec

from .. import system
from ..execution.progress import Advance, Progress, current_progress
from ..execution.threads import Pool
from ..model.shards import Blob
from ..work.durable import partial_path
from .job import Outcome, ShardJob, build_shard, survey_shard
from .linked_files import LinkedFile
from .receipts import Receipt, Receipts
from .task import ShardTask

# Parquet holds about four copies of a row group, so very large rows are built one at a time.
_BYTES_IN_MEMORY = 500_000_000
_LARGE_BYTES = 64_000_000

Send = Callable[[Path, Blob, str], None]
"""Stores a local file at the target, given the name it is likely to be published under."""


class Uploader(Protocol):
    """Takes finished shards to the target. The push stage provides one."""

    @property
    def send(self) -> Send: ...

    def has(self, blob: Blob) -> bool: ...

    def record(self, blob: Blob) -> None: ...


def _group_bytes(task: ShardTask) -> int:
    return task.job.plan.size // len(task.job.plan.groups)


def _build_and_send(job: ShardJob, send: Send, name: str) -> Outcome:
    """Runs on a cluster's worker, which shares no disk with the coordinator."""
    with tempfile.TemporaryDirectory(prefix="shardship-") as folder:
        path = Path(folder, "shard.parquet")
        outcome = build_shard(job, path)
        if outcome.blob:
            send(path, outcome.blob, name)
    return outcome


@dataclass
class Builder:
    pool: Pool
    max_disk: int
    may_build: bool  # until the first problem; from then on, shards are only surveyed
    uploads: Uploader | None = None  # without one, shards stay on disk
    # Called on a thread once every shard is built, if the last are still on their way.
    meanwhile: Callable[[], None] | None = None
    built: set[ShardTask] = field(default_factory=set)
    sent: set[ShardTask] = field(default_factory=set)
    progress: Progress = field(default_factory=current_progress.get)

    def run(self, tasks: list[ShardTask], advance_built: Advance, advance_sent: Advance) -> None:
        _Schedule(self, advance_built, advance_sent).run(tasks)


class _Schedule:
    """One pass over the tasks: what waits for a worker, what is running, and the disk in use."""

    def __init__(self, builder: Builder, advance_built: Advance, advance_sent: Advance) -> None:
        self._builder, self._pool, self._uploads = builder, builder.pool, builder.uploads
        self._advance_built, self._advance_sent = advance_built, advance_sent
        self._running: dict[Future[Any], Callable[[Any], None]] = {}
        self._to_survey: deque[ShardTask] = deque()
        self._to_build: deque[ShardTask] = deque()
        self._to_send: deque[ShardTask] = deque()
        self._building: set[ShardTask] = set()
        self._held: Counter[ShardTask] = Counter()  # bytes of disk
        self._shown: Counter[ShardTask] = Counter()  # bytes that the bar has moved for it already
        self._disk = self._sending = 0
        self._most_sending = max(3, self._pool.width // 2)  # a send spends much time waiting
        self._senders = ThreadPoolExecutor(self._most_sending + 1)

    def run(self, tasks: list[ShardTask]) -> None:
        # Identical rows can make identical plans, which share a receipt.
        firsts: dict[tuple[str, str], ShardTask] = {}
        for task in tasks:
            firsts.setdefault((task.subset, task.job.plan.id), task)
        # The first shards are small, and get the sending started. Of the rest the largest go
        # first, so that the run does not end on one long build and send.
        distinct, few = list(firsts.values()), self._most_sending
        self._load(distinct[:few] + sorted(distinct[few:], key=lambda task: -task.job.plan.size))
        try:
            self._examine_linked_files([*self._to_survey, *self._to_build])
            self._work(until=self._is_only_sending)
            for task in tasks:
                if (first := firsts[task.subset, task.job.plan.id]) is not task:
                    self._copy(first, task)
            if self._running and self._builder.may_build and self._builder.meanwhile:
                self._running[self._senders.submit(self._builder.meanwhile)] = lambda _: None
            self._work()
        finally:
            self._senders.shutdown(wait=False, cancel_futures=True)

    def _is_only_sending(self) -> bool:
        is_waiting = self._to_survey or self._to_build or self._to_send
        return not is_waiting and len(self._running) == self._sending

    def _load(self, tasks: list[ShardTask]) -> None:
        by_subset: dict[Receipts, list[Receipt]] = {}
        for task in tasks:
            task.receipt = receipt = task.receipts.load(task.job.plan)
            task.job.examined = task.receipts.examined
            task.is_current = bool(receipt and task.receipts.is_current(task.job.plan, receipt))
            built = by_subset.setdefault(task.receipts, [])
            if receipt and receipt.blob:
                built.append(receipt)
        for receipts, known in by_subset.items():
            receipts.delete_other_shard_files(known)
        for task in tasks:
            if task.receipt and (path := task.receipts.shard_file(task.receipt.content)).exists():
                self._hold(task, path.stat().st_size)
            self._route(task)

    def _examine_linked_files(self, tasks: list[ShardTask]) -> None:
        """This goes by file, since one shard may link to thousands of large ones."""
        by_subset: dict[Receipts, dict[ShardTask, list[LinkedFile]]] = {}
        for task in tasks:
            if task.job.plan.linked:
                by_subset.setdefault(task.receipts, {})[task] = task.job.linked_files()
        for receipts, files in by_subset.items():
            if unknown := receipts.examined.unknown(chain(*files.values())):
                finder, total = next(iter(files)).job.finder, sum(f.file.size for f in unknown)
                with self._builder.progress.stage("hash", "bytes", total) as advance:
                    receipts.examined.learn(unknown, finder, self._pool, advance)
            if self._pool.is_remote:
                for task, own in files.items():
                    task.job.examined = receipts.examined.only(own)

    def _copy(self, first: ShardTask, twin: ShardTask) -> None:
        assert first.receipt
        twin.receipt, twin.blob = first.receipt, first.blob
        twin.job.examined, twin.job.address = first.job.examined, first.job.address
        if first.receipt.content.findings:  # the same faults, but on other lines
            content = survey_shard(twin.job).content
            twin.receipt = msgspec.structs.replace(first.receipt, content=content)
        self._advance_built(twin.job.plan.size)
        self._advance_sent(twin.job.plan.size)

    def _route(self, task: ShardTask, just_built: bool = False) -> None:
        receipt, size = task.receipt, task.job.plan.size
        if not receipt or not task.is_current:
            # Hash first only where that may save a build. Otherwise one read serves both.
            may_be_spared = task.plan_is_published or bool(receipt and receipt.blob)
            (self._to_survey if may_be_spared else self._to_build).append(task)
            return
        if task.job.stops_the_release(receipt.content):
            self._builder.may_build = False
        task.blob = None
        if entry := task.published.get(receipt.content.id):
            task.blob, task.job.address = entry.blob, entry.address
        if receipt.content.linked and task.job.address not in ("", receipt.address):
            receipt.blob = None  # its links lead elsewhere
        if not task.blob and receipt.blob and self._uploads and self._uploads.has(receipt.blob):
            task.blob = receipt.blob
        if task.blob or not receipt.content.rows:
            task.receipts.shard_file(receipt.content).unlink(missing_ok=True)
            self._hold(task, 0)
        elif self._builder.may_build and not task.job.lacks_address(receipt.content):
            if not (just_built or task.receipts.has_shard_file(receipt)):
                self._hold(task, 0)
                self._to_build.append(task)
                return
            if self._uploads:
                self._to_send.append(task)
                size = 0
        self._advance_built(task.job.plan.size - self._shown[task])
        self._advance_sent(size)

    def _hold(self, task: ShardTask, disk: int) -> None:
        self._disk += disk - self._held[task]
        self._held[task] = disk

    def _show(self, task: ShardTask, done: int, left: int | None = None) -> None:
        self._shown[task] += done
        self._advance_built(done)

    def _work(self, until: Callable[[], bool] = lambda: False) -> None:
        """After an error nothing new starts, but what is under way is finished and recorded."""
        failure: Exception | None = None
        while True:
            if not failure:
                self._start_what_fits()
            if not self._running or (not failure and until()):
                break
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                finish = self._running.pop(future)
                try:
                    finish(future.result())
                except Exception as error:
                    failure = failure or error
        if failure:
            raise failure

    def _start_what_fits(self) -> None:
        while self._uploads and self._builder.may_build and self._to_send:
            if self._sending == self._most_sending:
                break
            self._start_send(self._to_send.popleft(), self._uploads)
        while len(self._running) - self._sending < self._pool.width:
            if self._to_survey:
                self._start_survey(self._to_survey.popleft())
            elif not self._to_build:
                break
            elif self._builder.may_build and self._to_send:
                break  # sending is the slower part, and more shards would only fill the disk
            elif self._builder.may_build and self._has_room_for(self._to_build[0]):
                self._start_build(self._to_build.popleft())
            elif self._builder.may_build and self._running:
                break
            elif (task := self._to_build.popleft()).is_current:
                self._advance_built(task.job.plan.size)
            else:  # it will not be built in this run, but its problems must still be reported
                self._start_survey(task, then_route=False)

    def _has_room_for(self, task: ShardTask) -> bool:
        if self._uploads and (self._pool.is_remote or not self._running):
            return True
        if self._building and sum(map(_group_bytes, [task, *self._building])) > _BYTES_IN_MEMORY:
            return False
        return not self._disk or self._disk + task.job.plan.most_bytes <= self._builder.max_disk

    def _start_survey(self, task: ShardTask, then_route: bool = True) -> None:
        def finish(outcome: Outcome) -> None:
            earlier = task.receipt
            self._save(task, outcome)
            if earlier and earlier.content.id != outcome.content.id:
                task.receipts.shard_file(earlier.content).unlink(missing_ok=True)
                self._hold(task, 0)
            if then_route:
                self._route(task)
            else:
                self._advance_built(task.job.plan.size)

        job = replace(task.job, known=task.receipts.known_digests(task.job.plan, task.receipt))
        self._running[self._pool.executor.submit(survey_shard, job)] = finish

    def _start_build(self, task: ShardTask) -> None:
        if self._pool.is_remote and self._uploads:
            return self._start_remote_build(task, self._uploads)
        unfinished = partial_path(task.receipts.shards)

        def finish(outcome: Outcome) -> None:
            self._building.remove(task)
            if outcome.blob:
                system.replace(unfinished, task.receipts.shard_file(outcome.content))
                self._builder.built.add(task)
            self._hold(task, outcome.blob.size if outcome.blob else 0)
            self._save(task, outcome)
            self._route(task, just_built=True)

        self._building.add(task)
        self._hold(task, task.job.plan.most_bytes)
        arguments = (task.job, unfinished, partial(self._show, task))
        self._running[self._pool.executor.submit(build_shard, *arguments)] = finish
        return None

    def _start_remote_build(self, task: ShardTask, uploads: Uploader) -> None:
        def finish(outcome: Outcome) -> None:
            self._save(task, outcome)
            if outcome.blob:
                uploads.record(outcome.blob)
                self._builder.built.add(task)
                self._builder.sent.add(task)
            self._route(task)

        arguments = (task.job, uploads.send, task.likely_name())
        self._running[self._pool.executor.submit(_build_and_send, *arguments)] = finish

    def _start_send(self, task: ShardTask, uploads: Uploader) -> None:
        assert task.receipt and task.receipt.blob
        path, blob = task.receipts.shard_file(task.receipt.content), task.receipt.blob

        def finish(_: None) -> None:
            self._sending -= 1
            uploads.record(blob)
            system.delete_large_file(path)
            self._hold(task, 0)
            if blob.size > _LARGE_BYTES and (self._to_build or self._building):
                system.trim_heap()  # Xet has held much of it in memory, on threads of its own
            self._builder.sent.add(task)
            self._advance_sent(task.job.plan.size)

        self._sending += 1
        task.blob = blob
        future = self._senders.submit(uploads.send, path, blob, task.likely_name())
        self._running[future] = finish

    def _save(self, task: ShardTask, outcome: Outcome) -> None:
        task.receipt = task.receipts.save(task.job.plan, outcome, task.receipt)
        task.is_current = True
