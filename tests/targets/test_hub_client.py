"""Pins what `pipeline/targets/hub_client.py` assumes about the inside of huggingface_hub."""

import pytest
from httpcore2._backends.sync import SyncStream
from huggingface_hub import HfApi

from shardship.dataset.index import blob_of
from shardship.targets import hub_client
from shardship.targets.target import Unanswered

DATA = b"PAR1 stands in for a shard"


@pytest.fixture
def preupload(on_hub):
    on_hub.tamper({".gitignore": "ignored/*"})
    path = on_hub.write("shard", DATA)

    def send(name="a.parquet"):
        operation = hub_client.local_file(name, path, blob_of(DATA))
        with hub_client.one_attempt(5), hub_client.uploading(5):
            HfApi().preupload_lfs_files(on_hub.repo, [operation], repo_type="dataset")
        return operation

    return send


def test_a_file_that_is_gone_from_disk_commits_in_one_request(on_hub, hub, preupload):
    blob = blob_of(DATA)
    assert hub_client.unknown_to_the_hub(on_hub.repo, [blob]) == {blob}
    assert hub_client.is_stored(preupload())
    assert hub_client.unknown_to_the_hub(on_hub.repo, [blob]) == set()
    hub.log.clear()
    operations = [hub_client.stored_file("b.parquet", blob)]
    HfApi().create_commit(on_hub.repo, operations, repo_type="dataset", commit_message="Add")
    assert (len(hub.log), on_hub.published()["b.parquet"]) == (1, DATA)


def test_a_file_for_git_is_committed_without_asking_where_it_belongs(on_hub, hub, preupload):
    hub.log.clear()
    operations = [hub_client.file_for_git("a.txt", DATA)]
    HfApi().create_commit(on_hub.repo, operations, repo_type="dataset", commit_message="Add")
    assert (len(hub.log), on_hub.published()["a.txt"]) == (1, DATA)


def test_a_preupload_tells_what_would_be_ignored_or_kept_in_git(preupload):
    assert hub_client.is_ignored(preupload("ignored/a.parquet"))
    assert not hub_client.is_stored(preupload("a.txt"))


def test_the_library_does_not_retry_behind_our_back(hub, preupload):
    fault = hub.fail("POST", "/preupload/", 429, times=9, retry_after=77)
    with pytest.raises(Unanswered) as caught:
        preupload()
    assert (fault.seen, caught.value.wait) == (1, 77)


@pytest.mark.parametrize(("status", "error"), [(503, Unanswered), (403, hub_client.Refused)])
def test_a_failed_transfer_shows_its_status(hub, preupload, status, error):
    fault = hub.fail("PUT|POST", "/put/|/v1/shards", status, times=99)
    with pytest.raises(error, match=str(status)):
        preupload()
    assert fault.seen <= 2


def test_other_users_of_the_client_are_left_alone(on_hub, hub, preupload):
    preupload()
    hub.fail("GET", "/refs", 503)
    with pytest.raises(Exception, match="503") as caught:
        HfApi().list_repo_refs(on_hub.repo, repo_type="dataset")
    assert not isinstance(caught.value, Unanswered)


def test_a_shard_is_sent_in_large_chunks(on_lfs, monkeypatch):
    sizes, write = [], SyncStream.write

    def spy(stream, buffer, timeout=None):
        sizes.append(len(buffer))
        write(stream, buffer, timeout)

    monkeypatch.setattr(SyncStream, "write", spy)
    on_lfs.write("a.bin", bytes(2 * hub_client.UPLOAD_CHUNK_BYTES))
    on_lfs.write_rows([{"file": "a.bin"}])
    on_lfs.amend(assets={"file": "binary"}).upload()
    assert max(sizes) == hub_client.UPLOAD_CHUNK_BYTES
