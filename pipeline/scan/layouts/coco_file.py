"""Decoding one COCO annotation file into records, each with its line."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from ...errors import DataError
from ...model.findings import brief
from ...model.values import Values
from ...system import is_absolute
from .annotations import base_name, objects_column, refuse_box_outside
from .layout import BadRecord, Record

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+")|\bNaN\b')
Id = int | float | str


class _Category(msgspec.Struct):
    id: Id
    name: str | int


class _Document(msgspec.Struct):
    """The long lists stay as text until each item is needed, which takes far less memory."""

    images: list[Raw]
    annotations: list[Raw] | None = None
    categories: list[_Category] | None = None
    info: Any = None
    licenses: Any = None


class _Annotation(msgspec.Struct):
    """A panoptic one has a mask in `file_name`, and lists the objects that the mask shows."""

    image_id: Id
    file_name: Any = None
    segments_info: list[dict[str, Any]] | None = None


class _Image(msgspec.Struct):
    id: Id
    file_name: str


class CocoFile:
    def __init__(self, path: str, data: bytes, report: Callable[[str, int], None]) -> None:
        """`report` gets a complaint and a line for each image or annotation that cannot be used."""
        self._path, self._report = path, report
        data, document = _decoded(path, data)
        self.credits = _credits(document)
        self.categories: dict[str, str] = {}  # names by id
        for each in document.categories or ():
            if self.categories.setdefault(_key(each.id), str(each.name)) != str(each.name):
                raise DataError(
                    f"{path}: two categories have the id {each.id!r}. Give each its own."
                )
        self.fields: dict[str, None] = {}  # the keys of its objects
        self.mask_names: dict[str, str] = {}  # by image id
        self._annotations: dict[str, list[tuple[int, Raw]]] = {}  # with their lines, by image id
        self._images: dict[str, tuple[_Image, int, Raw]] = {}
        self._add_each(document.annotations or [], self._add_annotation, data)
        self._add_each(document.images, self._add_image, data)
        self.fields.pop("image_id", None)
        self.file_names = [image.file_name for image, _, _ in self._images.values()]

    def _add_each(self, texts: list[Raw], add: Callable[[int, Raw], None], data: bytes) -> None:
        line, at = 1, 0
        for text in texts:
            start = data.find(text, at)
            line, at = line + data.count(b"\n", at, start), start + 1
            try:
                add(line, text)
            except BadRecord as error:
                self._report(str(error), line)

    def _add_annotation(self, line: int, text: Raw) -> None:
        annotation = _decode(text, _Annotation, "annotation")
        image = _key(annotation.image_id)
        self._annotations.setdefault(image, []).append((line, text))
        if annotation.segments_info is None:
            self.fields |= dict.fromkeys(_decode(text, dict[str, Raw], "annotation"))
            return
        self.fields |= dict.fromkeys(key for each in _objects_in(text) for key in each)
        if isinstance(annotation.file_name, str):
            self.mask_names[image] = annotation.file_name

    def _add_image(self, line: int, text: Raw) -> None:
        image = _decode(text, _Image, "image")
        if _key(image.id) in self._images:
            raise BadRecord(f"an earlier image has the id {image.id!r} too. Give each its own.")
        self._images[_key(image.id)] = image, line, text

    def records(
        self,
        split: str,
        fields: Iterable[str],
        images: dict[str, str],
        masks: dict[str, str] | None,
    ) -> Iterator[Record]:
        """`images` and `masks` give the file for each name. With no `masks`, no row has one."""
        for key, (image, image_line, image_text) in self._images.items():
            line, objects, size = image_line, [], 0  # `line` follows what is being decoded
            try:
                keys = _own_keys(_decode(image_text, dict[str, Any], "image"))
                for line, text in self._annotations.get(key, []):  # noqa: B007
                    objects += [self._checked(values, keys) for values in _objects_in(text)]
                    size += len(text)
            except BadRecord as error:
                self._report(str(error), line)
                continue
            values = {
                "image_id": _whole(image.id),
                "image": images[image.file_name],
                "width": keys.pop("width", None),
                "height": keys.pop("height", None),
                "objects": objects_column(objects, fields),
            }
            if masks is not None:
                values["mask"] = masks.get(self.mask_names.get(key, ""))
            # An image's own key of one of those names is kept, under a longer one.
            values |= {f"coco_{k}" if k in values else k: v for k, v in keys.items()}
            yield Record(split, values, self._path, image_line, size)
        for key in [key for key in self._annotations if key not in self._images]:
            complaint = f"an annotation has the image_id {key}, and no image does. "
            for line, _ in self._annotations[key]:
                self._report(complaint + "Add the image, or remove it.", line)

    def _checked(self, values: Values, image: Values) -> Values:
        """The object with its category's name."""
        values |= {key: _whole(values[key]) for key in ("id", "category_id") if key in values}
        which = f"the annotation {values['id']!r}" if "id" in values else "an annotation"
        if "category_id" in values:
            values["category"] = self.categories.get(_key(values["category_id"]))
            # Tools that write captions give each a category_id that stands for nothing.
            if values["category"] is None and "caption" not in values:
                raise BadRecord(
                    f"{which} has the category_id {brief(values['category_id'])}, which "
                    "`categories` does not list. Add it there, or correct the annotation."
                )
        box = values.get("bbox")
        if box not in (None, []) and not _are_numbers(box, 4):
            complaint = f"{which} has the bbox {brief(box)}. Write it like [x, y, width, height]."
            raise BadRecord(complaint)
        width, height = size = [image.get("width"), image.get("height")]
        if not _are_numbers(size, 2) or not all(size):
            return values
        if box:
            refuse_box_outside(which, box, size)
        mask = values.get("segmentation")
        if isinstance(mask, dict) and mask.get("size") not in (None, [height, width]):
            raise BadRecord(
                f"{which} has a mask of the size {brief(mask['size'])}, and its image's height and "
                f"width are {[height, width]}. Make the mask again."
            )
        return values


