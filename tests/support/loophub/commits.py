"""Routes for LFS, commits and pull requests."""

from __future__ import annotations

import base64
import json
import math
import time
from collections import Counter
from fnmatch import fnmatch
from typing import Any

from tests.support.loophub.repos import LFS_ABOVE, LFS_SUFFIXES, refuse_large_card
from tests.support.loophub.server import (
    API,
    REPO,
    REV,
    STORAGE_FULL,
    USER,
    Call,
    Json,
    Refusal,
    Reply,
    git_oid,
    route,
)


@route("POST", f"{API}/preupload/{REV}", write=True)
def preupload(call: Call, rev: str) -> Json:
    tree, files = call.hub.head(call.name, rev)["tree"], []
    asked = json.loads(call.data)["files"]
    if len(asked) > call.hub.limits.paths_per_preupload:
        raise Refusal(413, "too many paths")
    rules = tree.get(".gitignore")
    ignored = (call.hub.dir / "blobs" / rules["sha256"]).read_text().split() if rules else []
    for file in asked:
        old, binary = tree.get(file["path"], {}), 0 in base64.b64decode(file["sample"])
        lfs = binary or file["path"].endswith(LFS_SUFFIXES) or file["size"] > LFS_ABOVE
        files.append(
            {
                "path": file["path"],
                "uploadMode": "lfs" if lfs else "regular",
                "shouldIgnore": any(fnmatch(file["path"], rule) for rule in ignored),
                "oid": old.get("sha256" if "lfs" in old else "oid"),
            }
        )
    return {"files": files}


@route("POST", rf"/datasets/{REPO}\.git/info/lfs/objects/batch", write=True)
def lfs_batch(call: Call) -> Json:
    objects, limits = json.loads(call.data)["objects"], call.hub.limits
    url, unknown = f"{call.hub.url}/lfs/{call.name}", set[str]()
    if not limits.lfs_knows_xet_uploads:
        trees = [commit["tree"] for commit in call.repo["commits"].values()]
        unknown = {*call.hub.state["xet_hash"]} - {e["sha256"] for t in trees for e in t.values()}
    for item in objects:
        if item["oid"] in call.repo["objects"] and item["oid"] not in unknown:
            continue
        if call.hub.is_full(call.name, item["size"]):
            raise Refusal(403, STORAGE_FULL)
        upload: Json = {"href": f"{url}/put/{item['oid']}"}
        if item["size"] > (size := limits.single_part_bytes):
            numbers = range(1, math.ceil(item["size"] / size) + 1)
            parts = {str(number): f"{url}/part/{number}" for number in numbers}
            upload = {"href": f"{url}/join", "header": {"chunk_size": str(size)} | parts}
        item["actions"] = {"upload": upload, "verify": {"href": f"{url}/verify"}}
    return {"transfer": "basic", "objects": objects}


@route("PUT", r"/lfs/[^/]+/[^/]+/part/\d+", bulk=True)
def lfs_part(call: Call) -> Reply:
    name, size = call.hub.store("blobs", call.stream)
    call.hub.count("lfs_bytes", size)
    return Reply(headers={"ETag": name})


@route("POST", "/lfs/(?P<name>[^/]+/[^/]+)/join")
def lfs_join(call: Call, name: str) -> None:
    asked = json.loads(call.data)
    parts = ((call.hub.dir / "blobs" / part["etag"]).read_bytes() for part in asked["parts"])
    size = call.hub.store("blobs", parts, sha256=asked["oid"])[1]
    call.hub.state["repos"][name]["objects"][asked["oid"]] = size


@route("PUT", "/lfs/(?P<name>[^/]+/[^/]+)/put/(?P<oid>[0-9a-f]{64})", bulk=True)
def lfs_put(
    call: Call, name: str, oid: str
) -> None:  # stands for a presigned URL, so it takes no token
    size = call.hub.store("blobs", call.stream, sha256=oid)[1]
    call.hub.count("lfs_bytes", size)
    with call.hub.lock:
        call.hub.state["repos"][name]["objects"][oid] = size


