"""Points every client at a loopback Hub, before any of them is imported."""

import gc
import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import certifi
import pytest

from tests.support.loophub import Limits, LoopHub
from tests.support.systems import HAS, require

_HOME = Path(tempfile.mkdtemp(prefix="shardship-tests-"))
_HUB = LoopHub(_HOME / "hub").__enter__()
_FROM_MAKE = ("MAKE", "ARGS", "DATASET", "ROOT", "REPO", "EXTRAS", "VENV")
for _name in [n for n in os.environ if n.startswith(("HF_", "AWS_", "GITHUB_", *_FROM_MAKE))]:
    del os.environ[_name]
os.environ |= _HUB.client_env(_HOME / "client") | {
    "XDG_CACHE_HOME": str(_HOME / "cache"),
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_SYMLINKS": "0" if HAS["links"] else "1",
    # Each new client would parse all of the system's certificates, and Xet wants at least one.
    "SSL_CERT_FILE": str(_HOME / "one.pem"),
}
os.environ.pop("SSL_CERT_DIR", None)
(_HOME / "one.pem").write_text(
    re.findall("-+BEGIN.+?END CERTIFICATE-+", certifi.contents(), re.S)[0]
)


def _only_loopback(event, arguments):
    if event == "socket.connect" and isinstance(address := arguments[1], tuple):
        assert address[0] == "127.0.0.1", f"a test tried to reach {address}"


sys.addaudithook(_only_loopback)
# A background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--full-sweep", action="store_true", help="every failure point, not a slice")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a retry or for another process."""
    from shardship.system import cores

    return cores() + 1


def pytest_collection_finish():
    """As on the command line, the collector need not visit the modules again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_runtest_setup(item):
    if re.search("xlsx|polars", item.name.partition("[")[2]):  # one case of a test, among many
        require("rust")


def pytest_unconfigure():
    shutil.rmtree(_HOME, ignore_errors=True)


@pytest.fixture
def hub():
    _HUB.log.clear()
    _HUB.stats.clear()
    yield _HUB
    _HUB.faults.clear()
    _HUB.limits, _HUB.on_request, _HUB.on_applied = Limits(), None, None
    assert not _HUB.stats["strays"], "a request was meant for another host"


@pytest.fixture
def new_project(tmp_path, hub, monkeypatch):
    """Makes projects whose target is "folder", or a new repo over "lfs" or "xet"."""
    import huggingface_hub.constants

    from tests.support.project import Project

    def make(target="folder"):
        if target == "xet":
            require("rust")
        monkeypatch.setenv("HF_HUB_DISABLE_XET", "0" if target == "xet" else "1")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", target != "xet")
        return Project(Path(tempfile.mkdtemp(dir=tmp_path)), hub, on_hub=target != "folder")

    monkeypatch.setattr("shardship.targets.retry._FIRST_WAIT", 0.01)
    monkeypatch.setattr("shardship.targets.retry._LONGEST_YIELD", 0.05)
    return make


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def on_lfs(new_project):
    return new_project("lfs")


@pytest.fixture(params=["lfs", "xet"])
def on_hub(request, new_project):
    return new_project(request.param)


@pytest.fixture(params=["folder", "lfs", "xet"])
def anywhere(request, new_project):
    return new_project(request.param)


@pytest.fixture(params=["folder", "lfs"])
def either(request, new_project):
    return new_project(request.param)


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """The assets that are read, in order: a slow disk does not spread the reads over threads."""
    from shardship.storage.local import LocalStore

    paths, read_into = [], LocalStore.read_into

    def spy(store, file, buffer):
        paths.append(file.path)
        read_into(store, file, buffer)

    monkeypatch.setattr(LocalStore, "read_into", spy)
    monkeypatch.setattr("shardship.execution.threads._SLOW_SECONDS", float("inf"))
    monkeypatch.setattr("shardship.execution.threads._verdicts", {})
    yield paths
    # Many tests assert that nothing was read, which a blind spy would pass.
    import shardship

    (file := tmp_path / "canary.bin").write_bytes(b"x")
    places = {name: tmp_path / f"canary-{name}" for name in ("out", "work")}
    shardship.diff([{"file": str(file)}], assets={"file": "binary"}, **places)
    assert paths[-1].endswith("canary.bin"), "the spy no longer sees what is read"


@pytest.fixture(scope="module")
def s3():
    require("rust")
    from tests.support.s3 import LoopS3

    with LoopS3() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture
def run_command(monkeypatch):
    """The command line in this process, without its hold on the streams and the signals."""
    import click
    from click.testing import CliRunner

    from shardship.cli import exits
    from shardship.cli.program import main

    def invoke(verb, context):
        context.meta["stdout"] = sys.stdout
        click.Command.invoke(verb, context)

    def run(arguments):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.setattr(exits.Verb, "invoke", invoke)
    monkeypatch.setattr(exits, "forgive_stderr", lambda: None)
    return run
