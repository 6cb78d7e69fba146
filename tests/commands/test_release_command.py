"""`release`, and the summary that it leaves."""

import pytest
from markdown_it import MarkdownIt

import shardship
from tests.support.systems import needs


def release(project, **options):
    return shardship.release(project.config, **{"retry_for": 0} | project.places | options)


def test_a_rerun_makes_the_tag_that_is_owed(on_lfs, hub):
    on_lfs.gallery(2)
    summary = on_lfs.folder / "summary.md"
    hub.fail("POST", "/tag/", 503)
    with pytest.raises(shardship.TransientError):
        release(on_lfs, summary=summary)
    assert "### Published, but not yet verified and tagged" in summary.read_text()
    report = release(on_lfs, summary=summary)
    assert (report.changed, report.tag[-7:]) == (False, on_lfs.head()[:7])
    assert summary.read_text().count("### ") == 2
    assert release(on_lfs).tag is None


def test_the_source_is_read_once(project):
    hook = "def rows(ctx):\n    print('read')\n    yield {'n': 1}"
    (project.folder / "hooks.py").write_text(hook)
    result = project.configure(source="hooks.py:rows").cli("release")
    assert (result.returncode, result.stderr.count("read\n"), project.rows()) == (0, 1, [{"n": 1}])


def test_the_summary_explains_a_refusal_and_keeps_text_as_text(project, monkeypatch):
    hostile = "\n\n# <img src=x> [a](b) ``` | \r<b>"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := project.folder / "summary.md"))
    project.write_rows({"id": f"{hostile}{n}", hostile: n} for n in range(4))
    release(project.amend(key="id"))
    project.write_rows([{"id": hostile, hostile: 1}])
    with pytest.raises(shardship.RemovalError):
        release(project)
    with pytest.raises(shardship.ConfigError):
        release(project.amend(**{hostile: 1}))
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(text := summary.read_text())
    assert {t.type for t in tokens if "img" in t.content} == {"code_block"}
    assert "remove 4 of the 4 rows" in text
    assert "unknown key" in text


@needs("linux")
def test_a_summary_that_cannot_be_written(project):
    project.gallery(1)
    with pytest.raises(shardship.ConfigError, match="Cannot write"):
        release(project, summary=project.root)
    assert not project.published()
    [notice] = release(project, summary="/dev/full").notices
    assert "summary could not be written" in notice.message
    assert len(project.rows()) == 1
