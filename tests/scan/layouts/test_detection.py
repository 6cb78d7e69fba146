"""COCO, YOLO and VOC, as tools export them and as people break them."""

import json
import re

import pytest
from PIL import Image

from shardship import DataError
from shardship.storage.local import LocalStore
from tests.support import layouts
from tests.support.archives import pack
from tests.support.layouts import CLASSES, initialise, photo, problems_of, stored
from tests.support.project import settle
from tests.support.s3 import in_bucket


def line_of(project, path, text):
    lines = (project.root / path).read_text().split("\n")
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_coco_as_roboflow_exports_it(project):
    for seed, part in enumerate(("train", "valid")):
        layouts.write_coco(project, f"{part}/_annotations.coco.json", part, 2, seed)
    initialise(project)
    images = {split: [row["image"] for row in rows] for split, rows in stored(project).items()}
    assert images == {
        "train": ["train/0000.jpg", "train/0001.jpg"],
        "validation": ["valid/1000.jpg", "valid/1001.jpg"],
    }


def test_coco_as_it_is_downloaded(project, new_project):
    coco = layouts.write_coco(loose := new_project(), "unused.json", "val2017", 2)
    crowd = {
        "segmentation": {
            "counts": [3],
            "size": [coco["images"][1][side] for side in ("height", "width")],
        },
        "id": 7,
    }
    coco["annotations"].append(coco["annotations"][0] | crowd)
    pack(loose.root / "val2017", project.root / "val2017.zip", "val2017/")
    project.write("annotations/instances_val2017.json", json.dumps(coco).encode("utf-16"))
    captions = {"images": coco["images"], "annotations": [{"image_id": 0, "caption": "a"}]}
    project.write("annotations/captions_val2017.json", json.dumps(captions))
    assert "Left out: annotations/captions_val2017.json" in initialise(project)["remarks"][0]
    shapes = project.rows(split="validation")[1]["objects"]["segmentation"]
    assert shapes == [each["segmentation"] for each in coco["annotations"]]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"image_id": 77}, "has the image_id 77, and no image does"),
        ({"category_id": 77}, "has the category_id 77, which `categories` does not list"),
        ({"bbox": [77]}, "has the bbox [77]"),
    ],
)
def test_a_bad_coco_annotation_is_a_problem_with_its_line(project, change, expected):
    coco = layouts.write_coco(project, "train.json", "images")
    coco["annotations"][2] = {"marked": True} | coco["annotations"][2] | change
    project.write("train.json", json.dumps(coco, indent=1))
    with pytest.raises(DataError, match="1 problem"):
        project.configure(format="coco").upload()
    [problem] = problems_of(project)
    assert problem.startswith(f"train.json:{line_of(project, 'train.json', 'marked') - 1}: ")
    assert expected in problem


def test_a_declared_field_of_the_objects_leaves_their_classes(project):
    layouts.write_coco(project, "train.json", "images")
    project.configure(format="coco", columns={"objects.area": "list[float32]"}).upload()
    objects = project.load()["train"].features["objects"]
    assert objects["area"].feature.dtype == "float32"
    assert objects["category"].feature.names == CLASSES


def test_a_transform_keeps_the_image_and_the_order_of_the_classes(project):
    layouts.write_coco(project, "train.json", "images")
    project.write("../hooks.py", "def f(row, ctx): return row | {'n': len(row['objects']['id'])}")
    project.configure(format="coco", transform="hooks.py:f").upload()
    rows = project.load()["train"]
    assert rows.features["objects"]["category"].feature.names == CLASSES
    assert (rows[2]["n"], rows[2]["image"].width) == (2, rows[2]["width"])


def test_a_cut_coco_file_and_a_folder_with_none_are_named(project):
    with pytest.raises(DataError, match="Expected a JSON file with `images`"):
        project.configure(format="coco").upload()
    project.write("a.json", '{"images": [],\n"annotations": [}')
    with pytest.raises(DataError, match=r"a.json:2: this is not valid COCO"):
        project.amend(manifest="a.json").upload()


def test_an_edited_label_changes_one_row_and_an_unchanged_folder_is_not_read(project, opened):
    layouts.write_yolo(project, "images/train", "labels/train")
    project.write("data.yaml", "path: /gone/pets\ntrain: images/train\nnames: {0: a, 1: b, 2: c}")
    settle()
    project.configure(format="yolo").upload()
    opened.clear()
    assert not project.upload().changed
    assert not opened
    project.write("labels/train/0001.txt", "2 0.5 0.5 1 1")
    rows = project.upload().rows
    assert (rows.added, rows.changed, rows.removed) == (0, 1, 0)


