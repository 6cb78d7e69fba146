"""The commands on Windows' Python under Wine, beside Linux's. `make test-windows` runs this."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.media import picture
from tests.support.project import CHECKOUT

pytestmark = pytest.mark.skipif("WINDOWS_PYTHON" not in os.environ, reason="see make test-windows")
NAMES = ["été/café.png", "été/猫 1.png", *(f"plain/{n}.png" for n in range(10))]


def start(project, *arguments, windows=True):
    """Paths are relative to the project's folder, so that they mean the same on both systems."""
    python = ["wine", os.environ["WINDOWS_PYTHON"]] if windows else [sys.executable]
    return subprocess.Popen(
        [*python, "-m", "shardship", *map(str, arguments), "--json"],
        cwd=project.folder,
        env=os.environ | {"PYTHONPATH": f"{'Z:' * windows}{CHECKOUT}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def run(project, *arguments, windows=True):
    process = start(project, *arguments, windows=windows)
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors.decode(errors="replace")
    return json.loads(output)


def write_data(project):
    for number, name in enumerate(NAMES):
        project.write(name, picture(number))
    lines = [f"k{n},{name.replace('/', chr(92))},é\r\n" for n, name in enumerate(NAMES)]
    project.write("rows.csv", "id,image,note\r\n" + "".join(lines))


def target(project):
    return ["--repo", project.repo] if project.repo else ["--out", "out"]


def test_every_command_works_and_gives_the_shards_that_linux_gives(either):
    write_data(either)
    run(either, "init", "data")
    with (either.root / "shardship.yaml").open("a") as config:
        config.write("shard_size: 4kB\n")
    assert run(either, "diff", "data", *target(either))["rows"]["added"] == 12
    assert run(either, "upload", "data", *target(either))["shards"]["total"] > 2
    assert [row["image"] for row in either.rows()] == list(map(either.file, NAMES))
    run(either, "upload", "data", "--out", "linux", windows=False)
    on_linux = (either.folder / "linux").rglob("*.parquet")
    assert {name.split("/")[-1] for name in either.shards()} == {path.name for path in on_linux}
    for windows in (True, False):
        assert not run(either, "upload", "data", *target(either), windows=windows)["changed"]
    run(either, "verify", "data", *target(either))
    run(either, "pull", either.repo or "out", "pulled")
    for number, name in enumerate(NAMES):
        assert (either.folder / "pulled" / name).read_bytes() == picture(number)
    either.write("né/new.png", picture(99))
    either.write("more.csv", "id,image,note\r\nk99,né\\new.png,ü\r\n")
    append = ["upload", "data/more.csv", *target(either), "--mode", "append"]
    assert [run(either, *append)["rows"]["added"] for _ in range(2)] == [1, 0]
    assert either.rows()[12:] == [{"id": "k99", "image": either.file("né/new.png"), "note": "ü"}]


def test_a_killed_upload_resumes(on_lfs, hub):
    def kill_when_due(_):
        if sum("/put/" in each.path for each in hub.log) == 8:
            process.kill()

    rows = on_lfs.gallery(12, shard_size=1)
    command = ["upload", "shardship.yaml", *target(on_lfs), "--workers", 1]
    hub.on_request = kill_when_due
    process = start(on_lfs, *command)
    process.communicate(timeout=300)
    assert (process.returncode, on_lfs.shards()) == (-9, {})
    hub.on_request = None
    assert 0 < run(on_lfs, *command)["shards"]["uploaded"] < 12
    assert on_lfs.rows() == on_lfs.embedded(rows)
