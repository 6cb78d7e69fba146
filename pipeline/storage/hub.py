"""The files of a dataset on the Hub at one commit, or of a storage bucket there."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property

from huggingface_hub import parse_hf_uri
from huggingface_hub.errors import HfUriError

from ..errors import ConfigError, TargetError
from ..execution.progress import current_progress
from ..model.assets import File
from ..targets.hub_reader import HubBucket, HubReader
from ..targets.retry import Retry
from ..targets.target import Moved
from .store import Probe, Store, changed_during_run, folders_of, in_walk_order, nothing_in

_LOG_IN = "If it is private or gated, set HF_TOKEN or run `hf auth login`."


class HubStore(Store):
    """One listing gives every size and version, so probes cost no request."""

    def __init__(
        self, url: str, retry_for: float, commit: str | None = None, token: str | None = None
    ) -> None:
        """`commit` is where the URL's branch or tag was when the run started, if that is known."""
        try:
            uri = parse_hf_uri(url)
        except HfUriError:
            uri = None
        if not uri or uri.type not in ("dataset", "bucket"):
            raise ConfigError(
                f"`root`: write {url} as hf://datasets/ORG/NAME[@REVISION][/FOLDER], or as "
                "hf://buckets/ORG/NAME[/FOLDER]."
            )
        self._url, self._prefix = url, f"{uri.path_in_repo}/".lstrip("/")
        retry = Retry(retry_for, current_progress.get().say)
        self._repo: HubBucket | HubReader
        if uri.type == "bucket":
            self._repo = HubBucket(uri.id, uri.path_in_repo, retry, token)
        else:
            self._repo = HubReader(uri.id, retry, token=token)
        try:
            self._snapshot = self._repo.snapshot(commit or uri.revision or "main")
        except TargetError as error:
            raise ConfigError(f"Cannot list {uri.id}. {_LOG_IN}\n{error}") from None
        if not self._snapshot.revision:
            raise ConfigError(f"The Hub has no dataset {uri.id}. {_LOG_IN}")
        self.commit = self._snapshot.commit
        files = self._snapshot.files
        self._paths = [p.removeprefix(self._prefix) for p in files if p.startswith(self._prefix)]
        if not self._paths:
            raise nothing_in(url)

    def probe(self, path: str) -> Probe:
        found = self._snapshot.files.get(self._prefix + path)
        return File(path, found.size, etag=found.version) if found else None

    def probe_many(self, paths: Sequence[str]) -> list[Probe]:
        return list(map(self.probe, paths))

    @cached_property
    def _folders(self) -> dict[str, dict[str, bool]]:
        return folders_of(self._paths)

    def names(self, folder: str) -> dict[str, bool]:
        return self._folders.get(folder, {})

    def walk(self, folder: str) -> Iterator[str]:
        prefix = posixpath.join(folder, "")
        return in_walk_order((path for path in self._paths if path.startswith(prefix)), folder)

    def read_range(self, file: File, start: int, stop: int) -> bytes:
        path = self._prefix + (file.location or file.path)
        if not (listed := self._snapshot.files.get(path)) or listed.version != file.etag:
            raise changed_during_run(file)
        try:
            return self._repo.read(self._snapshot, path, start, stop)
        except Moved:
            raise changed_during_run(file) from None
        except TargetError as error:
            raise ConfigError(f"Cannot read {path} in {self._url}. {error}. {_LOG_IN}") from None
