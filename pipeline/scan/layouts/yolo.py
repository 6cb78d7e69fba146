"""YOLO: a text file of objects for each image, and a `data.yaml` of classes and splits."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from ...errors import DataError
from ...model import limits
from ...model.assets import Asset
from ...model.findings import Fault, brief, notice, place
from ...model.phrases import count
from ...model.values import Values
from ...storage.media import media_kind, suffix_of
from ...storage.split_names import split_named, words_in
from ..discovery import asset_type, evenly_sampled, folders_above, is_paperwork
from .annotations import (
    MASK_WORDS,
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

_LINE = re.compile(r"\d+([.,]0*)?([\s,;]+[-+]?[\d.]+(e[-+]?\d+)?){4,}", re.IGNORECASE)
_SAMPLED_LABELS = 50
_LARGEST_FRACTION = 1.5  # a box may overhang a little
_ABSENT = -1  # a keypoint's coordinate, if the point is not in the picture
SPLITS = {
    "train": "train",
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    "test": "test",
    "minival": "minival",
}


class Yolo(Layout):
    expects = "images/, labels/ and data.yaml"

    @cached_property
    def _texts(self) -> list[str]:
        return [path for path in self.listing if suffix_of(path) == ".txt"]

    @cached_property
    def _class_lists(self) -> list[str]:
        yamls = [path for path in self.listing if suffix_of(path) in (".yaml", ".yml")]
        found = [path for path in yamls if _is_description("".join(self.text_blocks(path)))]
        found = found or [path for path in self.listing if _is_class_list(path)]
        return sorted(found, key=lambda path: (path.count("/"), stem(path) != "data", path))

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        """The text files that may be labels, each with the images that it could belong to."""
        index = ImageIndex(self.images)
        found = {path: _images_of(path, index) for path in self._texts if not _is_class_list(path)}
        folders = {posixpath.dirname(path) for path, images in found.items() if images}

        def is_stray_label(path: str) -> bool:
            is_among_labels = posixpath.dirname(path) in folders or "labels" in path.split("/")
            return is_among_labels and not is_paperwork(path) and stem(path).lower() not in SPLITS

        return {path: images for path, images in found.items() if images or is_stray_label(path)}

    def find_manifests(self) -> list[str]:
        return self._class_lists[:1] or list(self._labels)[:1]

    def is_recognised(self) -> bool:
        if self._labels and self._class_lists:
            return True  # whatever is wrong with the labels is then a problem
        paired = [path for path, images in self._labels.items() if images]
        sample = evenly_sampled(paired, _SAMPLED_LABELS)
        lines = [line for path in sample for _, line in self.entries(path)]
        return 2 * sum(bool(_LINE.fullmatch(line)) for line in lines) >= len(lines) > 0

    def accounted_for(self) -> Iterable[str]:
        try:
            entries = self._description(self.find_manifests()[0]).entries
        except DataError:  # reading it will say what is wrong
            return self.listing
        named = {base_name(each.written) for each in entries}
        named |= {"notes.json", "obj.data"}  # of Label Studio and Darknet
        others = [path for path in self.listing if posixpath.basename(path) in named]
        return [*self.images, *self._labels, *filter(_is_class_list, self.listing), *others]

    def other_inputs(self) -> Iterable[str]:
        return [*self._texts, *self.images]

    def records(self) -> Iterator[Record]:
        source = self.manifests[0][1]
        description = self._description(source)
        label_of = self._pair_labels()
        splits = self._images_by_split(source, description)

        def labelled(image: str) -> tuple[tuple[int, int], list[Values]]:
            size, objects = image_size(self.finder, image), []
            if label := label_of.get(image):
                for line, text in self.entries(label):
                    try:
                        objects.append(_object(text, size, description))
                    except BadRecord as error:
                        raise BadRecord(str(error), line, label) from None
            return size, objects

        places = [(split, image) for split, images in splits.items() for image in images]
        read = list(self.read_each(labelled, places))
        everything = [each for *_, (_, objects) in read for each in objects]
        fields = object_fields(everything)
        names = [name for _, name in sorted(description.names.items())]
        if not names:
            highest = max((int(each["category"]) for each in everything), default=0)
            names = list(map(str, range(highest + 1)))
            text = "there is no data.yaml or classes.txt, so each class is named by its number."
            self.findings.append(notice(text))
        self.types = detection_types(fields, names)
        self.assets = [Asset(("image",), asset_type(self.images, "image"))]
        for split, image, ((width, height), objects) in read:
            values = {"image": image, "width": width, "height": height}
            yield Record(split, values | {"objects": objects_column(objects, fields)}, image)
        listed = {image for _, image in places}
        others = [path for path in self.images if path not in listed]
        self.in_no_split(others, label_of, f"the splits of {source}")

    def _pair_labels(self) -> dict[str, str]:
        label_of: dict[str, str] = {}
        stems = set(map(stem, self.images))
        if not self._labels and (strays := [path for path in self._texts if stem(path) in stems]):
            raise DataError(
                f"{strays[0]} labels no image. A label lies beside its image, or in labels/ where "
                "its image is in images/. Move the labels there."
            )
        for label, images in self._labels.items():
            try:  # the images of one folder share a label, as 1.jpg and 1.png do
                only_image([*{posixpath.dirname(image): image for image in images}.values()])
            except BadRecord as error:
                self.problem(error, label)
                continue
            for image in images:
                if (other := label_of.setdefault(image, label)) != label:
                    self.bad_row(label, f"{other} labels {image} too. Keep one.")
        return label_of

    def _description(self, path: str) -> Description:
        if suffix_of(path) in (".yaml", ".yml"):
            description = _read_description(path, "".join(self.text_blocks(path)))
        elif path in self._labels:
            description = Description()
        else:
            description = Description(dict(enumerate(name for _, name in self.entries(path))))
        if len(set(description.names.values())) < len(description.names):
            raise DataError(f"{path}: two classes have the same name. Give each its own.")
        if not description.entries:  # Darknet lists each split's images beside its class names
            beside = [p for p in self._texts if posixpath.dirname(p) == posixpath.dirname(path)]
            description.entries = [
                Entry(split, posixpath.basename(each))
                for word, split in SPLITS.items()
                for each in beside
                if stem(each).lower() == word and each not in self._labels
            ]
        return description

    def _images_by_split(self, source: str, description: Description) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {}
        folder, missing, taken = posixpath.dirname(source), [], dict[str, str]()
        for entry in description.entries:
            at = self._locate(posixpath.join(entry.start, entry.written), folder)
            # What is left of a wrong path may be the folder that holds another split.
            is_cut = at is not None and not f"/{at}".endswith(_inner(entry.written))
            others = (p for written, p in taken.items() if written != entry.written)
            if at is None or (is_cut and any(f"{p}/".startswith(f"{at}/") for p in others)):
                missing.append(entry)
                continue
            taken[entry.written] = at
            images = found.setdefault(self.split_of(at, entry.split), {})
            images |= dict.fromkeys(self._images_at(at, folder))
        for entry in missing:
            text = f"there is nothing at {entry.written!r}, which the split {entry.split} names."
            # Exports often name a test split that they lack, and ultralytics lets that pass.
            if entry.split in ("train", "validation"):
                raise DataError(f"{place(source, entry.line)}: {text} Correct it, or remove it.")
            self.findings.append(notice(text, source, entry.line))
        if not found:
            for image in self.images:
                found.setdefault(self.split_of(posixpath.dirname(image)), {})[image] = None
        if (repeats := sum(map(len, found.values())) - len(set().union(*found.values()))) > 0:
            text = f"its splits overlap, so {count(repeats, 'image')} will be published twice."
            self.findings.append(notice(text, source))
        return {split: list(images) for split, images in found.items()}

    @cached_property
    def _places(self) -> set[str]:
        """Every file and folder."""
        folders = {posixpath.dirname(path) for path in self.listing}
        return {"", *self.listing, *folders, *(p for each in folders for p in folders_above(each))}

    def _locate(self, written: str, *folders: str) -> str | None:
        """What a path means here. It is often another machine's, so only its end is trusted."""
        parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]
        for start in range(len(parts) or 1):
            for folder in (*folders, self.base):
                if (path := "/".join(filter(None, [folder, *parts[start:]]))) in self._places:
                    return path
            if parts and split_named(parts[start]):
                break  # without `test`, what is left of `test/images` is another split's folder
        return None

    def _images_at(self, path: str, folder: str) -> Iterator[str]:
        if media_kind(path) == "image":
            yield path
        elif suffix_of(path) != ".txt":
            yield from (each for each in self.images if each.startswith(posixpath.join(path, "")))
        else:
            for line, entry in self.entries(path):
                if image := self._locate(entry, posixpath.dirname(path), folder):
                    yield image
                else:
                    self.bad_row(path, str(Fault("missing_file", entry)), line)


