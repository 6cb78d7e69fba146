"""`processes: true`: the transform in worker processes."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from shardship import DataError, TransientError
from tests.hooks.test_hooks import hook
from tests.support.project import run
from tests.support.systems import KILLED, WINDOWS

ROWS = [{"n": n} for n in range(200)]


def in_processes(project, code):
    hook(project, code)
    project.write_rows(ROWS)
    project.options["workers"] = 2
    return project.amend(transform="hooks.py:to_row", processes=True)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_bytes_are_those_of_one_thread(project):
    project.gallery(150, transform="hooks.py:to_row", processes=True, shard_size="40kB")
    hook(project, "def to_row(row, ctx):\n    return row | {'size': len(ctx.read(row['image']))}")
    project.upload(workers=3)
    assert project.rows()[149]["size"] == (project.root / "img/149.png").stat().st_size
    assert project.is_as_from_scratch()


def test_workers_do_the_work_and_are_gone_afterwards(project):
    in_processes(project, "import os\ndef to_row(row, ctx):\n    return {'pid': os.getpid()}")
    project.amend(pure=True).upload()
    workers = {row["pid"] for row in project.rows()}
    assert len(workers) <= 2 and os.getpid() not in workers
    assert not any(map(is_running, workers))
    assert not project.amend(processes=False).upload().changed  # the results are reused
    project.amend(processes=True).upload(workers=1, fresh=True, allow_removals=True)
    assert {row["pid"] for row in project.rows()} == {os.getpid()}


def test_a_script_with_no_main_guard_runs_once(project):
    in_processes(project, "def to_row(row, ctx):\n    return row")
    options = {key: str(value) for key, value in project.places.items()} | {"workers": 2}
    call = f"shardship.upload({str(project.config)!r}, **{options})"
    (script := project.folder / "release.py").write_text(
        f"import shardship\nprint('start')\nprint({call}.rows.total)"
    )
    assert run([sys.executable, script]).stdout == "start\n200\n"


def test_a_failing_row_shows_its_place_and_the_line_of_the_hook(project):
    in_processes(project, "def to_row(row, ctx):\n    return {'x': 1 / (row['n'] - 99)}")
    with pytest.raises(DataError) as caught:
        project.upload()
    [problem] = caught.value.report.problems
    assert problem.line == 100
    assert "hooks.py:2" in problem.message


def test_a_hook_may_set_a_signal_handler_and_raise_an_error_of_its_own(project):
    code = """
        import signal, shardship
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        def to_row(row, ctx):
            class Busy(shardship.TransientError):
                pass
            raise Busy("the catalogue is busy")
    """
    with pytest.raises(TransientError, match="the catalogue is busy"):
        in_processes(project, code).upload()


def test_a_worker_that_dies_is_a_passing_failure_and_finished_rows_are_kept(project):
    code = """
        import os
        def to_row(row, ctx):
            is_first_run = os.path.exists(__file__ + ".first")
            if is_first_run and row["n"] == 199:
                os.kill(os.getpid(), 9)
            return row | {"kept": is_first_run}
    """
    in_processes(project, code)
    (marker := project.folder / "hooks.py.first").touch()
    with pytest.raises(TransientError, match=r"transform ended( with SIGKILL|\.)"):
        project.upload()
    marker.unlink()
    project.upload()
    assert [row["kept"] for row in project.rows()] == [True] * 192 + [False] * 8


@pytest.mark.parametrize("name", ["SIGKILL"] if WINDOWS else ["SIGINT", "SIGTERM", "SIGKILL"])
def test_no_busy_worker_nor_its_program_outlives_the_parent(project, name):
    code = """
        import os, subprocess, sys
        def to_row(row, ctx):
            program = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(100)"])
            for pid in (os.getpid(), program.pid):
                open(f"{__file__}.{pid}", "w").close()
            program.wait()
    """
    command = in_processes(project, code).command("upload")
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    eventually(lambda: len(list(project.folder.glob("hooks.py.*"))) == 4)
    if WINDOWS:
        process.kill()
    else:
        os.killpg(process.pid, getattr(signal, name))  # to the group, as a terminal sends Ctrl-C
    assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == (KILLED if name == "SIGKILL" else 130)
    workers = [int(path.suffix[1:]) for path in project.folder.glob("hooks.py.*")]
    eventually(lambda: not any(map(is_running, workers)))


@pytest.mark.parametrize("processes", [False, True])
def test_what_a_hook_or_its_programs_print_stays_out_of_the_json(project, processes):
    code = """
        import os
        def to_row(row, ctx):
            if row["n"] == 0:
                print("from Python")
                os.system("echo from a program")
            return row
    """
    in_processes(project, code).amend(processes=processes)
    result = project.cli("upload", "--json", env=os.environ | {"PYTHONUNBUFFERED": ""})
    assert json.loads(result.stdout)["rows"]["total"] == 200
    assert {"from Python", "from a program"} <= set(result.stderr.splitlines())
