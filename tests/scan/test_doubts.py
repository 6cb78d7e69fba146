"""With no config, data goes through only if all of it is accounted for."""

import json
import re
import zipfile
from pathlib import Path

import pytest
import yaml

import shardship
from shardship import ConfigError, DataError
from tests.support import layouts
from tests.support.archives import pack
from tests.support.layouts import stored, tar_of
from tests.support.media import picture, sound

PNG, ROW = picture(), '{"a": 1}\n'
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"
PHOTOS = {f"{n}.png": PNG for n in range(4)}
LABELME = json.dumps({"imagePath": "0.png", "shapes": [{"label": "cat", "points": [[1, 2]]}]})
README = "---\nlicense: mit\n---\n# Pets\n![](docs/banner.png)\n"


def webm(*codecs):
    tracks = b"".join(b"\x86" + bytes([0x80 + len(codec)]) + codec for codec in codecs)
    return b"\x1a\x45\xdf\xa3\x84webm" + tracks


def fill(project, files, given=""):
    for path, content in files.items():
        project.write(path, content)
    project.config.unlink()
    project.config = project.root / given
    return project


def stopped(project, **options):
    with pytest.raises(DataError) as caught:
        project.upload(**options)
    assert not project.published()
    return caught.value.report


def configure(project, **settings):
    """Follow a message's advice: run `init`, and edit its config."""
    path = Path(shardship.init(project.root)["config"])
    path.write_text(yaml.safe_dump((yaml.safe_load(path.read_text()) or {}) | settings))
    return project


def rows_in(project):
    names = [each["config_name"] for each in project.metadata()["configs"]]
    return {name: {s: len(rows) for s, rows in stored(project, name).items()} for name in names}


NOTES = {"assets": {"notes": {"type": "text", "path": "{file_name.stem}.srt"}}}


@pytest.mark.parametrize(
    ("files", "name", "named", "advice"),
    [
        ({"reviews.csv": "a\n1\n2", "users.csv": "b\n1"}, "left_out", "users.csv", None),
        ({"reviews.csv": "a\n1", "reviews_raw.csv": "a\n1"}, "rivals", "reviews_raw.csv", None),
        ({"reviews.csv": "a\n1", "reviews (1).csv": "a\n1"}, "rivals", "reviews (1).csv", None),
        ({"a (1).csv": "a\n1", "a (2).csv": "a\n1"}, "rivals", "a (2).csv", None),
        ({"dev.jsonl": ROW, "validation.jsonl": ROW}, "rivals", "dev.jsonl", None),
        ({"train.jsonl": ROW, "test.jsonl": ROW, "test_hard.jsonl": ROW}, "rivals", "_hard", None),
        ({"train.json": f"[{ROW}]", "test.json": "[{"}, "left_out", "test.json:1", None),
        (PHOTOS | {"cvat.xml": "<annotations><image/></annotations>"}, "left_out", "cvat.xml", {}),
        (PHOTOS | {"0.json": LABELME}, "left_out", "0.json", {}),
        (PHOTOS | {"5.heic": HEIC}, "left_out", "5.heic", {}),
        (PHOTOS | {"0.txt": "A caption"}, "left_out", "0.txt", {}),
        (PHOTOS | {"coco.json": ""}, "left_out", "coco.json", {}),
        (
            {"train/metadata.csv": "file_name\na.png", "train/a.png": PNG, "test/b.png": PNG},
            "left_out",
            "test/b.png",
            {},
        ),
        ({"a.wav": sound(), "a.srt": "1"}, "left_out", "a.srt", NOTES),
        (
            {"a.csv": "photo\na.png", "a.png": PNG, "masks/a.png": PNG, "masks/b.png": PNG},
            "left_out",
            "masks/a.png",
            {},
        ),
    ],
)
def test_files_that_are_left_out_or_joined_are_a_question(project, files, name, named, advice):
    [question] = stopped(fill(project, files), on_error="skip").questions
    assert question.kind == name
    assert named in question.message
    assert "`shardship init`" in question.message
    assert project.diff(accept=name).changed
    if advice is None:
        assert project.diff(manifest=next(iter(files))).changed
    elif advice:
        assert project.diff(**advice).changed
    configure(project, **advice or {})
    assert project.upload().changed


