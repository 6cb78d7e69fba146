"""Masks, speech, plain text and WebDataset."""

import gzip

import pytest

from shardship import DataError
from tests.support.layouts import initialise, problems_of, stored, tar_of
from tests.support.media import picture, sound

VOICE_HEADER = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\n"


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}/a.jpg", "masks/{}/a.png"),
        ("{}/images/a.png", "{}/labels/a.png"),
        ("{}/a.png", "{}/a_mask.png"),
        ("{}_images/a.png", "{}_masks/a_mask.png"),
    ],
)
def test_masks_are_paired_with_their_images(project, image, mask):
    expected = {s: [{"image": image.format(s), "mask": mask.format(s)}] for s in ("test", "train")}
    for [row] in expected.values():
        for path in row.values():
            project.write(path, picture())
    assert initialise(project)["remarks"] == []
    assert stored(project) == expected


def test_a_mask_with_no_image_is_a_problem_and_an_image_with_no_mask_a_notice(project):
    for path in ("images/a.png", "images/b.png", "masks/a.png", "masks/c.png"):
        project.write(path, picture())
    report = project.configure(format="masks").upload(on_error="skip")
    assert [each.manifest for each in report.problems] == ["masks/c.png"]
    assert "images/b.png" in report.notices[0].message
    first, second = project.load()["train"]
    assert (first["mask"].size, second["mask"]) == ((16, 16), None)


def test_classes_of_faces_are_not_masks(project):
    for path in ("with_mask/1.png", "without_mask/1.png"):
        project.write(path, picture())
    assert list(initialise(project)["columns"]) == ["image", "label"]


def common_voice(project, folder):
    for name in ("train", "dev", "validated"):
        project.write(f"{folder}/clips/{name}.wav", sound())
        project.write(f"{folder}/{name}.tsv", f'{VOICE_HEADER}007\t{name}.wav\t"Go on."\t2\t0\t\n')
    project.write(f"{folder}/clip_durations.tsv", "clip\tduration[ms]\ntrain.wav\t50\n")


def test_common_voice(project):
    common_voice(project, "cv-corpus/en")
    [remark] = initialise(project)["remarks"]
    assert "validated.tsv" in remark
    assert set(project.load()) == {"train", "validation"}
    votes = {"up_votes": 2, "down_votes": 0, "age": ""}
    audio = {"audio": project.file("cv-corpus/en/clips/dev.wav"), "path": "dev.wav"}
    assert project.rows(split="validation") == [
        audio | {"client_id": "007", "sentence": '"Go on."'} | votes
    ]


def test_each_language_of_common_voice_is_a_subset(project):
    common_voice(project, "en")
    common_voice(project, "zh-CN")
    assert list(initialise(project)["subsets"]) == ["en", "zh-CN"]
    assert stored(project, "zh-CN")["train"][0]["audio"] == "zh-CN/clips/train.wav"


def test_librispeech(project):
    for part in ("dev-clean", "train-clean-100"):
        project.write(f"LibriSpeech/{part}/19/198/19-198.trans.txt", "19-198-0001 IT'S NO\n")
        project.write(f"LibriSpeech/{part}/19/198/19-198-0001.wav", sound())
    project.write("LibriSpeech/SPEAKERS.TXT", "; ID | SEX")
    assert initialise(project)["subsets"] == {"default": ["dev_clean", "train_clean_100"]}
    audio = project.file("LibriSpeech/dev-clean/19/198/19-198-0001.wav")
    assert project.rows(split="dev_clean") == [
        {
            "id": "19-198-0001",
            "audio": audio,
            "text": "IT'S NO",
            "speaker_id": 19,
            "chapter_id": 198,
        }
    ]
    project.write("LibriSpeech/dev-clean/19/198/19-198.trans.txt", "19-198-0001 A\n19-198-2 B\nC")
    assert [each.split("/")[4][:19] for each in problems_of(project)] == [
        "19-198.trans.txt:3:",
        "19-198.trans.txt:2:",
    ]


def test_every_line_of_a_text_file_is_a_row(project):
    project.write("train.txt", '\ufeffIt rained, and we "left".\r\n\r\n007\u2028x')
    project.write("valid.txt.gz", gzip.compress(b"One more.\n"))
    project.write("README.md", "About")
    assert initialise(project)["remarks"] == []
    loaded = project.load()
    assert list(loaded["train"]["text"]) == ['It rained, and we "left".', "", "007\u2028x"]
    assert list(loaded["validation"]["text"]) == ["One more."]


@pytest.mark.parametrize("text", ["It rained\nWe left\n", "Yes, it rained.\nNo, we left.\n"])
def test_a_sentence_is_not_taken_for_a_header(project, text):
    project.write("train.txt", text)
    with pytest.raises(DataError, match=r"train.txt:1: is this line a header\? .* `format: lines`"):
        project.configure(manifest="train.txt").upload()
    assert project.amend(format="lines").upload().rows.total == 2


def test_lines_that_may_be_a_table_get_a_remark(project):
    project.write("train.txt", "good\t1\nbad\t0\n")
    found = initialise(project)
    assert found["rows"] == 2
    assert "they all have 2 cells" in found["remarks"][0]


def test_documents_are_known_by_their_paths(project):
    project.write("train/the test.md", "# One\r\n")
    project.write("test/b.txt", "Two")
    initialise(project)
    assert project.rows() == [{"path": "train/the test.md", "text": "# One\r\n"}]
    project.write("test/b.txt", "Three")
    project.write("test/latin.txt", b"caf\xe9")
    report = project.upload(on_error="skip")
    assert (report.rows.changed, report.rows.added) == (1, 0)
    assert [each.manifest for each in report.problems] == ["test/latin.txt"]


def test_a_tar_is_webdataset_by_default(project):
    members = {"a.png": picture(), "b.png": picture(), "a.cls": "1", "README": "", "._a.png": ""}
    project.write(
        "part.tar",
        tar_of(members | {"c.cls": "cat", "d.json": "{", "e.npy": b"\x93NUMPY\1\0\2\0{\n"}),
    )
    report = project.configure(manifest="*.tar").upload(on_error="skip")
    assert [each.manifest for each in report.problems] == [f"part.tar/{key}" for key in "cde"]
    assert "part.tar/README" in report.notices[0].message
    assert stored(project)["train"] == [
        {"key": "a", "png": "part.tar/a.png", "cls": 1},
        {"key": "b", "png": "part.tar/b.png", "cls": None},
    ]


def test_a_compressed_tar_is_refused_with_the_remedy(project):
    project.write("part.tar.gz", gzip.compress(tar_of({"a.txt": "a"})))
    with pytest.raises(DataError, match="Unpack it"):
        project.configure(format="webdataset", manifest="*.gz").upload()
