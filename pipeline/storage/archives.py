"""Lets a path pass through a zip or a tar as through a folder. Nothing is unpacked beforehand."""

from __future__ import annotations

import os
import posixpath
import re
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple

from ..errors import ConfigError, DataError
from ..model.assets import File
from ..model.findings import Fault, Finding, fatal_faults
from ..model.questions import question
from ..work.durable import writing_under
from .archive_formats import Damaged, Member, content_offset, read_directory, read_member
from .local import ALLOWED
from .memo import Memo
from .ranges import Fetch, Neighbours, fill, open_ranges, ranges_of
from .store import Probe, Store, Wrapper, changed_during_run, folders_of, in_walk_order, is_hidden

_ARCHIVE_FOLDER = re.compile(r"\.(?:zip|tar)(?=/)", re.IGNORECASE)
_MEMBER = "member://"  # starts the location of every member, which no path or key can
_DAMAGED = "is damaged in its archive. Restore the archive."
_CHECKED_IN_MEMORY = 8_000_000


def is_archive(path: str) -> bool:
    return path.lower().endswith((".zip", ".tar"))


def is_inside_archive(path: str) -> bool:
    """Whether a path on this machine passes through a zip or a tar."""
    return any(is_archive(each.name) and os.path.isfile(each) for each in PurePath(path).parents)


def refuse_compressed_archive(path: str) -> None:
    """Refuse the kinds of archive that cannot be read from the middle."""
    if re.search(r"\.(tar\.\w+|tgz|tbz2?|txz|7z|rar)$", path, re.I) and os.path.isfile(path):
        raise ConfigError(
            f"{path} cannot be read in place, as a .zip or an uncompressed .tar can. Unpack it."
        )


def names_an_archive(path: str) -> list[str]:
    """The beginnings of a path that end like an archive's name, the longest first."""
    return [path[: match.end()] for match in _ARCHIVE_FOLDER.finditer(f"{path}/")][::-1]


class _Archive(NamedTuple):
    file: File
    # `pets.zip` is often made from the folder `pets`, and then stands for that folder: "pets/".
    wrapper: str


class _Directory(NamedTuple):
    wrapper: str
    names: list[str]  # in stored order
    folders: dict[str, dict[str, bool]]  # as `Store.names` gives them


