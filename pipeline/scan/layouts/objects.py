"""What the detection layouts share: the `objects` column, class lists and the size of an image."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

from ...model.fields import EACH, FieldPath
from ...model.findings import Fault, brief
from ...model.schema import Type
from ...model.values import Values
from ...storage.finder import Finder
from .layout import BadRecord

_NUMBERS = Type("list", Type("float64"))
_TYPES = {"bbox": _NUMBERS, "area": Type("float64"), "segmentation": Type("list", _NUMBERS)}
_EXIF_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)


def objects_column(objects: Sequence[Values], fields: Iterable[str]) -> Values:
    """A struct of lists that are all as long as each other."""
    return {name: [each.get(name) for each in objects] for name in fields}


def detection_types(fields: Collection[str], category: Type) -> dict[FieldPath, Type]:
    types = _TYPES | {"category": category}
    return {("width",): Type("int64"), ("height",): Type("int64")} | {
        ("objects", name, EACH): type_ for name, type_ in types.items() if name in fields
    }


def class_label(names: Iterable[str]) -> Type:
    return Type("class_label", names=tuple(dict.fromkeys(names)))


def number(text: str | None, what: str, line: int = 0) -> float:
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise BadRecord(f"{what} is {brief(text)}, which is not a number. Correct it.", line)


def image_size(finder: Finder, path: str) -> tuple[int, int]:
    """The width and height from the header, once the image is turned as `datasets` turns it."""
    from PIL import Image

    with finder.store.open(finder.file(path)) as stream:
        try:
            with Image.open(stream) as image:
                orientation = "exif" in image.info and image.getexif().get(_EXIF_ORIENTATION)
                width, height = image.size
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            raise Fault("undecodable_image", path, "its size cannot be read") from None
    return (height, width) if orientation in _QUARTER_TURNS else (width, height)
