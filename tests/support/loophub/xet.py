"""Routes for Xet. A xorb is a pack of chunks; a shard says which runs of chunks make a file."""

from __future__ import annotations

import os
import struct
import time
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from tests.support.loophub.hub import LoopHub
from tests.support.loophub.server import (
    API,
    STORAGE_FULL,
    Call,
    Json,
    Refusal,
    Reply,
    blocks,
    route,
)

BOOKEND = b"\xff" * 32 + bytes(16)


@route("GET", f"{API}/xet-read-token/[^/]+")
@route("GET", f"{API}/xet-write-token/[^/]+", write=True)
def xet_token(call: Call) -> Reply:
    if "write" in call.path and call.hub.is_full(call.name, 1):
        raise Refusal(403, STORAGE_FULL)
    token, expiry = f"xet:{call.name}:", int(time.time()) + 3600
    headers = {
        "X-Xet-Cas-Url": call.hub.url,
        "X-Xet-Access-Token": token,
        "X-Xet-Token-Expiration": str(expiry),
    }
    return Reply({"casUrl": call.hub.url, "accessToken": token, "exp": expiry}, headers=headers)


@route("GET POST", "/v1/xorbs/default/(?P<xorb>[0-9a-f]{64})", bulk=True)
def xet_xorb(call: Call, xorb: str) -> Any:
    if call.command == "GET":
        return call.hub.dir / "xorbs" / xorb
    call.hub.count("xet_bytes", call.hub.store("xorbs", call.stream, name=xorb)[1])
    return {"was_inserted": True}


@route("POST", "/v1/shards", write=True, bulk=True)
def xet_shard(call: Call) -> Json:
    hub, shard = call.hub, b"".join(call.stream)
    hub.count("xet_bytes", len(shard))
    rows = (shard[at : at + 48] for at in range(48, len(shard), 48))
    while (row := next(rows)) != BOOKEND:
        flags, count = struct.unpack_from("<II", row, 32)
        terms: list[Any] = [
            (_hex(r), *struct.unpack_from("<III", r, 36)) for r in islice(rows, count)
        ]
        # The proofs, then the sha256.
        extras = list(islice(rows, count * (flags >> 31) + (flags >> 30 & 1)))
        try:
            runs = [(_uploaded(hub, xorb), first, last) for xorb, _, first, last in terms]
        except Refusal:
            if hub.limits.xet_refuses_lost_chunks:
                raise
            continue
        content = (chunk for run in runs for chunk in _chunks(*run))
        sha, size = _hex(extras[-1]) if flags >> 30 & 1 else "", sum(term[1] for term in terms)
        assemble = partial(hub.store, "blobs", content, sha256=sha)
        if sha and hub.bandwidth:  # Xet assembles a file only for a download, and so does this
            hub.unassembled[sha] = assemble
        else:  # at once, which checks the hash
            sha, size = assemble()
        with hub.lock:
            hub.state["repos"][call.token.split(":")[1]]["objects"][sha] = size
            hub.state["xet_hash"][sha], hub.state["terms"][_hex(row)] = _hex(row), terms
    # The new xorbs and their chunks, which are the answer to later dedup queries.
    index = list(iter(rows.__next__, BOOKEND))
    end, now = 48 * (len(index) + 3), int(time.time())
    footer = struct.pack("<9Q32x2Q72xQ", 1, 48, 96, end, 0, end, 0, end, 0, now, now + 86400, end)
    name, _ = hub.store(
        "shards", [shard[:40], struct.pack("<Q", len(footer)), BOOKEND, *index, BOOKEND, footer]
    )
    with hub.lock:
        hub.state["chunks"].update(dict.fromkeys(map(_hex, index), name))
    return {"result": 1}


@route("GET", "/v1/chunks/[^/]+/(?P<chunk>[0-9a-f]{64})")
def xet_dedup(call: Call, chunk: str) -> Path | Reply:
    if chunk not in call.hub.state["chunks"]:
        return Reply(b"", 404)  # the client would hang up rather than read a body
    return call.hub.dir / "shards" / str(call.hub.state["chunks"][chunk])


@route("GET", "/v2/reconstructions/(?P<file>[0-9a-f]{64})")
def xet_reconstruct(call: Call, file: str) -> Json:
    terms, at = call.hub.state["terms"][file], 0
    size = sum(term[1] for term in terms)
    start, stop = call.span(size) or (0, size)
    if start >= stop:
        raise Refusal(416, "range starts past the end")
    plan: Json = {"terms": [], "xorbs": {}}
    for xorb, length, first, last in terms:
        if at < stop and at + length > start:
            offsets, chunks = _offsets(_uploaded(call.hub, xorb)), {"start": first, "end": last}
            ranges = [
                {"chunks": chunks, "bytes": {"start": offsets[first], "end": offsets[last] - 1}}
            ]
            plan.setdefault("offset_into_first_range", start - at)
            plan["terms"].append({"hash": xorb, "unpacked_length": length, "range": chunks})
            url = f"{call.hub.url}/v1/xorbs/default/{xorb}"
            plan["xorbs"].setdefault(xorb, []).append({"url": url, "ranges": ranges})
        at += length
    return plan


def _hex(raw: bytes) -> str:
    """Xet prints a 32-byte hash as four little-endian words."""
    return "".join(f"{word:016x}" for word in struct.unpack_from("<4Q", raw))


@lru_cache(64)
def _offsets(xorb: Path) -> list[int]:
    """Where each of a xorb's chunks starts, then where the last one ends."""
    offsets = [0]
    with xorb.open("rb", buffering=0) as source:
        while (header := source.read(8)) and header[0] == 0:  # a footer starts with a letter
            offsets.append(source.seek(int.from_bytes(header[1:4], "little"), os.SEEK_CUR))
    return offsets


def _uploaded(hub: LoopHub, name: str) -> Path:
    if not (xorb := hub.dir / "xorbs" / name).exists():
        raise Refusal(400, f"xorb {name} was not uploaded")
    return xorb


def _chunks(xorb: Path, first: int, last: int) -> Iterator[bytes]:
    for start, stop in pairwise(_offsets(xorb)[first : last + 1]):
        packed = b"".join(blocks(xorb, start, stop))
        data = packed[8:]
        if packed[4]:
            data = pa.decompress(data, int.from_bytes(packed[5:8], "little"), "lz4", asbytes=True)
        if packed[4] == 2:  # bytes were dealt into four piles before compression
            piles, at = bytes(data), 0
            data = bytearray(len(piles))
            for lane in range(4):
                width = len(range(lane, len(piles), 4))
                data[lane::4], at = piles[at : at + width], at + width
        yield bytes(data)
