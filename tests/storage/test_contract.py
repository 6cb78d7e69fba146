"""What every kind of root must do. A new store needs only a line in ROOTS."""

import io
import pickle
import random
import uuid

import pytest
from huggingface_hub import HfApi

from shardship import TransientError
from shardship.model.findings import Fault
from shardship.storage.finder import Finder
from tests.support.archives import pack
from tests.support.project import settle

FILES = {
    "a/b c.txt": b"spaces",
    "a/deep/part-10.txt": b"ten",
    "a/deep/part-2.txt": b"two",
    "a-2/é #%41+.txt": b"odd",
    "big": random.Random(0).randbytes(300_000),
    "empty": b"",
}
HIDDEN = {"a/.DS_Store": b"litter", ".hidden/x": b"litter"}


class Home:
    """Holds the files in a folder, and copies them to wherever a root needs them."""

    def __init__(self, folder, request):
        self.folder, self._request, self._name = folder, request, f"n{uuid.uuid4().hex}"
        self.write(FILES | HIDDEN)

    def write(self, files):
        for path, content in files.items():
            (file := self.folder / "data" / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)

    def packed(self, name):
        (folder := self.folder / "packed").mkdir(exist_ok=True)
        return pack(self.folder / "data", folder / name)

    def in_bucket(self, folder):
        return self._request.getfixturevalue("s3").copy_in(folder, self._name, "in")

    def on_hub(self, folder):
        api, repo = HfApi(), {"repo_id": f"tester/{self._name}", "repo_type": "dataset"}
        api.create_repo(**repo, exist_ok=True)
        api.upload_folder(**repo, folder_path=folder, path_in_repo="in")
        return f"hf://datasets/tester/{self._name}/in"


ROOTS = {
    "folder": lambda home: home.folder / "data",
    "stored zip": lambda home: home.packed("stored.zip"),
    "deflated zip": lambda home: home.packed("deflated.zip"),
    "tar": lambda home: home.packed("plain.tar"),
    "bucket": lambda home: home.in_bucket(home.folder / "data"),
    "zip in a bucket": lambda home: home.in_bucket(home.packed("a.zip").parent) + "/a.zip",
    "hub": lambda home: home.on_hub(home.folder / "data"),
    "tar on the hub": lambda home: home.on_hub(home.packed("a.tar").parent) + "/a.tar",
}


@pytest.fixture(scope="module", params=ROOTS)
def root(request, tmp_path_factory):
    return str(ROOTS[request.param](Home(tmp_path_factory.mktemp("home"), request)))


def test_a_file_is_found_and_read_here_and_on_a_worker(root):
    finder = Finder(root)
    finder.prefetch(FILES)
    files = list(map(finder.file, FILES))
    assert {file.path: file.size for file in files} == {p: len(c) for p, c in FILES.items()}
    for each in (finder, pickle.loads(pickle.dumps(finder))):
        assert list(map(each.read, files)) == list(FILES.values())
    assert Finder(root).are_unchanged(files)


def test_what_is_not_a_file_is_a_fault(root):
    finder = Finder(root)
    for path in ("absent", "a/absent/x", "big/x", "a", "a/deep/part-"):
        with pytest.raises(Fault):
            finder.file(path)
    with pytest.raises(Fault, match=r"nearest match is 'a/deep/part-2\.txt'"):
        finder.file("a/deep/prat-2.txt")


def test_another_unicode_form_keeps_its_name_and_finds_the_content(root):
    finder = Finder(root)
    file = finder.file(written := "a-2/e\N{COMBINING ACUTE ACCENT} #%41+.txt")
    assert (file.path, finder.read(file)) == (written, b"odd")


def test_no_path_leaves_root(root):
    finder = Finder(root)
    assert finder.normalise("..\\big", "a") == finder.normalise(f"{root}/big") == "big"
    for path in ("../x", "a/../../x", "/x", f"{root}/../x", f"{root}-2/x", "s3://other/x"):
        with pytest.raises(Fault, match="outside root"):
            finder.normalise(path)


def test_folders_are_listed_alike(root):
    finder = Finder(root)
    assert finder.walk("") == list(FILES)
    assert finder.walk("a") == list(FILES)[:3]
    assert finder.store.names("a") == {"b c.txt": False, "deep": True, ".DS_Store": False}
    assert (finder.walk("absent"), finder.store.names("absent")) == ([], {})
    parts = ["a/deep/part-2.txt", "a/deep/part-10.txt"]
    assert finder.glob("*/deep/*") == finder.glob("**/part-*") == parts


def test_a_stream_can_seek(root):
    finder, content = Finder(root), FILES["big"]
    with finder.store.open(finder.file("big")) as stream:
        stream.seek(-10, io.SEEK_END)
        assert (stream.read(), stream.read()) == (content[-10:], b"")
        stream.seek(5)
        assert stream.read(3) == content[5:8]
        assert stream.tell() == 8
        assert stream.read() == content[8:]


def test_a_range_can_be_read(root):
    finder, content = Finder(root), FILES["big"]
    for start, stop in ((0, 3), (5, 900), (len(content) - 10, len(content))):
        assert (
            bytes(finder.store.read_range(finder.file("big"), start, stop)) == content[start:stop]
        )


@pytest.mark.parametrize("kind", ROOTS)
def test_a_changed_file_is_never_read_as_the_old_one(kind, tmp_path, request):
    home = Home(tmp_path, request)
    finder = Finder(root := str(ROOTS[kind](home)))
    file = finder.file("a/b c.txt")
    settle()
    home.write({"a/b c.txt": b"SPACES"})
    ROOTS[kind](home)
    assert not Finder(root).are_unchanged([file])
    with pytest.raises(TransientError, match="changed while"):
        Finder(root).read(file)
    for each in (finder, pickle.loads(pickle.dumps(finder))):
        if "hub" in kind:  # the run is pinned to its commit
            assert each.read(file) == b"spaces"
        else:
            with pytest.raises(TransientError, match="changed while"):
                each.read(file)
