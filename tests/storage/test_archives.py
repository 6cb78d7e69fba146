"""Zips and tars, read in place."""

import io
import os
import pickle
import random
import shutil
import stat
import struct
import subprocess
import tarfile
import zipfile
import zlib
from unittest.mock import Mock

import pytest

import shardship
from shardship import ConfigError, DataError
from shardship.model.findings import Fault
from shardship.storage import archives
from shardship.storage.archives import ArchiveStore
from shardship.storage.finder import Finder
from tests.support.archives import KINDS, pack
from tests.support.media import picture
from tests.support.project import settle
from tests.support.systems import KILLED, needs

each_kind = pytest.mark.parametrize("kind", KINDS)


def zip_of(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)
    return path


def tar_of(path, members):
    """A member's content may be the type of a link or a device."""
    with tarfile.open(path, "w") as tar:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content.encode()))
            else:
                entry.type, entry.linkname = content, "a"
                tar.addfile(entry)
    return path


def read(root, path):
    finder = Finder(str(root))
    return finder.read(finder.file(finder.normalise(path)))


@each_kind
@pytest.mark.parametrize("top", ["", "./", "{stem}/"])
def test_a_folder_its_zip_and_its_tar_publish_the_same_bytes(project, kind, top):
    project.gallery(manifest="*.jsonl")
    project.upload()
    archive = pack(project.root, project.folder / kind, top.format(stem=kind[:-4]))
    shutil.rmtree(project.root)
    report = project.upload(root=archive, fresh=True)
    assert (report.changed, report.rows.total) == (False, 12)


@each_kind
def test_an_archive_needs_no_manifest_and_macos_litter_is_passed_over(project, kind):
    for number, path in enumerate(["train/cat/é.png", "train/cat-2/a b.png", "test/dog/1.png"]):
        project.write(path, picture(number))
    project.configure().upload()
    for litter in ("__MACOSX/train/cat/._é.png", "train/cat/._é.png", "train/.DS_Store"):
        project.write(litter, "litter")
    report = project.upload(root=pack(project.root, project.folder / kind), fresh=True)
    assert (report.changed, report.rows.total) == (False, 3)


@each_kind
def test_one_changed_member_rebuilds_one_shard(project, kind, monkeypatch):
    def spy(store, file, buffer):
        reads.append(file.path)
        read_into(store, file, buffer)

    def upload():
        settle()
        reads.clear()
        return project.upload(root=project.folder / kind)

    reads, read_into, rows = [], ArchiveStore.read_into, project.gallery(40)
    monkeypatch.setattr(ArchiveStore, "read_into", spy)
    pack(project.root, project.folder / kind)
    assert upload().shards.built > 8
    assert (upload().changed, reads) == (False, [])
    project.write("img/20.png", picture(99))  # in a tar, with the same made-up time
    pack(project.root, project.folder / kind)
    assert upload().shards.built == 1
    assert project.rows() == project.embedded(rows)
    assert kind.endswith(".tar") or len(set(reads)) < 8


def test_an_archive_may_be_the_base_or_anywhere_in_a_path(project):
    members = {"train2017/a.png": picture(1), "__MACOSX/train2017/._a.png": "x"}
    inner = zip_of(project.root / "train2017.zip", members).read_bytes()
    zip_of(project.root / "outer.ZIP", {"in/train2017.zip": inner}, zipfile.ZIP_DEFLATED)
    project.write("folder.zip/a.png", picture(1))
    cells = ["a.png", "train2017/a.png", "../outer.ZIP/in/train2017.zip/a.png"]
    project.write_rows({"image": cell} for cell in [*cells, "../folder.zip/a.png", "A.png"])
    report = project.amend(base="train2017.zip", assets={"image": "image"}).upload(on_error="skip")
    assert [row["image"]["bytes"] for row in project.rows()] == [picture(1)] * 4
    assert project.rows()[0]["image"]["path"] == "train2017.zip/a.png"
    assert "nearest match is 'train2017.zip/a.png'" in report.problems[0].message


@needs("links")
def test_root_may_be_a_folder_in_an_archive_that_is_a_link(tmp_path):
    zip_of(tmp_path / "ab12", {"v1/a": "in", "secret": "out"})
    (tmp_path / "here").mkdir()
    (tmp_path / "here/beside").write_text("out")
    (archive := tmp_path / "here/a.zip").symlink_to(tmp_path / "ab12")
    for path in ("a", "../v1/a", f"{archive}/v1/a"):
        assert read(archive / "v1", path) == b"in"
    for path in ("../secret", "../../beside", "../../../ab12", f"{tmp_path}/here/beside"):
        with pytest.raises(Fault, match="outside root"):
            read(archive / "v1", path)
    with pytest.raises(ConfigError, match="There is nothing in"):
        Finder(f"{archive}/v2")


