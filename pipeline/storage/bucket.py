"""Object storage. Sizes and ETags come from paged listings, never from a HEAD per object.

obstore does the work. For S3, boto3 finds the credentials, and lists the keys that are no paths.
"""

from __future__ import annotations

import bisect
import os
import posixpath
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from ..errors import ConfigError, ShardshipError, TransientError, import_extra
from ..model.assets import File
from .memo import Memo
from .store import Probe, Store, changed_during_run, in_walk_order

_PAGE = 1000
# Pages to read on towards a wanted key, before jumping over what must be an unrelated tree.
_PAGES_BEFORE_A_JUMP = 4
_END = "\U0010ffff"
_REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")
# botocore renews credentials only in their last 10 to 15 minutes, so it must be asked more often.
_TRUST_CREDENTIALS_FOR = timedelta(minutes=8)


class BucketStore(Store):
    def __init__(self, url: str, retry_for: float) -> None:
        self._url = url.rstrip("/")
        self._obstore = _s3_module("obstore", url)
        self._files = Memo[Probe](lambda _: None)
        # Disjoint, sorted ranges (after, upto] of keys, in which every object is in `_files`.
        self._listed: list[tuple[str, str]] = [("", "")]
        self._names = lru_cache(16)(self._list_folder)
        self._lock = threading.Lock()
        retries = {"max_retries": 50, "retry_timeout": timedelta(seconds=retry_for)}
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
        if re.search(r"incorrectly configured region|region '.*' is wrong|IllegalLocation", cause):
            region = _variable(*_REGION) or self._store.config.get("region", "us-east-1")
            return ConfigError(
                f"{self._url} is not in the region {region}. "
                f"Set AWS_REGION to the bucket's own region.\n{cause}"
            )
        if "PROPFIND" in cause and re.search(r"builder error|status code: (405|501)", cause):
            return ConfigError(
                f"{self._url} is a web address, whose files cannot be listed. Download the data, "
                "or name each file by its URL in an asset that has `download: true`."
            )
        if isinstance(error, self._obstore.exceptions.InvalidPathError):
            return ConfigError(f"Cannot list {self._url}. Rename this object.\n{cause}")
        if re.search(r"status code: 40[0134]|credential|Unable to recognise|privileges", cause):
            return ConfigError(f"Cannot read {self._url}. Check root and the credentials.\n{cause}")
        return TransientError(f"{self._url} is not answering. Run the command again.\n{cause}")

    def probe_many(self, paths: Sequence[str]) -> list[Probe]:
        with self._lock:
            for path in sorted(paths):  # in key order, each page follows on from the last
                pages = 0
                while (reached := self._reached(path)) < path:
                    jumps = (pages := pages + 1) > _PAGES_BEFORE_A_JUMP
                    self._list_page(max(reached, path[:-1]) if jumps else reached)
        return list(map(self._files.recall(paths).get, paths))

    def probe(self, path: str) -> Probe:
        return self._files.get(path) or super().probe(path)  # which may wait for another's listing

    def _reached(self, path: str) -> str:
        """The end of the last listed range that starts before `path`."""
        return self._listed[max(bisect.bisect_left(self._listed, (path,)) - 1, 0)][1]

    def _list(
        self, folder: str = "", after: str = "", *, deep: bool = True, most: int | None = None
    ) -> list[Any]:
        """Entries for objects and, unless `deep`, entries with no size for subfolders."""
        obstore, store = self._obstore, self._store
        with self._explained():
            try:
                if deep:
                    pages = obstore.list(
                        store, folder or None, offset=after or None, chunk_size=_PAGE
                    )
                    entries = list(islice(chain.from_iterable(pages), most))
                else:
                    listing = obstore.list_with_delimiter(store, folder or None)
                    entries = listing["objects"]
                    entries += [{"path": path, "size": None} for path in listing["common_prefixes"]]
            except obstore.exceptions.InvalidPathError:
                if not self._url.startswith("s3"):
                    raise
                entries = list(islice(_list_any_keys(self._url, folder, after, deep), most))
        files: dict[str, Probe] = {
            entry["path"]: File(entry["path"], entry["size"], etag=entry["e_tag"] or "")
            for entry in entries
            if entry["size"] is not None
        }
        self._files.remember(files | self._files.recall(files))  # a run keeps its first sight
        return entries

    def _list_page(self, after: str) -> None:
        keys = [entry["path"] for entry in self._list(after=after, most=_PAGE)]
        upto = keys[-1] if len(keys) >= _PAGE else _END
        if keys != sorted(keys) or upto <= after:  # no order, so no range can be trusted
            self._list()
            after, upto = "", _END
        merged: list[tuple[str, str]] = []
        for start, stop in sorted([*self._listed, (after, upto)]):
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
            else:
                merged.append((start, stop))
        self._listed = merged

    def _list_folder(self, folder: str) -> dict[str, bool]:
        entries = [entry for entry in self._list(folder, deep=False) if entry["path"] != folder]
        return {posixpath.basename(entry["path"]): entry["size"] is None for entry in entries}

    def names(self, folder: str) -> dict[str, bool]:
        return self._names(folder)

    def walk(self, folder: str) -> Iterator[str]:
        return in_walk_order((entry["path"] for entry in self._list(folder)), folder)

    def read_range(self, file: File, start: int, stop: int) -> Any:
        options = {"range": (start, stop)} | ({"if_match": file.etag} if file.etag else {})
        with self._explained(file):
            result = self._obstore.get(self._store, file.location or file.path, options=options)
            same_tag = (result.meta["e_tag"] or "").strip('"') == file.etag.strip('"')
            if not same_tag or result.meta["size"] != file.size:
                raise changed_during_run(file)
            return result.bytes()


