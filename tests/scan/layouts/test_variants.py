"""The same annotations, as different tools and systems save them.

Each variant gives the plain one's rows, or a problem that names the cause.
"""

import json
import tempfile
from pathlib import Path

import pytest

from shardship import DataError
from shardship.guess.folder import guess
from shardship.guess.guesses import Given
from shardship.model.findings import Problem
from shardship.storage.finder import Finder
from tests.support.layouts import photo, tar_of
from tests.support.media import sound
from tests.support.scanning import Scan

PHOTO = photo(40, 20)


@pytest.fixture
def read(tmp_path):
    """What a folder with no config gives: its rows with their splits, or else its complaints."""

    def run(files, **settings):
        root = Path(tempfile.mkdtemp(dir=tmp_path))
        for path, content in files.items():
            if content is not None:
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(content.encode() if type(content) is str else content)
        try:
            guesses = guess(Given(Finder(str(root))))
            scan = Scan(root, **guesses.settings | settings)
        except DataError as error:
            return str(error)
        findings = [*guesses.doubts, *scan.scanned.findings]
        if stops := [each for each in findings if each.is_problem or each.is_question]:
            return "\n".join(str(Problem(each)) for each in stops)
        assert not [text for _, text in scan.findings if "no row" in text]
        return [(batch.split, row) for batch in scan.batches for row in batch.rows()]

    return run


def check(found, plain, cause):
    if cause:
        assert type(found) is str and cause in found
    else:
        assert repr(found) == repr(plain)


def coco(image=(), annotation=(), **top):
    images = [{"id": 1, "file_name": "x.jpg", "width": 40, "height": 20} | dict(image)]
    box = {"id": 5, "image_id": 1, "category_id": 1, "bbox": [1, 2, 50, 4]} | dict(annotation)
    document = {"images": images, "annotations": [box], "categories": [{"id": 1, "name": "狗"}]}
    return json.dumps(document | top, ensure_ascii=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\ufeff" + coco().replace(", ", ",\r\n"), None),
        (coco().encode("utf-16"), None),
        (coco({"file_name": "../../media/upload/4/x.jpg"}), None),
        (coco({"file_name": "images\\x.jpg"}), None),
        (coco({"file_name": "./x.jpg"}), None),
        (coco({"file_name": "/home/ann/pets/x.jpg"}), None),
        (coco({"file_name": "C:\\Users\\ann\\x.jpg"}), None),
        (coco({"path": "/datasets/pets/x.jpg", "source": "D:\\pets\\x.jpg"}), None),
        (coco({"id": 1.0}, {"id": 5.0, "image_id": 1.0, "category_id": 1.0}), None),
        (coco(annotation={"image_id": "1"}), None),
        (coco(info={"score": float("nan"), "note": "NaN"}), None),
        (coco().encode("gbk"), "not valid COCO"),
        (coco(annotation={"bbox": "1,2,3,4"}), "Write it like [x, y, width, height]"),
        (coco(annotation={"bbox": [float("nan"), 1, 1, 1]}), "has the bbox [None, 1, 1, 1]"),
        (coco(annotation={"bbox": [41, 2, 3, 4]}), "lies outside its image of 40 by 20"),
        (coco(annotation={"segmentation": {"size": [40, 20], "counts": ""}}), "a mask of the size"),
    ],
    ids=lambda each: "",
)
def test_coco(read, text, cause):
    objects = {"bbox": [[1, 2, 50, 4]], "category": ["狗"], "id": [5], "category_id": [1]}
    row = {"image_id": 1, "image": "images/x.jpg", "width": 40, "height": 20, "objects": objects}
    check(read({"images/x.jpg": PHOTO, "coco.json": text}), [("train", row)], cause)


def test_a_coco_name_never_takes_the_file_of_another(read):
    images = [{"id": n, "file_name": f"cam{n}/x.jpg"} for n in (1, 2)]
    found = read({"cam1/x.jpg": PHOTO, "coco.json": coco(images=images)})
    assert [row["image"] for _, row in found] == ["cam1/x.jpg", "cam2/x.jpg"]


