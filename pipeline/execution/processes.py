"""Worker processes on this machine, for transforms that the GIL would hold to one core.

`ProcessPoolExecutor` would fork, which is unsafe beside threads, or else run the caller's
`__main__` again. Its workers, like loky's, also outlive a parent that is killed.
"""

from __future__ import annotations

import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Pipe
from queue import SimpleQueue
from typing import Any

from .. import system
from ..errors import ShardshipError, TransientError, portable
from .threads import Pool

_START = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(sys.argv[1])"


def serve(handle: str) -> None:
    """The main loop of a worker. Tasks run on its main thread, where a hook is usually imported."""
    connection, tasks = system.become_worker(int(handle)), SimpleQueue[bytes]()

    def listen() -> None:
        """Listen even during a task, so that the worker and its programs end with the parent."""
        with suppress(EOFError, OSError):
            while True:
                tasks.put(connection.recv_bytes())
        system.end_worker()

    threading.Thread(target=listen, daemon=True).start()
    while True:
        answer = _answer(tasks.get())
        with suppress(OSError, ValueError, AttributeError):  # a hook may have closed it
            sys.stdout.flush()
        with suppress(OSError):  # the parent is gone
            connection.send_bytes(answer)


def _answer(task: bytes) -> bytes:
    try:
        return pickle.dumps(pickle.loads(task)())
    except ShardshipError as error:
        return pickle.dumps(portable(error))
    except BaseException:
        return pickle.dumps(RuntimeError(f"In a worker process:\n{traceback.format_exc()}"))


class _Worker:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)]
            self.process = system.start_worker(command, theirs.fileno())

    def call(self, task: Callable[[], Any]) -> Any:
        try:
            self._connection.send(task)
            answer = self._connection.recv()
        except (EOFError, OSError):
            status = self.process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise TransientError(
                f"A process that was running the transform ended ({cause}). If memory ran out, "
                "lower --workers. Finished rows are kept: run the same command again."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer


class _ProcessExecutor(Executor):
    """Each of its threads starts a process on its first task, and then only relays."""

    def __init__(self, width: int) -> None:
        self._threads = ThreadPoolExecutor(width, "shardship-relay")
        self._workers: dict[int, _Worker] = {}
        self._starting, self._is_shut = threading.Lock(), False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._relay, partial(fn, *args, **kwargs))

    def _relay(self, task: Callable[[], Any]) -> Any:
        with self._starting:
            if self._is_shut:
                return None
            if (thread := threading.get_ident()) not in self._workers:
                self._workers[thread] = _Worker()
        return self._workers[thread].call(task)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._starting:
            self._is_shut = True
        for worker in self._workers.values():
            system.end_worker(worker.process)
            worker.process.wait()
        self._threads.shutdown(wait=False, cancel_futures=True)


@contextmanager
def process_pool(width: int) -> Iterator[Pool]:
    """A pool of worker processes. Tasks that are still running at its end are abandoned."""
    with _ProcessExecutor(width) as executor:
        yield Pool(executor, width)
