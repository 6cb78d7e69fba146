"""Appending, upserting and deleting, and the published types that a patch follows."""

import datetime
import json

import datasets
import pyarrow as pa
import pytest

import shardship
from shardship import ConfigError, DataError, RemovalError, TargetError
from tests.support.media import picture


def problems(caught):
    return [(each.kind, each.line, each.field) for each in caught.value.report.problems]


def messages(report):
    return " ".join(each.message for each in report.notices)


def test_append_adds_at_the_end_and_passes_over_rows_that_are_there(pets, patch):
    before, shards = pets.rows(), pets.shards()
    rows = "id,kind,code,size\n" + '3,dog,003,"{""kg"": 3.5}"\n20,bird,007,"{""kg"": 1}"\n'
    report = patch(pets, "append", rows)
    assert (report.rows.added, report.rows.total, report.shards.built) == (1, 13, 1)
    assert pets.rows() == [*before, {"id": 20, "kind": 2, "code": "007", "size": {"kg": 1.0}}]
    assert pets.load()["train"].features["kind"].names == ["cat", "dog", "bird"]
    assert pets.shards().items() > shards.items()
    assert not patch(pets, "append", rows).changed
    assert not pets.verify(deep=True).problems


def test_upsert_changes_only_the_cells_that_it_gives(pets, patch):
    rows, shards = pets.rows(), pets.shards()
    fixes = [{"id": 1, "kind": "cat"}, {"id": 0, "code": None}, {"id": 11, "code": "011"}]
    changes = patch(pets, "upsert", fixes, command=shardship.diff).changes
    assert [(c.key, c.columns) for c in changes] == [("0", ["code"]), ("1", ["kind"])]
    assert pets.shards() == shards
    fixes.append({"id": 12, "kind": "dog"})
    with pytest.raises(DataError) as caught:
        patch(pets, "upsert", fixes)
    [asked] = caught.value.report.questions
    assert "'12' is not published, so this would add a row with null in code, size" in str(asked)
    patch(pets, "upsert", fixes, accept=["partial_rows"])
    rows[0]["code"], rows[1]["kind"] = None, 0
    assert pets.rows() == [*rows, {"id": 12, "kind": 1, "code": None, "size": None}]
    assert list(shards.items())[-1] in pets.shards().items()
    assert not patch(pets, "upsert", fixes).changed


def test_an_upsert_of_a_corrected_key_or_a_whole_row_asks_nothing(pets, patch):
    whole = {"id": 12, "kind": "dog", "code": None, "size": {"kg": 1.5}}
    report = patch(pets, "upsert", [{"id": 2, "kind": "dog"}, whole])
    assert (report.rows.changed, report.rows.added) == (1, 1)


def test_delete_needs_only_keys_and_tells_of_those_that_are_not_there(pets, patch):
    report = patch(pets, "delete", "id,why\n4,spam\n99,gone\n")
    assert [row["id"] for row in pets.rows()] == [n for n in range(12) if n != 4]
    assert [(each.kind, each.line) for each in report.notices] == [("no_such_key", 3)]
    assert not patch(pets, "delete", "id\n4\n").changed
    before = pets.published()
    with pytest.raises(RemovalError, match="remove 6 of the 11 rows"):
        patch(pets, "delete", [{"id": n} for n in range(7)])
    with pytest.raises(RemovalError, match="no rows left"):
        patch(pets, "delete", [{"id": n} for n in range(12)], allow_removals=True)
    assert pets.published() == before


