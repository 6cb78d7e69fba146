"""From a path as someone wrote it to a file under root. Each distinct file is probed once."""

from __future__ import annotations

import difflib
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..model.assets import Asset, File, published_path
from ..model.findings import Fault, Finding
from ..system import is_absolute, slashed
from .archives import ArchiveStore, Subtree, is_archive, names_an_archive, refuse_compressed_archive
from .bucket import BucketStore
from .downloads import DOWNLOAD, DownloadStore
from .globs import compile_glob
from .local import LocalStore
from .memo import Memo
from .store import Probe, Store, is_hidden, nothing_in, refuse_lfs_pointer
from .unconfined import UnconfinedStore
from .urls import has_query, is_url, is_web_url, path_for_url, without_secrets

if TYPE_CHECKING:
    from .hub import HubStore

# Searching for a similar name is slow, and only the first few misses are ever shown.
_SIMILARITY_SEARCHES = 10
_SIMILARITY_CANDIDATES = 20_000


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


@dataclass(eq=False)
class Finder:
    """One run's view of root. Its fields are all that a worker needs to have the same view."""

    root: str
    allow_roots: tuple[str, ...] = ()
    retry_for: float = 60
    own_folders: tuple[str, ...] = ()  # those under root that shardship writes, and so are not data
    confined: bool = True  # if not, a path may lead anywhere, and `file` gives its base name
    allow_hosts: tuple[str, ...] = ()
    downloads: Path | None = None  # the folder that keeps what URLs gave
    zip_encoding: str | None = None
    token: str | None = field(default=None, repr=False)
    commit: str | None = None  # of a root on the Hub, once it has been opened
    run: str = field(default_factory=lambda: os.urandom(8).hex())  # a worker keeps nothing older

    def __post_init__(self) -> None:
        self.roots = (self.root, *self.allow_roots)
        self._own = tuple(f"{folder}/" for folder in self.own_folders)
        self._root_store = self._open_root()
        self.store = DownloadStore(
            self._root_store, self.downloads, self.allow_hosts, self.retry_for
        )
        self._probes = Memo(self.store.probe)
        self._spellings = Memo[str | None](lambda _: None)  # by folder and spelling: the real name
        self._has_spellings = Memo(self._learn_spellings)
        self._searches_left = _SIMILARITY_SEARCHES

    def _open_root(self) -> ArchiveStore | Subtree:
        if not self.confined:
            return ArchiveStore(UnconfinedStore(self.root, self._open_repo), self.zip_encoding)
        path = self.root.rstrip("/") if is_url(self.root) else slashed(self.root)
        for archive in reversed(names_an_archive(path)):
            parent, _, name = archive.rpartition("/")
            if is_url(parent) or os.path.isfile(archive):
                # The archive may be a link, as in a cache. The user named it, so it is followed.
                store = ArchiveStore(self._open_folder(f"{parent}/", archive), self.zip_encoding)
                if isinstance(store.probe(name), File):
                    if not store.names(folder := path[len(parent) + 1 :]):
                        raise nothing_in(path)
                    return Subtree(store, folder)
        refuse_compressed_archive(path)
        return ArchiveStore(self._open_folder(path), self.zip_encoding)

    def _open_folder(self, path: str, follow: str | None = None) -> Store:
        if path.startswith("hf://"):
            store = self._open_repo(path.rstrip("/"))
            self.commit = store.commit
            return store
        if is_url(path):
            return BucketStore(path, self.retry_for)
        return LocalStore(os.path.normpath(path), self.allow_roots, follow)

    def _open_repo(self, url: str) -> HubStore:
        from .hub import HubStore  # the Hub's client is slow to import

        return HubStore(url, self.retry_for, self.commit, self.token)

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_this_worker, astuple(self)

    def inside(self, archive: str) -> Finder:
        """A finder whose root is an archive under this one."""
        return replace(self, root=f"{self.root}/{archive}", own_folders=())

    def questions(self) -> list[Finding]:
        """About the zips that have been opened so far."""
        return self._root_store.questions()

    def normalise(self, text: str, base: str = "", asset: Asset | None = None) -> str:
        """The path relative to root, worked out as text. A Fault if it leaves root.

        A URL that `asset` may download gets a reference, which the other methods take as a path.
        """
        if ":" in text and is_url(url := text.strip()):
            if asset and asset.download and is_web_url(url):
                return self.store.reference(url, asset.type.kind, asset.download)
            return self.store.relative(url)
        path = text.replace("\\", "/")
        path = posixpath.normpath(f"{base}/{path}" if base and not is_absolute(path) else path)
        if path.startswith("../") or path == ".." or is_absolute(path):
            return self.store.relative(path)
        return "" if path == "." else path

    def prefetch(self, paths: Iterable[str]) -> dict[str, Probe]:
        """Probe many paths together, which hides the latency of a network."""
        distinct = dict.fromkeys(paths)
        known = self._probes.recall(distinct)
        if new := [path for path in distinct if path not in known]:
            known.update(zip(new, self.store.probe_many(new), strict=True))
            self._probes.remember(known)
        return known

    def are_unchanged(self, files: list[File]) -> bool:
        """Whether files that an earlier run found are still as they were then."""
        if downloads := [file for file in files if file.location.startswith(DOWNLOAD)]:
            references = list(map(self.store.reference_of, downloads))
            now = self.prefetch(references)
            if [now[each] for each in references] != downloads or self.store.remarks:
                return False
            files = [file for file in files if not file.location.startswith(DOWNLOAD)]
        if not self.confined:
            return not files  # a base name does not say which path was asked for
        paths = [file.path for file in files]
        found = list(map(self.prefetch(paths).__getitem__, paths))
        return found == files or list(map(self.probe, paths)) == files

    def probed(self, paths: Iterable[str]) -> list[File]:
        """The files among these that are found already, for another process's finder to adopt."""
        return [file for file in self._probes.recall(paths).values() if isinstance(file, File)]

    def adopt(self, files: Iterable[File]) -> None:
        offered: dict[str, Probe] = {file.path: file for file in files}
        self._probes.remember(offered | self._probes.recall(offered))

    def probe(self, path: str) -> Probe:
        found = self._probes[path]
        if found is None and (not path.isascii() or " " in path):
            other = self._respell(path)
            if other and _composed(other) == "/".join(map(_composed, path.split("/"))):
                found = self._probes[other]
                if isinstance(found, File):
                    return self._under_name(found, path)
        return found

    def is_respelt(self, found_path: str) -> bool:
        """Whether its file was found only under another Unicode form, or without its padding."""
        return self._probes[found_path] is None

    def _under_name(self, file: File, written: str) -> File:
        """The file under the name to publish, which must not depend on the disk's spelling."""
        path = "/".join(part.strip() for part in written.split("/"))
        location = file.location or self.store.location(file.path)
        return msgspec.structs.replace(file, path=path, location=location)

    def file(self, path: str) -> File:
        found = self.probe(path)
        if isinstance(found, File):
            if self.confined or path.startswith(DOWNLOAD):
                return found
            return self._under_name(found, posixpath.basename(path))
        if found is not None:
            raise found.copy()
        near = self._respell(path) or self._similar(path)
        if near and near != path:
            raise Fault("missing_file", path, near)
        raise Fault("missing_file", path)

    def is_named_by_content(self, path: str) -> bool:
        """Whether it is a URL with a query, whose published path is known only once fetched."""
        return path.startswith(DOWNLOAD) and has_query(self.store.url(path))

    def published_name(self, path: str) -> str | None:
        """The path that a file would have in a shard. As far as possible, it need not exist."""
        if self.is_named_by_content(path):
            found = self.probe(path)
            return found.path if isinstance(found, File) else without_secrets(self.store.url(path))
        if path.startswith(DOWNLOAD):
            return path_for_url(self.store.url(path), "")
        return published_path(path if self.confined else posixpath.basename(path))

    def read(self, file: File) -> bytes:
        buffer = bytearray(file.size)
        self.store.read_into(file, memoryview(buffer))
        refuse_lfs_pointer(file.path, memoryview(buffer))
        return bytes(buffer)

    def _respell(self, path: str) -> str | None:
        """The existing path that differs only in case, padding or Unicode form."""
        found = ""
        for part in path.split("/"):
            self._has_spellings[found]  # lists the folder, the first time that it is asked for
            spellings = (self._spellings[f"{found}/{spell(part)}"] for spell in _SPELLINGS)
            name = next(filter(None, spellings), None)
            if name is None:
                return None
            found = posixpath.join(found, name)
        return found

    def _learn_spellings(self, folder: str) -> None:
        names = sorted(self.store.names(folder))
        for spell in reversed(_SPELLINGS):  # so that the closer spelling wins
            self._spellings.remember({f"{folder}/{spell(name)}": name for name in names})

    def _similar(self, path: str) -> str | None:
        if self._searches_left <= 0:
            return None
        self._searches_left -= 1
        # An archive often holds the data one folder further down than was meant.
        top = [name for name in self.store.names("") if not is_hidden(name)]
        if len(top) == 1 and isinstance(self.probe(deeper := f"{top[0]}/{path}"), File):
            return deeper
        found = ""
        for part in path.split("/"):
            names = self.store.names(found)
            if part not in names:
                close = difflib.get_close_matches(part, sorted(names)[:_SIMILARITY_CANDIDATES], 1)
                if not close:
                    return None
                part = close[0]
            found = posixpath.join(found, part)
        return found

    def is_own(self, path: str) -> bool:
        return path.startswith(self._own)

    def walk(self, folder: str) -> list[str]:
        return [path for path in self.store.walk(folder) if not self.is_own(path)]

    def members(self, archive: str) -> list[str]:
        """The paths of a zip's or a tar's members in stored order, leaving out hidden ones."""
        return self._root_store.members(archive)

    def glob(self, pattern: str) -> list[str]:
        """Matching files in natural order, so that `part-2` comes before `part-10`."""
        paths, parts = [""], pattern.split("/")
        for depth, part in enumerate(parts, 1):
            if part == "**":
                rest = compile_glob("/".join(parts[depth - 1 :]))
                paths = [
                    path
                    for folder in paths
                    for path in self.store.walk(folder)
                    if rest.match(path[len(folder) :].lstrip("/"))
                ]
                break
            is_last, fits = depth == len(parts), compile_glob(part).match
            paths = [
                posixpath.join(folder, name)
                for folder in paths
                for name, is_folder in self.store.names(folder).items()
                if is_folder != is_last or (is_archive(part) and not is_last)
                if name == part or (fits(name) and not is_hidden(name))
            ]
        return sorted((path for path in paths if not self.is_own(path)), key=_natural)


def folded(name: str) -> str:
    """What the spellings of one name have in common, on any disk."""
    return _composed(name).casefold()


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, _composed, folded)


def _natural(path: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path


@lru_cache(maxsize=1)
def _on_this_worker(*arguments: Any) -> Finder:
    """The tasks of one run share a finder on each worker, and so its probes and connections."""
    return Finder(*arguments)
