"""The Makefile and the release workflow, run as they stand in a copy of the checkout."""

import os
import shutil
import sys

import pytest

from tests.support import layout2_tree
from tests.support.project import CHECKOUT, run, utc_date
from tests.support.systems import needs
from tests.support.workflows import run_job

pytestmark = needs("posix")


@pytest.fixture
def clone(tmp_path):
    """Its .venv is the one that runs the tests, so nothing is installed."""
    clone = tmp_path / "clone"
    for folder in ("configs", "tests/support"):
        shutil.copytree(CHECKOUT / folder, clone / folder)
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy2(CHECKOUT / name, clone)
    (clone / ".venv/bin").mkdir(parents=True)
    for name, arguments in (("python", ""), ("shardship", "-m shardship")):
        (script := clone / ".venv/bin" / name).write_text(
            f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"'
        )
        script.chmod(0o755)
    (clone / ".venv/installed").touch()
    return clone


def make(clone, *arguments):
    return run(["make", *arguments], cwd=clone)


def bundle(folder):
    run(
        [sys.executable, layout2_tree.__file__, folder, "--samples", "4", "--scale", "0.2"],
        check=True,
    )
    return folder


def test_with_no_data_it_publishes_a_sample_and_says_so(clone, on_lfs, hub):
    result = make(clone, "upload", "DATASET=layout-2")
    assert result.returncode == 0, result.stderr
    assert "synthetic sample" in result.stderr
    assert "REPO=org/name" in result.stderr
    assert (clone / "out/layout-2-sample/README.md").exists()
    assert "No changes" in make(clone, "diff", "DATASET=layout-2").stdout
    assert "is whole" in make(clone, "verify", "DATASET=layout-2").stdout
    for target in ("upload", "release"):
        assert make(clone, target, "DATASET=layout-2", f"REPO={on_lfs.repo}").returncode == 2
    assert not hub.log


def test_a_bundle_is_published_instead(clone, on_lfs):
    elsewhere = bundle(clone / "it's $(here); too")
    result = make(clone, "upload", "DATASET=layout-2", f"ROOT={elsewhere}", f"REPO={on_lfs.repo}")
    assert result.returncode == 0, result.stderr
    assert len(on_lfs.rows()) == 4
    bundle(clone / "data/gdb-dataset")
    assert make(clone, "upload", "DATASET=layout-2").returncode == 0
    assert os.listdir(clone / "out") == ["layout-2"]


def test_a_missing_setting_fails_loudly(clone):
    assert "Set DATASET to one of: gdb layout-2" in make(clone, "upload").stderr
    assert "needs REPO" in make(clone, "release", "DATASET=layout-2", "ROOT=x").stderr
    assert "needs ROOT" in make(clone, "release", "DATASET=layout-2", "REPO=a/b").stderr


def test_the_workflow_makes_one_release_and_then_none(clone, on_hub, hub):
    workflow = CHECKOUT / ".github/workflows/release.yml"
    context = {
        "vars.SHARDSHIP_ROOT": "fetched",
        "vars.SHARDSHIP_FETCH": f"rm -rf fetched && cp -r {bundle(on_hub.root)} fetched",
        "secrets.HF_TOKEN": os.environ["HF_TOKEN"],
    }
    result, _ = run_job(workflow, "release", clone, context)
    assert result.returncode == 2
    assert "SHARDSHIP_REPO" in result.stdout
    context["vars.SHARDSHIP_REPO"] = on_hub.repo
    dates = [utc_date()]  # midnight may pass
    for expected in ("    layout-2/train: 4 rows: 4 added", "### No changes"):
        result, summary = run_job(workflow, "release", clone, context)
        assert result.returncode == 0, result.stderr
        assert expected in summary
        dates.append(utc_date())
        tags = [f"refs/tags/release-{date}-{on_hub.head()[:7]}" for date in dates[:2]]
        [main, tag] = on_hub.refs()
        assert main == "refs/heads/main"
        assert tag in tags
        assert hub.stats["commits"] == 1