def test_data_that_lies_one_folder_down_is_pointed_out(tmp_path):
    archive = zip_of(tmp_path / "export.zip", {"pets/rows.csv": "", "__MACOSX/x": ""})
    with pytest.raises(Fault, match=r"nearest match is 'pets/rows\.csv'"):
        read(archive, "rows.csv")


@pytest.mark.parametrize("small", [100, 1_000_000], ids=["on disk", "in memory"])
def test_an_archive_in_a_deflated_zip_is_inflated_once(tmp_path, monkeypatch, small):
    monkeypatch.setattr(archives, "_CHECKED_IN_MEMORY", small)
    inner = tar_of(tmp_path / "in.tar", [(name, name) for name in "abc"]).read_bytes()
    finder = Finder(str(zip_of(tmp_path / "a.zip", {"in.tar": inner}, zipfile.ZIP_DEFLATED)))
    monkeypatch.setattr(zlib, "decompressobj", spy := Mock(wraps=zlib.decompressobj))
    contents = [finder.read(finder.file(path)) for path in finder.members("in.tar")]
    assert (contents, spy.call_count) == ([b"a", b"b", b"c"], 1)


@pytest.mark.parametrize("kind", ["deflated.zip", "plain.tar"])
def test_a_killed_run_resumes(on_lfs, hub, kind):
    def kill_when_due(_):
        if sum("/put/" in each.path for each in hub.log) == 8:
            process.kill()

    rows = on_lfs.gallery(12, shard_size=1)
    on_lfs.options["root"] = pack(on_lfs.root, on_lfs.folder / kind)
    hub.on_request = kill_when_due
    process = subprocess.Popen(on_lfs.command("upload"), stderr=subprocess.DEVNULL)
    assert process.wait(120) == KILLED
    hub.on_request = None
    assert on_lfs.upload().shards.built < 8
    assert on_lfs.rows() == on_lfs.embedded(rows)


def test_members_come_in_stored_order_and_a_later_one_replaces_an_earlier(tmp_path):
    tar_of(tmp_path / "s.tar", [("./s/b", "1"), ("s/._b", "x"), ("s/a", "2"), ("s/b", "3")])
    finder = Finder(str(tmp_path))
    assert finder.members("s.tar") == ["s.tar/s/b", "s.tar/s/a"]
    assert [finder.read(finder.file(path)) for path in finder.members("s.tar")] == [b"3", b"2"]
    assert (finder.walk(""), finder.glob("*.tar/*")) == (["s.tar"], ["s.tar/a", "s.tar/b"])


def test_names_as_windows_and_macos_write_them(tmp_path):
    archive = zip_of(tmp_path / "a.zip", {"d/cafXX": "mac", "d/thY": "dos", "dZw": "win"})
    content = archive.read_bytes().replace(b"cafXX", "café".encode()).replace(b"dZw", b"d\\w")
    archive.write_bytes(content.replace(b"thY", "thé".encode("cp437")))
    assert Finder(str(archive)).walk("") == ["d/café", "d/thé", "d/w"]