def test_init_keeps_its_doubts_as_comments(project):
    fill(project, {"reviews.csv": "a\n1", "reviews_raw.csv": "a\n1", "users.csv": "b\n1"})
    comments = Path(shardship.init(project.root)["config"]).read_text()
    assert "# These would be joined in one split: reviews.csv, reviews_raw.csv" in comments
    assert "# Left out: users.csv" in comments


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.png": PNG, "metadata.jsonl": "[1"}, "metadata.jsonl:1"),
        ({"a.tar.gz": "x", "b.tar.gz": "x"}, "holds only archives"),
        ({"notes.docx": "x"}, "no media"),
    ],
)
def test_init_writes_a_config_for_broken_data_too(project, files, cause):
    found = shardship.init(fill(project, files).root)
    assert cause in Path(found["config"]).read_text()
    stopped(project)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"web_dev_jobs.csv": "a\n1"}, {"train": 1}),
        ({"web_dev_jobs.txt": "A line"}, {"train": 1}),
        ({"test/a_1.csv": "a\n1", "test/a_2.csv": "a\n2"}, {"test": 2}),
        (
            {
                "a.csv": "a" + "\n1" * 11,
                "README.md": "",
                "LICENSE.txt": "",
                "requirements.txt": "numpy",
            }
            | {"make.py": "", "plot.png": PNG, "dataset-metadata.json": "{}"},
            {"train": 11},
        ),
        (
            {
                "a.txt": "A",
                "b.md": "B",
                "node_modules/x/a.md": "x",
                "venv/lib/a.txt": "x",
                "requirements.txt": "x",
            }
            | {"env/pyvenv.cfg": "", "env/lib/top.txt": "x", "node_modules/x/data.json": "[{}]"},
            {"train": 2},
        ),
        ({"cat/a.png": PNG, "a.csv": "photo,label\ncat/a.png,cat"}, {"train": 1}),
        (PHOTOS | {"a.csv": "photo\n1.png", "empty.csv": ""}, {"train": 1}),
        ({"a.csv": "poster\n/t/p/a.jpg"}, {"train": 1}),
        ({"a.csv": "text\n" + "x/" * 200 + "\n" + "y" * 900 + "/z\n..\n."}, {"train": 4}),
    ],
)
def test_a_clean_look_alike_passes(project, files, expected):
    fill(project, files).upload()
    assert rows_in(project) == {"default": expected}


@pytest.mark.parametrize(("table", "column"), [("a.csv", "file"), ("metadata.csv", "file_name")])
def test_only_media_is_guessed_to_be_an_asset(project, table, column):
    fill(project, {table: f"{column}\n.env\nkey.pem", ".env": "A=1", "key.pem": "k"}).upload()
    assert project.rows() == [{column: ".env"}, {column: "key.pem"}]


def test_a_list_of_file_names_that_are_not_media_stays_text(project):
    fill(project, {"metadata.jsonl": '{"file_names": ["key.pem"]}', "key.pem": "k"}).upload()
    assert project.rows() == [{"file_names": ["key.pem"]}]


def test_a_column_of_other_files_is_a_question(project):
    fill(project, {"a.csv": "n,vector\n1,a.npy", "a.npy": "x"}, "a.csv")
    [question] = stopped(project).questions
    assert (question.kind, question.field) == ("left_out", "vector")
    assert "`assets: {vector: binary}`" in question.message
    project.upload(assets={"vector": "binary"})
    assert project.rows() == [{"n": 1, "vector": project.file("a.npy")}]
    project.write("b.npy", "y")
    project.write("a.csv", "n,vector\n2,b.npy")
    project.upload(mode="append")  # the release has answered it
    assert project.rows()[1] == {"n": 2, "vector": project.file("b.npy")}


def test_a_column_of_folders_is_a_question(project):
    fill(
        project, {"a.csv": "n,scan\n1,s/p1\n2,s/p2", "s/p1/0.png": PNG, "s/p2/0.png": PNG}, "a.csv"
    )
    [question] = stopped(project).questions
    assert "it names folders such as 's/p1'" in question.message

    def list_slices(row, ctx):
        return {"slices": [f"{row['scan']}/0.png"]}

    project.upload(transform=list_slices, assets={"slices[]": "image"})
    assert stored(project)["train"][1] == {"slices": ["s/p2/0.png"]}


def test_paths_outside_the_folder_are_a_question(project):
    outside = project.write("../private/a.png", PNG).resolve()
    fill(project, {"a.csv": f"n,photo\n1,{outside}"})
    [question] = stopped(project).questions
    assert question.kind == "local_paths"
    assert project.diff(drop="photo").changed
    project.upload(assets={"photo": "image"}, allow_roots=outside.parent)
    [row] = project.rows()
    assert row["photo"]["bytes"] == PNG
    assert str(project.folder) not in row["photo"]["path"]


