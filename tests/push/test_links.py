"""Files that rows link to, through every kind of change."""

import hashlib
import io
import re
import shutil
from functools import partial

import pytest
from huggingface_hub import HfApi
from PIL import Image

import shardship
from shardship.build.location import has_position
from shardship.model import limits
from shardship.model.links import Link
from tests.build.test_location import photo
from tests.support.archives import pack
from tests.support.links import LINKED, followed, linked
from tests.support.media import clip, picture, sound
from tests.support.project import settle
from tests.support.web import LoopWeb


def media_bytes_sent(hub):
    sent = (each for each in hub.log if each.method == "PUT")
    pictures = {picture_hash(seed) for seed in range(100)}
    return [each.path for each in sent if each.path.rpartition("/")[2] in pictures]


def squash(project):
    hub = project.hub
    tree = hub.head(project.repo, "main")["tree"]
    hub.state["repos"][project.repo]["commits"].clear()
    hub.record(project.repo, "refs/heads/main", None, tree, "Super-squash")


def picture_hash(seed):
    return hashlib.sha256(picture(seed)).hexdigest()


def test_a_file_is_stored_once_and_leaves_with_its_last_row(anywhere):
    rows = anywhere.gallery(4, assets=LINKED, shard_size=600)
    rows += [{"id": "twin", "note": "", "image": "img/0.png"}, {"id": "none", "note": ""}]
    rows[-1]["image"] = None
    anywhere.write_rows(rows)
    anywhere.upload()
    assert len(anywhere.shards()) > 1
    assert followed(anywhere.rows()) == anywhere.embedded(rows)
    assert linked(anywhere) == [f"img/{n}.png" for n in range(4)]
    assert not anywhere.upload(fresh=True).changed
    anywhere.write("img/2.png", picture(99))
    anywhere.write_rows(rows := rows[2:])
    changes = [(each.key, each.change, each.columns) for each in anywhere.diff().changes]
    removed = [("k0", "removed", []), ("k1", "removed", [])]
    assert sorted(changes) == [*removed, ("k2", "changed", ["image"])]
    anywhere.upload()
    assert followed(anywhere.rows()) == anywhere.embedded(rows)
    assert linked(anywhere) == ["img/0.png", "img/2.png", "img/3.png"]
    assert not anywhere.verify(deep=True).problems


def test_pictures_decode_from_a_private_repo_at_main_and_at_an_old_tag(on_lfs):
    on_lfs.gallery(2, subsets={"linked": {"assets": LINKED}, "embedded": None})
    first = on_lfs.upload(tag="v1").commit
    on_lfs.write("img/1.png", picture(99))
    on_lfs.upload()
    assert on_lfs.hub.state["repos"][on_lfs.repo]["private"]
    for revision, seeds in {"main": (0, 99), "v1": (0, 1)}.items():
        wanted = [Image.open(io.BytesIO(picture(seed))).tobytes() for seed in seeds]
        for name in ("linked", "embedded"):
            for streaming in (False, True):
                rows = on_lfs.load(name, split="train", revision=revision, streaming=streaming)
                assert [row["image"].tobytes() for row in rows] == wanted
    shardship.revert(on_lfs.config, to=first, **on_lfs.places)
    assert on_lfs.published() == on_lfs.published("v1")


def test_an_edit_of_the_rows_reads_and_sends_no_file(on_lfs, hub, opened):
    rows = on_lfs.gallery(3, assets=LINKED)
    on_lfs.upload()
    assert len(opened) >= len(media_bytes_sent(hub)) == 3
    opened.clear()
    hub.log.clear()
    on_lfs.write_rows(rows := [row | {"score": 1} for row in rows])
    on_lfs.upload()
    assert (media_bytes_sent(hub), [path for path in opened if "img" in path]) == ([], [])
    assert followed(on_lfs.rows()) == on_lfs.embedded(rows)


