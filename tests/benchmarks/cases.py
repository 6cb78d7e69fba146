"""The benchmarks. Each yields (work, who, sample) for one round, with the contenders in turn."""

import shutil
from functools import partial
from pathlib import Path

from tests.benchmarks import data
from tests.benchmarks.large_files import large_files
from tests.benchmarks.link import link_pictures, link_text
from tests.benchmarks.measure import bench
from tests.benchmarks.patches import (
    APPEND,
    PROMOTE,
    US,
    growth,
    layout2_patches,
    new_column,
    promotion,
)
from tests.benchmarks.writers import crowds, flushes, writes, written_images

LAYOUT2_CONFIG = Path(__file__).parents[2] / "configs" / "layout-2.yaml"
TABLES = {
    "jsonl": "1,000,000 short rows in JSON Lines",
    "csv": "1,000,000 short rows in CSV",
    "parquet": "1,000,000 short rows in Parquet",
    "vectors": "100,000 vectors of 768 floats in Parquet",
}
DATASET = "A Dataset of 1,000,000 short rows in memory"
SECRETS = "1,000,000 rows, searched for secrets"
GENERATOR = "A generator of 5 GB of images"


def _contenders(config, root, peer, processes=(1, 2)):
    yield US, lambda b: b.shardship(config, root)
    for number in processes:
        yield (
            f"push_to_hub, num_proc={number}",
            lambda b, n=number: b.peer(peer, root, "bench/data", n),
        )


def releases(home, xet):
    root, transport = data.layout2(home), "Xet" if xet else "LFS"
    for who, command in _contenders(data.FOUR_FIELDS, root, "push_to_hub"):
        with bench(home, xet) as b:
            yield f"First release, {transport}", who, b.run(command(b))
            yield f"Nothing changed, {transport}", who, b.run(command(b))
            if who == US and xet:
                yield PROMOTE, US, b.run(promotion(b))
            if who == US and not xet:
                yield from layout2_patches(b, root)
            elif who.endswith("num_proc=1") and not xet:
                peer = b.peer("append", "bench/data", 10)
                yield APPEND, "load, concatenate and push_to_hub", b.run(peer)


def slow_resolve(home):
    root, work = data.layout2(home), "layout-2 up to resolve, 1 ms a path call"
    with bench(home) as b:
        b.slow_down(root)
        yield work, US, b.run(b.shardship(LAYOUT2_CONFIG, root, "--until", "resolve"))
        yield work, "load_data", b.run(b.peer("load_data", root))


def table(home, name, kind, rows, ending):
    for who, command in _contenders(*data.table(home, kind, rows, ending), "load_and_push"):
        with bench(home) as b:
            yield TABLES[name], who, b.run(command(b))


def dataset(home):
    _, root = data.table(home, "short", 1_000_000, "parquet")
    with bench(home) as b:
        yield DATASET, US, b.run(b.call("dataset", root, b.folder / "work"))
    # With num_proc=2, the peer copies the table to each process, and is several times slower.
    with bench(home) as b:
        yield DATASET, "push_to_hub", b.run(b.call("dataset", root))


def generator(home):
    with bench(home) as b:
        yield GENERATOR, US, b.run(b.call("generator", 5000, b.folder / "work"))


def calls(home):
    """Apart from the timed runs, because strace slows them."""
    if not shutil.which("strace"):
        return
    root = data.layout2(home)
    for who, command in _contenders(data.FOUR_FIELDS, root, "push_to_hub", [1]):
        with bench(home) as b:
            yield "First release, under strace", who, b.run(command(b), root)
            yield "Nothing changed, under strace", who, b.run(command(b), root)


def secrets(home):
    config, root = data.table(home, "short", 1_000_000, "jsonl")
    blind = "import shardship.model.secrets as s; s._hint_patterns = lambda _: []"
    program = f"{blind}; from shardship.cli import main; main()"
    for who, start in {US: ["-m", "shardship"], "shardship, not looking": ["-c", program]}.items():
        with bench(home) as b:
            python, _, _, *arguments = b.shardship(config, root)
            yield SECRETS, who, b.run([python, *start, *arguments])


def many_files(home):
    for count in (50_000, 500_000):
        with bench(home) as b:
            command = b.shardship(data.FILES, data.files(home, count, 2000))
            yield f"{count:,} files of 2 kB", US, b.run(command)


USUAL = {
    "link_pictures": link_pictures,
    "link_text": link_text,
    "jsonl": partial(table, name="jsonl", kind="short", rows=1_000_000, ending="jsonl"),
    "csv": partial(table, name="csv", kind="short", rows=1_000_000, ending="csv"),
    "parquet": partial(table, name="parquet", kind="short", rows=1_000_000, ending="parquet"),
    "vectors": partial(table, name="vectors", kind="vectors", rows=100_000, ending="parquet"),
    "dataset": dataset,
    "lfs": partial(releases, xet=False),
    "xet": partial(releases, xet=True),
    "new_column": new_column,
    "growth": growth,
    "secrets": secrets,
    "writes": writes,
    "large_files": large_files,
}
# These take minutes each, and run only when they are named.
_LONG = (generator, many_files, calls, slow_resolve, written_images, flushes, crowds)
CASES = USUAL | {each.__name__: each for each in _LONG}
ONCE = CASES.keys() - {*TABLES, "dataset", "secrets", "link_pictures", "lfs"}
