"""HTTP for the loopback Hub: routing, tokens, ranges and injected faults."""

from __future__ import annotations

import hashlib
import json
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from http.client import HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, unquote, urlencode

if TYPE_CHECKING:
    from tests.support.loophub.hub import LoopHub
USER = "tester"
BLOCK = 1 << 18
REPO = r"(?P<repo>[^/]+/[^/]+?)"
API = f"/api/datasets/{REPO}"
REV = r"(?P<rev>[^/]+)"
STORAGE_FULL = (
    "Private repository storage limit reached, please upgrade your plan to increase your private "
    "storage limit"
)
Json = dict[str, Any]


@dataclass
class Request:
    """One line of the log. `status` is 0 until a reply is sent."""

    method: str
    path: str
    status: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    fault: int | str | None = None
    at: float = field(default_factory=time.time)
    answered_at: float = math.inf


def longest_chain(log: list[Request]) -> int:
    """How many requests each came after the answer to the one before. It needs some latency."""
    length, free_at = 0, 0.0
    for request in sorted(log, key=lambda each: each.answered_at):
        if request.at >= free_at:
            length, free_at = length + 1, request.answered_at
    return length


@dataclass
class Fault:
    method: str
    pattern: str
    how: int | str
    nth: int
    times: int
    retry_after: int
    seen: int = 0


@dataclass
class Reply:
    body: Any = field(default_factory=dict)  # JSON data, bytes, or a Path, which may have a Range
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status: int, message: str, code: str = "", **extra: str) -> None:
        headers = {
            "X-Error-Message": message.encode("ascii", "replace").decode(),
            "X-Error-Code": code,
        }
        self.reply = Reply(
            {"error": message, "errors": [{"message": message}], **extra}, status, headers
        )


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    hub: LoopHub


ROUTES: list[tuple[list[str], re.Pattern[str], bool, bool, Callable[..., Any]]] = []


