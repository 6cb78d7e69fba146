"""Seeded synthetic data for the benchmarks. Each set is made once and kept."""

import json
import random
import shutil
import subprocess
import sys

from tests.benchmarks.peers import TASK
from tests.support import layout2_tree

FOUR_FIELDS = f"""
manifest: [{TASK}/layout_single_manifest.json, {TASK}/layout_multiple_manifest.json]
key: sample_id
assets:
  input_composite: image
  ground_truth_image: image
  components[].tight_crop_asset: image
  components[].source_render: image
"""
TEXT = "manifest: rows.jsonl\n"
FILES = "manifest: rows.jsonl\nassets: {file: binary}\n"


def _once(folder, make):
    if not folder.exists():
        print(f"Making {folder.name}", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        make(partial)
        partial.rename(folder)
    return folder


def layout2(home, samples=2044):
    command = [sys.executable, layout2_tree.__file__, "--samples", str(samples)]
    return _once(home / f"layout2-{samples}", lambda to: subprocess.run([*command, to], check=True))


def text(home, rows):
    def make(folder):
        rng = random.Random(0)
        words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(20_000)]
        with (folder / "rows.jsonl").open("w") as file:
            for number in range(rows):
                sentence = " ".join(rng.choices(words, k=rng.randint(10, 50)))
                row = {"id": f"r{number}", "text": sentence, "label": rng.randrange(10)}
                file.write(json.dumps(row | {"score": rng.random()}) + "\n")

    return _once(home / f"text-{rows}", make)


def files(home, count, size):
    def make(folder):
        rng = random.Random(0)
        with (folder / "rows.jsonl").open("w") as manifest:
            for number in range(count):
                path = folder / f"{number // 1000:03d}" / f"{number}.bin"
                path.parent.mkdir(exist_ok=True)
                with path.open("wb") as file:
                    for start in range(0, size, 1 << 24):
                        file.write(rng.randbytes(min(1 << 24, size - start)))
                manifest.write(json.dumps({"file": path.relative_to(folder).as_posix()}) + "\n")

    return _once(home / f"files-{count}x{size}", make)
