"""Data in memory is published as `push_to_hub` would publish it, or better."""

import datetime
import io
import tempfile
import uuid

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import shardship
from shardship import ConfigError, DataError
from tests.support.media import picture, sound
from tests.support.project import undecoded
from tests.support.systems import needs


def upload(project, data, **options):
    return shardship.upload(data, **project.places | options)


def opened(seed):
    return Image.open(io.BytesIO(picture(seed)))


def pets(project):
    """Its media are paths and bytes, at the top and nested."""
    label = datasets.ClassLabel(names=["dog", "cat", "bird"])
    features = {
        "id": datasets.Value("int32"),
        "photo": datasets.Image(),
        "call": datasets.Audio(sampling_rate=8000),
        "label": label,
        "parts": datasets.List({"crop": datasets.Image(), "kind": label}),
    }
    rows = [
        {
            "id": n,
            "photo": {"bytes": None, "path": str(project.write(f"{n}/photo.png", picture(n)))},
            "call": {"bytes": sound(n), "path": f"{n}.wav"},
            "label": n % 3,
            "parts": [
                {"crop": {"bytes": picture(n + k), "path": None}, "kind": k} for k in range(n % 3)
            ],
        }
        for n in range(20)
    ]
    features = datasets.Features(features)
    return datasets.Dataset(pa.Table.from_pylist(rows, features.arrow_schema))


def test_a_shuffled_and_filtered_dataset_loads_as_its_own_push_does(on_hub):
    dataset = pets(on_hub).shuffle(seed=1).filter(lambda n: n % 4, input_columns="id")
    assert upload(on_hub, dataset, key="id").rows.total == 15
    dataset.push_to_hub(peer := f"{on_hub.repo}-peer")
    theirs = datasets.load_dataset(
        peer, split="train", cache_dir=tempfile.mkdtemp(dir=on_hub.folder)
    )
    assert on_hub.load(split="train").features == theirs.features == dataset.features
    assert on_hub.rows() == list(undecoded(theirs))
    assert [row["id"] for row in on_hub.rows()] == list(dataset["id"]) != sorted(dataset["id"])
    head, again = on_hub.head(), upload(on_hub, dataset, key="id")
    assert (again.changed, again.shards.built, on_hub.head()) == (False, 0, head)
    changes = shardship.diff(dataset.select(range(1, 15)), key="id", **on_hub.places).changes
    assert [(each.key, each.change) for each in changes] == [(str(dataset["id"][0]), "removed")]


def test_the_order_of_a_dataset_is_where_we_look_for_it():
    """This pins the one private attribute of `datasets` that the readers use."""
    dataset = datasets.Dataset.from_dict({"n": [5, 6, 7]})
    assert dataset._indices is None
    assert dataset.select([2, 0])._indices.column(0).to_pylist() == [2, 0]


@needs("rust")
def test_splits_come_from_a_dict_or_a_keyword_and_others_are_kept(project):
    upload(project, {"train": pd.DataFrame({"n": [1]}), "test": pl.DataFrame({"n": [2]})})
    upload(project, iter([{"n": 3}]), split="extra")
    upload(project, pa.table({"n": [4]}), subset="other")
    assert {split: list(rows["n"]) for split, rows in project.load().items()} == {
        "train": [1],
        "test": [2],
        "extra": [3],
    }
    assert project.rows("other") == [{"n": 4}]


def test_a_media_cell_may_be_a_path_bytes_both_or_an_image(project, tmp_path_factory):
    (file := tmp_path_factory.mktemp("elsewhere") / "a.png").write_bytes(picture(0))
    cells = [
        file,
        str(file),
        picture(1),
        {"bytes": picture(2), "path": "/x/b.png"},
        opened(3),
        None,
    ]
    upload(project, [{"image": cell} for cell in cells], assets={"image": "image"})
    assert [row["image"] for row in project.rows()] == [
        *[{"bytes": picture(0), "path": "a.png"}] * 2,
        {"bytes": picture(1), "path": None},
        {"bytes": picture(2), "path": "b.png"},
        {"bytes": picture(3), "path": None},
        None,
    ]
    with pytest.raises(DataError):
        upload(project, [{"image": file}], assets={"image": "image"}, root=project.root)


def drawn(ctx=None):
    for n in range(20):
        yield {"n": n, "image": opened(n) if n else None, "crops": [opened(n).rotate(90)]}


