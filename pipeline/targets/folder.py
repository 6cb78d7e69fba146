"""A plain folder that `load_dataset` opens. Replacing its card is the atomic step."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock

from .. import system
from ..errors import ConfigError, TargetError
from ..model.lazy import Lazy
from ..model.naming import INDEX_FOLDER, LINKS_FOLDER
from ..model.shards import Blob
from ..model.values import digest
from ..work.durable import partial_path, replacing, sync, writing_under
from ..work.folder import WorkFolder
from .folder_hashes import FolderHashes, Stamp, doubt_hashes
from .retry import Retry
from .target import CARD, Expired, Moved, RemoteFile, Snapshot, Step, Stream, Target

_STAGING = ".staging"
_LOCK = f"{INDEX_FOLDER}/lock"
_OUR_FOLDERS = (f"{INDEX_FOLDER}/", f"{LINKS_FOLDER}/")
_COPY_BYTES = 1 << 20
_TRIES = 20  # at a step that another run can disturb
# Another run removes the staging folder when it finishes. `mkdir` raises the second of these if
# that happens just after it has found the folder there.
_STAGING_WAS_REMOVED = (FileNotFoundError, FileExistsError)


def _version(stamp: Stamp) -> str:
    """A file's version. It leaves out the ctime, which changes when the file gets another name."""
    return str((stamp.size, stamp.mtime))


def _revision(card: bytes, stamps: dict[str, Stamp]) -> str:
    """A digest of the files that a release's plan rests on. Others may change meanwhile."""
    files = [
        (os.fsencode(path), _version(stamp))
        for path, stamp in sorted(stamps.items())
        if path.endswith(".parquet") or (path.startswith(_OUR_FOLDERS) and path != _LOCK)
    ]
    return digest(card, files)


