"""One writer, as a job uses it."""

import dataclasses
import datetime
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import shardship
from shardship import ConfigError, DataError, TransientError
from tests.support.media import picture
from tests.writer.conftest import abandon, notes, open_writer, wait_until


def status(project):
    return shardship.status(**project.places)


def test_rows_are_published_at_each_flush_and_at_the_end(anywhere):
    with open_writer(anywhere, key="id") as out:
        out.write(notes(0, 3))
        report = out.flush()
        assert (report.changed, report.rows.added) == (True, 3)
        assert not out.flush().changed
        out.write(notes(3, 4)[0])
        assert 2 in out
        assert 3 in out
        assert 4 not in out
        assert status(anywhere)["unpublished"] == 1
    assert anywhere.rows() == notes(0, 4)
    assert status(anywhere)["journals"] == []
    with pytest.raises(ConfigError, match="closed"):
        out.write(notes(4, 5))


@pytest.mark.parametrize("options", [{"every": "0.05s"}, {"shard_size": 100}])
def test_rows_are_published_in_the_background(project, options):
    with open_writer(project, **options) as out:
        out.write({"text": "x" * 100})
        wait_until(lambda: not status(project)["unpublished"])
        assert project.rows() == [{"text": "x" * 100}]


def test_equal_keyless_flushes_all_land(project):
    with open_writer(project) as out:
        for _ in range(3):
            out.write({"answer": "yes"})
            out.flush()
    assert project.rows() == [{"answer": "yes"}] * 3


def test_an_exception_publishes_the_rows_before_it(project):
    with pytest.raises(ZeroDivisionError), open_writer(project) as out:
        out.write(notes(0, 2))
        out.write({"id": 1 / 0})
    assert project.rows() == notes(0, 2)


def test_threads_share_a_writer(project):
    def work(thread):
        for n in range(300):
            out.write({"thread": thread, "n": n})
        out.flush()

    with open_writer(project, key=["thread", "n"]) as out, ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
        assert (2, 299) in out and (2, 300) not in out
    rows = project.rows()
    for thread in range(3):
        assert [row["n"] for row in rows if row["thread"] == thread] == list(range(300))


def test_objects_frames_and_tables_keep_their_types(project):
    @dataclasses.dataclass
    class Sample:
        id: int
        day: datetime.date

    day, label = datetime.date(2026, 1, 2), datasets.ClassLabel(names=["no", "yes"])
    typed = datasets.Dataset.from_dict({"id": [4], "ok": [1]}).cast_column("ok", label)
    with open_writer(project, key="id") as out:
        out.write(Sample(1, day))
        out.flush()
        out.write(pd.DataFrame({"id": [2], "score": np.float32([0.1])}))
        out.write(pa.table({"id": [3], "small": pa.array([[7]], pa.list_(pa.int8()))}))
        out.write(typed)
    loaded = project.load(split="train")
    assert {name: loaded.features[name] for name in ("day", "score", "small", "ok")} == {
        "day": datasets.Value("date32"),
        "score": datasets.Value("float32"),
        "small": datasets.List(datasets.Value("int8")),
        "ok": label,
    }
    cells = loaded[0]["day"], loaded[1]["score"], loaded[2]["small"], loaded[3]["ok"]
    assert cells == (day, np.float32(0.1), [7], 1)


def test_a_file_is_read_by_its_write(project):
    with open_writer(project, assets={"scan": "image"}) as out:
        for number in range(2):
            file = project.write("page.png", picture(number))
            out.write({"scan": file, "made": Image.new("L", (number + 1, 1))})
            file.unlink()
        for cell, complaint in [(file, "no file at"), (picture(0)[:-20], "cut short"), (7, "path")]:
            with pytest.raises(DataError, match=f"scan: .*{complaint}"):
                out.write({"scan": cell})
    assert [row["scan"] for row in project.rows()] == [
        {"bytes": picture(number), "path": "page.png"} for number in range(2)
    ]
    assert [row["made"].size for row in project.load(split="train")] == [(1, 1), (2, 1)]


