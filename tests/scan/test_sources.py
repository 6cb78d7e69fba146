"""One contract for every source: the same rows give the same batches, whatever holds them."""

import bz2
import gzip
import io
import json
import lzma
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import datasets
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from shardship.errors import DataError, TransientError
from shardship.model import limits
from shardship.work import checkpoints
from tests.support.project import CHECKOUT, run, settle
from tests.support.scanning import Scan, use_small_blocks

ROWS = [{"id": n, "text": f'é "{n}",\n', "score": n + 0.5, "ok": n % 3 == 0} for n in range(200)]


def written(write, **options):
    def content(rows):
        write(pa.Table.from_pylist(rows), file := io.BytesIO(), **options)
        return file.getvalue()

    return content


def arrow_stream(table, file, dictionary=False):
    if dictionary:
        table = table.set_column(1, "text", table["text"].dictionary_encode())
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, 20)


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def zstd(content):
    """In two frames, as parallel compressors write it."""
    return b"".join(pa.compress(half, "zstd", True) for half in (content[:99], content[99:]))


def shuffled_back(rows):
    order = random.Random(0).sample(range(len(rows)), len(rows))
    parts = [datasets.Dataset.from_list([rows[n] for n in order[at : at + 50]]) for at in (0, 50)]
    parts.append(datasets.Dataset.from_list([rows[n] for n in order[100:]]))
    return datasets.concatenate_datasets(parts).select(list(map(order.index, range(len(rows)))))


csv_text, parquet = written(pyarrow.csv.write_csv), written(pq.write_table, row_group_size=70)
FILES = {
    "a.jsonl": json_lines,
    "a.json": lambda rows: json.dumps(rows).encode(),
    "a.csv": csv_text,
    "a.parquet": parquet,
    "tiny-groups.parquet": written(pq.write_table, row_group_size=3),
    "a.feather": written(pyarrow.feather.write_feather, chunksize=20),
    "a.arrow": written(arrow_stream),
    "dictionary.arrow": written(arrow_stream, dictionary=True),
    "a.jsonl.gz": lambda rows: gzip.compress(json_lines(rows)),
    "a.jsonl.zst": lambda rows: zstd(json_lines(rows)),
    "a.csv.zst": lambda rows: zstd(csv_text(rows)),
    "a.csv.bz2": lambda rows: bz2.compress(csv_text(rows)),
    "a.json.xz": lambda rows: lzma.compress(json.dumps(rows).encode()),
    "a.parquet.gz": lambda rows: gzip.compress(parquet(rows)),
}
IN_MEMORY = {
    "list": list,
    "generator": iter,
    "table": pa.Table.from_pylist,
    "reader": lambda rows: pa.Table.from_pylist(rows).to_reader(7),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "duckdb": lambda rows: duckdb.from_arrow(pa.Table.from_pylist(rows)),
    "dataset": datasets.Dataset.from_list,
    "shuffled": shuffled_back,
    "iterable": lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
    "dataset dict": lambda rows: datasets.DatasetDict(train=datasets.Dataset.from_list(rows)),
}
HOOK = """
from tests.scan.test_sources import IN_MEMORY
def rows(ctx): return IN_MEMORY[{name!r}]({rows!r})
"""


@pytest.fixture(params=[*FILES, *IN_MEMORY, "hook:generator", "hook:polars", "hook:dataset dict"])
def scan_of(request, tmp_path, monkeypatch):
    use_small_blocks(monkeypatch, 900)
    monkeypatch.setattr(limits, "ROW_GROUP_CELLS", 100)
    name = request.param

    def scan_of(rows, **options):
        if name in FILES:
            (tmp_path / name).write_bytes(FILES[name](rows))
            return Scan(tmp_path, manifest=name, **options)
        if name in IN_MEMORY:
            return Scan(tmp_path, data=IN_MEMORY[name](rows), **options)
        (tmp_path / "hooks.py").write_text(HOOK.format(name=name[5:], rows=rows))
        return Scan(tmp_path, source="hooks.py:rows", **options)

    return scan_of


def test_rows_keep_their_values_and_order_in_batches_that_can_be_read_in_any_order(scan_of):
    scan = scan_of(ROWS)
    assert (repr(scan.rows), scan.findings) == (repr(ROWS), [])
    assert (scan.scanned.rows, scan.scanned.splits) == (200, ["train"])
    assert scan.lines == sorted(scan.lines) and scan.lines[0] >= 1
    expected = [batch.rows() for batch in scan.batches]
    assert all(0 < len(rows) * 4 <= limits.ROW_GROUP_CELLS for rows in expected)
    order = random.Random(0).choices(range(len(expected)), k=30)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda at: scan.batches[at].rows(), order))
    assert found == [expected[at] for at in order]


def test_a_limit_takes_the_first_rows(scan_of):
    assert scan_of(ROWS, limit=77).rows == ROWS[:77]


def test_a_changed_value_is_seen_through_the_checkpoint(scan_of, tmp_path):
    changed = [*ROWS[:-1], ROWS[-1] | {"score": 198.5}]
    before = scan_of(ROWS, work=tmp_path / ".work")
    after = scan_of(changed, work=tmp_path / ".work")
    assert after.rows == changed
    assert after.scanned.digest != before.scanned.digest


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.arrow"])
def test_a_table_is_not_copied_and_may_not_change_while_it_is_read(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name](ROWS))
    settle()
    scan = Scan(tmp_path, manifest=name, work=tmp_path / ".work")
    assert (tmp_path / ".work" / "scan").stat().st_size < 600
    assert scan.rows == ROWS
    (tmp_path / name).write_bytes(FILES[name](ROWS[::-1]))
    with pytest.raises(TransientError, match="changed while shardship was running"):
        scan.batches[0]