def route(
    methods: str, pattern: str, *, write: bool = False, bulk: bool = False
) -> Callable[[Any], Any]:
    """Unless `bulk`, the body is read into `call.data` and the handler runs under the lock."""

    def register(handler: Any) -> Any:
        ROUTES.append((methods.split(), re.compile(pattern), write, bulk, handler))
        return handler

    return register


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):  # a killed client, or a drop that a test asked for
            super().handle()

    def parse_request(self) -> bool:
        """The usual one reads the headers as an email, which takes longer than most routes."""
        self.command, self.path, _ = self.raw_requestline.decode("latin-1").split()
        self.headers = HTTPMessage()
        while line := self.rfile.readline().decode("latin-1").strip():
            name, _, value = line.partition(":")
            self.headers[name] = value.strip()
        self.close_connection = self.headers["Connection"] == "close"
        return True

    def serve(self) -> None:
        hub = self.hub = self.server.hub
        self.entry, self.stream = Request(self.command, self.path), self.read_body()
        with hub.lock:
            hub.log.append(self.entry)
            hits = [
                f
                for f in hub.faults
                if re.fullmatch(f.method, self.command) and re.search(f.pattern, self.path)
            ]
            for each in hits:
                each.seen += 1
            fault = next((f for f in hits if f.nth <= f.seen < f.nth + f.times), None)
            self.entry.fault = fault.how if fault else None
        if hub.on_request:
            hub.on_request(self.entry)
        if hub.latency:
            time.sleep(hub.latency)
        if fault and fault.how == "hang":
            b"".join(self.stream)
            self.rfile.read(1)  # until the client gives up
        if fault and fault.how in ("drop", "hang"):
            raise ConnectionAbortedError
        if fault and fault.how == "page":
            return self.send(Reply(b"<html>Sign in</html>", 200, {"Content-Type": "text/html"}))
        if fault and isinstance(fault.how, int):
            reply = Refusal(fault.how, "injected fault").reply
            if fault.how >= 502:  # from a gateway, which speaks no JSON
                reply = Reply(b"<html><h1>Gateway trouble</h1></html>", fault.how)
            if fault.how == 429:
                wait = str(fault.retry_after)
                reply.headers |= {"Retry-After": wait, "RateLimit": f'"api";r=0;t={wait}'}
            return self.send(reply)
        reply = self.dispatch()
        if hub.on_applied:
            hub.on_applied(self.entry)
        if fault and fault.how == "drop_reply":
            raise ConnectionAbortedError
        return self.send(Refusal(500, "injected fault").reply if fault else reply)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = serve

    def dispatch(self) -> Reply:
        path, _, query = self.path.partition("?")
        self.query = {key: values[-1] for key, values in parse_qs(query).items()}
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            if not path.startswith("/"):
                self.hub.stats["strays"] += 1
                raise Refusal(403, "loophub forwards nothing")
            for methods, pattern, write, bulk, handler in ROUTES:
                if self.command in methods and (match := pattern.fullmatch(path)):
                    args = {
                        key: unquote(value) for key, value in match.groupdict().items() if value
                    }
                    self.authorize(args.pop("repo", ""), write)
                    if self.repo and path.startswith("/api/"):
                        self.count_against_the_window()
                    self.data = b"" if bulk else b"".join(self.stream)
                    with nullcontext() if bulk else self.hub.lock:
                        result = handler(self, **args)
                    return (
                        result
                        if isinstance(result, Reply)
                        else Reply({} if result is None else result)
                    )
            raise Refusal(404, "loophub has no such route")
        except Refusal as refusal:
            return refusal.reply
        except (KeyError, TypeError, ValueError) as error:  # clients would quietly retry a 5xx
            return Refusal(400, f"loophub could not understand this request: {error!r}").reply

    def authorize(self, repo: str, write: bool) -> None:
        self.name, self.repo = repo, self.hub.state["repos"].get(repo, {})
        if self.token.endswith("_invalid") or (write and not self.token):
            # The client keys on this text.
            raise Refusal(401, "Invalid credentials in Authorization header")
        if repo and (not self.repo or (self.repo["private"] and not self.token)):
            raise Refusal(404 if self.token else 401, f"no repository {repo}", "RepoNotFound")
        if write and self.token.endswith("_readonly"):
            raise Refusal(403, "this token cannot write")

    def count_against_the_window(self) -> None:
        limits, now = self.hub.limits, time.time()
        with self.hub.lock:
            start, used = self.repo.get("window", (0, 0))
            if now >= start + limits.window_seconds:
                start, used = now, 0
            self.repo["window"] = (start, used + 1)
        if used >= limits.requests_per_window:
            refusal = Refusal(429, "You have reached your rate limit")
            left = math.ceil(start + limits.window_seconds - now)
            refusal.reply.headers["RateLimit"] = f'"api";r=0;t={left}'
            raise refusal

    def read_body(self) -> Iterator[bytes]:
        chunked, declared = (
            self.headers["Transfer-Encoding"] == "chunked",
            int(self.headers["Content-Length"] or 0),
        )
        while True:
            size = left = int(self.rfile.readline() or b"0", 16) if chunked else declared
            while left:
                if not (block := self.rfile.read(min(left, BLOCK))):
                    raise ConnectionResetError
                left -= len(block)
                self.entry.bytes_in += len(block)
                self.hub.throttle(len(block))
                yield block
            if not chunked or not self.rfile.readline() or not size:
                return

    def span(self, size: int) -> tuple[int, int] | None:
        """The requested Range as [start, stop); start >= stop means it cannot be satisfied."""
        if not (match := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return None
        if not match[1]:
            return max(0, size - int(match[2] or 0)), size
        return int(match[1]), min(size, int(match[2]) + 1) if match[2] else size

    def send(self, reply: Reply) -> None:
        for _ in self.stream:  # drain, so that the connection can be used again
            pass
        body, status = reply.body, reply.status
        headers = {key: value for key, value in reply.headers.items() if value}
        if not isinstance(body, (Path, bytes)):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        start, stop = 0, body.stat().st_size if isinstance(body, Path) else len(body)
        if isinstance(body, Path) and (span := self.span(stop)):
            valid = span[0] < span[1]
            headers["Content-Range"] = (
                f"bytes {span[0]}-{span[1] - 1}/{stop}" if valid else f"bytes */{stop}"
            )
            status, (start, stop) = (206, span) if valid else (416, (0, 0))
        self.entry.status, self.entry.answered_at = status, time.time()
        headers |= {"Date": self.date_time_string(), "Content-Length": str(stop - start)}
        lines = [f"HTTP/1.1 {status} {self.responses.get(status, ['Unknown'])[0]}"]
        lines += [f"{key}: {value}" for key, value in headers.items()]
        unsent = "\r\n".join([*lines, "", ""]).encode("latin-1")
        if self.command != "HEAD":
            for block in blocks(body, start, stop) if isinstance(body, Path) else [body]:
                self.hub.throttle(len(block))
                self.entry.bytes_out += len(block)
                self.wfile.write(unsent + block)  # in one packet, which wakes the client once
                unsent = b""
        if unsent:
            self.wfile.write(unsent)

    def page(self, items: list[Any]) -> Reply:
        start = int(self.query.get("cursor", 0))
        stop = start + self.hub.page_size
        query = urlencode(self.query | {"cursor": stop})
        url = f"{self.hub.url}{self.path.partition('?')[0]}?{query}"
        return Reply(
            items[start:stop], headers={"Link": f'<{url}>; rel="next"' if stop < len(items) else ""}
        )


def git_oid(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def blocks(path: Path, start: int, stop: int) -> Iterator[bytes]:
    with path.open("rb") as source:
        source.seek(start)
        for at in range(start, stop, BLOCK):
            yield source.read(min(BLOCK, stop - at))