def test_a_bad_row_raises_at_its_write_and_costs_no_other(project):
    first = {"id": 0, "note": "a", "score": 1, "tags": [{"name": "x"}]}
    shardship.upload([first], key="id", **project.places)
    nested = []
    nested.append(nested)
    refused = [
        ({"note": "b"}, "id: the row lacks this column"),
        ({"id": None}, "id: the key is empty"),
        (first | {"note": "b"}, "'0' is published already"),
        ({"id": 1, "note": "c"}, "'1' is written already"),
        ({"id": 2, "notes": "b"}, "notes: .* Did you mean 'note'"),
        ({"id": 2, "note": ["b"]}, "note: .* does not fit"),
        ({"id": 2, "score": "high"}, "score: 'high' does not fit"),
        ({"id": 2, "tags": [{"name": "y"}, {"name": True}]}, r"tags\[\].name: True does not fit"),
        ({"id": 2, "note": object()}, "a value of type object"),
        ({"id": 2, "note": "\ud800"}, "not valid Unicode"),
        ({"id": 2, "tags": nested}, "nested too deeply"),
        ({"id": 2, "day": "soon"}, "day: 'soon' is not a date"),
        ("a row", "found 'a row'"),
        (None, "found None"),
    ]
    with open_writer(project, columns={"day": "date"}) as out:
        out.write({"id": 1, "note": "b", "score": 0.5})
        for row, complaint in refused:
            with pytest.raises(DataError, match=complaint):
                out.write(row)
        out.write([first, {"note": "b", "score": 0.5, "id": 1}])  # the same rows again
        with pytest.raises(DataError, match=r"1 row of 3 not written.*\n<rows>:2: note"):
            out.write([{"id": 2}, {"id": 3, "note": 3}, {"id": 4}])
        assert out.flush().problems == []
    assert [(row["id"], row["score"]) for row in project.rows()] == [
        (0, 1),
        (1, 0.5),
        (2, None),
        (4, None),
    ]


def test_rules_and_secrets_are_judged_at_the_write(project):
    token = "hf_" + "aB3" * 11 + "c"
    rules = {"not_null": "note", "range": {"scores": [0, 1]}, "forbid": {"note": "@"}}
    refused = [
        ({"scores": [0.5]}, "note: the value is missing"),
        ({"note": "a", "scores": [0.5, 1.5]}, r"scores\[\]: 1.5 is outside"),
        ({"note": "me@example.org"}, "note: the value matches"),
        ({"note": f"use {token}"}, "note: this holds a Hugging Face token"),
        ({"note": "a", "__filename": "b"}, "Arrow cannot use the name"),
    ]
    with open_writer(project, expect=rules, drop="auth", columns={"error": "string"}) as out:
        for row, complaint in refused:
            with pytest.raises(DataError, match=complaint) as caught:
                out.write(row)
            assert token not in str(caught.value) and "@" not in str(caught.value)
        out.write({"note": "a", "scores": [1.0], "auth": token})
    assert project.rows() == [{"note": "a", "scores": [1.0], "error": None}]


def test_a_position_is_asked_about_at_the_write(project):
    exif = Image.Exif()
    exif[0x8825] = {1: "N", 2: (48.0, 51.0, 30.0), 3: "E", 4: (2.0, 17.0, 40.0)}
    Image.new("RGB", (8, 8)).save(photo := project.root / "home.jpg", exif=exif)
    with open_writer(project, assets={"photo": "image"}) as out, pytest.raises(DataError) as caught:
        out.write({"photo": photo})
    assert [each.kind for each in caught.value.report.questions] == ["location"]
    with open_writer(project, assets={"photo": {"type": "image", "location": "remove"}}) as out:
        out.write({"photo": photo})
    assert 2 not in project.load(split="train")[0]["photo"].getexif().get_ifd(0x8825)


