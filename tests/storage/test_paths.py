"""Finding assets, and promise 7: nothing leaks."""

import os
import shutil
import unicodedata

import pytest

from shardship import ConfigError, DataError
from tests.support.media import picture
from tests.support.project import run
from tests.support.systems import needs
from tests.support.tracing import path_calls, traced


def publish(project, cells, **settings):
    project.write_rows({"id": n, "image": str(cell)} for n, cell in enumerate(cells))
    project.amend(key="id", assets={"image": "image"}, **settings)
    return project.upload(on_error="empty")


def test_paths_as_people_write_them(project):
    project.write("img/a b.png", picture())
    cells = ["img\\a b.png", "./img//a b.png", "x/../img/a b.png", project.root / "img/a b.png"]
    report = publish(project, [*cells, " img/a b.png ", "../data/img/a b.png", ""])
    assert not report.problems
    assert [row["image"] for row in project.rows()] == [project.file("img/a b.png")] * 6 + [None]


@pytest.mark.parametrize(("on_disk", "written"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_either_unicode_form_finds_the_file(project, on_disk, written):
    project.write(unicodedata.normalize(on_disk, "été/café.png"), picture())
    report = publish(project, [cell := unicodedata.normalize(written, "été/café.png")])
    assert [notice.kind for notice in report.notices] == ["respelt_file"]
    assert project.rows()[0]["image"] == {"bytes": picture(), "path": cell}


def test_a_miss_shows_the_path_tried_and_the_nearest_match(project):
    project.write("img/apple.png", picture())
    cells = ["Img/APPLE.PNG", "imgs/aple.png", "https://example.org/a.png", "zzz"]
    case, typo, url, far = (problem.message for problem in publish(project, cells).problems)
    assert "'Img/APPLE.PNG'. The nearest match is 'img/apple.png'" in case
    assert "'imgs/aple.png'. The nearest match is 'img/apple.png'" in typo
    assert "is a URL" in url
    assert "no file at 'zzz'" in far


def test_paths_start_from_the_manifests_folder_or_from_base(project):
    project.write("lists/a.png", picture(1))
    project.write("media/a.png", picture(2))
    project.write_rows([{"image": "a.png"}], "lists/rows.jsonl")
    project.configure(manifest="lists/*.jsonl", assets={"image": "image"}).upload()
    assert project.rows() == [{"image": project.file("lists/a.png")}]
    project.amend(base="media").upload(allow_removals=True)
    assert project.rows() == [{"image": project.file("media/a.png")}]


@needs("posix")
@pytest.mark.parametrize("siblings", [0, 10], ids=["probed", "listed"])
def test_links_inside_root_embed_and_all_else_is_a_named_problem(project, opened, siblings):
    root, secret = project.root, project.folder / "data-private" / "secret.png"
    secret.parent.mkdir()
    secret.write_bytes(picture(1))
    project.write(".annex/a.png", picture())
    others = [f"d{n}/a.png" for n in range(siblings)]
    for path in others:
        project.write(path, picture())
    links = {"file.png": ".annex/a.png", "folder": ".annex", "dangling.png": "gone", "loop": "loop"}
    for name, target in (links | {"out.png": secret, "away": "../data-private"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.png")
    expected = {
        "dangling.png": "broken_link",
        "loop": "broken_link",
        "loop/a.png": "broken_link",
        "out.png": "link_outside_root",
        "away/secret.png": "link_outside_root",
        "../data-private/secret.png": "outside_root",
        "folder/../../data-private/secret.png": "outside_root",
        str(secret): "outside_root",
        "pipe.png": "not_a_file",
        "folder": "not_a_file",
    }
    report = publish(project, [*others, "file.png", "folder/a.png", *expected])
    assert [problem.kind for problem in report.problems] == list(expected.values())
    images = [row["image"] for row in project.rows()][siblings:]
    assert images == [project.file("file.png"), project.file("folder/a.png")] + [None] * 10
    assert opened == [*others, "file.png", "folder/a.png"]


@needs("links")
def test_allow_roots_admits_a_cache_elsewhere_without_naming_it(project):
    (cache := project.folder / "dvc-cache").mkdir()
    (cache / "ab12").write_bytes(picture())
    (project.root / "a.png").symlink_to(cache / "ab12")
    assert not publish(project, ["a.png", cache / "ab12"], allow_roots=["dvc-cache"]).problems
    assert [row["image"]["path"] for row in project.rows()] == ["a.png", "_allowed/1/ab12"]


def test_a_manifest_outside_root_is_refused(project):
    (project.folder / "rows.jsonl").write_text("{}")
    with pytest.raises(ConfigError, match="outside root"):
        project.configure(manifest="../rows.jsonl").upload()


def test_no_dropped_column_local_path_or_token_gets_out(on_lfs, hub):
    import pyarrow as pa
    import pyarrow.parquet as pq

    image = on_lfs.write("a.png", picture())
    on_lfs.write_rows(
        [{"id": 1, "email": "hush", "m": {"ok": 1, "pin": "hush"}, "image": str(image)}]
    )
    result = on_lfs.amend(drop=["email", "m.pin"], assets={"image": "image"}).cli("upload")
    assert result.returncode == 0
    tables = [pq.read_table(pa.BufferReader(data)).to_pylist() for data in on_lfs.shards().values()]
    everything = repr([on_lfs.published(), tables, hub.head(on_lfs.repo, "main")])
    token = os.environ["HF_TOKEN"]
    for secret in ("hush", "email", str(on_lfs.folder), token):
        assert secret not in everything
    local = [path.read_bytes() for path in on_lfs.work.rglob("*") if path.is_file()]
    assert token not in repr([local, result.stdout, result.stderr])


def test_a_dropped_column_cannot_be_the_key(project):
    project.write_rows([{"id": 1, "email": "hush"}])
    with pytest.raises(ConfigError, match="keys are published in the index"):
        project.amend(key="email", drop=["email"]).upload()


def test_two_rows_with_one_key_name_both_lines(project):
    project.write_rows([{"id": "a", "n": 1}, {"id": "b", "n": 2}, {"id": "a", "n": 3}, {"n": 4}])
    with pytest.raises(DataError) as caught:
        project.amend(key="id").upload()
    twice, absent = map(str, caught.value.report.problems)
    assert twice.startswith("rows.jsonl:3: id: the key 'a' is also at rows.jsonl:1")
    assert absent.startswith("rows.jsonl:4: id: the key is empty")
    assert project.upload(on_error="skip").rows.skipped == 2
    assert [row["n"] for row in project.rows()] == [1, 2]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_one_stat_for_each_distinct_file_and_no_visit_to_other_trees(project):
    for number in range(100):
        project.write(f"img/{number}.png", picture(number))
        project.write(f"unrelated/{number}/x", "")
    project.write_rows({"id": n, "image": f"img/{n % 100}.png"} for n in range(1000))
    project.amend(key="id", assets={"image": "image"})
    log = project.folder / "log"
    assert run(traced(project.command("upload"), log)).returncode == 0
    calls = path_calls(log, project.root)
    assert [calls.probes[f"{project.root}/img/{n}.png"] for n in range(100)] == [1] * 100
    assert [calls.opens[f"{project.root}/img/{n}.png"] for n in range(100)] == [1] * 100
    assert calls.probes.total() <= 105
    assert not any("unrelated" in path for path in calls.probes + calls.opens)


def test_the_target_is_never_taken_for_data(project):
    from tests.dataset.test_card import shard

    project.write("data/train-00000-of-00001.parquet", shard({"n": 1}))
    project.configure(manifest="**/*.parquet")
    for holder in (project.root, project.folder):
        with pytest.raises(ConfigError, match="holds the data"):
            project.upload(out=holder)
    project.out, project.work = project.root / "out", project.root / "work"
    assert [project.upload().changed for _ in range(2)] == [True, False]


def test_empty_clears_only_the_item_that_has_the_wrong_shape(project):
    project.write("a.png", picture())
    project.write_rows([{"parts": [{"crop": "a.png"}, 5]}])
    report = project.amend(assets={"parts[].crop": "image"}).upload(on_error="empty")
    assert [problem.kind for problem in report.problems] == ["wrong_shape"]
    assert project.rows() == [{"parts": [{"crop": project.file("a.png")}, None]}]
