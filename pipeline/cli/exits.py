"""How a command ends: the one place where a result or an error becomes output and a status."""

from __future__ import annotations

import atexit
import gc
import json
import os
import signal
import socket
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import click

from ..errors import ShardshipError, TransientError
from ..execution.progress import current_progress
from ..report.model import Report
from ..report.text import change_lines, problem_lines
from ..run.imports import is_own_process
from ..system import STOP_SIGNALS, is_broken_pipe
from .streams import forgive_stderr, inert, reserve_stdout, say, terminal_progress

_UNEXPECTED = 70  # EX_SOFTWARE in sysexits.h
_INTERRUPTED = 130
_ending = threading.Lock()
_GRACE_SECONDS = 2


class Program(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        forgive_stderr()  # before click can complain of the usage there
        # On Windows click would expand a glob that is meant for root, such as --manifest's.
        return super().main(*arguments, **settings, windows_expand_args=False)


class Verb(click.Command):
    """A command that has `--json`, stops on a signal, and turns each error into its status."""

    def invoke(self, ctx: click.Context) -> None:
        def interrupted() -> NoReturn:
            with ctx.scope(cleanup=False):  # this may run on another thread
                _fail("Interrupted. Run the same command again to carry on.", _INTERRUPTED, None)

        ctx.meta["stdout"] = reserve_stdout()
        _stop_on_signals(interrupted)
        current_progress.set(terminal_progress())
        is_own_process.set(True)
        # Modules live to the end, and rows have no cycles: collecting either is wasted time.
        gc.freeze()
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        try:
            super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except ShardshipError as error:
            _fail(f"Error: {error}", error.exit_code, error.report)
        except KeyboardInterrupt:
            interrupted()
        except BaseException as error:  # also a hook's `sys.exit(1)`, and a panic in Rust code
            _fail(_unexpected(error), _UNEXPECTED, getattr(error, "report", None))


def finish(result: Report | dict[str, Any], lines: Iterable[str], status: int = 0) -> NoReturn:
    """Print the result, in words and perhaps as JSON, and end the command."""
    for line in problem_lines(result) if isinstance(result, Report) else ():
        say(line)
    for line in lines:
        if wants_json():
            say(line)
        else:
            write_stdout(inert(line))
    if wants_json():
        write_stdout(json.dumps(result.as_json() if isinstance(result, Report) else result))
    raise click.exceptions.Exit(status)


def write_stdout(text: str) -> None:
    """A failure to write must not give status 1, which means that there are differences."""
    try:
        click.echo(text, click.get_current_context().meta["stdout"])
    except OSError as error:
        if is_broken_pipe(error):
            return  # the reader has seen enough, as with `| head`
        say(f"Cannot write to stdout: {error.strerror}.")
        os._exit(TransientError.exit_code)


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def _fail(message: str, status: int, report: object) -> NoReturn:
    _ending.acquire()  # never released, so that only one thread ends the process
    report = report if isinstance(report, Report) else Report()
    report.changed = bool(report.commit)
    refused = change_lines(report) if report.changes and not report.commit else ()
    for line in (*refused, *problem_lines(report)):
        say(line)
    say(message)
    if wants_json():
        write_stdout(json.dumps(report.as_json() | {"error": message}))
    # A thread may be deep in an upload. Checkpoints survive a kill, so there is nothing to await.
    os._exit(status)


def _unexpected(error: BaseException) -> str:
    """Save the traceback, and return a message that says where it is."""
    text = "".join(traceback.format_exception(error))
    try:
        with tempfile.NamedTemporaryFile(
            prefix="shardship-traceback-", suffix=".txt", delete=False
        ) as file:
            file.write(text.encode(errors="backslashreplace"))
        where = f"in {file.name}"
    except OSError:
        for line in text.splitlines():
            say(f"| {line}")
        where = "above"
    return f"Unexpected error: {type(error).__name__}: {str(error)[:500]}. The traceback is {where}"


def _stop_on_signals(give_up: Callable[[], object]) -> None:
    """Ctrl-C and SIGTERM raise KeyboardInterrupt. If the process lives on, `give_up` is called.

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
