"""Fail at every point. The target must load as wholly old or wholly new, and a rerun must finish.

`make test` tries a seeded slice of the points, and `make test-sweep` all of them.
"""

import copy
import random
import shutil
import sys

import pytest
from huggingface_hub.errors import RepositoryNotFoundError

from shardship import TransientError
from shardship.targets.hub_client import forget_xet_cache
from tests.support.media import picture
from tests.support.project import run, settle


class Scene:
    """Two subsets, about to be released for the first or the second time."""

    def __init__(self, project, is_first):
        self.project, self.hub = project, project.hub
        rows = project.gallery(
            5, shard_size="2kB", subsets={"a": None, "b": {"transform": "h.py:f"}}
        )
        (project.folder / "h.py").write_text("def f(row, ctx): return row | {'note': 'b'}")
        self.old = None
        if not is_first:
            project.upload()
            self.old = self.loaded()
            project.write("img/3.png", picture(99))
            project.write_rows(rows[1:])
            settle()
        self._repos = copy.deepcopy(self.hub.state["repos"].get(project.repo))
        self._saved = shutil.copytree(project.folder, project.folder.with_suffix(".saved"))
        self.hub.log.clear()
        self._forget_chunks()
        project.upload()
        self.requests, self.files, self.new = len(self.hub.log), project.published(), self.loaded()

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

    def loaded(self):
        def subset(name):
            try:
                return self.project.rows(name)
            except (FileNotFoundError, ValueError, RepositoryNotFoundError):
                return None

        both = [subset("a"), subset("b")]
        return both if any(both) else None

    def check_and_finish(self, point):
        self.hub.faults.clear()
        assert self.loaded() in (self.old, self.new), point
        self.project.upload()
        assert self.project.published() == self.files, point
        assert not self.project.repo or list(self.project.refs()) == ["refs/heads/main"], point


@pytest.fixture
def points(request):
    def choose(total, few):
        every = range(1, total + 1)
        if request.config.getoption("--full-sweep"):
            return every
        return sorted(random.Random(request.node.name).sample(every, few))

    return choose


@pytest.fixture(params=["first release", "second release"])
def is_first(request):
    return request.param == "first release"


@pytest.mark.parametrize("how", [503, "drop", "drop_reply"])
def test_the_hub_fails_from_the_nth_request_on(on_hub, hub, is_first, points, how):
    scene, stopped = Scene(on_hub, is_first), 0
    for nth in points(scene.requests, 2):
        scene.rewind()
        hub.fail(".*", "", how, nth, times=10_000)
        try:
            on_hub.upload(retry_for=0)
        except TransientError:
            stopped += 1
        scene.check_and_finish(nth)
    assert stopped


@pytest.mark.parametrize("how", [504, "drop", "drop_reply"])
def test_one_failed_request_is_ridden_out(on_hub, hub, is_first, points, how):
    scene = Scene(on_hub, is_first)
    for nth in points(scene.requests, 3):
        scene.rewind()
        hub.faults.clear()
        hub.stats.clear()
        fault = hub.fail(".*", "", how, nth)
        on_hub.upload()
        assert fault.seen >= nth
        assert (on_hub.published(), hub.stats["commits"]) == (scene.files, 1), nth


def test_sigkill_at_the_nth_step(anywhere, is_first, points):
    def dying(nth):
        scene.rewind()
        arguments = anywhere.command("upload", "--json")[3:]
        return run([sys.executable, "-m", "tests.support.dying", str(nth), *arguments])

    scene, killed = Scene(anywhere, is_first), 0
    for nth in points(int(dying(0).stderr.split()[-1]), 3):
        killed += dying(nth).returncode == -9
        scene.check_and_finish(nth)
    assert killed
