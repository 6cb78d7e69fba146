"""What differs by system. Each test runs wherever its subject exists."""

import os
import subprocess
import sys
import threading
import types

import pytest

from shardship import TransientError, system
from shardship.model.findings import Fault
from shardship.storage.finder import Finder
from tests.support.project import settle
from tests.support.systems import needs


@pytest.fixture
def loose_names(monkeypatch):
    """On Linux, a disk that ignores case, as those of macOS and Windows do."""
    if not system.LOOSE_NAMES:
        lstat = os.lstat
        monkeypatch.setattr(system, "LOOSE_NAMES", True)
        monkeypatch.setattr(os, "lstat", lambda path, **more: lstat(str(path).lower(), **more))


def test_only_a_files_own_name_finds_it(tmp_path, loose_names):
    (tmp_path / "img").mkdir()
    (tmp_path / "img/a.png").write_text("a")
    settle()
    finder = Finder(str(tmp_path))
    assert os.lstat(tmp_path / "IMG/A.png") and finder.file("img/a.png")
    for path in ("img/A.png", "IMG/a.png", "img/a.png."):
        with pytest.raises(Fault, match=r"nearest match is 'img/a\.png'"):
            finder.file(path)
    assert [finder.probe(path) for path in ("nul", "img/a.png::$DATA", "*")] == [None] * 3
    settle()
    (tmp_path / "img/made").mkdir()
    (tmp_path / "img/made/by-a-hook").write_text("b")
    assert finder.read(finder.file("img/made/by-a-hook")) == b"b"


def test_bytes_are_read_as_they_are_and_a_rewrite_that_hides_is_noticed(tmp_path):
    (path := tmp_path / "a").write_bytes(b"\r\n\x1a1")
    finder = Finder(str(tmp_path))
    file = finder.file("a")
    assert finder.read(file) == b"\r\n\x1a1"
    settle()
    path.write_bytes(b"\r\n\x1a2")
    os.utime(path, ns=(file.mtime, file.mtime))
    assert not Finder(str(tmp_path)).are_unchanged([file])


def test_a_large_file_is_gone_at_once_and_may_be_deleted_twice(tmp_path):
    (file := tmp_path / "shard").write_bytes(b"x")
    for _ in range(2):
        system.delete_large_file(file)
        assert not file.exists()


def test_a_sync_changes_no_byte(tmp_path):
    (path := tmp_path / "a").write_bytes(b"\r\n\x1a")
    system.sync(path)
    assert path.read_bytes() == b"\r\n\x1a"


@needs("windows")
def test_drives_and_network_paths_are_absolute(tmp_path):
    finder = Finder(str(tmp_path))
    for path in (f"{tmp_path}\\a\\b", f"{str(tmp_path).swapcase()}/a/b"):
        assert finder.normalise(path, "base") == "a/b"
    for path in ("Q:\\a", "\\\\127.0.0.1\\share\\a", "\\a", f"{tmp_path}-2\\a"):
        with pytest.raises(Fault, match="outside root"):
            finder.normalise(path, "base")


@needs("windows", "links")
def test_a_junction_that_leaves_root_is_refused(tmp_path):
    for folder in ("root", "away"):
        (tmp_path / folder).mkdir()
    (tmp_path / "away/a").touch()
    subprocess.run("cmd /c mklink /J root\\junction away", cwd=tmp_path, check=True)
    with pytest.raises(Fault, match="is a link to"):
        Finder(str(tmp_path / "root")).file("junction/a")


@needs("windows")
def test_replacing_an_open_file_waits_for_it_and_then_says_so(tmp_path, monkeypatch):
    (new := tmp_path / "new").write_text("new")
    reader = (old := tmp_path / "old").open("w")
    with monkeypatch.context() as patch, pytest.raises(TransientError, match="another program"):
        patch.setattr(system, "_SECONDS_FOR_OTHERS_TO_CLOSE", 0)
        system.replace(new, old)
    threading.Timer(0.1, reader.close).start()
    system.replace(new, old)
    assert old.read_text() == "new"


def test_names_that_windows_reserves(monkeypatch):
    monkeypatch.setattr(system, "WINDOWS", True)
    reserved = ["nul", "CON.png", "com1 .tar.gz", "a:b", "a?", "a.", "a ", "a\n"]
    fine = ["null.png", "com10", "a.con", "é.png"]
    assert list(filter(system.is_writable_name, reserved + fine)) == fine


def test_a_command_is_quoted_for_windows_shells(monkeypatch):
    monkeypatch.setattr(system, "WINDOWS", True)
    words = ["shardship", "C:\\data\\a.yaml", "R&D", "it's here"]
    assert system.command_line(words) == 'shardship C:\\data\\a.yaml "R&D" "it\'s here"'


@needs("posix")
def test_macos_gets_a_full_sync_where_the_disk_has_one(tmp_path, monkeypatch):
    def refuse(_, command):
        asked.append(command)
        raise OSError("not supported")

    asked = []
    monkeypatch.setitem(sys.modules, "fcntl", types.SimpleNamespace(fcntl=refuse, F_FULLFSYNC=51))
    monkeypatch.setattr(sys, "platform", "darwin")
    system.sync(tmp_path)
    assert asked == [51]
