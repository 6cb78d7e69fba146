"""Object storage. Sizes and ETags come from paged listings, never from a HEAD per object."""

from __future__ import annotations

import bisect
import datetime
import os
import posixpath
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from ..errors import ConfigError, ShardshipError, TransientError, import_extra
from ..model.assets import File
from ..model.findings import Fault
from .store import Probe, changed_during_run, is_hidden

_PAGE = 1000
# Pages to read on towards a wanted key, before jumping over what must be an unrelated tree.
_PATIENCE = 4
_END = "\U0010ffff"


class BucketStore:
    def __init__(self, url: str, retry_for: float) -> None:
        self._url = url.rstrip("/")
        self._obstore = import_extra("obstore", "s3", f"Reading {url}")
        self._files: dict[str, File] = {}
        # Disjoint, sorted ranges (after, upto] of keys, in which every object is in `_files`.
        self._listed: list[tuple[str, str]] = [("", "")]
        self._names: dict[str, dict[str, bool]] = {}
        self._lock = threading.Lock()
        retries = {"max_retries": 50, "retry_timeout": datetime.timedelta(seconds=retry_for)}
        with self._explained():
            self._store = self._obstore.store.from_url(
                self._url, retry_config=retries, **_connection(url)
            )

    @contextmanager
    def _explained(self, file: File | None = None) -> Iterator[None]:
        errors = self._obstore.exceptions
        try:
            yield
        except (errors.BaseError, FileNotFoundError) as error:
            if file and isinstance(error, (FileNotFoundError, errors.PreconditionError)):
                raise changed_during_run(file) from None
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> ShardshipError:
        cause = re.sub(r"\?\S+", "", str(error).partition("\n\nDebug source")[0])[:400]
        if re.search(r"status code: 40[0134]|credential|Unable to recognise|privileges", cause):
            return ConfigError(f"Cannot read {self._url}. Check root and the credentials.\n{cause}")
        return TransientError(f"{self._url} is not answering. Run the command again.\n{cause}")

    def relative(self, text: str) -> str:
        if text.startswith(f"{self._url}/"):
            path = posixpath.normpath(text[len(self._url) + 1 :])
            if not path.startswith(("..", "/")):
                return path
        raise Fault("url" if text.startswith("http") else "outside_root", text)

    def location(self, path: str) -> str:
        return path

    def probe_many(self, paths: Sequence[str]) -> list[Probe]:
        for path in sorted(paths):  # in key order, each page follows on from the last
            self.probe(path)
        return [self._files.get(path) for path in paths]

    def probe(self, path: str) -> Probe:
        if path not in self._files:
            with self._lock:
                pages = 0
                while (reached := self._reached(path)) < path:
                    pages += 1
                    self._list_page(max(reached, path[:-1]) if pages > _PATIENCE else reached)
        return self._files.get(path)

    def _reached(self, path: str) -> str:
        """The end of the last listed range that starts before `path`."""
        return self._listed[max(bisect.bisect_left(self._listed, (path,)) - 1, 0)][1]

    def _list_page(self, after: str) -> None:
        with self._explained():
            pages = self._obstore.list(self._store, offset=after or None, chunk_size=_PAGE)
            page: list[Any] = next(iter(pages), [])
            keys = [entry["path"] for entry in page]
            upto = keys[-1] if len(keys) >= _PAGE else _END
            if keys != sorted(keys) or upto <= after:  # no order, so no range can be trusted
                page, after, upto = self._obstore.list(self._store).collect(), "", _END
        self._remember(page)
        merged: list[tuple[str, str]] = []
        for start, stop in sorted([*self._listed, (after, upto)]):
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
            else:
                merged.append((start, stop))
        self._listed = merged

    def _remember(self, entries: Sequence[Any]) -> None:
        for entry in entries:
            file = File(entry["path"], entry["size"], etag=entry["e_tag"] or "")
            self._files.setdefault(file.path, file)

    def names(self, folder: str) -> dict[str, bool]:
        if folder not in self._names:
            with self._explained():
                listing = self._obstore.list_with_delimiter(self._store, folder or None)
            self._remember(listing["objects"])
            files = [entry["path"] for entry in listing["objects"] if entry["path"] != folder]
            self._names[folder] = dict.fromkeys(map(posixpath.basename, files), False)
            self._names[folder] |= dict.fromkeys(
                map(posixpath.basename, listing["common_prefixes"]), True
            )
        return self._names[folder]

    def walk(self, folder: str) -> Iterator[str]:
        with self._explained():
            entries = self._obstore.list(self._store, folder or None).collect()
        self._remember(entries)
        # In the order of a local walk, so that both give the same rows.
        paths = sorted(entry["path"].split("/") for entry in entries)
        depth = folder.count("/") + 1 if folder else 0
        for parts, following in zip(paths, [*paths[1:], list[str]()], strict=False):
            is_folder_marker = following[: len(parts)] == parts
            if parts[depth:] and not is_folder_marker and not any(map(is_hidden, parts[depth:])):
                yield "/".join(parts)

    def _chunks(self, file: File) -> Iterator[Any]:
        with self._explained(file):
            options = {"if_match": file.etag} if file.etag else {}
            result = self._obstore.get(self._store, file.location or file.path, options=options)
            same_tag = (result.meta["e_tag"] or "").strip('"') == file.etag.strip('"')
            if not same_tag or result.meta["size"] != file.size:
                raise changed_during_run(file)
            yield from result.stream()

    def read_into(self, file: File, buffer: memoryview) -> None:
        done = 0
        for chunk in self._chunks(file):
            buffer[done : done + len(chunk)] = memoryview(chunk).cast("B")
            done += len(chunk)
        if done != file.size:
            raise changed_during_run(file)

    @contextmanager
    def open(self, file: File) -> Iterator[BinaryIO]:
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self._chunks(file))
            copy.seek(0)
            yield copy


def _connection(url: str) -> dict[str, Any]:
    """What obstore does not take from the provider's usual places by itself."""
    # The default timeout covers a whole download, which a large object would outlast.
    client: dict[str, Any] = {"timeout": "1h", "read_timeout": "90s"}
    settings: dict[str, Any] = {"client_options": client}
    if not url.startswith("s3"):
        return settings
    endpoints = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    if endpoint := next(filter(None, map(os.environ.get, endpoints)), None):
        client["allow_http"] = endpoint.startswith("http://")
    if os.environ.keys() & {"AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"}:
        return settings
    # Profiles, SSO and ~/.aws are boto3's to read, as are roles.
    session = import_extra("boto3", "s3", f"Reading {url}").Session()
    if session.get_credentials() is None:
        raise ConfigError(
            f"No AWS credentials were found for {url}. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, "
            "or AWS_SKIP_SIGNATURE=true for a public bucket."
        )
    provider = import_extra("obstore.auth.boto3", "s3", f"Reading {url}").Boto3CredentialProvider
    return settings | {"credential_provider": provider(session)}
