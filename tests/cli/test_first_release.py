"""From the command line, a first release keeps pyarrow from importing pandas."""

import os
import re

import pyarrow as pa
import pyarrow.parquet as pq


def upload_and_list_imports(project):
    result = project.cli("upload", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    return result, re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE)


def test_nanoseconds_need_no_pandas(project):
    ticks = pa.array([1, 2, 2_000_000_003])
    units = {"at": pa.timestamp("ns", "Europe/Oslo"), "took": pa.duration("ns")}
    table = pa.table({name: ticks.cast(type_) for name, type_ in units.items()})
    pq.write_table(table, project.root / "rows.parquet")
    project.configure(manifest="rows.parquet", key="at", expect={"unique": ["took"]})
    result, imported = upload_and_list_imports(project)
    assert result.returncode == 0
    assert "pyarrow" in imported
    assert "pandas.core" not in imported
    assert project.load(split="train").data.table.to_pydict() == table.to_pydict()
    assert project.is_as_from_scratch()


def test_a_hook_finds_pyarrow_as_it_expects(project):
    project.write_rows([{"id": 1}])
    (project.folder / "h.py").write_text(
        "import pandas as pd, pyarrow as pa\n"
        "def f(row, ctx): return {'nulls': pa.array(pd.Series([float('nan')])).null_count}"
    )
    assert project.amend(transform="h.py:f").cli("upload").returncode == 0
    assert project.rows() == [{"nulls": 1}]
