"""`files` and `card.body`: what goes with a dataset, and what others wrote there."""

import os

import pytest

import shardship
from shardship.dataset.card import Card
from shardship.report.text import change_lines
from tests.support.systems import require


def listed(project):
    files = project.published().items()
    return {p: c for p, c in files if not p.startswith((".shardship", "default/", "README"))}


def test_files_follow_the_list_and_leave_other_peoples_alone(either):
    either.write_rows([{"n": 1}])
    (either.folder / "LICENSE").write_text("Mine")  # beside the config, and the others under root
    for path in ("scripts/a.py", "scripts/b.py", "scripts/.env", "docs/deep/x.bin"):
        either.write(path, path)
    either.amend(files=["LICENSE", "scripts/*.py", "docs"]).upload()
    assert [*listed(either)] == ["LICENSE", "docs/deep/x.bin", "scripts/a.py", "scripts/b.py"]
    assert not either.upload().changed
    either.tamper({"NOTES.md": "Theirs", "docs/deep/x.bin": "Edited"})
    either.write("scripts/a.py", "scripts/A.py")
    (either.root / "scripts/b.py").unlink()
    report = either.amend(files=["LICENSE", "scripts/*.py"]).diff()
    assert [*change_lines(report)][-2:] == ["~ file scripts/a.py", "- file scripts/b.py"]
    either.upload()
    theirs = {"NOTES.md": b"Theirs", "docs/deep/x.bin": b"Edited"}
    assert listed(either) == theirs | {"LICENSE": b"Mine", "scripts/a.py": b"scripts/A.py"}
    assert not either.configure(manifest="rows.jsonl").upload().changed
    either.amend(files=[]).upload()
    assert listed(either) == theirs
    assert either.rows() == [{"n": 1}]


def test_files_share_the_releases_commit_and_go_back_with_it(on_lfs):
    on_lfs.write_rows([{"n": 1}])
    on_lfs.write("a.txt", "one")
    first = on_lfs.amend(files="*.txt").upload().commit
    on_lfs.write_rows([{"n": 1}, {"n": 2}])
    on_lfs.write("a.txt", "two")
    on_lfs.write("b.txt", "new")
    on_lfs.upload()
    assert on_lfs.hub.head(on_lfs.repo, "main")["parent"] == first
    report = shardship.revert(on_lfs.config, to=first, **on_lfs.places)
    assert report.listed_files == {"a.txt": "changed", "b.txt": "removed"}
    assert listed(on_lfs) == {"a.txt": b"one"}


def test_two_configs_keep_each_others_files(project):
    project.write_rows([{"n": 1}])
    for name in "abc":
        project.write(name + ".txt", name)
    project.amend(name="first", files=["a.txt", "c.txt"]).upload()
    project.amend(name="second", files=["b.txt", "c.txt"]).upload()
    project.amend(files=[]).upload()
    assert [path for path in project.published() if path.endswith(".txt")] == ["a.txt", "c.txt"]


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("readme.md", "card: {body: readme.md}"),
        (".shardship/x.json", "collide"),
        (".gitattributes", "collide"),
        ("default", "collide with the shards"),
        ("default/train-9.parquet", "collide with the shards"),
        ("out.py", "`load_dataset`"),
        ("dataset_infos.json", "`load_dataset`"),
        ("../outside", "not a path inside"),
    ],
)
def test_a_path_that_would_break_the_dataset_is_refused(project, path, complaint):
    project.write_rows([{"n": 1}])
    project.write(path, "x")
    with pytest.raises(shardship.ConfigError, match=complaint):
        project.amend(files=[path]).upload()
    assert not project.out.exists()


def test_a_missing_file_and_a_link_out_of_the_folder_are_refused(project, tmp_path):
    project.write_rows([{"n": 1}])
    with pytest.raises(shardship.ConfigError, match=r"nothing matches '\*.py'"):
        project.amend(files=["*.py"]).upload()
    require("links")
    (tmp_path / "private").write_text("x")
    os.symlink(tmp_path / "private", project.root / "a.py")
    with pytest.raises(shardship.ConfigError, match="outside root"):
        project.upload()


def test_a_readme_with_front_matter_gives_the_metadata_and_the_text(project):
    project.write_rows([{"n": 1}])
    front = "license: mit\nlanguage: [no]\npretty_name: Old\nconfigs: [{config_name: gone}]"
    (project.folder / "README.md").write_bytes(f"\ufeff---\r\n{front}\n---\r\n# Hi\n".encode())
    project.amend(card={"body": "README.md", "pretty_name": "New"}).upload()
    card = Card(project.card())
    assert card.data.items() >= {"license": "mit", "language": ["no"], "pretty_name": "New"}.items()
    assert (card.body, project.rows()) == ("# Hi\n", [{"n": 1}])
    (project.folder / "README.md").write_text("---\nlicense: mit\ntags: [a\n---\n")
    with pytest.raises(shardship.ConfigError, match=r"README.md:\d: this is not valid YAML"):
        project.upload()


@pytest.mark.parametrize("path", ["README.md", "LICENSE"])
def test_an_edit_at_the_target_is_a_question(on_lfs, path):
    on_lfs.write_rows([{"n": 1}])
    on_lfs.upload()  # the generated text is nobody's work
    own = on_lfs.folder / path
    on_lfs.amend(**{"files": path} if path == "LICENSE" else {"card": {"body": path}})
    for text in ("First\n", "Typo\n<!-- shardship: splits -->\n", "Tpyo\n"):
        own.write_text(text)
        assert on_lfs.upload().changed

    def edit(old, new):
        on_lfs.tamper({path: on_lfs.published()[path].decode().replace(old, new)})
        with pytest.raises(shardship.DataError) as stop:
            on_lfs.upload()
        assert [(q.kind, q.manifest) for q in stop.value.report.questions] == [
            ("target_edit", path)
        ]
        assert new in on_lfs.published()[path].decode()

    edit("Tpyo", "Typo")
    own.write_bytes(on_lfs.published()[path])
    on_lfs.upload()
    edit("Typo", "Spam")
    on_lfs.upload(accept="target_edit")
    assert on_lfs.published()[path].endswith(b"Typo\n")
