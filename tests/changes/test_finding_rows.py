"""Patches whose rows name their files, captions or splits otherwise than the shards do."""

import pandas
import pyarrow as pa
import pytest

import shardship
from tests.support.media import picture
from tests.support.project import settle
from tests.support.web import LoopWeb


def notes(project, column="image"):
    return [(row[column]["path"], row["note"]) for row in project.rows()]


@pytest.mark.parametrize("query", ["", "?signature=1"])
def test_rows_are_found_by_their_urls(project, query):
    with LoopWeb() as web:
        web.publishing(project, {f"/{n}.png{query}": picture(n) for n in range(3)})
        rows = [{"url": f"{web.url}/{n}.png{query}", "note": "old"} for n in range(3)]
        project.write_rows(rows)
        project.upload()
        paths = [path for path, _ in notes(project, "file")]
        project.write_rows([rows[1] | {"note": "new"}])
        project.upload(mode="upsert")
        project.write_rows(rows[:1])
        project.upload(mode="delete")
    assert notes(project, "file") == [(paths[1], "new"), (paths[2], "old")]


def test_data_in_memory_finds_rows_that_were_published_by_base_names(project):
    rows = [{"image": project.write(f"a/{n}.png", picture(n)), "note": "old"} for n in range(3)]
    shardship.upload(rows, assets={"image": "image"}, **project.places)
    shardship.upload([rows[1] | {"note": "new"}], mode="upsert", **project.places)
    shardship.upload(rows[:1], mode="delete", **project.places)
    assert notes(project) == [("1.png", "new"), ("2.png", "old")]


def test_data_in_memory_finds_rows_whose_paths_have_folders(project, monkeypatch):
    project.gallery(2, key=None)
    project.upload()
    monkeypatch.chdir(project.root)
    for _ in range(2):
        shardship.upload([{"image": "img/1.png", "note": "new"}], mode="upsert", **project.places)
        assert notes(project) == [("img/0.png", "n0"), ("img/1.png", "new")]


@pytest.mark.parametrize("manifest", ["", "image,text\n{0}.png,{0}.txt\n"])
def test_an_appended_folder_keeps_its_captions(project, manifest):
    for number, mode in enumerate(["replace", "append"]):
        project.write(f"{mode}/{number}.png", picture(number))
        project.write(f"{mode}/{number}.txt", f"caption {number}")
        if manifest:
            project.write(f"{mode}/rows.csv", manifest.format(number))
        settle()
        assets = {"image": "image", "text": "text"} if manifest and mode == "replace" else None
        shardship.upload(project.root / mode, mode=mode, assets=assets, **project.places)
    assert [row["text"] for row in project.rows()] == ["caption 0", "caption 1"]


def test_changes_need_no_split_column_and_move_no_row(project):
    project.write_rows({"id": n, "fold": "train" if n else "test", "note": ""} for n in range(4))
    project.amend(key="id", split={"column": "fold"}, drop=["fold"]).upload()
    project.write_rows([{"id": 0, "note": "new"}])
    assert not project.upload(mode="upsert").notices
    project.write_rows([{"id": 1}])
    project.upload(mode="delete")
    project.write_rows([{"id": 2, "fold": "test"}])
    [notice] = project.upload(mode="upsert").notices
    assert "this row stays in train" in notice.message
    assert project.rows(split="test") == [{"id": 0, "note": "new"}]
    assert [row["id"] for row in project.rows()] == [2, 3]


def test_a_dict_of_splits_names_train_as_it_does_any_other(project):
    rows = [{"id": n} for n in range(3)]
    shardship.upload({"train": rows[:2], "test": rows[1:]}, key="id", **project.places)
    shardship.upload({"train": rows[1:]}, mode="delete", **project.places)
    assert (project.rows(), project.rows(split="test")) == (rows[:1], rows[1:])


def test_a_frame_with_gaps_gives_class_numbers_as_floats(pets):
    fixes = pandas.DataFrame({"id": [0, 1], "kind": [1, None]})
    shardship.upload(fixes, mode="upsert", **pets.places)
    assert [row["kind"] for row in pets.rows()[:2]] == [1, None]
    assert pets.load()["train"].features["kind"].names == ["cat", "dog"]


def test_a_csv_cell_is_read_as_a_published_duration(project, patch):
    table = pa.table({"id": [1], "took": pa.array([1], pa.duration("s"))})
    shardship.upload(table, key="id", **project.places)
    patch(project, "upsert", "id,took\n1,5\n")
    assert project.rows()[0]["took"].total_seconds() == 5


def test_a_day_with_no_rows_changes_no_subset_of_a_column(project):
    project.write_rows([{"lang": "en"}])
    project.amend(name={"column": "lang"}).upload()
    project.write_rows([])
    assert not project.upload(mode="append").changed


def test_no_advice_is_given_on_cells_whose_type_is_published(pets, patch):
    assert not patch(pets, "upsert", "id,code\n1,3.10\n").notices


def test_a_word_in_the_name_of_a_file_of_changes_names_no_split(pets):
    fixes = pets.write("fixes_after_test.csv", "id,code\n1,new\n")
    report = shardship.upload(fixes, mode="upsert", **pets.places)
    assert (report.rows.changed, report.rows.added) == (1, 0)
    report = shardship.upload(pets.write("test.csv", "id\n1\n"), mode="append", **pets.places)
    assert "test.csv names its split" in report.notices[0].message


def test_a_list_of_keys_may_have_blank_lines(pets):
    keys = pets.write("keys.txt", "1\n\n2\n \n")
    assert shardship.upload(keys, mode="delete", **pets.places).rows.removed == 2


def test_a_key_that_was_taken_for_a_header_does_not_pass_unseen(pets, patch):
    with pytest.raises(shardship.DataError) as caught:
        patch(pets, "delete", "7\n")
    assert [each.kind for each in caught.value.report.questions] == ["header"]


def test_a_hook_that_names_train_deletes_from_no_other_split(project):
    shardship.upload({"train": [{"id": 1}], "test": [{"id": 2}]}, key="id", **project.places)
    (project.folder / "hooks.py").write_text("def keys(ctx):\n    return {'train': [{'id': 2}]}\n")
    report = project.configure(source="hooks.py:keys").upload(mode="delete")
    assert (report.changed, [each.kind for each in report.notices]) == (False, ["no_such_key"])


def test_a_subset_that_is_named_default_is_not_taken_for_the_only_one(project):
    shardship.upload([{"id": 1}], subset="en", **project.places)
    shardship.upload([{"id": 2}], subset="default", mode="append", **project.places)
    assert (project.rows("en"), project.rows("default")) == ([{"id": 1}], [{"id": 2}])


def test_a_key_is_found_in_any_split_that_a_folder_chose(project):
    rows = [{"id": n, "pic": f"{['train', 'test'][n % 2]}/{n}.png", "v": 0} for n in range(8)]
    for row in rows:
        project.write(row["pic"], picture(row["id"]))
    project.write_rows(rows)
    project.amend(key="id", assets={"pic": "image"}, split={"folder": "pic"}).upload()
    project.write_rows([{"id": 1}], "gone.jsonl")
    assert project.upload(manifest="gone.jsonl", mode="delete").rows.removed == 1
    project.write_rows([{"id": 3, "v": 1}], "fix.jsonl")
    project.upload(manifest="fix.jsonl", mode="upsert")
    test = project.load(split="test")
    assert list(zip(test["id"], test["v"], strict=True)) == [(3, 1), (5, 0), (7, 0)]
