"""Everything that leans on how huggingface_hub works inside. A test file of this name pins it.

The library has no timeout, retries some calls on a schedule of its own and others never, and
cannot commit a file that was uploaded earlier and is no longer on disk.
"""

from __future__ import annotations

import io
import os
import re
import tempfile
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import httpcore2  # noqa: F401  The client needs it, and its thread would hold the GIL to import it.
import httpx2
import huggingface_hub as hub
from huggingface_hub import get_session
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled, OIDCError
from huggingface_hub.lfs import UploadInfo, post_lfs_batch_info
from huggingface_hub.utils import _xet

from ..errors import ConfigError, TargetError
from ..model.naming import LINKS_FOLDER
from ..model.shards import Blob
from .retry import is_passing
from .target import Unanswered

_timeout: ContextVar[float | None] = ContextVar("shardship_timeout", default=None)
_installing = threading.Lock()
_uploads: list[None] = []  # one for each call under way, on any thread
_borrowed = ExitStack()  # puts back what was changed for those calls, once the last has ended
_spare_caches: list[tempfile.TemporaryDirectory[str]] = []

# The client's own 64 kB costs three system calls and as many waits for the GIL, for each chunk.
UPLOAD_CHUNK_BYTES = 512 * 1024

# Xet retries in Rust, for minutes, where no deadline reaches. Leave it one quick try.
_XET_SETTINGS = {
    "HF_XET_CLIENT_RETRY_MAX_ATTEMPTS": "1",
    "HF_XET_CLIENT_RETRY_BASE_DELAY": "200ms",
}
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}


class Refused(TargetError):
    """The Hub's definite no."""

    status = 0
    code = ""

    @property
    def is_about_storage(self) -> bool:
        """Only the words tell full storage from a lost upload (400) or a bad token (403)."""
        return bool(re.search(r"storage (limit|quota|space)", str(self), re.IGNORECASE))


def _refused(status: int, reason: str, code: str = "") -> Refused:
    error = Refused(f"The Hub answered {status}: {reason}")
    error.status, error.code = status, code
    return error


def _reason(response: httpx2.Response) -> str:
    """The Hub's own words, if it gave any. A gateway's page of HTML does not count."""
    try:
        body = response.json()
        errors = [each["message"] for each in body.get("errors", ())]
        plain = (body.get(key) for key in ("error_description", "error", "message"))
        said = "; ".join(errors) or next(filter(None, plain), None)
    except (ValueError, TypeError, KeyError, AttributeError):
        said = response.text if "text/plain" in response.headers.get("Content-Type", "") else ""
    return " ".join(str(said or response.headers.get("X-Error-Message", "")).split())[:300]


def web_page(response: httpx2.Response) -> TargetError:
    return TargetError(
        f"{response.url.host} answered with a web page where the Hub would give data. A proxy or "
        "a network's sign-in page may be in the way. Check HTTPS_PROXY and HF_ENDPOINT."
    )


def _server_wait(headers: httpx2.Headers, reason: str) -> float | None:
    match = re.search(r"r=0;\s*t=(\d+)", headers.get("RateLimit", ""))
    if (text := match[1] if match else headers.get("Retry-After", "")).isdigit():
        return float(text)
    # The commit quota says this only in words, and counts the commits that it refuses.
    if match := re.search(r"\bin (?:about )?(\d+|an?) (second|minute|hour)", reason):
        return _SECONDS[match[2]] * (int(match[1]) if match[1].isdigit() else 1)
    return None


@cache
def start_session() -> None:
    """Make the library's client on a thread. Loading its certificates is slow, and needs no GIL."""
    threading.Thread(target=get_session).start()


