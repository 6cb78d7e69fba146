"""From a folder to a dataset with a config alone: the shipped examples, and `init`."""

import json

import pytest

from shardship import ConfigError, DataError
from shardship.commands.init import init
from tests.support.media import SVG, picture, sound
from tests.support.project import CHECKOUT


def example(project, name):
    project.config = CHECKOUT / "configs" / "examples" / f"{name}.yaml"
    return project.upload(root=project.root)


def initialised(project):
    found = init(project.root)
    project.config = project.root / "shardship.yaml"
    project.upload()
    assert list(found["columns"]) == next(iter(project.load().values())).column_names
    assert all(f"#   {name}:" in project.config.read_text() for name in found["columns"])
    return project.config.read_text()


def image_folder(project):
    paths = ["train/cat/1.png", "train/dog/2.png", "val/dog/3.png"]
    for number, path in enumerate([*paths, "train/.hidden.png", "notes.doc"]):
        project.write(path, picture(number))
    return [{"image": project.file(path), "label": int("dog" in path)} for path in paths]


def test_folders_give_splits_and_labels(project):
    rows = image_folder(project)
    [notice] = example(project, "image-folder").notices
    assert "notes.doc" in notice.message
    assert (project.rows(), project.rows(split="validation")) == (rows[:2], rows[2:])
    assert project.load()["train"].features["label"].names == ["cat", "dog"]
    assert project.load()["train"][0]["image"].size == (16, 16)


def test_metadata_files_as_audiofolder_has_them(project):
    project.write("train/a.wav", sound(1))
    project.write("test/b.wav", sound(2))
    project.write("train/metadata.csv", "File_Name,text\na.wav,one\n")
    project.write("test/metadata.jsonl", '{"file_name": "b.wav", "text": "two"}')
    project.configure().upload()
    assert project.rows() == [{"audio": project.file("train/a.wav"), "text": "one"}]
    assert project.rows(split="test") == [{"audio": project.file("test/b.wav"), "text": "two"}]


def test_captions_beside_their_images(project):
    project.write("a/v1.2.png", picture())
    project.write("a/v1.2.txt", "A caption.\n")
    assert not example(project, "captions").notices
    assert project.rows() == [{"image": project.file("a/v1.2.png"), "caption": "A caption.\n"}]


def test_ljspeech(project):
    project.write("metadata.csv", 'LJ1|"Well, he said|"Well, he said\n007|so."|so."\n')
    project.write("wavs/LJ1.wav", sound(1))
    project.write("wavs/007.wav", sound(2))
    example(project, "ljspeech")
    assert [(row["id"], row["text"], row["audio"]) for row in project.rows()] == [
        ("LJ1", '"Well, he said', project.file("wavs/LJ1.wav")),
        ("007", 'so."', project.file("wavs/007.wav")),
    ]


def test_coco(project):
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 16, "height": 16} for n in (1, 2)]
    shapes = [[[0, 0, 4.5, 4]], {"counts": [3], "size": [16, 16]}]
    common = {"image_id": 1, "category_id": 7, "bbox": [0, 0, 4.5, 4], "area": 9, "iscrowd": 0}
    objects = [common | {"id": n, "segmentation": shape} for n, shape in enumerate(shapes)]
    coco = {"images": images, "annotations": objects, "categories": [{"id": 7, "name": "cat"}]}
    project.write("annotations/instances_val2017.json", json.dumps(coco))
    for image in images:
        project.write(f"val2017/{image['file_name']}", picture(kind="JPEG"))
    example(project, "coco")
    first, second = project.rows(split="validation")
    assert [each["segmentation"] for each in first["objects"]] == shapes
    assert (second["objects"], second["image"]) == ([], project.file("val2017/2.jpg"))


def test_a_split_column_with_keep_and_a_limit(project):
    project.write_rows({"n": n, "fold": ["test", "train"][n % 2], "x": 0} for n in range(9))
    report = project.amend(split={"column": "fold"}, keep=["n"]).upload(limit=2)
    assert (report.rows.total, report.rows.skipped) == (4, 0)
    assert project.rows() == [{"n": 1}, {"n": 3}]
    assert project.rows(split="test") == [{"n": 0}, {"n": 2}]


