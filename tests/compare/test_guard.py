"""The removal guard refuses what it can foresee before anything is sent."""

import datasets
import pytest

import shardship
from shardship import RemovalError


def refusal(project, hub):
    sent, before = hub.stats["uploaded_bytes"], project.published()
    with pytest.raises(RemovalError) as caught:
        project.upload()
    assert (hub.stats["uploaded_bytes"], project.published()) == (sent, before)
    assert caught.value.report.shards.built == 0
    return str(caught.value)


@pytest.mark.parametrize("by", ["shardship", "push_to_hub"])
def test_rows_replaced_by_many_others(on_lfs, hub, by):
    rows = [{"id": n} for n in range(440)]
    on_lfs.amend(key="id").write_rows(rows[:40])
    if by == "shardship":
        on_lfs.upload()
    else:
        datasets.Dataset.from_list(rows[:40]).push_to_hub(on_lfs.repo)
    on_lfs.write_rows(rows[40:])
    assert "remove 40 of the 40 rows" in refusal(on_lfs, hub)
    on_lfs.write_rows(rows[20:])
    assert on_lfs.upload().rows.removed == 20


def test_a_column_of_files_that_gives_way_to_their_names(on_lfs, hub):
    on_lfs.gallery(3)
    on_lfs.upload()
    on_lfs.amend(assets={})
    assert "change image in default from image to string" in refusal(on_lfs, hub)
    assert on_lfs.diff().removals == ["change image in default from image to string"]


def test_a_column_that_the_config_renames_or_drops_is_asked_for(project):
    project.gallery(3)
    project.upload()
    project.amend(assets={"image": {"type": "image", "as": "photo"}}, drop=["note"])
    assert list(project.upload().subsets[0].columns.removed) == ["note", "image"]


def upload(project, rows, **options):
    return shardship.upload(rows, **project.places | options)


ROWS = [{"id": n, "t": f"t{n}", "score": n / 2} for n in range(10)]


@pytest.mark.parametrize(
    ("mode", "rows"),
    [
        ("upsert", [{"id": 1, "t": "mended"}]),
        ("append", [{"id": 10, "t": "t10", "score": 5.0}]),
        ("delete", [{"id": 1}]),
    ],
)
def test_the_old_source_does_not_undo_a_patch(on_lfs, hub, mode, rows):
    on_lfs.amend(key="id", shard_size=100).write_rows(ROWS)
    on_lfs.upload()
    upload(on_lfs, rows, mode=mode)
    assert "undo what patches or edits did to 1 row" in refusal(on_lfs, hub)
    assert on_lfs.diff().removals == ["undo what patches or edits did to 1 row of default/train"]
    # The source catches up, and has news of its own in the same rows.
    on_lfs.write_rows(row | {"score": 9.5} if row["id"] < 3 else row for row in on_lfs.rows())
    assert not on_lfs.upload().notices
    on_lfs.write_rows(ROWS)
    assert on_lfs.upload().changed


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize(
    ("change", "loss"),
    [
        (lambda row: {"id": row["id"], "score": row["score"]}, "remove the column t"),
        (lambda row: row | {"t": None}, "empty t in 10|remove 10"),
        (lambda row: row | {"t": ""}, "empty t in 10|remove 10"),
        (lambda row: row | {"id": row["id"] + 50}, "remove 10 of the 10"),
    ],
)
def test_what_a_slip_would_lose(project, key, change, loss):
    upload(project, ROWS, key=key)
    with pytest.raises(RemovalError, match=loss):
        upload(project, list(map(change, ROWS)))
    assert project.rows() == ROWS


def test_keyless_rows_may_gain_a_column_and_be_mended(project):
    upload(project, ROWS)
    rows = [row | {"lang": "en"} for row in ROWS]
    upload(project, rows)
    upload(project, [row | {"t": "mended"} for row in rows[:4]] + rows[4:])
    edited = [row | {"score": 7.5} for row in rows]
    with pytest.raises(RemovalError, match="with one, an edited row would show as edited"):
        upload(project, edited)
    assert upload(project, edited, key="id").rows.changed == 10


def test_a_sparse_column_counts_by_its_own_values(project):
    rows = [row | {"note": "n" if row["id"] in (0, 1, 9) else None} for row in ROWS]
    upload(project, rows, key="id", shard_size=100)
    with pytest.raises(RemovalError, match="empty note in 3"):
        upload(project, [row | {"note": None} for row in rows], shard_size=100)
    assert upload(project, [*rows[:9], rows[9] | {"note": None}], shard_size=100).changed


def test_a_trial_removes_nothing(project):
    project.write_rows(ROWS)
    project.upload()
    with pytest.raises(RemovalError, match=r"remove 5 of the 10.* a target of its own"):
        project.upload(limit=5)


def test_prune_with_no_config_keeps_to_its_own_subset(project):
    for name in ("en", "fr", "de"):
        upload(project, {"train": ROWS, "test": ROWS}, subset=name)
    upload(project, ROWS, subset="en", prune=True)
    assert [list(project.load(name)) for name in ("en", "fr")] == [["train"], ["train", "test"]]


