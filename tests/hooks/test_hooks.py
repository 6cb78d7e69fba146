import json
import os
import textwrap

import numpy as np
import pytest

from shardship import ConfigError, DataError
from tests.support.project import settle
from tests.support.systems import KILLED, needs

CAPTIONING = """
    from helper import SUFFIX

    def to_row(row, ctx):
        with open(__file__ + ".calls", "a") as calls:
            calls.write(row["id"] + " ")
        path = ctx.find(f"better/{row['id']}.txt", f"text/{row['id']}.txt")
        return row | {"caption": ctx.read(path).decode() + SUFFIX}
"""


def hook(project, code, name="hooks.py"):
    (project.folder / name).write_text(textwrap.dedent(code))


def test_a_pure_transform_runs_again_only_for_what_changed(project):
    def calls(**options):
        (log := project.folder / "hooks.py.calls").write_text("")
        settle()
        project.upload(**options)
        return sorted(log.read_text().split())

    for name in "abc":
        project.write(f"text/{name}.txt", name)
    project.write_rows([{"id": name} for name in "abc"])
    project.amend(transform="hooks.py:to_row", key="id", pure=True)
    hook(project, CAPTIONING)
    hook(project, "SUFFIX = '!'", "helper.py")
    assert calls() == ["a", "b", "c"]
    assert calls() == []
    project.write("text/a.txt", "a")  # new times, the same bytes
    assert calls() == []
    project.write("text/a.txt", "A")
    assert calls() == ["a"]
    project.write("better/b.txt", "B")  # a miss that it had recorded
    assert calls() == ["b"]
    project.write_rows([{"id": "c", "n": 1}, {"id": "a"}, {"id": "b"}])
    assert calls() == ["c"]
    hook(project, "SUFFIX = '?'", "helper.py")
    assert calls() == ["a", "b", "c"]
    assert calls(fresh=True) == ["a", "b", "c"]
    assert [row["caption"] for row in project.rows()] == ["c?", "A?", "B?"]


def test_transforms_finished_before_a_kill_are_kept(project):
    project.write_rows({"n": n} for n in range(1000))
    code = """
        import contextvars, os, pathlib, time
        from shardship.work.checkpoints import Journal
        def to_row(row, ctx):
            if row["n"] == 900 and os.environ.get("DIE"):
                # Another thread records the finished tasks, so wait for it to catch up.
                path = pathlib.Path(os.environ["DIE"], "checkpoints/unfinished/subsets/default")
                for _ in range(3000):
                    # Outside the hook's context, or the journal would count as one of its inputs.
                    if len(contextvars.Context().run(list, Journal(path, None).read())) == 896:
                        break
                    time.sleep(0.01)
                os.kill(os.getpid(), 1 if os.name == "nt" else 9)
            with open(__file__ + ".calls", "a") as calls:
                calls.write(".")
            return row
    """
    hook(project, code)
    project.amend(transform="hooks.py:to_row")
    env = os.environ | {"DIE": str(project.work / "shardship-work")}
    assert project.cli("upload", "--workers", 1, env=env).returncode == KILLED
    (log := project.folder / "hooks.py.calls").write_text("")
    assert project.upload().rows.total == 1000
    assert len(log.read_text()) == 1000 - 896


def test_all_that_a_transform_does_with_a_row_is_reported_at_its_line(project):
    code = """
        def to_row(row, ctx):
            match row["n"]:
                case 1: return ctx.drop("a duplicate")
                case 2: ctx.notice("odd", "n")
                case 3: ctx.problem("wrong", "n")
                case 4: return row["absent"]
                case 5: return None
                case 6: ctx.read("../shardship.yaml")
                case 7: return {"n": object()}
            return row
    """
    hook(project, code)
    project.write_rows({"n": n} for n in range(1, 9))
    with pytest.raises(DataError, match="5 problems"):
        project.amend(transform="hooks.py:to_row").upload()
    report = project.upload(on_error="skip")
    assert [(each.line, each.kind) for each in report.notices] == [
        (1, "dropped"),
        (2, "hook_notice"),
    ]
    kinds = ["hook_problem", "hook_failed", "hook_result", "outside_root", "hook_result"]
    assert [(each.line, each.kind) for each in report.problems] == list(enumerate(kinds, 3))
    assert 'hooks.py:7: case 4: return row["absent"]' in report.problems[1].message
    assert (project.rows(), report.rows.skipped) == ([{"n": 2}, {"n": 3}, {"n": 8}], 5)


