"""What the real Hub is reported to refuse, and the answers of its that are not known."""

import pytest
from huggingface_hub import HfApi

import shardship
from shardship import ConfigError, TargetError, TransientError
from shardship.targets import hub_client
from shardship.targets.hub import HubTarget
from shardship.targets.retry import Retry
from tests.support.media import picture
from tests.support.project import settle


@pytest.mark.parametrize(
    "room", [0, 5000, 10**9], ids=["at the first shard", "part of the way", "at the commit"]
)
def test_while_storage_is_full_each_run_says_so_and_reads_no_more(on_hub, hub, opened, room):
    def fill_up(request):
        if "/commit/" in request.path:
            hub.limits.storage_bytes = 0

    rows = on_hub.gallery(12, shard_size=1)
    hub.limits.storage_bytes = room
    hub.on_request, reads = fill_up, []
    for _ in range(3):
        opened.clear()
        with pytest.raises(TargetError, match="Private repository storage limit reached") as caught:
            on_hub.upload(workers=1)
        reads.append((caught.value.exit_code, bool(opened)))
    assert reads == [(3, True), (3, False), (3, False)]
    hub.on_request, hub.limits.storage_bytes = None, 10**9
    on_hub.upload()
    assert on_hub.rows() == on_hub.embedded(rows)


def test_an_oversized_card_is_refused_before_anything_is_sent(on_lfs, hub):
    on_lfs.write_rows({"label": f"{n:02000d}"} for n in range(500))
    with pytest.raises(ConfigError, match=r"card would take 1\.\d+ MB.*413.*as `string`"):
        on_lfs.amend(columns={"label": "class_label"}).upload()
    assert hub.stats["uploaded_bytes"] == 0
    assert on_lfs.repo not in hub.state["repos"]


def test_the_draft_of_a_card_is_no_smaller_than_the_card(on_lfs, hub):
    on_lfs.gallery(subsets={"a": None, "b": None})
    hub.limits.card_bytes = len(on_lfs.from_scratch().card()) - 1
    hub.stats.clear()
    with pytest.raises(ConfigError, match="too large"):
        on_lfs.upload()
    assert not hub.stats["uploaded_bytes"]


def test_the_rate_window_is_waited_out(on_lfs, hub):
    rows = on_lfs.gallery(4, shard_size=1)
    hub.limits.requests_per_window, hub.limits.window_seconds = 5, 1
    on_lfs.upload()
    assert any(request.status == 429 for request in hub.log)
    hub.limits.requests_per_window = 1000
    assert on_lfs.rows() == on_lfs.embedded(rows)


def test_a_large_shard_goes_in_parts(on_lfs, hub):
    rows = on_lfs.gallery(shard_size="1MB")
    hub.limits.single_part_bytes = 4000
    hub.fail("PUT", "/part/2", 503)
    on_lfs.upload()
    assert on_lfs.rows() == on_lfs.embedded(rows)
    assert any(request.path.endswith("/part/3") for request in hub.log)


@pytest.mark.parametrize("status", [403, 404])
def test_a_token_that_fails_the_hubs_check_but_can_write_is_used(on_lfs, hub, monkeypatch, status):
    on_lfs.tamper({"LICENSE": "a"})
    on_lfs.write_rows([{"n": 1}])
    monkeypatch.setenv("HF_TOKEN", "hf_scoped")
    if status == 404:  # the tests' Hub answers 403 to such a token by itself
        hub.fail("GET", "/auth-check/write", status)
    assert on_lfs.upload().commit == on_lfs.head()


def test_expired_xet_uploads_are_sent_again_even_if_lfs_never_knew_them(new_project, hub):
    def expire(request):
        if "/commit/" in request.path:
            hub.on_request = None
            hub.forget_uncommitted()

    rows = (project := new_project("xet")).gallery(4)
    hub.limits.lfs_knows_xet_uploads, hub.on_request = False, expire
    project.upload()
    assert project.rows() == project.embedded(rows)


def test_forgetting_xets_cache_leaves_uploads_under_way_alone(new_project, hub):
    (project := new_project("xet")).gallery(1)
    project.write("img/0.png", picture(project.repo))
    settle()
    hub.on_request = lambda request: "/v1/" in request.path and hub_client.forget_xet_cache()
    assert project.upload(retry_for=0).changed


def test_a_bug_of_ours_is_not_taken_for_an_outage(on_lfs, monkeypatch):
    def broken(*_, **__):
        calls.append(None)
        raise RuntimeError("a bug")

    calls = []
    on_lfs.write_rows([{"n": 1}])
    monkeypatch.setattr(hub_client, "local_file", broken)
    with pytest.raises(RuntimeError, match="a bug"):
        on_lfs.upload()
    assert len(calls) == 1


def test_a_tag_that_is_owed_is_made_without_the_work_folder(on_lfs, hub):
    on_lfs.write_rows([{"n": 1}])
    hub.fail("POST", "/tag/", 503)
    with pytest.raises(TransientError):
        on_lfs.upload(tag="r-{commit}", retry_for=0)
    released = on_lfs.head()
    on_lfs.tamper({"notes.txt": "since"})
    assert on_lfs.upload(tag="r-{commit}", work=on_lfs.folder / "new").tag == f"r-{released[:7]}"
    assert on_lfs.refs()[f"refs/tags/r-{released[:7]}"] == released


def test_history_is_paged_and_tags_name_commits(on_lfs, hub, monkeypatch):
    on_lfs.write_rows([{"n": 1}])
    first = on_lfs.upload(tag="v1", message="One\n\nWhy").commit
    on_lfs.tamper({"a.txt": "a"})
    monkeypatch.setattr(hub, "page_size", 1)
    target = HubTarget(on_lfs.repo, Retry(0))
    words = [commit.message.partition("\n\nShardship: ")[0] for commit in target.history()]
    assert words == ["By hand", "One\n\nWhy", "initial commit"]
    assert (next(target.history("v1")).id, target.commit_of("v1")) == (first, first)
    assert HfApi().list_repo_refs(on_lfs.repo, repo_type="dataset").tags[0].target_commit != first
    with pytest.raises(ConfigError, match="v1 is a tag"):
        on_lfs.upload(revision="v1")


def test_a_diff_with_a_revision_that_does_not_exist_says_so(on_lfs):
    on_lfs.write_rows([{"n": 1}])
    on_lfs.upload()
    [notice] = shardship.diff(on_lfs.config, revision="v99", **on_lfs.places).notices
    assert "no branch or tag 'v99', so this is compared with main" in notice.message


def test_a_used_up_allowance_for_downloads_is_a_refusal_and_not_damage(on_lfs, hub):
    on_lfs.gallery(2)
    on_lfs.upload()
    hub.limits.download_bytes = 0
    for command in (
        lambda: on_lfs.verify(deep=True),
        lambda: shardship.pull(on_lfs.repo, on_lfs.folder / "pulled"),
        lambda: shardship.upload([{"id": "k1", "note": "x"}], mode="upsert", **on_lfs.places),
    ):
        with pytest.raises(TargetError, match=r"402.*allowance"):
            command()
