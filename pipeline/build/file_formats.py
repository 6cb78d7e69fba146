"""Knowing a media file by its first bytes, and telling whether it is whole and Pillow reads it."""

from __future__ import annotations

import io
import logging
import re
import struct
import sys
from collections.abc import Callable
from itertools import islice
from operator import add
from typing import BinaryIO, NamedTuple

from ..storage.ranges import open_ranges

_TIFF_INTEGERS = {3: "H", 4: "I", 16: "Q"}
_TIFF_STRIPS_AND_TILES = ((273, 279), (324, 325))  # the tags of their offsets, and of their sizes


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


def _svg_is_whole(data: memoryview) -> bool:
    tail = _tail(data)
    return b"svg>" in tail or re.search(rb"<svg[^<]*/>\s*$", tail) is not None


def _tiff_is_whole(data: memoryview) -> bool:
    """Every page's directory, and the strips or tiles that it lists, lie inside the file."""
    order, is_big = "<" if data[0] == ord("I") else ">", b"+" in bytes(data[:4])
    count, pointer = ("Q", "Q") if is_big else ("H", "I")
    width, budget = struct.calcsize(order + pointer), len(data)

    def numbers(code: str, at: int, amount: int = 1) -> tuple[int, ...]:
        nonlocal budget
        if (budget := budget - amount) < 0:  # directories that loop, or overlap
            raise OverflowError
        return struct.unpack_from(f"{order}{amount}{code}", data, at)

    def field(at: int) -> tuple[int, ...]:
        code, [amount] = _TIFF_INTEGERS.get(numbers("H", at + 2)[0], "B"), numbers(pointer, at + 4)
        is_inline, at = amount * struct.calcsize(order + code) <= width, at + 4 + width
        return numbers(code, at if is_inline else numbers(pointer, at)[0], amount)

    overruns = False
    try:
        [at] = numbers(pointer, width)
        while at:
            first, step = at + struct.calcsize(order + count), 4 + 2 * width
            end = first + step * numbers(count, at)[0]
            tags = {numbers("H", each)[0]: each for each in range(first, end, step)}
            for starts, sizes in _TIFF_STRIPS_AND_TILES:
                if starts in tags and sizes in tags:
                    ends = map(add, field(tags[starts]), field(tags[sizes]))
                    overruns |= max(ends, default=0) > len(data)
            [at] = numbers(pointer, end) if end != len(data) else [0]
    except (struct.error, OverflowError):
        return False
    # Some writers overstate a strip's size, so only decoding can tell.
    return not overruns or not decoding_error(data, pages=None)


def _flac_is_whole(data: memoryview) -> bool:
    """The frame that the stated length makes the last is there. A cut inside it goes unseen."""
    if len(data) <= 42:
        return False
    smallest, largest = struct.unpack_from(">HH", data, 8)
    samples = int.from_bytes(data[21:26]) % 2**36
    if not samples or not largest or smallest != largest:  # its last frame cannot be told
        return True
    if (last := (samples - 1) // largest) > sys.maxunicode:
        return True
    number = chr(last).encode("utf-8", "surrogatepass")  # FLAC borrows UTF-8's coding
    header = re.compile(rb"\xff\xf8..%s" % re.escape(number), re.DOTALL)
    return bool(header.search(_tail(data, 65_536)) or header.search(data))


def _mpeg_is_whole(data: memoryview) -> bool:
    """Only a Xing header states a length. Without one, a cut file is just a shorter one."""
    at = 0
    if bytes(data[:3]) == b"ID3":
        at = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(data[6:10])))
    if bytes(data[at : at + 4]) == b"fLaC":
        return _flac_is_whole(data[at:])
    xing = re.match(rb"\xff.{12,39}?(?:Xing|Info)\0\0\0(.)(.{8})", data[at : at + 64], re.DOTALL)
    if not xing:
        return at < len(data)
    has_frames, has_size = xing[1][0] & 1, xing[1][0] & 2
    size = int.from_bytes(xing[2][4 * has_frames :][:4])
    # Some encoders count the tags in: the one in front, and perhaps 128 bytes behind.
    return not has_size or size <= len(data) - at or len(data) - size in (0, 128)


class FileFormat(NamedTuple):
    name: str
    kinds: tuple[str, ...]
    signature: bytes
    is_whole: Callable[[memoryview], bool] = lambda _: True
    is_decodable: bool = True  # by `datasets`, with no plug-in


