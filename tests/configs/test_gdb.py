"""GDB's configs, checked against `lica-gdb` itself."""

import json
import math
import os
import shutil
import sys
from pathlib import Path

import gdb
import pytest
from gdb.hf import load_from_hub
from gdb.registry import BenchmarkRegistry

import shardship
from shardship import DataError
from shardship.config.load import load_config
from tests.support import layout2_tree
from tests.support.media import clip, picture
from tests.support.project import CHECKOUT, run
from tests.support.tracing import path_calls, traced

REGISTRY = BenchmarkRegistry()
REGISTRY.discover()
VERIFY_DATA = Path(gdb.__file__).parent / "_verify_data"
SIX = ["category-1", "layout-4", "layout-5", "svg-1", "template-1", "typography-1"]
COLUMNS = "sample_id benchmark_id domain task_type benchmark_name prompt ground_truth image "
COLUMNS += "media_path media_type metadata assets"


def use(project, name):
    project.config = CHECKOUT / "configs" / f"{name}.yaml"
    project.options["root"] = project.root
    return project


def synthetic(project, samples=12, form="json"):
    arguments = [project.root, "--samples", samples, "--scale", 0.3, "--format", form]
    assert run([sys.executable, layout2_tree.__file__, *map(str, arguments)]).returncode == 0
    return use(project, "layout-2").root / layout2_tree.TASK_DIR


def corrected(value, root):
    """A loader's sample with paths from root, and null for NaN."""
    if isinstance(value, dict):
        return {key: corrected(item, root) for key, item in value.items()}
    if isinstance(value, list):
        return [corrected(item, root) for item in value]
    if isinstance(value, str | Path):
        return str(value).removeprefix(f"{root}/")
    return None if isinstance(value, float) and math.isnan(value) else value


def samples_of(name, root):
    task = type(REGISTRY.get(name))()
    return corrected(task.load_data(task.resolve_data_dir(root), dataset_root=root), root)


def assert_rows_are_the_loaders(project):
    rows, samples = project.rows("layout-2"), samples_of("layout-2", project.root)
    meta = REGISTRY.get("layout-2").meta
    for row, sample in zip(rows, samples, strict=True):
        truth, composite = sample.pop("ground_truth"), sample["input_composite"]
        parts = [c[key] for c in truth["components"] for key in ("source_image_path", "image_path")]
        paths = dict.fromkeys(p for p in [truth["ground_truth_image"], *parts] if p != composite)
        values = [sample.pop("sample_id"), meta.id, meta.domain, meta.task_type.value, meta.name]
        values += [
            sample.pop("prompt"),
            json.dumps(truth, ensure_ascii=False),
            project.file(composite),
        ]
        values += [composite, "image", json.dumps(sample, ensure_ascii=False)]
        values.append([project.file(path) for path in paths if (project.root / path).is_file()])
        assert list(row.items()) == list(zip(COLUMNS.split(), values, strict=True))


@pytest.mark.parametrize("form", ["json", "csv"])
def test_layout2_equals_gdbs_loader_and_its_reader_reads_it(on_lfs, form):
    synthetic(on_lfs, 13, form)
    assert not on_lfs.upload().notices
    assert_rows_are_the_loaders(on_lfs)
    read = load_from_hub("layout-2", repo_id=on_lfs.repo, cache_dir=on_lfs.folder / "images")
    for got, sample in zip(read, samples_of("layout-2", on_lfs.root), strict=True):
        assert got.items() >= sample.items()
        assert os.path.isfile(got["image_path"])


