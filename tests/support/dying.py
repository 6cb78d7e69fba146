"""Runs the command line, and sends it SIGKILL just before its Nth step that could leave a trace."""

import itertools
import os
import subprocess
import sys
from contextlib import contextmanager

from tests.support.preload import preload
from tests.support.systems import KILLED


@contextmanager
def dying_runs(arguments, files_per_commit=100):
    """Gives a function that runs the command once, and says whether it died at that step.

    Each run is a new process. Where the system can fork, they share the cost of the imports.
    """
    command = [sys.executable, "-m", __name__, str(files_per_commit), *arguments]
    if not hasattr(os, "fork"):
        yield lambda nth: subprocess.run(command, input=b"%d\n" % nth).returncode == KILLED
        return
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:

        def run(nth):
            parent.stdin.write(b"%d\n" % nth)
            parent.stdin.flush()
            status = int(parent.stdout.readline())
            assert status in (0, KILLED), f"the command failed by itself, with status {status}"
            return status == KILLED

        yield run


def _run_until(fatal):
    from huggingface_hub import get_session

    from shardship.cli import main

    def step(_=None):
        if next(steps) == fatal:
            os.kill(os.getpid(), abs(KILLED))

    def on_event(event, arguments):
        path = str(arguments[0]) if event in ("open", "os.rename", "os.remove", "os.link") else ""
        is_checkpoint = f"{os.sep}work{os.sep}" in path
        if folder in path and not (is_checkpoint and event == "open" and arguments[1] == "r"):
            step()

    steps, folder = itertools.count(1), os.path.dirname(sys.argv[2])
    if "--repo" in sys.argv:
        get_session().event_hooks["response"].append(step)
    sys.addaudithook(on_event)
    main()


def _serve():
    from shardship.targets.hub import HubTarget

    HubTarget.files_per_commit = int(sys.argv.pop(1))
    os.fsync = lambda _: None  # only a power cut could tell
    if hasattr(os, "fork"):
        preload()
    for line in sys.stdin:
        if hasattr(os, "fork") and (child := os.fork()):
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            _run_until(int(line))
            return


if __name__ == "__main__":
    _serve()
