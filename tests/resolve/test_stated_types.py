"""What a typed source states is published as it is."""

import datetime as dt
import random
import uuid
from decimal import Decimal

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardship import DataError
from tests.support.features import random_feature
from tests.support.media import picture


def publish(project, *tables, **settings):
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), project.root / f"rows-{number}.parquet")
    project.report = project.configure(manifest="rows-*.parquet", **settings).upload()
    return project.load()["train"].data.table.replace_schema_metadata()


def raw(dataset):
    return dataset.with_format("arrow")[:].to_pylist()


@pytest.mark.parametrize("seed", range(12))
def test_random_features_and_rows_come_back_as_they_were(project, seed):
    chance = random.Random(seed)
    columns = {f"c{n}": random_feature(chance) for n in range(8)}
    features = datasets.Features({name: feature for name, (feature, _) in columns.items()})
    count = chance.randint(1, 30)
    cells = {name: [make() for _ in range(count)] for name, (_, make) in columns.items()}
    table = datasets.Dataset.from_dict(cells, features).data.table
    pq.write_table(table, project.root / "rows.parquet", row_group_size=chance.randint(1, 12))
    source = datasets.Dataset.from_parquet(
        str(project.root / "rows.parquet"), cache_dir=str(project.folder / "cache")
    )
    project.configure(manifest="rows.parquet", shard_size=chance.choice(["3kB", "1MB"])).upload()
    loaded = project.load()["train"]
    assert (loaded.features, repr(raw(loaded))) == (features, repr(raw(source)))
    assert not project.upload(fresh=True).changed


def test_features_survive_a_transform_that_returns_its_row(project):
    features = datasets.Features(
        image=datasets.Image(),
        tags=datasets.List(datasets.ClassLabel(names=["z", "a"])),
        grid=datasets.Array2D((1, 2), "float32"),
        pair=datasets.Translation(["en", "fr"]),
        day=datasets.Value("date32"),
        small=datasets.Value("int8"),
    )
    row = {
        "image": {"bytes": picture(), "path": "a.png"},
        "tags": [1, -1],
        "grid": [[0.1, 2]],
        "pair": {"en": "cat", "fr": "chat"},
        "day": dt.date(2024, 1, 2),
        "small": 3,
    }
    source = datasets.Dataset.from_list([row], features)
    pq.write_table(source.data.table, project.root / "rows.parquet")
    (project.folder / "hooks.py").write_text("def same(row, ctx): return row")
    project.configure(manifest="rows.parquet", transform="hooks.py:same").upload()
    loaded = project.load()["train"]
    assert (loaded.features, raw(loaded)) == (features, raw(source))


def test_values_that_python_would_alter_are_unchanged(project):
    table = pa.table(
        {
            "clock": pa.array([1, None], pa.time64("ns")),
            "half": pa.array([0.5, None], pa.float16()),
            "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
            "unused": pa.array([None, None], pa.string()),
            "far": pa.array([1_600_000_000_000_000_000, 0], pa.timestamp("us")),
            "wait": pa.array([5, None], pa.duration("ms")),
        }
    )
    assert (publish(project, table), project.report.notices) == (table, [])


@pytest.mark.parametrize(
    ("first", "second", "wider"),
    [
        (pa.array([0.1], pa.float32()), pa.array([0.1]), pa.float64()),
        (pa.array([1], pa.int32()), pa.array([2**40]), pa.int64()),
        (pa.array([200], pa.uint8()), pa.array([-1], pa.int8()), pa.int16()),
        (pa.array([1], pa.timestamp("us")), pa.array([1], pa.timestamp("ns")), pa.timestamp("ns")),
        (pa.array([Decimal("12.5")]), pa.array([Decimal("0.125")]), pa.decimal128(5, 3)),
    ],
)
def test_two_files_get_the_wider_type(project, first, second, wider):
    published = publish(project, {"x": first}, {"x": second})
    assert published["x"] == pa.chunked_array([first.cast(wider), second.cast(wider)])


def test_a_type_that_datasets_lacks_becomes_the_nearest_with_a_notice(project):
    table = {
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        "uuid": pa.array([(name := uuid.uuid4()).bytes], pa.uuid()),
    }
    assert publish(project, table).to_pylist() == [
        {"map": [{"key": "a", "value": 1}], "uuid": str(name)}
    ]
    assert [notice.field for notice in project.report.notices] == ["map", "uuid"]


def test_files_that_number_their_classes_differently_agree_by_name(project):
    for number, names in enumerate([["cat", "dog"], ["wolf", "dog"]]):
        features = datasets.Features(y=datasets.ClassLabel(names=names))
        rows = datasets.Dataset.from_dict({"y": [0, 1, -1]}, features)
        rows.to_parquet(project.root / f"rows-{number}.parquet")
    project.configure(manifest="rows-*.parquet").upload()
    loaded = project.load()["train"]
    assert loaded.features["y"].names == ["cat", "dog", "wolf"]
    assert list(loaded["y"]) == [0, 1, -1, 2, 1, -1]


def test_an_embedded_file_is_checked_like_any_other(project):
    cells = [{"bytes": picture(), "path": None}, {"bytes": picture()[:-20], "path": "cut.png"}]
    features = datasets.Features(image=datasets.Image())
    datasets.Dataset.from_dict({"image": cells}, features).to_parquet(project.root / "a.parquet")
    with pytest.raises(DataError) as caught:
        project.configure(manifest="a.parquet").upload()
    assert [(p.kind, p.line) for p in caught.value.report.problems] == [("truncated_file", 2)]


def test_a_typed_source_is_not_copied_into_the_work_folder(project):
    texts = [random.Random(n).randbytes(2_000).hex() for n in range(500)]
    publish(project, {"text": texts})
    assert sum(f.stat().st_size for f in project.work.rglob("*") if f.is_file()) < 100_000


@pytest.mark.parametrize("name", ["__filename", "__fragment_index"])
def test_a_name_that_arrow_reserves_is_refused_before_any_request(on_lfs, hub, name):
    on_lfs.write_rows([{"a": 1, name: 2}])
    with pytest.raises(DataError, match=f"rows.jsonl:1.*{name}.*Rename or drop"):
        on_lfs.upload()
    assert not on_lfs.published()
    on_lfs.amend(drop=[name]).upload()
    assert on_lfs.rows() == [{"a": 1}]