def _connection(url: str) -> dict[str, Any]:
    """What obstore does not take from the provider's usual places by itself."""
    # The default timeout covers a whole download, which a large object would outlast.
    client: dict[str, Any] = {"timeout": "1h", "read_timeout": "90s"}
    settings: dict[str, Any] = {"client_options": client}
    if not url.startswith("s3"):
        return settings
    if endpoint := s3_endpoint(url):
        settings["endpoint"] = endpoint
        client["allow_http"] = endpoint.startswith("http://")
    return settings | {"credential_provider": credential_provider(url)}


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _s3_module(name: str, url: str) -> Any:
    return import_extra(name, "s3", f"Reading {url}")


def _session(url: str) -> Any:
    try:
        return _s3_module("boto3", url).Session()
    except _s3_module("botocore.exceptions", url).BotoCoreError as error:
        raise ConfigError(f"Cannot read {url}: {error}. Check AWS_PROFILE.") from None


def s3_endpoint(url: str) -> str | None:
    """The address of another provider than Amazon, from the environment or the AWS profile."""
    if named := _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        return named
    session, botocore = _session(url), _s3_module("botocore", url)
    unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)  # seeks no credentials
    found: str = session.client("s3", config=unsigned).meta.endpoint_url
    return None if re.search(r"\.amazonaws\.com(\.cn)?$", found) else found


def credential_provider(url: str) -> Any:
    """A provider for profiles, SSO and roles. None if the environment has what obstore needs."""
    if os.environ.keys() & {"AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"}:
        return None
    session = _session(url)
    if session.get_credentials() is None:
        raise ConfigError(
            f"No AWS credentials were found for {url}. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, "
            "or AWS_SKIP_SIGNATURE=true for a public bucket."
        )
    provider = _s3_module("obstore.auth.boto3", url).Boto3CredentialProvider
    return provider(session, ttl=_TRUST_CREDENTIALS_FOR)


def _list_any_keys(url: str, folder: str, after: str, deep: bool) -> Iterator[dict[str, Any]]:
    """Entries in obstore's shape, where obstore refuses a whole page for one key such as `a//b`.

    Unless `deep`, a subfolder is one entry that has no size. Keys that no path can name are left
    out.
    """
    session, botocore = _session(url), _s3_module("botocore", url)
    is_public = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y")
    config = botocore.config.Config(signature_version=botocore.UNSIGNED if is_public else None)
    client = session.client("s3", _variable(*_REGION), endpoint_url=s3_endpoint(url), config=config)
    bucket, _, root = f"{url.partition('://')[2]}/".partition("/")
    query = {"Bucket": bucket, "Prefix": root + f"{folder}/".lstrip("/")}
    query |= {"StartAfter": root + after} if after else {}
    query |= {} if deep else {"Delimiter": "/"}
    try:
        for page in client.get_paginator("list_objects_v2").paginate(**query):
            for entry in page.get("Contents", []) + page.get("CommonPrefixes", []):
                path = (entry.get("Key") or entry["Prefix"][:-1])[len(root) :]
                if not {"", ".", ".."} & set(path.split("/")):
                    yield {"path": path, "size": entry.get("Size"), "e_tag": entry.get("ETag")}
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
        raise TransientError(f"{url} is not answering. Run the command again.\n{error}") from None
