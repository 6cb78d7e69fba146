"""A GDB sample as a row on the Hub: GDB's eleven columns, and `assets` for every other file."""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

_MEDIA_KEYS = ("image_path", "input_image", "input_composite", "source_image", "reference_image")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp")


class Benchmark(NamedTuple):
    benchmark_id: str
    domain: str
    task_type: str
    benchmark_name: str


def hub_row(benchmark: Benchmark, sample: dict[str, Any], files: Iterable[str]) -> dict[str, Any]:
    """`files` are those that the sample names and that exist. All paths start from root."""
    present = dict.fromkeys(files)
    named = (sample.get(key) for key in _MEDIA_KEYS)
    media = next((path for path in named if isinstance(path, str) and path in present), "")
    is_image, is_video = media.lower().endswith(_IMAGE_SUFFIXES), media.lower().endswith(".mp4")
    image, truth = media if is_image else None, sample["ground_truth"]
    rest = {k: v for k, v in sample.items() if k not in ("sample_id", "ground_truth", "prompt")}
    return {
        "sample_id": str(sample["sample_id"]),
        **benchmark._asdict(),
        "prompt": sample.get("prompt") or "",
        "ground_truth": truth if isinstance(truth, str) else _json(truth),
        "image": image,
        "media_path": media,
        "media_type": "image" if is_image else "video" if is_video else "none",
        "metadata": _json(rest),
        "assets": [path for path in present if path != image],
    }


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return json.dumps(_without_nan(value), ensure_ascii=False)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
