"""Shards that are started during resolve change nothing but the time that a release takes."""

import errno
import shutil
import threading
from collections import Counter

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import shardship
from shardship import DataError, TransientError
from shardship.build import early, parquet, stage
from shardship.resolve import passes
from shardship.work.durable import PARTIAL

ROWS = [{"id": f"row{n}", "text": f"some words about {n * n}", "size": n} for n in range(600)]


@pytest.fixture
def table(project, monkeypatch):
    """Rows in a dozen batches and more shards, and two workers."""
    monkeypatch.setattr("shardship.readers.reading.BATCH_ROWS", 50)
    project.write_rows(ROWS)
    project.options["workers"] = 2
    return project.configure(manifest="rows.jsonl", key="id", shard_size="2kB")


@pytest.fixture
def builds(monkeypatch):
    """The plans that each route has built. Resolve waits for the early ones after each batch."""
    seen, started = {early: [], stage: []}, []
    build_shard, start, add = early.build_shard, early.EarlyShard.__init__, passes._Pass._add
    for module, plans in seen.items():

        def spy(job, *rest, plans=plans):
            plans.append(job.plan)
            return build_shard(job, *rest)

        monkeypatch.setattr(module, "build_shard", spy)

    def noted(self, *arguments):
        start(self, *arguments)
        started.append(self.outcome)

    def add_and_wait(*arguments):
        add(*arguments)
        while started:
            started.pop().exception()

    monkeypatch.setattr(early.EarlyShard, "__init__", noted)
    monkeypatch.setattr(passes._Pass, "_add", add_and_wait)
    return seen[early], seen[stage]


def shard_files(project):
    return [*project.work.rglob("*.parquet"), *project.work.rglob(f"*{PARTIAL}")]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    "settings", [{}, {"key": []}, {"split": {"shares": {"train": 0.8, "test": 0.2}}}], ids=str
)
def test_each_shard_is_built_once_and_as_on_one_core(table, builds, ending, settings):
    pq.write_table(pa.Table.from_pylist(ROWS), table.root / "rows.parquet")
    pyarrow.csv.write_csv(pa.Table.from_pylist(ROWS), table.root / "rows.csv")
    report = table.amend(manifest=f"rows.{ending}", **settings).upload()
    before, after = builds
    assert len(before) >= 5
    assert len(before) + len(after) == report.shards.built == report.shards.total
    assert not shard_files(table)
    assert table.is_as_from_scratch()


def test_a_table_in_memory_is_built_early_too(table, builds):
    report = shardship.upload(pa.Table.from_pylist(ROWS), shard_size="2kB", **table.places)
    assert len(builds[0]) >= 5
    assert sum(map(len, builds)) == report.shards.total
    assert table.rows() == ROWS


@pytest.mark.parametrize("last", [{"size": 0.5}, {"extra": "late"}, {"size": 2**63}], ids=str)
def test_shards_built_for_the_wrong_types_are_not_published(table, builds, last):
    rows = [*ROWS[:-1], ROWS[-1] | last]
    table.write_rows(rows)
    report = table.upload()
    before, after = builds
    assert before
    assert len(after) == report.shards.total
    assert table.rows() == [dict.fromkeys(last) | row for row in rows]
    assert not shard_files(table)


def test_early_builds_stop_at_rows_that_resolve_has_yet_to_convert(table, builds):
    rows = pa.Table.from_pylist(ROWS)
    pq.write_table(rows[:300], table.root / "a.parquet")
    narrow = rows.schema.set(2, pa.field("size", pa.int16()))
    pq.write_table(rows[300:].cast(narrow), table.root / "b.parquet")
    report = table.amend(manifest=["a.parquet", "b.parquet"]).upload()
    assert 0 < sum(sum(plan.groups) for plan in builds[0]) <= 300
    assert sum(map(len, builds)) == report.shards.total
    assert table.rows() == ROWS


def test_a_problem_in_the_last_row_leaves_no_shard(table, builds):
    table.write_rows([*ROWS, ROWS[0] | {"id": ""}])
    with pytest.raises(DataError, match="1 problem"):
        table.upload()
    assert builds[0]
    assert not shard_files(table)
    assert not table.published()


def test_a_repeated_key_leaves_no_shard_and_may_be_skipped(table, builds):
    table.write_rows([*ROWS, ROWS[3]])
    with pytest.raises(DataError, match="1 problem"):
        table.upload()
    assert builds[0]
    assert not shard_files(table)
    assert not table.published()
    shutil.rmtree(table.work)
    table.upload(on_error="skip")
    assert table.rows() == ROWS


def test_identical_shards_are_built_once(table, builds):
    table.write_rows(ROWS[:1] * 600)
    table.amend(key=[]).upload()
    assert builds[0]
    assert set(Counter(plan.id for route in builds for plan in route).values()) == {1}
    assert table.rows() == ROWS[:1] * 600


def test_early_shards_stay_inside_the_limit_on_disk(table, builds):
    table.upload(max_disk="20kB")
    assert 0 < sum(plan.most_bytes for plan in builds[0]) <= 20_000


@pytest.mark.parametrize("options", [{"workers": 1}, {"until": "resolve"}, {"dry_run": True}])
def test_nothing_is_built_early_without_a_spare_core_or_a_release(table, builds, options):
    table.upload(**options)
    assert not builds[0]


def test_nothing_is_built_early_for_a_change(table, builds, monkeypatch):
    monkeypatch.setattr("shardship.runner.row_stages._HEAD_START_SECONDS", 0)
    table.upload(workers=1)
    table.write_rows(ROWS[:-1])
    assert table.upload(allow_removals=True).shards.built == 1
    shutil.rmtree(table.work)
    table.amend(shard_size="4kB").upload()  # so large that the first batch completes no shard
    assert not builds[0]


def test_shards_built_before_the_target_is_read_do_not_count(table, builds, monkeypatch):
    monkeypatch.setattr("shardship.runner.row_stages._HEAD_START_SECONDS", 600)
    table.upload(workers=1)
    shutil.rmtree(table.work)
    report = table.upload()
    assert builds[0]
    assert (report.changed, report.shards.built) == (False, 0)
    assert not shard_files(table)


def test_a_failed_early_build_is_reported_and_the_run_resumes(table, builds, monkeypatch):
    def write_group(self, columns):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full_disk:
        full_disk.setattr(parquet.ShardWriter, "write_group", write_group)
        with pytest.raises(TransientError, match="no room left"):
            table.upload()
    assert builds[0]
    assert not shard_files(table)
    table.upload()
    assert table.rows() == ROWS


def test_a_build_under_way_has_ended_before_resolve_starts_again(table, monkeypatch):
    """The second pass writes another checkpoint in the place of the one that the build reads."""
    is_discarded, events = threading.Event(), []
    build_shard, discard, start = early.build_shard, early.EarlyShard.discard, passes._Pass.__init__

    def slow_build(*arguments):
        is_discarded.wait(20)
        try:
            return build_shard(*arguments)
        finally:
            events.append("build ended")

    def noted_discard(self):
        threading.Timer(0.2, is_discarded.set).start()
        discard(self)

    def noted_start(*arguments):
        events.append("pass")
        start(*arguments)

    monkeypatch.setattr(early, "build_shard", slow_build)
    monkeypatch.setattr(early.EarlyShard, "discard", noted_discard)
    monkeypatch.setattr(passes._Pass, "__init__", noted_start)
    table.write_rows([*ROWS, ROWS[3]])
    table.upload(on_error="skip")
    assert events == ["pass", "build ended", "pass"]
    assert table.rows() == ROWS
