"""Names sort in row order and survive an insert, and one glob finds a split."""

import shutil

import fsspec
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardship.dataset.patterns import Listing, patterns_for
from shardship.model import naming
from shardship.model.values import digest
from shardship.push.shard_names import name_shards
from tests.dataset.test_card import shard
from tests.dataset.test_format1 import FROZEN
from tests.support.oracle import metadata_of
from tests.support.systems import needs

quick = settings(max_examples=100, derandomize=True, database=None, deadline=None)


def ids(numbers):
    return [naming.content_id(digest(number)) for number in numbers]


def named(numbers, before=(), **options):
    return name_shards("data", "train", list(before), ids(numbers), **options)


@quick
@given(st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=12), max_size=8), st.booleans())
def test_names_sort_in_row_order_and_patterns_tell_old_from_new(releases, spread):
    before = []
    for numbers in releases:
        paths = named(numbers, before, spread=spread)
        assert paths == sorted(set(paths))
        assert [naming.parse_shard_path(path) for path in paths] == [
            ("data", "train", content) for content in ids(numbers)
        ]
        assert named(numbers, paths, spread=spread) == paths
        assert len(patterns_for("train", paths, Listing(paths))) == 1
        both = Listing(before + paths)
        assert [both.matching(patterns_for("train", p, both)) for p in (before, paths)] == [
            before,
            paths,
        ]
        before = paths


@pytest.mark.parametrize("at", [0, 1, 3])
def test_inserts_at_one_place_rename_nothing_until_the_decimals_run_out(at):
    numbers, renamings = [0, 1, 2], 0
    paths = named(numbers)
    for number in range(3, 100):
        numbers.insert(at, number)
        before, paths = paths, named(numbers, paths)
        renamings += not {*before} < {*paths}
        assert paths == sorted(paths)
    assert renamings <= 2


def test_ours_sort_before_between_and_after_another_tools():
    theirs = [f"data/train-0000{n}-of-00002.parquet" for n in range(2)]
    paths = named([7, 0, 8, 1, 9], theirs, foreign=dict(zip(theirs, ids([0, 1]), strict=True)))
    assert (paths[1::2], paths) == (theirs, sorted(paths))
    assert patterns_for("train", paths, Listing(paths)) == ["data/train-*.parquet"]


@pytest.mark.parametrize("every", [1, 2, 7, 100, 3000])
def test_a_pinned_split_needs_few_patterns_however_its_changes_fall(every):
    before = named(range(3000))
    paths = named([-n if n % every == 0 else n for n in range(1, 3001)][:-1], before)
    both = Listing(before + paths)
    sizes = [len("".join(patterns_for("train", each, both))) for each in (before, paths)]
    assert max(sizes) < (100 if every < 3 else 50_000)


def first_pattern_rows(project):
    """What the Hub's snippets read: the first pattern of the first split, and no other."""
    pattern = project.metadata()["configs"][0]["data_files"][0]["path"]
    pattern = str(project.out / (pattern if isinstance(pattern, str) else pattern[0]))
    files = fsspec.filesystem("file").glob(pattern)
    return len(pd.read_parquet(files)), pl.read_parquet(pattern).height


@needs("rust")
@pytest.mark.parametrize("count", [1, 5])
def test_pandas_and_polars_read_every_row_by_the_first_pattern(project, count):
    project.write_rows({"n": n} for n in range(count))
    project.amend(shard_size=1).upload()
    assert (len(project.shards()), first_pattern_rows(project)) == (count, (count, count))


def test_an_upload_gives_a_card_of_format_1_its_glob(project):
    shutil.copytree(FROZEN, project.folder, dirs_exist_ok=True)
    assert first_pattern_rows(project) == (2, 2)
    project.upload()
    assert first_pattern_rows(project) == (6, 6)


def test_300_shards_take_an_insert_in_one_commit_and_a_rewrite_under_small_cards(on_lfs, hub):
    def note_card(request):
        if "/commit/" in request.path:
            cards.append(metadata_of(on_lfs.published())["configs"])

    on_lfs.write_rows(rows := [{"n": n} for n in range(300)])
    on_lfs.amend(shard_size=1, key="n").upload()
    for path, data in on_lfs.shards().items():
        (on_lfs.out / path).parent.mkdir(parents=True, exist_ok=True)
        (on_lfs.out / path).write_bytes(data)
    assert first_pattern_rows(on_lfs) == (300, 300)
    before, cards, hub.on_applied = on_lfs.shards(), [], note_card
    on_lfs.write_rows([{"n": -1}, *rows])
    on_lfs.upload()
    assert (len(cards), list(on_lfs.shards().items())[1:]) == (1, list(before.items()))
    on_lfs.write_rows(rows[::-1])
    assert on_lfs.upload().shards.uploaded == 0
    assert len(cards) > 6
    assert max(len(str(card)) for card in cards) < 120
    assert (cards[-1], len(on_lfs.shards())) == (cards[0], 300)


def test_a_split_stays_in_the_folder_where_another_tool_put_it(project):
    card = "---\nconfigs:\n- config_name: default\n  data_files: v2/en/train-*\n---\n"
    project.tamper({"README.md": card, "v2/en/train-00000-of-00001.parquet": shard({"n": 1})})
    for rows in ([{"n": 1}, {"n": 2}], [{"n": 1}, {"n": 3}]):
        project.write_rows(rows)
        project.configure(manifest={"train": "rows.jsonl", "test": "rows.jsonl"}).upload()
        assert [path[:11] for path in project.shards()] == ["v2/en/test-", "v2/en/train"]
        assert project.rows() == rows


def test_a_run_with_no_change_is_linear_in_the_number_of_splits(project, monkeypatch):
    def starting_with(listing, prefix):
        looked_at.extend(found := real(listing, prefix))
        return found

    project.write_rows({"n": n, "part": f"s{n}"} for n in range(60))
    project.amend(split={"column": "part"}).upload()
    real, looked_at = Listing.starting_with, []
    monkeypatch.setattr(Listing, "starting_with", starting_with)
    assert not project.upload().changed
    assert 60 <= len(looked_at) < 60 * 12