def test_coco_captions_and_nan(read):
    caption = {"id": 1, "image_id": 1, "category_id": 0, "caption": "NaN", "score": float("nan")}
    [(_, row)] = read({"x.jpg": PHOTO, "a.json": coco(annotations=[caption], categories=[])})
    assert row["objects"] == {"id": [1], "category_id": [0], "caption": ["NaN"], "score": [None]}


def test_coco_panoptic(project):
    segments = [{"id": n, "category_id": 1, "bbox": [n, 0, 5, 5]} for n in (7, 8)]
    annotation = {"image_id": 1, "file_name": "x.png", "segments_info": segments}
    project.write("val/x.png", photo(40, 20, "PNG"))
    project.write("notes/panoptic_val/x.png", photo(40, 20, "PNG"))
    project.write("notes/panoptic_val.json", coco({"file_name": "x.png"}, annotations=[annotation]))
    project.configure(format="coco").upload()
    [row] = project.rows(split="validation")
    assert (row["image"]["path"], row["mask"]["path"]) == ("val/x.png", "notes/panoptic_val/x.png")
    assert (row["objects"]["id"], row["objects"]["bbox"][1]) == ([7, 8], [8, 0, 5, 5])


def test_coco_info_and_licenses_are_in_the_card(project):
    project.write("x.jpg", PHOTO)
    info = {"contributor": "<b>Lab</b>", "year": 2017, "url": ""}
    licenses = [{"id": 4, "name": "CC BY", "url": "https://example.org/by"}]
    project.write("a.json", coco(info=info, licenses=licenses))
    project.configure(format="coco").upload()
    project.write("a.json", coco(info=info | {"year": 2018}, licenses=licenses))
    project.upload()
    card = project.card()
    assert "| `year` | `2018` |\n| `license 4` | `CC BY https://example.org/by` |" in card
    assert "`contributor`" in card and "<b>" not in card


NAMES, LABEL = "names: [010, 1.10]\n", "labels/val/a.txt"
YOLO = {
    "images/val/a.jpg": PHOTO,
    LABEL: "1 0.5 0.5 0.25 0.5\n",
    "data.yaml": f"{NAMES}val: images/val",
}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({LABEL: "\ufeff1\t0.5\t0.5\t0.25\t0.5 \r\n\r\n"}, None),
        ({LABEL: "1 0,5 0,5 0,25 0,5"}, None),
        ({LABEL: "1.0 5e-1 .5 2.5E-01 +0.500000"}, None),
        ({LABEL: "1 0.5 0.5 0.25 0.5".encode("utf-16")}, None),
        ({LABEL: None, "labels/val/a.TXT": YOLO[LABEL]}, None),
        ({LABEL: None, "images/val/a.txt": YOLO[LABEL]}, None),
        ({"data.yaml": f"{NAMES}validation: images/val\ntest:"}, None),
        ({"data.yaml": f"{NAMES}val: [images/val/a.jpg]"}, None),
        ({"data.yaml": f"{NAMES}val: list.txt", "list.txt": "./images/val/a.jpg\r\n"}, None),
        ({"data.yaml": f"{NAMES}path: C:\\pets\nval: images\\val\\"}, None),
        ({"data.yaml": f"{NAMES}val: /content/pets/images/val\nnc: '2'"}, None),
        ({"data.yaml": "names:\r\n  0: '010'\r\n  '1': 1.10\r\nval: ../images/val"}, None),
        ({"data.yaml": None, "obj.names": "010\n1.10", "valid.TXT": "images/val/a.jpg"}, None),
        ({LABEL: "1,0.5,0.5,0.25,0.5"}, "a.txt:1: a value is '1,0.5,0.5,0.25,0.5'"),
        ({LABEL: "1 1.4 0.5 0.25 0.5"}, "lies outside its image"),
        (
            {"data.yaml": f"{NAMES}val: images/vall"},
            "data.yaml:2: there is nothing at 'images/vall'",
        ),
        ({"data.yaml": f"{NAMES}train: images\nval: gone/images"}, "nothing at 'gone/images'"),
        ({"data.yaml": f"{NAMES}nc: 3"}, "data.yaml:2: expected `nc` to be 2"),
        ({"data.yaml": f"{NAMES}kpt_shape: [1, 3]", LABEL: "1 0 0 1 0 1 1"}, "`kpt_shape` asks"),
        ({"images/b.jpg": PHOTO, "labels/b.txt": ""}, "annotated, but left out: images/b.jpg"),
    ],
    ids=lambda each: "",
)
def test_yolo(read, changes, cause):
    objects = {"bbox": [[15.0, 5.0, 10.0, 10.0]], "category": ["1.10"]}
    row = {"image": "images/val/a.jpg", "width": 40, "height": 20, "objects": objects}
    check(read(YOLO | changes), [("validation", row)], cause)


