"""What a file's name suggests that it holds."""

import posixpath

_SUFFIXES = {
    "image": "png jpg jpeg jfif webp gif bmp tif tiff avif jp2 ico ppm pgm pbm tga svg",
    "audio": "wav flac mp3 ogg oga opus m4a aac aif aiff au sph wma",
    "video": "mp4 m4v mov mkv webm avi mpg mpeg ogv",
    "pdf": "pdf",
}
_KINDS = {f".{suffix}": kind for kind, names in _SUFFIXES.items() for suffix in names.split()}


def suffix_of(path: str) -> str:
    return posixpath.splitext(path.strip())[1].lower()


def media_kind(path: str) -> str | None:
    return _KINDS.get(suffix_of(path))
