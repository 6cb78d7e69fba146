"""A command's status says what the run did, whatever became of its output."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import shardship
from shardship.cli.streams import inert
from tests.support.project import run
from tests.support.systems import needs


@needs("linux")
@pytest.mark.parametrize(
    ("arguments", "redirection", "status"),
    [
        (["upload"], "2>&1 | true", 0),
        (["upload"], "2>/dev/full", 0),
        (["diff", "--no-such-flag"], "2>/dev/full", 2),
    ],
)
def test_a_broken_stderr_does_not_change_the_result(project, arguments, redirection, status):
    (project.folder / "hooks.py").write_text("def rows(ctx):\n    print('hi')\n    yield {'n': 1}")
    command = project.configure(source="hooks.py:rows").command(*arguments)
    result = run(["bash", "-c", f'set -o pipefail; "$@" {redirection}', "-", *command])
    assert result.returncode == status
    assert len(project.shards()) == (status == 0)


def test_an_unexpected_error_is_status_70_with_the_report_and_a_traceback(project, tmp_path):
    project.gallery(2)
    program = (
        "import shardship.cli, shardship.run.sources as sources;"
        "sources.resolve = lambda *_: 1 / 0; shardship.cli.main()"
    )
    python, _, _, *arguments = project.command("diff", "--exit-code", "--json")
    result = run([python, "-c", program, *arguments], env=os.environ | {"TMPDIR": str(tmp_path)})
    report = json.loads(result.stdout)
    assert (result.returncode, report["rows"]["total"]) == (70, 2)
    assert "ZeroDivisionError" in report["error"]
    assert "Traceback" not in result.stderr
    assert "in <lambda>" in Path(re.search("traceback is in (.*)", result.stderr)[1]).read_text()


def test_a_columns_name_stays_text_in_messages_and_in_the_card(project):
    names = ["a\n::error::X", "b\u202e", "c\u2066"]
    project.write_rows([dict.fromkeys(names, 1), dict.fromkeys(names, "one")])
    refused = project.cli("upload")
    assert refused.returncode == 2
    assert r"a\n::error::X" in refused.stderr
    project.write_rows([dict.fromkeys(names, 1)])
    project.upload()
    body = project.card().partition("\n---\n")[2]
    assert not re.search("\n::|\u202e|\u2066|&#(10|8238|8294);", refused.stderr + body)


@pytest.mark.parametrize("text", ["::error::X", "  ::error::X", "a\n::error::X", "a ##[error]X"])
def test_no_line_is_a_command_to_a_ci_runner(text):
    assert not re.search(r"^\s*::|##\[", inert(text), re.MULTILINE)
    assert inert(text).endswith("X")


def test_the_page_can_go_to_stdout(project):
    project.gallery(1)
    result = project.cli("diff", "--html", "/dev/stdout", "--exit-code")
    assert re.fullmatch(r"<!doctype html>.*</html>\s*", result.stdout, re.DOTALL)
    assert result.returncode == 1
    assert "1 added" in result.stderr


def test_an_error_before_the_scan_has_a_report(project):
    with pytest.raises(shardship.ConfigError) as caught:
        project.amend(split="dev-clean").upload()
    assert caught.value.report.problems == []


def test_python_draws_bars_only_when_asked(project, capfd):
    project.gallery(1)
    project.diff()
    assert capfd.readouterr() == ("", "")
    project.upload(progress=True)
    assert re.search("push *: 100%", capfd.readouterr().err)
    assert shardship.status(project.config, **project.places)["subsets"][0]["resolved"] == 1
    assert shardship.clean(project.config, **project.places)["bytes"] > 0


def test_python_leaves_the_environment_as_it_was(new_project):
    project = new_project("xet")
    project.gallery(1)
    before = dict(os.environ)
    project.upload()
    assert dict(os.environ) == before
    assert "HF_XET_CLIENT_READ_TIMEOUT" not in before  # nor did an earlier call leave it


@needs("posix")
def test_a_path_that_is_too_long_is_named(project):
    project.gallery(1)
    for options in (
        {"out": "a" * 300},
        {"out": "a/" * 2500},
        {"html": project.folder / ("a" * 300)},
    ):
        with pytest.raises(shardship.ConfigError, match=r"aaaaa|a/a/a/"):
            project.diff(**options)


@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs setpriv, or root could write")
@pytest.mark.parametrize("verb", ["upload", "status"])
def test_a_read_only_work_folder_is_named(project, verb):
    project.gallery(1)
    project.upload(until="scan")
    run(["chmod", "-R", "a-w", project.work], check=True)
    as_a_user = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    result = run([*as_a_user, *project.command(verb)])
    assert result.returncode == 2
    assert f"Cannot write to {project.work}" in result.stderr