@pytest.mark.parametrize(
    ("files", "place"),
    [
        (PHOTOS | {"5.heic": HEIC, "a.csv": "\n".join(["photo", *PHOTOS, "5.heic"])}, "a.csv:6"),
        (
            PHOTOS | {"5.heic": HEIC, "metadata.csv": "\n".join(["file_name", *PHOTOS, "5.heic"])},
            "metadata.csv:6",
        ),
        (PHOTOS | {f"{n}.txt": "A caption" for n in range(3)}, "3.png"),
        ({"0.png": PNG, "a.csv": "photo\n0.png\n0.png\n0.png\n1.png"}, "a.csv:5"),
    ],
)
def test_one_odd_file_is_a_problem_at_that_file(project, files, place):
    report = fill(project, files).upload(on_error="skip", accept="left_out")
    assert [str(problem).split(": ")[0] for problem in report.problems] == [place]
    assert "image" in str(project.metadata()["dataset_info"])


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_cut_coco_file_never_gives_bare_pictures(project, share):
    text = json.dumps(layouts.write_coco(project, "coco.json", "images"))
    fill(project, {"coco.json": text[: int(len(text) * share)]})
    with pytest.raises(DataError, match=r"coco.json:1: this is not valid COCO"):
        project.upload(accept="left_out", on_error="skip")


def test_a_file_is_appended_to_the_split_that_it_is_named_after(project):
    fill(project, {"first.csv": "a\n1", "blood_test_2024.csv": "a\n2"}, "first.csv").upload()
    project.config = project.root / "blood_test_2024.csv"
    [notice] = project.upload(mode="append").notices
    assert "--split test" in notice.message
    assert rows_in(project) == {"default": {"train": 2}}
    project.config = project.write("dev.jsonl", ROW)
    project.upload(split="dev")
    project.write("dev.jsonl", '{"a": 5}\n')
    project.upload(mode="append")
    assert rows_in(project) == {"default": {"train": 2, "dev": 2}}


@pytest.mark.parametrize("names", [["en"], ["en", "fr"]])
def test_subset_chooses_among_those_that_the_data_names(project, names):
    fill(project, {f"{name}.jsonl": ROW for name in ("de", "en", "fr")}).upload(subset=names)
    assert rows_in(project) == {name: {"train": 1} for name in names}
    assert not project.verify(subset=names).problems


@pytest.mark.parametrize("table", [None, "metadata.csv", "a.csv"])
@pytest.mark.parametrize(
    ("codecs", "kind"), [([b"A_OPUS"], "audio"), ([b"A_OPUS", b"V_VP9"], "video")]
)
def test_a_webm_with_only_sound_is_audio(project, table, codecs, kind):
    files = {"a.webm": webm(*codecs)} | ({table: "file_name\na.webm"} if table else {})
    fill(project, files).upload()
    assert project.metadata()["dataset_info"][0]["features"] == [{"name": kind, "dtype": kind}]


def test_a_listed_picture_beside_a_metadata_folder_is_not_said_to_be_left_out(project):
    files = dict.fromkeys(["docs/banner.png", "train/a.png", "stray.png"], PNG)
    files["train/metadata.csv"] = "file_name\na.png\n"
    files["shardship.yaml"] = "files: [docs/banner.png]"
    [notice] = fill(project, files, "shardship.yaml").upload().notices
    assert notice.message.endswith("so no row: stray.png")


def test_a_readme_and_its_banner_become_the_card_and_files(project):
    files = {"README.md": README, "docs/banner.png": PNG, "images/a.png": PNG, "images/b.png": PNG}
    [notice] = fill(project, files).upload().notices
    assert "`shardship init`" in notice.message
    layouts.initialise(project)
    assert stored(project) == {"train": [{"image": "images/a.png"}, {"image": "images/b.png"}]}
    assert (project.metadata()["license"], project.published()["docs/banner.png"]) == ("mit", PNG)
    assert "# Pets" in project.card()


def test_a_tar_of_numbered_pictures_is_no_webdataset(project):
    names = [f"{label}.{n}.png" for label in ("cat", "dog") for n in range(3)]
    project.write("pets.tar", tar_of(dict.fromkeys(names, PNG)))
    [question] = stopped(project.configure(manifest="pets.tar")).questions
    assert question.kind == "sample_names"
    assert "`root: pets.tar`" in question.message
    assert project.configure(root="data/pets.tar").diff().rows.total == 6
    fill(project, {}, "pets.tar").upload()
    assert [row["image"] for row in stored(project)["train"]] == names