def import_uploader() -> None:
    """Make the imports that the library would put off until its first upload."""
    hub.CommitOperationAdd  # noqa: B018
    with suppress(ImportError):  # not every machine has a build of it
        import_module("hf_xet")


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
        if is_passing(response.status_code):
            reason = ""
            with suppress(httpx2.RequestError):
                response.read()
                reason = _reason(response)
            response.close()
            said = f": {reason.rstrip('.')}" if reason else ""
            failure = Unanswered(f"The Hub answered {response.status_code} to {what}{said}")
            failure.wait = _server_wait(response.headers, reason)
            raise failure
        is_page = response.is_success and "text/html" in response.headers.get("Content-Type", "")
        if is_page and re.match(r"/api/|/oauth/|.*\.git/info/lfs/", request.url.path):
            response.close()
            raise web_page(response)
        return response

    if "send" not in vars(client):
        client.send = guarded  # type: ignore[method-assign]


@contextmanager
def one_attempt(timeout: float) -> Iterator[None]:
    """Library calls made inside have a timeout, and fail as Unanswered or Refused."""
    with _installing:
        _guard(get_session())
    token = _timeout.set(timeout)
    try:
        yield
    except OfflineModeIsEnabled:
        raise ConfigError("HF_HUB_OFFLINE is set. Unset it, or use --out.") from None
    except Exception as error:
        raise _classify(error) from None
    finally:
        _timeout.reset(token)


def guard_on_any_thread(operations: list[Any]) -> None:
    """Extend `one_attempt` to the threads on which the library sends several files at once.

    Such a thread opens its file before its first request, and ends with the call.
    """
    timeout = _timeout.get()

    def opened(as_file: Any, **options: Any) -> Any:
        _timeout.set(timeout)
        return as_file(**options)

    for operation in operations:
        operation.as_file = partial(opened, operation.as_file)


@contextmanager
def uploading(timeout: float) -> Iterator[None]:
    """Uploads made inside draw no bars of their own, and Xet gives up on them in time."""
    with _installing:
        if not _uploads and not hub.utils.are_progress_bars_disabled():
            _borrowed.enter_context(hub.utils.disable_progress_bars())  # they would garble ours
        _uploads.append(None)
        settings = _XET_SETTINGS | {"HF_XET_CLIENT_READ_TIMEOUT": f"{timeout:.0f}s"}
        for name in settings.keys() - os.environ.keys():
            _set_for_now(name, settings[name])
        if _spare_caches:
            _set_for_now("HF_XET_CACHE", _spare_caches[-1].name)
    try:
        yield
    finally:
        with _installing:
            _uploads.pop()
            if not _uploads:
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
    if isinstance(error, OIDCError):
        return TargetError(f"Trusted publishing gave no token. {error}")
    if isinstance(error, HfHubHTTPError):
        response = error.response
        if response.url.path.endswith("/oauth/token"):
            return TargetError(
                f"The Hub refused trusted publishing: {_reason(response).rstrip('.')}. Compare "
                "HF_OIDC_RESOURCE and this workflow with the publisher in the repo's settings."
            )
        code = response.headers.get("X-Error-Code", "")
        return _refused(response.status_code, _reason(response) or response.reason_phrase, code)
    if isinstance(error, ValueError) and str(error).startswith("LFS batch API"):
        return _refused(403, str(error)[:300])
    if _is_from_xet(error) or isinstance(error, ConnectionError | TimeoutError):
        # The status is only in the text.
        match = re.search(r"\((\d{3}) [A-Z]|status\D{0,20}(\d{3})\b", str(error))
        status = int(match[1] or match[2]) if match else 0
        if status and not is_passing(status):
            return _refused(status, "the Xet upload was refused", "Xet")
        return Unanswered(f"A Xet upload failed ({status or type(error).__name__})")
    return error


def _is_from_xet(error: BaseException) -> bool:
    """Xet raises a bare RuntimeError too, which only its origin tells from a bug of ours."""
    frames = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_bare = type(error) is RuntimeError and frames[-1:] == ["_upload_xet_files"]
    return is_bare or type(error).__name__.startswith("Xet")