@pytest.mark.parametrize(
    ("mode", "content", "expected"),
    [
        ("upsert", "id,code\n1,a\nx,b\n", ("bad_value", 3, "id")),
        ("upsert", [{"id": 1, "size": {"kg": "heavy"}}], ("bad_value", 1, "size.kg")),
        ("upsert", "id,kind\n1,0\n2,7\n", ("bad_value", 3, "kind")),
        ("upsert", "id,code\n1,a\n1,b\n", ("duplicate_key", 3, "id")),
        ("upsert", [{"id": 1}, {"id": 2, "knd": "cat"}], ("unknown_column", 2, "knd")),
        ("append", "id,code\n50,a\n1,b\n", ("key_taken", 3, "id")),
        ("delete", "id,code\n,001\n", ("missing_key", 2, "id")),
    ],
)
def test_a_bad_row_is_a_problem_with_its_line_and_nothing_changes(
    pets, patch, mode, content, expected
):
    before = pets.published()
    with pytest.raises(DataError) as caught:
        patch(pets, mode, content)
    assert (problems(caught)[0], pets.published()) == (expected, before)


def test_on_error_skip_leaves_out_bad_rows_but_never_a_column(pets, patch):
    report = patch(pets, "append", "id,code\n1,b\n50,a\nx,c\n", on_error="skip")
    assert (report.rows.added, report.rows.skipped, pets.rows()[-1]["id"]) == (1, 2, 50)
    with pytest.raises(DataError):
        patch(pets, "upsert", "id,new\n1,a\n2,b\n", on_error="skip")


def test_a_declared_column_is_added_to_every_shard(pets, patch):
    arguments = pets, "upsert", "id,born\n5,2024-01-31\n"
    report = patch(*arguments, command=shardship.diff, columns={"born": "date"})
    assert "born is new, so this rewrites every shard" in messages(report)
    assert (report.rows.changed, report.subsets[0].columns.added) == (1, {"born": "date32"})
    patch(*arguments, columns={"born": "date"})
    assert [row["born"] for row in pets.rows()[4:7]] == [None, datetime.date(2024, 1, 31), None]
    assert all(b"born" in data for data in pets.shards().values())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"columns": {"code": "int"}}, "published as string, and a patch cannot make it int64"),
        ({"key": "code"}, "published with the key id"),
        ({"prune": True}, "does not go with --mode"),
    ],
)
def test_a_patch_cannot_change_what_a_dataset_is(pets, patch, options, words):
    with pytest.raises(ConfigError, match=words):
        patch(pets, "upsert", "id,code\n1,5\n", **options)


def test_a_key_is_found_in_whichever_split_holds_it(project, patch):
    project.write_rows([{"id": n, "v": 0} for n in (1, 2, 5)])
    project.write_rows([{"id": n, "v": 0} for n in (2, 3)], "other.jsonl")
    manifests = {"train": "rows.jsonl", "test": "other.jsonl"}
    project.configure(manifest=manifests, key="id", name="only").upload()
    patch(project, "upsert", "id,v\n3,1\n4,1\n")
    with pytest.raises(DataError, match="1 problem") as caught:
        patch(project, "delete", "id\n2\n")
    assert "in both train and test" in caught.value.report.problems[0].message
    patch(project, "delete", "id\n2\n", split="train")
    patch(project, "append", "id,v\n1,7\n", split="extra")
    assert {k: rows.to_dict() for k, rows in project.load("only").items()} == {
        "train": {"id": [1, 5, 4], "v": [0, 0, 1]},
        "test": {"id": [2, 3], "v": [0, 1]},
        "extra": {"id": [1], "v": [7]},
    }
    assert list(project.load("only")) == ["train", "test", "extra"]


def test_a_batch_with_no_key_lands_once_and_is_known_by_its_files_too(project, patch):
    def append(seed, **options):
        rows = [{"n": 1, "clip": "a.bin"}, {"n": 1, "clip": "a.bin"}]
        return patch(project, "append", rows, {"a.bin": bytes([seed])}, **options)

    append(1, assets={"clip": "binary"})
    assert [append(seed).rows.added for seed in (1, 2, 1, 2)] == [0, 2, 0, 0]
    assert "appended to train before" in messages(append(2))
    assert [row["clip"]["bytes"] for row in project.rows()] == [b"\1", b"\1", b"\2", b"\2"]
    with pytest.raises(ConfigError, match="Name a column with --key"):
        patch(project, "upsert", "n\n1\n")