def test_the_advice_on_a_yolo_split_works(read):
    more = {"images/b.jpg": PHOTO, "labels/b.txt": ""}
    found = read(YOLO | more | {"data.yaml": f"{YOLO['data.yaml']}\ntrain: images/b.jpg"})
    assert [split for split, _ in found] == ["train", "validation"]


def test_yolo_poses_with_no_names(read):
    changes = {"data.yaml": "nc: 2\nkpt_shape: [2, 2]", LABEL: "1 .5 .5 1 1 .5 .25 -1 -1"}
    [(_, row)] = read(YOLO | changes)
    assert row["objects"]["category"] == ["class_1"]
    assert row["objects"]["keypoints"] == [[20, 5, -1, -1]]


def test_a_yolo_label_belongs_to_the_image_beside_it(read):
    files = {"frames/1.jpg": PHOTO, "rgb/1.txt": YOLO[LABEL], "data.yaml": NAMES}
    assert "Left out: rgb/1.txt" in read(files)
    with_its_image = read(files | {"rgb/1.jpg": PHOTO})
    assert [len(row["objects"]["bbox"]) for _, row in with_its_image] == [0, 1]


def voc(xmin="1", declaration="", name="a.jpg"):
    return (
        f"{declaration}<annotation><filename>{name}</filename><size><width>40</width><height>20"
        f"</height></size><object><name>狗</name><bndbox><xmin>{xmin}</xmin><ymin>3</ymin>"
        "<xmax>10</xmax><ymax>30</ymax></bndbox></object></annotation>"
    )


XML, LIST, DECLARED = (
    "Annotations/a.xml",
    "ImageSets/Main/val.txt",
    '<?xml version="1.0" encoding="{}"?>',
)
VOC = {"JPEGImages/a.jpg": PHOTO, XML: voc(), LIST: "a\n"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({XML: voc(declaration=DECLARED.format("UTF-16")).encode("utf-16")}, None),
        ({XML: "\ufeff" + voc(name="C:\\pets\\a.JPG").replace("><", ">\r\n\t<")}, None),
        ({XML: voc(" 1.0 ")}, None),
        ({XML: voc("1,0")}, None),
        ({XML: voc("0")}, None),
        ({XML: None, "annotations/a.XML": voc()}, None),
        ({LIST: None, "imagesets/main/VAL.TXT": "\ufeffa\r\n"}, None),
        ({LIST: "JPEGImages\\a.jpg"}, None),
        ({XML: voc().encode("gbk")}, "`csv: {encoding: gbk}`"),
        ({XML: voc(declaration=DECLARED.format("GBK")).encode("gbk")}, "`csv: {encoding: gbk}`"),
        ({XML: voc("50").replace("<xmax>10", "<xmax>60")}, "lies outside its image"),
        ({XML: voc()[:40]}, "a.xml:1: this is not valid XML"),
        ({"JPEGImages/a.jpg": None}, "there is no image 'a.jpg'"),
        ({LIST: ""}, "annotated, but left out: JPEGImages/a.jpg"),
    ],
    ids=lambda each: "",
)
def test_voc(read, changes, cause):
    objects = {"bbox": [[0.0, 2.0, 10.0, 28.0]], "category": ["狗"]}
    plain = [
        ("validation", {"image": "JPEGImages/a.jpg", "width": 40, "height": 20, "objects": objects})
    ]
    check(read(VOC | changes), plain, cause)
    if "gbk" in str(cause):
        assert read(VOC | changes, csv={"encoding": "gbk"}) == plain


