"""`erase` frees what only older releases use, and nothing else."""

import copy
import json
import random
import re
import shutil

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import HfApi

import shardship
from shardship import ConfigError, TargetError, TransientError
from shardship.model.shards import Blob
from shardship.targets.hub import HubTarget
from shardship.targets.retry import Retry
from tests.support.interruptions import Interrupter
from tests.support.media import picture
from tests.support.project import CHECKOUT, run

DATASET = {"repo_type": "dataset"}
ERASING = "/lfs-files/batch"


def rows(version):
    """Two shards, of which one is in every version."""
    return [{"id": "a", "note": "always"}, {"id": "b", "note": f"version {version}"}]


def publish(project, version, command=shardship.upload, **options):
    settings = {"key": "id", "shard_size": 1, "allow_removals": True}
    return command(rows(version), **settings | project.places | options).commit


def erase(project, keep=1, **options):
    return shardship.erase(repo=project.repo, keep=keep, **options)


def stored(project):
    return dict(project.hub.state["repos"][project.repo]["objects"])


def large_files(project, revision="main"):
    tree = project.hub.head(project.repo, revision)["tree"]
    return {entry["sha256"] for entry in tree.values() if "lfs" in entry}


def is_whole(project, revision="main"):
    return large_files(project, revision) <= stored(project).keys()


def erased_in_log(project):
    return [each["erased"] for each in shardship.log(repo=project.repo)["releases"]]


def test_it_lists_and_with_yes_erases_and_the_same_bytes_can_come_back(on_hub, hub):
    first, _, _ = (publish(on_hub, version) for version in range(3))
    before, refs = stored(on_hub), on_hub.refs()
    old = large_files(on_hub, first) - large_files(on_hub)
    listed = erase(on_hub, 2)
    assert ({each["sha256"] for each in listed["files"]}, listed["releases"]) == (old, [first])
    assert (listed["bytes"], stored(on_hub)) == (sum(map(before.get, old)), before)
    assert erase(on_hub, 2, yes=True) == listed | {"erased": True}
    assert (stored(on_hub).keys(), on_hub.refs()) == (before.keys() - old, refs)
    assert (on_hub.rows(), erased_in_log(on_hub)) == (rows(2), [False, False, True])
    assert erase(on_hub, 2, yes=True)["files"] == []
    for command in (
        lambda: shardship.revert(repo=on_hub.repo, to=first),
        lambda: shardship.diff(repo=on_hub.repo, from_=first),
        lambda: shardship.pull(on_hub.repo, on_hub.folder / "pulled", revision=first),
    ):
        with pytest.raises(ConfigError, match=f"{first[:7]} of .* has been erased"):
            command()
    publish(on_hub, 0)
    assert (on_hub.rows(), erased_in_log(on_hub)) == (rows(0), [False] * 4)


def test_what_a_tag_a_branch_or_an_open_request_uses_is_kept(on_lfs, hub):
    api, repo = HfApi(), on_lfs.repo
    tagged = publish(on_lfs, "tagged", tag="paper")
    scheduled = publish(on_lfs, "scheduled", shardship.release)
    api.create_branch(repo, branch="side", revision=publish(on_lfs, "branched"), **DATASET)
    names = {}
    for number, status in enumerate(("open", "draft", "closed")):
        names[status] = publish(on_lfs, status)
        api.create_pull_request(repo, status, **DATASET)
        hub.state["repos"][repo]["prs"][number]["status"] = status
    staged = publish(on_lfs, "staged")
    last = publish(on_lfs, "last")
    # A release under way has sent one file that no commit names yet, and holds an old one.
    hub.state["repos"][repo]["objects"]["f" * 64] = 7
    held = [Blob(stored(on_lfs)[sha256], sha256) for sha256 in large_files(on_lfs, staged)]
    HubTarget(repo, Retry(5)).hold(held)
    found = erase(on_lfs, yes=True)
    assert (found["releases"], found["other_bytes"]) == ([names["closed"], scheduled], 7)
    kept = [tagged, "side", names["open"], names["draft"], staged, last]
    assert all(is_whole(on_lfs, revision) for revision in kept)
    assert erase(on_lfs, yes=True, erase_tags=True)["releases"] == [tagged]