def test_a_rivals_key_is_set_aside_and_can_be_upserted(project, caplog):
    rows = [{"id": n, "image": {"bytes": picture(n), "path": f"{n}.png"}} for n in range(3)]
    settings = {"key": "id", "assets": {"image": "image"}}
    with open_writer(project, **settings) as out:
        out.write(rows)
        rival = rows[1] | {"image": rows[0]["image"]}
        shardship.upload([rival], **settings, **project.places)
        report = out.flush()
    assert (report.rows.added, report.rows.skipped) == (2, 1)
    assert project.rows() == [rival, rows[0], rows[2]]
    [problem], [file] = report.problems, status(project)["set_aside"]
    assert (problem.kind, problem.manifest, problem.line) == ("key_taken", file["path"], 1)
    assert file["path"] in caplog.text
    reason = json.loads(Path(file["path"]).with_name("reasons.jsonl").read_text())
    assert reason["row"] == 2 and "published already" in reason["reason"]
    shardship.upload(file["path"], mode="upsert", **project.places)
    assert project.rows()[0]["image"]["bytes"] == picture(1)


def test_a_rivals_type_sets_aside_all_rows_that_conflict_in_one_go(project, caplog):
    with open_writer(project) as out:
        out.write([{"id": n, "note": "text" if n % 3 else None} for n in range(9)])
        shardship.upload([{"id": -1, "note": [1]}], **project.places)
        assert [each.line for each in out.flush().problems] == [1, 2, 3, 4, 5, 6]
    assert [row["id"] for row in project.rows()] == [-1, 0, 3, 6]
    assert len(caplog.records) == 1


def test_a_refusal_that_names_no_row_blocks_no_later_flush(project):
    shardship.upload([{"n": 2**60}], **project.places)
    with open_writer(project) as out:
        out.write({"n": 0.5})  # a float column could not hold the published number
        assert out.flush().rows.skipped == 1
        out.write({"n": 1})
    assert project.rows() == [{"n": 2**60}, {"n": 1}]


def test_a_time_that_would_be_misread_is_refused(project):
    with open_writer(project) as out:
        out.write({"at": datetime.datetime(2026, 1, 2)})
        out.write(pa.table({"took": pa.array([2], pa.duration("s"))}))
        with pytest.raises(DataError, match="at: 'soon' is not a time"):
            out.write({"at": "soon"})
        with pytest.raises(DataError, match=r"took: this is duration\[ms\]"):
            out.write(pa.table({"took": pa.array([2000], pa.duration("ms"))}))
    assert [row["took"] for row in project.rows()] == [None, datetime.timedelta(seconds=2)]


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"token": "hf_readonly"}, shardship.TargetError, "Cannot write"),
        ({"expect": {"forbid": {"note": "("}}}, ConfigError, "regular expression"),
        ({"card": {"license": "no such licence"}}, ConfigError, "card"),
        ({"key": "di"}, ConfigError, "no column 'di'"),
        ({"every": "often"}, ConfigError, "not a duration"),
        ({"mode": "upsert"}, ConfigError, "only appends"),
        ({"shard_sise": 1}, TypeError, "shard_size"),
    ],
)
def test_settings_are_checked_on_opening(on_lfs, options, error, complaint):
    shardship.upload(notes(0, 1), **on_lfs.places)
    with pytest.raises(error, match=complaint):
        open_writer(on_lfs, **options)
    assert status(on_lfs)["journals"] == []


def test_an_outage_blocks_no_write_until_the_disk_is_full(on_lfs, hub):
    rows = [{"id": n, "note": "x" * 1000} for n in range(12)]
    with open_writer(on_lfs, every="0.05s", retry_for=0, max_disk="10kB") as out:
        outage = hub.fail(".*", ".*", "drop", times=10**6)
        out.write(rows[:5])
        with pytest.raises(TransientError):
            out.flush()
        out.write(rows[5:10])
        (blocked := threading.Thread(target=out.write, args=[rows[10:]])).start()
        blocked.join(0.3)
        assert blocked.is_alive() and status(on_lfs)["unpublished"] == 10
        outage.times = 0
        blocked.join(60)
    assert on_lfs.rows() == rows


