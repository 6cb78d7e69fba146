"""A published dataset as the source of an upload."""

import io
import pickle
import re
import shlex
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import HfApi

import shardship
from shardship.dataset.index import blob_of
from shardship.dataset.published import Published
from shardship.errors import ConfigError, DataError, RemovalError, TargetError
from shardship.run.copies import linked_streams
from shardship.targets.folder import FolderTarget
from shardship.targets.retry import Retry
from tests.support.media import picture, sound

ROWS = [{"id": n, "text": f"t{n}", "email": f"{n}@example.org"} for n in range(8)]


def address(project):
    return f"hf://datasets/{project.repo}" if project.repo else str(project.out)


def copy(source, target, at="", **options):
    return shardship.upload(address(source) + at, retry_for=5, **target.places | options)


def publish(project, rows=ROWS, **options):
    return shardship.upload(rows, **project.places | options)


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def sent_bytes(hub):
    return hub.stats["lfs_bytes"] + hub.stats["xet_bytes"]


@pytest.fixture
def pair(new_project):
    return new_project("lfs"), new_project("lfs")


@pytest.fixture
def folders(new_project):
    return new_project(), new_project()


@pytest.mark.parametrize("kinds", [("lfs", "lfs"), ("folder", "lfs"), ("lfs", "folder")])
def test_a_copy_is_the_same_dataset(new_project, kinds):
    source, target = map(new_project, kinds)
    for name, rows in {"a": ROWS[:3], "b": ROWS[3:5], "c": ROWS[5:]}.items():
        source.write_rows(rows, f"{name}.jsonl")
    source.write("LICENSE", "Be kind.")
    source.write("card.md", "# Staging\n\nBy hand.\n")
    subsets = {
        "sft": {"manifest": {"dev": "a.jsonl", "validation": "b.jsonl"}, "key": "id"},
        "dpo": {"manifest": "c.jsonl", "columns": {"text": "class_label"}},
    }
    card = {"license": "mit", "extra_gated_prompt": "Agree.", "body": "data/card.md"}
    source.configure(subsets=subsets, card=card, files=["LICENSE"], default_subset="dpo")
    source.upload(expect={"not_null": ["text"]})

    assert shardship.diff(address(source), **target.places).rows.added == 8
    assert copy(source, target).shards.built == 0
    assert target.shards() == source.shards()
    assert target.metadata() | {"shardship": None} == source.metadata() | {"shardship": None}
    assert target.card().endswith("---\n# Staging\n\nBy hand.\n")
    assert target.published()["LICENSE"] == b"Be kind."
    assert list(target.load("sft")) == ["dev", "validation"]
    assert not copy(source, target).changed
    with pytest.raises(DataError, match="not_null"):
        publish(target, [{"id": 9}], mode="append", subset="sft", split="dev")


@pytest.mark.parametrize("has_one_region", [True, False])
def test_the_hub_copies_shards_where_it_can(new_project, hub, has_one_region):
    source, target = new_project("xet"), new_project("xet")
    rows = source.gallery(24)
    source.upload()
    hub.limits.has_one_region, shards = has_one_region, len(source.shards())
    hub.log.clear()
    report = copy(source, target)
    fetched = [each for each in hub.log if each.path.endswith(".parquet")]
    assert (report.shards.copied, report.shards.uploaded, len(fetched)) == (
        (shards, 0, 0) if has_one_region else (0, shards, shards)
    )
    publish(source, [{"id": "k3", "note": "mended"}], mode="upsert")
    report = copy(source, target)
    assert (report.rows.changed, report.shards.copied + report.shards.uploaded) == (1, 1)
    rows[3]["note"] = "mended"
    assert target.rows() == source.embedded(rows)
    assert not shardship.verify(**target.places).problems


def test_shards_that_the_hub_did_not_copy_after_all_are_sent(new_project, hub):
    source, target = new_project("xet"), new_project("xet")
    publish(source)

    def lose_them(request):
        if "/commit/" in request.path:
            hub.on_request = None
            hub.state["repos"][target.repo]["objects"].clear()

    hub.on_request = lose_them
    assert copy(source, target).shards.uploaded == 1
    assert target.shards() == source.shards()


