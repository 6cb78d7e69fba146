"""Fetching URLs that came from data, and so are not trusted.

This uses httpcore and not a whole client, which would keep cookies, log each query string and
resolve a name again after its addresses had been checked.
"""

from __future__ import annotations

import base64
import itertools
import socket
import ssl
import threading
import time
import urllib.request
import weakref
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus
from itertools import chain, islice
from typing import Any, TypeVar

import httpcore2
import httpx2
import xxhash
from msgspec.structs import replace

from ..execution.progress import current_progress
from ..execution.threads import fan_out
from ..model import limits
from ..model.phrases import count
from ..targets.retry import backoff_seconds, is_passing
from ..version import __version__
from .responses import Body, Failure, Validators, read_validators, retry_after
from .urls import may_reach, without_secrets

_HEADERS = {
    "User-Agent": f"shardship/{__version__}",
    "Accept": "*/*",
    "Accept-Encoding": "identity",
}
_REDIRECTS = (301, 302, 303, 307, 308)
_CONNECT_SECONDS = 10
# Servers send a file with one of these endings as it is, and yet name that as its encoding.
_OWN_ENDINGS = {"gzip": (".gz", ".tgz", ".svgz"), "br": (".br",), "zstd": (".zst",)}
R = TypeVar("R")

_TRIES = 4
_LONGEST_ASKED_WAIT = 120
# Once this many of a host's URLs have failed in a row, the rest are not worth waiting for.
_MOST_FAILURES_IN_A_ROW = 2 * limits.DOWNLOADS_PER_HOST
_WRITTEN_OFF_SECONDS = 60
_SECONDS_BETWEEN_REPORTS = 10
_AGAIN = "Run the same command again to fetch only what is missing"


class Passing(Failure):
    """A failure that another try may not meet. `wait` is the pause that the server asked for."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


class Unreachable(Passing):
    """No connection was made, so the host's other URLs are likely to fail too."""


class _CheckedSockets(httpcore2.SyncBackend):
    """Connects to the very addresses that it has checked."""

    def __init__(self, allow_hosts: tuple[str, ...]) -> None:
        self._allow_hosts = allow_hosts

    def resolve(self, host: str, port: int) -> list[str]:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == socket.EAI_AGAIN:
                raise Unreachable(f"no name server answered for {host}") from None
            raise Failure(f"there is no host named {host}. Correct the URL") from None
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        if not may_reach(host, port, addresses, self._allow_hosts):
            raise Failure(f"{host} has a private address. If it is yours, add it to `allow_hosts`")
        return addresses

    def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> Any:
        *others, last = self.resolve(host, port)
        for address in others:
            with suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                return super().connect_tcp(address, port, *args, **kwargs)
        return super().connect_tcp(last, port, *args, **kwargs)


class _Web:
    """The connections of one run. Threads may share it."""

    def __init__(self, allow_hosts: tuple[str, ...]) -> None:
        self._sockets = _CheckedSockets(allow_hosts)
        self._proxies = urllib.request.getproxies()
        self._pools: dict[str | None, httpcore2.ConnectionPool] = {}  # by proxy

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    def _pool(self, url: httpx2.URL) -> httpcore2.ConnectionPool:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if proxy and urllib.request.proxy_bypass(url.netloc.decode()):
            proxy = None
        if proxy:  # it makes the connection, so the check has to be made here
            self._sockets.resolve(url.raw_host.decode(), _port(url))
        if proxy not in self._pools:
            pool = httpcore2.ConnectionPool(
                self._tls,
                _proxy(proxy) if proxy else None,
                max_connections=None,
                max_keepalive_connections=limits.DOWNLOADS_AT_ONCE,
                network_backend=None if proxy else self._sockets,
            )
            self._pools.setdefault(proxy, pool)
        return self._pools[proxy]

    @contextmanager
    def get(
        self, text: str, known: Validators, turn: Callable[[str], AbstractContextManager[None]]
    ) -> Iterator[Body]:
        """Follows redirects. `turn(host)` is held for as long as a request to that host lasts."""
        with _explained():
            url = first = httpx2.URL(text)
            for _ in range(limits.DOWNLOAD_REDIRECTS + 1):
                source = xxhash.xxh3_64_hexdigest(str(url).encode())
                conditions = known.conditions(source)
                with turn(url.host), self._send(url, conditions) as reply:
                    response = _response(reply, first.path)
                    if reply.status not in _REDIRECTS or "Location" not in response.headers:
                        found = read_validators(response.headers, source, time.time())
                        if url != first:  # the redirect may change at any time
                            found = replace(found, lifetime=0)
                        yield _body(response, found, known if conditions else None)
                        return
                    # A connection can be used again only if its answer was read to the end.
                    list(islice(response.iter_raw(), 2))
                url = url.join(response.headers["Location"])
        raise Failure(f"it redirects over {limits.DOWNLOAD_REDIRECTS} times. Correct the URL")

    def _send(
        self, url: httpx2.URL, conditions: dict[str, str]
    ) -> AbstractContextManager[httpcore2.Response]:
        if url.scheme not in ("http", "https") or not url.host or not 0 < _port(url) < 65536:
            raise httpx2.InvalidURL("")
        headers = {"Host": url.netloc.decode()} | _HEADERS | conditions
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            headers["Authorization"] = f"Basic {login}"
        silence = limits.DOWNLOAD_SILENCE_SECONDS
        return self._pool(url).stream(
            "GET",
            httpcore2.URL(scheme=url.scheme, host=url.raw_host, port=url.port, target=url.raw_path),
            headers=list(headers.items()),
            extensions={
                "timeout": {"connect": _CONNECT_SECONDS, "read": silence, "write": silence}
            },
        )


