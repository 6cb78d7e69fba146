"""URLs as assets. Each is copied into the work folder, kept up to date, and read like a file."""

from __future__ import annotations

import io
import os
import struct
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import msgspec
import xxhash

from ..errors import TransientError
from ..model.assets import Download, File
from ..model.findings import Fault, Finding
from ..model.questions import question
from ..model.values import pack
from ..work.durable import replacing_unsynced, writing_under
from .memo import Memo
from .ranges import fill, open_ranges
from .responses import Body, Expected, Failure, Validators, expected_of, stand_in
from .store import Probe, Store, Wrapper
from .urls import path_for_url, without_secrets

if TYPE_CHECKING:
    from .web import Fetcher

# A reference stands for a URL and is safe to show: `download://DIGEST/EXPECTED/DOWNLOAD`, the last
# being the asset's setting. A file's location is its reference, a space and the URL.
DOWNLOAD = "download://"
ATTEMPT = "attempt"
"""The file that names an unfinished run. A run that resumes it asks about no URL a second time."""
_RESUMED_SECONDS = 24 * 3600
_NO_AI = (
    "the server of {} marks it with `X-Robots-Tag: noai`, which asks that it not be used to train "
    "models. To respect that, take the URL out of the source."
)
_BLOCK_BYTES = 4_000_000
_HEADER = struct.Struct("<16sQ")  # before the content: its digest and its size


class _Record(msgspec.Struct):
    """What follows a copy's content. A copy that has none is fetched again."""

    validators: Validators = Validators()
    asked_at: float = 0
    attempt: str = ""  # the run that asked, which keeps this name while it is being resumed


