"""What the layouts of annotated images share: pairing files by name, and the `objects` column."""

from __future__ import annotations

import math
import posixpath
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ...model.fields import EACH, FieldPath
from ...model.findings import Fault, brief
from ...model.schema import Type
from ...model.values import Values
from ...storage.finder import Finder
from ...storage.media import is_outside, picture_size
from ...storage.split_names import split_mentioned, words_in
from ...storage.store import LARGEST_POINTER, refuse_lfs_pointer
from ..discovery import grouped
from .layout import BadRecord

# Words that say what a folder holds. Two paths that differ only in these are of one sample.
IMAGE_WORDS = {
    *("image", "images", "img", "imgs", "jpeg", "jpg", "photos", "frames", "rgb", "input"),
}
MASK_WORDS = {
    *("mask", "masks", "label", "labels", "annotation", "annotations", "ann", "gt", "groundtruth"),
    *("truth", "seg", "segs", "segmentation", "segmentations", "trimap", "trimaps"),
}
_ROLE_WORDS = IMAGE_WORDS | MASK_WORDS | {"xml", "xmls", "dir", "class", "ground", "png"}
_NUMBERS = Type("list", Type("float64"))
_TYPES = {"bbox": _NUMBERS, "area": Type("float64"), "segmentation": Type("list", _NUMBERS)}


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def base_name(path: str) -> str:
    """Of a path that may have been written on Windows."""
    return posixpath.basename(path.replace("\\", "/"))


def is_mask_folder(name: str) -> bool:
    """True for `masks`, `train_labels` or `SegmentationClass`, but not for `without_mask`."""
    words = {word for word in words_in(name) if not (split_mentioned(word) or word.isdigit())}
    return bool(words & MASK_WORDS) and words <= _ROLE_WORDS - IMAGE_WORDS | {"object"}


def _place(path: str) -> tuple[str, ...]:
    words = words_in(posixpath.dirname(path))
    return tuple(word for word in words if word not in _ROLE_WORDS)


class ImageIndex:
    def __init__(self, images: Collection[str]) -> None:
        self._by_place = grouped(images, lambda path: (stem(path), _place(path)))
        self._by_stem = grouped(images, stem)

    def beside(self, path: str, name: str) -> list[str]:
        """The images with the stem `name`, in the folder of `path` or in its twin for images."""
        return self._by_place.get((name, _place(path)), [])

    def find(self, path: str, name: str) -> list[str]:
        """The images of this name `beside` the path, or else in any folder of the same split."""
        splits = (None, split_mentioned(posixpath.dirname(path)))
        return self.beside(path, name) or [
            image
            for image in self._by_stem.get(name, ())
            if splits[1] is None or split_mentioned(posixpath.dirname(image)) in splits
        ]


def only_image(images: list[str]) -> str:
    """Of those that an annotation's name fits."""
    if not images:
        raise BadRecord("no image has this name. Add it, or remove this.")
    if len(images) > 1:
        raise BadRecord(f"its image could be {images[0]} or {images[-1]}. Rename one of them.")
    return images[0]


def objects_column(objects: Sequence[Values], fields: Iterable[str]) -> Values:
    """A struct of lists that are all as long as each other."""
    return {name: [each.get(name) for each in objects] for name in fields}


def detection_types(
    fields: Collection[str], classes: Iterable[str] | None
) -> dict[FieldPath, Type]:
    """With no `classes`, nothing tells of any, and `category` is text."""
    category = Type("string")
    if classes is not None:
        category = Type("class_label", names=tuple(dict.fromkeys(classes)))
    types = _TYPES | {"category": category}
    return {("width",): Type("int64"), ("height",): Type("int64")} | {
        ("objects", name, EACH): type_ for name, type_ in types.items() if name in fields
    }


def object_fields(objects: Iterable[Values]) -> list[str]:
    return list(dict.fromkeys(["bbox", "category", *(key for each in objects for key in each)]))


def number(text: str | None, what: str) -> float:
    """Tools write the decimal mark of the machine's locale, and never a mark for thousands."""
    try:
        if math.isfinite(value := float((text or "").replace(",", "."))):
            return value
    except ValueError:
        pass
    raise BadRecord(f"{what} is {brief(text)}, which is not a number. Correct it.")


def refuse_box_outside(which: str, box: Sequence[float], size: Sequence[Any]) -> None:
    if is_outside(box, size):
        raise BadRecord(
            f"{which} has the box {brief(list(box))}, which lies outside its image of {size[0]} by "
            f"{size[1]} pixels. Correct the box, or the image's size."
        )


def image_size(finder: Finder, path: str) -> tuple[int, int]:
    with finder.store.open(finder.file(path)) as stream:
        if size := picture_size(stream):
            return size
        stream.seek(0)
        refuse_lfs_pointer(path, stream.read(LARGEST_POINTER))
    raise Fault("undecodable_image", path, "its size cannot be read")
