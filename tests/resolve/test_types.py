"""Promise 6: no value is altered without a report."""

import datetime as dt
from decimal import Decimal

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardship import DataError
from shardship.model.schema import Type
from shardship.schema.arrow import to_arrow_schema
from shardship.schema.features import to_card, to_feature
from shardship.schema.observed import Observed


def column(project, cells, **settings):
    project.write("rows.csv", "id;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))
    project.report = project.configure(manifest="rows.csv", **settings).upload()
    return [row["x"] for row in project.rows()]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["null", "NA", "None", "007", "no", "nan", ""], None),
        (["9007199254740993", "", "-1"], [9007199254740993, None, -1]),
        (["1", "2.5", "1e-05"], [1.0, 2.5, 1e-05]),
        (["TRUE", "false", ""], [True, False, None]),
        (["9007199254740993", "0.5"], None),
        (["99999999999999999999999", "1"], None),
        (["01234", "12345"], None),
        (["[1]", "{}"], None),
        (["2024-01-02", "inf"], None),
    ],
)
def test_a_csv_column_is_typed_only_when_nothing_is_lost(project, cells, values):
    assert list(map(repr, column(project, cells))) == list(map(repr, values or cells))


def test_a_decimal_comma_is_read_when_the_config_says_so(project):
    assert column(project, ["1,5", "2"], csv={"decimal": ","}) == [1.5, 2.0]


@pytest.mark.parametrize(
    ("type_", "cells", "values"),
    [
        ("string", ["1", "2"], ["1", "2"]),
        ("int8", ["007", "3.0", ""], [7, 3, None]),
        ("float32", ["0.50"], [0.5]),
        ("bool", ["yes", "0"], [True, False]),
        ("date", ["2024-01-02", ""], [dt.date(2024, 1, 2), None]),
        ("timestamp", ["2024-01-02 03:04:05"], [dt.datetime(2024, 1, 2, 3, 4, 5)]),
        ("timestamp_utc", ["2024-01-02T03:00+01:00"], [dt.datetime(2024, 1, 2, 2, tzinfo=dt.UTC)]),
        ("list[int64]", ["[1, 2]", "[]", ""], [[1, 2], [], None]),
        (["date"], ['["2024-01-02"]'], [[dt.date(2024, 1, 2)]]),
        ("json", ['{"a": [1]}', "2"], [{"a": [1]}, 2]),
        ("class_label", ["dog", "cat", ""], [1, 0, None]),
        ({"class_label": ["z", "a"]}, ["a", "z", "1"], [1, 0, 1]),
    ],
)
def test_columns_declares_a_type(project, type_, cells, values):
    assert column(project, cells, columns={"x": type_}) == values


@pytest.mark.parametrize(
    ("type_", "cell"),
    [
        ("int8", "300"),
        ("int64", "1.5"),
        ("float64", "1,5,0"),
        ("float32", "1e99"),
        ("float32", "1e-60"),
        ("float32", "16777217"),
        ("float64", "9007199254740993"),
        ("float64", "1e400"),
        ("timestamp", "2024-01-01T00:00:00,1234567"),
        ("json", '["\\ud800"]'),
        ("date", "01/02/2024"),
        ("timestamp", "2024-01-02T03:00Z"),
        ("json", "{oops"),
        ("list[string]", "3"),
        ({"class_label": ["a"]}, "b"),
    ],
)
def test_a_value_that_does_not_fit_its_declared_type_is_a_problem(project, type_, cell):
    with pytest.raises(DataError) as caught:
        column(project, ["", cell], columns={"x": type_})
    assert [(p.line, p.field) for p in caught.value.report.problems] == [(3, "x")]


def test_one_schema_serves_every_shard_of_every_split(project):
    project.write_rows([{"id": n, "a": None, "b": [], "c": {"x": 1}, "d": 1} for n in range(40)])
    last = {"id": 0, "a": "late", "b": [{"k": 1.5}], "c": {"x": 2, "y": "new"}, "d": 0.5, "e": {}}
    project.write_rows([last], "test.jsonl")
    project.configure(
        manifest={"train": "rows.jsonl", "test": "test.jsonl"}, shard_size=200
    ).upload()
    schemas = {pq.read_schema(pa.BufferReader(data)) for data in project.shards().values()}
    assert len(schemas) == 1
    assert len(project.shards()) > 3
    assert project.rows(split="test") == [last]
    assert project.rows()[0] == {
        "id": 0,
        "a": None,
        "b": [],
        "c": {"x": 1, "y": None},
        "d": 1,
        "e": None,
    }


def test_csv_types_come_from_all_splits(project):
    project.write("a.csv", "x\n1\n")
    project.write("b.csv", "X\n007\n")
    project.configure(manifest={"train": "a.csv", "test": "b.csv"}).upload()
    assert (project.rows(), project.rows(split="test")) == ([{"x": "1"}], [{"x": "007"}])