def test_patches_keep_the_way_and_carry_links(either):
    rows = either.gallery(3, assets=LINKED)
    either.upload()
    wanted = either.embedded(rows)
    shutil.rmtree(either.root / "img")
    options = either.places | {"root": either.root}
    shardship.upload([{"id": "k0", "note": "mended"}], mode="upsert", **options)
    shardship.upload([{"id": "k1"}], mode="delete", **options)
    cell = {"bytes": picture(7), "path": "new.png"}
    new = {"id": "k7", "note": "", "image": cell}
    assert shardship.upload([new], mode="append", **options).changed
    assert not shardship.upload([new], mode="upsert", **options).changed
    assert followed(either.rows()) == [wanted[0] | {"note": "mended"}, wanted[2], new]
    assert linked(either) == ["img/0.png", "img/2.png", "new.png"]


def test_changing_the_way_changes_no_row(project):
    rows = project.gallery(3, key=None)
    project.upload()
    for embed in (False, True):
        report = project.amend(assets={"image": {"type": "image", "embed": embed}}).upload()
        assert (report.changed, report.rows.changed, report.rows.added) == (True, 0, 0)
        assert not project.amend(assets={"image": "image"}).upload().changed
        assert len(linked(project)) == (0 if embed else 3)
    assert project.rows() == project.embedded(rows)


def test_a_new_field_with_a_large_file_is_linked_and_a_published_one_is_not(project, monkeypatch):
    monkeypatch.setattr(limits, "VIEWER_BYTES", 2000)
    monkeypatch.setattr(limits, "ASSET_BYTES", 2500)
    rows = project.gallery(1)
    project.upload()
    project.write("img/0.png", picture(0, side=32))
    with pytest.raises(shardship.DataError) as stop:
        project.upload()
    assert "embed: false" in stop.value.report.problems[0].message
    twin = project.from_scratch()
    assert followed(twin.rows()) == project.embedded(rows)
    [notice] = project.diff(out=project.folder / "other").notices
    assert "are linked and not embedded" in notice.message
    project.amend(assets=LINKED).upload()
    assert followed(project.rows()) == project.embedded(rows)


def test_the_other_way_gets_a_notice_where_it_is_much_better(project, monkeypatch):
    monkeypatch.setattr("shardship.build.embedding._WASTED_BYTES", 5000)
    project.write("a.wav", sound(1))
    project.write("b.wav", sound(2))
    project.write_rows({"start": n, "audio": "ab"[n % 2] + ".wav"} for n in range(60))
    [notice] = project.amend(assets={"audio": "audio"}).diff().notices
    assert re.search("2 files .* named 60 times.*`embed: false`", notice.message)
    assert not project.amend(assets={"audio": {"type": "audio", "embed": False}}).diff().notices
    monkeypatch.setattr(limits, "HUB_READS_IN_5_MINUTES", 1)
    [notice] = project.diff().notices
    assert "`embed: true`" in notice.message


@pytest.mark.parametrize("root", ["data", "deflated.zip", "plain.tar"])
def test_a_large_file_is_checked_and_sent_as_a_stream(on_hub, monkeypatch, root):
    monkeypatch.setattr("shardship.build.linked_files._IN_MEMORY_BYTES", 100)
    monkeypatch.setattr("shardship.storage.archives._CHECKED_IN_MEMORY", 100)
    on_hub.write("a.mp4", clip(1))
    on_hub.write("cut.mp4", clip(2)[:400])
    on_hub.write("empty.bin", b"")
    on_hub.write("notes.txt", "Git would hold this.")
    extras = ["empty.bin", "notes.txt"]
    on_hub.write_rows([{"clip": "a.mp4", "more": extras}, {"clip": "cut.mp4"}])
    if root != "data":
        pack(on_hub.root, on_hub.folder / root)
    kinds = {"clip": "video", "more[]": "binary"}
    on_hub.amend(root=root, assets={k: {"type": v, "embed": False} for k, v in kinds.items()})
    with pytest.raises(shardship.DataError, match="1 problem") as stop:
        on_hub.upload()
    assert (stop.value.report.problems[0].kind, linked(on_hub)) == ("truncated_file", [])
    on_hub.upload(on_error="skip")
    [row] = followed(on_hub.rows(), "clip")
    more = followed([{"image": cell} for cell in row["more"]])
    assert row["clip"] == on_hub.file("a.mp4")
    assert [each["image"] for each in more] == list(map(on_hub.file, extras))


