"""What becomes of a journal that a crash, a full disk or the disk itself has harmed."""

import json
import os
import sys

import pytest

import shardship
from shardship import ConfigError, TransientError
from tests.support.project import run
from tests.support.systems import needs
from tests.writer.conftest import abandon, notes, open_writer, wait_until


def left_behind(project, rows):
    out = open_writer(project)
    out.write(rows)
    abandon(out)
    [segment] = project.work.rglob("*.rows")
    return segment


@pytest.mark.parametrize("cut", [1, 20, 30])
def test_a_torn_last_row_is_left_out(project, cut):
    segment = left_behind(project, notes(0, 3))
    segment.write_bytes(segment.read_bytes()[:-cut])
    shardship.flush(**project.places)
    assert project.rows() == notes(0, 2)
    assert not list(project.work.rglob("*.rows"))


@pytest.mark.parametrize("at", [0, 6, 20])  # in the second frame's mark, length and payload
def test_a_damaged_row_costs_no_other_and_its_file_is_kept(project, caplog, at):
    segment = left_behind(project, notes(0, 3))
    content = bytearray(segment.read_bytes())
    content[len(content) // 3 + at] ^= 0x55
    segment.write_bytes(content)
    shardship.flush(**project.places)
    assert project.rows() == notes(0, 3)[::2]
    [kept] = project.work.rglob("*.rows")
    assert kept.read_bytes() == content and str(kept) in caplog.text


def test_a_journal_whose_flush_had_landed_adds_nothing(project):
    segment = left_behind(project, [{"answer": "yes"}] * 2)
    files = {path: path.read_bytes() for path in segment.parent.iterdir()}
    assert shardship.flush(**project.places).changed
    segment.parent.mkdir()
    for path, content in files.items():
        path.write_bytes(content)
    assert not shardship.flush(**project.places).changed
    assert len(project.rows()) == 2 and not segment.exists()


def test_a_newer_journal_is_refused_and_kept(project):
    header = left_behind(project, notes(0, 1)).with_name("journal.json")
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 2}))
    with pytest.raises(ConfigError, match="Upgrade shardship"):
        shardship.flush(**project.places)
    assert list(project.work.rglob("*.rows"))


def test_rows_are_synced_without_a_flush(project, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), synced.append(os.fstat(file))))
    with open_writer(project) as out:
        out.write(notes(0, 1))
        [segment] = project.work.rglob("*.rows")
        now = segment.stat()
        wait_until(lambda: (now.st_ino, now.st_size) in [(s.st_ino, s.st_size) for s in synced])


@needs("posix")
def test_a_full_disk_fails_one_write(project):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with open_writer(project) as out:
        out.write(notes(0, 1))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
        try:
            with pytest.raises(TransientError, match="no room"):
                out.write({"id": 1, "note": "x" * 2_000_000})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        out.write(notes(1, 2))
    assert project.rows() == notes(0, 2)
    assert not list(project.work.rglob("*.rows"))


@needs("posix")
def test_a_fork_may_exit_inside_the_block(project):
    program = """if True:
        import os, sys, shardship
        with shardship.writer(out=sys.argv[1], work=sys.argv[2]) as out:
            out.write({"id": 0, "note": "n0"})
            if not os.fork():
                sys.exit(7)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """
    result = run([sys.executable, "-c", program, project.out, project.work])
    assert result.returncode == 0, result.stderr
    assert project.rows() == notes(0, 1)