@pytest.mark.parametrize("pair", [(3, "3"), (True, 1), (2**53 + 1, 0.5)])
def test_a_conflict_names_both_rows_and_the_setting_that_settles_it(project, pair):
    project.write_rows([{"m": {"x": pair[0]}}, {"m": None}, {"m": {"x": pair[1]}}])
    with pytest.raises(DataError) as caught:
        project.upload(on_error="skip")
    [problem] = map(str, caught.value.report.problems)
    assert all(part in problem for part in ("rows.jsonl:1", "rows.jsonl:3", "columns: {m.x: json}"))
    project.amend(columns={"m.x": "json"}).upload()
    assert [row["m"] and row["m"]["x"] for row in project.rows()] == [pair[0], None, pair[1]]


def test_integers_of_any_size_survive(project):
    project.write_rows([{"a": 2**64 - 1, "b": 2**70}, {"a": 0, "b": -1}])
    [notice] = project.upload().notices
    assert notice.field == "b"
    assert project.rows() == [{"a": 2**64 - 1, "b": str(2**70)}, {"a": 0, "b": "-1"}]


def test_a_parquet_manifest_keeps_its_types(project):
    columns = {
        "small": pa.array([1, None], pa.int8()),
        "vector": pa.array([[0.1], []], pa.list_(pa.float32())),
        "day": pa.array([dt.date(2024, 1, 2), None]),
        "moment": pa.array([1, 1_700_000_000_123_456_789], pa.timestamp("ns", "UTC")),
        "clock": pa.array([dt.time(1, 2), None]),
        "price": pa.array([Decimal("1.10"), None], pa.decimal128(5, 2)),
        "raw": pa.array([b"\0", None]),
    }
    pq.write_table(table := pa.table(columns), project.root / "rows.parquet")
    project.configure(manifest="rows.parquet").upload()
    assert project.load()["train"].data.table.replace_schema_metadata() == table


def test_a_parquet_manifest_from_datasets_keeps_its_class_labels(project):
    features = datasets.Features({"y": datasets.ClassLabel(names=["z", "a"]), "j": datasets.Json()})
    source = datasets.Dataset.from_dict({"y": [1, 0], "j": [{"a": 1}, [2]]}, features)
    source.to_parquet(project.root / "rows.parquet")
    project.configure(manifest="rows.parquet").upload()
    assert (project.load()["train"].features, project.rows()) == (features, list(source))


def test_input_past_a_limit_is_refused_with_a_way_out(new_project):
    deep = 1
    for _ in range(40):
        deep = {"in": deep}
    for rows, expected in [
        ([{"x": deep}], "nested over 32"),
        ([{"x": {"id": n, str(n): 1}} for n in range(10_001)], "past 10,000"),
    ]:
        (project := new_project()).write_rows(rows)
        with pytest.raises(DataError, match=rf"{expected}.*columns: \{{x: json\}}"):
            project.configure(manifest="rows.jsonl").upload()
        project.amend(columns={"x": "json"}).upload()
        assert project.rows() == rows


def test_new_fields_cost_one_walk_over_the_rows_however_many_they_are():
    class Counted(list):
        def __iter__(self):
            passes.append(1)
            return super().__iter__()

    def passes_for(count):
        passes.clear()
        observed = Observed()
        observed._add_objects(Counted({str(n): 1} for n in range(count)), lambda at: ("m", at))
        assert observed.children[str(count - 1)].first == ("m", count - 1)
        return len(passes)

    passes = []
    assert passes_for(500) == passes_for(50)


def test_columns_come_in_manifest_order_whatever_their_rows_split(project):
    project.write_rows([{"s": "train"}, {"s": "test", "b": 1}, {"s": "train", "c": 1}])
    project.amend(split={"column": "s"}).upload()
    assert list(project.rows()[0]) == ["s", "b", "c"]


def test_the_deepest_nesting_allowed_loads(project):
    deep = 1
    for _ in range(31):
        deep = [deep]
    project.write_rows([{"x": deep}])
    project.upload()
    assert project.rows() == [{"x": deep}]


def test_text_that_is_not_unicode_is_a_problem_of_its_row(project):
    project.write("rows.jsonl", '{"x": "ok"}\n{"x": "\\ud800"}\n')
    report = project.upload(on_error="skip")
    assert ([p.line for p in report.problems], report.rows.skipped) == ([2], 1)


def test_our_spellings_of_a_schema_are_those_of_datasets():
    kinds = ["image", "audio", "video", "pdf", "binary", "text", "json", "bytes", "null", "date32"]
    fields = {kind: Type(kind) for kind in kinds} | {"raw": Type("image", decode=False)}
    fields["label"] = Type("class_label", names=("no", "1"))
    fields["nested"] = Type("list", Type("list", Type("struct", fields=dict(fields))))
    schema = Type("struct", fields=fields)
    features = datasets.Features.from_arrow_schema(to_arrow_schema(schema))
    assert features.to_dict() == to_feature(schema)
    assert features._to_yaml_list() == to_card(schema)["struct"]


def test_json_inside_a_cell_gets_the_findings_that_a_json_manifest_would(project):
    project.write("rows.csv", 'n,cell\n1,{}\n2,"{""k"": 1, ""k"": NaN}"\n')
    project.configure(manifest="rows.csv", columns={"cell": "json"})
    with pytest.raises(DataError, match=r"rows.csv:3: .* --accept repeated_key"):
        project.upload()
    report = project.upload(accept=["repeated_key"])
    assert [(n.kind, n.line) for n in report.notices] == [("nan", 3)]
    assert project.rows()[1]["cell"] == {"k": None}
