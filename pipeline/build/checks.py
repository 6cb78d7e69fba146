"""Is this file what its field says, and whole? Answered from bytes that are already in memory."""

from __future__ import annotations

import re

from ..model.findings import Fault
from ..model.schema import Type
from ..storage.media import suffix_of
from ..storage.store import refuse_lfs_pointer
from .file_formats import UNKNOWN_FORMAT, FileFormat, decoding_error, recognise
from .solids import check_mesh, check_nifti

_NOUNS = {"image": "an image", "audio": "audio", "video": "a video", "pdf": "a PDF"}
# A file with one of these endings always starts with a signature that `recognise` knows.
_SIGNED_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".opus", ".m4a", ".mp4", ".mkv", ".webm", ".avi"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".tif", ".tiff", ".avif", ".heic", ".exr"),
)
_HEADERLESS_SUFFIXES = (".pcm", ".raw")


def check(path: str, data: memoryview, type_: Type, full: bool) -> None:
    """Raise a Fault if the file is empty, cut short, of another kind, or fails to decode."""
    refuse_lfs_pointer(path, data)
    kind = type_.kind
    if kind == "binary":
        return None
    if kind == "text":
        return _check_text(path, data)
    if not data:
        raise Fault("empty_file", path)
    if kind == "nifti":
        return check_nifti(path, data, type_.decode)
    if kind == "mesh":
        return check_mesh(path, data, type_.decode)
    found = recognise(data)
    # Bare samples can look like the start of an MP3.
    is_bare = suffix_of(path) in _HEADERLESS_SUFFIXES and (not found or found.name == "MPEG audio")
    if kind == "audio" and is_bare:
        return _refuse_if_decoded(path, type_, "audio with no header")
    if not found:
        return _check_unrecognised(path, data, type_, full)
    if kind not in found.kinds:
        raise Fault("wrong_kind", path, f"in {found.name} format", _NOUNS[kind])
    if not found.is_whole(data):
        raise Fault("truncated_file", path, found.name)
    return _check_image(path, data, found, type_, full) if kind == "image" else None


def _refuse_if_decoded(path: str, type_: Type, what: str) -> None:
    if type_.decode:
        raise Fault("undecodable_format", path, what)


def _check_text(path: str, data: memoryview) -> None:
    try:
        str(data, "utf-8")
    except UnicodeDecodeError:
        raise Fault("wrong_kind", path, "in some other encoding", "UTF-8 text") from None


def _check_image(path: str, data: memoryview, found: FileFormat, type_: Type, full: bool) -> None:
    if found.name == "SVG":
        if type_.decode:
            raise Fault("svg_image", path)
    elif not found.is_decodable:
        _refuse_if_decoded(path, type_, f"in {found.name} format")
    elif found.name == "TIFF" and decoding_error(data, pages=0):
        # A TIFF may hold any number of bands, of any type, and Pillow reads only the usual ones.
        _refuse_if_decoded(path, type_, "a TIFF with unusual bands, compression or size")
    elif full and (error := decoding_error(data, pages=1)):
        raise Fault("undecodable_image", path, error)


def _check_unrecognised(path: str, data: memoryview, type_: Type, full: bool) -> None:
    """Rare formats are many, so only what is plainly something else is refused as such."""
    kind = type_.kind
    if kind == "image" and (error := decoding_error(data, pages=int(full))) != UNKNOWN_FORMAT:
        if error:
            raise Fault("undecodable_image", path, error)
        return
    is_text = re.fullmatch(rb"[\t\n\r -~]*", data[:512]) is not None
    if is_text or kind == "pdf" or suffix_of(path) in _SIGNED_SUFFIXES:
        raise Fault("wrong_kind", path, "text" if is_text else "of no known format", _NOUNS[kind])
    if kind == "image":
        _refuse_if_decoded(path, type_, "in a rare format")