def test_a_revision_is_copied_unless_it_is_erased(pair):
    source, target = pair
    publish(source, key="id", tag="v1")
    publish(source, [{"id": 0}], mode="delete")
    copy(source, target, "@v1")
    assert target.rows() == ROWS
    shardship.erase(keep=1, erase_tags=True, yes=True, **source.places)
    with pytest.raises(ConfigError, match="has been erased"):
        copy(source, target, "@v1")


def test_the_guard_and_the_rules_of_the_target_hold(folders):
    source, target = folders
    publish(source, key="id")
    copy(source, target, expect={"range": {"id": [0, 10]}})
    publish(source, [ROWS[0] | {"id": 11}], mode="append")
    with pytest.raises(DataError, match="range on id"):
        copy(source, target)
    publish(source, [{"id": 11}], mode="delete")
    publish(target, [ROWS[0] | {"id": 9}], mode="append")
    with pytest.raises(RemovalError, match="undo what patches"):
        copy(source, target)
    publish(source, drop="email")
    with pytest.raises(RemovalError, match="remove the column email"):
        copy(source, target)
    copy(source, target, allow_removals=True)
    assert target.rows() == source.rows()


def test_patches_of_the_source_are_not_taken_for_the_targets_own(folders):
    source, target = folders
    publish(source, ROWS[:4], key="id")
    for row in ROWS[4:]:
        publish(source, [row], mode="append")
        copy(source, target)
    publish(source, [{"id": 7}], mode="delete")
    assert copy(source, target).rows.removed == 1


def test_rows_are_filtered_and_moved_and_columns_dropped(pair):
    source, target = pair
    rules = {"unique": ["email", "id"]}
    parts = {"train": ROWS[:6], "test": ROWS[6:]}
    publish(source, parts, key="id", columns={"text": "class_label"}, expect=rules)

    def sort(row, ctx):
        return ctx.drop("odd") if row["id"] % 2 else row | {"to": None if row["id"] else "test"}

    copy(source, target, transform=sort, split={"column": "to"}, drop=["to", "email"])
    loaded = target.load()
    assert {name: list(each["id"]) for name, each in loaded.items()} == {
        "train": [2, 4],
        "test": [0, 6],
    }
    assert loaded["test"].features == source.load()["test"].remove_columns("email").features
    with pytest.raises(DataError) as stop:
        copy(source, target)
    assert [each.kind for each in stop.value.report.questions] == ["safeguards"]


def test_the_safeguards_of_the_source_stop_others_but_not_the_next_copy(folders):
    source, target = folders
    publish(source, key="id", drop="email")
    copy(source, target)
    publish(source, [row | {"new": 1} for row in ROWS], key="id", drop="email")
    assert copy(source, target).changed
    with pytest.raises(DataError) as stop:
        publish(target, [row | {"new": 1} for row in ROWS])
    assert [each.kind for each in stop.value.report.questions] == ["safeguards"]


def test_a_text_that_was_read_from_a_file_is_not_taken_for_a_path(folders):
    source, target = folders
    source.write("a.txt", "Words.")
    source.write_rows([{"body": "a.txt", "n": 1}])
    source.amend(assets={"body": "text"}).upload()
    source.amend(root=".", drop="n")  # a config above a published folder is not in the way
    copy(source, target, drop="n")
    assert not copy(source, target, drop="n").changed
    assert target.rows() == [{"body": "Words."}]


def test_a_row_that_names_the_split_it_is_in_joins_those_that_name_none(folders):
    source, target = folders
    publish(source, [{"id": n, "to": to} for n, to in enumerate(["", "train", "test", None])])
    copy(source, target, split={"column": "to"}, drop=["to"])
    assert target.rows() == [{"id": 0}, {"id": 1}, {"id": 3}]
    assert target.rows("default", "test") == [{"id": 2}]


