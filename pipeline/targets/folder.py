"""A plain folder that `load_dataset` opens. Replacing its card is the atomic step."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import msgspec
import xxhash

from ..errors import TargetError
from ..model.lazy import Lazy
from ..model.naming import INDEX_FOLDER, shard_owner
from ..model.shards import Blob
from ..model.values import digest, pack
from ..work import checkpoints
from ..work.durable import partial_path, replacing, sha256_of, sync, writing_under
from .retry import Retry
from .target import CARD, Expired, Moved, RemoteFile, Snapshot, Step

_STAGING = ".staging"
_Stamp = tuple[str, int, int, int]


class FolderTarget:
    has_history = False
    files_per_commit: int | None = None
    pull_request: str | None = None

    def __init__(self, folder: Path, retry: Retry, subsets: Iterable[str] = ()) -> None:
        self._folder, self.retry, self._subsets = folder, retry, sorted(subsets)
        self.name, self.key = str(folder), digest(os.fsencode(folder))
        self._staging = folder / INDEX_FOLDER / _STAGING / digest(self._subsets)[:8]
        self._hashes: dict[_Stamp, str] = {}
        self._journal: checkpoints.Journal | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderTarget, (self._folder, self.retry, self._subsets)

    def remember_hashes_in(self, path: Path) -> None:
        """So that a run with no change need not read the published shards."""
        self._journal = checkpoints.Journal(path, self.key)
        frames = [payload for _, payload in self._journal.read()]
        self._hashes = dict(msgspec.msgpack.decode(f, type=tuple[_Stamp, str]) for f in frames)

    def _stamp(self, path: str) -> _Stamp:
        status = (self._folder / path).stat()
        return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _remember(self, stamp: _Stamp, sha256: str) -> str:
        self._hashes[stamp] = sha256
        if self._journal:
            self._journal.append(pack((stamp, sha256)))
        return sha256

    def _sha256(self, stamp: _Stamp) -> str:
        return self._hashes.get(stamp) or self._remember(stamp, sha256_of(self._folder / stamp[0]))

    def _revision(self) -> str | None:
        if not self._folder.is_dir():
            return None
        card = self._folder / CARD
        return xxhash.xxh3_128_hexdigest(card.read_bytes() if card.is_file() else b"")

    def snapshot(self, revision: str | None = None) -> Snapshot:
        head, files = self._revision(), {}
        for parent, folders, names in os.walk(self._folder):
            folders[:] = [name for name in folders if name not in (".git", _STAGING)]
            for name in names:
                with suppress(OSError):  # a dangling link, or a file just removed
                    stamp = self._stamp(Path(parent, name).relative_to(self._folder).as_posix())
                    sha256 = Lazy(partial(self._sha256, stamp))
                    files[stamp[0]] = RemoteFile(stamp[1], str(stamp[1:3]), sha256)
        return Snapshot(head, files)

    def read(self, snapshot: Snapshot, path: str, start: int = 0, stop: int | None = None) -> bytes:
        with (self._folder / path).open("rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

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

    def check_card(self, text: str) -> None:
        """A folder takes any metadata."""

    def create(self) -> None:
        with writing_under(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)

    def send(self, file: Path, blob: Blob, likely_name: str) -> None:
        with writing_under(self._folder):
            self._place(file, self._staging / blob.sha256)

    def take_back(self, blob: Blob, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self._staging / blob.sha256, file)
        self._remove_empty_folders(self._staging)

    def _place(self, source: Path, destination: Path) -> None:
        """Give the bytes another name, durably, and without copying them if possible."""
        temporary = partial_path(self._staging)
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)
        sync(temporary)
        destination.parent.mkdir(parents=True, exist_ok=True)
        temporary.replace(destination)
        sync(destination.parent)

    def _is_staged(self, blob: Blob) -> bool:
        path = self._staging / blob.sha256
        return path.is_file() and path.stat().st_size == blob.size

    def missing(self, blobs: Iterable[Blob]) -> set[Blob]:
        return {blob for blob in blobs if not self._is_staged(blob)}

    def hold(self, blobs: list[Blob]) -> None:
        """Nothing expires here."""

    def commit(self, parent: Snapshot, revision: str | None, step: Step, message: str) -> str:
        with writing_under(self._folder):
            self._staging.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self._folder / INDEX_FOLDER / "lock"):
                if self._revision() != revision:
                    raise Moved(f"The card in {self._folder} changed")
                self._apply(parent, step)
                return str(self._revision())

    def _apply(self, parent: Snapshot, step: Step) -> None:
        shards = {path: file for path, file in parent.files.items() if shard_owner(path)}
        renamed = {path[-32:]: path for path in shards}  # by content id
        for path, (blob, content) in step.additions.items():
            if content:
                self._write(path, content())
            elif self._is_staged(blob):
                self._place(self._staging / blob.sha256, self._folder / path)
            elif (old := renamed.get(path[-32:])) and shards[old].matches(blob):
                self._place(self._folder / old, self._folder / path)
            else:
                raise Expired(f"The staged copy of {path} is gone")
        if step.card is not None:
            self._write(CARD, step.card.encode())
        for path in step.deletions:
            (self._folder / path).unlink(missing_ok=True)
            self._remove_empty_folders((self._folder / path).parent)
        # Last, because adding or removing a hard link changes the ctime of the others.
        for blob, _ in step.additions.values():
            (self._staging / blob.sha256).unlink(missing_ok=True)
        for path, (blob, _) in step.additions.items():
            if path not in step.deletions:
                self._remember(self._stamp(path), blob.sha256)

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

    def finish(self, revision: str) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        self._remove_empty_folders(self._staging.parent)

    def tags(self) -> dict[str, str]:
        return {}

    def tag(self, name: str, revision: str) -> None:
        raise TargetError("A folder has no tags. Publish with --repo.")