def test_a_subset_that_its_column_no_longer_names_is_a_removal(project):
    project.write_rows([{"lang": "en", "n": 1}, {"lang": "fr", "n": 2}])
    project.amend(name={"column": "lang"}).upload()
    project.write_rows([{"lang": "en", "n": 1}])
    with pytest.raises(RemovalError, match="remove 1 of the 1 rows of fr/train"):
        project.upload()
    assert not project.upload(subset="en").changed
    project.upload(allow_removals=True)
    assert [each["config_name"] for each in project.metadata()["configs"]] == ["en"]


def test_a_pull_request_is_judged_against_its_base_and_starts_from_its_head(on_lfs):
    rows = [{"id": n} for n in range(100)]
    upload(on_lfs, rows, key="id")
    first = upload(on_lfs, rows[:60], pr=True).pull_request
    with pytest.raises(RemovalError, match="remove 65 of the 100"):
        upload(on_lfs, rows[:35], pr=True)
    upload(on_lfs, [{"id": 100}], mode="append")
    second = upload(on_lfs, [{"id": 101}], mode="append", pr=True).pull_request
    assert first != second
    assert len(on_lfs.rows(revision="refs/pr/2")) == 102


def test_prune_spares_what_only_this_run_leaves_out(project):
    project.write_rows(ROWS)
    project.amend(manifest={"train": "rows.jsonl", "test": "rows.jsonl"}).upload()
    assert not project.upload(split="test", prune=True).changed
    project.amend(manifest="rows.jsonl")
    with pytest.raises(RemovalError, match="default/test"):
        project.upload(limit=20, prune=True)


def test_a_share_that_has_lost_its_rows_is_a_removal(project):
    project.write_rows(ROWS)
    project.amend(key="id", split={"shares": {"train": 0.7, "test": 0.3}}).upload()
    project.write_rows(project.rows())
    with pytest.raises(RemovalError, match="default/test"):
        project.upload()


def test_deleted_rows_do_not_come_back_with_their_split_or_in_another(either):
    source = {"train": ROWS[:7], "test": ROWS[7:]}
    upload(either, source, key="id")
    upload(either, ROWS[7:], mode="delete", allow_removals=True)
    assert (list(either.load()), either.verify(deep=True).problems) == (["train"], [])
    for old in (source, ROWS):
        with pytest.raises(RemovalError, match=r"undo .* 3 rows"):
            upload(either, old)
    upload(either, [ROWS[0] | {"id": 50}], mode="append", split="test")
    with pytest.raises(RemovalError, match=r"undo .* 3 rows"):
        upload(either, {"test": [*ROWS[7:], ROWS[0] | {"id": 50}]})
    upload(either, [{"id": 50}], mode="delete", allow_removals=True)
    upload(either, ROWS[:7], prune=True)
    assert len([path for path in either.published() if "/rows/" in path]) == 1
    assert upload(either, source).rows.added == 3


def test_a_shard_of_upserted_rows_does_not_just_go(project):
    upload(project, ROWS, key="id", shard_size=1)
    upload(project, [{"id": 9, "t": "mended"}], mode="upsert")
    with pytest.raises(RemovalError, match="undo"):
        upload(project, ROWS[:9], shard_size=1)


def test_a_source_may_fill_in_what_an_append_left_out(project):
    upload(project, ROWS[:9], key="id")
    upload(project, [{"id": 9, "t": "t9"}], mode="append")
    assert upload(project, ROWS).rows.changed == 1


@pytest.mark.parametrize(("full", "empty"), [(["a"], []), ({"box": [1]}, {"box": []})])
def test_lists_that_lose_their_items_are_emptied(project, full, empty):
    upload(project, [row | {"found": full} for row in ROWS], key="id")
    with pytest.raises(RemovalError, match="empty found in 10"):
        upload(project, [row | {"found": empty} for row in ROWS])


@pytest.mark.parametrize("asked", [{"columns": {"score": "string"}}, {"drop": ["meta.email"]}])
def test_keyless_rows_may_change_as_the_config_asks(project, asked):
    rows = [row | {"meta": {"lang": "en", "email": "a@example.org"}} for row in ROWS]
    upload(project, rows)
    with pytest.raises(RemovalError, match="remove 10 of the 10"):
        upload(project, [row | {"t": "other"} for row in rows], **asked)
    assert upload(project, rows, **asked).changed


def test_a_guessed_key_does_not_excuse_replacing_keyless_rows(project):
    upload(project, [{"id": n, "t": "monday"} for n in range(3)])
    table = project.write("tuesday.csv", "id,t\n0,a\n1,b\n2,c\n")
    project.config.unlink()
    with pytest.raises(RemovalError, match="remove 3 of the 3"):
        shardship.upload(table, **project.places)
    assert shardship.upload(table, key="id", **project.places).rows.changed == 3


def test_a_guessed_key_does_not_make_edits_of_an_unrelated_table(project):
    project.config.unlink()

    def table(day, edited=()):
        rows = (f"{n},{day if n not in edited else 'mended'} {n}\n" for n in range(1, 7))
        return project.write(f"{day}/rows.csv", "id,text\n" + "".join(rows))

    upload(project, table("monday"))
    assert upload(project, table("monday", edited=[2])).rows.changed == 1
    with pytest.raises(RemovalError, match=r"replace 6 of the 6 rows.*give it with --key"):
        upload(project, table("tuesday"))
    assert upload(project, table("tuesday"), key="id").rows.changed == 6
    assert upload(project, table("monday")).rows.changed == 6
