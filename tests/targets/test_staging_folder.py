"""Rivals that publish to one folder share its staging folder, and each removes it at its end."""

import errno
import os
from pathlib import Path

import pytest


@pytest.mark.parametrize("embed", [True, False])
def test_a_rival_removes_it_just_as_it_is_found_to_exist(project, monkeypatch, embed):
    make_folder, raced = os.mkdir, []

    def mkdir(path, *arguments):
        if Path(path).parent.name == ".staging" and not raced:
            raced.append(path)
            raise FileExistsError(errno.EEXIST, "File exists", str(path))
        make_folder(path, *arguments)

    monkeypatch.setattr(os, "mkdir", mkdir)
    project.write("a.bin", b"content")
    project.write_rows([{"file": "a.bin"}], "rows.jsonl")
    project.configure(manifest="rows.jsonl", assets={"file": {"type": "binary", "embed": embed}})
    assert project.upload().rows.total == 1
    assert raced
    assert not project.verify().problems
