"""Promise 8: others' work survives."""

import io
import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardship import RemovalError, TargetError
from shardship.dataset.card import Card
from shardship.model import naming

THEIRS = """---
# Reviewed by legal
license:   mit
language: ['no']
unknown: {keep: me}
configs:
  # About x
  - config_name: x
    data_files: x/*.parquet   # all of them
  - config_name: default
    description: Ours and theirs
    data_files:
      - split: train
        path: data/train-*
      - split: train_extra
        path: data/train_extra-*
---
# Title

Prose, with a rule:

---
"""


def shard(*rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def test_a_smaller_release_replaces_a_larger_one(anywhere):
    anywhere.write_rows({"n": n} for n in range(5))
    anywhere.amend(shard_size=8).upload()
    assert len(anywhere.shards()) > 2
    anywhere.write_rows(rows := [{"n": n} for n in range(4)])
    anywhere.amend(shard_size="1MB").upload()
    assert anywhere.metadata()["dataset_info"][0]["splits"][0]["num_examples"] == 4
    assert (len(anywhere.shards()), anywhere.rows()) == (1, rows)
    assert "| `default` | `train` | 4 |" in anywhere.card()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_takeover_replaces_one_split_and_leaves_all_else(either, newline):
    others = {
        "x/0.parquet": shard({"word": "x"}),
        "data/train_extra-00000-of-00001.parquet": shard({"n": 7}),
        "default/train-00009-0123456789abcdef01234567.parquet": shard({"n": 8}),
        "default/notes.txt": b"mine",
    }
    card = THEIRS.replace("\n", newline)
    either.tamper(
        others | {"README.md": card, "data/train-00000-of-00001.parquet": shard({"n": 1})}
    )
    either.write_rows([{"n": 1, "new": "a"}, {"n": 2, "new": "b"}])
    either.upload(prune=True)
    files = either.published()
    assert files.items() >= others.items()
    assert "data/train-00000-of-00001.parquet" not in files
    assert either.card().startswith(card[: card.index("  - config_name: default")])
    assert either.card().endswith(card[card.index("# Title") :])
    assert either.metadata()["configs"][1]["description"] == "Ours and theirs"
    assert either.rows("x") == [{"word": "x"}]
    assert either.rows("default", "train_extra") == [{"n": 7, "new": None}]
    assert len(either.rows("default")) == 2
    assert not either.upload().changed


def test_taking_over_from_push_to_hub_keeps_its_other_split(on_hub):
    splits = {name: datasets.Dataset.from_dict({"n": [1, 2]}) for name in ("train", "test")}
    datasets.DatasetDict(splits).push_to_hub(on_hub.repo)
    on_hub.write_rows({"n": n} for n in range(3))
    [notice] = on_hub.upload().notices
    assert "default/test is kept" in notice.message
    assert on_hub.load().num_rows == {"test": 2, "train": 3}
    assert [path[:16] for path in on_hub.shards()] == ["data/test-00000-", "data/train-00000"]
    assert "data/test-00000-of-00001.parquet" in on_hub.shards()


@pytest.mark.parametrize("row", [{"n": "text"}, {"other": 1}, {"n": 0.5}])
def test_a_schema_that_would_break_a_kept_split_is_refused_before_any_upload(either, hub, row):
    either.write_rows([{"n": 1}])
    either.configure(manifest={"train": "rows.jsonl", "test": "rows.jsonl"}).upload()
    before, sent = either.published(), hub.stats["uploaded_bytes"]
    either.write_rows([row])
    with pytest.raises(TargetError, match=r"'test'.*column 'n'.*--prune"):
        either.configure(manifest="rows.jsonl").upload()
    assert (either.published(), hub.stats["uploaded_bytes"]) == (before, sent)
    either.upload(prune=True, allow_removals=True)
    assert either.is_as_from_scratch()


def test_a_subset_that_the_config_no_longer_names_stays_until_prune(either):
    either.write_rows([{"n": 1}])
    either.amend(subsets={"a": None, "b": None, "c": None}).upload()
    assert not either.amend(subsets={"a": None, "b": None}).upload().changed
    assert either.upload(prune=True, subset="a").rows.removed == 1
    assert either.is_as_from_scratch()


def test_a_neighbours_glob_does_not_take_in_our_shards(either):
    card = "---\nconfigs:\n- config_name: all\n  data_files: '**/*.parquet'\n---\n"
    either.tamper({"README.md": card, "theirs/0.parquet": shard({"word": "x"})})
    either.write_rows([{"n": 1}])
    assert "by name" in either.upload().notices[0].message
    assert (either.rows("all"), either.rows("default")) == ([{"word": "x"}], [{"n": 1}])


def test_with_no_card_only_numbered_shards_are_the_splits_own(project):
    mine = {"train.parquet": shard({"n": 1}), "other.parquet": shard({"x": 1}), "a.txt": b"a"}
    project.tamper(mine)
    project.write_rows([{"n": 1}, {"n": 2}])
    project.upload()
    assert project.published().items() >= mine.items()
    assert len(project.rows()) == 2


def test_a_card_whose_subsets_cannot_load_beside_ours_is_refused(project):
    project.write_rows([{"n": 1}])
    for entry, expected in [
        ("data_files: a.csv", "not Parquet"),
        ("default: true", "Give this subset a `name`"),
    ]:
        card = f"---\nconfigs:\n- config_name: x\n  {entry}\n---\n"
        project.tamper({"README.md": card, "a.csv": "n\n1"})
        with pytest.raises(TargetError, match=expected):
            project.upload()


def test_an_empty_split_is_left_out_with_a_notice(either):
    either.write_rows([{"n": 1}, {"n": 2}])
    either.write("test.csv", "n\n")
    report = either.configure(manifest={"train": "rows.jsonl", "test": "test.csv"}).upload()
    assert "'test' has no rows" in report.notices[0].message
    assert either.load().num_rows == {"train": 2}


def test_the_generated_section_is_refreshed_until_someone_edits_it(project):
    project.write_rows([{"n": 1}])
    project.upload()
    project.tamper({"README.md": project.card() + "\nMy words.\n"})
    project.write_rows([{"n": 1}, {"n": 2}])
    project.upload()
    assert project.card().endswith("My words.\n")
    assert "| 2 |" in project.card()
    project.tamper({"README.md": project.card().replace("## Loading", "## How to load")})
    body = Card(project.card()).body
    project.write_rows({"n": n} for n in range(3))
    project.upload()
    assert Card(project.card()).body == body


def test_card_settings_are_published_on_their_own(project):
    project.write_rows([{"n": 1}])
    project.upload()
    (project.folder / "about.md").write_text("# About\n")
    report = project.amend(card={"license": "mit", "body": "about.md"}).upload()
    assert (report.card, report.shards.built) == (["license", "body"], 0)
    assert project.card().endswith("---\n# About\n")


def test_users_text_stays_text_in_the_card(project):
    name = "a|b <script>`\n---\nc: d"
    project.write_rows([{name: "on", "no": 1}])
    project.amend(columns={"no": "class_label"}, card={"pretty_name": "x\n---\n"}).upload()
    assert project.rows() == [{name: "on", "no": 0}]
    assert "<script>" not in Card(project.card()).body
    assert Card(project.card()).data["pretty_name"] == "x\n---\n"


def test_a_card_in_flow_style_keeps_its_values():
    card = Card("---\n{license: mit, configs: [{config_name: a}]}\n---\nText")
    data = card.data | {"configs": [{"config_name": "b"}]}
    assert (Card(card.edited(data, card.body)).data, card.body) == (data, "Text")


def test_an_index_of_a_newer_format_is_refused(either, opened):
    either.gallery()
    either.upload()
    path = either.metadata()["shardship"]["default"]
    either.tamper({path: json.dumps({"format": 4})})
    opened.clear()
    for command in (either.upload, either.diff, either.verify):
        with pytest.raises(TargetError, match=r"format 4.*upgrade shardship"):
            command(fresh=True)
    assert not opened


def test_a_shards_name_shows_who_wrote_it():
    content = naming.content_id("0123456789abcdef0123")
    for spread in (False, True):
        assert naming.parse_shard_path(naming.shard_path("a b", "v1.x", 3, content, spread)) == (
            "a b",
            "v1.x",
            content,
        )
    assert naming.parse_shard_path(naming.shard_path("a", "train", 3, "0" * 24)) is None


def test_data_that_loads_without_a_card_is_never_hidden_silently(new_project):
    (named := new_project()).write_rows([{"n": 1}])
    named.tamper({"train.csv": "n\n1", "test.csv": "n\n2"})
    with pytest.raises(TargetError, match="default/test is not Parquet"):
        named.upload()
    (loose := new_project()).write_rows([{"n": 1}])
    loose.tamper({"mine.parquet": shard({"x": 1})})
    with pytest.raises(RemovalError, match="remove the column x"):
        loose.upload()
    loose.upload(allow_removals=True)
    assert loose.rows() == [{"n": 1}]
    assert "mine.parquet" in loose.published()


@pytest.mark.parametrize(
    "metadata",
    [
        "date: 2024-13-45",
        "a: [",
        "configs: [x]",
        "configs: [{data_dir: 2024}]",
        "dataset_info: {splits: {train: 3}}",
        "dataset_info: {features: [a]}",
    ],
)
def test_a_malformed_card_is_refused_and_left_alone(project, metadata):
    project.write_rows([{"n": 1}])
    project.tamper({"README.md": (card := f"---\n{metadata}\n---\n")})
    with pytest.raises(TargetError, match=r"README\.md cannot be read"):
        project.upload()
    assert project.card() == card