def test_yolo_polygons_and_turned_photos(project):
    (turned := Image.Exif())[0x0112] = 6
    project.write("images/a.jpg", photo(40, 20, exif=turned))
    project.write("labels/a.txt", "1 0 0 0.5 0 0.5 0.25\n0 0.5 0.5 1 1\n")
    project.write("classes.txt", "\ufeffcat\r\ndog\r\n")
    initialise(project)
    [row] = stored(project)["train"]
    assert (row["width"], row["height"]) == project.load()["train"][0]["image"].size == (20, 40)
    assert row["objects"] == {
        "bbox": [[0, 0, 10, 10], [0, 0, 20, 40]],
        "category": ["dog", "cat"],
        "segmentation": [[[0, 0, 10, 0, 10, 10]], None],
    }


def test_yolo_says_which_split_is_not_there(project):
    layouts.write_yolo(project, "images", "labels", 2)
    project.write("data.yaml", f"train: images\ntest: ../test/images\nnames: {CLASSES}")
    found = initialise(project)
    assert found["subsets"] == {"default": ["train"]}
    assert "there is nothing at '../test/images'" in found["remarks"][0]


def test_a_slip_in_data_yaml_has_its_line(project):
    layouts.write_yolo(project, "images", "labels", 2)
    project.write("data.yaml", "train: images\nnames: {0: cat, null: dog}")
    with pytest.raises(DataError, match=r"data.yaml:2: expected a whole number"):
        project.configure(format="yolo").upload()


def test_bad_yolo_labels_are_problems_with_their_lines(project):
    layouts.write_yolo(project, "images", "labels")
    project.write("data.yaml", f"names: {CLASSES}")
    project.write("labels/0001.txt", "0 .5 .5 .1 .1\n\n3 .5 .5 .1 .1")
    project.write("labels/0002.txt", "0 20 20 5 5")
    project.write("labels/0003.txt", "cat .5 .5 .1 .1")
    project.write("labels/gone.txt", "0 .5 .5 .1 .1")
    assert [each.split(". ")[0] for each in problems_of(project.configure(format="yolo"))] == [
        "labels/gone.txt: no image has this name",
        "labels/0001.txt:3: there is no class 3",
        "labels/0002.txt:1: '0 20 20 5 5' is not in fractions of the image, from 0 to 1",
        "labels/0003.txt:1: a value is 'cat', which is not a number",
    ]
    assert [row["image"] for row in stored(project)["train"]] == [
        "images/0000.jpg",
        "images/0004.jpg",
    ]


def test_voc_takes_its_splits_and_classes_from_its_lists(project):
    layouts.write_voc(project, 4)
    project.write("labels.txt", "\n".join(CLASSES))
    for name, text in {
        "train": "0000\n0001",
        "val": "0002",
        "trainval": "0000\n0001\n0002",
    }.items():
        project.write(f"ImageSets/Main/{name}.txt", text)
    project.write("ImageSets/Main/cat_train.txt", "0000 -1")
    project.options["accept"] = "left_out"
    [remark] = initialise(project)["remarks"]
    assert "annotated, but left out: JPEGImages/0003.jpg" in remark
    loaded = project.load()
    assert {split: len(rows) for split, rows in loaded.items()} == {"train": 2, "validation": 1}
    assert loaded["train"].features["objects"]["category"].feature.names == CLASSES
    assert loaded["train"][0]["objects"] == {"bbox": [], "category": [], "difficult": []}


def test_bad_voc_files_are_problems(project):
    layouts.write_voc(project, 3)
    project.write("labels.txt", "zebra\ncat")
    project.write("Annotations/0001.xml", "<annotation>\n<object></annotation>")
    project.write("Annotations/0002.xml", layouts.voc_xml("0002", (9, 9), [(2, [1] * 4)]))
    project.write("Annotations/gone.xml", layouts.voc_xml("gone", (9, 9), []))
    assert [each[:50] for each in problems_of(project.configure(format="voc"))] == [
        "Annotations/0001.xml:2: this is not valid XML (mis",
        "Annotations/0002.xml: labels.txt has no class 'emu",
        "Annotations/gone.xml: there is no image 'gone.jpg'",
    ]
    assert len(stored(project)["train"]) == 1


