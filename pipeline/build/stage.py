"""Running the build stage: the least work for each shard, overlapped with sending, in bounded disk.

Each shard moves along one of these routes, and a rerun picks it up where it stopped:

    (survey) ─► already published, or already sent
    (survey) ─► (build) ─► send
"""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import msgspec

from ..execution.progress import Advance
from ..execution.threads import Pool
from ..model.naming import shard_path
from ..model.shards import Blob, Shard
from ..work.checkpoints import read_frame
from ..work.durable import partial_path
from .receipts import Receipt, Receipts
from .shard import Outcome, ShardJob, build_shard, survey_shard

# Parquet holds about four copies of a row group, so very large rows are built one at a time.
_BYTES_IN_MEMORY = 500_000_000

Send = Callable[[Path, Blob, str], None]
"""Stores a local file at the target, given the name it is likely to be published under."""


class Courier(Protocol):
    """Takes finished shards to the target. The push stage provides one."""

    @property
    def send(self) -> Send: ...

    def has(self, blob: Blob) -> bool: ...

    def record(self, blob: Blob) -> None: ...


@dataclass(eq=False)
class Item:
    """One planned shard on its way through the stage."""

    subset: str
    job: ShardJob
    receipts: Receipts
    published: dict[str, Blob]  # intact shards at the target, by content id
    plan_is_published: bool
    receipt: Receipt | None = None
    is_current: bool = False
    blob: Blob | None = None
    disk: int = 0

    def shard(self) -> Shard:
        assert self.receipt
        plan, receipt = self.job.plan, self.receipt
        fingerprints = partial(read_frame, self.receipts.path(plan), receipt.fingerprints_frame)
        return Shard(plan, receipt.content, self.blob, fingerprints)

    def likely_name(self) -> str:
        return shard_path(self.subset, self.job.plan.split, 0, self.job.plan.id[:24])


def _group_bytes(item: Item) -> int:
    return item.job.plan.size // len(item.job.plan.groups)


