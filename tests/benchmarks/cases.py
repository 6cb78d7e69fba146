"""The benchmarks. Each yields (work, who, sample) for one round, with the contenders in turn."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks import data
from tests.benchmarks.measure import bench

US = "shardship"
FLOOR = "ready-made shards"
LAYOUT2_CONFIG = Path(__file__).parents[2] / "configs" / "layout-2.yaml"


def _contenders(config, root, peer, processes=(1, 2)):
    yield US, lambda b: b.shardship(config, root)
    for number in processes:
        yield (
            f"push_to_hub, num_proc={number}",
            lambda b, n=number: b.peer(peer, root, "bench/data", n),
        )


@contextmanager
def _one_image_changed(root):
    images = sorted(root.glob("benchmarks/*/*/composites/single/*.png"))
    image, other = images[len(images) // 2], images[0]
    original = image.read_bytes()
    try:
        image.write_bytes(other.read_bytes())
        yield
    finally:
        image.write_bytes(original)


def _releases(home, xet):
    root, transport = data.layout2(home), "Xet" if xet else "LFS"
    for who, command in _contenders(data.FOUR_FIELDS, root, "push_to_hub"):
        with bench(home, xet) as b:
            yield f"First release, {transport}", who, b.run(command(b))
            yield f"Nothing changed, {transport}", who, b.run(command(b))
            with _one_image_changed(root):
                yield f"One image changed, {transport}", who, b.run(command(b))
    with bench(home, xet) as b:
        b.run(b.shardship(data.FOUR_FIELDS, root, "--out", b.folder / "out"))
        yield (
            f"First release, {transport}",
            FLOOR,
            b.run(b.peer("send_shards", b.folder / "out", "bench/data")),
        )


def lfs(home):
    return _releases(home, xet=False)


def xet(home):
    return _releases(home, xet=True)


def slow_resolve(home):
    root, work = data.layout2(home), "layout-2 up to resolve, 1 ms a path call"
    with bench(home) as b:
        b.slow_down(root)
        yield work, US, b.run(b.shardship(LAYOUT2_CONFIG, root, "--until", "resolve"))
        yield work, "load_data", b.run(b.peer("load_data", root))


def slow_release(home):
    root = data.layout2(home)
    for who, command in _contenders(data.FOUR_FIELDS, root, "push_to_hub"):
        with bench(home) as b:
            b.slow_down(root)
            yield "First release, LFS, 1 ms a path call", who, b.run(command(b))


def text(home):
    for who, command in _contenders(data.TEXT, data.text(home, 1_000_000), "push_text"):
        with bench(home) as b:
            yield "1,000,000 text rows", who, b.run(command(b))


def calls(home):
    """Apart from the timed runs, because strace slows them."""
    if not shutil.which("strace"):
        return
    root = data.layout2(home)
    for who, command in _contenders(data.FOUR_FIELDS, root, "push_to_hub", [1]):
        with bench(home) as b:
            yield "First release, under strace", who, b.run(command(b), root)
            yield "Nothing changed, under strace", who, b.run(command(b), root)


def s3(home):
    from tests.support.s3 import LoopS3

    root = data.layout2(home, 204)
    with LoopS3() as server, bench(home) as b:
        command = b.shardship(data.FOUR_FIELDS, server.copy_in(root, "bench", "data"))
        b.env |= server.env
        for work in ("First release", "Nothing changed"):
            server.log.clear()
            sample = b.run(command)
            sample.path_calls = len(server.log)
            yield f"{work} from S3, 204 samples", US, sample


def growth(home):
    sets = {
        "100,000 text rows": (data.TEXT, data.text(home, 100_000)),
        "1,000,000 text rows": (data.TEXT, data.text(home, 1_000_000)),
        "20,000 files of 2 kB": (data.FILES, data.files(home, 20_000, 2000)),
        "200,000 files of 2 kB": (data.FILES, data.files(home, 200_000, 2000)),
        "2,000 files of 200 kB": (data.FILES, data.files(home, 2000, 200_000)),
        "2,000 files of 2 MB": (data.FILES, data.files(home, 2000, 2_000_000)),
        "4 files of 400 MB": (data.FILES, data.files(home, 4, 400_000_000)),
    }
    for work, (config, root) in sets.items():
        with bench(home) as b:
            yield f"Growth: {work}", US, b.run(b.shardship(config, root))


CASES = {
    each.__name__: each for each in (lfs, xet, slow_resolve, slow_release, text, calls, s3, growth)
}
