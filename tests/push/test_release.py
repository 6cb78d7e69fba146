"""Promises 1 and 2: releases are whole, and resume, whatever the Hub does."""

import os
import re
import signal
import subprocess
import threading
from itertools import pairwise

import psutil
import pytest

from shardship import ConfigError, TargetError, TransientError
from shardship.model import limits
from shardship.push import uploads
from shardship.targets.retry import Retry
from tests.support.media import picture
from tests.support.project import utc_date
from tests.support.systems import KILLED, needs

COMMIT = "/commit/"
UPLOAD = "/objects/batch|/xet-write-token/"  # the first request for each shard


def requests(hub, pattern):
    return [each for each in hub.log if re.search(pattern, each.path)]


def once_before(hub, pattern, action):
    def watch(request):
        if re.search(pattern, request.path):
            hub.on_request = None
            action()

    hub.on_request = watch


def test_a_new_repo_is_private_unless_the_config_says_otherwise(new_project, hub):
    for settings, private in (({}, True), ({"private": False}, False)):
        (project := new_project("lfs")).gallery(**settings)
        assert project.upload().commit == project.head()
        assert hub.state["repos"][project.repo]["private"] is private
    assert hub.stats["commits"] == 2


def test_killed_at_80_percent_the_rerun_reopens_only_unfinished_shards(on_hub, hub, opened):
    # Rows of one size, since the largest shards are built first.
    on_hub.write_rows(rows := on_hub.gallery(30, shard_size=1)[10:])

    def kill_when_due(request):
        if re.search(UPLOAD, request.path) and len(requests(hub, UPLOAD)) == 17:
            process.kill()

    hub.on_request = kill_when_due
    process = subprocess.Popen(on_hub.command("upload", "--max-disk", 1), stderr=subprocess.DEVNULL)
    assert process.wait(60) == KILLED
    hub.on_request = None
    report = on_hub.upload()
    assert (report.shards.built, report.shards.uploaded) == (3, 4)
    assert sorted(opened) == [row["image"] for row in rows[17:]]
    assert on_hub.is_as_from_scratch()


def test_one_work_folder_serves_two_repos(on_hub):
    rows = on_hub.gallery()
    on_hub.upload()
    on_hub.repo += "b"
    on_hub.upload()
    assert on_hub.rows() == on_hub.embedded(rows)


def test_120_shards_wait_as_the_server_asks_and_take_few_commits(on_lfs, hub):
    on_lfs.write_rows(rows := [{"n": n} for n in range(120)])
    hub.fail("POST", "/objects/batch", 429, nth=3)
    hub.fail("POST", COMMIT, 429, nth=2)
    on_lfs.amend(shard_size=1).upload()
    assert hub.stats["commits"] == 3
    refused, retried = next(p for p in pairwise(requests(hub, COMMIT)) if p[0].fault)
    assert retried.at - refused.at >= 1
    assert on_lfs.rows() == rows


@pytest.mark.parametrize("before", ["nothing", "shardship", "push_to_hub", "no card"])
def test_every_commit_of_a_large_release_loads_as_wholly_old_or_wholly_new(
    on_lfs, hub, monkeypatch, before
):
    import datasets

    def state(revision):
        try:
            return [on_lfs.rows(name, revision=revision) for name in names]
        except (FileNotFoundError, ValueError):
            return None

    old, new = ([{"n": n, "v": version} for n in range(7)] for version in (1, 2))
    names = ["default", "b"] if before in ("nothing", "shardship") else ["default"]
    on_lfs.amend(subsets=dict.fromkeys(names), shard_size=1, key="n").write_rows(old)
    if before == "shardship":
        on_lfs.upload()
    elif before != "nothing":
        datasets.Dataset.from_list(old).push_to_hub(on_lfs.repo, num_shards=7)
    if before == "no card":
        on_lfs.tamper({"README.md": None})
    monkeypatch.setattr("shardship.targets.hub.HubTarget.files_per_commit", 5)
    hub.limits.files_per_commit, heads = 5, []
    hub.on_applied = lambda request: COMMIT in request.path and heads.append(on_lfs.head())
    on_lfs.write_rows(new)
    on_lfs.upload()
    hub.on_applied = None
    states, was = list(map(state, heads)), None if before == "nothing" else [old] * len(names)
    switch = states.index([new] * len(names))
    assert switch > 0
    assert states == [was] * switch + [[new] * len(names)] * (len(states) - switch)
    assert len(on_lfs.shards()) == 7 * len(names)


