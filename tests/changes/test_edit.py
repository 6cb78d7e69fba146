"""Editing a published dataset, with no source."""

import random
import subprocess
import sys

import datasets
import numpy as np
import pytest

import shardship
from shardship import ConfigError, DataError, RemovalError
from shardship.targets.folder import FolderTarget
from tests.push.test_rivals import before_our_commit
from tests.support.media import picture
from tests.support.project import run


def edit(project, **options):
    return shardship.edit(**project.places | options)


def random_step(chance, copy, turn):
    """An edit or a patch, and the copy after `datasets` has done the same."""
    name = chance.choice([name for name in copy.column_names if name != "id"])
    numeric = [k for k, v in copy.features.items() if getattr(v, "dtype", "") == "int64"]
    numeric = [k for k in numeric if k != "id" and not hasattr(copy.features[k], "names")]
    kind, new = (
        chance.choice(["add", "map", "rename", "cast", "drop", "filter", "append"]),
        f"c{turn}",
    )
    if kind == "map" and numeric:

        def halve(row, _=None):
            return (
                {numeric[0]: row[numeric[0]] + 1}
                if row["id"] % 2
                else {numeric[0]: row[numeric[0]]}
            )

        return {"transform": halve}, copy.map(halve)
    if kind == "rename":
        return {"rename": {name: new}}, copy.rename_column(name, new)
    if kind == "cast" and numeric:
        cast = copy.cast_column(numeric[0], datasets.Value("float64"))
        return {"cast": {numeric[0]: "float64"}}, cast
    if kind == "drop" and len(copy.column_names) > 2:
        return {"drop": name}, copy.remove_columns(name)
    if kind == "filter":
        gone = chance.choice(copy["id"])
        options = {"transform": lambda row, ctx: ctx.drop("gone") if row["id"] == gone else {}}
        return options, copy.filter(lambda row: row["id"] != gone)
    if kind == "append":
        added = copy.select([0]).map(lambda _: {"id": 100 + turn})
        return {"data": added}, datasets.concatenate_datasets([copy, added])

    def add(batch, _=None):
        return {new: [n * turn for n in batch["id"]]}

    return {"transform": add, "batch_size": 5}, copy.map(add, batched=True)


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_do_what_datasets_does_to_a_copy(project, request, seed):
    chance = random.Random(seed)
    rows = [{"id": n, "n": n * n, "t": f"t{n}", "tags": [{"a": n}] * (n % 3)} for n in range(24)]
    copy = datasets.Dataset.from_list(rows).class_encode_column("t")
    shardship.upload(copy, key="id", shard_size=300, **project.places)
    for turn in range(40 if request.config.getoption("--full-sweep") else 7):
        options, copy = random_step(chance, copy, turn)
        if "data" in options:
            shardship.upload(options["data"], mode="append", **project.places)
        else:
            edit(project, max_disk=chance.choice([1, 2000, "1GB"]), **options)
        loaded = project.load(split="train")
        assert (loaded.features, loaded.to_list()) == (copy.features, copy.to_list())
        assert loaded.column_names == copy.column_names
    assert not shardship.verify(**project.places).problems


def test_an_embedding_is_added_to_pictures_that_are_fetched_once(project, monkeypatch):
    rows = project.embedded(project.gallery())
    project.upload()
    size, fetched, read = sum(map(len, project.shards().values())), [], FolderTarget.read

    def counted(target, snapshot, path, *span):
        content = read(target, snapshot, path, *span)
        fetched.append(len(content) if path.endswith(".parquet") else 0)
        return content

    def embed(columns, ctx):
        return {"vector": np.array([[len(each["bytes"]), 0.5] for each in columns["image"]], "f4")}

    monkeypatch.setattr(FolderTarget, "read", counted)
    report = edit(project, transform=embed, batch_size=5)
    assert (sum(fetched), report.rows.changed) == (size, 12)
    assert project.rows() == [row | {"vector": [len(row["image"]["bytes"]), 0.5]} for row in rows]
    assert project.load(split="train").features["vector"].feature.dtype == "float32"
    with pytest.raises(RemovalError, match="remove the column vector"):
        project.upload()


def test_a_picture_is_replaced_and_the_other_shards_stay(on_lfs):
    rows = on_lfs.embedded(on_lfs.gallery())
    before, shards = on_lfs.upload().commit, on_lfs.shards()
    new = {"bytes": picture(77), "path": "new.png"}

    def replace_one(row, ctx):
        if row["id"] == "k0":
            row["image"].update(new)
        return row

    assert edit(on_lfs, transform=replace_one, dry_run=True).changes[0].columns == ["image"]
    assert on_lfs.head() == before
    edit(on_lfs, transform=replace_one)
    assert on_lfs.rows() == [rows[0] | {"image": new}, *rows[1:]]
    assert len(shards.keys() - on_lfs.shards().keys()) == 1
    shardship.revert(to=before, **on_lfs.places)
    assert on_lfs.rows() == rows


