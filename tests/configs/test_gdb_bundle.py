"""All 39 benchmarks of GDB, from a synthetic bundle, checked against `lica-gdb` itself."""

import fnmatch
import io
import json
import math
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml
from gdb.hf import load_from_hub
from PIL import Image

import shardship
from shardship import DataError
from tests.support.gdb_tree import REGISTRY, Bundle, folder_of, question
from tests.support.project import CHECKOUT
from tests.support.systems import needs

NAMES = REGISTRY.list_ids()
COLUMNS = "sample_id benchmark_id domain task_type benchmark_name prompt ground_truth image "
COLUMNS += "media_path media_type metadata assets"
NO_IMAGE = ("svg-3", "svg-4", "svg-5", "template", "temporal")
MAIN_IMAGE = ("image_path", "input_image", "input_composite", "source_image", "reference_image")


def bundle_in(project):
    project.config = CHECKOUT / "configs" / "gdb.yaml"
    project.options["root"] = project.root
    return Bundle(project.root)


@pytest.fixture
def bundle(project):
    return bundle_in(project)


def loaded(name, root):
    task = REGISTRY.get(name)
    return task.load_data(task.resolve_data_dir(root), dataset_root=root)


def from_root(value, root):
    """A loader's value with paths from root, and null for NaN."""
    if isinstance(value, dict):
        return {key: from_root(item, root) for key, item in value.items()}
    if isinstance(value, list):
        return [from_root(item, root) for item in value]
    if isinstance(value, str | Path) and str(value).startswith(f"{root}/"):
        return os.path.relpath(value, root)
    return None if isinstance(value, float) and math.isnan(value) else value


def expected_samples(name, root):
    samples = from_root(loaded(name, root), root)
    if name == "template-5":  # the loader leaves this copy relative to `data_root`
        samples[0]["ground_truth"]["source_image_paths"] = samples[0]["source_image_paths"]
    return samples


def rows_of(project, name):
    shards = [data for path, data in project.shards().items() if path.startswith(f"{name}/")]
    return [row for data in shards for row in pq.read_table(io.BytesIO(data)).to_pylist()]


def files_of(row):
    return sorted([*filter(None, [row["image"]]), *row["assets"]], key=lambda file: file["path"])


def assert_rows(project, name, named):
    rows, meta = rows_of(project, name), REGISTRY.get(name).meta
    assert rows, name
    for row, sample, paths in zip(rows, expected_samples(name, project.root), named, strict=True):
        assert files_of(row) == list(map(project.file, paths)), name
        main = next((sample[key] for key in MAIN_IMAGE if sample.get(key) in paths), "")
        truth = sample.pop("ground_truth")
        values = [sample.pop("sample_id"), name, meta.domain, meta.task_type.value, meta.name]
        values += [
            sample.pop("prompt", ""),
            truth if isinstance(truth, str) else json.dumps(truth, ensure_ascii=False),
        ]
        values += [project.file(main) or ("" if name.startswith(NO_IMAGE) else None), main]
        values += ["image" if main else "none", json.dumps(sample, ensure_ascii=False)]
        assert list(row.items()) == list(
            zip(COLUMNS.split(), [*values, row["assets"]], strict=True)
        )
    # Shards are compressed, so their bytes would hide a path.
    assert str(project.folder) not in repr(rows), name


def assert_read_back(project, name):
    read = load_from_hub(name, repo_id=project.source, cache_dir=project.folder / "images")
    samples, rows = expected_samples(name, project.root), rows_of(project, name)
    for got, sample, row in zip(read, samples, rows, strict=True):
        # The reader overwrites these three. `assert_rows` finds them in `metadata`.
        sample |= dict.fromkeys(("question", "description"), sample.get("prompt", ""))
        sample["image_path"] = got["image_path"]
        assert got.items() >= sample.items(), name
        assert bool(got["image_path"]) == bool(row["image"]), name
        if row["image"]:
            assert pixels(got["image_path"]) == pixels(project.root / row["media_path"]), name


def pixels(path):
    with Image.open(path) as image:
        return image.tobytes()


def visible(files):
    """The shards that a reader gets: those that the card names and that are there."""
    patterns = []
    for config in yaml.safe_load(files["README.md"].split(b"\n---")[0])["configs"]:
        named = config["data_files"]
        for paths in [named] if isinstance(named, str) else [entry["path"] for entry in named]:
            patterns += [paths] if isinstance(paths, str) else paths
    return {path for pattern in patterns for path in fnmatch.filter(files, pattern)}


def test_all_39_publish_in_one_step_with_every_file_and_gdb_reads_them(on_lfs, hub):
    named = bundle_in(on_lfs).named
    states = []
    hub.on_applied = lambda call: "/commit/" in call.path and states.append(on_lfs.published())
    report = on_lfs.upload()
    hub.on_applied = None
    assert list(map(visible, states)) == [set()] * (len(states) - 1) + [set(on_lfs.shards())]
    assert (len(NAMES), report.notices) == (39, [])
    assert sorted(each["config_name"] for each in on_lfs.metadata()["configs"]) == sorted(NAMES)
    assert not any(bytes(on_lfs.folder) in data for data in on_lfs.published().values())
    for name in NAMES:
        assert_rows(on_lfs, name, named[name])
        assert_read_back(on_lfs, name)


def model_input(name, sample, root):
    task = type(REGISTRY.get(name))()  # a new one, since it caches what it saw at a relative path
    given = task.build_model_input(sample)
    mask = given.metadata.get("mask")
    paths = [path for path in [*given.images, mask] if path and "://" not in path]
    return given.text.replace(f"{root}/", ""), [Path(path).read_bytes() for path in paths]