def test_another_tools_shards_are_deleted_even_if_the_run_dies_after_the_switch(
    on_lfs, hub, monkeypatch
):
    import datasets

    on_lfs.write_rows(rows := [{"n": n} for n in range(7)])
    datasets.Dataset.from_list(rows).push_to_hub(on_lfs.repo, num_shards=7)
    monkeypatch.setattr("shardship.targets.hub.HubTarget.files_per_commit", 6)
    hub.fail("POST", COMMIT, 503, nth=2, times=99)
    with pytest.raises(TransientError):
        on_lfs.upload(retry_for=0)
    assert len(on_lfs.shards()) == 8
    hub.faults.clear()
    on_lfs.upload(fresh=True)
    assert len(on_lfs.shards()) == 1
    assert len(on_lfs.published()) == len(on_lfs.from_scratch().published())


@pytest.mark.parametrize("how", ["drop_reply", "error_reply"])
def test_a_commit_that_lands_unanswered_is_not_made_twice(on_hub, hub, how):
    on_hub.gallery()
    on_hub.upload()
    on_hub.write("img/0.png", picture(99))
    hub.fail("POST", COMMIT, how)
    report = on_hub.upload()
    assert (report.changed, report.commit, hub.stats["commits"]) == (True, on_hub.head(), 2)


def test_a_lasting_outage_gives_status_75_and_a_rerun_finishes(on_hub, hub):
    on_hub.gallery()
    hub.fail("PUT|POST", "/put/|/v1/shards", 504, nth=2, times=999)
    result = on_hub.cli("upload", "--retry-for", "1s")
    assert result.returncode == 75
    assert "504" in result.stderr
    assert not re.search("Traceback|<html", result.stderr)
    hub.faults.clear()
    on_hub.upload()
    assert on_hub.is_as_from_scratch()


def test_a_silent_hub_times_out(on_lfs, hub, monkeypatch):
    on_lfs.gallery(2)
    monkeypatch.setattr("shardship.targets.hub.HubTarget._timeout", 0.5)
    faults = [hub.fail(".*", path, "hang") for path in ("/revision/", "/put/", COMMIT)]
    assert on_lfs.upload().changed
    assert all(fault.seen > 1 for fault in faults)


def test_endless_412s_stop_and_show_the_status(on_lfs, hub):
    on_lfs.gallery(2)
    hub.fail("POST", COMMIT, 412, times=999)
    with pytest.raises(TargetError, match="412"):
        on_lfs.upload()
    assert len(requests(hub, COMMIT)) == 6


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("token", ["hf_readonly", "hf_invalid", ""])
def test_a_token_that_cannot_write_is_refused_before_any_work(
    on_lfs, monkeypatch, opened, token, exists
):
    on_lfs.gallery()
    if exists:
        on_lfs.tamper({"a.txt": "a"})
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(TargetError, match="HF_TOKEN") as caught:
        on_lfs.upload()
    assert (caught.value.exit_code, opened) == (3, [])


