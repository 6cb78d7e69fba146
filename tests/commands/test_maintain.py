"""`verify`, `pull` and `revert`, none of which needs the source data."""

import json
import os
import shutil

import pytest

import shardship
from shardship import DataError, TransientError
from tests.dataset.test_card import shard
from tests.support.media import picture
from tests.support.systems import needs


def first(project, ending):
    return next(path for path in project.published() if path.endswith(ending))


DAMAGE = {
    "shard missing": lambda p: {first(p, ".parquet"): None},
    "shard garbled": lambda p: {(n := first(p, ".parquet")): p.published()[n][::-1]},
    "index missing": lambda p: {first(p, ".json"): None},
    "index edited": lambda p: {
        (n := first(p, ".json")): p.published()[n].replace(b"train", b"trian")
    },
    "pack missing": lambda p: {first(p, ".bin"): None},
    "pack garbled": lambda p: {(n := first(p, ".bin")): p.published()[n][::-1]},
    "count wrong": lambda p: {
        "README.md": p.card().replace("num_examples: 12", "num_examples: 13")
    },
    "type wrong": lambda p: {"README.md": p.card().replace("dtype: string", "dtype: int64")},
    "shard unlisted": lambda p: {"README.md": p.card().replace("train-*", "train-0000[1-9]*", 1)},
    "shard added": lambda p: {"default/train-99.parquet": p.published()[first(p, ".parquet")]},
    "card missing": lambda p: {"README.md": None},
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_verify_finds_damage_and_an_upload_repairs_it(either, damage):
    either.gallery()
    either.upload()
    whole = either.published()
    either.tamper(DAMAGE[damage](either))
    assert either.verify().problems
    assert either.upload().changed
    assert (either.published(), either.verify().problems) == (whole, [])


def test_deep_verify_reads_the_bytes_that_the_hub_only_claims_to_have(on_lfs, hub):
    on_lfs.gallery()
    on_lfs.write("img/0.png", picture(on_lfs.repo))  # the Hub's store is shared with other tests
    on_lfs.upload()
    shutil.rmtree(on_lfs.root)
    report = on_lfs.verify(deep=True)
    assert (report.problems, report.rows.total) == ([], 12)
    stored = hub.files(on_lfs.repo)[name := first(on_lfs, ".parquet")]
    stored.write_bytes(stored.read_bytes().replace(b"IHDR", b"ROT!"))
    assert not on_lfs.verify().problems
    assert [problem.manifest for problem in on_lfs.verify(deep=True).problems] == [name]


def test_deep_verify_fetches_each_shard_once_and_an_outage_is_no_damage(on_lfs, hub):
    on_lfs.gallery()
    shards = on_lfs.upload().shards.total
    hub.log.clear()
    assert not on_lfs.verify(deep=True).problems
    assert sum("/cdn/" in each.path for each in hub.log) == shards > 1
    hub.fail("GET", r"\.parquet", 429, nth=shards, times=1000)
    with pytest.raises(shardship.TransientError):
        on_lfs.verify(deep=True, retry_for=0)


def test_deep_verify_loads_the_dataset(project):
    project.gallery()
    project.upload()
    assert project.cli("verify", "--deep").returncode == 0
    project.tamper({"README.md": project.card().replace("  - name: note\n    dtype: string\n", "")})
    result = project.cli("verify", "--deep")
    assert result.returncode == 1
    assert "`load_dataset` fails" in result.stderr


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_pull_restores_files_and_then_only_what_is_missing(anywhere):
    anywhere.gallery()
    anywhere.upload()
    expected, folder = files_in(anywhere.root / "img"), anywhere.folder / "pulled"
    shutil.rmtree(anywhere.root)
    assert shardship.pull(anywhere.source, folder).files.written == 12
    (folder / "img/3.png").unlink()
    (folder / "img/4.png").write_bytes(b"edited")
    report = shardship.pull(anywhere.source, folder)
    assert (report.files.total, report.files.written, len(report.notices)) == (12, 2, 1)
    assert sorted(os.listdir(folder)) == ["img", "shardship.yaml", "train.jsonl"]
    assert files_in(folder / "img") == expected | {"4.png.1.bak": b"edited"}


def test_an_interrupted_pull_resumes(on_lfs, hub):
    on_lfs.gallery(6, shard_size=1)
    on_lfs.upload()
    hub.fail("GET", r"\.parquet", 503, nth=5)
    with pytest.raises(TransientError):
        shardship.pull(on_lfs.repo, on_lfs.folder / "pulled", retry_for=0)
    hub.log.clear()
    assert shardship.pull(on_lfs.repo, on_lfs.folder / "pulled").files.total == 6
    assert sum(".parquet" in request.path for request in hub.log) == 2


@needs("links")
def test_pull_never_writes_outside_its_folder(project):
    folder, outside = project.folder / "pulled", project.folder / "outside"
    folder.mkdir()
    outside.mkdir()
    (outside / "kept").write_text("mine")
    (folder / "link").symlink_to(outside)
    (folder / "kept").symlink_to(outside / "kept")
    bad = [
        "../outside/a",
        f"{outside}/b",
        "x/../../outside/c",
        "link/d",
        "..\\e",
        ".git/config",
        "ok/under",
    ]
    cells = [{"bytes": b"x", "path": path} for path in ["ok", "kept", *bad]]
    cells.append({"bytes": b"other bytes", "path": "ok"})
    project.tamper({"data/train-00000-of-00001.parquet": shard(*({"f": cell} for cell in cells))})
    with pytest.raises(DataError, match="7 problems"):
        shardship.pull(project.out, folder)
    assert not (folder / "shardship.yaml").exists()
    assert files_in(outside) == {"kept": b"mine"}
    assert (folder / "ok").read_bytes() == (folder / "kept").read_bytes() == b"x"


def test_revert_restores_a_release_in_one_commit_and_sends_no_shard(on_hub, hub):
    rows = on_hub.gallery()
    on_hub.upload()
    before = on_hub.published()
    on_hub.write_rows(row | {"more": 1} for row in rows[3:])
    second = on_hub.upload()
    on_hub.tamper({"notes.txt": "added since"})
    shutil.rmtree(on_hub.root)
    hub.stats.clear()
    result = on_hub.cli("revert", "--to", second.previous, "--json")
    assert json.loads(result.stdout)["commit"] == on_hub.head()
    assert (hub.stats["commits"], hub.stats["lfs_bytes"], hub.stats["xet_bytes"]) == (1, 0, 0)
    assert on_hub.published() == before | {"notes.txt": b"added since"}
    assert "Nothing to do" in on_hub.cli("revert", "--to", second.previous).stdout


def test_revert_undoes_a_takeover(on_lfs):
    import datasets

    datasets.Dataset.from_dict({"n": [1, 2]}).push_to_hub(on_lfs.repo)
    before = on_lfs.shards()
    on_lfs.write_rows([{"n": 3}])
    assert on_lfs.cli("revert", "--to", on_lfs.upload(allow_removals=True).previous).returncode == 0
    assert (on_lfs.shards(), on_lfs.rows()) == (before, [{"n": 1}, {"n": 2}])
    result = on_lfs.cli("revert", "--to", "nowhere")
    assert result.returncode == 2
    assert "no revision 'nowhere'" in result.stderr
