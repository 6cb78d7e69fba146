"""Ctrl-C and SIGTERM stop a command within seconds, whatever its main thread is doing."""

from __future__ import annotations

import os
import signal
import socket
import threading
import time
from collections.abc import Callable

from ..system import STOP_SIGNALS

_GRACE_SECONDS = 2


def stop_on_signals(give_up: Callable[[], object]) -> None:
    """Both raise KeyboardInterrupt. If the process still lives after that, `give_up` is called.

    A main thread that waits on a lock is not woken by a signal that another thread received,
    and a hook may swallow the exception.
    """
    for number in STOP_SIGNALS:
        if number != signal.SIGINT:  # which Python handles so, unless it is meant to be ignored
            signal.signal(number, signal.default_int_handler)
    received, notify = socket.socketpair()  # Windows cannot use a pipe for this
    notify.setblocking(False)
    signal.set_wakeup_fd(notify.detach())
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))

    def watch() -> None:
        while received.recv(1)[0] not in STOP_SIGNALS:
            pass
        time.sleep(_GRACE_SECONDS)
        give_up()

    threading.Thread(target=watch, name="shardship-signals", daemon=True).start()