@pytest.mark.parametrize("holder", [iter, pd.DataFrame, "hook", "iterable dataset"])
def test_pil_images_need_no_declaration(project, holder):
    if holder == "hook":
        (project.folder / "hooks.py").write_text("from tests.scan.test_memory import drawn")
        project.configure(source="hooks.py:drawn").upload()
    elif holder == "iterable dataset":
        images = {"image": datasets.Image(), "crops": datasets.List(datasets.Image())}
        features = datasets.Features({"n": datasets.Value("int64")} | images)
        upload(project, datasets.IterableDataset.from_generator(drawn, features))
    else:
        upload(project, holder(drawn()))
    loaded = project.load(split="train")
    assert (loaded[0]["image"], loaded[19]["image"].tobytes()) == (None, opened(19).tobytes())
    assert loaded[19]["crops"][0].tobytes() == opened(19).rotate(90).tobytes()


def test_a_frame_keeps_its_types_its_named_index_and_its_objects(project):
    frame = pd.DataFrame(
        {
            "small": np.array([1, 2, 3], "int8"),
            "vector": [np.ones(2, "float32")] * 3,
            "when": pd.to_datetime(["2024-01-02"] * 3),
            "kind": pd.Categorical(["a", None, "a"]),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "arguments": [{"n": 1}, {"n": 0.5, "path": "/a"}, {}],
        },
        pd.Index([7, 8, 9], name="id"),
    )
    upload(project, frame, key="id")
    loaded = project.load(split="train")
    assert loaded.features["small"].dtype == "int8"
    assert loaded.features["vector"].feature.dtype == "float32"
    assert (list(loaded["id"]), list(loaded["kind"])) == ([7, 8, 9], ["a", None, "a"])
    assert (loaded[0]["when"], loaded[0]["month"]) == (datetime.datetime(2024, 1, 2), "2024-01")
    assert repr(list(loaded["arguments"])) == repr(list(frame["arguments"]))
    assert not upload(project, frame.reset_index().set_index("id", drop=False), key="id").changed
    assert not upload(project, frame.reset_index().set_axis([5, 3, 1]), key="id").changed


def test_a_type_that_parquet_lacks_is_refused_unless_it_is_dropped(project):
    table = pa.table({"n": [1], "gap": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    with pytest.raises(DataError, match="gap has the type month_day_nano_interval"):
        upload(project, table)
    assert upload(project, table, drop="gap").rows.total == 1


def test_dates_in_dicts_keep_their_types(project):
    rows = [
        {"day": datetime.date(2024, 1, 2), "at": datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)}
    ]
    upload(project, rows)
    assert project.rows() == rows


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ({"text": ["a", "b"]}, {}, "For a dict of columns"),
        ({"text": np.ones(3)}, {}, "For a dict of columns"),
        (pd.Series([1]), {}, "not rows"),
        (None, {}, "The data is None, not rows"),
        ({"dev-clean": []}, {}, "cannot name a split"),
        ({"train": []}, {"split": "test"}, "keys name its splits"),
        ([], {"manifest": "a.csv"}, "does not go with data in memory"),
        ([], {"out": None}, "--repo"),
    ],
)
def test_what_is_not_rows_is_refused(project, data, options, expected):
    with pytest.raises(ConfigError, match=expected):
        upload(project, data, **options)


def test_problems_name_the_row_and_a_failing_generator_publishes_nothing(project):
    def failing():
        yield {"n": 1}
        raise KeyError("lost")

    with pytest.raises(DataError, match="KeyError"):
        upload(project, failing(), on_error="skip")
    with pytest.raises(DataError) as caught:
        upload(project, [{"n": 1}, {"n": {1}}])
    assert str(caught.value.report.problems[0]).startswith(
        "<train data>:2: found a value of type set"
    )
    assert not project.published()


def test_manifest_may_name_a_saved_dataset_or_a_partitioned_table(new_project):
    saved, hive = new_project(), new_project()
    dataset = pets(saved)
    datasets.DatasetDict(small=dataset.select([3]), test=dataset).save_to_disk(saved.root / "pets")
    datasets.load_from_disk(saved.root / "pets")["test"].shuffle(seed=0)  # leaves a cache file
    assert not saved.configure(manifest="pets").upload().notices
    assert {split: len(rows) for split, rows in saved.load().items()} == {"small": 1, "test": 20}
    assert saved.load(split="test").features == dataset.features
    assert saved.configure(manifest={"more": "pets/test"}).upload().rows.total == 20
    rows = [{"n": 1, "lang": "en"}, {"n": 2, "lang": "fr"}]
    pq.write_to_dataset(pa.Table.from_pylist(rows), hive.root / "table.parquet", ["lang"])
    hive.write("table.parquet/_temporary/0.parquet", "unfinished")
    hive.configure(manifest="table.parquet").upload()
    assert hive.rows() == rows


def test_a_uuid_is_published_as_text(project):
    shardship.upload([{"id": uuid.UUID(int=1)}], **project.places)
    assert project.rows() == [{"id": "00000000-0000-0000-0000-000000000001"}]
