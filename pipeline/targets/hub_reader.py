"""Reading from the Hub: a dataset's branches, pull requests and history, or a storage bucket."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
import huggingface_hub as hub
from huggingface_hub.utils import build_hf_headers

from ..errors import ConfigError, TargetError
from ..execution.threads import together
from ..model.lazy import Lazy
from ..model.naming import LINKS_FOLDER
from ..model.values import digest
from ..version import __version__
from .hub_client import Refused, one_attempt, start_session, web_page
from .read_cache import ReadCache
from .retry import Retry
from .target import CARD, Commit, Moved, Refs, RemoteFile, Snapshot, Unanswered, gave_up
from .visibility import Visibility

T = TypeVar("T")

_USER_AGENT: dict[str, Any] = {"library_name": "shardship", "library_version": __version__}


class HubSession:
    """Makes requests, each with a timeout and its retries.

    With no `token`, huggingface_hub finds one for each call, and renews one that expires.
    """

    def __init__(self, retry: Retry, token: str | None) -> None:
        self.retry, self._token = retry, token
        start_session()

    @property
    def _api(self) -> Any:
        return hub.HfApi(token=self._token, **_USER_AGENT)

    @property
    def _timeout(self) -> float:
        return min(max(self.retry.seconds, 10), 90)  # the Hub gives a commit 60 s

    def token(self) -> str | None:
        return self._token or self._retried(hub.get_token)

    def _retried(self, action: Callable[[], T]) -> T:
        backoff = self.retry.backoff()
        while True:
            try:
                with one_attempt(self._timeout):
                    return action()
            except Unanswered as error:
                if not backoff.wait(error, error.wait):
                    raise gave_up(error) from None

    def _request(
        self, method: str, url: str, headers: dict[str, str] | None = None, json: Any = None
    ) -> httpx2.Response:
        def ask() -> httpx2.Response:
            sent = build_hf_headers(token=self._token, headers=headers, **_USER_AGENT)
            response = hub.get_session().request(method, url, headers=sent, json=json)
            hub.hf_raise_for_status(response)
            return response

        return self._retried(ask)

    def _download(self, url: str, start: int, stop: int | None) -> tuple[bytes, httpx2.Response]:
        """Part or all of a file, and the Hub's own answer, which may have been a redirect."""
        span = {} if stop is None else {"Range": f"bytes={start}-{stop - 1}"}
        response = self._request("GET", url, span)
        content = response.content if response.status_code == 206 else response.content[start:stop]
        return content, next(iter(response.history), response)

    def _listing(self, url: str | None) -> Iterator[Any]:
        """The items of a list that comes in pages. Each page is fetched once it is needed.

        `HfApi` has these lists, but cannot go on from a page that failed, and reads every commit
        of a history before it gives the first.
        """
        while url:
            response = self._request("GET", url)
            yield from response.json()
            url = response.links.get("next", {}).get("url")


_MANY_LINKED = 500  # half a page of a listing
_SMALL_BYTES = 32_000
_FEW_FOLDERS = 50  # each costs a request, when the linked files are passed over
LOG_IN = "Set HF_TOKEN to a token that may write there, or run `hf auth login`."


