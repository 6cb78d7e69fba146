"""Restoring embedded files at their paths. Nothing that a shard says is trusted."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from .. import system
from ..model.findings import Finding, notice
from ..model.schema import is_embedded_file
from ..model.values import pack
from ..work import checkpoints
from ..work.durable import PARTIAL, partial_path
from .published import Published


class _Restored(msgspec.Struct, array_like=True):
    path: str
    digest: int
    size: int
    mtime: int


class Puller:
    def __init__(self, published: Published, folder: Path, journal: checkpoints.Journal) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._published, self._folder, self._journal = published, folder.resolve(), journal
        self._scratch = self._folder / PARTIAL
        self._finished = {
            msgspec.msgpack.decode(payload, type=tuple[str, msgspec.Raw])[0]: offset
            for offset, payload in journal.read()
        }
        self._digests: dict[str, int] = {}
        self.findings: list[Finding] = []
        self.written = 0

    @property
    def total(self) -> int:
        return len(self._digests)

    def pull(self, shard: str) -> None:
        if not (file := self._published.files.get(shard)):
            return self._problem(shard, None, "the card lists it, but it is missing.")
        name = f"{shard} {file.version}"
        if self._is_still_restored(name):
            return None
        problems = len(self.findings)
        try:
            restored = list(self._restore_all(shard))
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
        if not any(finding.is_problem for finding in self.findings[problems:]):
            self._journal.append(pack((name, restored)))
        return None

    def _is_still_restored(self, name: str) -> bool:
        if name not in self._finished:
            return False
        frame = checkpoints.read_frame(self._journal.path, self._finished[name])
        files = msgspec.msgpack.decode(frame, type=tuple[str, list[_Restored]])[1]
        try:
            is_whole = all(self._stamp(each.path, each.digest) == each for each in files)
        except OSError:
            return False
        return is_whole and all(
            self._digests.setdefault(system.same_file_key(f.path), f.digest) == f.digest
            for f in files
        )

    def _stamp(self, path: str, digest: int) -> _Restored:
        status = os.lstat(self._folder / path)
        return _Restored(path, digest, status.st_size, status.st_mtime_ns)

    def _restore_all(self, shard: str) -> Iterator[_Restored]:
        import pyarrow.parquet as pq

        from .published_rows import record_batches

        with self._published.download(shard) as (file, blob):
            if not self._published.holds(shard, blob):
                return self._problem(shard, None, "the download is not what the target lists.")
            try:
                parquet = pq.ParquetFile(file)
                nested = [
                    field.name for field in parquet.schema_arrow if "bytes" in str(field.type)
                ]
                rows = (
                    row for batch in record_batches(parquet, nested) for row in batch.to_pylist()
                )
                for number, row in enumerate(rows, 1):
                    for each in _files_in(list(row.values())):
                        if restored := self._restore(each["path"], each["bytes"], shard, number):
                            yield restored
            except ValueError as error:
                self._problem(shard, None, f"it does not read as Parquet ({error}).")
        return None

    def _restore(self, path: Any, content: bytes, shard: str, row: int) -> _Restored | None:
        if isinstance(path, str) and not all(map(system.is_writable_name, path.split("/"))):
            self._problem(shard, row, f"Windows cannot have a file named {path!r}: not written.")
            return None
        if not self._is_safe(path):
            self._problem(shard, row, f"{path!r} is not a path inside the folder: not written.")
            return None
        digest, destination = xxhash.xxh3_64_intdigest(content), self._folder / path
        if self._digests.get(key := system.same_file_key(path), digest) != digest:
            self._problem(shard, row, f"an earlier row has other bytes for {path!r}: not written.")
            return None
        if key not in self._digests:
            try:
                self._write(destination, content, shard, row)
            except (FileExistsError, NotADirectoryError, IsADirectoryError):
                self._problem(shard, row, f"{path!r} is both a file and a folder: not written.")
                return None
            self._digests[key] = digest
        return self._stamp(path, digest)

    def _is_safe(self, path: Any) -> bool:
        if not isinstance(path, str) or re.search(r"[\\\0]|^[A-Za-z]:/|://", path):
            return False
        parts = path.split("/")
        if any(
            p.lower() in ("", ".", "..", ".git", PARTIAL) or len(p.encode()) > 255 for p in parts
        ):
            return False
        # A link that is already in the folder could lead out of it.
        parent = Path(os.path.realpath((self._folder / path).parent))
        return len(path) < 2048 and parent.is_relative_to(self._folder)

    def _write(self, destination: Path, content: bytes, shard: str, row: int) -> None:
        if destination.is_file() and not destination.is_symlink():
            if destination.stat().st_size == len(content) and destination.read_bytes() == content:
                return
            path = destination.relative_to(self._folder)
            self.findings.append(notice(f"{path} had other content, and was replaced.", shard, row))
        partial = partial_path(self._scratch)
        partial.write_bytes(content)
        destination.parent.mkdir(parents=True, exist_ok=True)
        system.replace(partial, destination)  # replaces a link, where writing would follow it
        self.written += 1

    def _problem(self, shard: str, row: int | None, complaint: str) -> None:
        self.findings.append(Finding("damaged", (complaint,), shard, row))


def _files_in(value: Any) -> Iterator[dict[str, Any]]:
    if is_embedded_file(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_in(item)
