"""Pascal VOC: an XML file of objects for each image, and a list of images for each split."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...model.assets import Asset
from ...model.fields import EACH
from ...model.findings import Fault
from ...model.schema import Type
from ...model.values import Values
from ...storage.media import suffix_of
from ...storage.split_names import split_named
from ..discovery import asset_type, evenly_sampled
from .annotations import (
    ImageIndex,
    base_name,
    detection_types,
    image_size,
    number,
    object_fields,
    objects_column,
    only_image,
    refuse_box_outside,
    stem,
)
from .layout import BadRecord, Layout, Record

_CLASS_LISTS = ("labelmap.txt", "labels.txt", "classes.txt", "label_list.txt", "class_names.txt")
_FLAGS = ("truncated", "difficult", "occluded")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_START = re.compile(rb"<annotation\b.*<(folder|filename|size|bndbox)>", re.DOTALL)
_SAMPLED_FILES = 5


class Voc(Layout):
    expects = "an XML file for each image, as in Annotations/ and JPEGImages/"

    def find_manifests(self) -> list[str]:
        return [path for path in self.listing if suffix_of(path) == ".xml"]

    def is_recognised(self) -> bool:
        sample = evenly_sampled(self.find_manifests(), _SAMPLED_FILES)
        texts = [self.finder.read(self.finder.file(path)).replace(b"\0", b"") for path in sample]
        return any(map(_START.search, texts))

    @cached_property
    def _photos(self) -> list[str]:
        return [path for path in self.images if not re.search(r"(^|/)Segmentation\w+/", path)]

    @cached_property
    def _class_list(self) -> list[str]:
        return [p for p in self.listing if posixpath.basename(p).lower() in _CLASS_LISTS][:1]

    @cached_property
    def _image_sets(self) -> list[tuple[str, str]]:
        """Each split with a file that lists its images."""
        pattern = re.compile(r"(.*/)?ImageSets/(Main/)?[a-z]+\.txt", re.IGNORECASE)
        paths = list(filter(pattern.fullmatch, self.listing))
        found = [(split, path) for path in paths if (split := split_named(stem(path)))]
        has_train = any(split == "train" for split, _ in found)
        whole = [("train", path) for path in paths if stem(path).lower() == "trainval"]
        return found if has_train else found + whole

    def other_inputs(self) -> Iterable[str]:
        return [*self._class_list, *(path for _, path in self._image_sets), *self._photos]

    def accounted_for(self) -> Iterable[str]:
        return [*super().accounted_for(), *(p for p in self.listing if "imagesets/" in p.lower())]

    def records(self) -> Iterator[Record]:
        lines = (line for path in self._class_list for _, line in self.entries(path))
        names = dict.fromkeys(line.split(":")[0] for line in lines if not line.startswith("#"))
        index, read = ImageIndex(self._photos), dict[str, Record]()
        annotations = self.read_each(lambda p: self._annotation(p, index, names), self.manifests)
        for split, path, values in annotations:
            if other := read.get(values["image"]):
                self.bad_row(path, f"{other.file} describes its image too. Keep one.")
            else:
                read[values["image"]] = Record(split, values, path)
        annotated = {image for _, path in self.manifests for image in index.find(path, stem(path))}
        objects = [each for record in read.values() for each in record.values["objects"]]
        fields = object_fields(objects)
        self.assets = [Asset(("image",), asset_type(self._photos, "image"))]
        self.types = detection_types(fields, names if objects or self._class_list else None)
        nested = {key for each in objects for key, value in each.items() if type(value) is dict}
        self.types |= {("objects", key, EACH): Type("json") for key in sorted(nested)}
        for split, image in self._chosen(index, read):
            if image not in read and image in annotated:  # its annotation has been reported
                continue
            try:
                record = read.get(image) or Record(split, self._row(image, 0, 0, []), image)
            except Fault as fault:
                self.problem(fault, image)
                continue
            column = objects_column(record.values["objects"], fields)
            yield Record(split, record.values | {"objects": column}, record.file)
        masks = sorted(set(self.images) - set(self._photos))
        self.left_out(masks, "a mask, which `format: masks` reads")

    def _chosen(self, index: ImageIndex, read: dict[str, Record]) -> Iterable[tuple[str, str]]:
        """The images that get a row, each with its split."""
        if self.subset.manifests and (self.subset.split_is_named or not self._image_sets):
            return [(record.split, image) for image, record in read.items()]
        if not self._image_sets:
            return [(self.split_of(posixpath.dirname(image)), image) for image in self._photos]
        chosen: dict[tuple[str, str], None] = {}
        described = {
            (_above("Annotations", each.file), stem(each.file)): image
            for image, each in read.items()
        }
        for split, path in self._image_sets:
            home = _above("ImageSets", path)
            for line, entry in self.entries(path):
                name = base_name(entry)
                images = [described[home, name]] if (home, name) in described else []
                if images := images or index.find(home, name) or index.find(home, stem(name)):
                    chosen[self.split_of(path, split), images[0]] = None
                else:
                    complaint = f"no image is named {entry!r}. Add it, or remove this line."
                    self.bad_row(path, complaint, line)
        listed = {image for _, image in chosen}
        others = [path for path in self._photos if path not in listed]
        self.in_no_split(others, read, "the lists under ImageSets")
        return chosen

    def _parsed(self, path: str) -> Element:
        data, encoding = self.finder.read(self.finder.file(path)), self.subset.csv.encoding
        try:
            return ElementTree.fromstring(data.decode(encoding) if encoding else data)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            advice = "Correct it."
            if not data.isascii() or not isinstance(error, ElementTree.ParseError):
                advice += " If it is not Unicode, name its encoding, as in `csv: {encoding: gbk}`."
            line = getattr(error, "position", [0])[0]
            raise BadRecord(f"this is not valid XML ({error}). {advice}", line) from None

    def _annotation(self, path: str, index: ImageIndex, names: dict[str, None]) -> Values:
        root = self._parsed(path)
        try:
            objects = [_object(each) for each in root.findall("object")]
        except RecursionError:
            raise BadRecord("its elements are nested too deeply. Correct it.") from None
        for each in objects:
            if names and each["category"] not in names:
                raise BadRecord(
                    f"{self._class_list[0]} has no class {each['category']!r}. Add it there, or "
                    "correct the name."
                )
        # Files are often renamed after they are annotated, so the name inside comes second.
        stated = base_name(root.findtext("filename", "").strip())
        images = index.find(path, stem(path)) or index.find(path, stem(stated))
        if len(images) > 1:
            images = [image for image in images if posixpath.basename(image) == stated] or images
        if not images:
            raise BadRecord(f"there is no image {stated or stem(path)!r}. Add it, or remove this.")
        sides = [root.findtext(f"size/{side}", "").strip() or "0" for side in ("width", "height")]
        width, height = (round(number(side, "the size")) for side in sides)
        return self._row(only_image(images), width, height, objects)

    def _row(self, image: str, width: int, height: int, objects: list[Values]) -> Values:
        if not (width and height):
            width, height = image_size(self.finder, image)
        for each in objects:
            refuse_box_outside(f"the object {each['category']!r}", each["bbox"], (width, height))
        return {"image": image, "width": width, "height": height, "objects": objects}


def _above(folder: str, path: str) -> str:
    """The folder that holds Annotations/ and ImageSets/, from a path that passes through one."""
    match = re.match(f"(.*){folder}/", path, re.IGNORECASE | re.DOTALL)
    return match[1] if match else ""


def _object(element: Element) -> Values:
    if not (name := element.findtext("name", "").strip()):
        raise BadRecord("an object has no <name>. Give it its class.")
    left, top, right, bottom = (
        number(element.findtext(f"bndbox/{corner}"), f"<{corner}> of {name!r}")
        for corner in _CORNERS
    )
    x, y = _edge(min(left, right)), _edge(min(top, bottom))
    box = [x, y, max(left, right) - x, max(top, bottom) - y]
    rest = {key: each for key, each in _children(element).items() if key not in ("bndbox", "name")}
    for key, value in rest.items():
        if key in _FLAGS:
            is_unknown = value in ("", "Unspecified")
            flag = {"true": "1", "false": "0"}.get(str(value).lower(), str(value))
            rest[key] = None if is_unknown else round(number(flag, f"<{key}> of {name!r}"))
        elif not isinstance(value, str):
            rest[key] = value if isinstance(value, dict) else {key: value}
    return rest | {"bbox": [round(side, 6) for side in box], "category": name}


def _edge(pixel: float) -> float:
    """Where a box's first pixel starts. VOC counts from 1, and some tools write 0 at the border."""
    return 0.0 if 0 <= pixel < 1 else pixel - 1


def _children(element: Element) -> Values:
    """Text for a leaf, an object for a branch, and a list for a tag that repeats."""
    found: dict[str, list[Any]] = {}
    for child in element:
        value = _children(child) if len(child) else (child.text or "").strip()
        found.setdefault(child.tag, []).append(value)
    return {tag: values[0] if len(values) == 1 else values for tag, values in found.items()}