class HubReader(HubSession):
    def __init__(
        self,
        repo: str,
        retry: Retry,
        branch: str | None = None,
        *,
        token: str | None = None,
        propose: bool = False,
        subsets: Iterable[str] = (),
    ) -> None:
        super().__init__(retry, token)
        self.name, self.branch = repo, branch or "main"
        self.key, self._propose = digest(hub.constants.ENDPOINT, repo), propose
        # Lets a rerun, even on another machine, find its staging branch and its pull request.
        self._marker = f"shardship-{digest(sorted(subsets), self.branch)[:8]}"
        self.pull_request: str | None = None
        self._ref = self.branch
        self._base: str | None = None
        self._branch_is_missing = False
        self._user: str | None = None
        self.cache = ReadCache()  # of fingerprints and small files

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        call = getattr(self._api, method)
        return self._retried(lambda: call(self.name, *arguments, repo_type="dataset", **options))

    def _url(self, *route: str) -> str:
        steps = "/".join(quote(step, safe="") for step in route)
        return f"{hub.constants.ENDPOINT}/api/datasets/{self.name}/{steps}"

    def refs(self) -> Refs:
        refs = self._call("list_repo_refs", include_pull_requests=True)
        return Refs(
            {each.name: each.target_commit for each in refs.branches},
            {each.name: each.target_commit for each in refs.tags},
            {each.ref: each.target_commit for each in refs.pull_requests},
        )

    def _info(self, revision: str) -> Any:
        """The revision's commit and the repo's visibility, or None if there is no such revision."""
        try:
            return self._call("repo_info", revision=revision, expand=["sha", "private", "gated"])
        except Refused as error:
            if error.code == "RevisionNotFound":
                return None
            raise

    def commit_of(self, revision: str) -> str | None:
        info = self._info(revision)
        return str(info.sha) if info else None

    def snapshot(self, revision: str | None = None) -> Snapshot:
        if revision and re.fullmatch("[0-9a-f]{40}", revision):  # so no request waits for another
            with suppress(Refused):  # the slower way finds the reason
                info, found = together(partial(self._info, revision), partial(self._at, revision))
                return replace(found, visibility=_visibility(info))
        try:
            info = self._info(revision or self._current_ref())
        except Refused as error:
            return self._unseen(error)
        notice = None
        if not revision:
            self._branch_is_missing = not info
        if not info and revision:
            info = self._info(self._commit_starting_with(revision))
        elif not info:
            lack = f"{self.name} has no branch or tag {self.branch!r}"
            notice = f"{lack}, so this is compared with main."
            info = self._info("main")
        base = self._base if self.pull_request and not revision else None
        return replace(self._at(info.sha), notice=notice, visibility=_visibility(info), base=base)

    def _at(self, commit: str) -> Snapshot:
        listed, card = together(partial(self._files, commit), partial(self._card, commit))
        (files, linked), address = listed, f"hf://datasets/{self.name}@{commit}"
        return Snapshot(commit, files, commit, address=address, linked=linked, card=card)

    def _unseen(self, error: Refused) -> Snapshot:
        """With no token, the Hub answers alike for a private repo and a missing one."""
        if error.status == 404:
            return Snapshot()
        if error.status == 401 and not self.token():
            notice = f"{self.name} is private or missing, so with no token every row is new."
            return Snapshot(notice=notice)
        raise TargetError(f"Cannot read {self.name}. {error}. {LOG_IN}") from None

    def _card(self, commit: str) -> bytes | None:
        """The card, if it will be needed. A reader of files has no use for it."""
        return None

    def _file_url(self, commit: str | None, path: str) -> str:
        """As `hf_hub_url` gives it, whose import takes as long as a request."""
        return f"{hub.constants.ENDPOINT}/datasets/{self.name}/resolve/{commit}/{quote(path)}"

    def _tree(self, commit: str, folder: str = "", recursive: bool = True) -> Iterator[Any]:
        url = self._url("tree", commit, folder).rstrip("/")
        return self._listing(f"{url}?recursive={str(recursive).lower()}&expand=false")

    def _files(self, commit: str) -> tuple[dict[str, RemoteFile], Lazy[dict[str, RemoteFile]]]:
        """All but the linked files, and those. If they are many, they are listed only on demand."""
        own: list[Any] = []
        linked: list[Any] = []
        for entry in self._tree(commit):
            is_linked = entry["path"].startswith(f"{LINKS_FOLDER}/")
            (linked if is_linked else own).append(entry)
            if is_linked and len(linked) == _MANY_LINKED:
                top = [*self._tree(commit, recursive=False)]
                folders = {each["path"] for each in top if each["type"] == "directory"}
                if len(folders) <= _FEW_FOLDERS:
                    inside = (self._tree(commit, name) for name in sorted(folders - {LINKS_FOLDER}))
                    on_demand = Lazy(lambda: _by_path(self._tree(commit, LINKS_FOLDER)))
                    return _by_path(chain(top, *inside)), on_demand
        return _by_path(own), Lazy.precomputed(_by_path(linked))

    def answers_at(self, address: str) -> bool:
        repo, _, commit = address.rpartition("@")
        return repo == f"hf://datasets/{self.name}" and bool(self.commit_of(commit))

    def history(self, revision: str | None = None) -> Iterator[Commit]:
        commits = self._listing(self._url("commits", revision or self._current_ref()))
        try:
            for each in commits:
                message = f"{each['title']}\n\n{each['message']}".strip()
                yield Commit(each["id"], datetime.fromisoformat(each["date"]), message)
        except Refused as error:
            if error.code == "RevisionNotFound":
                raise self._no_revision(revision or self.branch) from None
            raise TargetError(f"Cannot read {self.name}. {error}. {LOG_IN}") from None

    def _commit_starting_with(self, prefix: str) -> str:
        """The commit with this short id, such as `log` prints."""
        commits = self.history() if re.fullmatch("[0-9a-f]{7,39}", prefix) else ()
        if found := next((each.id for each in commits if each.id.startswith(prefix)), None):
            return found
        raise self._no_revision(prefix)

    def _no_revision(self, revision: str) -> ConfigError:
        return ConfigError(f"{self.name} has no revision {revision!r}. Name a commit or a tag.")

    def _current_ref(self) -> str:
        if self._propose:
            options = {"discussion_type": "pull_request", "discussion_status": "open"}
            listing = self._api.get_repo_discussions
            for each in self._retried(
                lambda: list(listing(self.name, repo_type="dataset", **options))
            ):
                is_ours = self._user in (None, each.author)
                if is_ours and each.title.endswith(f"({self._marker})") and self._may_update(each):
                    self._ref, self.pull_request = each.git_reference, each.url
        return self._ref

    def _may_update(self, request: Any) -> bool:
        """A request that the branch has moved on from could not be merged, so a new one opens."""
        self._base = self.commit_of(self.branch)
        commits = self.history(request.git_reference)
        return request.url == self.pull_request or any(each.id == self._base for each in commits)

    def read(self, snapshot: Snapshot, path: str, start: int = 0, stop: int | None = None) -> bytes:
        listed = snapshot.files.get(path)
        if path == CARD and snapshot.card and listed and len(snapshot.card) == listed.size:
            return snapshot.card[start:stop]
        is_small = listed and listed.size <= _SMALL_BYTES
        if is_small and (start, stop) != (0, None):  # its other parts will be asked for too
            return self.read(snapshot, path)[start:stop]
        part = listed and (listed.version, start, stop)
        if part and (kept := self.cache.get(part)):
            return kept
        content, answer = self._download(self._file_url(snapshot.revision, path), start, stop)
        is_as_listed = not listed or len(content) == len(range(listed.size)[start:stop])
        if not is_as_listed and "text/html" in answer.headers.get("Content-Type", ""):
            raise web_page(answer)
        is_reread = is_small or path.endswith(".bin")
        if part and is_as_listed and is_reread:
            self.cache.add(part, content)
        return content

    def _remember_sent(self, content: bytes) -> None:
        """Once a listing shows a file with this content's git hash, it need not be fetched."""
        if len(content) <= _SMALL_BYTES:
            git_hash = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
            self.cache.add((git_hash.hexdigest(), 0, None), content)

    def stored(self) -> dict[str, int] | None:
        try:
            return {each["fileOid"]: each["size"] for each in self._listing(self._url("lfs-files"))}
        except Refused:  # a token that may only read need not be told
            return None

    def open_requests(self) -> list[str]:
        """The refs of the pull requests that may yet be merged, drafts among them."""
        listing = partial(self._api.get_repo_discussions, discussion_type="pull_request")
        requests = self._retried(lambda: list(listing(self.name, repo_type="dataset")))
        return [each.git_reference for each in requests if each.status not in ("closed", "merged")]


