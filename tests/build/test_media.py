import os
import random
import shutil
import struct
import sys

import datasets
import pytest

from shardship import DataError, TransientError
from shardship.build import stage
from shardship.build.checks import check
from shardship.model.findings import Fault
from shardship.model.schema import Type
from tests.support.media import SVG, clip, document, encoded_sound, pages, picture, sound

WHOLE = {
    **{kind: (picture(0, 48, kind), "image") for kind in ("PNG", "JPEG", "GIF", "WEBP", "BMP")},
    "SVG": (SVG, "image"),
    "WAV": (sound(), "audio"),
    "FLAC": (encoded_sound("FLAC"), "audio"),
    "tagged FLAC": (b"ID3\4\0\0\0\0\1\0" + bytes(128) + encoded_sound("FLAC"), "audio"),
    "MP3": (encoded_sound("MP3"), "audio"),
    "MP3 with a cover": (b"ID3\4\0\0\0\0\x40\0" + bytes(8192) + encoded_sound("MP3"), "audio"),
    "TIFF": (pages(), "image"),
    "compressed TIFF": (pages(compression="tiff_lzw"), "image"),
    "BigTIFF": (pages(big_tiff=True), "image"),
    "MP4": (clip(), "video"),
    "PDF": (document(), "pdf"),
    "Ogg": (encoded_sound("OGG"), "audio"),
    "WebM": (b"\x1a\x45\xdf\xa3\x80\x18\x53\x80\x67\xe0" + bytes(0x60), "video"),
}


def fault(data, kind, full=False, decode=False, path="a"):
    try:
        return check(path, memoryview(data), Type(kind, decode=decode), full)
    except Fault as found:
        return found.kind


