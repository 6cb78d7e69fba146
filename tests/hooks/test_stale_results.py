"""Unless it is `pure`, a transform gives what `--fresh` gives, and a stopped run still resumes."""

import json
import os
import sys
import tempfile
import threading

import pytest

from shardship import ConfigError, DataError
from tests.hooks.test_hooks import hook
from tests.support.layouts import stored
from tests.support.project import settle

ROWS = [{"n": n} for n in range(200)]
STOPPING = """
import os, pathlib
HERE = pathlib.Path(__file__).parent
def to_row(row, ctx):
    if row["n"] >= int(os.environ["STOP_AT"]):
        raise KeyboardInterrupt
    with open(HERE / "calls", "a") as calls:
        calls.write(".")
    return work(row, ctx)
"""
LOADED_ONCE = """
NAMES = None
def work(row, ctx):
    global NAMES
    if NAMES is None:
        NAMES = {}
    return row | {{"name": NAMES}}
"""
# How the name reaches the transform, and the file that has it.
READERS = {
    "ctx": (LOADED_ONCE.format("ctx.read('name').decode()"), "data/name"),
    "open": (LOADED_ONCE.format("open(HERE / 'name').read()"), "name"),
    "at import": (LOADED_ONCE.format("NAME") + "NAME = (HERE / 'name').read_text()", "name"),
    "package": (LOADED_ONCE.format("repr(NAME)") + "from lib.rules import NAME", "lib/rules.py"),
    "late import": (
        "import sys; sys.path.append(str(HERE / 'far'))\n"
        + LOADED_ONCE.format("repr(__import__('far_rules').NAME)"),
        "far/far_rules.py",
    ),
}
DEDUPLICATING = """
seen = set()
def work(row, ctx):
    if row["n"] % 70 in seen:
        return ctx.drop("a repeat")
    seen.add(row["n"] % 70)
    return row
"""


@pytest.fixture
def upload(project, monkeypatch):
    """Uploads, and gives the number of calls."""
    monkeypatch.setattr("sys.path", list(sys.path))
    project.write_rows(ROWS)
    project.amend(transform="hooks.py:to_row", key="n")

    def upload(stop_at=None, **options):
        (calls := project.folder / "calls").write_text("")
        settle()
        monkeypatch.setenv("STOP_AT", str(stop_at or len(ROWS)))
        if stop_at is None:
            project.upload(**options)
        else:
            with pytest.raises(KeyboardInterrupt):
                project.upload(workers=1)
        return len(calls.read_text())

    return upload


@pytest.mark.parametrize("reader", READERS)
def test_an_edit_of_what_it_loads_reaches_every_row(project, upload, reader):
    code, file = READERS[reader]
    hook(project, STOPPING + code)

    def edit(number):
        project.write(f"../{file}", f"NAME = {number}" if file.endswith(".py") else str(number))

    def names():
        return {row["name"] for row in stored(project)["train"]}

    edit(1)
    upload(stop_at=150)
    assert (upload(), names()) == (200 - 128, {"1"})
    edit(22)
    assert (upload(), names()) == (200, {"22"})
    upload(stop_at=150)
    edit(333)
    assert (upload(), names()) == (200, {"333"})


def test_a_pure_transform_sees_an_edit_of_what_it_imports(project, upload):
    hook(project, STOPPING + READERS["package"][0])
    project.write("../lib/rules.py", "NAME = 1")
    assert (upload(pure=True), upload(pure=True)) == (200, 0)
    project.write("../lib/rules.py", "NAME = 2")
    assert upload(pure=True) == 200


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_a_file_in_shared_memory_is_the_users_and_no_device(project, upload):
    with tempfile.NamedTemporaryFile("w", dir="/dev/shm", buffering=1) as file:
        hook(project, STOPPING + LOADED_ONCE.format(f"open({file.name!r}).read()"))
        upload(stop_at=150)
        file.write("edited\n")
        assert upload() == 200


def test_one_that_remembers_rows_sees_them_all_in_order(project, upload):
    hook(project, STOPPING + DEDUPLICATING)
    upload(stop_at=150)
    assert (upload(workers=4), stored(project)["train"]) == (200, ROWS[:70])
    project.write_rows([ROWS[70], ROWS[70], *ROWS])
    upload(allow_removals=True, processes=True, workers=2)
    assert stored(project)["train"] == [ROWS[70], *ROWS[1:70]]


def test_only_the_rows_that_raised_are_tried_again_but_a_refusal_ends_the_run(project, upload):
    code = "def work(row, ctx):\n    return {'n': row['n'] // (os.environ['BAD'] != str(row['n']))}"
    hook(project, STOPPING + code)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BAD", "7")
        with pytest.raises(DataError, match="1 problem"):
            upload()
        patch.setenv("BAD", "none")
        assert upload() == 1
        with pytest.raises(DataError, match="range"):
            upload(expect={"range": {"n": [0, 1]}})
        assert upload() == 200


def test_a_source_starts_each_run_with_new_variables(project):
    hook(project, "made = []\ndef rows(ctx):\n    made.append({'n': 1})\n    return made")
    project.configure(source="hooks.py:rows").upload()
    assert not project.upload().changed


def test_a_closure_is_a_transform_and_is_known_by_its_values(project, tmp_path):
    def adding(amount):
        def add(row, ctx):
            with open(log, "a") as calls:
                calls.write(".")
            return row | {"more": row["n"] + amount}

        return add

    project.write_rows(ROWS[:3])
    log = tmp_path / "calls"
    for amount, calls in ((1, 3), (1, 3), (5, 6)):
        project.upload(transform=adding(amount), pure=True, key="n")
        assert (len(log.read_text()), stored(project)["train"][0]["more"]) == (calls, amount)


def test_a_lambda_goes_to_other_processes_or_says_why_not(project):
    project.write_rows(ROWS[:2])
    project.amend(processes=True).upload(transform=lambda row, ctx: {"m": -row["n"]}, workers=2)
    assert stored(project)["train"] == [{"m": 0}, {"m": -1}]
    lock = threading.Lock()
    with pytest.raises(ConfigError, match="cannot be sent to another process"):
        project.upload(transform=lambda row, ctx: {"m": lock.locked()}, workers=2)


def test_a_batch_may_drop_rows_or_change_their_number(project):
    def halve(columns, ctx):
        return columns | {
            "size": [len(columns["n"]) if n % 2 else ctx.drop("even") for n in columns["n"]]
        }

    project.write_rows(ROWS[:6])
    report = project.upload(transform=halve, batch_size=4)
    assert [tuple(row.values()) for row in stored(project)["train"]] == [(1, 4), (3, 4), (5, 2)]
    assert [each.line for each in report.notices if each.kind == "dropped"] == [1, 3, 5]
    report = project.diff(transform=lambda columns, ctx: {"n": columns["n"] * 2}, batch_size=4)
    assert (report.rows.total, report.rows.skipped) == (12, 0)


@pytest.mark.parametrize(
    "result", [[1], {"a": 1}, {"a": "ab"}, {"a": {1}}, {"a": [1], "b": [1, 2]}, {}]
)
def test_a_batch_of_another_shape_is_a_problem(project, result):
    project.write("rows.jsonl", json.dumps({"n": 1}))
    with pytest.raises(DataError) as raised:
        project.upload(transform=lambda columns, ctx: result, batch_size=2)
    assert "a dict of lists that have one length" in raised.value.report.problems[0].message
