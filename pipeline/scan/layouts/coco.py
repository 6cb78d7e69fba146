"""COCO: a JSON file for each split, with lists of images, annotations and categories."""

from __future__ import annotations

import codecs
import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Raw

from ...errors import DataError
from ...model.assets import Asset, File
from ...model.fields import EACH
from ...model.findings import Fault, brief, notice
from ...model.questions import secret_found
from ...model.schema import Type
from ...model.secrets import secret_in
from ...model.values import Values
from ...storage.archives import names_an_archive
from ...storage.media import suffix_of
from ...storage.split_names import split_mentioned
from ...system import is_absolute
from ..discovery import asset_type, data_files, evenly_sampled, grouped
from .annotations import base_name, detection_types, objects_column, refuse_box_outside, stem
from .layout import BadRecord, Layout, Record

_CANDIDATES = 50  # the search ends after so many other JSON files, as there may be one an image
_SNIFFED_BYTES = 500_000
_SIGNS = (rb'"(annotations|categories)"\s*:\s*\[', rb'"images"\s*:\s*\[|"file_name"\s*:')
# COCO's own download annotates the same images for several tasks. Each file's name says which.
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "densepose", "image_info")
_SAMPLED_IMAGES = 200
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+")|\bNaN\b')
Id = int | float | str


