"""Is this file what its field says, and whole? Answered from bytes that are already in memory."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from pipeline.media import suffix_of
from pipeline.problems import Fault
from pipeline.schema import Type

_NOUNS = {"image": "an image", "audio": "audio", "video": "a video", "pdf": "a PDF"}
_SIGNED_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".m4a", ".mp4", ".mkv", ".webm", ".avi")


def _tail(data: memoryview, size: int = 4096) -> bytes:
    return bytes(data[-size:])


def _png_is_whole(data: memoryview) -> bool:
    end = b"IEND\xaeB`\x82"
    return data[-8:] == end or re.search(end, data) is not None


def _jpeg_is_whole(data: memoryview) -> bool:
    if _tail(data, 2) == b"\xff\xd9":
        return True
    # Cameras append all sorts, so look for the end marker, but past the thumbnail's own.
    at = 2
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != 0xDA:
        at += 1 if data[at + 1] == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    return re.search(b"\xff\xd9", data[at:]) is not None


def _riff_is_whole(data: memoryview) -> bool:
    stated = int.from_bytes(data[4:8], "little")
    # Streaming writers leave a huge placeholder, and some others count the header in.
    return stated <= len(data) - (8 if bytes(data[8:12]) == b"WEBP" else 0) or stated >= 0x7FFF0000


def _boxes_are_whole(data: memoryview) -> bool:
    at, seen = 0, set()
    while at + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        if size == 1 and at + 16 <= len(data):
            size = int.from_bytes(data[at + 8 : at + 16])
        seen.add(kind)
        if size > len(data) - at:
            return kind not in (b"ftyp", b"mdat", b"moov", b"moof", b"meta")
        at += size if size >= 8 else len(data)
    return b"mdat" not in seen or bool(seen & {b"moov", b"meta"})


def _ogg_is_whole(data: memoryview) -> bool:
    tail = _tail(data, 66_000)
    for match in re.finditer(b"OggS\0", tail):
        page = tail[match.start() :]
        if len(page) > 27:
            size, is_last = 27 + page[26] + sum(page[27 : 27 + page[26]]), page[5] & 4
            if size == len(page) or (is_last and size < len(page)):
                return True
    return False


def _matroska_is_whole(data: memoryview) -> bool:
    head = bytes(data[:256])
    at = head.find(b"\x18\x53\x80\x67") + 4
    if at < 4 or at >= len(head):
        return True
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(head[at : at + width]) & unknown
    return size == unknown or at + width + size <= len(data)


class _Format(NamedTuple):
    name: str
    kinds: tuple[str, ...]
    signature: bytes
    is_whole: Callable[[memoryview], bool] = lambda _: True


_IMAGE, _AUDIO, _EITHER = ("image",), ("audio",), ("audio", "video")
_FORMATS = (
    _Format("PNG", _IMAGE, rb"\x89PNG\r\n\x1a\n", _png_is_whole),
    _Format("JPEG", _IMAGE, rb"\xff\xd8\xff", _jpeg_is_whole),
    _Format("GIF", ("image", "video"), rb"GIF8[79]a", lambda data: b"\0;" in _tail(data, 64)),
    _Format("WebP", _IMAGE, rb"RIFF....WEBP", _riff_is_whole),
    _Format("BMP", _IMAGE, rb"BM....\0{4}", lambda d: int.from_bytes(d[2:6], "little") <= len(d)),
    _Format("TIFF", _IMAGE, rb"II[*+]\0|MM\0[*+]"),
    _Format("HEIF", _IMAGE, rb"....ftyp(?:avi[fs]|hei[cx]|mif1)", _boxes_are_whole),
    _Format("WAV", _AUDIO, rb"RIFF....WAVE", _riff_is_whole),
    _Format("WAV", _AUDIO, rb"(?:RF64|RIFX|BW64)....WAVE"),
    _Format("AIFF", _AUDIO, rb"FORM....AIF", lambda d: int.from_bytes(d[4:8]) <= len(d)),
    _Format("FLAC", _AUDIO, rb"fLaC", lambda data: len(data) > 42),
    _Format("MPEG audio", _AUDIO, rb"ID3[\x02-\x04]|\xff[\xe2-\xfd]"),
    _Format("SPHERE", _AUDIO, rb"NIST_1A"),
    _Format("Ogg", _EITHER, rb"OggS", _ogg_is_whole),
    _Format("MP4", _EITHER, rb"....ftyp", _boxes_are_whole),
    _Format("Matroska", _EITHER, rb"\x1a\x45\xdf\xa3", _matroska_is_whole),
    _Format("AVI", ("video",), rb"RIFF....AVI ", _riff_is_whole),
    _Format("Git LFS pointer", (), rb"version https://git-lfs"),
    _Format("HTML", (), rb"(?i:.{0,200}<(?:!doctype html|html))"),
    _Format("PDF", ("pdf",), rb".{0,1024}?%PDF-", lambda data: b"%%EOF" in _tail(data)),
    _Format("SVG", _IMAGE, rb"(?:\xef\xbb\xbf)?\s*(?=<).*?<svg", lambda d: _svg_is_whole(_tail(d))),
)
_SIGNATURES = re.compile(b"|".join(b"(%s)" % each.signature for each in _FORMATS), re.DOTALL)


def _svg_is_whole(tail: bytes) -> bool:
    return b"svg>" in tail or re.search(rb"<svg[^<]*/>\s*$", tail) is not None


def check(path: str, data: memoryview, type_: Type, full: bool) -> None:
    """Raise a Fault if the file is empty, cut short or of another kind."""
    kind = type_.kind
    if kind == "binary":
        return None
    if kind == "text":
        return _check_text(path, data)
    if not data:
        raise Fault("empty_file", path)
    match = _SIGNATURES.match(data[:4096])
    if not match or not match.lastindex:
        return _check_unrecognised(path, data, kind, full)
    found = _FORMATS[match.lastindex - 1]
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
