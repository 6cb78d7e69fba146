"""Everything that leans on how huggingface_hub works inside. A test file of this name pins it.

The library has no timeout, retries some calls on a schedule of its own and others never, and
cannot commit a file that was uploaded earlier and is no longer on disk.
"""

from __future__ import annotations

import os
import re
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import CommitOperationAdd, get_session
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.lfs import UploadInfo, post_lfs_batch_info
from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars
from huggingface_hub.utils._xet import abort_xet_session

from ..errors import ConfigError, TargetError
from ..model.shards import Blob
from .target import Unanswered

_timeout: ContextVar[float | None] = ContextVar("shardship_timeout", default=None)
_installing = threading.Lock()
_attempts: list[None] = []  # one for each call under way, on any thread
_borrowed = ExitStack()  # puts back what was changed for those calls, once the last has ended

# The client's own 64 kB costs three system calls and as many waits for the GIL, for each chunk.
UPLOAD_CHUNK_BYTES = 512 * 1024

# Xet retries in Rust, for minutes, where no deadline reaches. Leave it one quick try.
_XET_SETTINGS = {
    "HF_XET_CLIENT_RETRY_MAX_ATTEMPTS": "1",
    "HF_XET_CLIENT_RETRY_BASE_DELAY": "200ms",
}


class Refused(TargetError):
    """The Hub's definite no."""

    status = 0
    code = ""


def _refused(status: int, reason: str, code: str = "") -> Refused:
    error = Refused(f"The Hub answered {status}: {reason}")
    error.status, error.code = status, code
    return error


def _is_passing(status: int) -> bool:
    return status in (408, 425, 429) or status >= 500


def _server_wait(headers: httpx2.Headers) -> float | None:
    match = re.search(r"r=0;\s*t=(\d+)", headers.get("RateLimit", ""))
    text = match[1] if match else headers.get("Retry-After", "")
    return float(text) if text.isdigit() else None


def _guard(client: httpx2.Client) -> None:
    """Wrap the library's own client, which keeps any proxy or certificate that the user set up.

    Inside `one_attempt`, a passing failure becomes an error that the library does not know, so
    it cannot retry. Anyone else's requests go through untouched.
    """
    send = client.send

    def guarded(request: httpx2.Request, **options: Any) -> httpx2.Response:
        if (seconds := _timeout.get()) is None:
            return send(request, **options)
        request.extensions["timeout"] = httpx2.Timeout(seconds).as_dict()
        if hasattr(request.stream, "CHUNK_SIZE"):
            request.stream.CHUNK_SIZE = UPLOAD_CHUNK_BYTES
        what = f"{request.method} {request.url.path[:120]}"
        try:
            response = send(request, **options)
        except httpx2.RequestError as error:
            raise Unanswered(f"No answer to {what} ({type(error).__name__})") from None
        if _is_passing(response.status_code):
            response.close()
            failure = Unanswered(f"The Hub answered {response.status_code} to {what}")
            failure.wait = _server_wait(response.headers)
            raise failure
        return response

    if "send" not in vars(client):
        client.send = guarded  # type: ignore[method-assign]


@contextmanager
def one_attempt(timeout: float) -> Iterator[None]:
    """Library calls made inside have a timeout, and fail as Unanswered or Refused."""
    with _installing:
        _guard(get_session())
        if not _attempts and not are_progress_bars_disabled():
            _borrowed.enter_context(disable_progress_bars())  # they would garble ours
        _attempts.append(None)
        settings = _XET_SETTINGS | {"HF_XET_CLIENT_READ_TIMEOUT": f"{timeout:.0f}s"}
        for name in settings.keys() - os.environ.keys():
            _set_for_now(name, settings[name])
        if _spare_caches:
            _set_for_now("HF_XET_CACHE", _spare_caches[-1].name)
    token = _timeout.set(timeout)
    try:
        yield
    except OfflineModeIsEnabled:
        raise ConfigError("HF_HUB_OFFLINE is set. Unset it, or use --out.") from None
    except Exception as error:
        raise _classify(error) from None
    finally:
        _timeout.reset(token)
        with _installing:
            _attempts.pop()
            if not _attempts:
                _borrowed.close()


def _set_for_now(name: str, value: str) -> None:
    """Xet takes its settings only from the environment, which belongs to our caller."""
    if name not in os.environ:
        _borrowed.callback(os.environ.pop, name, None)
    elif os.environ[name] != value:
        _borrowed.callback(os.environ.update, {name: os.environ[name]})
    os.environ[name] = value


def _classify(error: BaseException) -> BaseException:
    if isinstance(error, RuntimeError) and error.__cause__:  # how a failed LFS transfer arrives
        return _classify(error.__cause__)
    if isinstance(error, HfHubHTTPError):
        response = error.response
        reason = response.headers.get("X-Error-Message") or error.server_message or ""
        code = response.headers.get("X-Error-Code", "")
        return _refused(response.status_code, reason[:300] or response.reason_phrase, code)
    if isinstance(error, ValueError) and str(error).startswith("LFS batch API"):
        return _refused(403, str(error)[:300])
    is_xet = type(error).__name__.startswith("Xet") or type(error) is RuntimeError
    if is_xet or isinstance(
        error, ConnectionError | TimeoutError
    ):  # the status is only in the text
        match = re.search(r"\((\d{3}) [A-Z]|status\D{0,20}(\d{3})\b", str(error))
        status = int(match[1] or match[2]) if match else 0
        if status and not _is_passing(status):
            return _refused(status, "the Xet upload was refused", "Xet")
        return Unanswered(f"A Xet upload failed ({status or type(error).__name__})")
    return error


def local_file(path_in_repo: str, file: Path, blob: Blob) -> CommitOperationAdd:
    operation = CommitOperationAdd(path_in_repo, file)
    operation.upload_info.sha256 = bytes.fromhex(blob.sha256)  # spares hashing it again
    return operation


def stored_file(path_in_repo: str, blob: Blob) -> CommitOperationAdd:
    operation = CommitOperationAdd(path_in_repo, b"")
    operation.upload_info = _upload_info(blob)
    operation._upload_mode, operation._is_uploaded = "lfs", True
    return operation


def is_ignored(operation: CommitOperationAdd) -> bool:
    """After a preupload: whether the repo's .gitignore would drop the file without a word."""
    return bool(operation._should_ignore)


def is_stored(operation: CommitOperationAdd) -> bool:
    """After a preupload: whether the bytes went to large-file storage."""
    return operation._is_uploaded


def _upload_info(blob: Blob) -> UploadInfo:
    return UploadInfo(size=blob.size, sample=b"", sha256=bytes.fromhex(blob.sha256))


def unknown_to_the_hub(repo: str, blobs: Iterable[Blob]) -> set[Blob]:
    by_hash = {blob.sha256: blob for blob in blobs}
    infos = map(_upload_info, by_hash.values())
    objects, _, _ = post_lfs_batch_info(infos, token=None, repo_type="dataset", repo_id=repo)
    return {by_hash[each["oid"]] for each in objects if each.get("actions")}


_spare_caches: list[tempfile.TemporaryDirectory[str]] = []


def forget_xet_cache() -> None:
    """Xet's cache believes for weeks in chunks that the server may have collected."""
    _spare_caches.append(tempfile.TemporaryDirectory(prefix="shardship-xet-"))
    abort_xet_session()
