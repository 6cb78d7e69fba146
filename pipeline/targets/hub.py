"""A dataset repo on the Hub. It holds no token: huggingface_hub supplies one for each call."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from huggingface_hub.utils import build_hf_headers

from ..errors import ConfigError, TargetError
from ..model import limits
from ..model.lazy import Lazy
from ..model.shards import Blob
from ..model.values import digest
from ..version import __version__
from . import hub_client
from .hub_client import Refused, one_attempt
from .retry import Retry
from .target import CARD, Addition, Expired, Moved, RemoteFile, Snapshot, Step, Unanswered, gave_up

T = TypeVar("T")

_LOG_IN = "Set HF_TOKEN to a token that may write there, or run `hf auth login`."


class HubTarget:
    has_history = True
    files_per_commit: int | None = limits.HUB_FILES_PER_COMMIT

    def __init__(
        self,
        repo: str,
        retry: Retry,
        branch: str | None = None,
        *,
        private: bool = True,
        propose: bool = False,
        subsets: Iterable[str] = (),
    ) -> None:
        self.name, self.retry, self.branch = repo, retry, branch or "main"
        self._private, self._propose = private, propose
        self.key = digest(hub.constants.ENDPOINT, repo)
        # Lets a rerun, even on another machine, find its staging branch and its pull request.
        self._marker = f"shardship-{digest(sorted(subsets), self.branch)[:8]}"
        self.pull_request: str | None = None
        self._ref = self.branch
        self._branch_is_missing = False
        self._user: str | None = None
        self._commit_times: deque[float] = deque(maxlen=limits.HUB_COMMITS_PER_HOUR)
        # Loading certificates takes as long as importing the rest of the library, and needs no GIL.
        threading.Thread(target=hub.get_session).start()

    @property
    def _api(self) -> Any:
        return hub.HfApi(library_name="shardship", library_version=__version__)

    @property
    def _timeout(self) -> float:
        return min(max(self.retry.seconds, 10), 90)  # the Hub gives a commit 60 s

    def _retried(self, action: Callable[[], T]) -> T:
        backoff = self.retry.backoff()
        while True:
            try:
                with one_attempt(self._timeout):
                    return action()
            except Unanswered as error:
                if not backoff.wait(error, error.wait):
                    raise gave_up(error) from None

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        call = getattr(self._api, method)
        return self._retried(lambda: call(self.name, *arguments, repo_type="dataset", **options))

    def _head(self, revision: str) -> str | None:
        try:
            return str(self._call("repo_info", revision=revision, expand=["sha"]).sha)
        except Refused as error:
            if error.code == "RevisionNotFound":
                return None
            raise

    def snapshot(self, revision: str | None = None) -> Snapshot:
        try:
            head = self._head(revision or self._current_ref())
        except Refused as error:
            if error.status == 404:
                return Snapshot()
            raise TargetError(f"Cannot read {self.name}. {error}. {_LOG_IN}") from None
        if not head and revision:
            raise ConfigError(f"{self.name} has no revision {revision!r}. Name a commit or a tag.")
        if not revision:
            self._branch_is_missing = not head
        head = head or self._head("main")
        options = {"repo_type": "dataset", "revision": head, "recursive": True}
        entries = self._retried(lambda: list(self._api.list_repo_tree(self.name, **options)))
        files = {
            entry.path: RemoteFile(
                entry.size, entry.blob_id, Lazy.precomputed(entry.lfs.sha256) if entry.lfs else None
            )
            for entry in entries
            if isinstance(entry, hub.RepoFile)
        }
        return Snapshot(head, files)

    def _current_ref(self) -> str:
        if self._propose:
            options = {"discussion_type": "pull_request", "discussion_status": "open"}
            listing = self._api.get_repo_discussions
            for each in self._retried(
                lambda: list(listing(self.name, repo_type="dataset", **options))
            ):
                if each.title.endswith(f"({self._marker})") and self._user in (None, each.author):
                    self._ref, self.pull_request = each.git_reference, each.url
        return self._ref

    def read(self, snapshot: Snapshot, path: str, start: int = 0, stop: int | None = None) -> bytes:
        url = hub.hf_hub_url(self.name, path, repo_type="dataset", revision=snapshot.revision)

        def get() -> bytes:
            span = {} if stop is None else {"Range": f"bytes={start}-{stop - 1}"}
            response = hub.get_session().get(url, headers=build_hf_headers() | span)
            hub.hf_raise_for_status(response)
            return response.content if response.status_code == 206 else response.content[start:stop]

        return self._retried(get)

    def check_access(self) -> None:
        try:
            if not self._propose:
                return self._call("auth_check", write=True)  # type: ignore[no-any-return]
        except Refused as error:
            if error.status != 404:
                raise TargetError(f"Cannot write to {self.name}. {error}. {_LOG_IN}") from None
        # The repo is yet to be made, or a pull request needs only a token that may write.
        try:
            account = self._retried(self._api.whoami)
        except (Refused, hub.errors.LocalTokenNotFoundError) as error:
            if self._propose and self.snapshot().revision and hub.get_token():
                return None  # a token from OIDC belongs to no account
            raise TargetError(f"Cannot write to {self.name}. {error}. {_LOG_IN}") from None
        if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
            raise TargetError(f"Cannot write to {self.name}: the token is read-only. {_LOG_IN}")
        self._user = account.get("name")
        return None

    def check_from_worker(self) -> None:
        if self.key != digest(hub.constants.ENDPOINT, self.name):
            raise ConfigError(f"Its Hub is {hub.constants.ENDPOINT}. Set the same HF_ENDPOINT.")
        self.check_access()

    def check_card(self, text: str) -> None:
        try:
            self._retried(hub.DatasetCard(text).validate)
        except ValueError as error:
            raise ConfigError(
                f"The Hub rejects the card's metadata. Correct `card`: {error}"
            ) from None

    def create(self) -> None:
        try:
            self._call("create_repo", private=self._private, exist_ok=True)
        except Refused as error:
            raise TargetError(f"Cannot create {self.name}. {error}. {_LOG_IN}") from None

    def send(self, file: Path, blob: Blob, likely_name: str) -> None:
        def upload() -> Any:
            return self._preupload(hub_client.local_file(likely_name, file, blob))

        try:
            operation = self._retried(upload)
        except Refused as error:
            if (error.code, error.status) != ("Xet", 400):
                raise TargetError(f"Cannot upload to {self.name}. {error}.") from None
            hub_client.forget_xet_cache()
            operation = self._retried(upload)
        if not hub_client.is_stored(operation):
            raise TargetError(
                f"{self.name} would keep Parquet files in git itself. Add this to its "
                ".gitattributes: *.parquet filter=lfs diff=lfs merge=lfs -text"
            )

    def _preupload(self, operation: Any) -> Any:
        revision = "main" if self._branch_is_missing else self._ref
        as_new_request = self._propose and not self.pull_request
        self._api.preupload_lfs_files(
            self.name, [operation], repo_type="dataset", revision=revision, create_pr=as_new_request
        )
        if hub_client.is_ignored(operation):
            raise TargetError(
                f"The .gitignore of {self.name} would drop {operation.path_in_repo}. Edit it."
            )
        return operation

    def missing(self, blobs: Iterable[Blob]) -> set[Blob]:
        rest, lost = iter(blobs), set[Blob]()
        while batch := list(islice(rest, 256)):
            lost |= self._retried(lambda: hub_client.unknown_to_the_hub(self.name, batch))
        return lost

    def hold(self, blobs: list[Blob]) -> None:
        if self._propose:  # such a token may not be allowed to make a branch
            return
        self._call("create_branch", branch=self._marker, exist_ok=True)
        for at in range(0, len(blobs), limits.HUB_FILES_PER_COMMIT):
            batch = blobs[at : at + limits.HUB_FILES_PER_COMMIT]
            step = Step({f".staged/{b.sha256[:2]}/{b.sha256}.parquet": Addition(b) for b in batch})
            self._retried(partial(self._post, step, "Stage shards", revision=self._marker))

    def commit(self, parent: Snapshot, revision: str | None, step: Step, message: str) -> str:
        self._make_branch(revision)
        if opens_request := self._propose and not self.pull_request:
            title, _, body = message.partition("\n")
            message = f"{title} ({self._marker})\n{body}"
        info = self._post(
            step, message, revision=self._ref, parent_commit=revision, create_pr=opens_request
        )
        if opens_request:
            self._ref, self.pull_request = info.pr_revision, info.pr_url
        return str(info.oid)

    def _make_branch(self, revision: str | None) -> None:
        if self._branch_is_missing:
            self._call("create_branch", branch=self.branch, revision=revision, exist_ok=True)
            self._branch_is_missing = False

    def _post(self, step: Step, message: str, **options: Any) -> Any:
        """One try at a commit. Whether it is safe to try again is for the caller to find out."""
        operations = [self._operation(path, each) for path, each in step.additions.items()]
        if step.card is not None:
            operations.append(hub.CommitOperationAdd(CARD, step.card.encode()))
        operations += [hub.CommitOperationDelete(path, is_folder=False) for path in step.deletions]
        title, _, body = message.partition("\n")
        options |= {"commit_message": title, "commit_description": body.strip()}
        self._keep_to_the_hourly_quota()
        try:
            with one_attempt(self._timeout):
                return self._api.create_commit(
                    self.name, operations, repo_type="dataset", **options
                )
        except ValueError as error:
            raise ConfigError(f"The Hub rejects the card of {self.name}: {error}") from None
        except Refused as error:
            if error.status in (409, 412):
                raise Moved(str(error)) from None
            if error.status in (400, 404, 422):
                raise Expired(str(error)) from None
            raise TargetError(f"Cannot commit to {self.name}. {error}.") from None

    def _operation(self, path: str, addition: Addition) -> Any:
        if addition.content is None:
            return hub_client.stored_file(path, addition.blob)
        content = addition.content()
        return self._retried(lambda: self._preupload(hub.CommitOperationAdd(path, content)))

    def _keep_to_the_hourly_quota(self) -> None:
        times = self._commit_times
        if len(times) == times.maxlen and (pause := times[0] + 3600 - time.monotonic()) > 0:
            self.retry.say(f"Waiting {pause / 60:.0f} min, to stay inside the Hub's commit quota")
            self.retry.stopped.wait(pause)
        times.append(time.monotonic())

    def finish(self, revision: str) -> None:
        self._make_branch(revision)
        if any(each.name == self._marker for each in self._call("list_repo_refs").branches):
            try:
                self._call("delete_branch", branch=self._marker)
            except Refused as error:
                if error.status != 404:  # an earlier try got through
                    raise

    def tags(self) -> dict[str, str]:
        return {each.name: each.target_commit for each in self._call("list_repo_refs").tags}

    def tag(self, name: str, revision: str) -> None:
        self._call("create_tag", tag=name, revision=revision, exist_ok=True)
