"""Appends with no key, appends that race, and appends that share a machine."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import shardship
from shardship import DataError


def append(project, name, numbers, **options):
    file = project.write(name, "n,text\n" + "".join(f"{n},t{n}\n" for n in numbers))
    options = {"mode": "append", "columns": {"n": "int64"}, "key": []} | options
    return shardship.upload(file, **project.places | options)


def numbers(project):
    return [row["n"] for row in project.rows()]


@pytest.mark.parametrize(
    ("name", "again"),
    [("tue.csv", [1, 2, 3]), ("tue/mon.csv", [3, 1, 2]), ("all.csv", [1, 2, 3, 4])],
)
@pytest.mark.parametrize("answer", [{"batch_id": "tue"}, {"accept": "repeated_rows"}])
def test_another_file_that_repeats_a_batch_is_a_question(project, name, again, answer):
    append(project, "mon.csv", [1, 2, 3])
    with pytest.raises(DataError) as caught:
        append(project, name, again)
    [asked] = caught.value.report.questions
    assert asked.kind == "repeated_rows" and "--batch-id" in asked.message
    assert append(project, name, again, **answer).changed
    assert not append(project, name, again, **answer).changed
    assert numbers(project) == [1, 2, 3, *again]


def test_a_file_that_grew_adds_only_its_new_rows(project):
    for stop in (2, 2, 5, 6):
        append(project, "log.csv", range(stop))
    assert numbers(project) == list(range(6))


def test_a_mended_row_does_not_double_the_others(project):
    append(project, "mon.csv", [1, "two", 3, 3], on_error="skip")
    with pytest.raises(DataError) as caught:
        append(project, "mon.csv", [1, 2, 3, 3])
    assert "only the rows that are new or mended" in caught.value.report.questions[0].message
    append(project, "mon.csv", [2])
    assert numbers(project) == [1, 3, 3, 2]


def test_a_file_that_has_new_rows_each_day_is_no_question(project):
    days = [[1, 1, 2], [2, 1, 2, 1], [3, 4], [4, 5]]
    for day in days:
        assert append(project, "today.csv", day).rows.added == len(day)


def test_a_list_that_grew_is_a_question(project):
    rows = [{"n": 1}, {"n": 2}]
    assert shardship.upload(rows, mode="append", **project.places).changed
    assert not shardship.upload(rows, mode="append", **project.places).changed
    with pytest.raises(DataError, match="1 question"):
        shardship.upload([*rows, {"n": 3}], mode="append", **project.places)


@pytest.mark.parametrize(
    ("options", "complaint", "made"),
    [
        ({"token": "hf_readonly"}, "read-only", 0),
        ({"card": {"license": "no such licence"}}, "card", 0),
        ({"key": "di"}, "no column 'di'", 1),
        ({"key": "di", "mode": "append"}, "no column 'di'", 1),
    ],
)
def test_a_generator_is_not_run_to_its_end_in_vain(on_lfs, options, complaint, made):
    def rows():
        for number in range(1000):
            started.append(number)
            yield {"id": number}

    started = []
    with pytest.raises(shardship.ShardshipError, match=complaint):
        shardship.upload(rows(), **options, **on_lfs.places)
    assert len(started) == made


def test_appends_that_share_a_work_folder_all_land_without_racing(on_lfs, hub):
    def rows(number):
        all_are_reading.wait(60)
        yield {"n": number}

    def run(number):
        shardship.upload(rows(number), mode="append", **on_lfs.places)

    all_are_reading = threading.Barrier(3)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(run, range(3)))
    assert [each.status for each in hub.log if "/commit/" in each.path] == [200] * 3
    assert sorted(numbers(on_lfs)) == [0, 1, 2]
    shardship.clean(**on_lfs.places)
    assert not on_lfs.work.exists()


def test_the_loser_of_a_race_keeps_its_shard_and_reads_only_what_changed(on_lfs, hub):
    def run(number, work):
        places = on_lfs.places | {"work": on_lfs.folder / work}
        shardship.upload([{"n": number}], mode="append", key="n", **places)

    def overtake(request):
        if "/commit/" in request.path:
            hub.on_request, first = None, len(hub.log)
            run(2, "rival")
            del hub.log[first:]

    run(1, "work")
    hub.log.clear()
    hub.on_request = overtake
    run(3, "work")
    log = list(hub.log)
    assert numbers(on_lfs) == [1, 2, 3]
    *_, shard = on_lfs.shards().values()
    assert [each.bytes_in for each in log if each.method == "PUT"].count(len(shard)) == 1
    assert sum("/tree/" in each.path for each in log) <= 3  # before, after the loss, and at the end
    packs = [each.path.rpartition("/")[2] for each in log if each.path.endswith(".bin")]
    assert len(packs) == len(set(packs)) > 0
