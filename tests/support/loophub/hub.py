"""The state of the loopback Hub, and the controls that a test has over it."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tests.support.loophub.server import (
    Call,
    Fault,
    Json,
    Refusal,
    Request,
    Server,
    git_oid,
)


@dataclass
class Limits:
    """The real Hub's, as documented or as its error messages give them."""

    files_per_commit: int = 100
    files_per_folder: int = 10_000
    commits_per_hour: int = 128
    paths_per_preupload: int = 256
    card_bytes: int = 1_000_000
    storage_bytes: int = 100 * 10**9  # counted for each repo, with its history
    download_bytes: int = 10**15  # of large files; counted for each repo
    requests_per_window: int = 1_000  # to the API; counted for each repo
    window_seconds: int = 300
    single_part_bytes: int = 5 * 10**9  # LFS takes a larger file in parts of this size
    has_one_region: bool = True  # if not, no file is copied between repos
    # It is not known which way the real Hub answers these, so tests try both.
    lfs_knows_xet_uploads: bool = True
    xet_refuses_lost_chunks: bool = True  # if not, only the commit fails


class LoopHub:
    """`bandwidth` is bytes/s over all connections. `latency` is seconds added to each request."""

    def __init__(
        self,
        directory: str | Path,
        port: int = 0,
        *,
        page_size: int = 1000,
        bandwidth: float | None = None,
        latency: float = 0.0,
    ) -> None:
        self.dir, self.page_size = Path(directory), page_size
        self.bandwidth, self.latency = bandwidth, latency
        self.log: list[Request] = []
        self.stats: Counter[str] = Counter()  # commits, uploaded_bytes, strays
        self.faults: list[Fault] = []
        self.limits = Limits()
        self.buckets: dict[str, dict[str, bytes]] = {}  # the content of each path
        self.unassembled: dict[str, Callable[[], object]] = {}  # by SHA-256: what stores the file
        self.on_request: Callable[[Request], object] | None = None  # before the body is read
        self.on_applied: Callable[[Request], object] | None = None  # before the reply
        self.lock, self._link_lock, self._link_free = threading.RLock(), threading.Lock(), 0.0
        for name in ("blobs", "xorbs", "shards", "tmp"):
            (self.dir / name).mkdir(parents=True, exist_ok=True)
        self.state: Json = {"repos": {}, "xet_hash": {}, "terms": {}, "chunks": {}}
        self._server = Server(("127.0.0.1", port), Call)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.cdn_url = f"http://localhost:{self._server.server_port}"  # the same, by another name

    def __enter__(self) -> LoopHub:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def client_env(self, home: str | Path, *, xet: bool = False) -> dict[str, str]:
        """Set these before a client is imported. As its proxy too, the server refuses strays."""
        proxy = {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1,localhost"}
        return (
            proxy
            | {key.upper(): value for key, value in proxy.items()}
            | {
                "HF_ENDPOINT": self.url,
                "HF_HOME": str(home),
                "HF_TOKEN": "hf_loophub_made_up",
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "HF_UPDATE_DOWNLOAD_COUNTS": "0",
                "HF_HUB_DISABLE_UPDATE_CHECK": "1",
                "HF_HUB_DISABLE_XET": "0" if xet else "1",
                "HF_XET_DATA_DEFAULT_CAS_ENDPOINT": self.url,
            }
        )

    def fail(
        self,
        method: str,
        pattern: str,
        how: int | str,
        nth: int = 1,
        times: int = 1,
        retry_after: int = 1,
    ) -> Fault:
        """Fail `times` requests, from the `nth` whose method and path match these expressions.

        `how` is an HTTP status, or one of: "drop" (hang up, with no effect), "hang" (say nothing),
        "drop_reply" (take effect, then hang up), "error_reply" (take effect, then answer 500),
        "page" (a proxy answers 200, with its own HTML).
        """
        named = ("drop", "hang", "drop_reply", "error_reply", "page")
        if not isinstance(how, int) and how not in named:
            raise ValueError(f"unknown fault {how!r}")
        self.faults.append(fault := Fault(method, pattern, how, nth, times, retry_after))
        return fault

    def files(self, repo: str, rev: str = "main") -> dict[str, Path]:
        """Each path's file on disk, so that a test can check the result without a client."""
        blobs, tree = self.dir / "blobs", self.head(repo, rev)["tree"]
        return {path: blobs / entry["sha256"] for path, entry in tree.items()}

    def load(self, repo: str, folder: Path) -> None:
        """Make a repo from a saved one: its state in `repo.json`, and its files in `blobs/`."""
        shutil.copytree(folder / "blobs", self.dir / "blobs", dirs_exist_ok=True)
        self.state["repos"][repo] = json.loads((folder / "repo.json").read_bytes())

    def forget_uncommitted(self) -> None:
        """Expire every upload that no commit refers to."""
        with self.lock:
            for repo in self.state["repos"].values():
                used = {
                    e["sha256"]
                    for commit in repo["commits"].values()
                    for e in commit["tree"].values()
                }
                repo["objects"] = {
                    sha: size for sha, size in repo["objects"].items() if sha in used
                }

    def forget_chunks(self) -> None:
        """Collect Xet's chunks too, which a client's cache still believes in."""
        self.forget_uncommitted()
        self.state["chunks"].clear()
        for xorb in (self.dir / "xorbs").iterdir():
            xorb.unlink()

    def is_full(self, repo: str, more: int = 0) -> bool:
        return sum(self.state["repos"][repo]["objects"].values()) + more > self.limits.storage_bytes

    def head(self, repo: str, rev: str) -> Json:
        refs, commits = (self.state["repos"][repo][key] for key in ("refs", "commits"))
        oid = refs.get(f"refs/heads/{rev}") or refs.get(f"refs/tags/{rev}") or refs.get(rev, rev)
        if oid not in commits:
            raise Refusal(404, f"no revision {rev}", "RevisionNotFound")
        return dict(commits[oid])

    def record(
        self, repo: str, ref: str, parent: str | None, tree: Json, title: str, message: str = ""
    ) -> str:
        """A replay of a commit gets the same id, so shards that name it need no second load."""
        number = len(self.state["repos"][repo]["commits"])
        content = [repo, parent or time.time_ns(), number, title, message]
        content += [path + entry["oid"] for path, entry in tree.items()]
        oid = hashlib.sha1(ascii(content).encode()).hexdigest()
        date = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())
        commit = {
            "id": oid,
            "parent": parent,
            "tree": tree,
            "title": title,
            "message": message,
            "date": date,
            "at": time.time(),
        }
        self.state["repos"][repo]["commits"][oid] = commit
        self.state["repos"][repo]["refs"][ref] = oid
        self.stats["commits"] += parent is not None  # a repo's initial commit is not counted
        return oid

    def store(
        self, folder: str, blocks: Iterable[bytes], *, name: str = "", sha256: str = ""
    ) -> tuple[str, int]:
        """Stream to disk, then rename into place; refuse content that does not match `sha256`."""
        digest, size, part = hashlib.sha256(), 0, f"{self.dir}/tmp/{threading.get_ident()}"
        with open(part, "wb") as out:
            for block in blocks:
                if not name:
                    digest.update(block)
                size += out.write(block)
        if sha256 and sha256 != digest.hexdigest():
            raise Refusal(400, f"content does not hash to {sha256}")
        os.replace(part, f"{self.dir}/{folder}/{name or digest.hexdigest()}")
        return digest.hexdigest(), size

    def inline(self, content: bytes) -> Json:
        return {
            "sha256": self.store("blobs", [content])[0],
            "size": len(content),
            "oid": git_oid(content),
        }

    def count(self, kind: str, size: int) -> None:
        with self.lock:
            self.stats.update({kind: size, "uploaded_bytes": size})

    def throttle(self, size: int) -> None:
        if self.bandwidth:
            with self._link_lock:
                done = self._link_free = (
                    max(self._link_free, time.monotonic() - 0.02) + size / self.bandwidth
                )
            time.sleep(max(0.0, done - time.monotonic()))
