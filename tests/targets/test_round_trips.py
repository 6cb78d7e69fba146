"""How many requests wait for one another, which is what a small release costs on a real link."""

import threading

import pytest
from huggingface_hub import hf_hub_url

import shardship
from shardship.targets.hub_reader import HubReader
from shardship.targets.retry import Retry
from tests.support.loophub import longest_chain
from tests.support.project import settle


@pytest.fixture
def published(new_project, hub, monkeypatch):
    project = new_project("xet").amend(key="id")
    project.write_rows({"id": number, "text": f"row {number}"} for number in range(100))
    settle()
    project.upload()
    # Long enough for requests that are sent together to overlap, even on a busy machine.
    monkeypatch.setattr(hub, "latency", 0.2)
    hub.log.clear()
    return project


def test_nothing_changed_waits_for_three(published, hub):
    assert not published.upload().changed
    assert (longest_chain(hub.log), len(hub.log)) == (3, 6)


def test_a_files_url_is_the_librarys():
    path, commit = "a b/ü#?%+.json", "0" * 40
    expected = hf_hub_url("a/b", path, repo_type="dataset", revision=commit)
    assert HubReader("a/b", Retry(0))._file_url(commit, path) == expected


def test_a_small_append_waits_for_at_most_18(published, hub):
    places = published.places | {"work": published.folder / "new"}
    assert shardship.upload([{"id": 100, "text": "new"}], mode="append", **places).rows.added == 1
    assert longest_chain(hub.log) <= 18


def test_a_first_release_sends_shards_before_it_reads_the_new_repo(on_lfs, hub):
    on_lfs.write_rows([{"id": 1}])
    is_sending = threading.Event()

    def hold_the_listing(request):
        if request.method == "PUT":
            is_sending.set()
        assert "/tree/" not in request.path or is_sending.wait(20)

    hub.on_request = hold_the_listing
    assert on_lfs.upload(retry_for=0).rows.added == 1
    assert not [each.path for each in hub.log if each.path.endswith(".json")]  # the index is known


def test_a_card_is_checked_once_and_a_new_repo_is_not_asked_about_its_shards(on_lfs, hub):
    def asked():
        paths = [each.path for each in hub.log]
        hub.log.clear()
        return [sum(route in path for path in paths) for route in ("validate-yaml", "preupload")]

    on_lfs.gallery()
    assert on_lfs.upload().shards.uploaded > 1
    assert asked() == [1, 1]  # the one is about the index
    on_lfs.gallery(13)
    sent = on_lfs.upload().shards.uploaded
    assert asked() == [1, 1 + sent]


def test_the_index_is_sent_while_the_last_shard_is_on_its_way(on_lfs, hub):
    on_lfs.write_rows([{"id": 1}])
    both_under_way, met = threading.Barrier(2), []

    def hold_each_upload(request):
        if request.method == "PUT":
            met.append(both_under_way.wait(20))

    hub.on_request = hold_each_upload
    on_lfs.upload(retry_for=0)
    assert sorted(met) == [0, 1]