def test_a_layout_in_a_bucket_is_read_on_threads_and_keeps_its_order(project, s3, monkeypatch):
    layouts.write_yolo(project, "images", "labels", 12)
    project.write("labels/0010.txt", "0 oops")
    local = project.configure(format="yolo").upload(on_error="skip")
    in_bucket(s3, project)
    monkeypatch.setattr("shardship.execution.threads._SLOW_SECONDS", -1)
    monkeypatch.setattr("shardship.execution.threads._verdicts", {})
    remote = project.upload(on_error="skip")
    assert (remote.changed, remote.rows.total) == (False, 11)
    assert list(map(str, remote.problems)) == list(map(str, local.problems))


def annotate(project, name, size, box):
    if name == "voc":
        return project.write("a.xml", layouts.voc_xml("a", size, [(0, box)]))
    image = {"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}
    coco = {"images": [image], "annotations": [{"image_id": 1, "bbox": box}]}
    return project.write("a.json", json.dumps(coco))


@pytest.mark.parametrize(
    ("name", "orientation", "stated", "complaint", "right"),
    [
        ("coco", 6, (100, 50), "is 50 by 100 pixels .* remove that tag", (50, 100)),
        ("voc", 6, (100, 50), "is 50 by 100 pixels .* swap the stated sides", (50, 100)),
        ("voc", 1, (200, 100), "its annotations are for 200 by 100", (100, 50)),
    ],
)
@pytest.mark.parametrize("embed", [True, False])
def test_annotations_fit_their_picture(project, name, orientation, stated, complaint, right, embed):
    (exif := Image.Exif())[0x0112] = orientation
    project.write("a.jpg", photo(100, 50, exif=exif))
    annotate(project, name, stated, [40, 40, 90, 90])
    settle()
    project.configure(format=name, assets={"image": {"type": "image", "embed": embed}})
    for _ in range(2):  # the second run goes by its checkpoints
        with pytest.raises(DataError) as caught:
            project.upload()
        assert re.search(complaint, str(caught.value.report.problems[0]))
    annotate(project, name, right, [40, 40, 90, 90])
    project.upload()
    [row] = project.load()["train"]
    assert row["image"].size == (row["width"], row["height"]) == right


def test_boxes_are_checked_with_one_read_even_if_no_size_is_stated(project, opened, monkeypatch):
    project.write("a.jpg", photo(100, 50))
    annotate(project, "coco", (None, None), [10, 60, 5, 5])
    with pytest.raises(DataError) as caught:
        project.configure(format="coco").upload()
    assert "the box [10.0, 60.0, 5.0, 5.0] lies outside it" in str(caught.value.report.problems[0])
    annotate(project, "coco", (100, 50), [10, 40, 5, 50])
    opened.clear()
    stream = LocalStore.open
    monkeypatch.setattr(LocalStore, "open", lambda s, f: opened.append(f.path) or stream(s, f))
    project.upload()
    assert opened.count("a.jpg") == 1


def test_a_mask_has_the_size_of_its_image(project):
    for name, width in (("a", 40), ("b", 20)):
        project.write(f"images/{name}.jpg", photo(40, 30))
        project.write(f"masks/{name}.png", photo(width, 30, "PNG"))
    [problem] = project.configure(format="masks").upload(on_error="empty").problems
    assert "'masks/b.png' is 20 by 30 pixels" in problem.message
    assert [row["mask"] for row in stored(project)["train"]] == ["masks/a.png", None]
    project.write("masks/b.png", photo(40, 30, "PNG"))
    assert project.upload().rows.changed == 1


def test_a_turned_photo_passes_once_its_tag_is_removed(project):
    (exif := Image.Exif())[0x0112] = 6
    project.write("a.jpg", photo(100, 50, exif=exif))
    annotate(project, "coco", (100, 50), [60, 10, 9, 9])
    with pytest.raises(DataError):
        project.configure(format="coco").upload()
    project.write("a.jpg", photo(100, 50))
    assert project.upload().rows.total == 1


def test_yolo_labels_that_reach_no_image_are_refused(project):
    project.write("frames/1.jpg", photo())
    project.write("data.yaml", "names: [cat]")
    label = project.write("rgb/1.txt", "0 .5 .5 1 1")
    with pytest.raises(
        DataError, match=r"rgb/1.txt labels no image. A label lies beside its image"
    ):
        project.configure(format="yolo").upload()
    label.rename(project.root / "frames/1.txt")
    project.upload()
    assert stored(project)["train"][0]["objects"]["category"] == ["cat"]