def _response(reply: httpcore2.Response, path: str) -> httpx2.Response:
    """A response that decodes to the file's own bytes."""
    headers, chunks = httpx2.Headers(reply.headers), reply.iter_stream()
    encoding = headers.pop("Content-Encoding", "").lower().replace("x-gzip", "gzip")
    if path.lower().endswith(_OWN_ENDINGS.get(encoding, ())):
        chunks = chain([start := next(chunks, b"")], chunks)
        encoding = encoding if _is_gzip_in_gzip(start) else ""
    if encoding:
        headers["Content-Encoding"] = encoding
    return httpx2.Response(reply.status, headers=headers, content=chunks)


def _is_gzip_in_gzip(start: bytes) -> bool:
    with suppress(zlib.error):
        return zlib.decompressobj(wbits=31).decompress(start, 2) == b"\x1f\x8b"
    return False


def _port(url: httpx2.URL) -> int:
    usual = 443 if url.scheme == "https" else 80
    return usual if url.port is None else url.port


def _proxy(text: str) -> httpcore2.Proxy:
    proxy = httpx2.Proxy(text if "://" in text else f"http://{text}")
    return httpcore2.Proxy(str(proxy.url), proxy.raw_auth)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (httpx2.InvalidURL, UnicodeError, httpcore2.LocalProtocolError):
        raise Failure("it is not a valid web address, or redirects to one that is not") from None
    except (httpcore2.ConnectError, httpcore2.ConnectTimeout) as error:
        if "CERTIFICATE" in str(error).upper():
            raise Failure(
                "its certificate is not trusted. If the authority is yours, set SSL_CERT_FILE"
            ) from None
        raise Unreachable("no connection could be made") from None
    except httpcore2.ProxyError:
        raise Unreachable("the proxy refused to connect") from None
    except httpcore2.TimeoutException:
        raise Passing(f"the server was silent for {limits.DOWNLOAD_SILENCE_SECONDS} s") from None
    except (httpcore2.NetworkError, httpcore2.ProtocolError, httpx2.DecodingError):
        raise Passing("the server's answer broke off") from None


def _body(response: httpx2.Response, found: Validators, asked: Validators | None) -> Body:
    """`asked` are the validators that the request was made conditional on."""
    status, headers = response.status_code, response.headers
    if status in (200, 203):
        return Body(headers.get("Content-Type", ""), _bounded(response), found)
    if asked and status == HTTPStatus.NOT_MODIFIED:
        response.read()
        forbids_ai = asked.forbids_ai or found.forbids_ai
        renewed = replace(asked, lifetime=found.lifetime, forbids_ai=forbids_ai)
        return Body("", iter(()), renewed, is_unchanged=True)
    phrase = next((each.phrase for each in HTTPStatus if each == status), "")
    reason = f"the server answered {status} {phrase}".rstrip()
    if is_passing(status):
        raise Passing(reason, retry_after(headers.get("Retry-After", ""), time.time()))
    raise Failure(f"{reason}. Correct the URL")


def _bounded(response: httpx2.Response) -> Iterator[bytes]:
    too_large = Failure(f"it is over the limit of {limits.DOWNLOAD_BYTES:,} bytes")
    if int(response.headers.get("Content-Length", 0)) > limits.DOWNLOAD_BYTES:
        raise too_large
    deadline, done = time.monotonic() + limits.DOWNLOAD_SECONDS, 0
    for chunk in response.iter_bytes():
        if (done := done + len(chunk)) > limits.DOWNLOAD_BYTES:
            raise too_large
        if time.monotonic() > deadline:
            raise Failure(f"it took over the limit of {limits.DOWNLOAD_SECONDS} s")
        yield chunk


