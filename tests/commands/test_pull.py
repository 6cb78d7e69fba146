"""`pull`, and uploading what it wrote."""

import json
import random

import datasets
import pyarrow.parquet as pq
import pytest
from PIL import Image

import shardship
from tests.support.features import random_feature
from tests.support.media import picture, sound


def pull(project):
    shardship.pull(project.source, folder := project.folder / "pulled")
    return folder


def changes(folder):
    return [(each.key, each.change, each.columns) for each in shardship.diff(folder).changes]


def assert_round_trip(project):
    before, folder = project.published(), pull(project)
    assert changes(folder) == []
    report = shardship.upload(folder)
    assert (report.changed, report.shards.built, project.published()) == (False, 0, before)
    return folder


def test_an_edited_caption_or_picture_changes_just_its_row(either):
    either.gallery(40, split={"shares": {"train": 0.7, "test": 0.3}})
    total = either.upload().shards.total
    folder = assert_round_trip(either)
    manifest = folder / "train.jsonl"
    first = json.loads(manifest.read_text().splitlines()[0])
    manifest.write_text(manifest.read_text().replace(f'"{first["note"]}"', '"mended"'))
    assert changes(folder) == [(first["id"], "changed", ["note"])]
    assert shardship.upload(folder).shards.built <= 2 < total
    (folder / first["image"]).write_bytes(picture(99))
    assert changes(folder) == [(first["id"], "changed", ["image"])]


def test_captions_from_text_files_survive_pull_init_and_upload(project):
    for number in range(3):
        project.write(f"{number}.png", picture(number))
        project.write(f"{number}.txt", f"caption {number}")
    caption = {"type": "text", "path": "{file_name.stem}.txt"}
    project.configure(assets={"caption": caption}).upload()
    rows, folder = project.rows(), assert_round_trip(project)
    (folder / "shardship.yaml").unlink()
    shardship.init(folder)
    assert shardship.upload(folder, out=project.out).rows.changed == 0
    assert project.rows() == rows


def test_subsets_nested_files_and_repeated_keys(project):
    project.write("a.wav", sound())
    project.write("train.jsonl", "a file whose name the rows need")
    parts = [{"clip": "a.wav", "blob": "train.jsonl"}, {"clip": None, "blob": None}]
    project.write_rows([{"a.b: #": "no", "parts": parts}, {"a.b: #": "no", "parts": None}])
    assets = {"parts[].clip": {"type": "audio", "sampling_rate": 8000}, "parts[].blob": "binary"}
    subsets = {"default": {"assets": assets}, "null": {"key": "a.b: #", "unique_key": False}}
    project.amend(subsets=subsets).upload()
    folder = assert_round_trip(project)
    shardship.upload(folder, out=(copy := project.folder / "copy"))
    assert {path.read_bytes() for path in copy.rglob("*.parquet")} == {*project.shards().values()}


@pytest.mark.parametrize("seed", range(10, 20))
def test_random_features_reach_another_target_as_they_were(project, seed):
    chance = random.Random(seed)
    columns = {f"c{n}": random_feature(chance) for n in range(chance.randint(1, 3))}
    features = datasets.Features({name: feature for name, (feature, _) in columns.items()})
    cells = {name: [make() for _ in range(8)] for name, (_, make) in columns.items()}
    table = datasets.Dataset.from_dict(cells, features).data.table
    pq.write_table(table, project.root / "rows.parquet")
    project.configure(manifest="rows.parquet").upload()
    [before] = project.out.rglob("*.parquet")
    shardship.upload(pull(project), out=(copy := project.folder / "copy"))
    [after] = copy.rglob("*.parquet")
    assert after.read_bytes() == before.read_bytes()


def test_pictures_with_no_path_or_the_same_path_get_files_of_their_own(on_lfs):
    cells = [Image.new("RGB", (4, 4), colour) for colour in ("red", "red")]
    cells += [{"bytes": picture(seed), "path": "1.png"} for seed in (1, 2)]
    features = datasets.Features({"image": datasets.Image(), "n": datasets.Value("int8")})
    datasets.Dataset.from_dict({"image": cells, "n": range(4)}, features).push_to_hub(on_lfs.repo)
    folder = assert_round_trip(on_lfs)
    paths = [
        json.loads(line)["image"] for line in (folder / "train.jsonl").read_text().splitlines()
    ]
    assert (len({*paths}), {path[-4:] for path in paths}) == (4, {".png"})
    assert (folder / paths[3]).read_bytes() == picture(2)
    (folder / paths[0]).write_bytes(picture(3))
    rows = on_lfs.rows()
    shardship.upload(folder)
    assert on_lfs.rows() == [{"image": {"bytes": picture(3), "path": None}, "n": 0}, *rows[1:]]


def test_a_patched_dataset_keeps_its_shards(project):
    project.write_rows({"id": n} for n in range(3))
    project.amend(key="id").upload()
    project.write_rows([{"id": 3}])
    project.upload(mode="append")
    assert len(project.shards()) == 2
    folder = assert_round_trip(project)
    lines = (folder / "train.jsonl").read_text().splitlines(keepends=True)
    (folder / "train.jsonl").write_text("".join(reversed(lines)))
    shardship.upload(folder)
    assert [row["id"] for row in project.rows()] == [3, 2, 1, 0]