def test_subsets_and_splits_are_chosen_renamed_appended_and_pruned(folders):
    source, target = folders
    publish(source, {"train": ROWS[:6], "test": ROWS[6:]}, key="id")
    copy(source, target, split="test", subset="few")
    assert (list(target.load("few")), target.rows("few", "test")) == (["test"], ROWS[6:])
    with pytest.raises(ConfigError, match=r"no 'tset'.*test"):
        copy(source, target, split="tset")
    copy(source, target, mode="append", subset="few", split="train")
    assert target.rows("few") == ROWS[:6]
    copy(source, target, prune=True)
    assert list(target.metadata()["shardship"]) == ["default"]


@pytest.mark.parametrize("kinds", [("xet", "xet"), ("folder", "lfs"), ("lfs", "folder")])
def test_linked_files_are_copied_and_their_links_lead_to_the_copy(new_project, hub, kinds):
    source, target = map(new_project, kinds)
    source.gallery(3, assets={"image": {"type": "image", "embed": False}})
    source.upload()
    hub.log.clear()
    copy(source, target)
    if kinds[0] == "xet":
        assert not [each for each in hub.log if each.path.endswith(".png")]
    for number, row in enumerate(target.rows()):
        place, _, path = row["image"]["path"].partition("/.shardship-files/")
        assert place.partition("@")[0] == address(target).replace("\\", "/")
        assert target.published()[f".shardship-files/{path}"] == picture(number)
    assert not copy(source, target).changed
    assert not shardship.verify(**target.places).problems
    assert not source.repo or not copy(source, source).changed


def test_another_tools_parquet_is_copied_byte_for_byte(pair):
    source, target = pair
    files = {f"data/train-0000{n}-of-00002.parquet": parquet(ROWS[n::2]) for n in range(2)}
    source.tamper(files)
    copy(source, target)
    assert list(target.shards().values()) == list(files.values())
    source.tamper({"data/train-00001-of-00002.parquet": parquet(ROWS[1:6:2])})
    report = copy(source, target)
    assert (report.rows.removed, report.shards.uploaded) == (1, 1)
    assert target.rows() == source.rows()
    assert not copy(source, target).changed and not copy(source, source).changed


def test_a_damaged_source_is_refused(folders):
    source, target = folders
    publish(source)
    source.tamper({next(iter(source.shards())): None})
    with pytest.raises(DataError, match="missing or damaged"):
        copy(source, target)
    card = "---\nconfigs:\n- {data_files: '*.csv'}\n- {config_name: b, data_files: b.jsonl}\n---\n"
    source.tamper({"README.md": card, "b.jsonl": '{"n": 1}'})
    with pytest.raises(DataError, match=r"No file .* default/train"):
        copy(source, target)


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


CSV_CARD = '---\nconfigs:\n- config_name: default\n  data_files: a.csv\n  sep: ";"\n---\nMine.\n'
PICTURES = {"train/cat/1.png": picture(1), "train/dog/2.png": picture(2)}
THIRD = {"image": {"bytes": picture(3), "path": "3.png"}}
OTHER_FORMATS = {
    "jsonl": ({"train.jsonl": '{"n": 1}\n{"n": 2}\n', "test.jsonl": '{"n": 3}\n'}, {"n": 4}),
    "csv": ({"README.md": CSV_CARD, "a.csv": "n;m\n1;x\n"}, {"n": 4, "m": "y"}),
    "images": (PICTURES, THIRD | {"label": 0}),
    "zip": ({"train.zip": zipped({"1.png": picture(1)})}, THIRD),
}


def without_files(rows):
    return [{k: v for k, v in row.items() if k != "image"} for row in rows]


@pytest.mark.parametrize("kind", OTHER_FORMATS)
def test_the_advice_to_convert_works_as_printed(on_lfs, kind):
    files, new = OTHER_FORMATS[kind]
    on_lfs.tamper(files)
    before, rows = on_lfs.load(), on_lfs.rows()
    with pytest.raises(TargetError) as refusal:
        publish(on_lfs, [new], mode="append")
    _, _, url, _, repo = shlex.split(re.findall("`(shardship .*)`", str(refusal.value))[0])
    shardship.upload(url, repo=repo, work=on_lfs.work)
    publish(on_lfs, [new], mode="append")
    after, found = on_lfs.load(), on_lfs.rows()
    assert {k: v.features for k, v in after.items()} == {k: v.features for k, v in before.items()}
    assert without_files(found) == without_files([*rows, new])
    assert "image" not in new or found[0]["image"]["bytes"] == picture(1)