def _inner(written: str) -> str:
    """A relative path without its dots, and with a slash before each name."""
    path = written.replace("\\", "/")
    names = [name for name in path.split("/") if name not in ("", ".", "..")]
    return "".join(f"/{name}" for name in names)


def _images_of(label: str, index: ImageIndex) -> list[str]:
    """The images beside a label, or else in its folder's twin, if that is one of labels."""
    folder, images = posixpath.dirname(label), index.beside(label, stem(label))
    twin = "/images/".join(f"/{folder}/".rsplit("/labels/", 1)).strip("/")
    for wanted in (folder, twin):
        if found := [image for image in images if posixpath.dirname(image) == wanted]:
            return found
    return images if MASK_WORDS.intersection(words_in(folder)) else []


def _object(text: str, size: tuple[int, int], description: Description) -> Values:
    """A class, then a box, a box and its keypoints, a box and a score, or a polygon."""
    index, *rest = [number(word, "a value") for word in text.split()]
    known = description.names or range(limits.CLASSES)
    if not index.is_integer() or int(index) not in known:
        raise BadRecord(f"there is no class {index:g}. Add it to the class names, or correct it.")
    values: Values = {"category": description.names.get(int(index), str(int(index)))}
    if description.keypoints and len(rest) != 4:
        values["keypoints"] = _keypoints(rest[4:], size, description)
    elif len(rest) >= 6 and len(rest) % 2 == 0:
        values["segmentation"] = [[_pixels(n, size[at % 2]) for at, n in enumerate(rest)]]
        xs, ys = rest[::2], rest[1::2]
        rest = [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2]
        rest += [max(xs) - min(xs), max(ys) - min(ys)]
    elif len(rest) == 5:
        values["confidence"] = rest[4]
    elif len(rest) != 4:
        complaint = f"{brief(text)} is not an object. Write `class x_centre y_centre width height`."
        raise BadRecord(complaint)
    x, y, width, height = rest[:4]
    if width < 0 or height < 0 or max(map(abs, rest[:4])) > _LARGEST_FRACTION:
        raise BadRecord(f"{brief(text)} is not in fractions of the image, from 0 to 1. Correct it.")
    corner = (x - width / 2, y - height / 2)
    box = [_pixels(n, size[at % 2]) for at, n in enumerate([*corner, width, height])]
    refuse_box_outside("an object", box, size)
    return {"bbox": box} | values