def test_a_bad_name_in_the_split_column_is_refused_before_anything_is_sent(on_lfs, hub):
    on_lfs.write_rows([{"fold": "train"}, {"fold": "a-b"}])
    with pytest.raises(DataError, match=r"rows.jsonl:2: fold: 'a-b' cannot name a split"):
        on_lfs.amend(split={"column": "fold"}).upload()
    assert {request.method for request in hub.log} == {"GET"}


def test_manifests_of_a_glob_are_read_in_natural_order(project):
    for number in (10, 2, 1):
        project.write_rows([{"n": number}], f"parts/deep/part-{number}.jsonl")
    project.configure(manifest="**/part-*.jsonl").upload()
    assert project.rows() == [{"n": 1}, {"n": 2}, {"n": 10}]


def test_a_csv_cell_can_hold_a_list_of_assets(project):
    project.write("a.png", picture())
    project.write("rows.csv", 'n,v1.0\n1,"[""a.png""]"\n2,\n')
    assets = {"v1\\.0[]": {"type": "image", "as": "images"}}
    project.configure(manifest="rows.csv", assets=assets).upload()
    assert project.rows() == [{"n": 1, "images": [project.file("a.png")]}, {"n": 2, "images": None}]


def test_init_on_an_image_folder(project):
    rows = image_folder(project)
    initialised(project)
    assert project.rows() == rows[:2]


def test_init_on_an_audio_folder(project):
    project.write("clips/a.wav", sound())
    project.write("metadata.csv", "file_name,text\nclips/a.wav,one\n")
    initialised(project)
    assert project.rows() == [{"audio": project.file("clips/a.wav"), "text": "one"}]


def test_init_finds_nested_assets_the_key_and_the_splits(project):
    project.write("package.json", '{"name": "unrelated"}')
    project.write("media/a.png", picture())
    project.write("media/a.svg", SVG)
    for split in ("train", "dev"):
        rows = [
            {
                "group_id": 1,
                "code": f"{split}{n}",
                "icon: x": "media/a.svg",
                "parts": [{"crop": "media/a.png"}],
            }
            for n in range(3)
        ]
        project.write(f"lists/{split}.json", json.dumps(rows))
    config = initialised(project)
    assert "\nkey: code\n" in config
    [row, *_] = project.load()["validation"]
    assert (row["icon: x"], row["parts"][0]["crop"].size) == (project.file("media/a.svg"), (16, 16))


def test_init_finds_a_split_column_and_captions(new_project):
    table, captioned = new_project(), new_project()
    table.write("data.tsv", "id\tsplit\n1\ttrain\n2\ttest\n")
    initialised(table)
    assert set(table.load()) == {"train", "test"}
    captioned.write("a.png", picture())
    captioned.write("a.txt", "A caption")
    initialised(captioned)
    assert captioned.rows()[0]["text"] == "A caption"


def test_init_never_overwrites(project):
    project.write("shardship.yaml", "mine")
    with pytest.raises(ConfigError, match="exists already"):
        init(project.root)
    assert (project.root / "shardship.yaml").read_text() == "mine"


def test_init_then_upload_with_no_arguments(project, run_command, monkeypatch):
    image_folder(project)
    monkeypatch.chdir(project.root)
    outputs = [run_command([verb]) for verb in ("init", "upload", "upload")]
    assert "Nothing changed" in outputs[-1]
    assert (project.root / "out" / "data" / "README.md").exists()


def test_metadata_files_may_differ_and_media_without_one_gets_a_notice(project):
    for path in ("test/a.png", "train/a.png", "val/a.png"):
        project.write(path, picture())
    project.write("test/metadata.csv", "file_name\na.png\n")
    project.write("train/metadata.csv", 'file_name,mask_file_names\na.png,"[""a.png""]"\n')
    [notice] = project.configure().upload().notices
    assert "val/a.png" in notice.message
    assert project.load()["train"][0]["masks"][0].size == (16, 16)


@pytest.mark.parametrize(("row", "expected"), [({}, "no column left"), ({"a\0": 1}, "NUL")])
def test_rows_that_could_not_be_loaded_are_refused(project, row, expected):
    project.write_rows([row])
    with pytest.raises(DataError, match=expected):
        project.upload()