def test_of_other_peoples_files_only_those_that_we_replaced_go(on_lfs):
    for version in ("theirs", "replaced"):
        datasets.Dataset.from_list(rows(version)).push_to_hub(on_lfs.repo)
        on_lfs.tamper({"banner.png": version})
    replaced = large_files(on_lfs)
    previous = publish(on_lfs, 0)
    publish(on_lfs, 1)
    on_lfs.tamper({"banner.png": None})
    on_lfs.tamper({"notes.txt": "no large file changes, so this is not one of the three"})
    before = stored(on_lfs)
    [file] = erase(on_lfs, 3, yes=True)["files"]
    assert file["path"].endswith(".parquet")
    assert file["sha256"] in replaced
    assert before.keys() - stored(on_lfs).keys() == {file["sha256"]}
    assert is_whole(on_lfs, previous)


def test_releases_of_several_commits_merged_requests_and_version_01(on_lfs, hub, monkeypatch):
    hub.load(on_lfs.repo, CHECKOUT / "tests/fixtures/format2-history")
    monkeypatch.setattr("shardship.targets.hub.HubTarget.files_per_commit", 3)
    monkeypatch.setattr("shardship.commands.erase._FILES_PER_REQUEST", 4)
    publish(on_lfs, 0)
    publish(on_lfs, 1, pr=True)
    HfApi().merge_pull_request(on_lfs.repo, 1, **DATASET)
    erase(on_lfs, yes=True, erase_tags=True)
    assert stored(on_lfs).keys() == large_files(on_lfs)
    assert erased_in_log(on_lfs) == [False] + [True] * 6


def test_the_command_says_what_it_cannot_reach_and_refuses_a_doubtful_request(on_lfs, project):
    publish(on_lfs, 0)
    publish(on_lfs, 1)
    before, words = stored(on_lfs), [*on_lfs.command("erase")[:4], "--repo", on_lfs.repo]
    result = run([*words, "--keep", "1", "--json"], cwd=on_lfs.work)
    assert "--yes" in result.stderr
    assert "viewer" in result.stderr
    assert len(json.loads(result.stdout)["files"]) == 2
    for options in ({"keep": 0}, {"keep": True}, {"revision": "none"}, {"subset": "default"}):
        with pytest.raises(ConfigError):
            erase(on_lfs, yes=True, **options)
    with pytest.raises(ConfigError, match="folder"):
        shardship.erase(out=project.out, keep=1)
    assert stored(on_lfs) == before


class Scene:
    """Three releases, to which the Hub can be put back."""

    def __init__(self, project, request):
        self.project, self.hub = project, project.hub
        self.first, _, self.last = (publish(project, version) for version in range(3))
        self._saved = copy.deepcopy(self.hub.state["repos"][project.repo])
        self.hub.log.clear()
        erase(project, yes=True)
        self.left, requests = stored(project), len(self.hub.log)
        [self.window] = [n for n, each in enumerate(self.hub.log, 1) if ERASING in each.path]
        self.points = range(1, requests + 1)
        if not request.config.getoption("--full-sweep"):
            some = random.Random(request.node.name).sample(self.points, 1)
            self.points = [*some, self.window - 1, self.window]

    def rewind(self):
        self.hub.faults.clear()
        self.hub.state["repos"][self.project.repo] = copy.deepcopy(self._saved)
        shutil.rmtree(self.project.work, ignore_errors=True)


@pytest.fixture
def scene(on_lfs, request):
    return Scene(on_lfs, request)