@pytest.mark.parametrize(
    ("image", "mask"),
    [("Images/a.JPG", "Masks/a.PNG"), ("img/a.jpg", "GT/a-gt.png"), ("a.jpg", "a.MASK.png")],
)
def test_masks(read, image, mask):
    assert read({image: PHOTO, mask: PHOTO}) == [("train", {"image": image, "mask": mask})]


@pytest.mark.parametrize(
    ("encode", "cause"),
    [
        (lambda text: "\ufeff" + text.replace("\n", "\r\n"), None),
        (lambda text: text.replace("\n", "\r"), None),
        (lambda text: text.rstrip("\n").encode("utf-16"), None),
        (lambda text: text.encode("cp1252"), "encoding"),
    ],
    ids=lambda each: "",
)
@pytest.mark.parametrize(
    ("path", "text", "others"),
    [
        ("en/dev.tsv", "path\tsentence\na.wav\tUn café\n", {"en/clips/a.wav": sound()}),
        ("1/2/1-2.trans.txt", "1-2-3 UN CAFÉ\n", {"1/2/1-2-3.wav": sound()}),
        ("test.txt", "Un café\nNoir\n", {}),
    ],
    ids=["common_voice", "librispeech", "lines"],
)
def test_layouts_of_text(read, path, text, others, encode, cause):
    plain = read(others | {path: text})
    assert "é" in repr(plain[0][1]).lower()
    check(read(others | {path: encode(text)}), plain, cause)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"./a.txt": "é", "./a.cls": " 3\r\n"}, None),
        ({"a.TXT": "é", "a.CLS": "03", "._a.txt": "\0"}, None),
        ({"a.txt": "\ufeffé", "a.cls": "\ufeff3"}, None),
        ({"a.txt": "é".encode("cp1252"), "a.cls": "3"}, "not UTF-8 text"),
        ({"a.txt": "é", "a.cls": "3,0"}, "not an integer"),
    ],
)
def test_webdataset(read, members, cause):
    check(read({"a.tar": tar_of(members)}), [("train", {"key": "a", "txt": "é", "cls": 3})], cause)


def test_every_coco_file_is_read_however_many_there_are(read):
    files = {f"{n}/x.jpg": PHOTO for n in range(60)} | {f"{n}/a.json": coco() for n in range(60)}
    assert len(read(files)) == 60


TWINS = {"a/x.jpg": PHOTO, "b/x.jpg": PHOTO}
IMAGES = '{"categories": [], "annotations": [],\n"images": [{"id": 1, "file_name": "x.jpg"},\n%s]}'
VOICE = {"clips/a.wav": sound()}


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("masks", TWINS | {"masks/x.png": PHOTO}, "its image could be a/x.jpg or b/x.jpg"),
        ("voc", TWINS | {"x.xml": voc()}, "x.xml: its image could be a/x.jpg or b/x.jpg"),
        (
            "yolo",
            {"img/x.jpg": PHOTO, "rgb/x.jpg": PHOTO, "labels/x.txt": YOLO[LABEL]},
            "labels/x.txt: its image could be img/x.jpg or rgb/x.jpg",
        ),
        ("masks", dict.fromkeys(["x.jpg", "x_gt.png", "x_mask.png"], PHOTO), "a mask of x.jpg too"),
        ("coco", {"a.json": IMAGES % '{"id": 2}'}, "a.json:3: this image is not valid"),
        ("coco", {"a.json": IMAGES % '{"id": 1, "file_name": "y"}'}, "a.json:3: an earlier image"),
        (
            "common_voice",
            VOICE | {"dev.tsv": "path\tsentence\tup_votes\na.wav\tHi\tx"},
            "dev.tsv:2: up_votes is 'x'",
        ),
    ],
    ids=lambda each: "",
)
def test_an_unusable_annotation_is_a_problem_with_its_place(project, name, files, cause):
    for path, content in files.items():
        project.write(path, content)
    findings = Scan(project.root, format=name).scanned.findings
    [problem] = [str(Problem(each)) for each in findings if each.is_problem]
    assert cause in problem
