"""What is known about paths stays small in memory, and no file is probed twice for that."""

import os
import time
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardship.model.findings import Fault
from shardship.storage.finder import Finder
from shardship.storage.memo import Memo


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr("shardship.storage.memo._ENTRIES_IN_MEMORY", 20)
    monkeypatch.setattr("shardship.storage.local._ENTRIES_AT_ONCE", 10)


def test_each_key_is_computed_once_however_many_threads_ask():
    def compute(key):
        computed.append(key)
        time.sleep(0.001)
        return key.upper()

    computed, memo = [], Memo(compute)
    keys = [f"k\udcff{n // 4 % 100}" for n in range(1200)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(memo.__getitem__, keys)) == [key.upper() for key in keys]
    assert len(computed) == 100
    assert len(memo) <= 20


def test_probes_come_back_from_disk_as_they_were(tmp_path, monkeypatch):
    paths = [f"d{n % 50}/{n}" for n in range(200)]
    for path in paths:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(path)
    probed, lstat, finder = Counter(), os.lstat, Finder(str(tmp_path))
    monkeypatch.setattr(os, "lstat", lambda path: probed.update([path]) or lstat(path))
    assert finder.probe("d1").kind == "not_a_file"
    for _ in range(2):
        for start in range(0, 200, 15):
            finder.prefetch(some := paths[start : start + 15])
            assert [finder.file(path).size for path in some] == list(map(len, some))
    assert finder.are_unchanged(list(map(finder.file, paths)))
    assert {probed[f"{tmp_path.as_posix()}/{path}"] for path in paths} == {1}
    assert finder.probe("d1").facts == ("d1", "a folder")
    with pytest.raises(Fault, match="nearest match is 'd7/107'"):
        finder.file("D7/107")


def test_memory_does_not_grow_with_files_folders_or_misses(tmp_path):
    def held_after(count):
        for number in range(count):
            (tmp_path / f"{count}/{number}").mkdir(parents=True)
            (tmp_path / f"{count}/{number}/a").touch()
        tracemalloc.start()
        finder = Finder(str(tmp_path))
        for number in range(count):
            finder.prefetch([f"{count}/{number}/a", f"{count}/{number}/absent"])
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held

    held_after(30)  # imports sqlite3
    assert held_after(1000) - held_after(100) < 100_000
