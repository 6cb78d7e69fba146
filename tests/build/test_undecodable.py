"""Whole files that `datasets` cannot decode are problems, until `decode: false` lets them by."""

import io
import struct

import pytest
from PIL import Image, UnidentifiedImageError

from shardship import DataError
from tests.build.test_media import fault
from tests.support.media import clip, picture, sound


def tiff_with_bands(bands):
    tags = {256: 2, 257: 2, 258: 8, 259: 1, 262: 1, 273: 8, 277: bands, 278: 2, 279: 4 * bands}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + 4 * bands) + bytes(4 * bands) + directory


UNDECODABLE = {
    "bands.tif": (tiff_with_bands(12), "image"),
    "phone.jpg": (clip().replace(b"isom", b"heic"), "image"),
    "phone.heif": (clip().replace(b"isom", b"mif1"), "image"),
    "light.exr": (b"v/1\x01\x02\0\0\0channels\0chlist\0" + bytes(99), "image"),
    "scan.dcm": (bytes(128) + b"DICM" + bytes(99), "image"),
    "take.pcm": (sound()[44:], "audio"),
    "like-an-mp3.pcm": (b"\xff\xf3" + sound()[44:], "audio"),
}


@pytest.mark.parametrize("path", UNDECODABLE)
@pytest.mark.parametrize("full", [False, True])
def test_it_passes_only_undecoded(path, full):
    data, kind = UNDECODABLE[path]
    assert fault(data, kind, full, decode=True, path=path) == "undecodable_format"
    assert fault(data, kind, full, decode=False, path=path) is None
    if kind == "image":
        with pytest.raises(UnidentifiedImageError):
            Image.open(io.BytesIO(data))


def test_their_decodable_relatives_pass_and_noise_does_not():
    avif = picture(kind="AVIF")
    for data in (tiff_with_bands(1), avif, avif.replace(b"ftypavif", b"ftypmif1")):
        assert fault(data, "image", full=True, decode=True) is None
    assert fault(sound(), "audio", decode=True, path="a.pcm") is None
    assert fault(bytes(range(256)), "image", decode=False, path="a.png") == "wrong_kind"


def test_the_problem_names_the_setting_that_then_publishes_the_file(project):
    project.write("a.tif", tiff_with_bands(12))
    project.write_rows([{"image": "a.tif"}])
    with pytest.raises(DataError) as caught:
        project.amend(assets={"image": "image"}).upload()
    assert "`decode: false`" in caught.value.report.problems[0].message
    project.amend(assets={"image": {"type": "image", "decode": False}}).upload()
    assert project.load()["train"][0] == {"image": project.file("a.tif")}