def test_media_columns_are_known_from_the_target(either, patch, hub):
    rows = either.embedded(either.gallery())
    either.upload()
    files = {"new/a.png": picture(50), "b.png": picture(51)}
    patch(either, "upsert", "id,image\nk3,new/a.png\nk99,b.png\n", files, accept=["partial_rows"])
    rows[3]["image"] = {"bytes": picture(50), "path": "new/a.png"}
    rows.append({"id": "k99", "note": None, "image": {"bytes": picture(51), "path": "b.png"}})
    assert either.rows() == rows
    with pytest.raises(DataError) as caught:
        patch(either, "append", "id,image\nx,none.png\ny,b.png\n", {"b.png": b"not a picture"})
    assert [each[:2] for each in problems(caught)] == [("missing_file", 2), ("wrong_kind", 3)]


def test_rows_that_are_known_by_a_file_are_patched_without_the_file(project, patch):
    rows = project.embedded(project.gallery(4, key=None))
    project.upload()
    patch(project, "upsert", "image,note\nimg/1.png,mended\n")
    patch(project, "delete", "image\nimg/2.png\n")
    patch(project, "upsert", "image\nimg/3.png\n", {"img/3.png": picture(9)})
    rows[1]["note"], rows[3]["image"]["bytes"] = "mended", picture(9)
    assert project.rows() == [rows[0], rows[1], rows[3]]
    with pytest.raises(DataError) as caught:
        patch(project, "upsert", "image,note\nimg/9.png,new\n")
    assert problems(caught) == [("unknown_path", 2, "image")]


def test_data_in_memory_is_a_patch_too(pets):
    places = {"out": pets.out, "work": pets.folder / "memory"}
    shardship.upload(
        pa.table({"id": pa.array([2], pa.int8()), "kind": [1]}), mode="upsert", **places
    )
    shardship.upload(iter([{"id": 30, "kind": "cat"}]), mode="append", **places)
    assert [(row["id"], row["kind"]) for row in pets.rows()[2::10]] == [(2, 1), (30, 0)]


def test_the_config_of_the_whole_upload_serves_for_a_patch(project):
    project.write("a.txt", "words")
    project.write_rows(
        [{"id": 1, "doc": "a.txt", "tag": "x"}, {"id": 2, "doc": "a.txt", "tag": "x"}]
    )
    assets = {"doc": {"type": "text", "as": "text"}}
    project.amend(key="id", assets=assets, columns={"tag": {"class_label": ["x", "y"]}}).upload()
    project.write("b.txt", "more")
    project.write_rows([{"id": 2, "doc": "b.txt"}, {"id": 1, "tag": "y"}])
    project.upload(mode="upsert")
    assert project.rows() == [
        {"id": 1, "text": "words", "tag": 1},
        {"id": 2, "text": "more", "tag": 0},
    ]
    assert not project.upload(mode="upsert").changed
    project.write_rows([{"id": 2}])
    project.upload(mode="delete")
    assert len(project.rows()) == 1


def test_revert_undoes_a_patch_so_that_it_can_land_again(on_lfs, patch):
    patch(on_lfs, "append", [{"n": 1}])
    report = patch(on_lfs, "append", [{"n": 2}])
    shardship.revert(repo=on_lfs.repo, to=report.previous, work=on_lfs.work)
    assert on_lfs.rows() == [{"n": 1}]
    assert patch(on_lfs, "append", [{"n": 2}]).rows.total == 2


def test_a_damaged_shard_is_not_patched_over(pets, patch):
    name, data = next(iter(pets.shards().items()))
    pets.tamper({name: data[::-1]})
    with pytest.raises(TargetError, match="missing or damaged"):
        patch(pets, "append", "id\n77\n")