def _build_and_send(job: ShardJob, send: Send, name: str) -> Outcome:
    """On a cluster's worker, which shares no disk with the coordinator."""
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
    courier: Courier | None = None  # without one, shards stay on disk
    built: set[Item] = field(default_factory=set)
    sent: set[Item] = field(default_factory=set)

    def run(self, items: list[Item], advance_built: Advance, advance_sent: Advance) -> None:
        self._advance_built, self._advance_sent = advance_built, advance_sent
        self._running: dict[Future[Any], Callable[[Any], None]] = {}
        self._to_survey: deque[Item] = deque()
        self._to_build: deque[Item] = deque()
        self._to_send: deque[Item] = deque()
        self._building: set[Item] = set()
        self._disk = self._sending = 0
        self._most_sending = max(3, self.pool.width // 2)  # a send spends much time waiting
        self._senders = ThreadPoolExecutor(self._most_sending)
        # Identical rows can make identical plans, which share a receipt.
        firsts: dict[tuple[str, str], Item] = {}
        for item in items:
            firsts.setdefault((item.subset, item.job.plan.id), item)
        # Largest first, so that the run does not end on one long build and send.
        self._load(sorted(firsts.values(), key=lambda item: -item.job.plan.size))
        try:
            self._work()
        finally:
            self._senders.shutdown(wait=False, cancel_futures=True)
        for item in items:
            if (first := firsts[item.subset, item.job.plan.id]) is not item:
                self._copy(first, item)

    def _load(self, items: list[Item]) -> None:
        by_subset: dict[Receipts, list[Receipt]] = {}
        for item in items:
            item.receipt = receipt = item.receipts.load(item.job.plan)
            item.is_current = bool(receipt and item.receipts.is_current(item.job.plan, receipt))
            by_subset.setdefault(item.receipts, []).extend(
                [receipt] if receipt and receipt.blob else []
            )
        for receipts, known in by_subset.items():
            receipts.delete_other_shard_files(known)
        for item in items:
            if item.receipt and (path := item.receipts.shard_file(item.receipt.content)).exists():
                self._hold(item, path.stat().st_size)
            self._route(item)

    def _copy(self, first: Item, twin: Item) -> None:
        assert first.receipt
        twin.receipt, twin.blob = first.receipt, first.blob
        if first.receipt.content.findings:  # the same faults, but on other lines
            content = survey_shard(twin.job).content
            twin.receipt = msgspec.structs.replace(first.receipt, content=content)
        self._advance_built(twin.job.plan.size)
        self._advance_sent(twin.job.plan.size)

    def _route(self, item: Item, just_built: bool = False) -> None:
        receipt, size = item.receipt, item.job.plan.size
        if not receipt or not item.is_current:
            # Hash first only where that may save a build. Otherwise one read serves both.
            may_be_spared = item.plan_is_published or bool(receipt and receipt.blob)
            (self._to_survey if may_be_spared else self._to_build).append(item)
            return
        if item.job.stops_the_release(receipt.content):
            self.may_build = False
        item.blob = item.published.get(receipt.content.id)
        if not item.blob and receipt.blob and self.courier and self.courier.has(receipt.blob):
            item.blob = receipt.blob
        if item.blob or not receipt.content.rows:
            item.receipts.shard_file(receipt.content).unlink(missing_ok=True)
            self._hold(item, 0)
        elif self.may_build:
            if not (just_built or item.receipts.has_shard_file(receipt)):
                self._hold(item, 0)
                self._to_build.append(item)
                return
            if self.courier:
                self._to_send.append(item)
                size = 0
        self._advance_built(item.job.plan.size)
        self._advance_sent(size)

    def _hold(self, item: Item, disk: int) -> None:
        self._disk += disk - item.disk
        item.disk = disk

    def _work(self) -> None:
        """After an error nothing new starts, but what is under way is finished and recorded."""
        failure: Exception | None = None
        while True:
            if not failure:
                self._start_what_fits()
            if not self._running:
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
        while self.courier and self.may_build and self._to_send:
            if self._sending == self._most_sending:
                break
            self._start_send(self._to_send.popleft(), self.courier)
        while len(self._running) - self._sending < self.pool.width:
            if self._to_survey:
                self._start_survey(self._to_survey.popleft())
            elif not self._to_build:
                break
            elif self.may_build and self._to_send:
                break  # sending is the slower part, and more shards would only fill the disk
            elif self.may_build and self._has_room_for(self._to_build[0]):
                self._start_build(self._to_build.popleft())
            elif self.may_build and self._running:
                break
            elif (item := self._to_build.popleft()).is_current:
                self._advance_built(item.job.plan.size)
            else:  # it will not be built in this run, but its problems must still be reported
                self._start_survey(item, then_route=False)

    def _has_room_for(self, item: Item) -> bool:
        if self.courier and (self.pool.is_remote or not self._running):
            return True
        if self._building and sum(map(_group_bytes, [item, *self._building])) > _BYTES_IN_MEMORY:
            return False
        return not self._disk or self._disk + item.job.plan.most_bytes <= self.max_disk

    def _start_survey(self, item: Item, then_route: bool = True) -> None:
        def finish(outcome: Outcome) -> None:
            earlier = item.receipt
            self._save(item, outcome)
            if earlier and earlier.content.id != outcome.content.id:
                item.receipts.shard_file(earlier.content).unlink(missing_ok=True)
                self._hold(item, 0)
            if then_route:
                self._route(item)
            else:
                self._advance_built(item.job.plan.size)

        job = replace(item.job, known=item.receipts.known_digests(item.job.plan, item.receipt))
        self._running[self.pool.executor.submit(survey_shard, job)] = finish

    def _start_build(self, item: Item) -> None:
        if self.pool.is_remote and self.courier:
            return self._start_remote_build(item, self.courier)
        unfinished = partial_path(item.receipts.shards)

        def finish(outcome: Outcome) -> None:
            self._building.remove(item)
            if outcome.blob:
                unfinished.replace(item.receipts.shard_file(outcome.content))
                self.built.add(item)
            self._hold(item, outcome.blob.size if outcome.blob else 0)
            self._save(item, outcome)
            self._route(item, just_built=True)

        self._building.add(item)
        self._hold(item, item.job.plan.most_bytes)
        self._running[self.pool.executor.submit(build_shard, item.job, unfinished)] = finish
        return None

    def _start_remote_build(self, item: Item, courier: Courier) -> None:
        def finish(outcome: Outcome) -> None:
            self._save(item, outcome)
            if outcome.blob:
                courier.record(outcome.blob)
                self.built.add(item)
                self.sent.add(item)
            self._route(item)

        arguments = (item.job, courier.send, item.likely_name())
        self._running[self.pool.executor.submit(_build_and_send, *arguments)] = finish

    def _start_send(self, item: Item, courier: Courier) -> None:
        assert item.receipt and item.receipt.blob
        path, blob = item.receipts.shard_file(item.receipt.content), item.receipt.blob

        def finish(_: None) -> None:
            self._sending -= 1
            courier.record(blob)
            path.unlink(missing_ok=True)
            self._hold(item, 0)
            item.blob = blob
            self.sent.add(item)
            self._advance_sent(item.job.plan.size)

        self._sending += 1
        future = self._senders.submit(courier.send, path, blob, item.likely_name())
        self._running[future] = finish

    def _save(self, item: Item, outcome: Outcome) -> None:
        item.receipt = item.receipts.save(item.job.plan, outcome, item.receipt)
        item.is_current = True
