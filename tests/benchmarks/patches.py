"""Changing a published dataset, from a new work folder and with only the changed rows at hand."""

import json
import shutil
import sys

from tests.benchmarks import data
from tests.benchmarks.measure import bench
from tests.benchmarks.peers import TASK

US = "shardship"
LAYOUT2 = "layout-2, to be patched"
APPEND = "10 rows appended to layout-2"
MEND = "One value mended in layout-2"
TEXT = "{:,} keyed rows, to be patched"
TEXT_APPEND = "1,000 rows appended to {:,}"


def _patch(b, mode, rows, *arguments):
    shutil.rmtree(b.folder / "patch", ignore_errors=True)
    (path := b.folder / "patch" / "rows.jsonl").parent.mkdir()
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    places = ["--repo", "bench/data", "--work", b.folder / "patch" / "work"]
    return [sys.executable, "-m", "shardship", "upload", path, "--mode", mode, *places, *arguments]


def append(home):
    root = data.layout2(home)
    samples = json.loads((root / TASK / "layout_single_manifest.json").read_text())["samples"]
    rows = [row | {"sample_id": f"new-{n}"} for n, row in enumerate(samples[:10])]
    with bench(home) as b:
        yield LAYOUT2, US, b.run(b.shardship(data.FOUR_FIELDS, root))
        yield APPEND, US, b.run(_patch(b, "append", rows, "--root", root / TASK))
        fix = {"sample_id": samples[len(samples) // 2]["sample_id"], "prompt": "Mended"}
        yield MEND, US, b.run(_patch(b, "upsert", [fix]))
    with bench(home) as b:
        b.run(b.peer("push_to_hub", root, "bench/data", 1))
        yield APPEND, "load, concatenate and push_to_hub", b.run(b.peer("append", "bench/data", 10))


def append_rows(home):
    rows = [{"id": f"new{n}", "text": "some words", "label": 1, "score": 0.5} for n in range(1000)]
    for count in (1_000_000, 10_000_000):
        config, root = data.table(home, "short", count, "jsonl")
        with bench(home) as b:
            yield TEXT.format(count), US, b.run(b.shardship(f"{config}key: id\n", root))
            for batch in range(3):
                own = [row | {"id": f"{row['id']}-{batch}"} for row in rows]
                yield TEXT_APPEND.format(count), US, b.run(_patch(b, "append", own))
