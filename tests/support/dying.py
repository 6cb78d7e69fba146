"""Runs the command line, and sends it SIGKILL just before its Nth step that could leave a trace.

`python -m tests.support.dying N ARGUMENTS…`. With N = 0 it lives, and prints how many there were.
A last argument `--files-per-commit N` makes a small release take several commits.
"""

import atexit
import itertools
import os
import sys

from shardship.cli import main
from tests.support.systems import KILLED

STEPS = itertools.count(1)
FATAL = int(sys.argv.pop(1))
FOLDER = os.path.dirname(sys.argv[2])


def step():
    if next(STEPS) == FATAL:
        os.kill(os.getpid(), abs(KILLED))


def on_event(event, arguments):
    if event in ("open", "os.rename", "os.remove", "os.link") and FOLDER in str(arguments[0]):
        is_checkpoint_read = (
            event == "open" and arguments[1] == "r" and f"{os.sep}work{os.sep}" in str(arguments[0])
        )
        if not is_checkpoint_read:
            step()


if sys.argv[-2] == "--files-per-commit":
    from shardship.targets.hub import HubTarget

    HubTarget.files_per_commit = int(sys.argv.pop())
    sys.argv.pop()
if "--repo" in sys.argv:
    from huggingface_hub import get_session

    get_session().event_hooks["response"].append(lambda _: step())
sys.addaudithook(on_event)
atexit.register(lambda: print(next(STEPS) - 1, file=sys.stderr))
main()
