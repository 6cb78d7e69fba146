"""From `init` to `load_dataset`, each layout agrees with a reader that others wrote."""

import io
import json
import os

import numpy as np
import pytest

from tests.support import layouts
from tests.support.layouts import CLASSES, initialise, photo
from tests.support.project import undecoded
from tests.support.systems import needs

pytestmark = pytest.mark.filterwarnings("ignore:OpenCV")


def test_coco_agrees_with_pycocotools(project):
    from pycocotools.coco import COCO

    for seed, part in enumerate(("train2017", "val2017")):
        layouts.write_coco(project, f"annotations/instances_{part}.json", part, 8, seed)
    assert initialise(project)["remarks"] == []
    loaded = project.load()
    for split, part in (("train", "train2017"), ("validation", "val2017")):
        theirs = COCO(project.root / f"annotations/instances_{part}.json")
        names = loaded[split].features["objects"]["category"].feature.names
        assert names == [each["name"] for each in theirs.loadCats(theirs.getCatIds())]
        assert list(loaded[split]["image_id"]) == theirs.getImgIds()
        for row in undecoded(loaded[split]):
            [image] = theirs.loadImgs([row["image_id"]])
            assert row["image"] == project.file(f"{part}/{image['file_name']}")
            assert (row["width"], row["height"]) == (image["width"], image["height"])
            expected, ours = theirs.loadAnns(theirs.getAnnIds([image["id"]])), row["objects"]
            for key in ("id", "bbox", "area", "iscrowd", "segmentation", "category_id"):
                assert ours[key] == [each[key] for each in expected]
            categories = [theirs.cats[each["category_id"]]["name"] for each in expected]
            assert [names[number] for number in ours["category"]] == categories


def assert_same_objects(ours, theirs):
    names = ours.features["objects"]["category"].feature.names
    expected = {os.path.basename(path): each for path, each in theirs.annotations.items()}
    assert len(ours) == len(expected) == 8
    for row, decoded in zip(undecoded(ours), ours, strict=True):
        detections = expected[row["image"]["path"].rpartition("/")[2]]
        corners = [[x, y, x + w, y + h] for x, y, w, h in row["objects"]["bbox"]]
        np.testing.assert_allclose(np.reshape(corners, (-1, 4)), detections.xyxy, atol=1e-3)
        categories = [theirs.classes[number] for number in detections.class_id]
        assert [names[number] for number in row["objects"]["category"]] == categories
        assert decoded["image"].size == (row["width"], row["height"])


def test_yolo_agrees_with_supervision(project):
    from supervision import DetectionDataset

    description = project.write(
        "data.yaml", f"train: ../train/images\nval: ../valid/images\nnc: 3\nnames: {CLASSES}"
    )
    for seed, part in enumerate(("train", "valid")):
        layouts.write_yolo(project, f"{part}/images", f"{part}/labels", 8, seed)
    assert initialise(project)["remarks"] == []
    loaded = project.load()
    for split, part in (("train", "train"), ("validation", "valid")):
        folders = [str(project.root / part / name) for name in ("images", "labels")]
        theirs = DetectionDataset.from_yolo(*folders, str(description))
        assert loaded[split].features["objects"]["category"].feature.names == theirs.classes
        assert_same_objects(loaded[split], theirs)


def test_voc_agrees_with_supervision(project):
    from supervision import DetectionDataset

    layouts.write_voc(project, 8)
    assert initialise(project)["remarks"] == []
    folders = [str(project.root / name) for name in ("JPEGImages", "Annotations")]
    assert_same_objects(project.load()["train"], DetectionDataset.from_pascal_voc(*folders))


@needs("posix")
def test_tars_agree_with_webdataset(project):
    import webdataset

    tars = [str(project.root / f"train-{number:04}.tar") for number in range(2)]
    for shard, tar in enumerate(tars):
        with webdataset.TarWriter(tar) as writer:
            for number in (9, 10, 2):
                sample = {"__key__": f"v1.0/s{shard}{number}", "cls": number, "txt": f"é{number}\n"}
                sample |= {"jpg": photo(number + 8), "seg.png": photo(kind="PNG"), "bin": b"\xff"}
                sample |= {"json": {"tags": ["a"], "n": number}, "npy": np.eye(2, dtype="float32")}
                writer.write(sample)
    assert initialise(project)["remarks"] == []
    ours = project.load()["train"]
    theirs = list(webdataset.WebDataset(tars, shardshuffle=False))
    assert ours[0]["seg.png"].size == (40, 30)
    assert ours.features["npy"].feature.feature.dtype == "float32"
    assert len(theirs) == 6
    for row, sample in zip(undecoded(ours), theirs, strict=True):
        assert row.keys() == {"key", *(name for name in sample if not name.startswith("__"))}
        assert (row["key"], row["txt"]) == (sample["__key__"], sample["txt"].decode())
        assert (row["cls"], row["json"]) == (int(sample["cls"]), json.loads(sample["json"]))
        assert row["npy"] == np.load(io.BytesIO(sample["npy"])).tolist()
        assert all(row[name]["bytes"] == sample[name] for name in ("jpg", "seg.png", "bin"))