def test_a_class_keeps_its_number_or_merges(project):
    rows = [{"id": n, "kind": kind} for n, kind in enumerate(["cta", "dog", "hound", "owl"])]
    shardship.upload(rows, key="id", columns={"kind": "class_label"}, **project.places)
    edit(project, rename_class=["kind:cta=cat", "kind:hound=dog"])
    loaded = project.load(split="train")
    assert (loaded.features["kind"].names, loaded["kind"]) == (["cat", "dog", "owl"], [0, 1, 1, 2])
    assert not edit(project, rename_class={"kind": {"cta": "cat"}}).changed


def test_the_key_and_the_rules_follow_a_renamed_field(project):
    rows = [{"id": n, "meta": {"n": n, "email": "x"}, "t": "a"} for n in range(3)]
    shardship.upload(rows, key="id", expect={"range": {"meta.n": [0, 9]}}, **project.places)
    flags = ["--rename", "id=uid", "--rename", "meta.n=score", "--drop", "meta.email"]
    places = [word for key, value in project.places.items() for word in (f"--{key}", str(value))]
    command = [
        sys.executable,
        "-m",
        "shardship",
        "edit",
        *places,
        *flags,
        "--cast",
        "t=class_label",
    ]
    result = run(command)
    assert (result.returncode, "3 changed" in result.stdout) == (0, True), result.stdout
    assert project.rows() == [{"uid": n, "meta": {"score": n}, "t": 0} for n in range(3)]
    with pytest.raises(DataError, match=r"range on meta\.score"):
        shardship.upload([{"uid": 1, "meta": {"score": 10}}], mode="upsert", **project.places)


def test_a_cast_that_would_alter_a_value_names_its_key(project):
    shardship.upload([{"id": "a", "x": 1.0}, {"id": "b", "x": 1.5}], key="id", **project.places)
    with pytest.raises(DataError, match=r"key 'b': x: 1\.5 cannot become int64") as caught:
        edit(project, cast={"x": "int64"})
    assert len(caught.value.report.problems) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ConfigError, "Say what to change"),
        ({"drop": "tx"}, ConfigError, "no field 'tx'"),
        ({"drop": "id"}, ConfigError, "is the key"),
        ({"rename": {"t": "id"}}, ConfigError, "'id' already"),
        ({"cast": "t=flot"}, ConfigError, "'flot' is not a type"),
        ({"transform": lambda row, ctx: {"id": 1}}, DataError, "another row's"),
        ({"transform": lambda row, ctx: {"t": None}}, RemovalError, "empty t in 3"),
        ({"transform": lambda row, ctx: ctx.drop("no") if row["id"] else {}}, RemovalError, "2 of"),
        ({"transform": lambda rows, ctx: {"t": ["a"]}, "batch_size": 3}, DataError, "1 problem"),
    ],
)
def test_what_is_refused(project, options, error, message):
    shardship.upload([{"id": n, "t": "a"} for n in range(3)], key="id", **project.places)
    before = project.published()
    with pytest.raises(error, match=message):
        edit(project, **options)
    assert project.published() == before


def test_keyless_rows_may_all_change_and_the_old_source_does_not_undo_it(project):
    rows = [{"t": f"t{n}"} for n in range(4)]
    shardship.upload(rows, **project.places)
    edit(project, transform=lambda row, ctx: {"t": row["t"].upper()})
    assert project.rows() == [{"t": f"T{n}"} for n in range(4)]
    edit(project, transform=lambda row, ctx: {"t": "t0"} if row["t"] == "T0" else {})
    with pytest.raises(RemovalError, match="undo"):
        shardship.upload([{"t": f"T{n}"} for n in range(4)], **project.places)


def test_a_source_that_has_a_mended_cell_may_change_the_others(project):
    rows = [{"id": n, "t": "a"} for n in range(5)]
    shardship.upload(rows, key="id", **project.places)
    edit(project, transform=lambda row, ctx: {"t": "mended"} if row["id"] == 1 else {})
    rows[2]["t"] = "news"
    with pytest.raises(RemovalError, match="did to 1 row"):
        shardship.upload(rows, **project.places)
    rows[1]["t"] = "mended"
    assert shardship.upload(rows, **project.places).rows.changed == 1