@route("POST", f"/lfs/{REPO}/verify", write=True)
def lfs_verify(call: Call) -> None:
    asked = json.loads(call.data)
    if call.repo["objects"].get(asked["oid"]) != asked["size"]:
        raise Refusal(404, "no object with that hash and size")


@route("GET", f"{API}/lfs-files")
def lfs_files(call: Call) -> Reply:
    """The names are only hints on the real Hub, so here they mislead."""
    same = {"filename": "data.bin", "pushedAt": call.hub.head(call.name, "main")["date"]}
    objects = call.repo["objects"].items()
    return call.page([{"fileOid": sha, "oid": sha[:40], "size": n} | same for sha, n in objects])


@route("POST", f"{API}/lfs-files/batch", write=True)
def erase_lfs_files(call: Call) -> None:
    """Old revisions keep their pointers, which then fail."""
    asked = json.loads(call.data)["deletions"]
    if asked["rewriteHistory"] or len(asked["sha"]) > 1000:
        raise Refusal(400, "loophub erases up to 1,000 files, and rewrites no history")
    for sha in asked["sha"]:
        call.repo["objects"].pop(sha, None)


@route("POST", f"{API}/lfs-files/duplicate")
def copy_lfs_files(call: Call) -> Json:
    """The route is the source's, and the token must be able to write to the target."""
    asked, source, failed = json.loads(call.data), call.repo["objects"], []
    if len(asked["files"]) > 500 or asked["target"]["type"] != "dataset":
        raise Refusal(400, "loophub copies up to 500 files, to a dataset")
    call.authorize(asked["target"]["name"], write=True)
    for file in asked["files"]:
        sha = file["sha256"]
        is_known = sha in source and call.hub.state["xet_hash"].get(sha) == file["xetHash"]
        if is_known and call.hub.limits.has_one_region:
            call.repo["objects"][sha] = source[sha]
        else:
            failed.append({"sha256": sha, "error": f"cannot copy {file['filename']}"})
    return {"failed": failed}


@route("POST", f"{API}/commit/{REV}", write=True)
def commit(call: Call, rev: str) -> Json:
    header, *operations = (json.loads(line) for line in call.data.splitlines())
    header, head, as_pr = header["value"], call.hub.head(call.name, rev), "create_pr" in call.query
    ref = rev if rev.startswith("refs/pr/") else f"refs/heads/{rev}"
    count_against_the_quota(call)
    if ref not in call.repo["refs"]:
        raise Refusal(404, f"{rev} is not a branch", "RevisionNotFound")
    if as_pr:  # a pull request starts from the named parent instead of conflicting with it
        head = call.hub.head(call.name, header.get("parentCommit", rev))
    elif not head["id"].startswith(header.get("parentCommit", "")):
        raise Refusal(412, "the branch has moved past parentCommit")
    tree = dict(head["tree"])
    for operation in operations:
        apply(call, tree, operation["key"], operation["value"])
    enforce_limits(call, len(operations), tree)
    number = open_pr(call, header["summary"], ref, head) if as_pr else None
    ref = f"refs/pr/{number}" if as_pr else ref
    oid = call.hub.record(
        call.name, ref, head["id"], tree, header["summary"], header.get("description", "")
    )
    url = f"{call.hub.url}/datasets/{call.name}"
    return {
        "commitOid": oid,
        "commitUrl": f"{url}/commit/{oid}",
        "pullRequestUrl": number and f"{url}/discussions/{number}",
    }


def enforce_limits(call: Call, files: int, tree: Json) -> None:
    limits = call.hub.limits
    if files > limits.files_per_commit:
        raise Refusal(413, f"a commit may have {limits.files_per_commit} files")
    entries = Counter(path.rpartition("/")[0] for path in tree)
    if max(entries.values(), default=0) > limits.files_per_folder:
        raise Refusal(400, f"a folder may have {limits.files_per_folder} files")
    refuse_large_card(call, tree.get("README.md", {}).get("size", 0))
    if call.hub.is_full(call.name):
        raise Refusal(400, STORAGE_FULL)


