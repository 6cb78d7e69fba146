"""What format 1 stored must open in every later version. Never regenerate these fixtures."""

import shutil

import pytest

import shardship
from shardship.build import receipts
from shardship.commands.status import status
from shardship.config.options import make_request
from shardship.work import checkpoints
from tests.support.project import CHECKOUT

FROZEN = CHECKOUT / "tests" / "fixtures" / "format1"


@pytest.fixture
def frozen(project):
    """`out` holds a release. `work` is from a later run, stopped after building the next one."""
    shutil.copytree(FROZEN, project.folder, dirs_exist_ok=True)
    return project


def test_the_published_folder_verifies_diffs_and_pulls(frozen):
    assert frozen.verify(deep=True).problems == []
    assert shardship.pull(frozen.out, frozen.folder / "pulled").files.total == 6
    assert [(c.key, c.columns) for c in frozen.diff(fresh=True).changes] == [("k1", ["note"])]


def test_the_same_rows_are_not_published_again(frozen):
    manifest = frozen.root / "rows.jsonl"
    manifest.write_text(manifest.read_text().replace("edited", "n1"))
    shards, report = frozen.shards(), frozen.upload(fresh=True)
    assert (report.card, report.shards.built, frozen.shards()) == (["configs", "body"], 0, shards)
    assert not frozen.upload(fresh=True).changed


def test_the_work_folder_resumes(frozen, monkeypatch):
    monkeypatch.setattr(receipts, "writer_version", lambda: "27.0.0")  # which built its shard
    [subset] = status(make_request(frozen.config, **frozen.places))["subsets"]
    assert (subset["resolved"], subset["shards"]["built"]) == (6, 1)
    report = frozen.upload()
    assert (report.rows.changed, report.shards.built, report.shards.uploaded) == (1, 0, 1)
    assert frozen.rows()[1]["note"] == "edited"


def test_checkpoints_of_an_unknown_version_are_rebuilt(frozen, monkeypatch):
    monkeypatch.setattr(checkpoints, "FORMAT", 99)
    assert frozen.upload().shards.built == 1
    assert frozen.rows()[1]["note"] == "edited"