class ArchiveStore(Wrapper):
    """An archive costs one probe, and one read of its directory."""

    def __init__(self, store: Store, zip_encoding: str | None = None) -> None:
        super().__init__(store)
        self._zip_encoding = zip_encoding
        self._doubtful_names: dict[str, str] = {}  # one for each zip that has any
        self._archives = Memo(self._find_archive)
        self._members = Memo[Member | None](lambda _: None)  # by the archive's path and their name
        self._directory = lru_cache(4)(self._read_directory)
        self._neighbours = Neighbours(store.read_range)
        self._in_memory = lru_cache(8)(lambda file: b"".join(self._content(file)))
        self._inflated = lru_cache(16)(self._inflate)

    def _find_archive(self, path: str) -> _Archive | Fault | None:
        found = self.probe(path)
        if isinstance(found, File):
            try:
                return _Archive(found, self._directory(found).wrapper)
            except Fault as fault:
                return fault.copy()
        return None if found is None or found.kind == "not_a_file" else found

    def _read_directory(self, archive: File) -> _Directory:
        with self.open(archive) as stream:
            # Of two members with one name the later counts, as when the archive is unpacked.
            listed = read_directory(archive.path, stream, archive.size, self._zip_encoding)
            members = {member.name: member for member in listed}
        if doubtful := [name for name, member in members.items() if member.is_name_doubtful]:
            self._doubtful_names[archive.path] = doubtful[0]
        self._members.remember({f"{archive.path}/{name}": m for name, m in members.items()})
        folders = folders_of(members)
        stem = posixpath.basename(archive.path)[: -len(".zip")]
        is_wrapped = [name for name in folders[""] if not is_hidden(name)] == [stem]
        is_wrapped = is_wrapped and stem in folders and stem not in folders[stem]
        return _Directory(f"{stem}/" if is_wrapped else "", list(members), folders)

    def questions(self) -> list[Finding]:
        text = (
            "its names are not UTF-8, and in the zip format's own encoding one reads {!r}. Name "
            "theirs in the config, as in `zip_encoding: gbk` or `zip_encoding: cp932`."
        )
        names = sorted(self._doubtful_names.items())
        return [question("zip_names", text.format(name), path) for path, name in names]

    def _enter(self, path: str) -> tuple[_Archive, str] | Fault | None:
        """The innermost archive on the way to `path`, and the stored name of the rest.

        The path of a folder ends in a slash, and so does its stored name.
        """
        for candidate in names_an_archive(posixpath.dirname(path)):
            if isinstance(archive := self._archives[candidate], Fault):
                return archive
            if archive:
                name = path[len(candidate) + 1 :]
                is_whole = f"{name}/".startswith(archive.wrapper)
                return archive, name if is_whole else archive.wrapper + name
        return None

    def probe(self, path: str) -> Probe:
        entered = self._enter(path) if _ARCHIVE_FOLDER.search(path) else None
        if not isinstance(entered, tuple):
            return entered or self._store.probe(path)
        archive, name = entered
        if not (member := self._members[f"{archive.file.path}/{name}"]):
            return None
        if member.refusal:
            return Fault("refused_member", path, member.refusal)
        return _as_file(path, member, archive.file)

    def probe_many(self, paths: Sequence[str]) -> list[Probe]:
        if not _ARCHIVE_FOLDER.search("\n".join(paths)):
            return self._store.probe_many(paths)
        loose = [path for path in paths if not _ARCHIVE_FOLDER.search(path)]
        found = dict(zip(loose, self._store.probe_many(loose), strict=True))
        return [found[path] if path in found else self.probe(path) for path in paths]

    def names(self, folder: str) -> dict[str, bool]:
        if not isinstance(entered := self._enter(f"{folder}/"), tuple):
            return self._store.names(folder)
        return self._directory(entered[0].file).folders.get(entered[1].rstrip("/"), {})

    def walk(self, folder: str) -> Iterator[str]:
        """An archive that lies in `folder` is a file. It is entered only if `folder` names it."""
        if isinstance(entered := self._enter(f"{folder}/"), Fault):
            raise entered.copy()
        if not entered:
            return self._store.walk(folder)
        archive, prefix = entered
        names = self._directory(archive.file).names
        paths = (f"{folder}/{name[len(prefix) :]}" for name in names if name.startswith(prefix))
        return in_walk_order(paths, folder)

    def members(self, archive: str) -> list[str]:
        if not isinstance(found := self._archives[archive], _Archive):
            raise found.copy() if found else Fault("missing_file", archive)
        names = self._directory(found.file).names
        return [f"{archive}/{name}" for name in names if not any(map(is_hidden, name.split("/")))]

    def _locate(self, file: File) -> tuple[File, Member]:
        """Finds the member again, since `file` may come from another process or an earlier run."""
        path = file.location.removeprefix(_MEMBER)
        if not self._members.get(path):
            self._enter(path)  # reads the directory
        if (member := self._members[path]) and not member.refusal:
            found = self._archives[path.removesuffix(f"/{member.name}")]
            if isinstance(found, _Archive) and _as_file(file.path, member, found.file) == file:
                return found.file, member
        raise changed_during_run(file)

    def read_into(self, file: File, buffer: memoryview) -> None:
        if file.location.startswith(_MEMBER):
            fill(buffer, self._content(file))
        else:
            self._store.read_into(file, buffer)

    def open(self, file: File) -> AbstractContextManager[BinaryIO]:
        if file.location.startswith(_MEMBER):
            return open_ranges(self._ranges(file), file.size)
        return self._store.open(file)

    def _content(self, file: File) -> Iterator[bytes | memoryview]:
        archive, member = self._locate(file)
        try:
            yield from read_member(self._ranges(archive), archive.size, member)
        except Damaged:
            raise Fault("refused_member", file.path, _DAMAGED) from None

    def _ranges(self, file: File) -> Fetch:
        """Reads any part of an archive or of a member."""
        if not file.location.startswith(_MEMBER):
            is_remote = bool(file.etag)
            return partial((self._neighbours if is_remote else self._store).read_range, file)
        archive, member = self._locate(file)
        if member.checksum is not None and member.size <= _CHECKED_IN_MEMORY:
            content = memoryview(self._in_memory(file))
            return lambda start, stop: content[start:stop]
        if member.is_deflated:
            return self._inflated(file)
        fetch = self._ranges(archive)
        try:
            offset = content_offset(fetch, archive.size, member)
        except Damaged:
            raise DataError(f"{file.path} {_DAMAGED}") from None
        return lambda start, stop: fetch(offset + start, offset + stop)

    def _inflate(self, file: File) -> Fetch:
        """A temporary copy, since deflated data cannot be read from the middle."""
        with writing_under(Path(tempfile.gettempdir())), fatal_faults():
            copy = tempfile.TemporaryFile()  # noqa: SIM115  It has no name, so a kill frees it.
            weakref.finalize(fetch := ranges_of(copy), copy.close)
            copy.writelines(self._content(file))
            copy.flush()
        return fetch


def _as_file(path: str, member: Member, archive: File) -> File:
    location = f"{_MEMBER}{archive.path}/{member.name}"
    if member.checksum is not None:  # so a member that did not change is not even read again
        return File(path, member.size, etag=f"{member.checksum:08x}", location=location)
    # A tar's own times are often made up, so any change to it makes every member a suspect.
    return File(path, member.size, archive.mtime, archive.ctime, archive.etag, location)


class Subtree(Wrapper):
    """One folder of an archive, as the root."""

    _store: ArchiveStore

    def __init__(self, store: ArchiveStore, folder: str) -> None:
        super().__init__(store)
        self._prefix = f"{folder}/"

    def _outer(self, path: str) -> str:
        return path if path.startswith(f"{ALLOWED}/") else (self._prefix + path).rstrip("/")

    def _renamed(self, found: Probe, path: str) -> Probe:
        if not isinstance(found, File):
            return found
        location = found.location or self._store.location(found.path)
        return File(path, found.size, found.mtime, found.ctime, found.etag, location)

    def probe_many(self, paths: Sequence[str]) -> list[Probe]:
        found = self._store.probe_many(list(map(self._outer, paths)))
        return list(map(self._renamed, found, paths))

    def relative(self, text: str) -> str:
        outer = posixpath.normpath(self._prefix + text) if text.startswith("..") else text
        if outer == text or outer.startswith(".."):
            outer = self._store.relative(outer)
        if not f"{outer}/".startswith((self._prefix, f"{ALLOWED}/")):
            raise Fault("outside_root", text)
        return f"{outer}/".removeprefix(self._prefix)[:-1]

    def location(self, path: str) -> str:
        return self._store.location(self._outer(path))

    def names(self, folder: str) -> dict[str, bool]:
        return self._store.names(self._outer(folder))

    def walk(self, folder: str) -> Iterator[str]:
        return (path.removeprefix(self._prefix) for path in self._store.walk(self._outer(folder)))

    def members(self, archive: str) -> list[str]:
        paths = self._store.members(self._outer(archive))
        return [path.removeprefix(self._prefix) for path in paths]

    def questions(self) -> list[Finding]:
        return self._store.questions()