def test_a_folder_of_sounds_with_metadata_is_read_without_a_decoder(pair):
    source, target = pair
    source.tamper({"a.wav": sound(), "metadata.csv": "file_name,words\na.wav,Hello\n"})
    copy(source, target)
    [shard] = target.shards().values()
    audio = {"bytes": sound(), "path": "a.wav"}
    assert pq.read_table(io.BytesIO(shard)).to_pylist() == [{"audio": audio, "words": "Hello"}]


@pytest.mark.parametrize("kind", ["jsonl", "csv", "images"])
def test_the_advice_to_convert_a_folder_works_as_printed(project, kind):
    files, new = OTHER_FORMATS[kind]
    project.config.unlink()
    project.tamper(files)
    rows = without_files(project.rows())
    with pytest.raises(TargetError) as refusal:
        publish(project, [new], mode="append")
    _, _, folder, _, out = shlex.split(re.findall("`(shardship .*)`", str(refusal.value))[0])
    shardship.upload(folder, out=out, work=project.work)
    project.out = project.out.with_name("out-parquet")
    publish(project, [new], mode="append")
    assert without_files(project.rows())[:-1] == rows


def test_only_the_converted_files_may_be_hidden(pair):
    source, target = pair
    source.tamper({"train.jsonl": '{"n": 1}\n'})
    target.tamper({"train.jsonl": '{"n": 2}\n'})
    with pytest.raises(RemovalError, match=r"hide train.jsonl"):
        copy(source, target)
    first = source.head()
    source.tamper({"train.jsonl": '{"n": 3}\n'})
    with pytest.raises(RemovalError, match=r"hide train.jsonl"):
        copy(source, source, f"@{first}")


def test_what_load_dataset_cannot_read_is_refused_and_one_file_is_still_a_manifest(pair):
    source, target = pair
    source.tamper({"train.jsonl": '{"n": 1}\n', "test.jsonl": "{]\n"})
    with pytest.raises(DataError, match=r"`load_dataset` fails on test.jsonl"):
        copy(source, target)
    copy(source, target, "/train.jsonl")
    assert not copy(source, target, manifest="train.jsonl").changed
    assert target.rows() == [{"n": 1}]


@pytest.mark.parametrize(
    ("theirs", "ours", "complaint"),
    [
        ({"private": True}, {}, "is private"),
        ({"gated": "auto"}, {}, "open to everyone"),
        ({"gated": "manual"}, {"gated": "auto"}, "has `gated: auto`"),
        ({"gated": "auto"}, {"gated": "manual"}, None),
        ({"gated": "auto"}, {"private": True}, None),
    ],
)
def test_a_copy_is_not_more_open_than_its_source_unasked(pair, theirs, ours, complaint):
    source, target = pair
    publish(source, **{"private": False} | theirs)
    publish(target, **{"private": False} | ours)
    if complaint:
        with pytest.raises(ConfigError, match=f"{complaint}.*--public"):
            copy(source, target)
    copy(source, target, private=False if complaint else None)


def test_a_new_repo_gets_the_gate_of_its_source(pair):
    source, target = pair
    publish(source, private=False, gated="manual")
    assert copy(source, target, private=False).visibility == "gated"
    assert HfApi().dataset_info(target.repo).gated == "manual"


def test_the_generated_part_of_the_card_names_the_copy(pair):
    source, target = pair
    publish(source)
    source.tamper({"README.md": source.card() + "\nMy words.\n"})
    copy(source, target)
    card = target.card()
    assert source.repo not in card
    assert target.repo in card
    assert "My words." in card


def test_a_linked_file_can_be_sent_by_another_process(project):
    source = project
    source.gallery(1, assets={"image": {"type": "image", "embed": False}})
    source.upload()
    folder = FolderTarget(source.out, Retry(1))
    [stream] = linked_streams(Published(folder), folder, {blob_of(picture(0))})
    with pickle.loads(pickle.dumps(stream)).open() as file:
        assert file.read() == picture(0)
