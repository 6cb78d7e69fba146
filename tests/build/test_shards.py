"""Promise 4 (same input, same bytes), promise 9 (bounded), and the shape of a shard."""

import errno
import os
import random
import shutil
from contextlib import closing, suppress
from itertools import accumulate
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardship
from shardship import DataError, TargetError
from shardship.build.boundaries import cut
from shardship.build.parquet import ShardWriter
from shardship.build.plan import overflowing_row
from shardship.model import limits, naming
from shardship.model.columns import to_column
from shardship.model.schema import Type
from shardship.model.shards import ShardPlan
from tests.benchmarks.measure import Bench
from tests.support.project import settle
from tests.support.scanning import use_small_blocks
from tests.support.systems import needs


def parquet_files(project):
    return [pq.ParquetFile(pa.BufferReader(data)) for data in project.shards().values()]


def blobs(project, sizes, **settings):
    for number, size in enumerate(sizes):
        project.write(f"f/{number}", random.Random(number).randbytes(size))
    project.write_rows({"file": f"f/{number}"} for number in range(len(sizes)))
    return project.amend(assets={"file": "binary"}, **settings)


def test_a_large_first_shard_is_cut_into_pieces_unless_it_is_published_whole(project, monkeypatch):
    def megabytes(project):
        return [round(len(shard) / 1e6) for shard in project.shards().values()]

    blobs(project, [1_000_000] * 70)
    settle()
    with monkeypatch.context() as as_before:
        as_before.setattr("shardship.build.boundaries._pieces", lambda _: ())
        project.upload(work=project.folder / "old work")
    assert megabytes(project) == [70]
    assert not project.upload().changed
    assert shardship.status(project.config, **project.places)["subsets"][0]["shards"]["left"] == 0

    project.write("f/69", b"changed")
    project.upload()
    assert megabytes(project) == [3, 17, 30, 19]
    assert project.is_as_from_scratch()
    assert [row["file"]["path"] for row in project.rows()] == [f"f/{n}" for n in range(70)]
    [subset] = shardship.status(project.config, **project.places)["subsets"]
    assert subset["shards"] == {"published": 4, "sent": 0, "built": 0, "left": 0}

    project.write("f/10", bytes(1_000_000))
    assert project.upload().shards.built == 1


def test_a_large_append_is_not_cut_into_pieces(project):
    blobs(project, [1_000_000] * 45 + [20_000_000])  # too few pieces to be merged again
    assert project.upload(mode="append").shards.total == 1


def test_bytes_do_not_depend_on_workers_root_times_or_target(project, on_lfs):
    project.gallery()
    project.upload(workers=1)
    shutil.copytree(project.root, moved := on_lfs.folder / "elsewhere", copy_function=shutil.copy)
    on_lfs.configure(**project.settings).upload(root=moved, workers=6)
    ours, theirs = project.published(), on_lfs.published()
    assert len(project.shards()) > 2
    assert ours | {"README.md": None} == theirs | {"README.md": None}


def test_bytes_do_not_depend_on_how_the_manifest_is_chunked(project, monkeypatch):
    project.write_rows({"n": n, "text": "x" * (n % 50)} for n in range(3000))
    monkeypatch.setattr(limits, "ROW_GROUP_BYTES", 10_000)
    project.amend(shard_size="40kB").upload()
    monkeypatch.setattr("shardship.readers.text.CHUNK_CHARACTERS", 777)
    assert project.is_as_from_scratch()


def test_no_shard_passes_the_ceiling_unless_it_is_one_row(project):
    blobs(project, [1000] * 1000 + [1_000_000] * 20 + [3_000_000], shard_size="2MB").upload()
    tables = [file.read() for file in parquet_files(project)]
    assert sum(map(len, tables)) == 1021
    assert [len(table) for table in tables if table.nbytes > 2_000_000] == [1]


def test_an_insert_moves_about_one_boundary():
    def shards(rows):
        offsets = np.array([*accumulate((size for _, size in rows), initial=0)])
        spans = cut(
            offsets, np.array([score for score, _ in rows], np.uint64), 0, len(rows), 100_000
        )
        return {tuple(rows[start:stop]) for start, stop in spans}

    rng = random.Random(0)
    rows = [(rng.getrandbits(64), rng.randint(1, 2000)) for _ in range(4000)]
    before, changed = shards(rows), []
    for at in rng.sample(range(4000), 100):
        changed.append(len(shards([*rows[:at], (rng.getrandbits(64), 1000), *rows[at:]]) - before))
    assert len(before) > 50
    assert sum(changed) / len(changed) <= 1.2


def test_a_split_of_text_starts_with_smaller_shards_however_it_is_read(project, monkeypatch):
    monkeypatch.setattr("shardship.build.plan._FIRST_CEILING", 4_000)
    project.write_rows({"text": f"{n:096}"} for n in range(2_000))
    project.amend(shard_size="40kB").upload()
    rows = [file.metadata.num_rows for file in parquet_files(project)]
    assert rows[0] <= 40 < 100 <= rows[-2] <= 400
    use_small_blocks(monkeypatch, 3_000)
    assert project.is_as_from_scratch()


def test_row_groups_are_bounded_by_uncompressed_size_and_have_a_page_index(project):
    project.write_rows({"text": f"{n}" + "a" * 1_000_000} for n in range(60))
    project.upload()
    [file] = parquet_files(project)
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    assert max(group.num_rows for group in groups) <= 24
    assert all(group.column(0).has_offset_index for group in groups)


