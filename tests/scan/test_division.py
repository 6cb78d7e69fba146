"""Subsets from a column, and splits by shares."""

from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardship
from shardship import ConfigError, DataError
from tests.support.layouts import stored
from tests.support.media import picture, sound
from tests.support.project import settle

BY_LANGUAGE = {"name": {"column": "lang"}, "key": "id"}


def subsets(project):
    return {
        each["config_name"]: stored(project, each["config_name"])
        for each in project.metadata()["configs"]
    }


def rows(count):
    return [{"id": n, "lang": ["en", "fr", "pt-BR"][n % 3]} for n in range(count)]


@pytest.mark.parametrize("manifest", ["*.jsonl", "*.csv", "*.parquet"])
def test_each_value_is_a_subset_whose_rows_keep_their_order(project, manifest):
    for name, part in {"1": rows(9)[:4], "2": rows(9)[4:]}.items():
        project.write_rows(part, f"{name}.jsonl")
        project.write(
            f"{name}.csv", "id,lang\n" + "".join(f"{r['id']},{r['lang']}\n" for r in part)
        )
        pq.write_table(pa.Table.from_pylist(part), project.root / f"{name}.parquet")
    report = project.configure(manifest=manifest, default_subset="fr", **BY_LANGUAGE).upload()
    assert report.rows.total == 9
    expected = {name: {"train": rows(9)[at::3]} for at, name in enumerate(["en", "fr", "pt-BR"])}
    assert subsets(project) == expected
    assert project.rows() == rows(9)[1::3]


@pytest.mark.parametrize("form", [pa.Table.from_pylist, iter])
def test_so_it_is_for_data_in_memory(project, form):
    shardship.upload(form(rows(2)), **project.places, **BY_LANGUAGE)
    assert subsets(project) == {"en": {"train": rows(2)[:1]}, "fr": {"train": rows(2)[1:]}}


def test_a_change_builds_only_its_own_subset(project):
    project.write_rows(rows(6))
    settle()
    project.amend(drop=["lang"], **BY_LANGUAGE).upload()
    assert not project.upload().changed
    project.write_rows([{"id": 9, "lang": "fr"}, *rows(6), {"id": 0, "lang": "de", "new": 1}])
    report = project.upload()
    assert (report.rows.added, report.rows.changed, report.shards.built) == (2, 0, 2)
    assert subsets(project)["en"] == {"train": [{"id": 0}, {"id": 3}]}
    assert len(list(project.work.rglob("divisions/*"))) == 1


def test_one_subset_can_be_tried_alone_with_its_splits_and_files(project):
    project.write("a.png", picture())
    project.write_rows(row | {"fold": "test", "photo": "a.png"} for row in rows(9))
    project.amend(split={"column": "fold"}, assets={"photo": "image"}, drop="lang", **BY_LANGUAGE)
    project.upload(subset="fr", limit=2)
    assert subsets(project) == {
        "fr": {"test": [{"id": n, "fold": "test", "photo": "a.png"} for n in (1, 4)]}
    }


def test_a_later_subset_that_needs_exact_values_leaves_the_earlier_whole(project):
    arguments = [{"n": 1}, {"n": 0.5, "path": "/a"}]
    french = [{"id": at, "lang": "fr", "call": each} for at, each in enumerate(arguments)]
    project.write_rows([{"id": 0, "lang": "en", "call": {"n": 2.5}}, *french])
    project.amend(**BY_LANGUAGE).upload()
    assert [row["call"]["n"] for row in project.rows("en")] == [2.5]
    assert project.rows("fr") == french


def test_a_row_that_names_no_subset_is_a_problem_at_its_line(project):
    project.write_rows([*rows(2), {"id": 2, "lang": "a/b"}, {"id": 3}])
    with pytest.raises(DataError, match="2 problems"):
        project.amend(**BY_LANGUAGE).upload()
    report = project.upload(on_error="skip")
    assert [(each.line, each.field) for each in report.problems] == [(3, "lang"), (4, "lang")]
    assert (report.rows.total, report.rows.skipped) == (2, 2)


def test_a_column_that_cannot_name_subsets_is_refused(project):
    project.write_rows({"id": n, "lang": None} for n in range(4100))
    with pytest.raises(ConfigError, match="Did you mean 'lang'"):
        project.amend(name={"column": "lng"}).upload()
    with pytest.raises(DataError, match=r"No row names a subset.* rows.jsonl:1: lang"):
        project.amend(name={"column": "lang"}).upload()
    with pytest.raises(ConfigError, match="more than 4,000 subsets"):
        project.amend(name={"column": "id"}).upload()


def splits_by_id(project):
    return {row["id"]: split for split, each in stored(project).items() for row in each}


@pytest.mark.parametrize("key", ["id", None])
def test_shares_are_near_their_sizes_and_no_row_moves_as_the_data_grows(project, key):
    project.write_rows(rows(1000))
    project.amend(key=key, split={"shares": {"train": 0.7, "dev": 0.1, "test": 0.2}}).upload()
    sizes = Counter((before := splits_by_id(project)).values())
    assert sizes == pytest.approx({"train": 700, "dev": 100, "test": 200}, abs=45)
    project.write_rows(reversed(rows(1500)))
    project.upload()
    assert before.items() < splits_by_id(project).items()


def test_rows_that_share_by_share_a_split_and_audio_keeps_its_rate(project):
    project.write("a.wav", sound())
    project.write_rows({"id": n, "speaker": n % 20, "clip": "a.wav"} for n in range(60))
    split = {"shares": {"train": 0.5, "test": 0.5}, "by": "speaker"}
    assets = {"clip": {"type": "audio", "sampling_rate": 16000}}
    project.amend(key="id", split=split, assets=assets).upload()
    train, test = project.load(split=["train", "test"])
    assert set(train["speaker"]).isdisjoint(test["speaker"])
    assert train.features["clip"].sampling_rate == 16000


def test_the_folder_in_a_column_of_paths_gives_the_split(project):
    paths = ["seg_test/a/1.png", "seg_train/2.png", "loose.png", ".\\seg_test\\3.png"]
    for path in paths:
        project.write(path.replace("\\", "/"), picture())
    table = pa.table({"id": pa.array(range(4), pa.int8()), "photo": paths})
    pq.write_table(table, project.root / "rows.parquet")
    project.configure(manifest="rows.parquet", split={"folder": "photo"}).upload()
    assert splits_by_id(project) == {0: "test", 3: "test", 1: "train", 2: "train"}
    assert project.load()["test"].features["id"].dtype == "int8"
