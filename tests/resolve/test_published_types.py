"""Promise 10: a published column keeps its meaning."""

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardship
from shardship import DataError
from tests.support.media import picture


def labelled(project, *labels, **settings):
    project.write_rows({"id": n, "y": label} for n, label in enumerate(labels))
    return project.amend(**{"key": "id", "columns": {"y": "class_label"}} | settings)


def classes(project):
    loaded = project.load()["train"]
    return loaded.features["y"].names, list(loaded["y"])


def test_labels_that_are_numbers_sort_as_numbers(project):
    labelled(project, 10, 2, 1, 0).upload()
    assert classes(project) == (["0", "1", "2", "10"], [3, 2, 1, 0])


def test_a_new_class_goes_last_and_changes_no_other_row(project):
    labelled(project, "cat", "dog").upload()
    report = labelled(project, "cat", "dog", "bird").upload()
    assert classes(project) == (["cat", "dog", "bird"], [0, 1, 2])
    assert (report.rows.added, report.rows.changed) == (1, 0)
    assert not project.upload(fresh=True).changed


def test_a_diff_follows_labels_by_name(project):
    labelled(project, "cat", "dog").upload()
    page = project.folder / "diff.html"
    changes = labelled(project, "dog", "wolf").diff(html=page).changes
    assert [(change.key, change.columns) for change in changes] == [("0", ["y"]), ("1", ["y"])]
    assert "wolf" in page.read_text()


def test_only_columns_renumbers_classes_and_the_diff_says_so(project):
    labelled(project, "cat", "dog").upload()
    diff = labelled(project, "cat", "dog", columns={"y": {"class_label": ["dog", "cat"]}}).diff()
    assert (list(diff.subsets[0].columns.changed), diff.changes) == (["y"], [])
    project.upload()
    assert classes(project) == (["dog", "cat"], [1, 0])


def test_a_source_that_renumbers_its_classes_does_not_renumber_the_published(project):
    def upload(names, labels):
        features = datasets.Features(y=datasets.ClassLabel(names=names))
        datasets.Dataset.from_dict({"y": labels}, features).to_parquet(project.root / "a.parquet")
        return project.configure(manifest="a.parquet").upload()

    upload(["cat", "dog"], [0, 1])
    [notice] = upload(["bird", "cat", "dog"], [1, 2, 0]).notices
    assert (classes(project), notice.field) == ((["cat", "dog", "bird"], [0, 1, 2]), "y")


@pytest.mark.parametrize(
    ("before", "after", "dtype"),
    [
        ("0.5", "2", "float64"),
        ("a1", "7", "string"),
        ("7", "", "int64"),
        ("7", "0.5", "float64"),
        ("0.5", "n/a", "float64"),
    ],
)
def test_a_csv_column_keeps_its_type_while_the_data_fits(project, before, after, dtype):
    for cell in (before, after):
        project.write("rows.csv", f"id,x\nk,{cell}\n")
        project.configure(manifest="rows.csv", key="id").upload(allow_removals=True)
    assert project.load()["train"].features["x"].dtype == dtype
    assert not project.upload().changed


@pytest.mark.parametrize(
    ("published", "value", "dtype"),
    [
        (pa.array([1], pa.int8()), 100, "int8"),
        (pa.array([1], pa.int8()), 300, "int64"),
        (pa.array([1], pa.float32()), 0.5, "float32"),
        (pa.array([1], pa.float32()), 0.1, "float64"),
        (pa.array([1], pa.date32()), "2024-01-02", "date32"),
        (pa.array([1], pa.date32()), "soon", "string"),
    ],
)
def test_a_narrow_type_is_kept_only_where_nothing_is_lost(project, published, value, dtype):
    pq.write_table(pa.table({"x": published}), project.root / "a.parquet")
    project.configure(manifest="a.parquet").upload()
    project.write_rows([{"x": value}])
    project.configure(manifest="rows.jsonl").upload(allow_removals=True)
    loaded = project.load()["train"]
    assert (loaded.features["x"].dtype, str(loaded[0]["x"])) == (dtype, str(value))


def test_swapping_keys_in_the_first_row_changes_nothing(project):
    rows = [{"a": n, "b": {"x": 1, "y": 2}} for n in range(3)]
    project.write_rows(rows)
    project.upload()
    project.write_rows([{"b": {"y": 2, "x": 1}, "a": 0}, *rows[1:]])
    assert not project.upload().changed


def test_one_odd_row_does_not_turn_a_published_column_into_json(project):
    project.write_rows([{"x": "a"}])
    project.upload()
    project.write_rows([{"x": "a"}, {"x": ["b"]}])
    with pytest.raises(DataError) as caught:
        project.upload()
    assert [(p.kind, p.line) for p in caught.value.report.problems] == [("type_conflict", 2)]


def test_adding_a_transform_that_returns_its_row_changes_nothing(new_project):
    for settings in ({"manifest": "metadata.csv"}, {}):
        project = new_project()
        project.write("cat/a.png", picture())
        if settings:
            project.write("metadata.csv", "file_name,n\ncat/a.png,1\n")
        else:
            project.write("dog/b.png", picture(1))
        project.configure(**settings).upload()
        (project.folder / "hooks.py").write_text("def same(row, ctx): return row")
        before = project.shards(), project.metadata()["dataset_info"]
        project.amend(transform="hooks.py:same").upload()  # the index records that there is one
        assert (project.shards(), project.metadata()["dataset_info"]) == before


def test_the_work_folder_does_not_carry_one_targets_types_to_another(project):
    labelled(project, "cat", "dog").upload()
    labelled(project, "cat", "dog", "bird").upload()
    project.out = project.folder / "other"
    project.upload()
    assert classes(project)[0] == ["bird", "cat", "dog"]


def test_a_word_such_as_none_stays_when_its_column_stops_holding_numbers(project):
    def upload(*values):
        rows = [{"id": n, "x": {"size": value}} for n, value in enumerate(values)]
        shardship.upload(rows, key="id", allow_removals=True, **project.places)
        return [row["x"]["size"] for row in project.rows()]

    assert upload(1, 2, 3) == [1, 2, 3]
    assert upload(1, "none", 3) == [1, None, 3]
    words = ["none", "n/a", "some"]
    assert upload(*words) == words
