"""Who can see a release, and which token makes it."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from huggingface_hub import HfApi

import shardship
from shardship import ConfigError, TargetError, TransientError
from tests.support.project import run


@pytest.fixture
def rows(on_lfs):
    on_lfs.write_rows([{"id": 1}])
    return on_lfs


def settings(project):
    repo = project.hub.state["repos"][project.repo]
    return repo["private"], repo.get("gated", False)


@pytest.mark.parametrize(
    ("stated", "expected", "word"),
    [
        ({}, (True, False), "private"),
        ({"private": False}, (False, False), "public"),
        ({"private": False, "gated": "manual"}, (False, "manual"), "gated"),
        ({"gated": "auto"}, (True, "auto"), "private"),
    ],
)
def test_a_new_repo_is_as_stated_and_each_release_says_so(rows, stated, expected, word):
    assert (rows.upload(**stated).visibility, settings(rows)) == (word, expected)
    assert rows.upload(**stated).visibility == rows.upload().visibility == word


def test_the_command_line_says_who_can_see_it(rows):
    assert "Visible to: everyone" in rows.cli("upload", "--public").stdout


def test_no_row_is_public_before_the_gate_is_up_and_a_rerun_finishes(rows, hub):
    rows.amend(private=False, gated="auto")
    hub.fail("PUT", "/settings", 503, times=999)
    with pytest.raises(TransientError):
        rows.upload(retry_for=0.05)
    assert not rows.published()
    hub.faults.clear()
    assert (rows.upload().visibility, settings(rows)) == ("gated", (False, "auto"))


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"private": False}, {"private": True}),
        ({}, {"private": False}),
        ({"private": False}, {"gated": "auto"}),
        ({"gated": "auto"}, {"gated": "manual"}),
    ],
)
def test_a_repo_that_contradicts_the_config_stops_the_run_until_the_advice_is_taken(
    rows, hub, first, then
):
    rows.upload(**first)
    rows.write_rows([{"id": 1}, {"id": 2}])
    hub.stats.clear()
    for command in (rows.diff, rows.upload):
        with pytest.raises(ConfigError, match="hf repos settings") as caught:
            command(**then)
    assert not hub.stats["uploaded_bytes"]
    _, *advice = shlex.split(re.search("`(hf .*?)`", str(caught.value))[1])
    assert run([Path(sys.executable).with_name("hf"), *advice]).returncode == 0
    assert rows.upload(**then).rows.added == 1


def test_a_public_repo_that_a_rival_makes_meanwhile_gets_no_private_rows(rows, hub):
    def rival(request):
        if request.path == "/api/repos/create":
            hub.on_request = None
            HfApi().create_repo(rows.repo, repo_type="dataset", private=False)

    hub.on_request = rival
    with pytest.raises(ConfigError, match="is public"):
        rows.upload(private=True)
    assert not rows.published()


def test_a_token_keyword_serves_every_function(on_hub, project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_invalid")
    given = {"repo": on_hub.repo, "work": on_hub.work, "token": "hf_given_by_hand"}
    first = shardship.upload([{"id": 1}], key="id", **given)
    assert shardship.diff([{"id": 1}, {"id": 2}], key="id", **given).rows.added == 1
    assert shardship.release([{"id": 1}, {"id": 2}], key="id", **given).tag
    with shardship.writer(**given) as out:
        out.write({"id": 3})
    assert len(shardship.log(**given)["releases"]) == 3
    assert shardship.revert(to=first.commit, allow_removals=True, **given).rows.total == 1
    assert not shardship.verify(deep=True, **given).problems
    assert shardship.pull(on_hub.repo, on_hub.folder / "pulled", token=given["token"]).config
    root = {"root": f"hf://datasets/{on_hub.repo}", "manifest": "**/*.parquet"}
    assert project.upload(**root, token=given["token"]).rows.total == 1
    stored = (path for path in on_hub.folder.rglob("*") if path.is_file())
    assert not any(b"hf_given_by_hand" in path.read_bytes() for path in stored)
    with pytest.raises(TargetError, match="401"):
        shardship.verify(repo=on_hub.repo)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"token": ""}, "is empty"),
        ({"token": "hf_a", "scheduler": "tcp://127.0.0.1:1"}, "HF_TOKEN"),
    ],
)
def test_a_token_that_cannot_serve_is_refused(rows, options, words):
    with pytest.raises(ConfigError, match=words):
        rows.upload(**options)


@pytest.mark.parametrize("exists", [False, True])
def test_with_no_token_a_diff_shows_every_row_as_added(rows, monkeypatch, exists):
    if exists:
        rows.upload()
    monkeypatch.delenv("HF_TOKEN")
    report = rows.diff(private=True)
    assert report.rows.added == 1
    assert "private or missing" in str(report.notices[0])
    for command in (rows.upload, rows.verify):
        with pytest.raises(TargetError, match="token"):
            command()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"GITHUB_ACTIONS": "true"}, "id-token: write"),
        ({"HF_OIDC_ID_TOKEN": "another"}, "No publisher matches"),
    ],
)
def test_a_failure_of_trusted_publishing_gives_its_cause(rows, monkeypatch, variables, words):
    rows.tamper({"LICENSE": "The repo has to exist."})
    monkeypatch.delenv("ACTIONS_ID_TOKEN_REQUEST_URL", raising=False)
    for name, value in (variables | {"HF_OIDC_RESOURCE": f"datasets/{rows.repo}"}).items():
        monkeypatch.setenv(name, value)
    for command in (rows.upload, rows.diff):
        with pytest.raises(TargetError, match=words):
            command()
    monkeypatch.setenv("HF_OIDC_ID_TOKEN", "trusted")
    assert rows.upload().rows.total == 1


@pytest.mark.parametrize(
    "path", ["/auth-check", "/tree/", "README", "/index-", "/batch", "/commit/"]
)
def test_a_proxys_page_is_named_as_the_cause(rows, hub, path):
    rows.upload()
    rows.write_rows([{"id": 1}, {"id": 2}])
    hub.fail("GET|POST", path, "page", times=99)
    with pytest.raises(TargetError, match="a web page"):
        rows.upload()
