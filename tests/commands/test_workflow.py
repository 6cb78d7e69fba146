"""What `init --workflow` writes, run in a repository that holds nothing else but data."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import shardship
from tests.support.project import CHECKOUT, run
from tests.support.systems import needs
from tests.support.workflows import evaluate, run_job

pytestmark = needs("posix")

FOLDER = "it's $(here)"
ROWS = [{"id": "a", "text": "one"}, {"id": "b", "text": "two"}]


@pytest.fixture
def workflow(on_lfs):
    run(["git", "init", "-q", on_lfs.root], check=True)
    on_lfs.write_rows(ROWS, f"{FOLDER}/rows.jsonl")
    found = shardship.init(on_lfs.root / FOLDER, workflow=True)
    path = on_lfs.root / ".github/workflows/shardship-it-s-here.yml"
    assert found["workflow"] == str(path)
    return path


@pytest.fixture
def runner(on_lfs):
    """A runner's environment, in which pip only notes what it was asked to install."""
    (home := on_lfs.folder / "home").mkdir()
    programs = {
        "python": 'echo "$@" > ~/asked',
        "shardship": f'"{sys.executable}" -m shardship "$@"',
    }
    for name, line in programs.items():
        (home / name).write_text(f"#!/bin/sh\n{line}")
        (home / name).chmod(0o755)
    return {"HOME": str(home), "PATH": f"{home}:{os.environ['PATH']}", "PYTHONPATH": str(CHECKOUT)}


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_passes(on_lfs, workflow):
    result = run(["actionlint", workflow], cwd=on_lfs.root)
    assert (result.returncode, result.stdout) == (0, "")


def test_it_publishes_and_tags_then_rests_then_refuses_a_bad_row(on_lfs, hub, workflow, runner):
    def job(name="release"):
        result, summary = run_job(workflow, name, on_lfs.root, context, runner)
        return result.returncode, result.stderr + summary

    context = {"secrets.HF_TOKEN": os.environ["HF_TOKEN"]}
    assert "Set the variable SHARDSHIP_PACKAGE" in job()[1]
    context["vars.SHARDSHIP_PACKAGE"] = "a b.whl"
    assert "Set the variable SHARDSHIP_REPO" in job()[1]
    assert (on_lfs.folder / "home/asked").read_text() == "-m pip install a b.whl\n"
    with (on_lfs.root / FOLDER / "shardship.yaml").open("a") as config:
        config.write(f"repo: '{on_lfs.repo}' # ours\n")

    status, said = job()
    assert status == 0
    assert "### Released" in said
    assert on_lfs.rows() == ROWS
    [_, tag] = refs = on_lfs.refs()
    assert tag.startswith("refs/tags/release-20")

    status, said = job()
    assert status == 0
    assert "### No changes" in said

    on_lfs.write_rows([*ROWS, {"id": "c", "text": "three"}], f"{FOLDER}/rows.jsonl")
    context["secrets.HF_READ_TOKEN"] = context["secrets.HF_TOKEN"]
    status, said = job("diff")
    assert status == 0
    assert "      + c\n" in said
    assert "three" in (on_lfs.folder / "home/diff.html").read_text()

    on_lfs.write_rows([*ROWS, ROWS[0]], f"{FOLDER}/rows.jsonl")
    status, said = job()
    assert status == 2
    assert "### Refused" in said
    assert "      rows.jsonl:3: id" in said
    assert (on_lfs.refs(), on_lfs.rows()) == (refs, ROWS)


def test_a_pull_request_gets_nothing_that_writes(workflow):
    parsed = yaml.safe_load(workflow.read_text())
    shared = json.dumps([parsed["env"], parsed["permissions"], parsed["jobs"]["diff"]])
    assert [word for word in ("secrets.HF_TOKEN", "write", "cache") if word in shared] == []
    assert parsed["jobs"]["release"]["if"] == "github.event_name != 'pull_request'"


def test_a_public_repository_keeps_no_rows_unless_it_is_told_to(workflow):
    for path in (workflow, CHECKOUT / ".github/workflows/release.yml"):
        parsed = yaml.safe_load(path.read_text())
        steps = [step for job in parsed["jobs"].values() for step in job["steps"]]
        keeping = [each for each in steps if re.search("cache|artifact", each.get("uses", ""))]
        assert {each["if"].removeprefix("always() && ") for each in keeping} == {
            "env.KEEP_ROWS == 'yes'"
        }
        contexts = (
            {},
            {"github.event.repository.private": True},
            {"vars.SHARDSHIP_KEEP_ROWS": "yes"},
        )
        assert [evaluate(parsed["env"]["KEEP_ROWS"], each) for each in contexts] == [
            "",
            "yes",
            "yes",
        ]


def test_a_config_is_kept_and_a_workflow_is_never_overwritten(project, monkeypatch):
    origin = {"url": "https://example.org/shardship.git", "vcs_info": {"commit_id": "abc123"}}
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: installed)
    before = project.config.read_text()
    shardship.init(project.folder, workflow=True)
    written = (project.folder / ".github/workflows/shardship.yml").read_text()
    assert "|| 'git+https://example.org/shardship.git@abc123' }}" in written
    assert project.config.read_text() == before
    with pytest.raises(shardship.ConfigError, match="exists already"):
        shardship.init(project.folder, workflow=True)


def test_an_archives_workflow_names_the_config_beside_it(project):
    project.write_rows(ROWS)
    archive = shutil.make_archive(project.folder / "repo" / "pets", "zip", project.root)
    written = Path(shardship.init(archive, workflow=True)["workflow"])
    assert written == project.folder / "repo/.github/workflows/shardship-pets.yml"
    assert yaml.safe_load(written.read_text())["env"]["CONFIG"] == "./pets.yaml"