@dataclass
class _Host:
    name: str
    slots: threading.Semaphore = field(
        default_factory=lambda: threading.Semaphore(limits.DOWNLOADS_PER_HOST)
    )
    paused_until: float = 0
    fetched: int = 0
    failed_in_a_row: int = 0
    written_off_until: float = 0
    written_off_for: str = ""

    def write_off(self, reason: Failure, seconds: float) -> None:
        self.written_off_for, self.written_off_until = str(reason), time.monotonic() + seconds


class Fetcher:
    """Fetches many URLs politely: a bound for each host, and retries that heed the server."""

    def __init__(self, allow_hosts: tuple[str, ...], retry_for: float) -> None:
        self._web = _Web(allow_hosts)
        weakref.finalize(self, self._web.close)
        self._longest_wait = min(retry_for, _LONGEST_ASKED_WAIT)
        self._hosts: dict[str, _Host] = {}
        self._stopped, self._say = threading.Event(), current_progress.get().say
        self._done, self._reported_at = itertools.count(1), time.monotonic()

    def for_each(self, urls: dict[str, str], function: Callable[[str], R]) -> dict[str, R]:
        """Call a function that fetches, with the key of each URL, on as many threads as may run."""

        def call(key: str) -> R:
            result = function(key)
            self._count_one()
            return result

        by_host = defaultdict(list)
        for key, url in urls.items():
            by_host[without_secrets(url).split("/")[2]].append(key)
        # The hosts take turns, so that threads do not queue for one while another is idle.
        turns = sorted((turn, key) for each in by_host.values() for turn, key in enumerate(each))
        keys = [key for _, key in turns]
        wanted = sum(min(len(each), limits.DOWNLOADS_PER_HOST) for each in by_host.values())
        try:
            results = fan_out(call, keys, min(wanted, limits.DOWNLOADS_AT_ONCE))
        except BaseException:
            self._stopped.set()
            raise
        return dict(zip(keys, results, strict=True))

    def _count_one(self) -> None:
        """Count a URL, and say so now and then, since the stage's bar moves only by batches."""
        done = next(self._done)
        if (now := time.monotonic()) - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self._reported_at = now
            self._say(f"download: {count(done, 'URL')} so far")

    def fetch(self, url: str, known: Validators, take: Callable[[Body], R]) -> R:
        tries, fetched_before, visited = 0, None, list[_Host]()
        while True:
            try:
                with self._web.get(url, known, lambda name: self._turn(name, visited)) as body:
                    result = take(body._replace(chunks=self._until_stopped(body.chunks)))
            except Passing as failure:
                host = visited[-1]
                # Being told to wait does not use up a try while the host serves other URLs.
                tries += failure.wait is None or host.fetched == fetched_before
                fetched_before = host.fetched
                self._wait_or_give_up(host, failure, max(tries, 1))
            else:
                visited[-1].fetched += 1
                visited[-1].failed_in_a_row = 0
                return result

    def _wait_or_give_up(self, host: _Host, failure: Passing, tries: int) -> None:
        if (asked := failure.wait or 0) > self._longest_wait:
            host.write_off(failure, asked)
            raise Failure(f"{failure}, and asked for a wait of {asked:.0f} s. {_AGAIN}")
        if (
            tries >= _TRIES
            or host.failed_in_a_row >= _MOST_FAILURES_IN_A_ROW
            or not self._longest_wait
        ):
            host.failed_in_a_row += 1
            if host.failed_in_a_row >= _MOST_FAILURES_IN_A_ROW and (
                asked or isinstance(failure, Unreachable)
            ):
                host.write_off(failure, _WRITTEN_OFF_SECONDS)
            raise Failure(f"{failure}. {_AGAIN}")
        if asked:
            if host.paused_until < time.monotonic():
                self._say(f"{host.name} asks for a pause; trying again in {asked:.0f} s")
            host.paused_until = max(host.paused_until, time.monotonic() + asked)
        self._sleep(backoff_seconds(tries + 1))

    @contextmanager
    def _turn(self, name: str, visited: list[_Host]) -> Iterator[None]:
        visited.append(host := self._hosts.get(name) or self._hosts.setdefault(name, _Host(name)))
        with host.slots:
            while (pause := host.paused_until - time.monotonic()) > 0:
                self._sleep(pause)
            if time.monotonic() < host.written_off_until:
                raise Failure(f"for other URLs of {name}, {host.written_off_for}. {_AGAIN}")
            yield

    def _sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise CancelledError

    def _until_stopped(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if self._stopped.is_set():
                raise CancelledError
            yield chunk
