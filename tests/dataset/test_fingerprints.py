"""docs/formats.md, implemented here from the page alone, gives what the index holds."""

import datetime as dt
import json
import shutil
import struct
from decimal import Decimal

import datasets
import msgspec
import pyarrow as pa
import pytest
from xxhash import xxh3_64_intdigest as xxh3

from tests.support.media import picture

WORD = 2**64


def tag(name):
    return xxh3(name.encode(), 1)


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def cell(name, value):
    return 0 if value is None else mix(digest(value) ^ xxh3(name.encode()))


def digest(value):
    match value:
        case None:
            return tag("null")
        case bool():
            return int(value) ^ tag("boolean")
        case int() if abs(value) > 2**53:
            return value % WORD ^ tag("integer")
        case int() | float():
            return struct.unpack("<Q", struct.pack("<d", value))[0]
        case str():
            return xxh3(value.encode())
        case bytes():
            return xxh3(value)
        case Decimal():
            return digest(f"{value.normalize():f}")
        case dt.date():
            return (value - dt.date(1970, 1, 1)).days * 86_400 * 10**9 % WORD ^ tag("time")
        case list():
            return xxh3(struct.pack(f"<{len(value)}Q", *map(digest, value))) ^ tag("list")
    return (tag("struct") + sum(cell(name, field) for name, field in value.items())) % WORD


def published_fingerprints(project, rows, features, **settings):
    datasets.Dataset.from_list(rows, features).to_parquet(project.root / "rows.parquet")
    project.configure(manifest="rows.parquet", **settings).upload()
    files = project.published()
    index = json.loads(files[project.metadata()["shardship"]["default"]])
    [shard] = index["splits"]["train"]["shards"]
    keys, digests = (files[pack][a:b] for pack, a, b in (shard["keys"], shard["digests"]))
    return keys, *msgspec.msgpack.decode(pa.input_stream(pa.py_buffer(digests), "zstd").read())


def test_keys_and_cells(project):
    features = datasets.Features(
        id=datasets.Value("int32"),
        part=datasets.Value("string"),
        big=datasets.Value("int64"),
        label=datasets.ClassLabel(names=["cat", "dog"]),
        image=datasets.Image(),
        price=datasets.Value("decimal128(6, 2)"),
        nested=datasets.List({"day": datasets.Value("date32"), "ok": datasets.Value("bool")}),
        scores=datasets.List(datasets.Value("float32")),
        unused=datasets.Value("string"),
    )
    first = {
        "id": 7,
        "part": "é",
        "big": -(2**60),
        "label": "dog",
        "image": {"bytes": picture(), "path": "a.png"},
        "price": Decimal("10.50"),
        "nested": [{"day": dt.date(1960, 1, 2), "ok": True}, {"day": None, "ok": False}],
        "scores": [0.5, None],
        "unused": None,
    }
    rows = [first, dict.fromkeys(first) | {"id": 0, "label": -1, "nested": []}]
    hashes, lengths, texts, cells = published_fingerprints(
        project, rows, features, key=["id", "part"]
    )
    keys = ['["7", "é"]'.encode(), b'["0", ""]']
    assert hashes == b"".join(xxh3(key).to_bytes(8, "little")[:5] for key in keys)
    assert (lengths, texts) == (struct.pack("<2I", *map(len, keys)), b"".join(keys))
    assert cells == {
        name: struct.pack("<2I", *(cell(name, row[name]) % 2**32 for row in rows))
        for name in first
        if name != "unused"
    }


def test_a_key_of_one_text_column(project):
    features = datasets.Features(id=datasets.Value("string"))
    *_, texts, cells = published_fingerprints(project, [{"id": "k"}], features, key="id")
    assert (texts, cells) == (b"k", {"id": struct.pack("<I", cell("id", "k") % 2**32)})


def test_rows_with_no_key_go_by_their_content_and_their_files_paths(project):
    features = datasets.Features(n=datasets.Value("int8"), image=datasets.Image())
    rows = [{"n": 1, "image": {"bytes": picture(), "path": path}} for path in ("a.png", None)]
    hashes, lengths, identities, _ = published_fingerprints(project, rows, features)
    images = [{"path": "a.png"}, {"bytes": picture()}]
    expected = [(cell("n", 1) + cell("image", image)) % WORD for image in images]
    assert (hashes, lengths, identities) == (b"", None, struct.pack("<2Q", *expected))


@pytest.mark.parametrize("is_pack_lost", [False, True])
def test_a_zstd_that_compresses_otherwise_leaves_the_index_true(either, monkeypatch, is_pack_lost):
    rows = [{"id": f"row{n}", "note": "the same"} for n in range(400)]
    either.write_rows(rows)
    either.configure(manifest="rows.jsonl", key="id", shard_size="2kB").upload()
    shutil.rmtree(either.work)
    if is_pack_lost:
        either.tamper({path: None for path in either.published() if path.endswith(".bin")})
    other = pa.Codec("zstd", -5)
    monkeypatch.setattr(pa, "compress", lambda data, *_, **options: other.compress(data, **options))
    assert either.upload().changed == is_pack_lost
    assert not either.verify().problems
    rows[-1]["note"] = "another!"
    either.write_rows(rows)
    report = either.diff()
    assert [(each.key, each.change) for each in report.changes] == [("row399", "changed")]
