"""Writing to a dataset repo on the Hub."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import huggingface_hub as hub

from ..errors import ConfigError, TargetError
from ..execution.threads import together
from ..model import limits
from ..model.phrases import format_size
from ..model.secrets import note_own_token
from ..model.shards import Blob
from ..model.values import digest
from . import hub_client
from .hub_client import Refused, one_attempt, uploading
from .hub_reader import LOG_IN, HubReader
from .retry import Retry
from .target import (
    CARD,
    Addition,
    Expired,
    Moved,
    Refs,
    RemoteFile,
    Snapshot,
    Step,
    StorageFull,
    Stream,
    Target,
)
from .visibility import Visibility, refuse_contradiction, refuse_more_open

_BYTES_PER_CALL = 32_000_000
_COPIES_PER_CALL = 500


class HubTarget(HubReader, Target):
    config_key = "repo"
    files_per_commit: int | None = limits.HUB_FILES_PER_COMMIT

    def __init__(
        self,
        repo: str,
        retry: Retry,
        branch: str | None = None,
        *,
        token: str | None = None,
        visibility: Visibility | None = None,
        inherited: Visibility | None = None,
        propose: bool = False,
        subsets: Iterable[str] = (),
    ) -> None:
        """`inherited` is the visibility of the dataset that this one is to be a copy of."""
        super().__init__(repo, retry, branch, token=token, propose=propose, subsets=subsets)
        self._stated, self._lacks_gate = visibility or Visibility(), False
        self._inherited = inherited or Visibility()
        self._gate = self._stated.gated or self._inherited.gated  # for a new repo
        self._is_new = self._has_checked_card = False  # by this run
        self._has_staging_branch: bool | None = None  # None until the Hub has been asked
        self._sent_ahead: dict[tuple[str, Blob], Any] = {}  # operations that no commit has used
        self._request_title: str | None = None
        self._commit_times: deque[float] = deque(maxlen=limits.HUB_COMMITS_PER_HOUR)

    def snapshot(self, revision: str | None = None) -> Snapshot:
        """Also refuses a repo that contradicts the stated visibility."""
        snapshot = super().snapshot(revision)
        if found := snapshot.visibility:
            # The Hub cannot make a repo with a gate, so a new one gets it before its first commit.
            is_new = not found.gated and snapshot.files.keys() <= {".gitattributes"}
            self._lacks_gate = is_new and bool(self._gate)
            if self._lacks_gate:
                found = found._replace(gated=self._gate)
            refuse_contradiction(self.name, self._stated, found)
            refuse_more_open(self.name, self._stated, self._inherited, found)
        return snapshot

    def _card(self, commit: str) -> bytes | None:
        try:
            return self._download(self._file_url(commit, CARD), 0, None)[0]
        except Refused:  # if there is a card, `read` meets the same refusal
            return None

    def check_access(self) -> None:
        _, refs = together(self._check_token, self._refs_if_any)
        note_own_token(self.token())
        self._has_staging_branch = self._marker in refs.branches
        if self.branch in refs.tags and self.branch not in refs.branches:
            raise ConfigError(f"--revision: {self.branch} is a tag. Name a branch.")

    def _refs_if_any(self) -> Refs:
        try:
            return self.refs()
        except Refused:  # the repo is yet to be made, or the token's own check says why
            return Refs({}, {}, {})

    def _check_token(self) -> None:
        try:
            if not self._propose:
                self._call("auth_check", write=True)
                return None
        except Refused as error:
            if error.status != 404:
                return self._check_by_asking_to_upload()
        # The repo is yet to be made, or a pull request needs only a token that may write.
        try:
            account = self._retried(self._api.whoami)
        except (Refused, hub.errors.LocalTokenNotFoundError) as error:
            if self.token() and self.snapshot().revision:  # one from OIDC has no account
                return None if self._propose else self._check_by_asking_to_upload()
            raise TargetError(f"Cannot write to {self.name}. {error}. {LOG_IN}") from None
        if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
            raise TargetError(f"Cannot write to {self.name}: the token is read-only. {LOG_IN}")
        self._user = account.get("name")
        return None

    def _check_by_asking_to_upload(self) -> None:
        """A fine-grained or OIDC token may fail the Hub's own check, and yet be able to write."""
        try:
            self._retried(lambda: self._preupload([hub.CommitOperationAdd(CARD, b"-")], "main"))
        except (Refused, hub.errors.LocalTokenNotFoundError) as error:
            raise TargetError(f"Cannot write to {self.name}. {error}. {LOG_IN}") from None

    def check_from_worker(self) -> None:
        if self.key != digest(hub.constants.ENDPOINT, self.name):
            raise ConfigError(f"Its Hub is {hub.constants.ENDPOINT}. Set the same HF_ENDPOINT.")
        self.check_access()

    def check_card(self, text: str) -> None:
        url = f"{hub.constants.ENDPOINT}/api/validate-yaml"
        ask = partial(self._request, "POST", url, json={"repoType": "dataset", "content": text})
        try:
            together(ask, hub_client.import_uploader)  # an upload comes next
        except Refused as error:
            raise self._bad_card(text, error) from None
        self._has_checked_card = True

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

    def create(self) -> None:
        try:
            self._call("create_repo", private=self._stated.private is not False)
        except Refused as error:
            if not self.snapshot().revision:  # which also checks a repo that was made meanwhile
                raise self._refusal("create", error, LOG_IN) from None
        else:
            self._is_new = True
            self._branch_is_missing, self._lacks_gate = self.branch != "main", bool(self._gate)

    def send(self, file: Path, blob: Blob, likely_name: str) -> None:
        # A repo that this run has made ignores nothing, and keeps Parquet in large-file storage.
        make = partial(hub_client.local_file, likely_name, file, blob, is_large=self._is_new)
        self._store(lambda _: [make()], "parquet")

    def send_ahead(self, additions: dict[str, Addition]) -> None:
        """They go many to a call, since each call waits for up to seven requests in turn."""
        contents: dict[tuple[str, Blob], bytes] = {}
        for path, each in additions.items():
            if each.content and (path, each.blob) not in self._sent_ahead:
                contents[path, each.blob] = each.content()
            if sum(map(len, contents.values())) >= _BYTES_PER_CALL:
                self._send_contents(contents)
                contents = {}
        if contents:
            self._send_contents(contents)

    def _send_contents(self, contents: dict[tuple[str, Blob], bytes]) -> None:
        operations = self._upload(
            lambda _: [hub.CommitOperationAdd(path, data) for (path, _), data in contents.items()]
        )
        self._sent_ahead |= zip(contents, map(hub_client.never_skipped, operations), strict=True)
        for content in contents.values():  # the check after the commit reads the index
            self._remember_sent(content)

    def send_streams(self, streams: list[Stream]) -> None:
        def opened(stack: ExitStack) -> list[Any]:
            files = {each.blob: stack.enter_context(each.open()) for each in streams}
            return [hub_client.streamed_file(blob, file) for blob, file in files.items()]

        self._store(opened, "bin")

    def copy_from(self, source: Target, files: dict[str, RemoteFile]) -> set[str]:
        """The Hub copies only files that are in Xet, and only within one storage region.

        `HfApi` asks for this only inside a commit, which one file that is not copied would fail.
        """
        if source.key == self.key:
            return set(files)
        if not isinstance(source, HubTarget):
            return set()
        copied = set[str]()
        rest = (
            {"xetHash": file.xet_hash, "sha256": file.sha256.get(), "filename": path}
            for path, file in files.items()
            if file.xet_hash and file.sha256
        )
        url, target = source._url("lfs-files", "duplicate"), {"type": "dataset", "name": self.name}
        with suppress(Refused):  # sending them says why, if the reason holds for that too
            while batch := list(islice(rest, _COPIES_PER_CALL)):
                answer = self._request("POST", url, json={"target": target, "files": batch}).json()
                failed = {each["sha256"] for each in answer.get("failed", ())}
                copied.update(each["filename"] for each in batch if each["sha256"] not in failed)
        return copied

    def _store(self, make_operations: Callable[[ExitStack], list[Any]], ending: str) -> None:
        if not all(map(hub_client.is_stored, self._upload(make_operations))):
            raise TargetError(
                f"{self.name} would keep .{ending} files in git itself. Add this to its "
                f".gitattributes: *.{ending} filter=lfs diff=lfs merge=lfs -text"
            )

    def _upload(self, make_operations: Callable[[ExitStack], list[Any]]) -> list[Any]:
        """Each try makes its own operations, and closes the files that it opens for them."""

        def upload() -> list[Any]:
            with ExitStack() as stack:
                return self._preupload(make_operations(stack))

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

    def _preupload(self, operations: list[Any], branch: str | None = None) -> list[Any]:
        revision, as_new_request = (branch, False) if branch else self._upload_ref()
        options = {"revision": revision, "create_pr": as_new_request}
        with uploading(self._timeout):
            hub_client.guard_on_any_thread(operations)
            self._api.preupload_lfs_files(self.name, operations, repo_type="dataset", **options)
        if ignored := next(filter(hub_client.is_ignored, operations), None):
            raise TargetError(
                f"The .gitignore of {self.name} would drop {ignored.path_in_repo}. Edit it."
            )
        return operations

    def missing(self, blobs: Iterable[Blob]) -> set[Blob]:
        rest, lost = iter(blobs), set[Blob]()
        while batch := list(islice(rest, 256)):
            ask = partial(hub_client.unknown_to_the_hub, self.name, batch, self._token)
            try:
                lost |= self._retried(ask)
            except Refused as error:
                raise self._refusal("upload to", error) from None
        return lost

    def hold(self, blobs: list[Blob]) -> None:
        if self._propose:  # such a token may not be allowed to make a branch
            return
        self._has_staging_branch = True
        self._call("create_branch", branch=self._marker, exist_ok=True)
        for at in range(0, len(blobs), limits.HUB_FILES_PER_COMMIT):
            batch = blobs[at : at + limits.HUB_FILES_PER_COMMIT]
            step = Step({f".staged/{b.sha256[:2]}/{b.sha256}.parquet": Addition(b) for b in batch})
            self._retried(partial(self._post, step, "Stage shards", revision=self._marker))

    def title_request(self, title: str) -> None:
        self._request_title = f"{title} ({self._marker})"

    def commit(self, revision: str | None, step: Step, message: str) -> str:
        self._make_branch(revision)
        # Asking costs less than a refused commit, which also counts against the quota.
        if self.retry.races_lost and self.commit_of(self._ref) != revision:
            raise Moved("Someone else has committed first.")
        if opens_request := self._propose and not self.pull_request:
            # The request takes this commit's title, and gives it to the commit that merges it.
            message = "\n".join([str(self._request_title), *message.split("\n")[1:]])
        elif self.pull_request and self._request_title:
            number = int(self._ref.rpartition("/")[2])
            with suppress(Refused):  # an old title is no reason to stop a release
                self._call("rename_discussion", number, self._request_title)
            self._request_title = None
        info = self._post(
            step, message, revision=self._ref, parent_commit=revision, create_pr=opens_request
        )
        if opens_request:
            self._ref, self.pull_request = info.pr_revision, info.pr_url
            self._request_title = None
        return str(info.oid)

    def _make_branch(self, revision: str | None) -> None:
        if self._branch_is_missing:
            self._call("create_branch", branch=self.branch, revision=revision, exist_ok=True)
            self._branch_is_missing = False

    def _post(self, step: Step, message: str, **options: Any) -> Any:
        """One try at a commit. Whether it is safe to try again is for the caller to find out."""
        self._add_gate()
        self.send_ahead(step.additions)
        operations = [
            self._sent_ahead.pop((path, each.blob))
            if each.content
            else hub_client.stored_file(path, each.blob)
            for path, each in step.additions.items()
        ]
        if step.card is not None:
            operations.append(hub_client.file_for_git(CARD, step.card.encode()))
        operations += [hub.CommitOperationDelete(path, is_folder=False) for path in step.deletions]
        title, _, body = message.partition("\n")
        options |= {"commit_message": title, "commit_description": body.strip()}
        self._keep_to_the_hourly_quota()
        # A card differs from its draft only in its numbers and patterns.
        api = hub_client.without_card_check(self._api) if self._has_checked_card else self._api
        try:
            with one_attempt(self._timeout), uploading(self._timeout):
                return api.create_commit(self.name, operations, repo_type="dataset", **options)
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

    def _add_gate(self) -> None:
        if self._lacks_gate:
            try:
                self._call("update_repo_settings", gated=self._gate)
            except Refused as error:
                raise self._refusal("put a gate on", error, LOG_IN) from None
            self._lacks_gate = False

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
        if self._has_staging_branch is None:
            self._has_staging_branch = self._marker in self._refs_if_any().branches
        try:
            if self._has_staging_branch:
                self._call("delete_branch", branch=self._marker)
        except Refused as error:
            if error.status != 404:  # an earlier try got through
                raise
        self._has_staging_branch = False

    def tag(self, name: str, revision: str) -> None:
        self._call("create_tag", tag=name, revision=revision, exist_ok=True)

    def erase(self, hashes: list[str]) -> None:
        """One try at erasing large files for good. Commits that name them keep their ids."""
        files: Any = [SimpleNamespace(file_oid=sha256) for sha256 in hashes]
        try:
            with one_attempt(self._timeout):
                self._api.permanently_delete_lfs_files(
                    self.name, files, rewrite_history=False, repo_type="dataset"
                )
        except Refused as error:
            raise self._refusal("erase files of", error, LOG_IN) from None