def test_numbered_views_of_a_labelled_sample_are_webdataset(project):
    project.write("a.tar", tar_of({"s1.0.png": PNG, "s1.1.png": PNG, "s1.cls": "3"}))
    assert project.configure(manifest="a.tar").upload().rows.total == 1


class _LegacyName(zipfile.ZipInfo):
    encoding = "gbk"

    def _encodeFilenameFlags(self):
        return self.filename.encode(self.encoding), 0  # without the flag that says UTF-8


def legacy_zip(path, with_unicode):
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("猫/a.png", "狗/a.png"):
            entry = _LegacyName(name)
            if with_unicode:
                checksum = zipfile.crc32(name.encode("gbk")).to_bytes(4, "little")
                field = b"\1" + checksum + name.encode()
                entry.extra = b"up" + len(field).to_bytes(2, "little") + field
            archive.writestr(entry, PNG)


def test_a_zip_whose_names_are_not_unicode_is_a_question(project):
    legacy_zip(project.root / "pets.zip", with_unicode=False)
    [question] = stopped(fill(project, {}, "pets.zip")).questions
    assert question.kind == "zip_names"
    assert "`zip_encoding: gbk`" in question.message
    config = Path(shardship.init(project.config)["config"])
    config.write_text(config.read_text() + "zip_encoding: gbk\n")
    project.upload()
    assert {row["label"] for row in stored(project)["train"]} == {"猫", "狗"}
    with pytest.raises(DataError, match="Correct `zip_encoding`"):
        project.upload(zip_encoding="ascii")


def test_a_zip_that_also_has_its_names_in_unicode_passes(project):
    legacy_zip(project.root / "pets.zip", with_unicode=True)
    fill(project, {}, "pets.zip").upload()
    assert {row["label"] for row in stored(project)["train"]} == {"猫", "狗"}


PEOPLE, DROP = "name,email\nann,a@example.org\n", "manifest: '**/*.csv'\ndrop: [email]\n"


@pytest.mark.parametrize(
    ("config", "table", "given", "mode"),
    [
        ("shardship.yaml", "a.csv", "a.csv", None),
        ("shardship.yaml", "a.csv", "a.csv", "append"),
        ("shardship.yaml", "raw/a.csv", "raw/a.csv", None),
        ("shardship.yaml", "raw/a.csv", "raw", None),
        ("a.yaml", "a.csv", "a.csv", None),
        ("public.yml", "a.csv", "a.csv", None),
        ("public.yaml", "a.csv", "", None),
        ("d/shardship.yaml", "d/a.csv", "", None),
    ],
)
def test_a_config_near_the_data_is_never_passed_over(project, config, table, given, mode):
    fill(project, {config: DROP, table: PEOPLE}, given)
    with pytest.raises(ConfigError, match=config):
        project.upload(mode=mode)
    project.config = project.root / config
    project.upload(mode=mode, manifest=str(project.root / table))
    assert stored(project) == {"train": [{"name": "ann"}]}


def test_an_archives_own_config_applies(project):
    project.write("loose/a.csv", PEOPLE)
    pack(project.root / "loose", project.root / "pets.zip")
    fill(project, {"pets.yaml": f"root: pets.zip\n{DROP}"}, "pets.zip").upload()
    assert stored(project) == {"train": [{"name": "ann"}]}
    project.write("loose/shardship.yaml", DROP)
    project.config = pack(project.root / "loose", project.root / "other.zip")
    with pytest.raises(ConfigError, match=r"holds the config shardship.yaml"):
        project.upload()


def test_another_tools_yaml_is_no_config(project):
    fill(
        project, {"a.csv": PEOPLE, "a.yaml": "names: [cat]\nnc: 1", "b.yaml": "[{"}, "a.csv"
    ).upload()
    assert rows_in(project) == {"default": {"train": 1}}


def test_the_advice_for_a_nested_field_works_as_printed(project):
    fill(project, {"a.jsonl": '{"parts": [{"scan": "a.dat"}]}\n', "a.dat": "content"}, "a.jsonl")
    [question] = stopped(project).questions
    project.upload(**yaml.safe_load(re.search("`(assets: .*?)`", question.message)[1]))
    assert project.rows()[0]["parts"][0]["scan"]["bytes"] == b"content"
