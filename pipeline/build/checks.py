"""Is this file what its field says, and whole? Answered from bytes that are already in memory."""

from __future__ import annotations

import io
import re

from ..model.findings import Fault
from ..model.media import suffix_of
from ..model.schema import Type
from .file_formats import recognise

_NOUNS = {"image": "an image", "audio": "audio", "video": "a video", "pdf": "a PDF"}
_SIGNED_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".m4a", ".mp4", ".mkv", ".webm", ".avi")


def check(path: str, data: memoryview, type_: Type, full: bool) -> None:
    """Raise a Fault if the file is empty, cut short or of another kind."""
    kind = type_.kind
    if kind == "binary":
        return None
    if kind == "text":
        return _check_text(path, data)
    if not data:
        raise Fault("empty_file", path)
    if not (found := recognise(data)):
        return _check_unrecognised(path, data, kind, full)
    if kind not in found.kinds:
        raise Fault("wrong_kind", path, f"in {found.name} format", _NOUNS[kind])
    if not found.is_whole(data):
        raise Fault("truncated_file", path, found.name)
    if found.name == "SVG":
        if type_.decode:
            raise Fault("svg_image", path)
    elif kind == "image" and full:
        _decode_image(path, data, pixels=True)
    return None


def _check_text(path: str, data: memoryview) -> None:
    try:
        str(data, "utf-8")
    except UnicodeDecodeError:
        raise Fault("wrong_kind", path, "in some other encoding", "UTF-8 text") from None


def _check_unrecognised(path: str, data: memoryview, kind: str, full: bool) -> None:
    """Rare formats are many, so only what is plainly something else is refused."""
    if kind == "image":
        return _decode_image(path, data, pixels=full)
    is_text = re.fullmatch(rb"[\t\n\r -~]*", data[:512]) is not None
    if is_text or kind == "pdf" or suffix_of(path) in _SIGNED_SUFFIXES:
        raise Fault("wrong_kind", path, "text" if is_text else "of no known format", _NOUNS[kind])
    return None


def _decode_image(path: str, data: memoryview, pixels: bool) -> None:
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data)) as image:
            if pixels:
                image.load()
    except UnidentifiedImageError:
        raise Fault("wrong_kind", path, "of no known format", "an image") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Fault("undecodable_image", path, str(error)) from None