class DownloadStore(Wrapper):
    """Adds references to URLs to the paths of another store."""

    def __init__(
        self, store: Store, folder: Path | None, allow_hosts: tuple[str, ...], retry_for: float
    ) -> None:
        super().__init__(store)
        self._folder, self._settings = folder, (allow_hosts, retry_for)
        self._urls = Memo[str](lambda _: "")  # by reference
        self.remarks: dict[str, list[Finding]] = {}  # by reference: its notices and questions

    @cached_property
    def _fetcher(self) -> Fetcher:
        from .web import Fetcher  # the HTTP client is slow to import

        return Fetcher(*self._settings)

    @cached_property
    def _attempt(self) -> str:
        assert self._folder, "downloads need a work folder"
        with writing_under(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            if not (path := self._folder / ATTEMPT).exists():
                path.write_text(os.urandom(8).hex())
            return path.read_text(errors="replace") or os.urandom(8).hex()

    def reference(self, url: str, kind: str, download: Download) -> str:
        """The path that stands for a URL in an asset field of this kind."""
        expected = expected_of(url, kind)
        identity = f"{expected} {url.partition('#')[0]}".encode(errors="replace")
        reference = f"{DOWNLOAD}{xxhash.xxh3_128_hexdigest(identity)}/{expected}/{download}"
        self._urls.remember({reference: url})
        return reference

    def reference_of(self, file: File) -> str:
        """The path that an earlier run found this file at."""
        reference, url = file.location.split(" ", 1)
        self._urls.remember({reference: url})
        return reference

    def url(self, reference: str) -> str:
        return self._urls[reference]

    def _copy(self, reference: str) -> Path:
        assert self._folder, "downloads need a work folder"
        key = reference.removeprefix(DOWNLOAD).partition("/")[0]
        return self._folder / key[:2] / key[2:]

    def _kept(self, reference: str) -> tuple[File | None, _Record]:
        """The copy from an earlier run, unless a crash has cut it short."""
        with suppress(OSError, struct.error), self._copy(reference).open("rb", 0) as copy:
            digest, size = _HEADER.unpack(copy.read(_HEADER.size))
            if os.fstat(copy.fileno()).st_size >= _HEADER.size + size:
                copy.seek(_HEADER.size + size)
                file = _as_file(reference, self.url(reference), digest, size)
                with suppress(msgspec.DecodeError):
                    return file, msgspec.msgpack.decode(copy.read(), type=_Record)
                return file, _Record()
        return None, _Record()

    def _is_fresh(self, reference: str, file: File | None, record: _Record) -> bool:
        age = time.time() - record.asked_at
        is_resumed = record.attempt == self._attempt and age < _RESUMED_SECONDS
        is_good = reference.endswith("/once") or is_resumed or 0 <= age < record.validators.lifetime
        return bool(file) and is_good

    def probe(self, path: str) -> Probe:
        return self.probe_many([path])[0] if path.startswith(DOWNLOAD) else super().probe(path)

    def probe_many(self, paths: Sequence[str]) -> list[Probe]:
        if not self._urls:
            return super().probe_many(paths)
        kept = {path: self._kept(path) for path in paths if path.startswith(DOWNLOAD)}
        others = [path for path in paths if path not in kept]
        found = dict(zip(others, super().probe_many(others), strict=True))
        stale = {each: self.url(each) for each in kept if not self._is_fresh(each, *kept[each])}
        if stale:
            found |= self._fetcher.for_each(stale, lambda each: self._renew(each, *kept[each]))
        found |= {each: self._checked(each, *kept[each]) for each in kept if each not in stale}
        return [found[path] for path in paths]

    def _renew(self, reference: str, file: File | None, record: _Record) -> Probe:
        """Fetch the URL, unless its server says that the copy is still right."""

        def take(body: Body) -> tuple[File, _Record]:
            renewed = _Record(body.validators, time.time(), self._attempt)
            if not (body.is_unchanged and file):
                return self._save(reference, body, renewed), renewed
            with suppress(OSError), self._copy(reference).open("r+b") as copy:
                copy.truncate(copy.seek(_HEADER.size + file.size))
                copy.write(pack(renewed))
            return file, renewed

        try:
            file, record = self._fetcher.fetch(self.url(reference), record.validators, take)
        except Failure as failure:
            shown = without_secrets(self.url(reference))
            if not file:
                return Fault("download_failed", shown, str(failure))
            self.remarks[reference] = [Finding("copy_kept", (shown, str(failure).split(". ")[0]))]
        return self._checked(reference, file, record)

    def _checked(self, reference: str, file: File | None, record: _Record) -> File | None:
        if record.validators.forbids_ai:
            text = _NO_AI.format(without_secrets(self.url(reference)))
            self.remarks.setdefault(reference, []).append(question("noai", text))
        return file

    def _save(self, reference: str, body: Body, record: _Record) -> File:
        """Write a download to the work folder. It is not synced: its header shows a torn copy."""
        path, digest, size, start = self._copy(reference), xxhash.xxh3_128(), 0, b""
        expected = cast(Expected, reference.split("/")[-2])
        with writing_under(path.parent), replacing_unsynced(path) as copy:
            copy.seek(_HEADER.size)
            for chunk in body.chunks:
                start += chunk[: 512 - len(start)]
                digest.update(chunk)
                size += copy.write(chunk)
            if sent := stand_in(start, body.content_type.lower(), expected):
                raise Failure(f"the server sent {sent} in place of the file. Correct the URL")
            copy.write(pack(record))
            copy.seek(0)
            copy.write(_HEADER.pack(digest.digest(), size))
        return _as_file(reference, self.url(reference), digest.digest(), size)

    def read_into(self, file: File, buffer: memoryview) -> None:
        if not file.location.startswith(DOWNLOAD):
            return self._store.read_into(file, buffer)
        reference, url = file.location.split(" ", 1)
        with suppress(OSError), self._copy(reference).open("rb") as copy:
            copy.seek(_HEADER.size)
            if copy.readinto(buffer) == file.size and _is_content_of(file, buffer):
                return None
        with suppress(OSError):
            self._copy(reference).unlink()  # it is damaged, if it is there at all
        return self._fetch_into(file, url, buffer)

    def _fetch_into(self, file: File, url: str, buffer: memoryview) -> None:
        """For a cluster's worker, which has no work folder and so fetches the URL itself."""
        try:
            fits = self._fetcher.fetch(url, Validators(), lambda body: fill(buffer, body.chunks))
        except Failure as failure:
            fault = Fault("download_failed", without_secrets(url), str(failure))
            raise TransientError(str(fault)) from None
        if not (fits and _is_content_of(file, buffer)):
            raise TransientError(
                f"{without_secrets(url)} gave other bytes than when it was first fetched, so "
                "nothing was published. Run the command again. On a cluster, add --fresh, or "
                "keep the work folder on a disk that the workers share."
            )

    def open(self, file: File) -> AbstractContextManager[BinaryIO]:
        if not file.location.startswith(DOWNLOAD):
            return self._store.open(file)
        copy = self._copy(file.location.split(" ", 1)[0])
        if file.size > _BLOCK_BYTES and _holds_content(copy, file):
            return open_ranges(partial(_read_content, copy), file.size)
        self.read_into(file, memoryview(content := bytearray(file.size)))
        return io.BytesIO(content)


def _read_content(copy: Path, start: int, stop: int) -> bytes:
    with copy.open("rb") as stream:
        stream.seek(_HEADER.size + start)
        return stream.read(stop - start)


def _holds_content(copy: Path, file: File) -> bool:
    digest = xxhash.xxh3_128()
    with suppress(OSError):
        for start in range(0, file.size, _BLOCK_BYTES):
            digest.update(_read_content(copy, start, min(start + _BLOCK_BYTES, file.size)))
    return digest.hexdigest() == file.etag


def _as_file(reference: str, url: str, digest: bytes, size: int) -> File:
    path = path_for_url(url, digest.hex())
    return File(path, size, etag=digest.hex(), location=f"{reference} {url}")


def _is_content_of(file: File, buffer: memoryview) -> bool:
    return xxhash.xxh3_128_hexdigest(buffer) == file.etag