def test_a_refused_release_commits_no_file(on_lfs):
    rows = on_lfs.gallery(4, assets=LINKED)
    head = on_lfs.upload().commit
    on_lfs.write("img/0.png", picture(99))
    on_lfs.write_rows([row | {"note": None} for row in rows])
    with pytest.raises(shardship.RemovalError):
        on_lfs.upload()
    assert on_lfs.head() == head


def test_250_files_go_in_three_commits_and_a_stopped_run_resends_none(on_lfs, hub):
    rows = on_lfs.gallery(250, assets=LINKED, shard_size="1MB")
    hub.fail("POST", "/commit/", 503, 2, times=100)
    with pytest.raises(shardship.TransientError):
        on_lfs.upload(retry_for=0)
    hub.faults.clear()
    on_lfs.upload()
    puts = [each.path for each in hub.log if each.method == "PUT"]
    assert len(puts) == len(set(puts)) > 250
    assert hub.stats["commits"] == 4
    assert followed(on_lfs.rows()[::50]) == on_lfs.embedded(rows[::50])


def test_nothing_changed_among_20000_linked_files_takes_under_10_requests(on_lfs, hub):
    on_lfs.gallery(1, assets=LINKED)
    on_lfs.upload()
    tree = hub.head(on_lfs.repo, "main")["tree"]
    entry = next(each for path, each in tree.items() if Link.parse(path))
    tree |= {f".shardship-files/default/{n % 256:02x}/{n}.png": entry for n in range(20_000)}
    hub.log.clear()
    assert not on_lfs.upload().changed
    assert len(hub.log) < 10


@pytest.mark.parametrize("harm", ["squashed", "deleted", "moved", "deleted from a folder"])
def test_verify_finds_broken_links_and_an_upload_mends_them(new_project, hub, harm):
    project = new_project("lfs" if harm in ("squashed", "deleted") else "folder")
    rows = project.gallery(3, assets=LINKED)
    project.upload()
    if harm == "squashed":
        squash(project)
    elif harm == "moved":
        project.out = project.out.rename(project.folder / "elsewhere")
    else:
        project.tamper({next(filter(Link.parse, project.published())): None})
    assert [problem.kind for problem in project.verify().problems] == ["damaged"]
    hub.log.clear()
    project.upload()
    assert (project.verify().problems, media_bytes_sent(hub)) == ([], [])
    assert followed(project.rows()) == project.embedded(rows)


def test_a_pull_request_carries_its_files(on_lfs):
    rows = on_lfs.gallery(2, assets=LINKED)
    head = on_lfs.upload().commit
    on_lfs.write("img/1.png", picture(99))
    settle()
    assert on_lfs.upload(pr=True).pull_request
    [request] = on_lfs.hub.state["repos"][on_lfs.repo]["prs"]
    assert (on_lfs.head(), request["title"][:7]) == (head, "Release")
    HfApi().merge_pull_request(on_lfs.repo, 1, repo_type="dataset")
    assert followed(on_lfs.rows()) == on_lfs.embedded(rows)
    assert not on_lfs.upload().changed


def test_erase_frees_only_the_files_that_no_kept_release_links_to(on_lfs, hub):
    rows = on_lfs.gallery(2, assets=LINKED)
    on_lfs.upload()
    on_lfs.write("img/1.png", picture(99))
    on_lfs.upload()
    shardship.erase(keep=1, yes=True, **on_lfs.places)
    stored = hub.state["repos"][on_lfs.repo]["objects"]
    assert [picture_hash(seed) in stored for seed in (0, 1, 99)] == [True, False, True]
    assert followed(on_lfs.rows()) == on_lfs.embedded(rows)