def make_ragged(task):
    path = task / "layout_multiple_manifest.json"
    rows = json.loads(path.read_text())["samples"]
    good = rows[0]["components"][0]
    crop = {"tight_crop_asset": good["tight_crop_asset"], "bbox": [1, 1, 20, 20]}
    layers = [
        "not an object",
        {"type": "text", "element": {"text": "a &amp;amp; <i>b</i>"}},
        {"type": "GROUP", "components": [*({"type": "TEXT", "text": t} for t in ["", *"wxyz"]), 3]},
        {"data0_element_type": "shape", "element": {"description": "d " * 200}},
    ]
    (task.parent / "layouts").mkdir()
    (task.parent / "layouts" / "odd.json").write_text(
        json.dumps({"layout_config": {"components": layers}})
    )
    components = [
        crop | {"z_index": "2.9", "component_id": " own "},
        crop | {"source_index": 1, "description": "TOP-LAYER  component 7"},
        {
            "image_path": str(task / good["tight_crop_asset"]),
            "bbox": ["-5px", None, "1e2", 9e9, 1],
            "source_index": 0,
        },
        crop | {"source_index": None, "component_type": "logo", "description": "<b>long</b> " * 90},
        crop | {"source_index": -1, "source_render": "gone.png"},
        crop | {"bbox": [0, 0, 1, 9]},
        crop | {"bbox": [9e9, 0, 9, 9]},
        crop | {"bbox": [1, 2, 3]},
        crop | {"tight_crop_asset": "gone.png"},
        "not an object",
    ]
    odd = {
        "sample_id": " G3_odd_component_1 ",
        "base_sample_id": None,
        "mode": "SINGLE",
        "prompt": " ",
    }
    edits = [
        odd | {"canvas_width": "300.7", "sub_category": None, "components": components},
        {"sample_id": rows[1]["sample_id"], "mode": "neither"},
        {"sample_id": 17, "base_sample_id": ""},
        {"sample_id": ""},
        {"canvas_height": "tall"},
        {"ground_truth_image": "gone.png"},
        {"components": "not a list"},
    ]
    path.write_text(json.dumps([*rows, *(rows[0] | edit for edit in edits)]))


def test_ragged_layout2_rows_have_the_loaders_effect_but_none_is_silent(project):
    make_ragged(synthetic(project, 4))
    with pytest.raises(DataError, match="3 problems"):
        project.upload()
    report = project.upload(on_error="skip")
    assert (report.rows.total, report.rows.skipped, len(report.notices)) == (7, 4, 8)
    assert_rows_are_the_loaders(project)


def test_after_pull_the_models_input_exists_with_the_source_gone(project, monkeypatch):
    synthetic(project)
    project.upload()
    shutil.rmtree(project.root)
    shardship.pull(project.out, pulled := project.folder / "pulled")
    monkeypatch.chdir(pulled)
    samples = load_from_hub(
        "layout-2", repo_id=str(project.out), cache_dir=project.folder / "images"
    )
    images = [
        i for sample in samples for i in REGISTRY.get("layout-2").build_model_input(sample).images
    ]
    assert len(images) > 24
    assert all(map(os.path.isfile, images))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_layout2_makes_about_one_probe_a_file(project):
    synthetic(project, 100)
    log = project.folder / "log"
    assert run(traced(project.command("upload", "--workers", 4), log)).returncode == 0
    calls = path_calls(log, project.root)
    assert len(calls.opens) > 1000
    assert calls.probes.total() <= 1.05 * len(calls.opens)


def test_the_config_names_every_benchmark():
    assert list(load_config(CHECKOUT / "configs" / "gdb.yaml").subsets) == REGISTRY.list_ids()


def test_the_six_real_benchmarks_publish_in_one_commit(on_lfs, hub):
    shutil.copytree(VERIFY_DATA, on_lfs.root, dirs_exist_ok=True)
    with pytest.raises(DataError, match="GDB cannot load category-2"):
        use(on_lfs, "gdb").upload(on_error="skip")
    on_lfs.upload(subset=SIX)
    assert hub.stats["commits"] == 1
    for name in SIX:
        read = load_from_hub(name, repo_id=on_lfs.repo, cache_dir=on_lfs.folder / "images")
        for got, sample in zip(read, samples_of(name, on_lfs.root), strict=True):
            sample.pop("question", None)  # GDB's reader overwrites it with the prompt
            assert os.path.isfile(got["image_path"]) == bool(sample.pop("image_path", None))
            assert got.items() >= sample.items()
    pair = on_lfs.rows("template-1")[0]
    assert (pair["image"], len(pair["assets"])) == ("", 4)
    assert pair["assets"] == [on_lfs.file(each["path"]) for each in pair["assets"]]