def test_rows_that_a_rival_appends_are_edited_too(project, patch, monkeypatch, tmp_path):
    shardship.upload([{"id": 1}, {"id": 2}], key="id", **project.places)
    before_our_commit(monkeypatch, lambda: patch(project, "append", [{"id": 3}]))
    calls = tmp_path / "calls"

    def double(row, ctx):
        with calls.open("a") as file:
            file.write(str(row["id"]))
        return {"twice": row["id"] * 2}

    edit(project, transform=double)
    assert project.rows() == [{"id": n, "twice": n * 2} for n in (1, 2, 3)]
    assert calls.read_text() == "123"


HOOK = """
import os, signal
def double(row, ctx):
    if row["id"] == int(os.environ["DIE_AT"]):
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    print(row["id"], flush=True, file=open(os.environ["CALLS"], "a"))
    return {"n": row["n"] * 2}
"""


def test_a_killed_edit_resumes_and_is_never_applied_twice(project, monkeypatch):
    shardship.upload([{"id": n, "n": 1} for n in range(400)], shard_size=1000, **project.places)
    (hook := project.folder / "hook.py").write_text(HOOK)
    monkeypatch.setenv("CALLS", str(calls := project.folder / "calls"))
    monkeypatch.setenv("DIE_AT", "399")
    places = [word for key, value in project.places.items() for word in (f"--{key}", str(value))]
    command = [sys.executable, "-m", "shardship", "edit", *places, "--transform", f"{hook}:double"]
    assert subprocess.run([*command, "--workers", "1"], capture_output=True).returncode
    monkeypatch.setenv("DIE_AT", "-1")
    calls.write_text("")
    commit = FolderTarget.commit

    def commit_and_die(target, revision, step, message):
        landed = commit(target, revision, step, message)
        if '"operation"' in message:
            raise KeyboardInterrupt
        return landed

    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
        dying.setattr(FolderTarget, "commit", commit_and_die)
        edit(project, transform=f"{hook}:double")
    assert 0 < len(calls.read_text().split()) < 100
    edit(project, transform=f"{hook}:double")
    assert {row["n"] for row in project.rows()} == {2}
    edit(project, transform=f"{hook}:double")
    assert {row["n"] for row in project.rows()} == {4}


def test_the_rows_that_wait_on_disk_stay_within_max_disk(project, monkeypatch):
    chance, most, send = random.Random(0), [], FolderTarget.send
    rows = [{"id": n, "body": chance.randbytes(20_000)} for n in range(100)]
    shardship.upload(rows, key="id", shard_size="100KB", **project.places)
    shardship.clean(**project.places)

    def measured(*arguments):
        most.append(sum(p.stat().st_size for p in project.work.rglob("*") if p.is_file()))
        send(*arguments)

    monkeypatch.setattr(FolderTarget, "send", measured)
    report = edit(project, rename={"body": "data"}, max_disk="500KB", workers=1)
    assert max(most) < 700_000 and report.shards.built == report.shards.total
    assert [row["data"] for row in project.rows()] == [row["body"] for row in rows]


def test_what_an_edit_forbids_is_not_shown_though_no_subset_is_named(project):
    shardship.upload([{"id": "mail ada@example.org", "n": 1}], key="id", **project.places)
    with pytest.raises(DataError) as refusal:
        edit(
            project,
            transform=lambda row, _: {"n": 2},
            expect={"forbid": {"id": "@example"}},
            dry_run=True,
        )
    assert [change.key for change in refusal.value.report.changes] == ["[hidden by expect.forbid]"]


def test_an_edit_keeps_the_rules_of_a_config_whose_data_names_the_subsets(project):
    project.write_rows([{"lang": "en", "text": "Hello."}])
    project.configure(
        manifest="rows.jsonl", name={"column": "lang"}, expect={"forbid": {"text": "@example"}}
    ).upload()
    with pytest.raises(DataError) as refusal:
        edit(project, config=project.config, transform=lambda *_: {"text": "ada@example.org"})
    assert [problem.kind for problem in refusal.value.report.problems] == ["expect_forbid"]
    assert project.rows("en") == [{"lang": "en", "text": "Hello."}]


def test_the_page_of_an_edit_may_go_to_stdout(project):
    project.gallery(2)
    project.upload()
    result = project.cli("edit", "--drop", "note", "--dry-run", "--html", "-", cwd=project.folder)
    assert "- column note" in result.stdout and "<!doctype html>" in result.stdout


def test_the_column_that_picks_the_shares_is_followed_when_it_is_renamed(project):
    options = project.places | {"split": {"shares": {"train": 0.5, "test": 0.5}}}
    shardship.upload([{"txt": f"old {n}"} for n in range(10)], **options)
    edit(project, rename={"txt": "text"})
    shardship.upload([{"text": f"new {n}"} for n in range(100)], mode="append", **options)
    assert min(map(len, project.load().values())) > 30