@pytest.mark.parametrize("name", WHOLE)
def test_the_cheap_check_tells_whole_from_cut_short_and_wrong_kind(name):
    data, kind = WHOLE[name]
    assert fault(data, kind) is None
    assert fault(data[: len(data) * 2 // 3], kind) == "truncated_file"
    assert fault(data, "audio" if kind == "image" else "image") == "wrong_kind"
    assert fault(b"", kind) == "empty_file"
    assert fault(b"<!DOCTYPE html><title>404</title>", kind) == "wrong_kind"
    assert fault(b"version https://git-lfs.github.com/spec/v1\n", kind) == "lfs_pointer"


@pytest.mark.filterwarnings("ignore:::PIL.*")
@pytest.mark.parametrize("name", WHOLE)
def test_a_garbled_header_gives_a_verdict_and_never_an_exception(name):
    (data, kind), rng = WHOLE[name], random.Random(name)
    for _ in range(300):
        garbled = bytearray(data[: rng.choice([len(data), rng.randrange(4, 200)])])
        for _ in range(4):
            garbled[rng.randrange(min(len(garbled), 160))] = rng.choice(
                [0, 255, rng.randrange(256)]
            )
        assert fault(garbled, kind) in (None, "truncated_file", "wrong_kind", "undecodable_image")


def test_what_real_files_do_is_not_refused():
    assert fault(picture(kind="JPEG") + b"a camera's trailer", "image") is None
    assert fault(picture() + b"\n", "image") is None
    strip = struct.pack("<HHII", 279, 4, 1, 16 * 16 * 3)
    assert strip in picture(kind="TIFF")
    assert fault(picture(kind="TIFF").replace(strip, strip[:-1] + b"\1"), "image") is None
    assert fault(picture(kind="PPM"), "image") is None
    assert fault(b"RIFF\xff\xff\xff\xff" + sound()[8:], "audio") is None
    assert (fault(b"", "text"), fault(b"", "binary")) == (None, None)


def test_a_full_decode_catches_what_the_cheap_check_cannot():
    garbled = picture()[:45] + bytes(40) + picture()[85:]
    assert fault(garbled, "image") is None
    assert fault(garbled, "image", full=True) == "undecodable_image"
    assert fault(SVG, "image", decode=True) == "svg_image"
    assert fault("é".encode("cp1252"), "text") == "wrong_kind"


@pytest.mark.parametrize("streaming", [False, True])
def test_every_kind_at_any_depth_comes_back_byte_for_byte(anywhere, streaming):
    files = {"a.png": picture(1), "b.png": picture(2), "s.wav": sound(), "v.mp4": clip()}
    for name, data in (files | {"d.pdf": document(), "x.bin": b"\0", "t.txt": "é\r\n"}).items():
        anywhere.write(name, data)
    full = {"sound": "s.wav", "clip": "v.mp4", "doc": "d.pdf", "blob": "x.bin", "text": "t.txt"}
    nested = {"all": ["a.png", None, "b.png", "a.png"], "parts": [{"n": 1, "crop": "b.png"}, None]}
    anywhere.write_rows([{"all": [], "parts": None}, full | nested, {}])
    kinds = {"sound": "audio", "clip": "video", "doc": "pdf", "blob": "binary", "text": "text"}
    anywhere.amend(assets=kinds | {"all[]": "image", "parts[].crop": "image"}).upload()
    file, empty = anywhere.file, dict.fromkeys([*full, *nested])
    expected = {key: file(path) for key, path in full.items()} | {
        "text": "é\r\n",
        "all": list(map(file, nested["all"])),
        "parts": [{"n": 1, "crop": file("b.png")}, None],
    }
    shutil.rmtree(anywhere.root)
    assert anywhere.rows(streaming=streaming) == [empty | {"all": []}, expected, empty]
    features = anywhere.load(split="train", streaming=streaming).features
    assert [features[name] for name in ("sound", "clip", "doc", "all")] == [
        *(datasets.Audio(), datasets.Video(), datasets.Pdf(), datasets.List(datasets.Image()))
    ]
    assert "torch" not in sys.modules


def spoil(project):
    rows = project.gallery()
    project.write("img/1.png", picture(kind="JPEG")[:-50])
    project.write("img/6.png", b"")
    project.write("img/11.png", "<html>Not found</html>")
    os.remove(project.root / "img/4.png")
    return rows


def test_one_run_lists_every_bad_row_and_publishes_nothing(either):
    spoil(either)
    for _ in range(2):  # the second time from checkpoints
        with pytest.raises(DataError, match="4 problems") as caught:
            either.upload()
        found = {problem.line: problem.kind for problem in caught.value.report.problems}
        assert found == {2: "truncated_file", 5: "missing_file", 7: "empty_file", 12: "wrong_kind"}
    assert not either.published()


def test_after_the_first_bad_file_sending_stops_but_checking_goes_on(on_lfs, hub):
    on_lfs.gallery(40, shard_size=1)
    on_lfs.write("img/0.png", bytes(2000))  # the largest, and so the first to be built
    on_lfs.write("img/39.png", b"")
    with pytest.raises(DataError, match="2 problems"):
        on_lfs.upload(workers=1)
    assert hub.stats["uploaded_bytes"] == 0


def test_skip_drops_the_row_and_empty_keeps_it(project):
    rows, bad = spoil(project), {1, 4, 6, 11}
    report = project.upload(on_error="skip")
    assert (report.rows.total, report.rows.skipped, len(report.problems)) == (8, 4, 4)
    assert project.rows() == project.embedded(row for n, row in enumerate(rows) if n not in bad)
    again = project.upload(on_error="skip")
    assert (again.changed, len(again.problems)) == (False, 4)
    project.upload(on_error="empty")
    assert project.rows() == project.embedded(
        r | {"image": None} if n in bad else r for n, r in enumerate(rows)
    )


def test_check_full_is_not_answered_from_a_quick_checks_receipt(project):
    project.gallery()
    project.write("img/2.png", picture()[:45] + bytes(40) + picture()[85:])
    project.upload()
    with pytest.raises(DataError, match="1 problem"):
        project.amend(check="full").upload()


def test_an_asset_of_2_gib_that_must_be_embedded_is_refused_unread(project, opened):
    os.truncate(project.write("huge.bin", b""), 2**31)
    project.write_rows([{"file": "huge.bin"}])
    with pytest.raises(DataError) as caught:
        project.amend(assets={"file": {"type": "binary", "embed": True}}).upload()
    assert ([p.kind for p in caught.value.report.problems], opened) == (["assets_too_large"], [])


@pytest.mark.parametrize("replacement", [picture(77), picture(77, 32), picture(77, 8), None])
def test_an_asset_rewritten_between_resolve_and_build_is_noticed(project, monkeypatch, replacement):
    rows, run = project.gallery(), stage.Builder.run

    def rewrite_then_run(*arguments):
        if replacement:
            project.write("img/5.png", replacement)
        else:
            os.remove(project.root / "img/5.png")
        run(*arguments)

    with monkeypatch.context() as patch, pytest.raises(TransientError, match=r"img/5\.png changed"):
        patch.setattr(stage.Builder, "run", rewrite_then_run)
        project.upload()
    project.write("img/5.png", replacement or picture())
    project.upload()
    assert project.rows() == project.embedded(rows)
