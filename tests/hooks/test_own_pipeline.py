"""A project may have a `pipeline` of its own, though our package also answers to that name."""

import importlib
import os
import sys

import pytest

import shardship
from tests.support.layouts import stored
from tests.support.project import CHECKOUT, run

HOOK = """
def to_row(row, ctx):
    import pipeline
    from pipeline import WORD
    return {"word": WORD, "same": pipeline.WORD == WORD}
"""
PACKAGE = {
    "pipeline/__init__.py": "import pipeline.steps.words\nfrom .steps.words import WORD",
    "pipeline/steps/words.py": "WORD = 'mine'",
}


def prepare(project, files, hook=HOOK):
    project.write_rows([{"n": 1}])
    for path, text in (files | {"hooks.py": hook}).items():
        project.write(f"../{path}", text)
    return project.amend(transform="hooks.py:to_row")


@pytest.mark.parametrize("files", [{"pipeline.py": "WORD = 'mine'"}, PACKAGE])
def test_a_hook_gets_the_pipeline_beside_its_config(project, files):
    ours = importlib.import_module("pipeline")
    prepare(project, files).upload()
    assert stored(project)["train"] == [{"word": "mine", "same": True}]
    assert importlib.import_module("pipeline") is ours is shardship
    project.write(f"../{[*files][-1]}", "WORD = 'edited'")
    project.upload(allow_removals=True)
    assert stored(project)["train"][0]["word"] == "edited"


def test_so_does_a_hook_in_a_worker_process(project):
    prepare(project, PACKAGE).amend(processes=True).upload(workers=2)
    assert stored(project)["train"][0]["word"] == "mine"


def test_elsewhere_a_hook_gets_ours(project):
    hook = (
        "import pipeline, shardship\ndef to_row(r, c): return {'ours': type(c) is pipeline.Context}"
    )
    prepare(project, {}, hook).upload()
    assert stored(project)["train"] == [{"ours": True}]


def test_a_program_shares_its_pipeline_with_its_hooks(project):
    prepare(project, PACKAGE)
    program = (
        "import pipeline, shardship; pipeline.WORD = 'set'; "
        "shardship.upload('.', out='out', work='work')"
    )
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    result = run([sys.executable, "-c", program], cwd=project.folder, env=environment)
    assert result.returncode == 0, result.stderr
    assert stored(project)["train"][0]["word"] == "set"