class FolderTarget(Target):
    config_key = "out"

    def __init__(
        self,
        folder: Path,
        retry: Retry,
        subsets: Iterable[str] = (),
        work: WorkFolder | None = None,
    ) -> None:
        """`work` is where hashes are remembered. Give it only if this run holds that folder."""
        self._folder, self.retry, self._subsets = folder, retry, sorted(subsets)
        self.name, self.key = str(folder), digest(os.fsencode(folder))
        self._staging = folder / INDEX_FOLDER / _STAGING / digest(self._subsets)[:8]
        self._hashes = FolderHashes(folder, work.folder_hashes(self.key) if work else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderTarget, (self._folder, self.retry, self._subsets)

    def _stamp(self, path: str) -> Stamp | None:
        try:
            return Stamp.of(self._folder, path)
        except OSError:  # a dangling link, or a file just removed
            return None

    def _stamps(self) -> dict[str, Stamp]:
        stamps, top = {}, os.path.join(self._folder, "")  # pathlib would double the time
        for parent, folders, names in os.walk(top):
            folders[:] = [name for name in folders if name not in (".git", _STAGING)]
            for name in names:
                path = os.path.join(parent, name).removeprefix(top).replace(os.sep, "/")
                if stamp := self._stamp(path):
                    stamps[path] = stamp
        return stamps

    def _card(self) -> bytes:
        try:
            return (self._folder / CARD).read_bytes()
        except (FileNotFoundError, IsADirectoryError):
            return b""

    def _exists(self) -> bool:
        """`Path.is_dir` would hide a path that is too long, from Python 3.14 on."""
        with writing_under(self._folder), suppress(FileNotFoundError, NotADirectoryError):
            return stat.S_ISDIR(self._folder.stat().st_mode)
        return False

    def _moved(self) -> Moved:
        return Moved(f"Someone else changed {self._folder} during this run. Run it again.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self._moved() from None

    def _sha256(self, stamp: Stamp) -> str:
        with self._reading():
            return self._hashes.sha256(stamp)

    def snapshot(self, revision: str | None = None) -> Snapshot:
        """Takes no lock: a listing belongs to the card that stood from its start to its end."""
        if revision:
            raise ConfigError(f"A folder keeps no earlier release, such as {revision}. Add --repo.")
        if not self._exists():
            return Snapshot()
        for _ in range(_TRIES):
            stamp, card, stamps = self._stamp(CARD), self._card(), self._stamps()
            if (card, stamp) == (self._card(), self._stamp(CARD)):
                files = {
                    path: RemoteFile(each.size, _version(each), Lazy(partial(self._sha256, each)))
                    for path, each in stamps.items()
                }
                linked = {p: files.pop(p) for p in stamps if p.startswith(f"{LINKS_FOLDER}/")}
                return Snapshot(
                    _revision(card, stamps),
                    files,
                    address=self._folder.as_posix(),
                    linked=Lazy.precomputed(linked),
                )
        raise self._moved()

    def read(self, snapshot: Snapshot, path: str, start: int = 0, stop: int | None = None) -> bytes:
        with self._reading(), (self._folder / path).open("rb") as file:
            file.seek(start)
            content = file.read(-1 if stop is None else stop - start)
            listed = snapshot.files.get(path) or snapshot.linked.get()[path]
            if _version(Stamp.of(self._folder, path)) != listed.version:
                raise self._moved()
            return content

    def check_access(self) -> None:
        nearest = next(path for path in (self._folder, *self._folder.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise TargetError(f"Cannot write to {nearest}. Choose another folder with --out.")

        for path in (self._folder / name for name in (*self._subsets, INDEX_FOLDER)):
            if path.is_symlink():
                raise TargetError(f"{path} is a link. Make it a folder, or link the whole target.")

    def check_from_worker(self) -> None:
        if not self._folder.is_dir():
            raise TargetError(f"It does not see {self._folder}. Use a folder on a shared disk.")
        self.check_access()

    def create(self) -> None:
        with writing_under(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)

    def prepare_for_workers(self) -> None:
        self.create()  # so that they can show that they see it

    def send(self, file: Path, blob: Blob, likely_name: str) -> None:
        with writing_under(self._folder):
            for _ in range(_TRIES):
                with suppress(*_STAGING_WAS_REMOVED):
                    return self._place(file, self._staging / blob.sha256)
            return self._place(file, self._staging / blob.sha256)

    def send_streams(self, streams: list[Stream]) -> None:
        """These are copied, since a hard link would let an edit of the source alter the dataset."""
        for stream in streams:
            with (
                writing_under(self._folder),
                suppress(*_STAGING_WAS_REMOVED),  # the commit will find the file missing
                replacing(self._staging / stream.blob.sha256) as copy,
                stream.open() as source,
            ):
                shutil.copyfileobj(source, copy, _COPY_BYTES)

    def answers_at(self, address: str) -> bool:
        return address == self._folder.as_posix()

    def _place(self, source: Path, destination: Path) -> None:
        """Give the bytes another name, durably, and without copying them if possible."""
        temporary = partial_path(self._staging)
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)
        sync(temporary)
        destination.parent.mkdir(parents=True, exist_ok=True)
        system.replace(temporary, destination)
        sync(destination.parent)

    def _sources(self, blobs: Iterable[Blob], stamps: dict[str, Stamp]) -> dict[Blob, Path]:
        """Where the bytes of each are: in the staging folder, or published under any name."""
        by_size: dict[int, list[Stamp]] = {}
        for stamp in stamps.values():
            by_size.setdefault(stamp.size, []).append(stamp)
        sources = {}
        for blob in blobs:
            staged = self._stamp(str((self._staging / blob.sha256).relative_to(self._folder)))
            twins = (s for s in by_size.get(blob.size, ()) if self._sha256(s) == blob.sha256)
            if found := (staged if staged and staged.size == blob.size else next(twins, None)):
                sources[blob] = self._folder / found.path
        return sources

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing_under(self._folder):
            (self._folder / INDEX_FOLDER).mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self._folder / _LOCK):
                yield

    def missing(self, blobs: Iterable[Blob]) -> set[Blob]:
        asked = set(blobs)
        return asked - self._sources(asked, self._stamps()).keys()

    def commit(self, revision: str | None, step: Step, message: str) -> str:
        with self._locked():
            if _revision(self._card(), stamps := self._stamps()) != revision:
                raise self._moved()
            stored = {path: blob for path, (blob, content) in step.additions.items() if not content}
            sources = self._sources(stored.values(), stamps)
            for path, blob in stored.items():
                if blob not in sources:
                    raise Expired(f"The staged copy of {path} is gone")
            self._apply(step, sources)
            return _revision(self._card(), self._stamps())

    def _apply(self, step: Step, sources: dict[Blob, Path]) -> None:
        for path, (blob, content) in step.additions.items():
            if content:
                self._write(path, content())
            else:
                self._place(sources[blob], self._folder / path)
        if step.card is not None:
            self._write(CARD, step.card.encode())
        for path in step.deletions:
            (self._folder / path).unlink(missing_ok=True)
            self._remove_empty_folders((self._folder / path).parent)
        # Last, because adding or removing a hard link changes the ctime of the others.
        for blob in sources:
            (self._staging / blob.sha256).unlink(missing_ok=True)
        for path, (blob, _) in step.additions.items():
            if stamp := self._stamp(path):
                self._hashes.remember(stamp, blob.sha256)

    def _write(self, path: str, content: bytes) -> None:
        with replacing(self._folder / path, self._staging) as file:
            file.write(content)
        for folder in Path(path).parents:  # new folders must outlive a power cut too
            sync(self._folder / folder)

    def _remove_empty_folders(self, folder: Path) -> None:
        with suppress(OSError):
            while folder != self._folder:
                folder.rmdir()
                folder = folder.parent

    def abandon(self, keep: dict[Blob, Path]) -> None:
        if not self._staging.is_dir():
            return
        with self._locked():
            for blob, file in keep.items():
                file.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):
                    shutil.move(self._staging / blob.sha256, file)
            shutil.rmtree(self._staging, ignore_errors=True)
            self._remove_empty_folders(self._staging.parent)

    def doubt(self, work: WorkFolder) -> None:
        doubt_hashes(work.folder_hashes(self.key))
