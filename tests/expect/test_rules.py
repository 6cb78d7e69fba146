"""Each rule of `expect`, on rows that keep it and rows that break it."""

import datetime
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardship import ConfigError, DataError
from tests.cli.test_cli import imported
from tests.support.media import picture
from tests.support.project import settle


def row(n, **changes):
    usual = {"id": n, "text": f"text {n}", "lang": "en", "score": 0.1, "meta": {"tags": [f"t{n}"]}}
    return usual | changes


RULES = {
    "not_null": ({"not_null": ["text"]}, {"text": None}),
    "not_null, blank": ({"not_null": ["text"]}, {"text": ""}),
    "not_null, nested": ({"not_null": ["meta.tags[]"]}, {"meta": {"tags": ["a", None]}}),
    "not_null, null parent": ({"not_null": ["meta.tags"]}, {"meta": None}),
    "unique": ({"unique": ["text"]}, {"text": "text 0"}),
    "unique, nested": ({"unique": ["meta.tags[]"]}, {"meta": {"tags": ["x", "t0"]}}),
    "values": ({"values": {"lang": ["en", "no"]}}, {"lang": "de"}),
    "range": ({"range": {"score": [0.1, 1]}}, {"score": 1.5}),
    "range, open": ({"range": {"score": [0, None]}}, {"score": -0.5}),
    "forbid": ({"forbid": {"text": ["^x", "hf_[a-z]{4}"]}}, {"text": "see hf_abcd"}),
    "forbid, nested": ({"forbid": {"meta": "hf_"}}, {"meta": {"tags": ["a", "hf_"]}}),
    "disjoint": ({"disjoint": ["text"]}, {"text": "text 0"}),
}


def broken(run):
    with pytest.raises(DataError) as caught:
        run()
    return caught.value.report


def places(report):
    return [f"{each.manifest}:{each.line}" for each in report.problems]


@pytest.fixture
def splits(project):
    project.write_rows([row(0), row(1)], "train.jsonl")
    project.write_rows([row(2), row(3)], "test.jsonl")
    return project.configure(key="id", manifest={"train": "train.jsonl", "test": "test.jsonl"})


@pytest.mark.parametrize("case", RULES)
def test_a_rule_lets_good_rows_through_and_stops_a_bad_one(splits, case):
    expect, damage = RULES[case]
    [result] = splits.amend(expect=expect).upload().expectations
    assert (result.rule, result.broken) == (next(iter(expect)), 0)
    before = splits.published()
    splits.write_rows([row(2), row(3, **damage)], "test.jsonl")
    report = broken(lambda: splits.upload(on_error="skip"))
    assert (report.expectations[0].broken, places(report)) == (1, ["test.jsonl:2"])
    assert (splits.published(), report.shards.built) == (before, 0)


def test_one_run_counts_every_broken_rule_and_a_diff_still_has_its_page(splits):
    splits.upload()
    splits.write_rows(
        [row(n, text="same", lang="de", more=1) for n in range(1, 1201)], "train.jsonl"
    )
    expect = {"unique": "text", "values": {"lang": ["en"]}, "not_null": "id", "schema": "frozen"}
    splits.amend(expect=expect | {"max_removed": 0})
    result = splits.cli("diff", "--html", page := splits.folder / "diff.html", "--json")
    counts = {each["rule"]: each["broken"] for each in json.loads(result.stdout)["expectations"]}
    assert counts == {"unique": 1199, "values": 1200, "not_null": 0, "schema": 1, "max_removed": 1}
    assert "train.jsonl:2: text: 'same' is also at train.jsonl:1" in result.stderr
    assert result.returncode == 2
    assert "values on lang: broken 1,200 times" in result.stderr
    assert "broken 1,199 times" in page.read_text()


def test_a_split_that_the_config_does_not_name_is_judged_too(splits):
    splits.upload()
    splits.write_rows([row(2, text="text 1"), row(3, text="text 1")], "test.jsonl")
    splits.amend(manifest={"test": "test.jsonl"}, expect={"disjoint": "text"})
    [problem] = broken(splits.upload).problems
    assert re.search(r"also in train at default/train-.*parquet:2", problem.message)
    assert splits.upload(prune=True).changed


def test_files_are_compared_by_content_and_read_once_more_only_if_changed(project, opened):
    rows = project.gallery(8, split={"column": "fold"}, expect={"disjoint": "image"})
    project.write_rows(each | {"fold": "test" if each is rows[7] else "train"} for each in rows)
    project.write("img/1.png", picture(0))  # a repeat inside a split is allowed
    settle()
    project.upload()
    project.write("img/7.png", picture(2))
    settle()
    opened.clear()
    [problem] = broken(project.upload).problems
    assert problem.line == 8
    assert "rows.jsonl:3" in problem.message
    assert {*opened} == {"img/7.png"}


def test_a_file_that_is_emptied_or_skipped_is_judged_as_it_will_be(project):
    project.gallery(4, expect={"not_null": "image"})
    project.write("img/1.png", picture(1)[:100])
    settle()  # so that the first verdict is kept, and could be taken for the second
    assert broken(lambda: project.upload(on_error="empty")).expectations[0].broken == 1
    assert project.upload(on_error="skip").rows.total == 3