def is_cut_short(data: bytes) -> bool:
    try:
        msgspec.json.decode(_plain(data), type=Raw)
    except (ValueError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def _plain(data: bytes) -> bytes:
    """As UTF-8, and with null for the NaN that Python writes and pycocotools reads."""
    if (encoding := json.detect_encoding(data)) != "utf-8":
        data = codecs.decode(data, encoding).encode()
    if re.search(rb"NaN\s*[,\]}]", data):
        return _STRING_OR_NAN.sub(lambda match: match[1] or b"null", data)
    return data


def _decoded(path: str, data: bytes) -> tuple[bytes, _Document]:
    try:
        data = _plain(data)
        return data, msgspec.json.decode(data, type=_Document)
    except (ValueError, RecursionError) as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = 1 + data.count(b"\n", 0, int(byte[1])) if byte else 1
        raise DataError(f"{path}:{line}: this is not valid COCO: {error}. Correct it.") from None


def _credits(document: _Document) -> list[tuple[str, str]]:
    """What `info` and `licenses` say, as labels and texts. Many tools leave them blank."""
    found = list(document.info.items()) if isinstance(document.info, dict) else []
    if isinstance(document.licenses, list):
        for each in (each for each in document.licenses if isinstance(each, dict)):
            text = " ".join(str(each[key]) for key in ("name", "url") if each.get(key))
            found.append((f"license {each.get('id', '')}".strip(), text))
    return [(key, str(text)) for key, text in found if text and type(text) in (str, int, float)]


def _decode(text: Raw, kind: Any, noun: str) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError) as error:
        raise BadRecord(f"this {noun} is not valid: {error}. Correct it.") from None


def _objects_in(text: Raw) -> list[Values]:
    values: Values = _decode(text, dict[str, Any], "annotation")
    segments = values.get("segments_info")
    if segments is None:
        return [values]
    shared = {k: v for k, v in values.items() if k not in ("file_name", "segments_info")}
    return [shared | segment for segment in segments]


def _own_keys(image: Values) -> Values:
    """An image's other keys, without those that say where it lay on the annotator's machine."""
    name = base_name(image["file_name"])
    return {
        key: value
        for key, value in image.items()
        if key not in ("id", "file_name", "path")
        and not (isinstance(value, str) and _is_local(value) and base_name(value) == name)
    }


def _is_local(path: str) -> bool:
    return is_absolute(path) or bool(re.match(r"[A-Za-z]:[/\\]|\\\\", path))


def _are_numbers(value: Any, length: int) -> bool:
    return type(value) is list and len(value) == length and {*map(type, value)} <= {int, float}


def _whole(number: Any) -> Any:
    """An id that pandas has made a float is the same id."""
    return int(number) if type(number) is float and number.is_integer() else number


def _key(number: Any) -> str:
    return str(_whole(number))
