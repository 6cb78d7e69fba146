"""A dataset repo on the Hub. It holds no token: huggingface_hub supplies one for each call."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import huggingface_hub as hub
from huggingface_hub.utils import build_hf_headers

from ..errors import ConfigError, TargetError
from ..execution.threads import io_map
from ..model import limits
from ..model.lazy import Lazy
from ..model.phrases import format_size
from ..model.shards import Blob
from ..model.values import digest
from ..version import __version__
from . import hub_client
from .hub_client import Refused, one_attempt
from .retry import Retry
from .target import (
    CARD,
    Addition,
    Commit,
    Expired,
    Moved,
    RemoteFile,
    Snapshot,
    Step,
    StorageFull,
    Unanswered,
    gave_up,
)

T = TypeVar("T")

_LOG_IN = "Set HF_TOKEN to a token that may write there, or run `hf auth login`."


class HubTarget:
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

    def _request(self, method: str, url: str, span: str | None = None, json: Any = None) -> Any:
        def ask() -> Any:
            headers = build_hf_headers() | ({"Range": f"bytes={span}"} if span else {})
            response = hub.get_session().request(method, url, headers=headers, json=json)
            hub.hf_raise_for_status(response)
            return response

        return self._retried(ask)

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
            raise self._no_revision(revision)
        notice = None if head else f"{self.name} has no branch or tag {self.branch!r}"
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
        return Snapshot(head, files, head, notice and f"{notice}, so this is compared with main.")

    def history(self, revision: str | None = None) -> Iterator[Commit]:
        """Page by page, where the library's own call would fetch every page at once."""
        start = quote(revision or self._current_ref(), safe="")
        url: str | None = f"{hub.constants.ENDPOINT}/api/datasets/{self.name}/commits/{start}"
        while url:
            try:
                response = self._request("GET", url)
            except Refused as error:
                if error.code == "RevisionNotFound":
                    raise self._no_revision(revision or self.branch) from None
                raise TargetError(f"Cannot read {self.name}. {error}. {_LOG_IN}") from None
            for each in response.json():
                message = f"{each['title']}\n\n{each['message']}".strip()
                yield Commit(each["id"], datetime.fromisoformat(each["date"]), message)
            url = response.links.get("next", {}).get("url")

    def _no_revision(self, revision: str) -> ConfigError:
        return ConfigError(f"{self.name} has no revision {revision!r}. Name a commit or a tag.")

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
        response = self._request("GET", url, None if stop is None else f"{start}-{stop - 1}")
        content: bytes = response.content
        return content if response.status_code == 206 else content[start:stop]

    def check_access(self) -> None:
        self._check_token()
        if self.branch != "main":
            with suppress(Refused):  # the repo is yet to be made
                refs = self._call("list_repo_refs")
                if self.branch in {t.name for t in refs.tags} - {b.name for b in refs.branches}:
                    raise ConfigError(f"--revision: {self.branch} is a tag. Name a branch.")

    def _check_token(self) -> None:
        try:
            if not self._propose:
                return self._call("auth_check", write=True)  # type: ignore[no-any-return]
        except Refused as error:
            if error.status != 404:
                return self._check_by_asking_to_upload()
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

    def _check_by_asking_to_upload(self) -> None:
        """A fine-grained or OIDC token may fail the Hub's own check, and yet be able to write."""
        try:
            self._retried(lambda: self._preupload(hub.CommitOperationAdd(CARD, b"-"), "main"))
        except (Refused, hub.errors.LocalTokenNotFoundError) as error:
            raise TargetError(f"Cannot write to {self.name}. {error}. {_LOG_IN}") from None

    def check_from_worker(self) -> None:
        if self.key != digest(hub.constants.ENDPOINT, self.name):
            raise ConfigError(f"Its Hub is {hub.constants.ENDPOINT}. Set the same HF_ENDPOINT.")
        self.check_access()

    def check_card(self, text: str) -> None:
        url = f"{hub.constants.ENDPOINT}/api/validate-yaml"
        try:
            self._request("POST", url, json={"repoType": "dataset", "content": text})
        except Refused as error:
            raise self._bad_card(text, error) from None

    def _bad_card(self, text: str, error: Refused | ValueError) -> ConfigError:
        if getattr(error, "status", None) != 413:
            return ConfigError(f"The Hub rejects the card's metadata. Correct `card`: {error}")
        return ConfigError(
            f"The card would take {format_size(len(text.encode()))}, which is too large. {error}. "
            "It holds every class name, column and subset: declare a `class_label` with very "
            "many names as `string`, shorten `card.body`, or move some subsets to another repo."
        )

    def _refusal(self, verb: str, error: Refused, remedy: str = "") -> TargetError:
        said = f"Cannot {verb} {self.name}. {str(error).rstrip('.')}."
        if not error.is_about_storage:
            return TargetError(f"{said} {remedy}".strip())
        return StorageFull(f"{said} Make room on the Hub, then run the same command to carry on.")

    def prepare_for_workers(self) -> None:
        """They need only a token."""

    def create(self) -> None:
        try:
            self._call("create_repo", private=self._private, exist_ok=True)
        except Refused as error:
            raise self._refusal("create", error, _LOG_IN) from None

    def send(self, file: Path, blob: Blob, likely_name: str) -> None:
        operation = self._upload(partial(hub_client.local_file, likely_name, file, blob))
        if not hub_client.is_stored(operation):
            raise TargetError(
                f"{self.name} would keep Parquet files in git itself. Add this to its "
                ".gitattributes: *.parquet filter=lfs diff=lfs merge=lfs -text"
            )

    def _upload(self, make_operation: Callable[[], Any]) -> Any:
        def upload() -> Any:
            return self._preupload(make_operation())

        try:
            try:
                return self._retried(upload)
            except Refused as error:
                if error.code != "Xet":
                    raise
                if error.status != 400:
                    # Xet's errors hold only a status. Its token route gives the Hub's reason.
                    self._request("GET", hub_client.xet_token_url(self.name, *self._upload_ref()))
                    raise
            hub_client.forget_xet_cache()
            return self._retried(upload)
        except Refused as error:
            raise self._refusal("upload to", error) from None

    def _upload_ref(self) -> tuple[str, bool]:
        """The revision that uploads are meant for, and whether for a new pull request on it."""
        revision = "main" if self._branch_is_missing else self._ref
        return revision, self._propose and not self.pull_request

    def _preupload(self, operation: Any, branch: str | None = None) -> Any:
        revision, as_new_request = (branch, False) if branch else self._upload_ref()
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
            try:
                lost |= self._retried(lambda: hub_client.unknown_to_the_hub(self.name, batch))
            except Refused as error:
                raise self._refusal("upload to", error) from None
        return lost

    def hold(self, blobs: list[Blob]) -> None:
        if self._propose:  # such a token may not be allowed to make a branch
            return
        self._call("create_branch", branch=self._marker, exist_ok=True)
        for at in range(0, len(blobs), limits.HUB_FILES_PER_COMMIT):
            batch = blobs[at : at + limits.HUB_FILES_PER_COMMIT]
            step = Step({f".staged/{b.sha256[:2]}/{b.sha256}.parquet": Addition(b) for b in batch})
            self._retried(partial(self._post, step, "Stage shards", revision=self._marker))

    def commit(self, revision: str | None, step: Step, message: str) -> str:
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
            operations.append(self._inline(CARD, step.card.encode()))
        operations += [hub.CommitOperationDelete(path, is_folder=False) for path in step.deletions]
        title, _, body = message.partition("\n")
        options |= {"commit_message": title, "commit_description": body.strip()}
        self._keep_to_the_hourly_quota()
        try:
            with one_attempt(self._timeout):
                return self._api.create_commit(
                    self.name, operations, repo_type="dataset", **options
                )
        except ValueError as error:  # the library validates a card first
            raise self._bad_card(step.card or "", error) from None
        except Refused as error:
            if error.status in (409, 412):
                raise Moved(str(error)) from None
            if error.status == 413 and len(operations) <= limits.HUB_FILES_PER_COMMIT and step.card:
                raise self._bad_card(step.card, error) from None
            if error.status in (400, 404, 422) and not error.is_about_storage:
                # Xet's cache may have spared an upload that the Hub needed.
                hub_client.forget_xet_cache()
                raise Expired(str(error)) from None
            raise self._refusal("commit to", error) from None

    def _operation(self, path: str, addition: Addition) -> Any:
        if addition.content is None:
            return hub_client.stored_file(path, addition.blob)
        return self._inline(path, addition.content())

    def _inline(self, path: str, content: bytes) -> Any:
        return hub_client.never_skipped(self._upload(lambda: hub.CommitOperationAdd(path, content)))

    def _keep_to_the_hourly_quota(self) -> None:
        times = self._commit_times
        if len(times) == times.maxlen and (pause := times[0] + 3600 - time.monotonic()) > 0:
            self.retry.say(f"Waiting {pause / 60:.0f} min, to stay inside the Hub's commit quota")
            self.retry.stopped.wait(pause)
        times.append(time.monotonic())

    def finish(self, revision: str) -> None:
        self._make_branch(revision)
        self.abandon({})

    def abandon(self, keep: dict[Blob, Path]) -> None:
        try:
            if any(each.name == self._marker for each in self._call("list_repo_refs").branches):
                self._call("delete_branch", branch=self._marker)
        except Refused as error:
            if error.status != 404:  # there is no repo, or an earlier try got through
                raise

    def tags(self, only: str | None = None) -> dict[str, str]:
        # The listing gives the id of an annotated tag's own object, so each has to be resolved.
        names = [tag.name for tag in self._call("list_repo_refs").tags if only in (None, tag.name)]
        commits = io_map(self._head, names)
        return {name: commit for name, commit in zip(names, commits, strict=True) if commit}

    def tag(self, name: str, revision: str) -> None:
        self._call("create_tag", tag=name, revision=revision, exist_ok=True)
