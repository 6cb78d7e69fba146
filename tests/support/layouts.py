"""Small folders in the standard layouts, and publishing one as a newcomer would."""

import io
import json
import random
import tarfile

import datasets
import pyarrow.parquet as pq
from PIL import Image

import shardship

CLASSES = ["zebra", "cat", "emu"]  # not in the order of the alphabet


def photo(width=40, height=30, kind="JPEG", **options):
    Image.new("RGB", (width, height), (width, height, 0)).save(
        file := io.BytesIO(), kind, **options
    )
    return file.getvalue()


def scenes(count, seed=0):
    """Each image's name, size and objects. An object is a class and a box. The first has none."""
    chance = random.Random(seed)
    for number in range(count):
        size = chance.randrange(40, 60), chance.randrange(60, 90)
        objects = [
            (chance.randrange(len(CLASSES)), [chance.randrange(1, 20) for _ in range(4)])
            for _ in range(number % 4)
        ]
        yield f"{seed}{number:03}", size, objects


def write_coco(project, path, folder, count=5, seed=0):
    images, annotations = [], []
    for number, (name, (width, height), objects) in enumerate(scenes(count, seed)):
        project.write(f"{folder}/{name}.jpg", photo(width, height))
        images.append({"id": number, "file_name": f"{name}.jpg", "width": width, "height": height})
        for category, (x, y, w, h) in objects:
            shape = {"bbox": [x + 0.5, y, w, h], "segmentation": [[x, y, x + w, y, x, y + h]]}
            ids = {"id": len(annotations), "image_id": number, "category_id": 90 - 10 * category}
            annotations.append(ids | shape | {"area": w * h, "iscrowd": 0})
    categories = [{"id": 90 - 10 * at, "name": name} for at, name in enumerate(CLASSES)]
    coco = {"images": images, "annotations": annotations[::-1], "categories": categories}
    project.write(path, json.dumps(coco, indent=1))
    return coco


def write_yolo(project, images, labels, count=5, seed=0):
    for name, (width, height), objects in scenes(count, seed):
        project.write(f"{images}/{name}.jpg", photo(width, height))
        lines = [
            f"{category} {(x + w / 2) / width} {(y + h / 2) / height} {w / width} {h / height}\r\n"
            for category, (x, y, w, h) in objects
        ]
        if lines:
            project.write(f"{labels}/{name}.txt", "".join(lines))


def voc_xml(name, size, objects):
    boxes = "".join(
        f"<object><name>{CLASSES[category]}</name><difficult>{x % 2}</difficult><bndbox>"
        f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
        "</bndbox></object>\n"
        for category, (x, y, w, h) in objects
    )
    return (
        f"<annotation><filename>{name}.jpg</filename>\n<size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size>\n{boxes}</annotation>"
    )


def write_voc(project, count=5):
    for name, size, objects in scenes(count):
        project.write(f"JPEGImages/{name}.jpg", photo(*size))
        project.write(f"Annotations/{name}.xml", voc_xml(name, size, objects))


def tar_of(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name, content in members.items():
            data = content.encode() if isinstance(content, str) else content
            (entry := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def initialise(project):
    """Run `init` and upload with its config as it stands. Returns what `init` found."""
    found = shardship.init(project.root)
    project.config = found["config"]
    project.upload()
    return found


def stored(project, subset="default"):
    """The published rows by split, with labels by name. Far quicker than `load_dataset`."""
    [config] = [each for each in project.metadata()["configs"] if each["config_name"] == subset]
    rows = {}
    for entry in config["data_files"]:
        patterns = [entry["path"]] if isinstance(entry["path"], str) else entry["path"]
        for shard in sorted(path for each in patterns for path in project.out.glob(each)):
            table = pq.read_table(shard)
            features = datasets.Features.from_arrow_schema(table.schema)
            rows.setdefault(entry["split"], []).extend(
                _named(features, r) for r in table.to_pylist()
            )
    return rows


def _named(feature, value):
    """A class by its name, and a file by its path."""
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
        return value["path"]
    if isinstance(value, dict):
        return {name: _named(feature[name], each) for name, each in value.items()}
    if isinstance(value, list):
        return [_named(feature.feature, each) for each in value]
    return feature.names[value] if hasattr(feature, "names") and value is not None else value


def problems_of(project, **options):
    """What an upload that goes on regardless reports."""
    return [str(problem) for problem in project.upload(on_error="skip", **options).problems]
