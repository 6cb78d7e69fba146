"""The diff, promise 5 (work follows the change), and the guard against mass removal."""

import os
import random
import shutil

import datasets
import pytest

from shardship import RemovalError
from tests.support.media import picture


def changes(report):
    return {change.key: (change.change, change.columns) for change in report.changes}


def edit_at_random(project, rows, rng, turn):
    """Returns the new rows, the changes that a diff should name, and whether rows were moved."""
    rows, expected, moved = [dict(row) for row in rows], {}, False
    kinds = rng.sample(
        ["insert", "delete", "edit", "reorder", "column", "asset"], rng.randint(1, 4)
    )
    for kind, row in zip(kinds, rng.sample(rows, len(kinds)), strict=True):
        if kind == "insert":
            new = {"id": f"new{turn}", "note": "", "image": f"img/new{turn}.png"}
            project.write(new["image"], picture(rng.random()))
            rows.insert(rng.randrange(len(rows) + 1), new)
            expected[new["id"]] = ("added", [])
        elif kind == "delete":
            rows.remove(row)
            expected[row["id"]] = ("removed", [])
        elif kind == "reorder":
            at = rows.index(row)
            rows.insert((at + len(rows) // 2) % len(rows), rows.pop(at))
            moved = True
        elif kind == "asset":
            project.write(row["image"], picture(rng.random(), rng.choice([16, 20])))
            expected[row["id"]] = ("changed", ["image"])
        else:
            column = "note" if kind == "edit" else f"extra{turn}"
            row[column] = f"edit {turn}"
            expected[row["id"]] = ("changed", [column])
    return rows, expected, moved


@pytest.mark.parametrize("seed", range(12))
def test_the_diff_names_exactly_the_edits_and_the_result_equals_a_fresh_one(new_project, seed):
    rng, project = random.Random(seed), new_project(["folder", "folder", "lfs", "xet"][seed % 4])
    rows = project.gallery(24, shard_size="6kB")
    project.upload()
    for turn in range(3):
        columns = {name for row in rows for name in row}
        rows, expected, moved = edit_at_random(project, rows, rng, turn)
        project.write_rows(rows)
        diff = project.diff(fresh=rng.random() < 0.5)
        [subset] = diff.subsets
        assert (changes(diff), subset.splits[0].reordered) == (expected, moved)
        assert set(subset.columns.added) == {name for row in rows for name in row} - columns
        assert len(diff.removals) == len(columns - {name for row in rows for name in row})
        upload = project.upload(allow_removals=bool(diff.removals))
        assert (upload.rows, upload.shards) == (diff.rows, diff.shards)
        assert project.is_as_from_scratch()


def test_with_no_change_nothing_is_opened_built_or_committed(anywhere, hub, opened):
    anywhere.gallery()
    anywhere.upload()
    opened.clear()
    hub.log.clear()
    report = anywhere.upload()
    assert (report.changed, report.commit, report.shards.built, opened) == (False, None, 0, [])
    assert {request.method for request in hub.log} <= {"GET"}


def test_a_fresh_checkout_is_hashed_and_nothing_more(either, hub, opened):
    either.gallery()
    either.upload()
    moved = shutil.copytree(either.root, either.folder / "clone", copy_function=shutil.copy)
    for options in ({}, {"fresh": True}):
        opened.clear()
        report = either.upload(root=moved, **options)
        assert (report.changed, report.shards.built, len(opened)) == (False, 0, 12)


def test_one_touched_file_is_the_only_one_read(project, opened):
    project.gallery()
    project.upload()
    os.utime(project.root / "img/4.png")
    opened.clear()
    assert (project.upload().changed, opened) == (False, ["img/4.png"])


def test_a_rewrite_with_the_same_size_and_mtime_is_noticed(project):
    rows = project.gallery()
    project.upload()
    before = (project.root / "img/4.png").stat()
    os.utime(
        file := project.write("img/4.png", picture(99)), ns=(before.st_atime_ns, before.st_mtime_ns)
    )
    assert file.stat().st_size == before.st_size
    report = project.upload()
    assert (report.rows.changed, report.shards.built) == (1, 1)
    assert project.rows() == project.embedded(rows)


def test_a_file_too_new_for_its_times_to_be_trusted_is_read_again(project, opened, monkeypatch):
    project.gallery()
    with monkeypatch.context() as patch:
        patch.setattr("time.time_ns", lambda: (project.root / "img/0.png").stat().st_ctime_ns)
        project.upload()
    opened.clear()
    assert (project.upload().changed, len(opened)) == (False, 12)


def test_a_library_upgrade_alone_republishes_nothing(project, monkeypatch):
    project.gallery()
    project.upload()
    monkeypatch.setattr("shardship.build.receipts.writer_version", lambda: "99.0")
    monkeypatch.setattr("shardship.build.parquet.ShardWriter", None)
    assert not project.upload(fresh=True).changed


def test_a_shard_that_moves_is_renamed_and_not_sent(anywhere):
    rows = anywhere.gallery(6, shard_size=1)
    anywhere.upload()
    anywhere.write_rows(rows[1:] + rows[:1])
    report = anywhere.upload()
    changes = [shard.change for shard in report.subsets[0].splits[0].shards]
    assert changes == ["kept"] * 5 + ["renamed"]
    assert (report.shards.built, report.shards.uploaded) == (0, 0)
    assert anywhere.is_as_from_scratch()


def test_a_diff_needs_only_a_read_token_and_reads_no_shard(on_lfs, hub, monkeypatch):
    rows = on_lfs.gallery()
    on_lfs.upload()
    on_lfs.write_rows([*rows[:5], rows[5] | {"note": "x" * 500}, *rows[6:]])
    monkeypatch.setenv("HF_TOKEN", "hf_readonly")
    hub.log.clear()
    diff = on_lfs.diff(fresh=True)
    assert changes(diff) == {"k5": ("changed", ["note"])}
    assert all(each.method == "GET" and ".parquet" not in each.path for each in hub.log)
    monkeypatch.undo()
    estimate, actual = (r.subsets[0].splits[0].shards for r in (diff, on_lfs.upload()))
    assert all(most.bytes >= real.bytes for most, real in zip(estimate, actual, strict=True))


def test_a_diff_of_a_target_that_does_not_exist_leaves_it_so(either, hub):
    either.gallery()
    assert either.diff().rows.added == 12
    assert not either.out.exists()
    assert either.repo not in hub.state["repos"]


@pytest.mark.parametrize("key", ["id", None])
def test_a_diff_against_push_to_hub_reads_its_shards(on_lfs, key):
    rows = on_lfs.gallery(key=key)
    theirs = datasets.Dataset.from_list(
        [row | {"image": str(on_lfs.root / row["image"])} for row in rows]
    )
    theirs.cast_column("image", datasets.Image()).push_to_hub(on_lfs.repo, num_shards=2)
    on_lfs.write("img/3.png", picture(99))
    on_lfs.write_rows([rows[0] | {"note": "edited"}, *rows[1:-1]])
    names = [f"k{n}" if key else f"{n}.png" for n in range(12)]
    expected = {
        names[0]: ("changed", ["note"]),
        names[3]: ("changed", ["image"]),
        names[11]: ("removed", []),
    }
    assert changes(on_lfs.diff()) == expected


def test_every_type_compares_equal_when_read_back_without_the_index(project):
    project.write("a.txt", "text")
    project.write("d/a.png", picture())
    row = {"f": 0.1, "d": "2024-01-02", "t": "2024-01-02T03:04+02:00", "j": {"a": [1]}, "c": "x"}
    row |= {"s": {"a": 1, "b": None}, "w": 2, "text": "a.txt", "all": ["d/a.png"]}
    project.write_rows([row, {"w": 0.5}])
    columns = {"f": "float32", "d": "date", "t": "timestamp_utc", "j": "json", "c": "class_label"}
    project.amend(columns=columns, assets={"text": "text", "all[]": "image"}).upload()
    project.tamper({project.metadata()["shardship"]["default"]: None})
    diff = project.diff()
    assert (diff.changed, diff.changes) == (True, [])


def test_a_shard_that_no_longer_matches_the_index_is_read(either, new_project):
    rows = either.gallery(3)
    either.upload()
    (other := new_project()).gallery(3)
    other.write_rows([rows[0] | {"note": "by hand"}, *rows[1:]])
    other.upload()
    either.tamper({next(iter(either.shards())): next(iter(other.shards().values()))})
    assert changes(either.diff()) == {"k0": ("changed", ["note"])}


def test_without_a_key_rows_are_known_by_their_asset_or_else_their_content(project):
    rows = project.gallery(4, key=None)
    project.upload()
    project.write_rows([rows[0] | {"note": "edited"}, *rows[1:]])
    assert changes(project.diff()) == {"img/0.png": ("changed", ["note"])}
    project.write_rows([*rows, rows[3], rows[3]])
    assert [change.change for change in project.diff().changes] == ["added", "added"]
    project.amend(shard_size=1).upload()
    assert project.rows() == project.embedded([*rows, rows[3], rows[3]])


@pytest.mark.parametrize("loss", ["rows", "keys", "skip", "empty"])
def test_losing_over_half_of_a_split_needs_allow_removals(either, loss):
    rows = either.gallery()
    either.upload()
    before, options = either.published(), {"on_error": loss} if loss in ("skip", "empty") else {}
    if options:
        for row in rows[5:]:
            (either.root / row["image"]).unlink()
    else:
        renamed = [row | {"id": row["id"] + "x"} for row in rows[5:]]
        either.write_rows(rows[:5] + renamed if loss == "keys" else rows[:5])
    assert either.diff(**options).removals
    with pytest.raises(RemovalError, match=r"7 of the 12 rows of default/train.*--allow-removals"):
        either.upload(**options)
    assert either.published() == before
    assert either.upload(allow_removals=True, **options).changed


def test_half_may_go_and_a_new_column_removes_nothing(project):
    project.write_rows({"n": n} for n in range(10))
    project.upload()
    project.write_rows({"n": n, "more": 1} for n in range(5))
    assert project.upload().changed


def test_an_emptied_manifest_is_refused(project):
    project.gallery()
    project.upload()
    project.write("rows.jsonl", "")
    with pytest.raises(RemovalError, match="no rows left"):
        project.upload()


def test_a_split_that_leaves_the_split_column_is_a_removal(project):
    project.write_rows({"n": n, "fold": "train" if n < 4 else "test"} for n in range(6))
    project.amend(key="n", split={"column": "fold"}).upload()
    project.write_rows({"n": n, "fold": "train"} for n in range(5))
    with pytest.raises(RemovalError, match="default/test"):
        project.upload()
    project.upload(allow_removals=True)
    assert project.is_as_from_scratch()


def test_prune_does_not_excuse_a_split_whose_files_are_gone(project):
    rows = project.gallery(4, split={"column": "note"}, subsets={"a": None, "b": None})
    project.upload()
    (project.root / rows[0]["image"]).unlink()
    project.write("img/1.png", picture(99))
    with pytest.raises(RemovalError, match="a/n0"):
        project.upload(on_error="skip", prune=True)
