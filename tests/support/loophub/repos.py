"""Routes for accounts, repos, refs and reading files."""

from __future__ import annotations

import json
from urllib.parse import parse_qs

import yaml

from tests.support.loophub.server import (
    API,
    REPO,
    REV,
    USER,
    Call,
    Json,
    Refusal,
    Reply,
    git_oid,
    route,
)

LFS_ABOVE = 5_000_000
LFS_SUFFIXES = (".parquet", ".arrow", ".bin", ".zip", ".gz", ".png", ".jpg", ".wav", ".mp4")


def listing(call: Call, rev: str, prefix: str = "") -> dict[str, Json]:
    """The files whose paths start so, and every folder above them."""
    found: dict[str, Json] = {}
    for path, entry in call.hub.head(call.name, rev)["tree"].items():
        if not path.startswith(prefix):
            continue
        found[path] = {"type": "file", "path": path, "size": entry["size"], "oid": entry["oid"]}
        if "lfs" in entry:
            xet_hash = call.hub.state["xet_hash"].get(entry["sha256"])
            found[path] |= {"lfs": entry["lfs"], "xetHash": xet_hash}
        folder = path
        while (folder := folder.rpartition("/")[0]) and folder not in found:
            oid = git_oid(folder.encode())
            found[folder] = {"type": "directory", "path": folder, "size": 0, "oid": oid}
    return {path: found[path] for path in sorted(found)}


@route("GET", "/api/whoami-v2")
def whoami(call: Call) -> Json:
    if call.token.endswith("_scoped"):
        raise Refusal(401, "this token belongs to no account")
    role = "read" if call.token.endswith("_readonly") else "write"
    token = {"displayName": "loophub", "role": role}
    return {
        "type": "user",
        "name": USER,
        "orgs": [],
        "auth": {"type": "access_token", "accessToken": token},
    }


@route("POST", "/api/validate-yaml")
def validate_card(call: Call) -> None:
    content = json.loads(call.data)["content"]
    refuse_large_card(call, len(content.encode()))
    metadata = content.split("---")
    card = yaml.load(metadata[1], yaml.CSafeLoader) if len(metadata) > 2 else {}
    if (card or {}).get("license", "mit") not in ("mit", "apache-2.0", "cc-by-4.0"):
        raise Refusal(400, '"license" must be one of the known licences')


def refuse_large_card(call: Call, size: int) -> None:
    if size > call.hub.limits.card_bytes:
        raise Refusal(413, "request entity too large")


@route("GET", f"{API}/auth-check")
def accept(call: Call) -> None:
    pass


@route("GET", f"{API}/auth-check/write", write=True)
def accept_writer(call: Call) -> None:
    if call.token.endswith("_scoped"):
        raise Refusal(403, "this token may not ask that")


@route("POST", "/api/repos/create", write=True)
def create_repo(call: Call) -> Json:
    asked = json.loads(call.data)
    name = f"{asked.get('organization') or USER}/{asked['name']}"
    url = f"{call.hub.url}/datasets/{name}"
    if asked.get("type") != "dataset":
        raise Refusal(400, "loophub hosts dataset repos only")
    if name in call.hub.state["repos"]:
        raise Refusal(409, "this repository exists", url=url)
    private = asked.get("visibility") == "private" or bool(asked.get("private"))
    call.hub.state["repos"][name] = {
        "private": private,
        "refs": {},
        "commits": {},
        "objects": {},
        "prs": [],
    }
    rules = "".join(f"*{suffix} filter=lfs diff=lfs merge=lfs -text\n" for suffix in LFS_SUFFIXES)
    tree = {".gitattributes": call.hub.inline(rules.encode())}
    call.hub.record(name, "refs/heads/main", None, tree, "initial commit")
    return {"url": url}


@route("PUT", f"{API}/settings", write=True)
def change_settings(call: Call) -> None:
    asked = json.loads(call.data)
    call.repo["gated"] = asked.get("gated", call.repo.get("gated", False))
    if "visibility" in asked:
        call.repo["private"] = asked["visibility"] == "private"


@route("DELETE", "/api/repos/delete", write=True)
def delete_repo(call: Call) -> None:
    asked = json.loads(call.data)
    if not call.hub.state["repos"].pop(f"{asked['organization']}/{asked['name']}", None):
        raise Refusal(404, "no such repository", "RepoNotFound")


@route("POST", "/oauth/token")
def exchange_oidc_token(call: Call) -> Json | Reply:
    if json.loads(call.data)["subject_token"] != "trusted":
        return Reply({"error": "invalid_grant", "error_description": "No publisher matches"}, 400)
    return {"access_token": "hf_jwt_scoped", "expires_in": 0}


def bucket(call: Call, name: str) -> dict[str, bytes]:
    if name not in call.hub.buckets:
        raise Refusal(404, f"no bucket {name}", "RepoNotFound")
    return call.hub.buckets[name]


@route("GET", "/api/buckets/(?P<name>[^/]+/[^/]+)/tree(/(?P<prefix>.*))?")
def bucket_tree(call: Call, name: str, prefix: str = "") -> Reply:
    return call.page(
        [
            {"type": "file", "path": path, "size": len(content), "xetHash": git_oid(content)}
            for path, content in sorted(bucket(call, name).items())
            if path.startswith(prefix)
        ]
    )


@route("GET", "/buckets/(?P<name>[^/]+/[^/]+)/resolve/(?P<path>.+)")
def bucket_file(call: Call, name: str, path: str) -> Reply:
    if (content := bucket(call, name).get(path)) is None:
        raise Refusal(404, f"no file {path}", "EntryNotFound")
    location = f"{call.hub.cdn_url}/cdn/{call.hub.inline(content)['sha256']}"
    return Reply(b"", 302, {"X-Xet-Hash": git_oid(content), "Location": location})