@each_kind
@pytest.mark.parametrize("size", [1000, 9_000_000])
def test_a_member_is_seekable_also_on_another_worker(tmp_path, kind, size):
    (folder := tmp_path / "data").mkdir()
    (folder / "big").write_bytes(content := random.Random(0).randbytes(size // 10) * 10)
    finder = Finder(str(pack(folder, tmp_path / kind)))
    file = finder.file("big")
    for store in (finder.store, finder.store, pickle.loads(pickle.dumps(finder)).store):
        with store.open(file) as stream:
            stream.seek(-10, io.SEEK_END)
            assert stream.read() == content[-10:]
            assert stream.seek(5) == 5
            assert stream.read() == content[5:]


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/etc/x", "C:/x", "..\\x"])
def test_a_member_that_leaves_the_archive_is_refused(tmp_path, name):
    for archive in (
        zip_of(tmp_path / "a.zip", {name: ""}),
        tar_of(tmp_path / "a.tar", [(name, "")]),
    ):
        with pytest.raises(DataError, match="leads outside the archive"):
            Finder(str(archive))


def test_links_devices_and_bombs_are_problems_of_their_rows(project, monkeypatch):
    monkeypatch.setattr("shardship.model.limits.EXPANDED_BYTES", 100_000)
    odd = [("soft", tarfile.SYMTYPE), ("hard", tarfile.LNKTYPE), ("pipe", tarfile.FIFOTYPE)]
    tar_of(project.root / "t.tar", [("a", "fine"), *odd])
    (link := zipfile.ZipInfo("link")).external_attr = (stat.S_IFLNK | 0o777) << 16
    members = {link: "a", "bomb": bytes(1_000_000), "small": bytes(99_000)}
    zip_of(project.root / "z.zip", members, zipfile.ZIP_DEFLATED)
    zip_of(project.root / "b.zip", {"a": "a"}, zipfile.ZIP_BZIP2)
    expected = {
        "t.tar/soft": "is a link",
        "t.tar/hard": "is a link",
        "t.tar/pipe": "is not a regular file",
        "z.zip/link": "is a link",
        "z.zip/bomb": "expands to 1,000,000 bytes",
        "b.zip/a": "is compressed by another method",
    }
    project.write_rows({"file": path} for path in [*expected, "t.tar/a", "z.zip/small"])
    report = project.amend(assets={"file": "binary"}).upload(on_error="skip")
    for problem, (path, words) in zip(report.problems, expected.items(), strict=True):
        assert problem.message.startswith(f"{path!r} {words}")
    assert report.rows.total == 2


def test_a_member_that_is_not_what_the_directory_says_is_refused(tmp_path):
    archive = zip_of(tmp_path / "a.zip", {"a": "content"})
    archive.write_bytes(archive.read_bytes().replace(b"content", b"cOntent"))
    with pytest.raises(Fault, match="is damaged in its archive"):
        read(archive, "a")
    zip_of(archive, {"a": bytes(5_000_000)}, zipfile.ZIP_DEFLATED)
    archive.write_bytes(archive.read_bytes().replace(struct.pack("<I", 5_000_000), b"\x09\0\0\0"))
    with pytest.raises(Fault, match="is damaged in its archive"):
        read(archive, "a")


@pytest.mark.parametrize("name", ["rows.jsonl", "in.tar"])
@pytest.mark.parametrize("small", [10, 1_000_000])
def test_a_damaged_member_that_holds_the_rows_stops_the_run(project, monkeypatch, name, small):
    monkeypatch.setattr(archives, "_CHECKED_IN_MEMORY", small)
    row = b'{"text": "content"}'
    inner = tar_of(project.folder / "in.tar", [("a.json", row.decode())]).read_bytes()
    members = {"rows.jsonl": row, "in.tar": inner}
    archive = zip_of(project.root / "a.zip", members, zipfile.ZIP_DEFLATED)
    checksum = struct.pack("<I", zlib.crc32(members[name]))
    archive.write_bytes(archive.read_bytes().replace(checksum, b"torn"))
    with pytest.raises(DataError, match=r"is damaged in its archive"):
        project.configure(manifest=f"a.zip/{name}").upload(on_error="skip")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda tar: tar[:1024],
        lambda tar: tar[:1538],
        lambda tar: tar[:1024] + b"x" * 512 + tar[1536:],
        lambda tar: tar + tar,
        lambda tar: b"",
    ],
    ids=["between members", "in a member", "a bad header", "two joined", "empty"],
)
def test_a_tar_that_is_not_whole_loses_no_member_silently(tmp_path, spoil):
    archive = tar_of(tmp_path / "a.tar", [("x", "first"), ("y", "second")])
    archive.write_bytes(spoil(archive.read_bytes()))
    with pytest.raises(DataError, match=r"a\.tar cannot be read"):
        Finder(str(archive))


def test_what_cannot_be_read_in_place_says_so(tmp_path):
    (tmp_path / "a.tar.gz").write_bytes(b"\x1f\x8b")
    with pytest.raises(ConfigError, match="Unpack it"):
        Finder(str(tmp_path / "a.tar.gz"))
    with pytest.raises(ConfigError, match="Unpack it"):
        shardship.upload(tmp_path / "a.tar.gz", out=tmp_path / "out")
    archive = zip_of(tmp_path / "a.zip", {"a": "content"})
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(DataError, match="not a whole zip file"):
        Finder(str(archive))


def test_unconfined_paths_lie_anywhere_and_show_only_base_names(tmp_path):
    for folder in ("cwd", "other"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.txt").write_text(folder)
    zip_of(tmp_path / "z.zip", {"d/a.txt": "zipped"})
    finder = Finder(str(tmp_path / "cwd"), confined=False)
    cells = ["a.txt", "../other/a.txt", f"{tmp_path}/other/a.txt", f"{tmp_path}/z.zip/d/a.txt"]
    files = [finder.file(finder.normalise(cell)) for cell in cells]
    assert {file.path for file in files} == {"a.txt"}
    worker = pickle.loads(pickle.dumps(finder))
    assert list(map(worker.read, files)) == [b"cwd", b"other", b"other", b"zipped"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(("extra", "reads"), [(20, 1), (5000, 2)])
def test_a_small_member_takes_one_read_unless_its_header_is_long(
    tmp_path, monkeypatch, method, extra, reads
):
    entry, content = zipfile.ZipInfo("a.bin"), random.Random(0).randbytes(3000)
    entry.extra, entry.compress_type = struct.pack("<HH", 0xCAFE, extra) + bytes(extra), method
    finder = Finder(str(zip_of(tmp_path / "data.zip", {entry: content, "b": "b"})))
    file = finder.file("a.bin")
    spy = Mock(wraps=os.open)
    monkeypatch.setattr(os, "open", spy)
    assert (finder.read(file), spy.call_count) == (content, reads)
