"""A photo's GPS position is a question, and `location: remove` takes out nothing else."""

import io
import random
import struct

import pytest
import yaml
from PIL import Image, PngImagePlugin

import shardship
from shardship import DataError
from shardship.build.location import has_position, remove_position

GPS, ORIENTATION, MAKE = 0x8825, 0x0112, 0x010F
PARIS = {1: "N", 2: (48.0, 51.0, 29.0), 3: "E", 4: (2.0, 17.0, 40.0)}
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description exif:GPSLatitude="48,51.5N" '
    b'dc:format="kept"><exif:GPSLongitude>2,17.7E</exif:GPSLongitude></rdf:Description></x:xmpmeta>'
)


def exif(gps):
    tags = Image.Exif()
    tags.update({ORIENTATION: 6, MAKE: "A camera", 0xC4A5: b"after the pointer"})
    if gps:
        tags[GPS] = gps
    return tags


def photo(kind="JPEG", gps=PARIS, **options):
    pixels = Image.frombytes("RGB", (16, 8), random.Random(0).randbytes(384))
    if kind == "MPO":
        options = {"save_all": True, "append_images": [pixels]}
    pixels.save(file := io.BytesIO(), kind, exif=exif(gps).tobytes(), **options)
    return file.getvalue()


def seen(content):
    """All that Pillow reads in a photo apart from its position, and then that."""
    image = Image.open(io.BytesIO(content))
    tags = image.getexif()
    position, rest = dict(tags.get_ifd(GPS)), {k: v for k, v in tags.items() if k != GPS}
    return (image.tobytes(), image.size, rest), position


def cleaned(content):
    remove_position(data := memoryview(bytearray(content)))
    return bytes(data)


@pytest.mark.parametrize("kind", ["JPEG", "MPO", "PNG", "WEBP", "TIFF", "AVIF"])
def test_only_the_position_goes(kind):
    before = photo(kind)
    assert seen(before)[1] and has_position(memoryview(before))
    after = cleaned(before)
    assert (seen(after), len(after)) == ((seen(before)[0], {}), len(before))
    assert not any(struct.pack(f"{order}4I", 48, 1, 51, 1) in after for order in "<>")
    assert not has_position(memoryview(after))
    if kind == "PNG":
        Image.open(io.BytesIO(after)).verify()  # its checksums


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF", "PNG"])
def test_so_does_one_in_xmp(kind):
    (info := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP.decode())
    before = photo(kind, None, xmp=XMP, pnginfo=info)
    after = cleaned(before)
    assert (has_position(memoryview(before)), has_position(memoryview(after))) == (True, False)
    assert b"48,51" not in after
    assert b"2,17" not in after
    assert b'dc:format="kept"' in after
    assert seen(after) == seen(before)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_damaged_metadata_raises_nothing(kind):
    rng, original = random.Random(1), photo(kind)
    for _ in range(300):
        data = bytearray(original[: rng.choice([len(original), rng.randrange(len(original))])])
        for _ in range(4 if len(data) > 12 else 0):
            data[rng.randrange(12, min(len(data), 600))] = rng.choice(
                [0, 1, 255, rng.randrange(256)]
            )
        after = cleaned(bytes(data))
        assert len(after) == len(data)
        if has_position(memoryview(data)):
            assert after != data


def album(project, *photos, **asset):
    for number, content in enumerate(photos):
        project.write(f"{number}.img", content)
    project.write_rows({"id": n, "photo": f"{n}.img"} for n in range(len(photos)))
    return project.amend(key="id", assets={"photo": {"type": "image"} | asset})


def test_it_is_a_question_and_each_answer_works(project):
    album(project, photo(gps=None), photo())
    for _ in range(2):  # the second run has a receipt
        with pytest.raises(DataError) as raised:
            project.upload(on_error="skip")
        [asked] = raised.value.report.questions
        assert asked.kind == "location"
        assert asked.line == 2
        assert asked.field == "photo"
        assert project.shards() == {}
    project.upload(accept="location")
    assert project.rows()[1]["photo"]["bytes"] == photo()
    assert project.amend(**yaml.safe_load(asked.message.split("`")[1])).upload().rows.changed == 1
    assert [row["photo"]["bytes"] for row in project.rows()] == [photo(gps=None), cleaned(photo())]
    assert (project.root / "1.img").read_bytes() == photo()
    assert not project.upload(fresh=True).changed


def test_a_patch_of_bytes_in_memory_is_asked_and_cleaned_too(project):
    album(project, photo(gps=None)).upload()
    rows = [{"id": 1, "photo": {"bytes": photo(), "path": "a.jpg"}}]
    with pytest.raises(DataError, match="1 question"):
        shardship.upload(rows, mode="append", **project.places)
    assets = {"photo": {"type": "image", "location": "remove"}}
    shardship.upload(rows, mode="append", assets=assets, **project.places)
    assert project.rows()[1]["photo"]["bytes"] == cleaned(photo())


def test_a_camera_that_had_no_fix_passes(project):
    no_fix = {0: b"\2\3\0\0", 2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}
    assert album(project, photo(gps=no_fix), photo(gps={0: b"\2\3\0\0"})).upload().rows.total == 2


def test_what_cannot_be_cleaned_is_a_problem(project):
    def box(kind, content):
        return struct.pack(">I4s", 8 + len(content), kind) + content

    (info := PngImagePlugin.PngInfo()).add_text(
        "Raw profile type exif", f"\nexif\n 200\n{exif(PARIS).tobytes().hex()}", zip=True
    )
    place = box(b"udta", box(b"\xa9xyz", b"\0\x12\x15\xc7+48.8581+002.2945/"))
    video = box(b"ftyp", b"isom\0\0\0\0") + box(b"mdat", bytes(40)) + box(b"moov", place)
    for kind, content in {"image": photo("PNG", None, pnginfo=info), "video": video}.items():
        with pytest.raises(DataError) as raised:
            album(project, content, type=kind, location="remove").upload()
        assert [problem.kind for problem in raised.value.report.problems] == ["location_stays"]
