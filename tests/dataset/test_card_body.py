"""The card's generated text."""

import re

import duckdb
import pytest
from huggingface_hub import HfFileSystem
from markdown_it import MarkdownIt

from shardship.dataset.card import Card
from shardship.dataset.card_parts import needed_by


def body(project):
    return Card(project.card()).body


def test_the_snippets_read_every_row(either):
    rows = [{"id": n, "text": f"row {n} " * 20} for n in range(40)]
    either.write_rows(rows)
    either.amend(name="my set", shard_size="1kB").upload()
    assert len(either.shards()) > 3
    HfFileSystem.clear_instance_cache()
    duckdb.sql("SET autoinstall_known_extensions = false; SET autoload_known_extensions = false")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", body(either), re.DOTALL):
        exec(code.replace("path/to/this/folder", either.out.as_posix()), names)
    assert names["dataset"]["train"].to_list() == rows
    assert names["frame"].to_dict("records") == rows
    assert names["rows"].df().to_dict("records") == rows


def test_it_has_a_title_and_the_figures_of_each_split(on_lfs):
    on_lfs.write_rows({"n": n, "fold": "test" if n < 5 else "train"} for n in range(1205))
    on_lfs.amend(split={"column": "fold"}).upload()
    [size] = (len(data) for name, data in on_lfs.shards().items() if "test" in name)
    assert f"# {on_lfs.repo.partition('/')[2]}\n\n1,205 rows in 2 splits." in body(on_lfs)
    assert re.search(rf"\| `test` \| 5 \| ({size} B|{size / 1000:.1f} kB) \|", body(on_lfs))
    on_lfs.amend(card={"pretty_name": "<b>*Pets*\n# 1"}).upload()
    assert "<h1>&lt;b&gt;*Pets*\\n# 1</h1>" in MarkdownIt().render(body(on_lfs))


@pytest.mark.parametrize("written", ["in a file", "on the target"])
def test_marked_parts_of_a_users_text_stay_current(project, written):
    text = "# Mine\n\n<!-- shardship: splits -->\n\nBetween.\n\n<!-- shardship: columns -->\nEnd.\n"
    project.write_rows([{"n": 1}])
    if written == "in a file":
        (project.folder / "about.md").write_text(text)
        project.amend(card={"body": "about.md"})
    else:
        project.upload()
        project.tamper({"README.md": project.card().replace(body(project), text)})
    project.upload()
    assert "| `train` | 1 |" in body(project)
    assert not project.upload().changed
    project.write_rows([{"n": 1}, {"n": 2, "more": "x"}])
    project.upload()
    assert re.fullmatch(r"# Mine\n.*`train` \| 2 .*Between.*`more`.*End.\n", body(project), re.S)
    assert body(project).count("`train`") == 1


def test_a_misspelt_part_gets_a_notice(project):
    project.write_rows([{"n": 1}])
    (project.folder / "about.md").write_text("<!-- shardship: split -->\n")
    [notice] = project.amend(card={"body": "about.md"}).upload().notices
    assert "Did you mean 'splits'?" in notice.message


def test_a_release_that_needs_a_newer_reader_says_so(project):
    project.write_rows([{"json": "a"}])
    project.amend(subsets={"a": None}).upload()
    assert "needs `datasets` 2.21 or later" in body(project)
    [notice] = project.amend(subsets={"b": {"columns": {"json": "json"}}}).upload().notices
    assert "need `datasets` 4.7 or later, where 2.21 was enough" in notice.message
    assert "needs `datasets` 4.7 or later" in body(project)


@pytest.mark.parametrize(
    ("feature", "version"),
    [
        ({"list": [{"name": "a", "dtype": {"pdf": {"decode": False}}}]}, "3.5"),
        ({"list": {"list": "video"}}, "3.1"),
        ({"dtype": {"class_label": {"names": {"0": "json"}}}}, "2.21"),
    ],
)
def test_the_version_follows_types_at_any_depth_and_not_names(feature, version):
    assert str(needed_by({"default": {"features": [{"name": "pdf", **feature}]}})) == version


def test_classes_are_counted_for_each_split_and_a_long_list_is_cut(project):
    rows = [
        {"pet": "a|b" if n < 3 else "cat", "tags": [f"t{n}", "all"], "fold": "ab"[n % 2]}
        for n in range(50)
    ]
    project.write_rows(rows)
    project.amend(split={"column": "fold"}, shard_size=200)
    project.amend(columns={"pet": "class_label", "tags": "list[class_label]"}).upload()
    cells = re.findall(
        "<t[dh].*?>(?:<code>)?(.*?)<", MarkdownIt().enable("table").render(body(project))
    )
    assert "pet,a,b,a|b,2,1,cat,23,24,tags[],a,b,all,25,25," in ",".join(cells)
    assert "the commonest of 51 classes" in body(project)
    project.write_rows([rows[0] | {"pet": "dog"}, *rows[1:]])
    shifts = [(each.split, each.name, each.before, each.after) for each in project.diff().classes]
    assert shifts == [("a", "a|b", 2, 1), ("a", "dog", 0, 1)]


def test_a_patch_updates_the_figures_and_reads_no_shard(on_lfs, hub):
    on_lfs.write_rows({"id": n, "pet": "cat"} for n in range(3))
    on_lfs.amend(key="id", columns={"pet": "class_label"}).upload()
    on_lfs.write_rows([{"id": 3, "pet": "dog"}])
    hub.log.clear()
    on_lfs.upload(mode="append")
    assert "4 rows in 1 split" in body(on_lfs)
    assert "| `cat` | 3 |\n| `dog` | 1 |" in body(on_lfs)
    assert [each.path for each in hub.log if re.search("/resolve/.*parquet", each.path)] == []