def test_a_second_pull_loses_no_edit(project):
    project.write_rows([{"n": 1}])
    project.upload()
    folder = pull(project)
    assert not shardship.pull(project.out, folder).changed
    project.write_rows([{"n": 1}, {"n": 2}])
    project.upload()
    assert shardship.pull(project.out, folder).notices == []
    (folder / "train.jsonl").write_text("edited")
    config = (folder / "shardship.yaml").read_text() + "private: false\n"
    (folder / "shardship.yaml").write_text(config)
    [notice] = shardship.pull(project.out, folder).notices
    assert "now in train.jsonl.1.bak" in notice.message
    assert (folder / "train.jsonl.1.bak").read_text() == "edited"
    assert ((folder / "shardship.yaml").read_text(), changes(folder)) == (config, [])


@pytest.mark.parametrize("name", ["shardship.yaml", "train.jsonl"])
def test_a_folders_own_config_or_rows_are_left_alone(project, name):
    project.gallery(1)
    project.upload()
    (folder := project.folder / "pulled").mkdir()
    (folder / name).write_text("mine")
    [notice] = shardship.pull(project.out, folder).notices
    assert f"has a {name} of its own" in notice.message
    assert {*folder.iterdir()} == {folder / "img", folder / name}
    assert (folder / name).read_text() == "mine"


def test_a_feature_that_a_config_cannot_name_is_kept_by_the_manifest(project, new_project):
    features = datasets.Features({"dna": datasets.BioSequence(decode=False)})
    cells = [{"bytes": b">a\nACGT", "path": "a.fasta"}, {"bytes": b">b\nAC", "path": None}, None]
    shardship.upload(datasets.Dataset.from_dict({"dna": cells}, features), **project.places)
    folder, copy = assert_round_trip(project), new_project()
    assert (folder / "a.fasta").read_bytes() == b">a\nACGT"
    shardship.upload(folder, out=copy.out)
    assert list(copy.shards().values()) == list(project.shards().values())


def test_a_row_whose_columns_are_bytes_and_path_is_not_taken_for_a_file(project):
    def rows(*names):
        return [{"bytes": name.encode(), "path": name} for name in names]

    shardship.upload(rows("a"), out=project.source, key="path")
    assert shardship.upload(rows("b"), out=project.source, mode="append").rows.added == 1
    page = project.folder / "diff.html"
    shardship.diff(rows("a", "b", "newcomer"), out=project.source, key="path", html=page)
    assert "newcomer" in page.read_text(encoding="utf-8")
    assert pq.read_table(pull(project) / "train.parquet").to_pylist() == rows("a", "b")


def test_your_own_file_is_kept_and_one_that_a_pull_wrote_is_replaced(project):
    project.gallery(2)
    project.upload()
    (images := project.folder / "pulled" / "img").mkdir(parents=True)
    (images / "0.png").write_bytes(b"mine")
    pull(project)
    project.write("img/1.png", picture(99))
    project.upload()
    assert shardship.pull(project.out, images.parent).notices == []
    expected = {"0.png": picture(0), "0.png.1.bak": b"mine", "1.png": picture(99)}
    assert {path.name: path.read_bytes() for path in images.iterdir()} == expected


def test_a_copy_has_the_card_the_files_and_classes_with_odd_names(either, new_project):
    labels = datasets.Features({"label": datasets.ClassLabel(names=["", " a", "a"])})
    data = datasets.Dataset.from_dict({"label": [0, 1, 2, None]}, labels)
    either.write("LICENSE", "Be kind.")
    card = {"license": "mit", "extra_gated_prompt": "Say why."}
    shardship.upload(data, root=either.root, files="LICENSE", card=card, **either.places)
    either.tamper({"README.md": either.card() + "\nWritten by hand.\n"})
    (either.folder / "pulled").mkdir()
    (either.folder / "pulled/README.md").write_text("My notes.")
    folder, copy = assert_round_trip(either), new_project("lfs")
    shardship.upload(folder, repo=copy.repo)
    assert (copy.rows(), copy.load()["train"].features) == (list(data), labels)
    assert copy.metadata().items() >= card.items()
    assert copy.card().endswith("\nWritten by hand.\n")
    assert copy.repo in copy.card()
    assert either.source not in copy.card()
    assert copy.published()["LICENSE"] == b"Be kind."
    assert (folder / "README.md").read_text() == "My notes."


@pytest.mark.parametrize(
    "files",
    [
        {
            "train-0.jsonl": '{"n": 1.5, "on": "2024-01-02", "x": {"tags": ["a"]}}\n',
            "train-1.jsonl": '{"n": 2}\n',
            "test.jsonl": '{"n": 3, "x": {"tags": []}}\n',
        },
        {"train.csv": "zip,text\n007,NA\n12,fine\n"},
    ],
)
def test_a_repo_of_text_tables_is_copied_as_its_readers_get_it(on_lfs, project, files):
    on_lfs.tamper(files)
    pull(on_lfs)
    on_lfs.tamper({name: files[name].replace("2}", "4}") for name in files})
    shardship.upload(pull(on_lfs), out=project.out)
    ours, theirs = project.load(), on_lfs.load()
    assert {name: (each.features, list(each)) for name, each in ours.items()} == {
        name: (each.features, list(each)) for name, each in theirs.items()
    }


def test_linked_files_are_restored_and_stay_linked(either):
    either.gallery(3, assets={"image": {"type": "image", "embed": False}})
    either.upload()
    folder = assert_round_trip(either)
    assert [(folder / f"img/{n}.png").read_bytes() for n in range(3)] == [*map(picture, range(3))]
    shardship.upload(folder, out=(copy := either.folder / "copy"))
    assert len(list(copy.rglob("*.png"))) == 3
