"""Stepping in between two of a command's requests or file operations, in this process."""

import sys
import threading
from contextlib import contextmanager

import filelock

from shardship import TransientError

_WRITES = ("os.link", "os.rename", "os.remove")
_READS = ("open", "os.scandir", "os.mkdir", "os.rmdir")
_listeners = []


def _on_event(event, arguments):
    if _listeners and event in _WRITES + _READS:
        _listeners[-1](event, str(arguments[1 if event in _WRITES[:2] else 0]))


sys.addaudithook(_on_event)


class Killed(BaseException):
    """Ends a command, and every attempt that it makes to clean up."""


class Interrupter:
    """Counts a command's steps at the target. A *write* is a step that changes what is there."""

    def __init__(self, project, before_write=lambda: None):
        self._project, self._before_write = project, before_write
        self._lock, self._inside = threading.Lock(), threading.local()
        self._due, self.is_dead = None, False

    @contextmanager
    def watching(self, writes_only=False, nth=0, action=None):
        """Call `action` before the nth step, or as soon after it as the folder's lock is free."""
        self._due = action and [writes_only, nth, action]
        hub, threads = self._project.hub, set(threading.enumerate())
        hub.on_request = lambda request: self._step("/commit/" in request.path)
        _listeners.append(self._on_file)
        try:
            yield
        except (Killed, TransientError):
            if not self.is_dead:
                raise
        finally:
            for thread in set(threading.enumerate()) - threads:
                if thread.name.startswith("ThreadPoolExecutor") and thread.is_alive():  # a sender
                    thread.join(30)
            _listeners.pop()
            hub.on_request, self.is_dead = None, False
            hub.faults.clear()

    def kill(self):
        """On the Hub, the request that is under way takes effect, but gets no reply."""
        self.is_dead = True
        hub = self._project.hub
        hub.fail(".*", "", "drop", times=10**6)
        self._lose_reply(lambda: None)

    def lose_reply_then(self, action):
        """The request under way takes effect, `action` follows, and the client learns nothing."""
        self._lose_reply(action) if self._project.repo else action()

    def _lose_reply(self, action):
        hub, thread = self._project.hub, threading.current_thread()

        def drop(_):
            if threading.current_thread() is thread:
                hub.on_applied = None
                action()
                raise ConnectionAbortedError

        hub.on_applied = drop if self._project.repo else None

    def _on_file(self, event, path):
        if path.startswith(str(self._project.out)) and not getattr(self._inside, "is_set", False):
            is_write = event in _WRITES and "/.staging/" not in path
            with self._unwatched():
                if is_write:
                    self._before_write()
            # Taking the lock counts, as the last moment at which a rival can act.
            self._step(is_write or (path.endswith("/lock") and event == "open"))
            if self.is_dead and not path.endswith("/lock"):
                raise Killed

    def _step(self, is_write):
        with self._lock:
            if not self._due or (self._due[0] and not is_write and self._due[1] > 0):
                return
            self._due[1] -= 1
            if self._due[1] > 0 or (self._due[2] != self.kill and self._is_locked()):
                return
            action, self._due = self._due[2], None
        action()

    @contextmanager
    def _unwatched(self):
        self._inside.is_set = True
        try:
            yield
        finally:
            self._inside.is_set = False

    def _is_locked(self):
        with self._unwatched():
            if not (path := self._project.out / ".shardship" / "lock").exists():
                return False
            try:
                with filelock.FileLock(path).acquire(blocking=False):
                    return False
            except filelock.Timeout:
                return True