def test_videos_masks_folders_and_files_behind_ids_are_embedded(project):
    def task(name):
        meta = REGISTRY.get(name).meta
        return f"benchmarks/{meta.data_subpath or meta.domain}"

    head = "sample_id,component_id,prompt,image_path,static_image_path,expected_output\n"
    for name in ("temporal-2", "temporal-4"):
        project.write(
            f"{task(name)}/samples.csv",
            head + "s,a,Ask,v.mp4,still.png,x\ns,b,Ask,v.mp4,still.png,y\n",
        )
    insert = {
        "masked_layout": "in.png",
        "mask": "mask.png",
        "ground_truth_image": "gt.png",
        "mode": "description",
    }
    project.write(
        f"{task('layout-8')}/g15_object_insertion_manifest.json", json.dumps({"samples": [insert]})
    )
    intent = {
        "sample_id": "s",
        "intent": "A poster",
        "reference_image": "r.png",
        "component_render_dir": "parts",
    }
    project.write(f"{task('layout-1')}/layout2_manifest.json", json.dumps({"samples": [intent]}))
    queries = {
        "data_root": "lica-data",
        "layout_index": {"a": "t", "b": "t"},
        "queries": [{"reference": "a", "candidates": ["b"]}],
    }
    project.write(f"{task('template-2')}/template-2.json", json.dumps(queries))
    expected = {
        "temporal-2": ["v.mp4"],
        "temporal-4": ["still.png", "v.mp4"],
        "layout-8": [f"{task('layout-8')}/{name}.png" for name in ("in", "mask", "gt")],
        "layout-1": [f"{task('layout-1')}/{name}.png" for name in ("r", "parts/1", "parts/deep/2")],
        "template-2": [
            f"lica-data/{p.format(n)}"
            for n in "ab"
            for p in ("images/t/{}.png", "layouts/t/{}.json")
        ],
    }
    for path in sum(expected.values(), []):  # noqa: RUF017
        project.write(path, clip() if path.endswith(".mp4") else picture(path))
    use(project, "gdb").upload(subset=list(expected))
    for name, paths in expected.items():
        row = (rows := project.rows(name))[0]
        files = [*filter(None, [row["image"]]), *row["assets"]]
        assert sorted(files, key=lambda file: file["path"]) == list(
            map(project.file, sorted(paths))
        )
        assert str(project.folder) not in repr(rows)
    assert [row["ground_truth"] for row in project.rows("temporal-2")] == ["x", "y"]
    assert project.rows("temporal-4")[0]["ground_truth"] == "v.mp4"
    (project.root / "v.mp4").unlink()
    with pytest.raises(DataError) as caught:
        project.upload(subset="temporal-2")
    assert "no file at 'v.mp4'" in caught.value.report.problems[0].message


def test_gdbs_own_layout2_repo_is_taken_over(on_lfs):
    from tests.dataset.test_card import shard

    entries = [
        {"config_name": n, "data_files": [{"split": "train", "path": f"{n}/train-*"}]}
        for n in ("svg-3", "layout-2")
    ]
    old = {
        f"{n}/train-00000-of-00001.parquet": shard({"sample_id": "old"})
        for n in ("svg-3", "layout-2")
    }
    on_lfs.tamper(old | {"README.md": f"---\nconfigs: {json.dumps(entries)}\n---\n# GDB\n"})
    synthetic(on_lfs, 4)
    on_lfs.upload(allow_removals=True)
    assert on_lfs.published().keys() & old.keys() == {"svg-3/train-00000-of-00001.parquet"}
    assert (on_lfs.rows("svg-3"), len(on_lfs.rows("layout-2"))) == ([{"sample_id": "old"}], 4)