def test_a_huge_row_group_is_copied(tmp_path, monkeypatch):
    monkeypatch.setattr("shardship.readers.table._GROUP_BYTES", 100)
    (tmp_path / "a.parquet").write_bytes(parquet(ROWS))
    scan = Scan(tmp_path, manifest="a.parquet")
    (tmp_path / "a.parquet").unlink()
    assert scan.rows == ROWS


def test_a_repeated_large_value_does_not_make_a_huge_batch(tmp_path):
    pq.write_table(pa.table({"text": ["x" * 100_000] * 400}), tmp_path / "a.parquet")
    assert max(map(len, Scan(tmp_path, manifest="a.parquet").batches)) <= 60


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"a.jsonl", "a.json", "a.csv"}))
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name](ROWS)[:-30])
    with pytest.raises(DataError, match=f"{name}: .*(not a whole|damaged)"):
        Scan(tmp_path, manifest=name)


def test_text_in_a_table_that_is_not_utf8_is_refused(tmp_path):
    pq.write_table(pa.table({"a": pa.array([b"\xff"]).view(pa.string())}), tmp_path / "a.parquet")
    with pytest.raises(DataError, match="UTF8"):
        Scan(tmp_path, manifest="a.parquet").batches[0]


def test_columns_of_one_name_are_refused(tmp_path):
    with pytest.raises(DataError, match="2 columns named 'a'"):
        Scan(tmp_path, data=pa.table([[1], [2]], ["a", "a"]))


def test_hive_folders_and_a_named_pandas_index_are_columns(tmp_path):
    for folder in ("lang=en/year=2024", "lang=a%2Fb/year=__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / folder).mkdir(parents=True)
        frame = pd.DataFrame({"x": [7, 8]}, pd.RangeIndex(101, 103, name="id"))
        frame.to_parquet(tmp_path / folder / "part-0.parquet")
    assert Scan(tmp_path, manifest="*/*/*.parquet").rows[1:3] == [
        {"id": 102, "x": 8, "lang": "a/b", "year": None},
        {"id": 101, "x": 7, "lang": "en", "year": 2024},
    ]


def test_a_type_that_datasets_lacks_gets_a_notice(tmp_path):
    table = pa.table({"m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))})
    scan = Scan(tmp_path, data=table)
    assert scan.rows == [{"m": [{"key": "k", "value": 1}]}]
    assert "no map type" in scan.findings[0][1]


def test_exact_values_are_read_when_asked_for_and_serve_later_runs(tmp_path, monkeypatch):
    use_small_blocks(monkeypatch, 100)
    rows = [{"x": 0.5}, {"x": 1}] * 50
    (tmp_path / "a.jsonl").write_bytes(json_lines(rows))
    settle()
    options = {"manifest": "a.jsonl", "work": tmp_path / ".work"}
    assert not Scan(tmp_path, **options).scanned.is_exact
    assert repr(Scan(tmp_path, exact=True, **options).rows) == repr(rows)
    assert repr(Scan(tmp_path, **options).rows) == repr(rows)
    assert repr(Scan(tmp_path, manifest="a.jsonl", columns={"x": "json"}).rows) == repr(rows)


def test_rows_that_each_bring_new_keys_are_refused_at_the_limit(tmp_path):
    with pytest.raises(DataError, match=r"data>:10001: .* past 10,000"):
        Scan(tmp_path, data=({f"k{n}": 1} for n in range(10**9)))


AGAIN = """
import pathlib, sys
from tests.support.scanning import Scan
root = pathlib.Path(sys.argv[1])
for name, value in (("manifest", "a.parquet"), ("source", "hooks.py:rows")):
    assert len(Scan(root, work=root / name, **{name: value}).batches) == 1
print(*{"pyarrow", "numpy"} & set(sys.modules))
"""


def test_a_sound_checkpoint_needs_neither_pyarrow_nor_numpy(tmp_path):
    (tmp_path / "a.parquet").write_bytes(parquet(ROWS))
    (tmp_path / "hooks.py").write_text("def rows(ctx): yield {'a': 1}")
    settle()
    Scan(tmp_path, manifest="a.parquet", work=tmp_path / "manifest")
    Scan(tmp_path, source="hooks.py:rows", work=tmp_path / "source")
    again = run([sys.executable, "-c", AGAIN, tmp_path], cwd=CHECKOUT)
    assert (again.stdout, again.stderr) == ("\n", "")


def test_an_old_checkpoint_is_made_again(tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").write_bytes(json_lines(ROWS))
    settle()
    with monkeypatch.context() as old:
        old.setattr(checkpoints, "code_digest", lambda: "other")
        Scan(tmp_path, manifest="a.jsonl", work=tmp_path)
    before = (tmp_path / "scan").read_bytes()
    assert Scan(tmp_path, manifest="a.jsonl", work=tmp_path).rows == ROWS
    assert (tmp_path / "scan").read_bytes() != before