@pytest.mark.parametrize("how", [503, "drop_reply"])
def test_the_hub_fails_at_the_nth_request(scene, on_lfs, hub, how):
    for nth in scene.points:
        scene.rewind()
        hub.fail(".*", "", how, nth, times=10_000)
        with pytest.raises(TransientError):
            erase(on_lfs, yes=True, retry_for=0)
        assert is_whole(on_lfs)
        hub.faults.clear()
        hub.fail(".*", "", how, nth)
        erase(on_lfs, yes=True)
        assert stored(on_lfs) == scene.left, nth


RIVALS = {
    "reverts": lambda project, old: shardship.revert(repo=project.repo, to=old),
    "uploads the old rows": lambda project, old: publish(project, 0),
    "tags": lambda project, old: HfApi().create_tag(project.repo, tag="t", revision=old, **DATASET),
}


@pytest.mark.parametrize("rival", RIVALS)
def test_a_rival_that_takes_up_an_old_release_is_safe_or_is_told_of(scene, on_lfs, rival):
    """Only between the last look at the refs and the request to erase can it come to harm."""

    def act():
        try:
            RIVALS[rival](on_lfs, scene.first)
        except ConfigError as error:
            refusals.append(str(error))

    for nth in scene.points:
        scene.rewind()
        refusals, said = [], ""
        with Interrupter(on_lfs).watching(False, nth, act):
            try:
                erase(on_lfs, yes=True)
            except TargetError as error:
                said = str(error)
        assert all("has been erased" in each for each in refusals)
        if nth == scene.window:
            assert ("tag t" if rival == "tags" else "branch main") in said
        elif nth < scene.window:
            assert (said, all(is_whole(on_lfs, ref) for ref in on_lfs.refs())) == ("", True), nth
        if way_back := re.search(r"--to (\w+)", said):
            assert on_lfs.verify().problems
            with pytest.raises(TargetError, match="branch main"):
                erase(on_lfs, yes=True)  # which would take away the release to go back to
            shardship.revert(repo=on_lfs.repo, to=way_back[1], allow_removals=True)
            publish(on_lfs, 0)
            assert on_lfs.rows() == rows(0)
        assert is_whole(on_lfs)


def test_after_a_takedown_no_stored_file_holds_the_rows(on_lfs, hub):
    def post(number, author):
        photo = {"bytes": picture(number), "path": f"{number}.png"}
        return {"id": f"key-of-{author}-{number}", "by": {"name": author}, "photo": photo}

    def traces():
        """Shards and packs are compressed, so each is read as what it is."""
        found = set()
        for sha256 in stored(on_lfs):
            content = (hub.dir / "blobs" / sha256).read_bytes()
            if content.startswith(b"PAR1"):
                content += repr(pq.read_table(pa.BufferReader(content)).to_pylist()).encode()
            elif (start := content.find(b"\x28\xb5\x2f\xfd")) >= 0:
                content += pa.input_stream(pa.py_buffer(content[start:]), "zstd").read()
            kind = "shard" if content.startswith(b"PAR1") else "other"
            found |= {(kind, each) for each in (b"key-of-ada", b"'ada'") if each in content}
            found |= {"photo" for number in (0, 3, 7) if picture(number) in content}
        return found

    options = {"key": "id", "shard_size": "2kB"} | on_lfs.places
    posts = [post(number, "bob" if number % 3 else "ada") for number in range(6)]
    for subset, embed in (("embedded", True), ("linked", False)):
        assets = {"photo": {"type": "image", "embed": embed}}
        shardship.upload(posts, name=subset, assets=assets, tag=subset, **options)
    shardship.upload([post(7, "ada")], mode="append", subset="embedded", **options)
    shardship.upload([{"by": {"name": "ada"}}], mode="delete", by="by.name", **on_lfs.places)
    assert traces() >= {("shard", b"'ada'"), ("other", b"key-of-ada"), "photo"}
    erase(on_lfs, yes=True, erase_tags=True)
    assert traces() == set()
    assert [len(on_lfs.rows(subset)) for subset in ("embedded", "linked")] == [4, 4]
