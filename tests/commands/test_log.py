"""`log` and `diff --from`, neither of which needs the source."""

import json
import shutil

import datasets
import pytest
from huggingface_hub import HfApi

import shardship
from tests.support.media import picture
from tests.support.project import CHECKOUT, run


def figures(project, **options):
    releases = shardship.log(repo=project.repo, **options)["releases"]
    return [tuple(each["rows"].values()) for each in releases]


def command(project, *arguments):
    return run([*project.command("log")[:3], *arguments, "--repo", project.repo], cwd=project.work)


def test_log_lists_each_release_once_and_reads_no_shard(on_lfs, hub, monkeypatch):
    rows = on_lfs.gallery(6, shard_size=1)
    first = on_lfs.upload(tag="v1")
    on_lfs.write_rows([rows[0] | {"note": "x"}, *rows[2:]])
    on_lfs.upload(message="Mend\n::error::a note")
    on_lfs.tamper({"notes.txt": "by hand"})
    on_lfs.write_rows(each | {"more": 1} for each in rows)
    monkeypatch.setattr("shardship.targets.hub.HubTarget.files_per_commit", 5)
    hub.stats.clear()
    last = on_lfs.upload(tag="r-{commit}")
    assert hub.stats["commits"] > 2
    hub.log.clear()
    expected = [(6, 1, 5, 0), (5, 0, 0, 0), (5, 0, 1, 1), (6, 6, 0, 0)]
    assert figures(on_lfs) == expected
    assert not [each for each in hub.log if ".parquet" in each.path]
    assert figures(on_lfs, limit=2) == expected[:2]
    newest, _, _, oldest = json.loads((result := command(on_lfs, "log", "--json")).stdout)[
        "releases"
    ]
    assert (newest["commit"], newest["tags"]) == (last.commit, [last.tag])
    assert (oldest["commit"], oldest["tags"]) == (first.commit, ["v1"])
    assert "5 rows (+0 ~1 -1)  Mend\n" in result.stderr


def test_another_tools_releases_show_what_can_be_known(on_lfs):
    for texts in (["a", "b"], ["a", "x", "c"]):
        table = {"id": range(len(texts)), "text": texts}
        datasets.Dataset.from_dict(table).push_to_hub(on_lfs.repo)
    assert figures(on_lfs) == [(3, None, None, None), (2, 2, 0, 0)]
    start = shardship.log(repo=on_lfs.repo)["releases"][1]["commit"]
    changes = shardship.diff(repo=on_lfs.repo, from_=start, key="id").changes
    assert [(each.key, each.change) for each in changes] == [("1", "changed"), ("2", "added")]


def test_diff_names_the_rows_between_two_releases(on_lfs):
    rows = on_lfs.gallery(columns={"label": "class_label"})
    rows = [each | {"label": "cat"} for each in rows]
    on_lfs.write_rows(rows)
    on_lfs.upload(tag="v1")
    on_lfs.write("img/5.png", picture(99))
    on_lfs.write_rows([rows[0] | {"label": "dog"}, *rows[2:]])
    on_lfs.upload(tag="v2")
    on_lfs.write_rows([rows[0] | {"label": "dog"}, *rows[3:]])
    on_lfs.upload()
    shutil.rmtree(on_lfs.root)

    report = shardship.diff(repo=on_lfs.repo, from_="v1", to="v2", html=on_lfs.folder / "page.html")
    assert [(each.key, each.change, each.columns) for each in report.changes] == [
        ("k0", "changed", ["label"]),
        ("k5", "changed", ["image"]),
        ("k1", "removed", []),
    ]
    assert [(c.name, c.before, c.after) for c in report.classes] == [("cat", 12, 10), ("dog", 0, 1)]
    assert "<mark>dog</mark>" in (on_lfs.folder / "page.html").read_text()
    result = command(on_lfs, "diff", "--from", "v2", "--exit-code")
    assert result.returncode == 1
    assert "10 rows: 1 removed" in result.stdout
    assert not shardship.diff(repo=on_lfs.repo, from_="v2", to=report.commit[:7]).changed
    with pytest.raises(shardship.ConfigError, match="no revision 'v9'"):
        shardship.diff(repo=on_lfs.repo, from_="v9")


def test_a_folder_has_only_its_present_release(project):
    with pytest.raises(shardship.TargetError, match="no dataset"):
        shardship.log(out=project.out)
    project.gallery(2)
    project.upload()
    [release] = shardship.log(out=project.out)["releases"]
    assert (release["commit"], release["rows"]["total"]) == (None, 2)
    with pytest.raises(shardship.ConfigError, match="folder"):
        shardship.diff(out=project.out, from_="v1")


def test_a_release_in_format_1_is_listed_and_compared(on_lfs):
    shutil.copytree(CHECKOUT / "tests/fixtures/format1", on_lfs.folder, dirs_exist_ok=True)
    files = [path for path in on_lfs.out.rglob("*") if path.is_file() and path.name != "lock"]
    on_lfs.tamper({path.relative_to(on_lfs.out).as_posix(): path.read_bytes() for path in files})
    first = on_lfs.head()
    on_lfs.upload()
    assert figures(on_lfs) == [(6, 0, 1, 0), (6, 6, 0, 0)]
    changes = shardship.diff(repo=on_lfs.repo, from_=first).changes
    assert [(each.key, each.columns) for each in changes] == [("k1", ["note"])]


def test_tagged_releases_cost_no_request_each(on_lfs, hub):
    for number in range(12):
        mode, tag = "upsert" if number else "replace", ["r-{commit}", f"v{number}"][number % 2]
        # A message of the user's own may look like any of ours.
        options = {"mode": mode, "tag": tag, "message": "Prepare the next release"}
        shardship.upload([{"id": number}], key="id", **options, **on_lfs.places)
    HfApi().create_tag(on_lfs.repo, tag="paper", revision="v3", repo_type="dataset")
    for limit, most in ((1, 8), (None, 11)):
        hub.log.clear()
        found = shardship.log(repo=on_lfs.repo, limit=limit)
        assert len(hub.log) <= most
    releases = found["releases"][::-1]
    assert [each["rows"]["total"] for each in releases] == list(range(1, 13))
    assert [each["operation"] for each in releases] == ["replace"] + ["upsert"] * 11
    assert releases[2]["tags"] == [f"r-{releases[2]['commit'][:7]}"]
    assert releases[3]["tags"] == ["paper", "v3"]
    large = [
        data for path, data in on_lfs.published().items() if path.endswith((".parquet", ".bin"))
    ]
    history = sum(hub.state["repos"][on_lfs.repo]["objects"].values())
    assert found["storage"] == {"present": sum(map(len, large)), "history": history}


def test_a_merged_request_of_several_commits_has_its_last_title(on_lfs, hub, monkeypatch):
    rows = on_lfs.gallery(6, shard_size=1)
    on_lfs.upload()
    monkeypatch.setattr("shardship.targets.hub.HubTarget.files_per_commit", 4)
    for note in ("first", "second"):
        on_lfs.write_rows(each | {"note": note} for each in rows)
        hub.stats.clear()
        on_lfs.upload(pr=True, message=f"The {note} try")
        assert hub.stats["commits"] > 2
        [request] = hub.state["repos"][on_lfs.repo]["prs"]
        assert request["title"].startswith(f"The {note} try")
    HfApi().merge_pull_request(on_lfs.repo, 1, repo_type="dataset")
    assert figures(on_lfs) == [(6, 0, 6, 0), (6, 6, 0, 0)]
    assert shardship.log(repo=on_lfs.repo)["releases"][0]["message"] == "The second try"
