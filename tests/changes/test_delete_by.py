"""Deleting across subsets, by key or by any field."""

import random

import pytest

import shardship
from shardship import ConfigError, RemovalError
from shardship.targets.folder import FolderTarget


@pytest.fixture
def posts(project):
    """Two subsets, whose rows have an author, some tags and a nested user."""
    for name, ids in (("sft", range(8)), ("dpo", range(4, 12))):
        rows = [
            {"id": n, "author": f"a{n % 4}", "tags": [f"t{n}", "all"], "meta": {"user": n // 2}}
            for n in ids
        ]
        project.write_rows(rows, f"{name}.jsonl")
    subsets = {name: {"manifest": f"{name}.jsonl"} for name in ("sft", "dpo")}
    project.configure(key="id", shard_size=120, subsets=subsets).upload()
    return project


def ids(project):
    return [[row["id"] for row in project.rows(name)] for name in ("sft", "dpo")]


def test_a_key_goes_from_every_subset_unless_one_is_named(posts, patch):
    report = patch(posts, "delete", "id\n5\n0\n99\n")
    assert [(each.kind, each.line) for each in report.notices] == [("no_such_key", 4)]
    shardship.upload(({"id": n} for n in (6,)), mode="delete", **posts.places)
    patch(posts, "delete", "id\n4\n", subset="dpo")
    assert ids(posts) == [[1, 2, 3, 4, 7], [7, 8, 9, 10, 11]]


@pytest.mark.parametrize(
    ("by", "source", "gone"),
    [
        ("author", "author\na1\nnobody\n", {1, 5, 9}),
        ("meta.user", "user\n2\n77\n", {4, 5}),
        ("meta.user", [{"meta": {"user": 2}}, {"meta": {"user": 77}}], {4, 5}),
        ("tags", "tags\nt7\nnone\n", {7}),
    ],
)
def test_every_row_that_holds_a_value_goes(posts, patch, by, source, gone):
    before = ids(posts)
    report = patch(posts, "delete", source, by=by)
    assert ids(posts) == [[n for n in each if n not in gone] for each in before]
    assert [each.kind for each in report.notices] == ["no_such_value"]
    with pytest.raises(RemovalError, match="undo"):
        posts.upload()


def test_values_may_stand_one_on_each_line(posts):
    listed = posts.folder / "elsewhere" / "authors.txt"
    listed.parent.mkdir()
    listed.write_text("a3\n")
    assert shardship.upload(listed, mode="delete", by="author", **posts.places).rows.removed == 4


def test_a_wrong_name_is_refused(posts, patch):
    with pytest.raises(ConfigError, match=r"no field 'autor'.*'author'"):
        patch(posts, "delete", "autor\na1\n", by="autor")
    with pytest.raises(ConfigError, match="has no column 'author'"):
        patch(posts, "delete", "name\nb\n", by="author")


def test_only_that_column_is_fetched_to_find_the_rows(project, patch, monkeypatch):
    chance, fetched, read = random.Random(0), [], FolderTarget.read
    rows = [{"who": f"w{n}", "body": chance.randbytes(100_000).hex()} for n in range(20)]
    shardship.upload(rows, shard_size="1MB", **project.places)
    monkeypatch.setattr(FolderTarget, "read", lambda *a: fetched.append(read(*a)) or fetched[-1])
    assert not patch(project, "delete", "who\nnobody\n", by="who").changed
    assert 0 < sum(map(len, fetched)) < sum(map(len, project.shards().values())) / 3


@pytest.mark.parametrize(
    ("name", "split", "left"),
    [("who.txt", "test", ["train"]), ("who.csv", "test", ["train"]), ("test.csv", None, [])],
)
def test_only_the_split_flag_narrows_the_search(project, name, split, left):
    rows = [{"who": who} for who in "abc"]
    shardship.upload({"train": rows, "test": rows}, **project.places)
    listed = project.folder / "elsewhere" / name
    listed.parent.mkdir()
    listed.write_text("a\n" if name.endswith(".txt") else "who\na\n")
    shardship.upload(listed, mode="delete", by="who", split=split, **project.places)
    assert [k for k, rows in project.load().items() if "a" in rows["who"]] == left


@pytest.mark.parametrize("rule", [{"column": "part"}, {"shares": {"train": 0.5, "test": 0.5}}])
def test_a_configs_rule_for_splits_does_not_narrow_the_search(project, rule):
    project.write_rows(
        {"id": n, "who": f"a{n % 5}", "part": ["train", "test"][n % 2]} for n in range(60)
    )
    project.amend(key="id", split=rule).upload()
    assert all("a0" in rows["who"] for rows in project.load().values())
    project.write_rows([{"who": "a0"}], "gone.jsonl")
    project.upload(manifest="gone.jsonl", mode="delete", by="who")
    assert [k for k, rows in project.load().items() if "a0" in rows["who"]] == []