@route("GET", f"{API}(/revision/{REV})?")
def info(call: Call, rev: str = "main") -> Json:
    head = call.hub.head(call.name, rev)
    siblings = [
        {
            "rfilename": path,
            "size": e["size"],
            "blobId": e["oid"],
            "lfs": "lfs" in e and e["lfs"] | {"sha256": e["sha256"]},
        }
        for path, e in head["tree"].items()
    ]
    return {
        "id": call.name,
        "sha": head["id"],
        "lastModified": head["date"],
        "private": call.repo["private"],
        "gated": call.repo.get("gated", False),
        "siblings": siblings
        if "blobs" in call.query
        else [{"rfilename": s["rfilename"]} for s in siblings],
    }


@route("POST DELETE", f"{API}/(?P<kind>branch|tag)/{REV}", write=True)
def edit_ref(call: Call, kind: str, rev: str) -> None:
    prefix, asked = (
        "refs/heads/" if kind == "branch" else "refs/tags/",
        json.loads(call.data or b"{}"),
    )
    if call.command == "DELETE":
        if not call.repo["refs"].pop(prefix + rev, None):
            raise Refusal(404, f"no {kind} {rev}", "RevisionNotFound")
        return
    name, source = (
        (rev, asked.get("startingPoint", "main")) if kind == "branch" else (asked["tag"], rev)
    )
    if prefix + name in call.repo["refs"]:
        raise Refusal(409, f"{kind} {name} exists")
    call.repo["refs"][prefix + name] = call.hub.head(call.name, source)["id"]


@route("GET", f"{API}/refs")
def refs(call: Call) -> Json:
    groups = {"branches": "refs/heads/", "tags": "refs/tags/", "pullRequests": "refs/pr/"}

    def target(ref: str, oid: str) -> str:
        """Tags are annotated, and the listing gives the tag's own object."""
        return git_oid(f"{ref}{oid}".encode()) if ref.startswith("refs/tags/") else oid

    return {
        group: [
            {"name": ref.removeprefix(prefix), "ref": ref, "targetCommit": target(ref, oid)}
            for ref, oid in call.repo["refs"].items()
            if ref.startswith(prefix)
        ]
        for group, prefix in groups.items()
    } | {"converts": []}


@route("GET", f"{API}/commits/{REV}")
def commits(call: Call, rev: str) -> Reply:
    chain = [call.hub.head(call.name, rev)]
    while chain[-1]["parent"]:
        chain.append(call.repo["commits"][chain[-1]["parent"]])
    shown = ("id", "title", "message", "date")
    return call.page(
        [{key: c[key] for key in shown} | {"authors": [{"user": USER}]} for c in chain]
    )


@route("GET", f"{API}/tree/{REV}(/(?P<folder>.*))?")
def tree(call: Call, rev: str, folder: str = "") -> Reply:
    prefix = f"{folder.rstrip('/')}/" if folder else ""
    found = listing(call, rev, prefix)
    if folder and not found:
        raise Refusal(404, f"no folder {folder}", "EntryNotFound")
    deep = call.query.get("recursive", "").lower() in ("true", "1")
    return call.page(
        [
            e
            for p, e in found.items()
            if p.startswith(prefix) and (deep or "/" not in p[len(prefix) :])
        ]
    )


@route("POST", f"{API}/paths-info/{REV}")
def paths_info(call: Call, rev: str) -> list[Json]:
    found = listing(call, rev)
    return [found[path] for path in parse_qs(call.data.decode()).get("paths", []) if path in found]


@route("GET HEAD", f"/datasets/{REPO}/resolve/{REV}/(?P<path>.+)")
def resolve(call: Call, rev: str, path: str) -> Reply:
    head = call.hub.head(call.name, rev)
    if not (entry := head["tree"].get(path)):
        missing = Refusal(404, f"no file {path}", "EntryNotFound").reply
        return Reply(missing.body, 404, missing.headers | {"X-Repo-Commit": head["id"]})
    etag = entry["sha256" if "lfs" in entry else "oid"]
    headers = {"X-Repo-Commit": head["id"], "ETag": f'"{etag}"', "Accept-Ranges": "bytes"}
    if xet_hash := call.hub.state["xet_hash"].get(etag):
        token_url = f"{call.hub.url}/api/datasets/{call.name}/xet-read-token/{head['id']}"
        headers |= {"X-Xet-Hash": xet_hash, "Link": f'<{token_url}>; rel="xet-auth"'}
    if "lfs" not in entry:
        return Reply(call.hub.dir / "blobs" / entry["sha256"], headers=headers)
    if entry["sha256"] not in call.repo["objects"]:
        raise Refusal(404, f"the content of {path} is gone")
    call.repo["downloaded"] = call.repo.get("downloaded", 0) + entry["size"]
    if call.repo["downloaded"] > call.hub.limits.download_bytes:
        raise Refusal(402, "You have used up your allowance for downloads")
    headers |= {"X-Linked-Etag": headers["ETag"], "X-Linked-Size": str(entry["size"])}
    return Reply(b"", 302, headers | {"Location": f"{call.hub.cdn_url}/cdn/{etag}"})


@route("GET HEAD", "/cdn/(?P<sha256>[0-9a-f]{64})")
def cdn(call: Call, sha256: str) -> Reply:
    with call.hub.lock:
        if assemble := call.hub.unassembled.pop(sha256, None):
            assemble()
    headers = {"ETag": f'"{sha256}"', "Accept-Ranges": "bytes"}
    return Reply(call.hub.dir / "blobs" / sha256, headers=headers)