def test_what_a_hook_says_need_not_be_valid_text(project):
    def to_row(row, ctx):
        name = "caf\udce9.png"  # as `os.listdir` gives a Latin-1 name
        ctx.notice(name, field=row["n"])
        if row["n"] == 2:
            raise ValueError(name)
        return ctx.drop(name) if row["n"] == 1 else row

    project.write_rows({"n": n} for n in (1, 2, 3))
    report = project.upload(transform=to_row, on_error="skip")
    said = [str(each) for each in (*report.notices, *report.problems)]
    assert [r"caf\udce9.png" in each for each in said] == [True] * 5


def test_a_time_in_nanoseconds_does_not_become_a_bare_number(project):
    times = np.array(["2024-01-02T03:04:05", "NaT"], "M8[ns]")
    row = {"all": times, "one": times[0], "fine": times[0] + np.timedelta64(1, "ns")}
    project.write_rows([{"n": 1}])
    project.upload(transform=lambda _, ctx: row)
    text = "2024-01-02T03:04:05"
    assert project.rows() == [{"all": [text, None], "one": text, "fine": f"{text}.000000001"}]


def test_a_source_hook_keeps_the_lines_of_the_manifests_that_it_reads(project):
    code = """
        import datetime, pathlib
        def rows(ctx):
            for row in ctx.manifest("lists/a.csv"):
                yield {"file": pathlib.Path("files", row["name"]), "day": datetime.date(2024, 1, 2)}
    """
    hook(project, code)
    project.write("lists/a.csv", "name\nhere\ngone\n")
    project.write("files/here", "text")
    report = project.configure(source="hooks.py:rows", assets={"file": "text"}).upload(
        on_error="skip"
    )
    assert [(each.manifest, each.line) for each in report.problems] == [("lists/a.csv", 3)]
    assert project.rows() == [{"file": "text", "day": "2024-01-02"}]


def test_a_source_that_fails_stops_the_release_whatever_on_error_says(project):
    hook(project, "def rows(ctx):\n    yield {'n': 1}\n    raise OSError('unplugged')")
    with pytest.raises(DataError, match=r"OSError: unplugged\n  hooks.py:3"):
        project.configure(source="hooks.py:rows").upload(on_error="skip")


@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [
        ("hook.py:to_row", "", "Did you mean 'hooks.py'"),
        ("hooks.py:to_rwo", "def to_row(): ...", "Did you mean 'to_row'"),
        ("hooks.py:to_row", "import absent", "does not load.*absent"),
        ("hooks.py:to_row", "def to_row(:", "does not load.*line 1"),
    ],
)
def test_a_hook_that_cannot_be_loaded_is_a_config_error(project, name, code, expected):
    hook(project, code)
    project.write_rows([{"n": 1}])
    with pytest.raises(ConfigError, match=expected):
        project.amend(transform=name).upload()


@needs("posix")
def test_a_result_that_rests_on_a_caught_error_is_not_reused(project):
    code = """
        def to_row(row, ctx):
            try:
                return {"found": bool(ctx.find("t.txt"))}
            except Exception:
                return {"found": False}
    """
    hook(project, code)
    project.write_rows([{"n": 1}])
    (link := project.root / "t.txt").symlink_to("t.txt")
    project.amend(transform="hooks.py:to_row", pure=True).upload()
    link.unlink()
    link.write_text("")
    project.upload(allow_removals=True)
    assert project.rows() == [{"found": True}]


def test_a_hook_can_spoil_neither_the_json_nor_the_status(project):
    hook(project, "def to_row(row, ctx):\n    print('hi')\n    raise SystemExit(0)")
    project.write_rows([{"n": 1}])
    result = project.amend(transform="hooks.py:to_row").cli("upload", "--json")
    assert result.returncode == 2
    assert "hi\n" in result.stderr
    assert json.loads(result.stdout)["problems"][0]["kind"] == "hook_failed"


def test_a_row_counts_as_resolved_only_once_its_transform_has_run(project):
    code = """
        import time
        def to_row(row, ctx):
            time.sleep(0.05)
            print("transformed")
            return row if row["n"] else ctx.drop("zero")
    """
    hook(project, code)
    project.write("rows.csv", "n,tags\n0,[]\n1,[]\n2,[oops\n")
    project.amend(manifest="rows.csv", transform="hooks.py:to_row", columns={"tags": ["string"]})
    lines = project.cli("upload", "--until", "resolve", "--on-error", "skip").stderr.splitlines()
    assert lines[1:3] == ["transformed", "transformed"]
    assert lines[3].startswith("resolve: 3 rows in")


def test_copies_of_a_hook_in_two_folders_are_two_modules(new_project):
    for project in (new_project(), new_project()):
        hook(project, "def rows(ctx):\n    yield {'file': __file__}")
        project.configure(source="hooks.py:rows").upload()
        assert project.rows() == [{"file": str(project.folder / "hooks.py")}]
