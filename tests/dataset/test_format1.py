"""What format 1 stored must open in every later version. Never regenerate these fixtures."""

import shutil

import pytest

import shardship
from shardship import status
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


def test_upgrading_rewrites_the_shards_once_and_changes_no_row(frozen):
    manifest = frozen.root / "rows.jsonl"
    manifest.write_text(manifest.read_text().replace("edited", "n1"))
    rows, diff = frozen.rows(), frozen.diff()
    [notice] = diff.notices
    assert diff.changes == []
    assert "older format" in notice.message
    report = frozen.upload()
    assert (report.rows.changed, report.rows.added, frozen.rows()) == (0, 0, rows)
    again = frozen.upload(fresh=True)
    assert (again.changed, again.notices) == (False, [])


def test_the_work_folder_opens_and_its_release_is_finished(frozen):
    [subset] = status(frozen.config, **frozen.places)["subsets"]
    assert subset["shards"] is None  # its shards would be in the older format, so none is reused
    assert frozen.upload().rows.changed == 1
    assert frozen.rows()[1]["note"] == "edited"
    assert not list(frozen.work.rglob("*.parquet"))


def test_checkpoints_of_an_unknown_version_are_rebuilt(frozen, monkeypatch):
    assert frozen.cli("upload", "--until", "build").returncode == 0
    monkeypatch.setattr(checkpoints, "code_digest", lambda: "other")
    report = frozen.upload()
    assert report.shards.built == report.shards.total
    assert frozen.rows()[1]["note"] == "edited"
