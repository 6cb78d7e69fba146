import json
import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest

import shardship
from shardship.cli import main
from tests.support.project import CHECKOUT, run
from tests.support.systems import needs


def imported(*arguments):
    result = run([sys.executable, "-X", "importtime", *arguments])
    assert result.returncode == 0, result.stderr
    return set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))


def test_help_and_an_unchanged_run_import_nothing_heavy(on_lfs):
    on_lfs.gallery()
    on_lfs.upload()
    for arguments in (["-m", "shardship", "--help"], on_lfs.command("upload")[1:]):
        modules = imported(*arguments)
        assert "click" in modules
        assert not modules & {"pyarrow", "pandas", "datasets", "numpy"}


def test_json_is_one_object_with_the_promised_fields(project):
    rows = project.gallery()
    report = json.loads(project.cli("upload", "--json").stdout)
    assert report["rows"] == {"total": 12, "added": 12, "changed": 0, "removed": 0, "skipped": 0}
    assert list(report["shards"]) == ["total", "built", "uploaded", "removed", "copied"]
    assert report["changed"] is True
    assert report["commit"] is None
    assert "changes" not in report
    project.write_rows([rows[0] | {"note": "x"}, *rows[1:]])
    result = project.cli("upload", "--dry-run", "--exit-code", "--json")
    change = {
        "subset": "default",
        "split": "train",
        "key": "k0",
        "change": "changed",
        "columns": ["note"],
    }
    assert (result.returncode, json.loads(result.stdout)["changes"]) == (1, [change])
    assert "~ k0  (note)" in result.stderr


def test_bad_data_gives_status_2_its_place_and_no_traceback(project):
    project.write_rows([{"image": "gone\x1b[2J.png"}])
    result = project.amend(assets={"image": "image"}).cli("upload", "--json")
    [problem] = json.loads(result.stdout)["problems"]
    assert (problem["manifest"], problem["line"], problem["field"]) == ("rows.jsonl", 1, "image")
    assert result.returncode == 2
    assert "rows.jsonl:1: image: no file at" in result.stderr
    assert not re.search("Traceback|\x1b", result.stderr)


def test_the_summary_has_lines_to_paste(on_lfs):
    rows = on_lfs.gallery(name="pets")
    previous = on_lfs.upload().commit
    on_lfs.write_rows(rows[1:])
    result = on_lfs.cli("upload")
    assert f'load_dataset("{on_lfs.repo}", "pets")' in result.stdout
    assert f"--repo {on_lfs.repo} --to {previous}" in result.stdout
    finished = re.findall(r"^(\w+): .* in [\d.]+ s$", result.stderr, re.MULTILINE)
    assert finished == ["scan", "resolve", "build", "push"]
    assert all(line.split(":")[0] in finished for line in result.stderr.splitlines())


@needs("posix")
def test_a_terminal_gets_a_bar_for_each_stage(project):
    import pty
    import termios

    project.gallery()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    process = subprocess.Popen(project.command("upload"), stderr=theirs, stdout=subprocess.DEVNULL)
    os.close(theirs)
    drawn = b""
    with suppress(OSError):  # how a terminal says that the other side is gone
        while more := os.read(ours, 4096):
            drawn += more
    screen = drawn.decode()
    assert process.wait() == 0
    assert all(
        re.search(rf"{stage} *: 100%.*<", screen) for stage in ("scan", "resolve", "build", "push")
    )


def test_status_follows_the_stages_and_clean_frees_only_ours(project):
    def status():
        return json.loads(project.cli("status", "--json").stdout)["subsets"][0]

    project.gallery(3, shard_size=1)
    project.upload(until="scan")
    assert status() == {
        "name": "default",
        "scanned": 3,
        "resolved": None,
        "problems": 0,
        "shards": None,
    }
    project.upload(until="build")
    assert status()["shards"] == {"published": 0, "sent": 0, "built": 3, "left": 0}
    project.upload()
    assert "3 of 3 in" in project.cli("status").stdout
    (project.work / "mine.txt").write_text("mine")
    assert project.cli("clean").returncode == 0
    assert os.listdir(project.work) == ["mine.txt"]


def test_the_public_api_is_what_was_promised():
    errors = [
        "ConfigError",
        "DataError",
        "RemovalError",
        "ShardshipError",
        "TargetError",
        "TransientError",
    ]
    others = ["Context", "Dropped", "Report", "Row", "Writer", "writer", *main.commands]
    assert sorted(shardship.__all__) == sorted(errors + others)
    assert [getattr(shardship, name).exit_code for name in errors] == [2, 2, 2, 2, 3, 75]


@pytest.mark.parametrize("name", main.commands)
def test_every_command_and_flag_is_in_the_manual(name):
    manual, command = (CHECKOUT / "docs" / "commands.md").read_text(), main.commands[name]
    assert f"shardship {name}" in manual
    assert [
        flag
        for each in command.params
        for flag in each.opts
        if flag[0] == "-" and flag not in manual
    ] == []


def test_the_package_knows_nothing_of_gdb():
    sources = list((CHECKOUT / "pipeline").rglob("*.py"))
    assert sources
    assert [path for path in sources if b"gdb" in path.read_bytes().lower()] == []


@needs("linux")
@pytest.mark.parametrize(
    ("redirection", "status"),
    [("| true", 0), (">&-", 0), ("2>&-", 0), (">/dev/full", 75)],
)
def test_a_closed_or_full_stream_is_not_taken_for_a_difference(project, redirection, status):
    project.gallery(1)
    script = f'set -o pipefail; "$@" {redirection}'
    result = run(["bash", "-c", script, "-", *project.command("upload")])
    assert result.returncode == status
    assert "Error" not in result.stderr
    assert len(project.rows()) == 1


UNHEEDING = {
    "another thread gets it": """
        def later():
            time.sleep(0.2)
            signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        threading.Thread(target=later).start()
        threading.Event().wait(60)
    """,
    "a hook swallows it": """
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        time.sleep(60)
    """,
}


def with_source(project, body):
    imports = "import contextlib, os, signal, threading, time"
    code = f"{imports}\ndef rows(ctx):{body}\n        yield {{'n': 1}}"
    (project.folder / "hooks.py").write_text(code)
    return project.configure(source="hooks.py:rows")


@needs("posix")
@pytest.mark.parametrize("how", UNHEEDING)
def test_a_signal_stops_the_run_even_if_the_main_thread_misses_it(project, how):
    command = with_source(project, UNHEEDING[how]).command("upload", "--json")
    result = subprocess.run(command, capture_output=True, text=True, timeout=40)
    assert result.returncode == 130
    assert json.loads(result.stdout)["error"].startswith("Interrupted")


@needs("posix")
def test_a_signal_to_a_hooks_fork_does_not_stop_the_run(project):
    body = """
        if not os.fork():
            try:
                signal.raise_signal(signal.SIGTERM)
            finally:
                os._exit(0)
        time.sleep(3)
    """
    assert with_source(project, body).cli("upload").returncode == 0
