"""Datasets of many shapes, as release 64bd909 published them. Never regenerate these fixtures."""

import shutil

import pytest

import shardship
from tests.support.project import CHECKOUT

FROZEN = CHECKOUT / "tests" / "fixtures" / "format1-shapes"
EMBEDDED_FILES = {"nested": 2, "text-assets": 4}


@pytest.fixture(params=sorted(path.name for path in FROZEN.iterdir()))
def shape(request):
    return request.param


@pytest.fixture
def frozen(either, shape):
    for name in ("data", "shardship.yaml"):
        copy = shutil.copy if name.endswith(".yaml") else shutil.copytree
        shutil.rmtree(either.folder / name, ignore_errors=True)
        copy(FROZEN / shape / name, either.folder / name)
    out = FROZEN / shape / "out"
    files = [path for path in out.rglob("*") if path.is_file()]
    either.tamper({path.relative_to(out).as_posix(): path.read_bytes() for path in files})
    return either


def as_loaded(project):
    """The features and rows of every split of every subset."""
    names = [entry["config_name"] for entry in project.metadata()["configs"]]
    return {
        (name, split): (rows.features, project.rows(name, split))
        for name in names
        for split, rows in project.load(name).items()
    }


def test_it_verifies_and_pulls(frozen, shape):
    assert frozen.verify(deep=True).problems == []
    shardship.pull(frozen.source, pulled := frozen.folder / "pulled")
    pictures = list(pulled.rglob("*.png"))
    assert len(pictures) == EMBEDDED_FILES.get(shape, 0)
    for path in pictures:
        assert path.read_bytes() == (frozen.root / path.relative_to(pulled)).read_bytes()


def test_the_same_config_keeps_every_type_value_and_class_number(frozen):
    before, old_commit = as_loaded(frozen), frozen.repo and frozen.head()
    diff = frozen.diff()
    assert diff.changes == []
    assert not any(any(vars(subset.columns).values()) for subset in diff.subsets)
    frozen.upload()
    assert as_loaded(frozen) == before
    assert not frozen.upload(fresh=True).changed
    if old_commit:
        assert frozen.cli("revert", "--to", old_commit).returncode == 0
        assert (as_loaded(frozen), frozen.verify().problems) == (before, [])
