"""JSON whose shape varies from row to row is published without a change."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.scanning import use_small_blocks


def stored(project, column):
    tables = (pq.read_table(pa.BufferReader(data)) for data in project.shards().values())
    return [cell for table in tables for cell in table[column].to_pylist()]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


@pytest.mark.parametrize(
    "values",
    [
        [{"city": "Paris", "n": 1}, {"n": 0.5, "path": "/a"}, {}],
        [{"n": 1}, {"n": "one", "unit": None}],
        ["text", [{"type": "text"}]],
        [3, {"name": "f", "description": "d"}],
    ],
)
@pytest.mark.parametrize("before", [0, 300])
def test_it_becomes_json_with_a_notice(project, monkeypatch, values, before):
    """With rows `before`, Arrow's parser has read some by the time that the shapes differ."""
    use_small_blocks(monkeypatch, 200)
    values = values[:1] * before + values + values[:1] * before
    project.write_rows({"x": value} for value in values)
    [notice] = project.upload().notices
    assert notice.field == "x"
    assert "`json`" in notice.message
    assert stored(project, "x") == list(map(compact, values))


def test_only_the_part_that_varies_becomes_json(project):
    rows = [{"chat": [{"role": "user", "content": each}]} for each in ("hi", [{"text": "hi"}])]
    project.write_rows(rows)
    assert [notice.field for notice in project.upload().notices] == ["chat[].content"]
    assert project.rows() == rows


def test_optional_keys_are_filled_with_null_and_the_notice_names_json(project):
    project.write_rows([{"x": {"a": 1}}, {"x": {"a": 2}}, {"x": {"a": 3, "b": "new"}}])
    [notice] = project.upload().notices
    assert notice.line == 3
    assert "columns: {x: json}" in notice.message
    assert project.rows()[0] == {"x": {"a": 1, "b": None}}


def test_a_dropped_key_leaves_the_rest_of_a_json_value_as_it_was(project):
    project.write_rows([{"x": {"secret": 1, "n": 1}}, {"x": {"m": 0.5}}])
    project.amend(drop=["x.secret"], columns={"x": "json"}).upload()
    assert stored(project, "x") == ['{"n":1}', '{"m":0.5}']
