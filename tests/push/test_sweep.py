"""Fail at every point. The target must load as wholly old or wholly new, and a rerun must finish.

`make test` tries a seeded slice of the points, and `make test-sweep` all of them.
"""

import copy
import itertools
import random
import shutil

import pytest

from shardship import TransientError
from shardship.targets.hub_client import forget_xet_cache
from tests.support.dying import dying_runs
from tests.support.media import picture
from tests.support.oracle import loaded
from tests.support.project import settle

SCENES = ["first", "second", "large", "patch", "linked", "250 linked"]
# A large release takes several commits, and so does one with linked files.
FILES_PER_COMMIT = 6
MOST_POINTS = 150  # hundreds of files make hundreds of requests that are all alike
QUICK = [("folder", "first"), ("folder", "patch"), ("lfs", "large"), ("xet", "patch")]


class Scene:
    """Two subsets, about to be released."""

    def __init__(self, project, kind):
        self.project, self.hub, self.kind = project, project.hub, kind
        rows = project.gallery(
            5, shard_size="2kB", subsets={"a": None, "b": {"transform": "h.py:f"}}
        )
        (project.folder / "h.py").write_text("def f(row, ctx): return row | {'note': 'b'}")
        if kind == "patch":
            project.amend(subsets={"a": None, "b": {"key": None, "assets": {}}})
        if "linked" in kind:
            project.amend(assets={"image": {"type": "image", "embed": False}}, shard_size=600)
        if kind != "first":
            project.upload()
            project.write("img/3.png", picture(99))
            project.write_rows(rows[1:])
            settle()
        if kind == "250 linked":
            for number in range(100, 350):
                project.write(path := f"img/{number}.png", picture(number, side=2))
                rows.append({"id": f"k{number}", "note": "", "image": path})
            project.amend(shard_size="1MB")
            project.write_rows(rows[1:])
            settle()
        if kind == "patch":
            # In one subset by key, and in the other with none, where only the index can tell.
            project.write_rows([{"id": "k9", "note": "new"}, {"id": "k1", "note": "mended"}])
            project.configure(
                manifest="rows.jsonl",
                accept="partial_rows",
                subsets={"a": {"mode": "upsert"}, "b": {"mode": "append"}},
            )
        self.old = loaded(project.published(), self.hub)
        self._repos = copy.deepcopy(self.hub.state["repos"].get(project.repo))
        self._saved = shutil.copytree(project.folder, project.folder.with_suffix(".saved"))
        self.hub.log.clear()
        self.hub.stats.clear()
        self._forget_chunks()
        project.upload()
        self.requests, self.commits = len(self.hub.log), self.hub.stats["commits"]
        self.new = loaded(project.published(), self.hub)
        self.files = self.published()
        assert list(self.new) == ["a", "b"]
        assert self.new != self.old

    def published(self):
        """The files. A link names a commit, so on the Hub what holds links differs by run."""
        files = self.project.published()
        if "linked" not in self.kind or not self.project.repo:
            return files
        fixed = {p: data for p, data in files.items() if p.startswith(".shardship-files/")}
        return fixed, sorted(self.project.shards()), len(files), loaded(files, self.hub)

    def _forget_chunks(self):
        """On both sides, or a replay would skip the requests that send them over Xet."""
        forget_xet_cache()
        self.hub.state["chunks"].clear()

    def rewind(self):
        self._forget_chunks()
        for name in ("work", "out"):
            shutil.rmtree(self.project.folder / name, ignore_errors=True)
            if (self._saved / name).exists():
                shutil.copytree(self._saved / name, self.project.folder / name)
        self.hub.state["repos"].pop(self.project.repo, None)
        if self._repos:
            self.hub.state["repos"][self.project.repo] = copy.deepcopy(self._repos)

    def check_and_finish(self, point):
        self.hub.faults.clear()
        assert loaded(self.project.published(), self.hub) in (self.old, self.new), point
        self.project.upload()
        assert self.published() == self.files, point
        assert not self.project.repo or list(self.project.refs()) == ["refs/heads/main"], point


@pytest.fixture
def points(request):
    chance = random.Random(request.node.name)

    def choose(total, few):
        every = range(1, total + 1)
        if request.config.getoption("--full-sweep"):
            return every[:: total // MOST_POINTS + 1]
        return sorted(chance.sample(every, few))

    return choose


@pytest.fixture
def scene(request, new_project, monkeypatch, target, kind):
    if (target, kind) not in QUICK and not request.config.getoption("--full-sweep"):
        pytest.skip("only in the full sweep")
    if kind == "large":
        monkeypatch.setattr("shardship.targets.hub.HubTarget.files_per_commit", FILES_PER_COMMIT)
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_BASE_DELAY", "10ms")
    monkeypatch.setattr("os.fsync", lambda _: None)  # only a power cut could tell
    return Scene(new_project(target), kind)


@pytest.mark.parametrize("kind", SCENES)
@pytest.mark.parametrize("target", ["lfs", "xet"])
def test_the_hub_fails_from_the_nth_request_on(scene, hub, points):
    stopped = 0
    for how in (503, "drop", "drop_reply"):
        for nth in points(scene.requests, 2):
            scene.rewind()
            hub.fail(".*", "", how, nth, times=10_000)
            try:
                scene.project.upload(retry_for=0)
            except TransientError:
                stopped += 1
            scene.check_and_finish((how, nth))
    assert stopped


@pytest.mark.parametrize("kind", SCENES)
@pytest.mark.parametrize("target", ["lfs", "xet"])
def test_one_failed_request_is_ridden_out(scene, hub, points):
    for how in (504, "drop", "drop_reply"):
        for nth in points(scene.requests, 3):
            scene.rewind()
            hub.faults.clear()
            hub.stats.clear()
            fault = hub.fail(".*", "", how, nth)
            scene.project.upload()
            assert fault.seen >= nth
            outcome = scene.published(), hub.stats["commits"]
            assert outcome == (scene.files, scene.commits), (how, nth)


@pytest.mark.parametrize("kind", SCENES)
@pytest.mark.parametrize("target", ["folder", "lfs", "xet"])
def test_sigkill_at_the_nth_step(scene, request):
    """The steps are taken in turn, or a stride apart, until a run outlives its step."""
    chance = random.Random(request.node.name)
    stride = 1 if request.config.getoption("--full-sweep") else chance.randint(25, 35)
    if scene.kind == "250 linked":
        stride *= 7  # it has thousands of steps, and the scene with few files tries each kind
    arguments = scene.project.command("upload", "--json")[3:]
    with dying_runs(arguments, FILES_PER_COMMIT if scene.kind == "large" else 100) as dies_at:
        for deaths, nth in enumerate(itertools.count(chance.randint(1, stride), stride)):
            scene.rewind()
            has_died = dies_at(nth)
            scene.check_and_finish(nth)
            if not has_died:
                assert deaths >= max(30 // stride, 1)
                break
