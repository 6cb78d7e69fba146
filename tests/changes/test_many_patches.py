"""Patches one after another, and at the same time."""

import json
import random

import pytest

import shardship
from shardship import TargetError
from tests.push.test_rivals import before_our_commit
from tests.support.oracle import loaded


def test_100_small_appends_leave_few_shards_and_a_small_index(project, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    chance, rows, most = random.Random(0), [], 0
    for _ in range(100):
        batch = [{"n": len(rows) + at} for at in range(chance.choice([1, 1, 2, 5, 30]))]
        shardship.upload(batch, mode="append", **project.places)
        rows, most = rows + batch, max(most, len(project.shards()))
    assert project.rows() == rows
    assert most <= 20
    sizes = {path.rpartition(".")[2]: len(data) for path, data in project.published().items()}
    assert sizes["md"] < 1500
    assert sizes["json"] < 10_000


def test_an_append_fetches_keys_and_one_fix_fetches_one_shard(on_lfs, patch, hub):
    def fetched():
        sizes = [each.bytes_out for each in hub.log if each.path.startswith("/cdn/")]
        hub.log.clear()
        return sum(sizes)

    chance = random.Random(0)
    on_lfs.write_rows({"id": n, "text": chance.randbytes(500).hex()} for n in range(4000))
    on_lfs.amend(key="id", shard_size="1MB").upload()
    sizes = [len(data) for data in on_lfs.shards().values()]
    fetched()
    patch(on_lfs, "append", [{"id": -1, "text": "new"}])
    assert fetched() == 5 * 4000  # five bytes for each key
    assert patch(on_lfs, "upsert", [{"id": 2000, "text": "mended"}]).shards.built == 1
    assert fetched() < max(sizes) + 200_000 < sum(sizes) / 3


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (("append", "id\n20\n"), ("append", "id\n21\n"), {21: None, 20: None}),
        (("upsert", "id,code\n0,a\n"), ("upsert", "id,code\n1,b\n"), {0: "a", 1: "b"}),
        (("upsert", "id,code\n0,a\n"), ("upsert", "id,code\n0,a\n1,b\n"), {0: "a", 1: "b"}),
        (("upsert", "id,code\n0,a\n"), ("upsert", "id,code\n0,a\n"), {0: "a"}),
        (("upsert", "id,code\n0,a\n"), ("upsert", "id,code\n0,b\n"), None),
        (("upsert", "id,code\n0,a\n"), ("delete", "id\n0\n"), None),
        (("delete", "id\n0\n"), ("upsert", "id,kind\n0,dog\n"), None),
        (("append", "id,code\n20,a\n"), ("append", "id,code\n20,b\n"), None),
    ],
)
def test_racing_patches_both_land_unless_they_touch_one_row(
    pets, patch, monkeypatch, ours, theirs, expected
):
    def rival():
        patch(pets, *theirs)
        after_theirs.append(pets.shards())

    codes, after_theirs = {row["id"]: row["code"] for row in pets.rows()}, []
    before_our_commit(monkeypatch, rival)
    if expected:
        patch(pets, *ours)
        assert [(row["id"], row["code"]) for row in pets.rows()] == [*(codes | expected).items()]
    else:
        with pytest.raises(TargetError, match="Someone else changed 1 row of this patch"):
            patch(pets, *ours)
        assert [pets.shards()] == after_theirs


def test_a_generator_that_loses_a_race_is_read_once(project, patch, monkeypatch):
    before_our_commit(monkeypatch, lambda: patch(project, "append", [{"n": 1}]))
    shardship.upload(({"n": n} for n in (2, 3)), mode="append", **project.places)
    assert project.rows() == [{"n": 1}, {"n": 2}, {"n": 3}]


def random_patch(chance, model):
    """Applies it to the model, a dict of rows by key."""
    mode, rows = chance.choice(["append", "upsert", "upsert", "delete"]), []
    for key in chance.sample(range(30), chance.randint(1, 4)):
        cells = {"kind": chance.choice(["a", "b", "c", None]), "tags": [0.5] * chance.randint(0, 2)}
        cells = {name: value for name, value in cells.items() if chance.random() < 0.7}
        if mode == "delete":
            model.pop(key, None)
        elif mode == "append" and key in model:
            cells = model[key]
        else:
            model[key] = model.get(key, {"kind": None, "tags": None}) | cells
        rows.append({"id": key} | cells)
    return mode, rows


@pytest.mark.parametrize("seed", range(2))
def test_random_patches_do_to_a_dataset_what_they_do_to_a_dict(on_lfs, patch, request, seed):
    chance, model = random.Random(seed), {key: {"kind": "a", "tags": [1.5]} for key in range(15)}
    on_lfs.write_rows({"id": key} | cells for key, cells in model.items())
    on_lfs.amend(key="id", columns={"kind": "class_label"}, shard_size=100).upload()
    for _ in range(50 if request.config.getoption("--full-sweep") else 5):
        before, commit = json.loads(json.dumps(list(model.items()))), on_lfs.head()
        patch(on_lfs, *random_patch(chance, model), accept="partial_rows")
        names = on_lfs.metadata()["dataset_info"][0]["features"][1]["dtype"]["class_label"]["names"]
        names = dict(enumerate(names.values()))
        rows = [
            (key, names.get(kind), None if tags is None else list(tags))
            for key, kind, tags in loaded(on_lfs.published())["default"]
        ]
        assert rows == [(key, *cells.values()) for key, cells in model.items()]
        assert not on_lfs.verify(deep=True).problems
        old = dict(before)
        differing = {str(key) for key in old | model if old.get(key) != model.get(key)}
        changes = shardship.diff(repo=on_lfs.repo, from_=commit, work=on_lfs.work).changes
        assert {change.key for change in changes} == differing