def test_after_pull_each_row_gives_the_model_what_the_bundle_gave(project, bundle, monkeypatch):
    root = project.root
    before = {
        name: [model_input(name, each, root) for each in loaded(name, root)] for name in NAMES
    }
    paths = {path for samples in bundle.named.values() for each in samples for path in each}
    files = {path: (project.root / path).read_bytes() for path in paths}
    project.upload()
    shutil.rmtree(project.root)
    shardship.pull(project.out, pulled := project.folder / "pulled")
    monkeypatch.chdir(pulled)
    assert {path: Path(path).read_bytes() for path in paths} == files
    for name in NAMES:  # from the columns, since GDB's reader spoils svg, lottie and `_data_root`
        for row, expected in zip(rows_of(project, name), before[name], strict=True):
            sample = {key: row[key] for key in ("sample_id", "prompt")} | json.loads(
                row["metadata"]
            )
            if "_data_root" in sample:
                sample["_data_root"] = Path(sample["_data_root"])
            assert model_input(name, sample, pulled) == expected, name


@pytest.mark.parametrize(
    ("content", "message"), [(b"{", "GDB cannot load svg-3"), (b"[]", "svg-3 has no rows")]
)
def test_a_benchmark_that_does_not_load_fails_the_release(project, bundle, content, message):
    project.upload(subset=["category-1", "svg-3"])
    before = project.published()
    bundle.table("category-1", [question("new", "lica-data/images/shared.jpg", "Menu")])
    bundle.manifest("svg-3", content)
    with pytest.raises(DataError, match=message):
        project.upload(subset=["category-1", "svg-3"], on_error="skip", allow_removals=True)
    assert project.published() == before


def test_an_edit_to_a_file_that_only_the_loader_reads_is_published(project, bundle):
    project.upload(subset="svg-1")
    bundle.manifest("svg-1", b"<svg/>", "assets/asked.svg")
    project.upload(subset="svg-1")
    assert json.loads(rows_of(project, "svg-1")[0]["metadata"])["svg_code"] == "<svg/>"


def test_a_blank_path_cell_does_not_become_the_root(project, bundle):
    size = {"aspect_ratio": "9:16", "target_width": 9, "target_height": 16}
    bundle.table("temporal-6", [question("s", "", "", **size)])
    with pytest.raises(DataError) as caught:
        project.upload(subset="temporal-6")
    project.upload(subset="temporal-6", on_error="skip")
    [row] = rows_of(project, "temporal-6")
    assert (row["ground_truth"], json.loads(row["metadata"])["gt_video_path"]) == ("", "")
    assert "sample 's' has a blank path" in caught.value.report.problems[0].message


def test_paths_that_the_loader_leaves_relative_are_embedded(project, bundle, monkeypatch):
    monkeypatch.chdir(project.root / folder_of("typography-8"))  # where its loader looks first
    [paths, _] = bundle.named["template-5"]
    bundle.manifest("template-5", {"problems": [{"source_image_paths": paths}]})
    project.upload(subset=["template-5", "typography-8"])
    monkeypatch.chdir(project.folder)
    assert_rows(project, "template-5", [paths])
    assert_rows(project, "typography-8", bundle.named["typography-8"])


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("layout-1", "refs/1.png"),
        ("layout-3", "layouts/tall.json"),
        ("typography-7", "mask/typography-7-a.png"),
        ("typography-8", "mask/typography-8-a.png"),
    ],
)
def test_a_row_that_the_loader_drops_in_silence_gets_a_notice(project, bundle, name, file):
    (project.root / folder_of(name) / file).unlink()
    [notice] = project.upload(subset=name).notices
    assert f"left out 1 of the {len(bundle.named[name])} rows" in notice.message
    assert_rows(project, name, bundle.named[name][1:])


def test_one_id_with_two_images_keeps_both_and_gets_a_notice(project, bundle):
    [[first], [second], _] = bundle.named["layout-6"]
    bundle.table("layout-6", [question("s", path, "text") for path in (first, second, second)])
    report = project.upload(subset="layout-6")
    assert_rows(project, "layout-6", [[first], [second], [second]])
    [notice] = report.notices
    assert "'s'" in notice.message


@needs("links")
def test_a_root_behind_a_link_gives_the_same_rows(project, bundle):
    (link := project.folder / "link").symlink_to(project.root)
    project.upload(root=link, subset=["template-2", "temporal-4"])
    for name in ("template-2", "temporal-4"):
        assert_rows(project, name, bundle.named[name])


@needs("links")
def test_a_folder_linked_from_outside_needs_allow_roots_and_leaves_no_path(project, bundle):
    (project.root / "lica-data").rename(outside := project.folder / "elsewhere")
    (project.root / "lica-data").symlink_to(outside)
    names = ["template-2", "temporal-4"]
    with pytest.raises(DataError, match="allow_roots"):
        project.upload(subset=names, on_error="skip")
    configs = shutil.copytree(project.config.parent, project.folder / "configs")
    project.config = configs / "gdb.yaml"
    project.config.write_text(f"allow_roots: [{outside}]\n{project.config.read_text()}")
    project.upload(subset=names)
    [query], [video] = (rows_of(project, name) for name in names)
    assert "elsewhere" not in repr([query, video])
    assert video["ground_truth"] == "_allowed/1/videos/temporal-4.mp4"
    assert json.loads(query["metadata"])["_data_root"] == "_allowed/1"
    assert "_allowed/1/layouts/t2/c.json" in [file["path"] for file in query["assets"]]


def test_a_subset_in_which_no_row_has_its_optional_image_is_read(project, bundle):
    bundle.manifest("svg-6", [{"question": ["A ring"], "answer": "<svg/>"}])
    project.upload(subset="svg-6")
    assert_read_back(project, "svg-6")
