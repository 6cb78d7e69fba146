"""Where work runs: threads that hide I/O latency, and the pool that takes whole tasks."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any, TypeVar

from ..system import cores, trim_heap

A = TypeVar("A")
R = TypeVar("R")

REQUESTS_AT_ONCE = 8
"""For many small requests to a target."""
_IO_THREADS = 32
_TASK_BYTES, _TASK_FILES = 64_000_000, 50
_LEAST_SAMPLE = 3
_RESAMPLE_EVERY = 512
_SLOW_SECONDS = 0.0002
_PROOF_SECONDS = 0.01  # a few short waits in a row may be for the GIL, so those need a longer run
_VERDICT_SECONDS = 1.0
_VERDICT_PER_SAMPLE = 50  # a sample runs on one thread, so it must stay a small share of the time
_verdicts: dict[str, tuple[float, int]] = {}  # for each function: until when, on how many threads


@cache
def _io_threads(_process: int) -> ThreadPoolExecutor:
    """The threads for I/O. They are cached by process, since threads do not survive a fork."""
    return ThreadPoolExecutor(2 * _IO_THREADS, "shardship-io")


def io_map(function: Callable[[A], R], items: Sequence[A]) -> list[R]:
    """Like `map`, but on many threads once the calls turn out to spend their time waiting.

    On a network mount the cost is latency, which threads hide. On a local disk they would only
    fight over the GIL. So time some calls now and then, and fan out if every one of them waited.
    """
    if threading.current_thread().name.startswith("shardship-io"):
        return list(map(function, items))
    results: list[R] = []
    while (done := len(results)) < len(items):
        until, threads = _verdicts.get(function.__qualname__, (0, 0))
        if time.monotonic() < until:
            return results + fan_out(function, items[done:], threads)
        waits, ratios = [], []
        for item in items[done : done + _RESAMPLE_EVERY]:
            clock, processor = time.perf_counter(), time.thread_time()
            results.append(function(item))
            work = max(time.thread_time() - processor, 1e-6)
            waits.append(time.perf_counter() - clock - work)
            ratios.append(waits[-1] / work)
            # Only the least of each counts, because waiting for the GIL inflates the others.
            if min(waits) <= _SLOW_SECONDS:
                results += map(function, items[len(results) : done + _RESAMPLE_EVERY])
                break
            if len(waits) >= _LEAST_SAMPLE and len(waits) * min(waits) >= _PROOF_SECONDS:
                # Enough to keep the GIL busy, with a wide margin, since the sample errs low.
                threads = min(round(6 * min(ratios)) + 2, _IO_THREADS)
                lasting = max(_VERDICT_SECONDS, _VERDICT_PER_SAMPLE * sum(waits))
                _verdicts[function.__qualname__] = (time.monotonic() + lasting, threads)
                break
    return results


def fan_out(
    function: Callable[[A], R], items: Sequence[A], threads: int = REQUESTS_AT_ONCE
) -> list[R]:
    """Like `map`, on this many threads. The first error stops them all."""
    queue, results = deque(enumerate(items)), dict[int, R]()

    def take_turns() -> None:
        while True:
            try:
                at, item = queue.popleft()
            except IndexError:
                return
            results[at] = function(item)

    pool = _io_threads(os.getpid())
    try:
        for future in as_completed([pool.submit(take_turns) for _ in items[:threads]]):
            future.result()
    finally:
        queue.clear()  # after an error or an interrupt, the other threads stop too
    return [results[at] for at in range(len(items))]


def together(first: Callable[[], A], second: Callable[[], R]) -> tuple[A, R]:
    """Call both at once, such as two requests. If both fail, the error is the first one's."""
    later: Future[R] = Future()

    def run() -> None:
        try:
            later.set_result(second())
        except BaseException as error:
            later.set_exception(error)

    threading.Thread(target=run, name="shardship-together", daemon=True).start()
    return first(), later.result()


@dataclass(frozen=True)
class Pool:
    """Runs transforms and shard jobs: on this machine's threads or processes, or on a cluster."""

    executor: Executor
    width: int
    is_remote: bool = False

    def in_order(self, function: Callable[[A], R], items: Iterable[A | None]) -> Iterator[R | None]:
        """Map without reading far ahead, so that `items` may be larger than memory.

        An item that is None needs no work, and gives None in its turn.
        """
        nothing: Future[Any] = Future()
        nothing.set_result(None)
        futures = (
            nothing if item is None else self.executor.submit(function, item) for item in items
        )
        return _in_order(futures, 2 * self.width)


def in_groups(sized: Iterable[tuple[A, int]]) -> Iterator[list[A]]:
    """A task's worth at a time: many small files, or one large one."""
    group: list[A] = []
    total = 0
    for item, size in sized:
        if group and (total + size > _TASK_BYTES or len(group) == _TASK_FILES):
            yield group
            group, total = [], 0
        group.append(item)
        total += size
    if group:
        yield group


def map_ahead(function: Callable[[A], R], items: Iterable[A], threads: int = 1) -> Generator[R]:
    """Like `map`, while threads work on the next few items."""
    with ThreadPoolExecutor(threads, "shardship-ahead") as executor:
        yield from _in_order((executor.submit(function, item) for item in items), threads)


def read_ahead(items: Iterator[R]) -> Iterator[R]:
    """The same items, none of which may be None. A thread gets each while the last is in use."""
    with closing(map_ahead(lambda _: next(items, None), count())) as coming:
        while (item := next(coming)) is not None:
            yield item


def _in_order(futures: Iterable[Future[R]], ahead: int) -> Iterator[R]:
    running: deque[Future[R]] = deque()
    for future in futures:
        running.append(future)
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def local_pool(workers: int | None) -> Pool:
    """A pool of threads, which suffice: reading, hashing, Parquet and decoding release the GIL."""
    width = workers or min(cores(), 8)
    return Pool(ThreadPoolExecutor(width, "shardship-worker"), width)


def release_freed_memory() -> None:
    """For the end of a stage that held rows.

    Arrow's allocator and glibc's both keep what a thread has freed, for that thread. The next
    stage runs on other threads, so without this a run's memory is the sum of its stages' peaks.
    """
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    trim_heap()