def _visibility(info: Any) -> Visibility:
    return Visibility(bool(info.private), info.gated or None)


def _by_path(entries: Iterable[Any]) -> dict[str, RemoteFile]:
    return {each["path"]: _remote_file(each) for each in entries if each["type"] == "file"}


def _remote_file(entry: dict[str, Any]) -> RemoteFile:
    sha256 = Lazy.precomputed(entry["lfs"]["oid"]) if entry.get("lfs") else None
    return RemoteFile(entry["size"], entry["oid"], sha256, entry.get("xetHash"))


class HubBucket(HubSession):
    """Unlike a repo, a bucket has no commits, so a file may change while it is read."""

    def __init__(self, name: str, folder: str, retry: Retry, token: str | None) -> None:
        super().__init__(retry, token)
        self.name, self._folder = name, folder

    def snapshot(self, revision: str | None = None) -> Snapshot:
        """The files whose paths start with the folder's."""
        url = f"{hub.constants.ENDPOINT}/api/buckets/{self.name}/tree/{quote(self._folder, '')}"
        entries = self._listing(f"{url.rstrip('/')}?recursive=true")
        files = {
            each["path"]: RemoteFile(each["size"], each["xetHash"], None)
            for each in entries
            if each["type"] == "file"
        }
        return Snapshot("present", files)

    def read(self, snapshot: Snapshot, path: str, start: int = 0, stop: int | None = None) -> bytes:
        url = f"{hub.constants.ENDPOINT}/buckets/{self.name}/resolve/{quote(path, '')}"
        try:
            content, answer = self._download(url, start, stop)
        except Refused as error:
            if error.status in (404, 416):
                raise Moved(f"{path} has changed.") from None
            raise
        if answer.headers.get("X-Xet-Hash") not in (None, snapshot.files[path].version):
            raise Moved(f"{path} has changed.")
        return content