def test_a_bad_token_is_refused_before_a_transform_runs(on_lfs, monkeypatch):
    on_lfs.gallery(transform="hooks.py:mark")
    hook = "def mark(row, ctx):\n    open(ctx.root + '/called', 'w').close()\n    return row"
    (on_lfs.folder / "hooks.py").write_text(hook)
    with monkeypatch.context() as patch, pytest.raises(TargetError, match="HF_TOKEN"):
        patch.setenv("HF_TOKEN", "hf_readonly")
        on_lfs.upload()
    assert not list(on_lfs.folder.rglob("called"))
    on_lfs.upload()
    assert list(on_lfs.folder.rglob("called"))


def test_bad_card_metadata_is_refused_before_any_work(on_lfs, opened):
    on_lfs.gallery(card={"license": "do-as-you-like"})
    with pytest.raises(ConfigError, match="license"):
        on_lfs.upload()
    assert not opened


def test_a_gitignore_that_would_drop_our_files_is_an_error(on_lfs):
    on_lfs.gallery()
    on_lfs.tamper({".gitignore": "*.json"})
    with pytest.raises(TargetError, match="gitignore"):
        on_lfs.upload()
    assert list(on_lfs.published()) == [".gitignore"]


def test_shards_that_expire_before_the_commit_are_sent_again(on_hub, hub):
    rows = on_hub.gallery()
    once_before(hub, COMMIT, hub.forget_uncommitted)
    on_hub.upload()
    assert on_hub.rows() == on_hub.embedded(rows)


@pytest.mark.parametrize("upload_fails", [True, False], ids=["at the upload", "at the commit"])
def test_xet_recovers_when_its_cache_outlives_the_servers_chunks(
    new_project, tmp_path, upload_fails
):
    from tests.support.loophub import LoopHub

    (project := new_project("xet")).gallery()
    with LoopHub(tmp_path / "hub") as project.hub:
        env = os.environ | project.hub.client_env(tmp_path / "home", xet=True)
        assert project.cli("upload", env=env).returncode == 0
        del project.hub.state["repos"][project.repo]
        project.hub.forget_chunks()
        project.hub.limits.xet_refuses_lost_chunks = upload_fails
        result = project.cli("upload", env=env)
        assert result.returncode == 0, result.stderr
        refused = requests(project.hub, "/v1/shards" if upload_fails else COMMIT)
        assert any(each.status == 400 for each in refused)
        assert len(project.shards()) > 1


def test_a_long_run_stages_its_shards_and_cleans_up(on_lfs, hub, monkeypatch):
    on_lfs.gallery()
    monkeypatch.setattr(uploads, "HOLD_AFTER_SECONDS", 0)
    hub.fail("POST", "/commit/main", 503, times=99)
    with pytest.raises(TransientError):
        on_lfs.upload(retry_for=0)
    assert (len(on_lfs.refs()), on_lfs.published()) == (2, {})
    hub.faults.clear()
    hub.forget_uncommitted()
    report = on_lfs.upload()
    assert (report.shards.built, report.shards.uploaded) == (0, 0)
    assert list(on_lfs.refs()) == ["refs/heads/main"]


def test_the_hourly_commit_quota_is_a_passing_failure(on_lfs, hub):
    on_lfs.write_rows({"n": n} for n in range(110))
    hub.limits.commits_per_hour = 2
    with pytest.raises(TransientError, match=r"429.*2 per hour.*a wait of 3600 s"):
        on_lfs.amend(shard_size=1).upload()
    assert len(requests(hub, COMMIT)) == 3
    hub.limits.commits_per_hour = 4
    assert on_lfs.upload().shards.uploaded == 0


def test_a_run_paces_itself_below_the_commit_quota(on_lfs, monkeypatch):
    waits, init = [], Retry.__init__

    def spy(retry, *arguments):
        init(retry, *arguments)
        retry.stopped.wait = waits.append

    monkeypatch.setattr(Retry, "__init__", spy)
    monkeypatch.setattr(limits, "HUB_COMMITS_PER_HOUR", 2)
    monkeypatch.setattr("shardship.targets.hub.HubTarget.files_per_commit", 4)
    on_lfs.write_rows({"n": n} for n in range(4))
    on_lfs.amend(shard_size=1).upload()
    assert [round(wait, -2) for wait in waits] == [3600]


