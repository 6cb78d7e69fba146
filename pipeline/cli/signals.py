"""Ctrl-C and SIGTERM stop a command within seconds, whatever its main thread is doing."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable

_GRACE_SECONDS = 2


def stop_on_signals(give_up: Callable[[], object]) -> None:
    """Both raise KeyboardInterrupt. If the process still lives after that, `give_up` is called.

    A main thread that waits on a lock is not woken by a signal that another thread received,
    and a hook may swallow the exception.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    received, notify = os.pipe()
    os.set_blocking(notify, False)
    signal.set_wakeup_fd(notify)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))

    def watch() -> None:
        while os.read(received, 1)[0] not in (signal.SIGINT, signal.SIGTERM):
            pass
        time.sleep(_GRACE_SECONDS)
        give_up()

    threading.Thread(target=watch, name="shardship-signals", daemon=True).start()