_IMAGE, _AUDIO, _EITHER = ("image",), ("audio",), ("audio", "video")
_FORMATS = (
    FileFormat("PNG", _IMAGE, rb"\x89PNG\r\n\x1a\n", _png_is_whole),
    FileFormat("JPEG", _IMAGE, rb"\xff\xd8\xff", _jpeg_is_whole),
    FileFormat("GIF", ("image", "video"), rb"GIF8[79]a", lambda data: b"\0;" in _tail(data, 64)),
    FileFormat("WebP", _IMAGE, rb"RIFF....WEBP", _riff_is_whole),
    FileFormat(
        "BMP", _IMAGE, rb"BM....\0{4}", lambda d: int.from_bytes(d[2:6], "little") <= len(d)
    ),
    FileFormat("TIFF", _IMAGE, rb"II[*+]\0|MM\0[*+]", _tiff_is_whole),
    FileFormat("AVIF", _IMAGE, rb"....ftyp(?:m[is]f1(?:....){1,6}?)?avi[fs]", _boxes_are_whole),
    FileFormat("HEIC", _IMAGE, rb"....ftyp(?:he[iv][cxms]|m[is]f1)", _boxes_are_whole, False),
    FileFormat("OpenEXR", _IMAGE, rb"v/1\x01", is_decodable=False),
    FileFormat("WAV", _AUDIO, rb"RIFF....WAVE", _riff_is_whole),
    FileFormat("WAV", _AUDIO, rb"(?:RF64|RIFX|BW64)....WAVE"),
    FileFormat("AIFF", _AUDIO, rb"FORM....AIF", lambda d: int.from_bytes(d[4:8]) <= len(d)),
    FileFormat("FLAC", _AUDIO, rb"fLaC", _flac_is_whole),
    FileFormat("MPEG audio", _AUDIO, rb"ID3[\x02-\x04]|\xff[\xe2-\xfd]", _mpeg_is_whole),
    FileFormat("SPHERE", _AUDIO, rb"NIST_1A"),
    FileFormat("Ogg", _EITHER, rb"OggS", _ogg_is_whole),
    FileFormat("MP4", _EITHER, rb"....ftyp", _boxes_are_whole),
    FileFormat("Matroska", _EITHER, rb"\x1a\x45\xdf\xa3", _matroska_is_whole),
    FileFormat("AVI", ("video",), rb"RIFF....AVI ", _riff_is_whole),
    FileFormat("HTML", (), rb"(?i:.{0,200}<(?:!doctype html|html))"),
    FileFormat("PDF", ("pdf",), rb".{0,1024}?%PDF-", lambda data: b"%%EOF" in _tail(data)),
    FileFormat("SVG", _IMAGE, rb"(?:\xef\xbb\xbf)?\s*(?=<).*?<svg", _svg_is_whole),
)
_SIGNATURES = re.compile(b"|".join(b"(%s)" % each.signature for each in _FORMATS), re.DOTALL)


def recognise(data: memoryview) -> FileFormat | None:
    match = _SIGNATURES.match(data[:4096])
    return _FORMATS[match.lastindex - 1] if match and match.lastindex else None


_COPIED_BYTES = 16_000_000
UNKNOWN_FORMAT = "Pillow does not know its format"

# Pillow logs why it cannot open a file, and with no handler that would go to stderr.
logging.getLogger("PIL").addHandler(logging.NullHandler())


def decoding_error(data: memoryview, pages: int | None) -> str | None:
    """Why the header, or one of the first `pages` pages, does not decode. None means all pages."""
    from PIL import Image, ImageSequence, UnidentifiedImageError

    try:
        with Image.open(_as_stream(data)) as image:
            for page in islice(ImageSequence.Iterator(image), pages):
                page.load()
    except UnidentifiedImageError:
        return UNKNOWN_FORMAT
    except Exception as error:  # Pillow's decoders raise many kinds
        return str(error) or type(error).__name__
    return None


def _as_stream(data: memoryview) -> BinaryIO:
    """A large file is not copied, since its header may be all that is read."""
    if len(data) < _COPIED_BYTES:
        return io.BytesIO(data)
    return open_ranges(lambda start, stop: data[start:stop], len(data))


def image_mode(stream: BinaryIO) -> str | None:
    """Pillow's mode of the image, from its header. None if that does not decode."""
    from PIL import Image

    try:
        return Image.open(stream).mode
    except Exception:  # Pillow's decoders raise many kinds
        return None