class Coco(Layout):
    expects = "a JSON file with `images`, `annotations` and `categories`"

    @cached_property
    def listing(self) -> list[str]:
        """The images of a split may also be in an archive named after it, like `val2017.zip`."""
        paths = super().listing
        annotations = " ".join(stem(path) for path in paths if suffix_of(path) == ".json")
        archives = [p for p in paths if suffix_of(p) in (".zip", ".tar") and stem(p) in annotations]
        return paths + [member for path in archives for member in self.finder.walk(path)]

    @cached_property
    def _annotation_files(self) -> list[str]:
        paths = data_files(self.finder, "") if self.base else self.listing
        paths = sorted((p for p in paths if suffix_of(p) == ".json"), key=lambda p: p.count("/"))
        found: list[str] = []
        for start in range(0, len(paths), _CANDIDATES):
            if not (more := list(filter(self._looks_like_coco, paths[start:][:_CANDIDATES]))):
                break
            found += more
        return sorted(found)

    def _looks_like_coco(self, path: str) -> bool:
        if not isinstance(file := self.finder.probe(path), File):
            return False
        with self.finder.store.open(file) as stream:
            ends = stream.read(_SNIFFED_BYTES)
            stream.seek(max(file.size - _SNIFFED_BYTES, len(ends)))
            ends = (ends + stream.read()).replace(b"\0", b"")
        is_object = re.match(rb"[\xef\xbb\xbf\xfe\xff\s]*\{", ends)
        signs = [bool(is_object and re.search(sign, ends)) for sign in _SIGNS]
        return all(signs) or (any(signs) and _is_cut_short(self.finder.read(file)))

    def find_manifests(self) -> list[str]:
        found = self._annotation_files
        chosen = [path for path in found if not stem(path).startswith(_OTHER_TASKS)]
        for task in _OTHER_TASKS:
            chosen = chosen or [path for path in found if stem(path).startswith(task)]
        # Such as all.json, beside train.json and test.json.
        return [path for path in chosen if split_mentioned(path)] or chosen

    def is_recognised(self) -> bool:
        try:
            files = list(map(self._read, self.find_manifests()[:1]))
        except DataError:
            return True  # reading it will say what is wrong
        return any(each.file_names for each in files) or bool(self.findings)

    def accounted_for(self) -> list[str]:
        archives = {archive for path in self.images for archive in names_an_archive(path)}
        return [*self.find_manifests(), *self.images, *archives]

    def _read(self, path: str) -> _CocoFile:
        data = self.finder.read(self.finder.file(path))
        return _CocoFile(path, data, partial(self.bad_row, path))

    def records(self) -> Iterator[Record]:
        files = [(split, path, self._read(path)) for split, path in self.manifests]
        fields = {field: None for *_, each in files for field in each.fields}
        names = [name for *_, each in files for name in each.categories.values()]
        if names or not fields:
            fields = {"bbox": None, "category": None} | fields
        self.types = detection_types(fields, names or None)
        has_masks, used = any(each.mask_names for *_, each in files), set[str]()
        for split, path, file in files:
            self._remark_on(path, file)
            self.credits |= dict.fromkeys(file.credits)
            images = self._locate(path, file.file_names, are_masks=False)
            masks = self._locate(path, file.mask_names.values(), are_masks=True)
            used.update(images.values(), masks.values())
            for record in file.records(split, fields, images, masks if has_masks else None):
                if dict in map(type, record.values["objects"].get("segmentation", ())):
                    # A crowd's mask is run-length encoded, where the others are polygons.
                    self.types["objects", "segmentation", EACH] = Type("json")
                yield record
        self.assets = [Asset(("image",), asset_type(used, "image"))]
        if has_masks:
            self.assets.append(Asset(("mask",), Type("image")))
        if not self.subset.manifests:
            others = sorted({*self._annotation_files} - {path for _, path in self.manifests})
            self.left_out(others, "not named by `manifest`")
        self.left_out([path for path in self.images if path not in used], "in no annotation file")

    def _remark_on(self, path: str, file: _CocoFile) -> None:
        for name, times in Counter(file.categories.values()).items():
            if times > 1:
                text = f"{times} categories are named {name!r}, and only `category_id` parts them."
                self.findings.append(notice(text, path))
        if kind := secret_in(" ".join(text for _, text in file.credits)):
            self.findings.append(secret_found(kind, path, holder="its `info` or `licenses`"))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return grouped(self.listing, posixpath.basename)

    def _locate(self, path: str, written: Collection[str], are_masks: bool) -> dict[str, str]:
        """The file that each name stands for.

        A name that leads nowhere is often another machine's path. It then stands for the one
        file whose path ends most like it, unless another name may stand for that file too.
        """
        names = {each: posixpath.normpath(each.replace("\\", "/")) for each in written}
        folder = self._folder(path, list(names.values()), are_masks)
        found = {each: posixpath.join(folder, name) for each, name in names.items()}
        lost = {each: names[each] for each in found if not self._exists(found[each])}
        nearest = {each: self._nearest(path, name) for each, name in lost.items()}
        claims = Counter([*found.values(), *nearest.values()])
        return found | {each: near for each, near in nearest.items() if near and claims[near] == 1}

    def _exists(self, path: str) -> bool:
        if path in self._by_name.get(posixpath.basename(path), ()):
            return True
        try:
            return isinstance(self.finder.probe(self.finder.normalise(path)), File)
        except Fault:
            return False

    def _nearest(self, path: str, name: str) -> str | None:
        def likeness(candidate: str) -> int:
            """How many of the two paths' last parts are the same."""
            ends = [each.split("/")[::-1] for each in (name, candidate)]
            return sum(takewhile(bool, map(str.__eq__, *ends)))

        candidates = self._by_name.get(posixpath.basename(name), ()) if "/" in name else ()
        candidates = [each for each in candidates if not _are_of_other_splits(path, each)]
        best = max(map(likeness, candidates), default=0)
        nearest = [each for each in candidates if likeness(each) == best]
        return nearest[0] if len(nearest) == 1 else None

    def _folder(self, path: str, names: list[str], are_masks: bool) -> str:
        """The folder that holds the most of the files that are named. COCO does not state it."""
        found = Counter(
            file[: -len(name)].rstrip("/")
            for name in evenly_sampled(names, _SAMPLED_IMAGES)
            for file in self._by_name.get(posixpath.basename(name), ())
            if file == name or file.endswith(f"/{name}")
        )
        own, split = posixpath.dirname(path), split_mentioned(path)

        def fit(folder: str) -> tuple[int, ...]:
            # Panoptic masks lie in a folder that is named after their annotation file.
            is_of_masks = stem(folder) == stem(path) and stem(path).startswith("panoptic")
            return (
                not _are_of_other_splits(path, f"{folder}/"),
                found[folder],
                is_of_masks == are_masks,
                folder == self.base != "",
                split_mentioned(folder) == split,
                len(posixpath.commonpath([folder, own])),
                posixpath.basename(folder) in (*stem(path).split("_"), "images"),
            )

        best = sorted(found, key=fit, reverse=True)[:2]
        if len(best) == 2 and fit(best[0]) == fit(best[1]):
            raise DataError(
                f"{path}: its images could be those in {best[0] or '.'} or in {best[1] or '.'}. "
                "Name the right folder with `base:`."
            )
        if best:
            return best[0]
        return own if self.subset.base is None else self.base


def _are_of_other_splits(annotations: str, image: str) -> bool:
    splits = split_mentioned(annotations), split_mentioned(posixpath.dirname(image))
    return all(splits) and splits[0] != splits[1]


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


class _CocoFile:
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


def _is_cut_short(data: bytes) -> bool:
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
