"""Workers that write rows and are sent SIGKILL at a chosen step. They share one import's cost.

`python -m tests.support.workers` reads JSON: rounds of lives, which run side by side.
"""

import itertools
import json
import os
import signal
import sys
import traceback

from tests.support.preload import preload

ROWS, FLUSH_EVERY = 12, 4


def live(worker, life, fatal_step, acknowledged, options):
    """A step is an operation on a file of ours, a reply from the Hub, or a `write`."""
    from huggingface_hub import get_session

    import shardship

    def step(_=None):
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_event(event, arguments):
        if event in ("open", "os.rename", "os.remove", "os.link"):
            is_checkpoint = "checkpoints" in (path := str(arguments[0]))
            if path.startswith(folder) and not (is_checkpoint and event == "open"):
                step()

    steps, folder = itertools.count(1), os.path.dirname(acknowledged)
    receipts = os.open(acknowledged, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    get_session().event_hooks["response"].append(step)
    sys.addaudithook(on_event)
    with shardship.writer(**options) as out:
        for number in range(ROWS):
            # With a key, each life goes on with the same rows. With none, it has rows of its own.
            name = f"{worker}-{0 if options['key'] else life:03}-{number:03}"
            if not (options["key"] and name in out):
                out.write({"id": name, "life": life})
                os.write(receipts, json.dumps({"id": name, "life": life}).encode() + b"\n")
                step()
                if number % FLUSH_EVERY == FLUSH_EVERY - 1:
                    out.flush()


def _start(settings):
    if child := os.fork():
        return child
    try:
        live(**settings)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    from shardship.targets import retry

    preload()
    retry._FIRST_WAIT, retry._LONGEST_YIELD = 0.01, 0.2
    os.fsync = lambda _: None  # only a power cut could tell
    for lives in json.load(sys.stdin):
        for child in list(map(_start, lives)):
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