@pytest.mark.parametrize(
    ("limit", "key", "kept"), [("10%", "id", 18), (3, "id", 17), (0, None, 20)]
)
def test_max_removed(project, limit, key, kept):
    project.write_rows(map(row, range(20)))
    project.amend(key=key, expect={"max_removed": limit}).upload()
    project.options["allow_removals"] = True  # which lifts the guard, and not the rule
    project.write_rows(row(n, lang="fr") for n in range(kept - 1))
    [problem] = broken(project.upload).problems
    assert f"{21 - kept} of the 20 rows of train" in problem.message
    assert len(project.rows()) == 20
    project.write_rows(row(n, lang="fr") for n in range(kept))
    assert project.upload().rows.total == kept


def test_a_frozen_schema_refuses_a_wider_type(project):
    project.write_rows([{"n": 1}])
    project.amend(expect={"schema": "frozen"}).upload()
    project.write_rows([{"n": 1}, {"n": 2}])
    project.upload()
    project.write_rows([{"n": 1}, {"n": 2.5}])
    assert "~ column n (int64 → float64)" in broken(project.upload).problems[0].message


@pytest.mark.parametrize(
    ("values", "rule", "count"),
    [
        (pa.array([0.1, 0.2, float("nan"), None], pa.float32()), {"range": {"v": [0, 0.1]}}, 2),
        (pa.array([0.1, 0.2], pa.float16()), {"values": {"v": [0.1]}}, 1),
        (pa.array([2**53, 2**53 + 1, None]), {"range": {"v": [0.5, 2**53]}}, 1),
        (pa.array([0, 255], pa.uint8()), {"range": {"v": [-1, 1e30]}}, 0),
        (pa.array([1.5, 1e21]), {"range": {"v": [0, 10**20]}}, 1),
        (pa.array([[1, 2], [3]]), {"values": {"v": [1, 2]}}, 1),
        (pa.array([datetime.date(1999, 1, 1)]), {"range": {"v": ["2000-01-01", None]}}, 1),
        (pa.array([0], pa.timestamp("us", "UTC")), {"range": {"v": [None, "1970-01-01"]}}, 0),
        (pa.array(["1", "2", None]), {"values": {"v": [1]}}, 1),
        (pa.array(["", "", None, None]), {"unique": ["v"]}, 0),
        (pa.array(["a" * 100_000 + "!"]), {"forbid": {"v": "^(a+)+$"}}, 0),
    ],
)
def test_a_value_is_compared_in_its_own_type(project, values, rule, count):
    pq.write_table(pa.table({"v": values}), project.root / "rows.parquet")
    project.configure(manifest="rows.parquet", expect=rule)
    report = broken(project.diff) if count else project.diff()
    assert report.expectations[0].broken == count


def test_a_class_goes_by_its_name(project):
    project.write_rows({"label": name} for name in ("cat", "dog", "fox"))
    project.amend(columns={"label": "class_label"}, expect={"values": {"label": ["cat", "fox"]}})
    [problem] = broken(project.diff).problems
    assert (problem.line, problem.message) == (2, "'dog' is not among `expect.values`.")


@pytest.mark.parametrize(
    ("expect", "complaint"),
    [
        ({"notnull": ["text"]}, "Did you mean 'not_null'"),
        ({"unique": ["meta.tag"]}, "Did you mean 'meta.tags'"),
        ({"range": {"text": [0, 1]}}, "is for numbers or dates"),
        ({"range": {"id": ["a", 1]}}, "'a' is not one"),
        ({"range": {"id": [2, 1]}}, "least value first"),
        ({"forbid": {"text": r"(a)\1"}}, "no backreferences"),
        ({"forbid": {"id": "1"}}, "is for text"),
        ({"values": {"id": ["one"]}}, "not a value of the type int64"),
        ({"max_removed": 0.05}, "Write 100 or 5%"),
    ],
)
def test_a_wrong_rule_is_a_config_error_with_its_line(splits, expect, complaint):
    with pytest.raises(ConfigError, match=rf"shardship.yaml:\d+: expect\..*{complaint}"):
        splits.amend(expect=expect).upload()
    assert not splits.published()


def test_an_unchanged_run_with_rules_imports_nothing_heavy(splits):
    expect = {"unique": "text", "forbid": {"text": "hf_"}, "schema": "frozen", "max_removed": 0}
    settle()
    splits.amend(expect=expect).upload()
    assert not imported(*splits.command("upload")[1:]) & {"pyarrow", "numpy"}


def test_the_problems_file_has_every_place_of_a_broken_rule(project):
    project.write_rows({"text": f"t{n % 6}", "part": ["train", "test"][n // 6]} for n in range(12))
    with pytest.raises(DataError) as raised:
        project.amend(split={"column": "part"}, expect={"disjoint": "text"}).upload()
    report = raised.value.report
    lines = [
        json.loads(line)["line"] for line in Path(report.problems_file).read_text().splitlines()
    ]
    assert (sorted(lines), len(report.problems)) == (list(range(7, 13)), 3)