def count_against_the_quota(call: Call) -> None:
    """Commits that fail count too, and only the words of the refusal say how long to wait."""
    most, now = call.hub.limits.commits_per_hour, time.time()
    call.repo.setdefault("commit_times", []).append(now)
    if sum(at > now - 3600 for at in call.repo["commit_times"]) > most:
        raise Refusal(
            429,
            f"You have exceeded the rate limit for repository commits ({most} per hour). "
            "You can retry this action in about 1 hour.",
        )


def apply(call: Call, tree: Json, kind: str, value: Json) -> None:
    path = value["path"]
    if kind == "file":
        tree[path] = call.hub.inline(base64.b64decode(value["content"]))
        call.hub.count("inline_bytes", tree[path]["size"])
    elif kind == "lfsFile":  # a copy arrives as an lfsFile without a size
        sha, size = value["oid"], call.repo["objects"].get(value["oid"])
        if size is None or value.get("size", size) != size:
            raise Refusal(400, f"{path} points to an LFS object that was not uploaded")
        pointer = (
            f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha}\nsize {size}\n".encode()
        )
        lfs = {"oid": sha, "size": size, "pointerSize": len(pointer)}
        tree[path] = {"sha256": sha, "size": size, "oid": git_oid(pointer), "lfs": lfs}
    elif kind == "deletedFile" and path in tree:
        del tree[path]
    elif kind == "deletedFolder" and (
        inside := [p for p in tree if p.startswith(path.rstrip("/") + "/")]
    ):
        for each in inside:
            del tree[each]
    else:
        raise Refusal(404, f"cannot apply {kind} to {path}", "EntryNotFound")


def open_pr(call: Call, title: str, base: str, head: Json) -> int:
    number = len(call.repo["prs"]) + 1
    call.repo["refs"][f"refs/pr/{number}"] = head["id"]
    call.repo["prs"].append(
        {
            "num": number,
            "title": title,
            "status": "open",
            "isPullRequest": True,
            "createdAt": head["date"],
            "author": {"name": USER},
            "repo": {"name": call.name, "type": "dataset"},
            "events": [],
            "changes": {"base": base},
            "filesWithConflicts": [],
            "forkedAt": head["id"],
        }
    )
    return number


@route("POST", f"{API}/discussions", write=True)
def create_pr(call: Call) -> Json:
    head = call.hub.head(call.name, "main")
    return {"num": open_pr(call, json.loads(call.data)["title"], "refs/heads/main", head)}


@route("GET", rf"{API}/discussions(/(?P<number>\d+))?")
def read_prs(call: Call, number: str = "") -> Any:
    prs = call.repo["prs"]
    if not number:
        prs = [pr for pr in prs if call.query.get("status", "all") in ("all", pr["status"])]
        return {"count": len(prs), "start": 0, "discussions": prs}
    if not 0 < int(number) <= len(prs):
        raise Refusal(404, f"no discussion {number}")
    return prs[int(number) - 1]


@route("POST", rf"{API}/discussions/(?P<number>\d+)/title", write=True)
def rename_pr(call: Call, number: str) -> Json:
    pr = read_prs(call, number)
    change = {"from": pr["title"], "to": json.loads(call.data)["title"]}
    pr["title"] = change["to"]
    event = {"id": "0", "type": "title-change", "createdAt": pr["createdAt"], "data": change}
    return {"newTitle": event}


@route("POST", rf"{API}/discussions/(?P<number>\d+)/merge", write=True)
def merge_pr(call: Call, number: str) -> None:
    pr = read_prs(call, number)
    base = pr["changes"]["base"]
    fork, theirs, ours = (
        call.hub.head(call.name, rev) for rev in (pr["forkedAt"], f"refs/pr/{number}", base)
    )
    for path in {*theirs["tree"], *fork["tree"]}:
        was, proposed, present = (each["tree"].get(path) for each in (fork, theirs, ours))
        if was != proposed != present != was:
            raise Refusal(409, f"{path} has a merge conflict")
    tree = {p: e for p, e in ours["tree"].items() if p in theirs["tree"] or p not in fork["tree"]}
    tree |= {p: e for p, e in theirs["tree"].items() if e != fork["tree"].get(p)}
    pr["changes"]["mergeCommitId"] = call.hub.record(call.name, base, ours["id"], tree, pr["title"])
    pr["status"] = "merged"
