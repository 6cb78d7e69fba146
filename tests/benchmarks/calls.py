"""Publishing from Python, as a whole process: `python calls.py NAME ARGUMENTS…`."""

import io
import random
import sys
import time
from pathlib import Path

REPO = "bench/data"


def dataset(root, work=None):
    """Given a work folder it is shardship's turn, and else the peer's. Only the call is timed."""
    import datasets
    import pyarrow.parquet as pq

    from shardship import upload

    data = datasets.Dataset(pq.read_table(Path(root, "rows.parquet")), fingerprint="bench")
    started = time.perf_counter()
    if work:
        upload(data, repo=REPO, work=work)
    else:
        data.push_to_hub(REPO)
    print(f"\ntimed {time.perf_counter() - started}")


def add_column(work=None):
    def length(columns, _=None):
        return {"length": [len(prompt) for prompt in columns["prompt"]]}

    if work:
        import shardship

        shardship.edit(repo=REPO, work=work, transform=length, batch_size=64)
    else:
        import datasets

        datasets.config.USE_PARQUET_EXPORT = False
        rows = datasets.load_dataset(REPO, split="train")
        added = rows.map(lambda p: length({"prompt": p}), input_columns="prompt", batched=True)
        added.push_to_hub(REPO)


def generator(count, work):
    """Images of 1 MB, each made as it is asked for. BMP, so that making them costs little."""
    from PIL import Image

    import shardship

    def rows():
        rng = random.Random(0)
        for number in range(int(count)):
            image = Image.frombytes("RGB", (578, 578), rng.randbytes(578 * 578 * 3))
            image.save(file := io.BytesIO(), "BMP")
            yield {"id": number, "image": Image.open(file)}

    report = shardship.upload(rows(), repo=REPO, work=work)
    assert report.rows.total == int(count)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
