"""Files as a page can hold them: a small copy of a picture, and the start of a sound."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .differences import as_records, identity

_PAGE_BYTES = 20_000_000
_SOUND_BYTES = 1_000_000
_SVG_BYTES = 50_000
_BOXES = 300
_SOUNDS = {
    "wav": rb"RIFF....WAVE",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "mpeg": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "mp4": rb"....ftypM4A",
}
_LABELS = ("category", "label", "name", "class", "category_id")


@dataclass(frozen=True)
class EmbeddedFile:
    """An embedded file. Its `repr` tells contents apart without spelling them out."""

    path: str
    content: bytes = field(repr=False)
    digest: str


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    label: str
    identity: str


class Preview(NamedTuple):
    kind: str  # image or audio, or "" if there is nothing to show
    address: str = ""
    size: tuple[int, int] | None = None  # of the whole picture, in pixels
    is_partial: bool = False


class Previews:
    """Makes the previews of one page, until they have used up its room."""

    def __init__(self) -> None:
        self._room = _PAGE_BYTES

    def of(self, file: EmbeddedFile, side: int) -> Preview:
        preview = _sound(file.content) or _picture(file.content, side)
        if not preview or len(preview.address) > self._room:
            return Preview("")
        self._room -= len(preview.address)
        return preview


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _sound(content: bytes) -> Preview | None:
    kind = next((k for k, start in _SOUNDS.items() if re.match(start, content, re.DOTALL)), None)
    is_partial = len(content) > _SOUND_BYTES
    if not kind or (is_partial and kind == "mp4"):  # only that one cannot play without its end
        return None
    return Preview("audio", _address(f"audio/{kind}", content[:_SOUND_BYTES]), None, is_partial)


def _picture(content: bytes, side: int) -> Preview | None:
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(content)) as opened:
            image = ImageOps.exif_transpose(opened)  # as `datasets` shows it to readers
        size = image.size
        image.thumbnail((side, side))
        image.convert("RGBA").save(small := io.BytesIO(), "WEBP", quality=80)
    except Exception:  # not a picture that Pillow knows
        is_svg = b"<svg" in content[:1024] and len(content) <= _SVG_BYTES
        # Inside <img>, a browser runs none of an SVG's scripts.
        return Preview("image", _address("image/svg+xml", content)) if is_svg else None
    return Preview("image", _address("image/webp", small.getvalue()), size)


def boxes_in(row: dict[str, Any]) -> list[Box]:
    """Each `bbox` in a row, taken as x, y, width and height, with the label beside it."""
    return list(_boxes(row))[:_BOXES]


def _boxes(value: Any) -> Iterator[Box]:
    if isinstance(value, dict) and _is_box(value.get("bbox")):
        label = next((value[name] for name in _LABELS if value.get(name) is not None), "")
        x, y, width, height = value["bbox"]
        yield Box(x, y, width, height, str(label)[:40], identity((value["bbox"], label)))
    elif isinstance(records := as_records(value), list):
        for item in records[:_BOXES]:
            yield from _boxes(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_listed = key == "bbox" and isinstance(item, list)
            yield from _boxes([{key: each} for each in item] if is_listed else item)


def _is_box(value: Any) -> bool:
    return type(value) is list and len(value) == 4 and all(type(n) in (int, float) for n in value)