def _keypoints(
    numbers: list[float], size: tuple[int, int], description: Description
) -> list[float]:
    """The points in pixels. A third number says whether one is visible, and is not scaled."""
    points, width = description.keypoints, description.keypoint_width
    if len(numbers) != points * width:
        raise BadRecord(
            f"`kpt_shape` asks for {points * width} numbers after the box. Correct the line."
        )
    if max(numbers[0::width] + numbers[1::width]) > _LARGEST_FRACTION:
        raise BadRecord("a keypoint is not in fractions of the image. Correct it.")
    scales = [*size, 1][:width] * points
    return [
        n if n == _ABSENT else _pixels(n, scale) for n, scale in zip(numbers, scales, strict=True)
    ]


def _pixels(fraction: float, side: int) -> float:
    return round(fraction * side, 6) + 0.0  # without the noise of floats, or a negative zero


class Entry(msgspec.Struct):
    """A folder of a split's images, a file that lists them, or one of them."""

    split: str
    written: str
    start: str = ""  # the `path` that it is written under
    line: int = 0


class Description(msgspec.Struct):
    """What `data.yaml`, or a list of classes, says."""

    names: dict[int, str] = {}
    entries: list[Entry] = []
    keypoints: int = 0
    keypoint_width: int = 0  # 2, or 3 if each point also says whether it is visible


