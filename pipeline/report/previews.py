"""Files as a page can hold them: a small copy of a picture, the start of a sound, a video."""

from __future__ import annotations

import base64
import colorsys
import io
import re
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageOps
from PIL.Image import Resampling

from .examples import ShownFile

_PAGE_BYTES = 20_000_000
_SOUND_BYTES = 1_000_000
_VIDEO_BYTES = 2_000_000
_SVG_BYTES = 50_000
_PICTURE_BYTES = 100_000_000
_HEAD_BYTES = 16
_FRAMES_ACROSS, _FRAMES_DOWN, _FRAME_GAP, _SHEET_WIDTH = 3, 2, 2, 380
_SOUNDS = {
    "audio/wav": rb"RIFF....WAVE",
    "audio/flac": rb"fLaC",
    "audio/ogg": rb"OggS",
    "audio/mpeg": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/mp4": rb"....ftypM4A",
}
_VIDEOS = {
    "video/mp4": rb"....ftyp(?!avi|hei|mif1)",
    "video/webm": rb"\x1aE\xdf\xa3",
    "video/x-msvideo": rb"RIFF....AVI ",
}
# The format is named, since FFmpeg would follow a playlist to other files and addresses.
_FORMATS = {"video/mp4": "mov", "video/webm": "matroska", "video/x-msvideo": "avi"}
_MOST_CLASSES = 64
_DARK = 32  # no photograph is this dark throughout
_IGNORED = 255  # what masks have where no class applies
_MASK_NAME = re.compile("mask|label|annotation|seg", re.IGNORECASE)


class Preview(NamedTuple):
    kind: str  # image, audio or video, or "" if there is nothing to show
    address: str = ""
    size: tuple[int, int] | None = None  # of the whole picture, in pixels
    remark: str = ""
    classes: tuple[tuple[int, str], ...] = ()  # a mask's numbers, with their colours
    frames: str = ""  # the address of some of a video's frames


class Previews:
    """Makes the previews of one page, until they have used up its room."""

    def __init__(self) -> None:
        self._room = _PAGE_BYTES

    def of(self, file: ShownFile, side: int) -> Preview:
        if not (kind := _media_type(file)):
            preview = _picture(file, side)
        else:
            preview = _sound(file, kind) if kind in _SOUNDS else _video(file, kind)
        if not preview or (size := len(preview.address) + len(preview.frames)) > self._room:
            return Preview("")
        self._room -= size
        return preview


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _media_type(file: ShownFile) -> str | None:
    """That of a sound or a video."""
    head, signatures = file.read(_HEAD_BYTES), (_SOUNDS | _VIDEOS).items()
    return next((kind for kind, start in signatures if re.match(start, head, re.DOTALL)), None)


def _picture_bytes(file: ShownFile) -> bytes:
    """All of it, unless it is a sound, a video, or too large to be worth fetching."""
    return b"" if file.size > _PICTURE_BYTES or _media_type(file) else file.read(file.size)


def _sound(file: ShownFile, kind: str) -> Preview | None:
    is_partial = file.size > _SOUND_BYTES
    if is_partial and kind == "audio/mp4":  # only that one cannot play without its end
        return None
    remark = "only the start plays" if is_partial else ""
    return Preview("audio", _address(kind, file.read(_SOUND_BYTES)), None, remark)


def _video(file: ShownFile, kind: str) -> Preview:
    can_play = kind != "video/x-msvideo" and file.size <= _VIDEO_BYTES
    player = Preview("video", _address(kind, file.read(file.size)) if can_play else "")
    try:
        with file.open() or io.BytesIO() as stream:
            return _with_frames(player, stream, _FORMATS[kind])
    except Exception:  # PyAV is not installed, or cannot decode this
        return player if can_play else player._replace(remark="frames need `pip install av`")