def test_large_rows_are_not_left_in_groups_of_one_for_the_loader_to_pool(project, monkeypatch):
    monkeypatch.setattr(limits, "ROW_GROUP_BYTES", 1000)
    monkeypatch.setattr(limits, "ASSET_BYTES", 10_000)
    blobs(project, [2000] * 4 + [6000] * 2 + [1] * 3).upload()
    [file] = parquet_files(project)
    assert [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)] == [2, 2, 1, 4]


def test_rows_that_would_still_overflow_the_loader_are_recognised():
    def plans(*groups):
        return [ShardPlan("", "train", 800_000_000, 0, [rows], [], "") for rows in groups]

    assert overflowing_row(plans(2, 1, 1, 1)) == 800_000_000
    assert not overflowing_row(plans(1, 1, 2, 1, 1))


def test_rows_that_would_overflow_the_loader_share_shards_or_are_a_problem(project, monkeypatch):
    monkeypatch.setattr("shardship.build.plan._POOL_BYTES", 10_000)
    monkeypatch.setattr(limits, "ROW_GROUP_BYTES", 1000)
    monkeypatch.setattr(limits, "ASSET_BYTES", 9000)
    blobs(project, [3000] * 6).amend(shard_size=4000).upload()
    [file] = parquet_files(project)
    assert [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)] == [2, 2, 2]
    with pytest.raises(DataError) as stop:
        blobs(project, [6000] * 6).upload(on_error="skip")
    assert "`embed: false`" in stop.value.report.problems[0].message


def test_media_is_stored_plain_and_values_are_compressed(project):
    project.gallery(3)
    project.upload()
    group = parquet_files(project)[0].metadata.row_group(0)
    columns = {c.path_in_schema: c for c in map(group.column, range(group.num_columns))}
    media = columns.pop("image.bytes")
    assert (media.compression, media.has_dictionary_page, media.is_stats_set) == (
        "UNCOMPRESSED",
        False,
        False,
    )
    assert {column.compression for column in columns.values()} == {"ZSTD"}


def test_many_shards_are_spread_over_folders_in_row_order(either, hub, monkeypatch):
    monkeypatch.setattr(naming, "FLAT_SHARDS", 8)
    monkeypatch.setattr(naming, "_SHARDS_PER_SUBFOLDER", 4)
    hub.limits.files_per_folder = 8
    either.write_rows(rows := [{"n": n} for n in range(20)])
    either.amend(shard_size=1).upload()
    assert [file.read().to_pylist()[0] for file in parquet_files(either)] == rows
    assert either.rows() == rows


def test_a_folder_that_would_pass_the_hubs_limit_is_refused_before_any_upload(
    on_lfs, hub, monkeypatch
):
    monkeypatch.setattr(limits, "HUB_FILES_PER_FOLDER", 5)
    on_lfs.tamper({f"default/{n}.txt": "theirs" for n in range(4)})
    on_lfs.gallery()
    with pytest.raises(TargetError, match="Raise `shard_size`"):
        on_lfs.upload()
    assert hub.stats["lfs_bytes"] == 0


@pytest.mark.parametrize(("cap", "most"), [(250_000, 250_000), (1, 105_000)])
def test_shards_waiting_on_disk_stay_under_max_disk(on_hub, hub, cap, most):
    def measure(_):
        files = on_hub.work.rglob("shards/*")
        with suppress(FileNotFoundError):
            seen.append(sum(path.stat().st_size for path in files))

    seen, hub.on_request = [], measure
    report = blobs(on_hub, [30_000] * 40, shard_size="100kB").upload(max_disk=cap, workers=4)
    assert report.shards.uploaded > 12
    assert 0 < max(seen) <= most


def test_until_build_stops_at_max_disk_and_its_shards_are_used(project):
    blobs(project, [30_000] * 20, shard_size="100kB")
    settle()
    first = project.upload(until="build", max_disk="250kB")
    assert 0 < first.shards.built < first.shards.total
    assert not project.out.exists()
    assert project.upload().shards.built == first.shards.total - first.shards.built


def test_memory_does_not_grow_with_the_datasets_bytes(new_project, hub):
    def peak(count):
        project = new_project()
        for number in range(count):
            os.truncate(project.write(f"f/{number}", str(number)), 4_000_000)
        project.write_rows({"file": f"f/{number}"} for number in range(count))
        command = project.amend(assets={"file": "binary"}).command("upload", "--workers", 1)
        memory = Bench(project.folder, hub, xet=False).run(command).memory
        shutil.rmtree(project.folder)
        return memory

    assert peak(120) - peak(20) < 100_000_000  # for 400 MB more


@needs("linux")
def test_a_full_disk_names_the_folder_and_a_rerun_finishes(project):
    def small_disk():
        psutil.Process().rlimit(psutil.RLIMIT_FSIZE, (50_000, 50_000))

    blobs(project, [30_000] * 8, shard_size="200kB")
    result = project.cli("upload", preexec_fn=small_disk)
    assert (result.returncode, "Traceback" in result.stderr) == (75, False)
    assert f"no room left in {project.work}" in result.stderr
    project.upload()
    assert project.is_as_from_scratch()


@needs("linux")
@pytest.mark.parametrize("rows", [10, 200_000])
def test_a_full_disk_shows_through_arrows_writer(rows, capfd):
    schema = Type("struct", fields={"text": Type("string")})
    texts = to_column([random.Random(0).randbytes(rows * 20).hex()] + ["a"] * rows)
    with (
        pytest.raises(OSError) as caught,
        closing(ShardWriter(Path("/dev/full"), schema)) as writer,
    ):
        writer.write_group({"text": texts})
    del writer
    assert (caught.value.errno, capfd.readouterr().err) == (errno.ENOSPC, "")