@pytest.mark.parametrize("in_memory_bytes", [10, 10**6])
def test_linked_files_are_screened_like_embedded_ones(project, monkeypatch, in_memory_bytes):
    monkeypatch.setattr("shardship.build.linked_files._IN_MEMORY_BYTES", in_memory_bytes)
    monkeypatch.setattr("shardship.build.linked_files._BLOCK_BYTES", 16)
    project.write("a.jpg", photo())
    project.write("a.log", "The token is hf_" + "aB3x" * 8 + "Zq.")
    project.write_rows([{"image": "a.jpg", "log": "a.log"}])
    project.amend(assets=LINKED | {"log": {"type": "binary", "embed": False}})
    with pytest.raises(shardship.DataError) as stop:
        project.upload()
    assert sorted(each.kind for each in stop.value.report.questions) == ["location", "secrets"]
    assert linked(project) == []
    assets = {"image": LINKED["image"] | {"location": "remove"}}
    project.amend(assets=assets).upload()
    cell = {"bytes": photo() + b"other", "path": "b.jpg"}
    shardship.upload([{"image": cell}], mode="append", assets=assets, **project.places)
    sent = [row["image"]["bytes"] for row in followed(project.rows())]
    assert [has_position(memoryview(each)) for each in (photo(), *sent)] == [True, False, False]


def test_a_writer_sends_the_files_of_its_rows(on_lfs):
    wanted = [{"id": n, "image": {"bytes": picture(n), "path": f"{n}.png"}} for n in range(5)]
    with shardship.writer(key="id", assets=LINKED, **on_lfs.places) as out:
        for row in wanted:  # the fourth flush merges the shards, and their links come along
            out.write(row | {"image": str(on_lfs.write(f"{row['id']}.png", picture(row["id"])))})
            out.flush()
    assert len(on_lfs.shards()) < 5
    assert followed(on_lfs.rows()) == wanted


def test_a_failure_among_several_uploads_is_ours_to_retry(on_lfs, hub, caplog):
    on_lfs.gallery(3, assets=LINKED)
    hub.fail("PUT", "/lfs/", 503, times=100)
    with pytest.raises(shardship.TransientError):
        on_lfs.upload(retry_for=0)
    assert "Retrying" not in caplog.text


def test_a_download_is_sent_as_a_stream(on_lfs, monkeypatch):
    monkeypatch.setattr("shardship.build.linked_files._IN_MEMORY_BYTES", 100)
    monkeypatch.setattr("shardship.storage.downloads._BLOCK_BYTES", 100)
    monkeypatch.setattr("shardship.storage.downloads.DownloadStore.read_into", None)
    with LoopWeb() as web:
        web.pages = {"/a.png": picture()}
        assets = {"image": LINKED["image"] | {"download": True}}
        rows = [{"image": f"{web.url}/a.png"}]
        shardship.upload(rows, assets=assets, allow_hosts="127.0.0.1", **on_lfs.places)
    assert followed(on_lfs.rows())[0]["image"]["bytes"] == picture()


def test_an_edit_carries_links_and_a_dropped_field_takes_its_files_along(on_lfs, hub):
    rows = on_lfs.embedded(on_lfs.gallery(3, assets=LINKED, shard_size=600))
    on_lfs.upload()
    hub.log.clear()
    edit = partial(shardship.edit, **on_lfs.places)
    edit(transform=lambda row, ctx: row | {"size": 1}, rename={"image": "photo"})
    assert [row["photo"] for row in followed(on_lfs.rows(), "photo")] == [r["image"] for r in rows]
    assert media_bytes_sent(hub) == []
    new = {"bytes": picture(50), "path": "new.png"}
    edit(transform=lambda row, ctx: {"photo": new} if row["id"] == "k0" else {})
    assert followed(on_lfs.rows(), "photo")[0]["photo"] == new
    assert linked(on_lfs) == ["img/1.png", "img/2.png", "new.png"]
    edit(transform=lambda row, ctx: {"image": new}, assets=LINKED, drop=["photo"])
    assert [row["image"] for row in followed(on_lfs.rows())] == [new] * 3
    assert linked(on_lfs) == ["new.png"]


def test_links_are_mended_with_no_source_at_hand(on_lfs, hub):
    rows = on_lfs.embedded(on_lfs.gallery(3, assets=LINKED))
    on_lfs.upload()
    squash(on_lfs)
    shardship.upload(f"hf://datasets/{on_lfs.repo}", **on_lfs.places)
    assert followed(on_lfs.rows()) == rows
    squash(on_lfs)
    shardship.upload([{"id": "new"}], mode="append", **on_lfs.places)
    assert followed(on_lfs.rows())[:3] == rows