def local_file(
    path_in_repo: str, file: Path, blob: Blob, *, is_large: bool = False
) -> hub.CommitOperationAdd:
    """Unless it `is_large`, the library asks the Hub whether it belongs in large-file storage."""
    operation = hub.CommitOperationAdd(path_in_repo, file)
    operation._upload_mode = "lfs" if is_large else None
    operation.upload_info.sha256 = bytes.fromhex(blob.sha256)  # spares hashing it again
    return operation


def streamed_file(blob: Blob, stream: BinaryIO) -> hub.CommitOperationAdd:
    """Under this name the Hub puts any bytes in large-file storage. They are not hashed again."""
    operation = hub.CommitOperationAdd(f"{LINKS_FOLDER}/{blob.sha256}.bin", b"")
    # Xet is quicker where it can read the file by itself.
    is_on_disk = isinstance(getattr(stream, "raw", None), io.FileIO) and type(stream.name) is str
    operation.path_or_fileobj = stream.name if is_on_disk else stream
    operation.upload_info = _upload_info(blob)
    return operation


def stored_file(path_in_repo: str, blob: Blob) -> hub.CommitOperationAdd:
    operation = hub.CommitOperationAdd(path_in_repo, b"")
    operation.upload_info = _upload_info(blob)
    operation._upload_mode, operation._is_uploaded = "lfs", True
    return operation


def file_for_git(path_in_repo: str, content: bytes) -> hub.CommitOperationAdd:
    """A file that the commit itself carries. It spares asking the Hub where the file belongs."""
    operation = hub.CommitOperationAdd(path_in_repo, content)
    operation._upload_mode = "regular"
    return operation


def without_card_check(api: Any) -> Any:
    """The library has the Hub check a card before each commit of one."""
    api._validate_yaml = lambda *_, **__: None
    return api


def never_skipped(operation: hub.CommitOperationAdd) -> hub.CommitOperationAdd:
    """The library skips a commit that would change nothing, and with it the check of its parent."""
    operation._remote_oid = None
    return operation


def is_ignored(operation: hub.CommitOperationAdd) -> bool:
    """After a preupload: whether the repo's .gitignore would drop the file without a word."""
    return bool(operation._should_ignore)


def is_stored(operation: hub.CommitOperationAdd) -> bool:
    """After a preupload: whether the bytes went to large-file storage."""
    return operation._is_uploaded


def _upload_info(blob: Blob) -> UploadInfo:
    return UploadInfo(size=blob.size, sample=b"", sha256=bytes.fromhex(blob.sha256))


def unknown_to_the_hub(repo: str, blobs: Iterable[Blob], token: str | None = None) -> set[Blob]:
    by_hash = {blob.sha256: blob for blob in blobs}
    infos = map(_upload_info, by_hash.values())
    objects, _, _ = post_lfs_batch_info(infos, token=token, repo_type="dataset", repo_id=repo)
    return {by_hash[each["oid"]] for each in objects if each.get("actions")}


def xet_token_url(repo: str, revision: str, as_new_request: bool) -> str:
    url = _xet.xet_connection_info_refresh_url(
        token_type=_xet.XetTokenType.WRITE,
        repo_id=repo,
        repo_type="dataset",
        revision=quote(revision, safe=""),
    )
    return f"{url}?create_pr=1" if as_new_request else url


def forget_xet_cache() -> None:
    """Xet's cache believes for weeks in chunks that the server may have collected.

    Later uploads get a new session and an empty cache. The old session is not aborted, since
    that would raise KeyboardInterrupt in the uploads that other threads have under way.
    """
    with _installing, _xet._GLOBAL_XET_HOLDER._lock:
        _spare_caches.append(tempfile.TemporaryDirectory(prefix="shardship-xet-"))
        if _uploads:  # one of those calls may be the one that starts the new session
            _set_for_now("HF_XET_CACHE", _spare_caches[-1].name)
        _xet._GLOBAL_XET_HOLDER._session = None