@needs("posix")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_stuck_upload_and_leaves_no_process(on_hub, hub, number):
    on_hub.gallery()
    hub.fail("PUT|POST", "/put/|/v1/shards", "hang", times=99)
    once_before(hub, "/put/|/v1/shards", (stuck := threading.Event()).set)
    process = psutil.Popen(on_hub.command("upload"), stderr=subprocess.PIPE, text=True)
    assert stuck.wait(60)
    assert not process.children(recursive=True)
    process.send_signal(number)
    assert "Run the same command again" in process.communicate(timeout=20)[1]
    assert process.returncode == 130
    hub.faults.clear()
    on_hub.upload()
    assert on_hub.is_as_from_scratch()


def test_a_pull_request_is_opened_once_and_then_updated(on_hub, hub):
    rows = on_hub.gallery()
    main = on_hub.upload().commit
    assert on_hub.upload(pr=True).pull_request is None
    on_hub.write_rows(rows[1:])
    hub.fail("POST", COMMIT, "drop_reply")
    url = on_hub.upload(pr=True, message="Drop one").pull_request
    again = on_hub.upload(pr=True, fresh=True)
    assert (again.changed, again.pull_request) == (False, url)
    on_hub.write_rows(rows[2:])
    assert hub.state["repos"][on_hub.repo]["prs"][0]["title"].startswith("Drop one")
    assert on_hub.upload(pr=True, message="Drop two").pull_request == url
    [request] = hub.state["repos"][on_hub.repo]["prs"]
    assert (request["title"].startswith("Drop two"), on_hub.head()) == (True, main)
    assert on_hub.rows(revision="refs/pr/1") == on_hub.embedded(rows[2:])


def test_a_branch_is_made_when_needed_and_main_stays(on_lfs):
    rows = on_lfs.gallery()
    main = on_lfs.upload().commit
    on_lfs.upload(revision="same")
    assert on_lfs.refs()["refs/heads/same"] == main
    on_lfs.write_rows(rows[1:])
    on_lfs.upload(revision="next/v2")
    assert (on_lfs.head(), len(on_lfs.rows(revision="next/v2"))) == (main, 11)
    assert not on_lfs.verify(revision="next/v2").problems


def test_a_tag_is_never_moved(on_lfs):
    rows = on_lfs.gallery()
    first = on_lfs.upload(tag="v1").commit
    assert not on_lfs.upload(tag="v1").changed
    on_lfs.write_rows(rows[1:])
    with pytest.raises(TargetError, match="never moves a tag"):
        on_lfs.upload(tag="v1")
    assert on_lfs.refs() == {"refs/heads/main": first, "refs/tags/v1": first}
    on_lfs.upload()
    report = on_lfs.upload(tag="v1")
    assert report.tag is None
    assert first[:7] in report.notices[0].message


def test_a_release_that_died_untagged_gets_its_tag(on_lfs, hub):
    on_lfs.gallery()
    hub.fail("POST", "/tag/", 503)
    with pytest.raises(TransientError):
        on_lfs.upload(tag="r-{date}-{commit}", retry_for=0)
    before, tag = utc_date(), on_lfs.upload(tag="r-{date}-{commit}").tag
    assert tag in [f"r-{date}-{on_lfs.head()[:7]}" for date in (before, utc_date())]
    assert on_lfs.upload(tag="r-{date}-{commit}").tag is None


def test_the_commit_message_summarises_the_diff(on_lfs, hub):
    rows = on_lfs.gallery()
    on_lfs.upload()
    on_lfs.write_rows([rows[0] | {"note": "edited"}, *rows[2:]])
    on_lfs.upload()
    assert hub.head(on_lfs.repo, "main")["title"] == "Release default: 1 row changed, 1 removed"
