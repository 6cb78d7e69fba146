"""URLs as assets. Each is fetched once into the work folder, and then read like any file."""

from __future__ import annotations

import io
import mimetypes
import os
import re
import struct
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

import xxhash

from ..errors import TransientError
from ..model.assets import File
from ..model.findings import Fault
from ..system import replace
from ..work.durable import partial_path, writing_under
from .memo import Memo
from .store import Probe, Store, Wrapper
from .urls import path_for_url, without_secrets

if TYPE_CHECKING:
    from .fetching import Fetcher
    from .web import Body

# A reference is this and a digest, so it is safe to show. A location also has the URL after it.
DOWNLOAD = "download://"
_HEADER = struct.Struct("<16sQ")  # before the content: its digest and its size
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.I)
_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1f]*")

Expected = Literal["media", "file", "page"]
"""What a URL should give: an image or the like, any file but a web page, or even a web page."""


def expected_of(url: str, kind: str) -> Expected:
    if kind not in ("text", "binary"):
        return "media"
    name = without_secrets(url).partition("://")[2].partition("/")[2]
    implied = mimetypes.types_map.get(os.path.splitext(name)[1].lower())
    return "page" if implied == "text/html" or (kind == "text" and not implied) else "file"


def stand_in(start: bytes, content_type: str, expected: Expected) -> str | None:
    """What a server sent in place of the file, with a status that says all is well."""
    is_markup = "html" in content_type and start.lstrip().startswith(b"<") and b"<svg" not in start
    if expected != "page" and (_PAGE.match(start) or is_markup):
        return "an HTML page"
    if expected == "media" and not start:
        return "nothing"
    if expected == "media" and re.match(r"text/(plain|html)|application/json", content_type):
        is_text = _TEXT.fullmatch(start) and start.isascii()
        # SVG, PDF and the Netpbm formats may start with text.
        return "text" if is_text and not re.match(rb"\s*<|%PDF|P[1-7]\s", start) else None
    return None


class DownloadStore(Wrapper):
    """Adds references to URLs to the paths of another store."""

    def __init__(
        self, store: Store, folder: Path | None, allow_hosts: tuple[str, ...], retry_for: float
    ) -> None:
        super().__init__(store)
        self._folder, self._settings = folder, (allow_hosts, retry_for)
        self._wanted = Memo[tuple[str, Expected]](lambda _: ("", "file"))  # by reference

    @cached_property
    def _fetcher(self) -> Fetcher:
        from .fetching import Fetcher

        return Fetcher(*self._settings)

    def reference(self, url: str, kind: str) -> str:
        """The path that stands for a URL in an asset field of this kind."""
        expected = expected_of(url, kind)
        identity = f"{expected} {url.partition('#')[0]}".encode(errors="replace")
        reference = DOWNLOAD + xxhash.xxh3_128_hexdigest(identity)
        self._wanted.remember({reference: (url, expected)})
        return reference

    def url(self, reference: str) -> str:
        return self._wanted[reference][0]

    def _copy(self, reference: str) -> Path:
        assert self._folder, "downloads need a work folder"
        key = reference.removeprefix(DOWNLOAD)
        return self._folder / key[:2] / key[2:]

    def _kept(self, reference: str, url: str) -> File | None:
        """The copy from an earlier run, unless a crash has cut it short."""
        with suppress(OSError, struct.error), self._copy(reference).open("rb", 0) as copy:
            digest, size = _HEADER.unpack(copy.read(_HEADER.size))
            if os.fstat(copy.fileno()).st_size == _HEADER.size + size:
                return _as_file(reference, url, digest, size)
        return None

    def holds(self, file: File) -> bool:
        return self._kept(*file.location.split(" ", 1)) == file

    def probe(self, path: str) -> Probe:
        return self.probe_many([path])[0] if path.startswith(DOWNLOAD) else super().probe(path)

    def probe_many(self, paths: Sequence[str]) -> list[Probe]:
        if not self._wanted:
            return super().probe_many(paths)
        wanted = self._wanted.recall(path for path in paths if path.startswith(DOWNLOAD))
        others = [path for path in paths if path not in wanted]
        found = dict(zip(others, super().probe_many(others), strict=True))
        found |= {reference: self._kept(reference, url) for reference, (url, _) in wanted.items()}
        if missing := [(each, *wanted[each]) for each in wanted if not found[each]]:
            urls = [url for _, url, _ in missing]
            results = self._fetcher.fetch_all(urls, lambda at, body: self._save(*missing[at], body))
            for (reference, url, _), result in zip(missing, results, strict=True):
                found[reference] = result if isinstance(result, File) else _fault(url, result)
        return [found[path] for path in paths]

    def _save(self, reference: str, url: str, expected: Expected, body: Body) -> File:
        """Write a download to the work folder. It is not synced: its header shows a torn copy."""
        from .web import Failure

        path, digest, size, start = self._copy(reference), xxhash.xxh3_128(), 0, b""
        with writing_under(path.parent):
            partial = partial_path(path.parent)
            try:
                with partial.open("wb") as copy:
                    copy.seek(_HEADER.size)
                    for chunk in body.chunks:
                        start += chunk[: 512 - len(start)]
                        digest.update(chunk)
                        size += copy.write(chunk)
                    copy.seek(0)
                    copy.write(_HEADER.pack(digest.digest(), size))
                if sent := stand_in(start, body.content_type.lower(), expected):
                    raise Failure(f"the server sent {sent} in place of the file. Correct the URL")
                replace(partial, path)
            except BaseException:
                partial.unlink(missing_ok=True)
                raise
        return _as_file(reference, url, digest.digest(), size)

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
        from .web import Failure

        def take(body: Body) -> bool:
            done = 0
            for chunk in body.chunks:
                if done + len(chunk) > file.size:
                    return False
                buffer[done : done + len(chunk)] = chunk
                done += len(chunk)
            return done == file.size and _is_content_of(file, buffer)

        try:
            is_same = self._fetcher.fetch(url, take)
        except Failure as failure:
            raise TransientError(str(_fault(url, failure))) from None
        if not is_same:
            raise TransientError(
                f"{without_secrets(url)} gave other bytes than when it was first fetched, so "
                "nothing was published. Run the command again. On a cluster, add --fresh, or "
                "keep the work folder on a disk that the workers share."
            )

    def open(self, file: File) -> AbstractContextManager[BinaryIO]:
        if not file.location.startswith(DOWNLOAD):
            return self._store.open(file)
        self.read_into(file, memoryview(content := bytearray(file.size)))
        return io.BytesIO(content)


def _as_file(reference: str, url: str, digest: bytes, size: int) -> File:
    path = path_for_url(url, digest.hex())
    return File(path, size, etag=digest.hex(), location=f"{reference} {url}")


def _is_content_of(file: File, buffer: memoryview) -> bool:
    return xxhash.xxh3_128_hexdigest(buffer) == file.etag


def _fault(url: str, failure: Exception) -> Fault:
    return Fault("download_failed", without_secrets(url), str(failure))