def _with_frames(player: Preview, stream: BinaryIO, container: str) -> Preview:
    """Adds a sheet of frames, taken at even steps through the video."""
    import av

    count, stills = _FRAMES_ACROSS * _FRAMES_DOWN, []
    with av.open(stream, "r", container) as file:
        video, seconds = file.streams.video[0], (file.duration or 0) / av.time_base
        size = video.width, video.height
        for number in range(count):
            moment = (file.start_time or 0) / av.time_base + seconds * (number + 0.5) / count
            file.seek(int(moment * av.time_base))
            for frame in file.decode(video):
                if frame.time >= moment:
                    break
            stills.append(frame.to_image())  # type: ignore[no-untyped-call]
            stills[-1].thumbnail((_SHEET_WIDTH // _FRAMES_ACROSS - _FRAME_GAP, _SHEET_WIDTH // 2))
    across, down = stills[0].width + _FRAME_GAP, stills[0].height + _FRAME_GAP
    sheet = Image.new(
        "RGB", (across * _FRAMES_ACROSS - _FRAME_GAP, down * _FRAMES_DOWN - _FRAME_GAP)
    )
    for number, still in enumerate(stills):
        sheet.paste(still, (number % _FRAMES_ACROSS * across, number // _FRAMES_ACROSS * down))
    return player._replace(size=size, remark=f"{seconds:.1f} s", frames=_webp_address(sheet))


def _picture(file: ShownFile, side: int) -> Preview | None:
    content = _picture_bytes(file)
    if not (image := _decode(content)):
        is_svg = b"<svg" in content[:1024] and len(content) <= _SVG_BYTES
        # Inside <img>, a browser runs none of an SVG's scripts.
        return Preview("image", _address("image/svg+xml", content)) if is_svg else None
    size, remark, classes = image.size, "", {}
    # A browser would show a mask, or a 16-bit or float picture, all black or all white.
    if (values := _single_channel(image)) is not None:
        numbers, positions = np.unique(values, return_inverse=True)
        finite = numbers[np.isfinite(numbers)]
        if _is_mask(numbers, file.field_name):
            classes = {int(number): _colour(int(number)) for number in numbers}
            palette = np.array([[*bytes.fromhex(each[1:])] for each in classes.values()], np.uint8)
            image = Image.fromarray(palette[positions.reshape(values.shape)])
        elif values.dtype != np.uint8 and len(finite):
            low, high = float(finite[0]), float(finite[-1])
            shares = np.nan_to_num((values.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)
            image = Image.fromarray((shares * 255).round().astype(np.uint8))
            remark = f"black is {low:g} and white is {high:g}"
    image.thumbnail((side, side), Resampling.NEAREST if classes else Resampling.BICUBIC)
    address = _webp_address(image, lossless=bool(classes))
    return Preview("image", address, size, remark, tuple(classes.items()))


def _webp_address(image: Image.Image, **options: bool) -> str:
    image.convert("RGBA").save(small := io.BytesIO(), "WEBP", quality=80, **options)
    return _address("image/webp", small.getvalue())


class Region(NamedTuple):
    pixels: int
    box: tuple[int, int, int, int]  # x, y, width and height


def _decode(content: bytes) -> Image.Image | None:
    try:
        with Image.open(io.BytesIO(content)) as opened:
            return ImageOps.exif_transpose(opened)  # as `datasets` shows it to readers
    except Exception:  # not a picture that Pillow knows
        return None


def _single_channel(image: Image.Image) -> np.ndarray | None:
    """Its values, unless it has colours of its own."""
    if image.mode == "L" or image.mode[0] in "IF":
        return np.asarray(image)
    if image.mode in ("P", "RGB") and "transparency" not in image.info:
        colours = image.convert("RGB").getcolors(_MOST_CLASSES)
        if colours and all(len(set(np.ravel(colour))) == 1 for _, colour in colours):
            return np.asarray(image.convert("L"))
    return None


def _is_mask(numbers: np.ndarray, field: str) -> bool:
    """The name of the field may say that a bright picture is a mask too."""
    if numbers.dtype.kind == "f" or len(numbers) > _MOST_CLASSES:
        return False
    classes = numbers[(numbers != 0) & (numbers != _IGNORED)]
    return bool(len(classes) and (abs(classes).max() < _DARK or _MASK_NAME.search(field)))


def _colour(number: int) -> str:
    """It depends on the number alone, so two masks agree. Seven hues come in three shades."""
    if number in (0, _IGNORED):
        return "#ffffff" if number else "#000000"
    hue = (number - 1) * 3 % 7 / 7 + (number - 1) // 21 * 0.047
    saturation, value = [(0.85, 0.95), (0.35, 1.0), (0.9, 0.5)][(number - 1) // 7 % 3]
    shares = colorsys.hsv_to_rgb(hue % 1, saturation, value)
    return "#" + bytes(round(share * 255) for share in shares).hex()


def changed_region(old: ShownFile, new: ShownFile) -> Region | None:
    """The pixels that differ, if the two are pictures of one size and kind."""
    before, after = _decode(_picture_bytes(old)), _decode(_picture_bytes(new))
    if not before or not after or (before.size, before.mode) != (after.size, after.mode):
        return None
    if before.mode == "P" and before.getpalette() != after.getpalette():
        before, after = before.convert("RGBA"), after.convert("RGBA")
    then, now = np.atleast_3d(np.asarray(before)), np.atleast_3d(np.asarray(after))
    differs = ((then != now) & ~(np.isnan(then) & np.isnan(now))).any(axis=2)
    left, top, right, bottom = Image.fromarray(differs).getbbox() or (0, 0, 0, 0)
    return Region(int(differs.sum()), (left, top, right - left, bottom - top))