def test_every_feature_comes_through_a_patch(project):
    def dataset(n):
        row = {
            "id": n,
            "grid": [[n, 0]],
            "pair": {"en": "a", "fr": "b"},
            "v": [0.5, n],
            "j": {"a": n},
        }
        return datasets.Dataset.from_list([row | {"tags": ["y"]}], features)

    features = datasets.Features(
        id=datasets.Value("int16"),
        grid=datasets.Array2D((1, 2), "int32"),
        pair=datasets.Translation(["en", "fr"]),
        v=datasets.List(datasets.Value("float32"), length=2),
        j=datasets.Json(),
        tags=datasets.List(datasets.ClassLabel(names=["x", "y"])),
    )
    shardship.upload(dataset(1), key="id", **project.places)
    shardship.upload(dataset(2), mode="append", **project.places)
    shardship.upload([dataset(3)[0], {"id": 1, "j": [1]}], mode="upsert", **project.places)
    loaded = project.load()["train"]
    assert loaded.features == features
    assert list(loaded) == [dataset(1)[0] | {"j": [1]}, dataset(2)[0], dataset(3)[0]]


def test_expect_judges_the_dataset_as_the_patch_would_leave_it(pets):
    pets.amend(expect={"not_null": ["kind"], "unique": ["code"]})
    pets.write_rows([{"id": 1, "code": "x"}, {"id": 2, "code": "011"}])
    with pytest.raises(DataError, match="breaks 1 rule") as caught:
        pets.upload(mode="upsert")
    assert "rows.jsonl:2" in str(caught.value.report.problems[0])
    pets.write_rows([{"id": 1, "code": "x"}])
    assert pets.upload(mode="upsert").rows.changed == 1


def test_a_deleted_key_is_gone_from_the_index_too(pets, patch):
    def packed_bytes():
        return sum(len(data) for path, data in pets.published().items() if path.endswith(".bin"))

    patch(pets, "upsert", "id,code\n4,x\n")
    patch(pets, "delete", "id\n4\n")
    index = json.loads(pets.published()[pets.metadata()["shardship"]["default"]])
    spans = [
        each[part] for each in index["splits"]["train"]["shards"] for part in ("keys", "digests")
    ]
    patched_rows = pets.published()[index["splits"]["train"]["patched_rows"]]
    assert packed_bytes() == sum(stop - start for _, start, stop in spans) + len(patched_rows)
    assert [
        c.key for c in patch(pets, "delete", "id\n0\n4\n11\n", command=shardship.diff).changes
    ] == ["0", "11"]


def test_a_patch_with_no_key_column_is_told_which_it_needs(pets, patch):
    with pytest.raises(DataError, match=r"known by 'id', and no row .* 'ids'"):
        patch(pets, "delete", "ids\n1\n")


def test_a_folder_of_classes_takes_one_class_a_sheet_of_labels_and_a_list_of_paths(project):
    def upload(source, mode):
        return shardship.upload(project.root / source, mode=mode, **project.places)

    for n, path in enumerate(["all/cat/0", "all/dog/1", "all/dog/2", "more/bird/3"]):
        project.write(f"{path}.png", picture(n))
    project.write("fix.csv", "image,label\ncat/0.png,dog\n")
    project.write("gone.txt", "dog/1.png\n")
    upload("all", "replace")
    upload("more", "append")
    assert upload("fix.csv", "upsert").rows.changed == 1
    upload("gone.txt", "delete")
    labels = [(row["image"]["path"], row["label"]) for row in project.rows()]
    assert labels == [("cat/0.png", 1), ("dog/2.png", 1), ("bird/3.png", 2)]


def test_a_batch_with_no_key_is_the_same_batch_in_any_order(project, patch):
    rows = [{"text": text} for text in "abc"]
    patch(project, "append", [{"text": "first"}])
    patch(project, "append", rows)
    assert not patch(project, "append", rows[::-1]).changed