def test_a_failed_last_flush_keeps_the_rows_and_the_jobs_own_exception(on_lfs, hub):
    with pytest.raises(KeyError) as caught, open_writer(on_lfs, retry_for=0) as out:
        out.write(notes(0, 2))
        outage = hub.fail(".*", ".*", "drop", times=10**6)
        raise KeyError
    assert "shardship flush" in caught.value.__notes__[0]
    outage.times = 0
    assert shardship.flush(**on_lfs.places).rows.added == 2
    assert on_lfs.rows() == notes(0, 2)


def test_a_restarted_job_knows_and_publishes_the_dead_writers_rows(project):
    out = open_writer(project, key="id")
    out.write(notes(0, 2))
    out.flush()
    out.write(notes(2, 4))
    with open_writer(project) as beside:
        assert [n in beside for n in range(5)] == [True] * 4 + [False]
    assert status(project)["journals"][0]["running"]
    abandon(out)
    with open_writer(project, key="id") as out:
        out.write([row for row in notes(0, 6) if row["id"] not in out])
    assert project.rows() == notes(0, 6)


def test_status_clean_and_flush_without_the_job(project):
    out = open_writer(project, subset="en", split="test", drop="note")
    out.write(notes(0, 3))
    with pytest.raises(TransientError, match="still using"):
        shardship.clean(discard=True, **project.places)
    abandon(out)
    assert "left 3 unpublished rows" in project.cli("status").stdout
    assert shardship.clean(**project.places)["unpublished"] == 3
    assert "Published 3 rows" in project.cli("flush").stdout
    assert project.rows("en", "test") == [{"id": n} for n in range(3)]
    out = open_writer(project, subset="fr")
    out.write(notes(0, 1))
    abandon(out)
    assert shardship.clean(discard=True, **project.places)["unpublished"] == 0
    assert not shardship.flush(**project.places).changed


def test_discarding_keeps_the_rows_that_were_set_aside_for_another_target(project):
    targets = [project.places, project.places | {"out": project.folder / "other"}]
    for places in targets:
        with open_writer(project, key="id", **places) as out:
            out.write(notes(0, 1))
            shardship.upload([{"id": 0, "note": "a rival's"}], key="id", **places)
    _, second = status(project)["set_aside"]
    assert shardship.clean(discard=True, **targets[0])["set_aside"] == [second]
    assert shardship.clean(discard=True, **targets[1])["set_aside"] == []


def test_a_refused_journal_holds_up_no_other(project):
    out = open_writer(project, key="note")
    out.write(notes(0, 1))
    shardship.upload(notes(1, 2), key="id", **project.places)
    abandon(out)
    with pytest.raises(ConfigError, match="published with the key id"), open_writer(project) as out:
        out.write(notes(2, 3))
    assert project.rows() == notes(1, 3)
    open_writer(project, key="id").close()  # a restarted job's settings correct the journal's
    assert project.rows() == notes(1, 3) + notes(0, 1)


def test_background_flushes_wait_while_the_repo_is_busy(on_lfs, hub, monkeypatch):
    monkeypatch.setattr("shardship.commands.writer._QUOTA_COMMITS", 2)
    shardship.upload(notes(0, 1), **on_lfs.places)
    with open_writer(on_lfs, every="0.01s") as out:
        hub.log.clear()
        out.write(notes(1, 2))
        wait_until(lambda: hub.log)
        threading.Event().wait(0.3)
        assert len(hub.log) == 1 and "/commits/" in str(hub.log[0])
    assert on_lfs.rows() == notes(0, 2)


def test_a_flush_reads_no_fingerprints_that_an_earlier_one_read(on_lfs, hub):
    with open_writer(on_lfs, key="id") as out:
        for number in range(5):
            out.write(notes(number, number + 1))
            out.flush()
    packs = [each.path.rpartition("/")[2] for each in hub.log if each.path.endswith(".bin")]
    assert len(packs) == len(set(packs)) >= 4