class _MisfitError(Exception):
    def __init__(self, node: Node, expected: str) -> None:
        super().__init__(f"{node.start_mark.line + 1}: expected {expected}")


def _is_description(text: str) -> bool:
    return bool(re.search(r"(^|[{,])\s*\W?(names|nc)\W?\s*:", text, re.MULTILINE))


def _is_class_list(path: str) -> bool:
    name = posixpath.basename(path).lower()
    return name in ("classes.txt", "labels.txt", "_darknet.labels") or name.endswith(".names")


def _read_description(path: str, text: str) -> Description:
    """Reads YAML's nodes and not its values, so that a name such as `010` stays as written."""
    try:
        return _description(YAML().compose(text))
    except _MisfitError as error:
        raise DataError(f"{path}:{error}. Correct it.") from None
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line, cause = mark.line + 1 if mark else 1, getattr(error, "problem", None) or error
        raise DataError(f"{path}:{line}: this is not valid YAML: {cause}. Correct it.") from None


def _description(top: Node | None) -> Description:
    pairs = top.value if isinstance(top, MappingNode) else []
    nodes = {str(_text(key)): value for key, value in pairs if not value.tag.endswith(":null")}
    names = _names(nodes["names"]) if "names" in nodes else {}
    if "nc" in nodes:
        number = _count(nodes["nc"])
        if names and len(names) != number:
            raise _MisfitError(nodes["nc"], f"`nc` to be {len(names)}, the number of `names`")
        names = names or {index: f"class_{index}" for index in range(number)}
    start = _text(nodes["path"]) if "path" in nodes else ""
    entries = [
        Entry(split, _text(node), start, node.start_mark.line + 1)
        for key, split in SPLITS.items()
        if key in nodes
        for node in _items(nodes[key])
        if _text(node)
    ]
    if "kpt_shape" not in nodes:
        return Description(names, entries)
    shape = list(map(_count, _items(nodes["kpt_shape"])))
    if shape[1:] not in ([2], [3]):
        raise _MisfitError(nodes["kpt_shape"], "a `kpt_shape` like [17, 3]")
    return Description(names, entries, *shape)


def _names(node: Node) -> dict[int, str]:
    if isinstance(node, MappingNode):
        return {_count(key): _text(value) for key, value in node.value}
    return dict(enumerate(map(_text, _items(node))))


def _items(node: Node) -> list[Node]:
    return list(node.value) if isinstance(node, SequenceNode) else [node]


def _text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        raise _MisfitError(node, "a name or a path")
    return str(node.value)


def _count(node: Node) -> int:
    match = re.fullmatch(r"(\d{1,9})(\.0*)?", _text(node))
    if not match or int(match[1]) > limits.CLASSES:
        raise _MisfitError(node, f"a whole number up to {limits.CLASSES:,}")
    return int(match[1])
