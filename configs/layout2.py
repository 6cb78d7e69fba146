"""GDB's layout-2, giving the samples that `lica-gdb` 0.2.1 gives, without calling its loader."""

import json
import re
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from gdb_format import Benchmark, hub_row
from layout2_descriptions import describe, first_text, visual_cue

from shardship import Context, DataError, Dropped, Row

Object = dict[str, Any]

BENCHMARK = Benchmark(
    "layout-2", "layout", "generation", "Visual-Element-Contents-Aware Layout Generation (Single)"
)
TASK = "benchmarks/layout/layout-3-partial-layout-completion"  # the 3 is GDB's
MODES = ("single", "multiple")
DEFAULT_PROMPT = (
    "Create a coherent layout by arranging the provided visual components within the target canvas."
)
_SIDECAR_FOLDERS = (f"{TASK}/layouts", "benchmarks/layout/layouts", "benchmarks/layouts", TASK)
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(?:e[-+]?\d+)?", re.IGNORECASE)


def rows(ctx: Context) -> Iterator[Row]:
    """The rows of the two manifests, turn about."""
    stems = {mode: f"{TASK}/layout_{mode}_manifest" for mode in MODES}
    paths = {mode: ctx.find(f"{stem}.json", f"{stem}.csv") for mode, stem in stems.items()}
    if not any(paths.values()):
        raise DataError(
            f"{ctx.root} has no {stems['single']}.json or .csv. Set root to the folder that holds "
            "lica-data and benchmarks."
        )
    manifests = [_manifest(ctx, path, mode) for mode, path in paths.items() if path]
    return (row for row in chain.from_iterable(zip_longest(*manifests)) if row is not None)


def _manifest(ctx: Context, path: str, mode: str) -> Iterator[Row]:
    for row in ctx.manifest(path):
        stated = first_text(row.get("mode")).lower()
        row["mode"] = stated if stated in MODES else mode
        if path.endswith(".csv"):
            row["prompt"] = re.sub(r"(\\r)?\\n", "\n", row.get("prompt", "").strip())
            try:
                row["components"] = json.loads(row.get("components", ""))
            except ValueError:
                row["components"] = []
        yield row


def to_row(row: Object, ctx: Context) -> Object | Dropped:
    sample_id = first_text(row.get("sample_id"))
    width, height = _whole(row.get("canvas_width"), 0), _whole(row.get("canvas_height"), 0)
    if not sample_id or width <= 0 or height <= 0:
        return ctx.drop("it has no sample_id, or no canvas")
    composite, truth = (
        _find(ctx, row.get(k), k) for k in ("input_composite", "ground_truth_image")
    )
    if not composite or not truth:
        return ctx.drop("an image that it needs is missing")
    files = [composite, truth]
    components = _components(row, sample_id, (width, height), files, ctx)
    if not components:
        return ctx.drop("it has no usable component")
    prompt = first_text(row.get("prompt"), DEFAULT_PROMPT)
    canvas = {"canvas_width": width, "canvas_height": height}
    sample = {
        "sample_id": sample_id,
        "prompt": prompt,
        "sub_category": str(row.get("sub_category") or ""),
        "placement_mode": row["mode"],
        **canvas,
        "input_composite": composite,
        "components": components,
        "ground_truth": {
            "prompt": prompt,
            **canvas,
            "base_image": composite,
            "ground_truth_image": truth,
            "placement_mode": row["mode"],
            "components": components,
        },
    }
    return hub_row(BENCHMARK, sample, files)


def _components(
    row: Object, sample_id: str, canvas: tuple[int, int], files: list[str], ctx: Context
) -> list[Object]:
    items, kept = row.get("components"), list[Object]()
    layers = _sidecar(
        first_text(
            row.get("base_sample_id"),
            sample_id.split("_component_")[0],
            sample_id.replace("_toplayer", ""),
        ),
        ctx,
    )
    for position, item in enumerate(items if isinstance(items, list) else ()):
        box = _clipped(item.get("bbox"), *canvas) if isinstance(item, dict) else None
        if box is None:
            ctx.notice(f"component {position} is left out: it has no usable bbox.", "components")
            continue
        named = item.get("tight_crop_asset") or item.get("image_path")
        if not (crop := _find(ctx, named, "components[].tight_crop_asset")):
            continue
        written = str(item.get("source_render") or "").strip()
        render = written and _find(ctx, written, "components[].source_render")
        files += filter(None, [render, crop])
        z_index = _whole(item.get("source_index", item.get("z_index", position)), position)
        layer = layers[z_index] if 0 <= z_index < len(layers) else {}
        kinds = (item.get("component_type"), layer.get("type"), layer.get("data0_element_type"))
        kept.append(
            {
                "component_key": "",
                "component_id": first_text(
                    item.get("component_id"), f"{sample_id}_component_{position:03d}"
                ),
                "bbox": box,
                "z_index": z_index,
                "component_type": first_text(*kinds).upper(),
                "source_image_path": render or written,
                "image_path": crop,
                "description": describe(item, layer, position) + visual_cue(crop, ctx),
                "bbox_source": "mask_bbox",
                "bbox_agreement_iou": None,
            }
        )
    kept.sort(key=lambda component: component["z_index"])
    return [component | {"component_key": f"C{n}"} for n, component in enumerate(kept, 1)]


def _find(ctx: Context, value: Any, field: str) -> str | None:
    written = str(value or "").strip()
    is_placed = not written or Path(written).anchor or "://" in written
    path = written if is_placed else f"{TASK}/{written}"
    if not (found := ctx.find(path)):
        ctx.problem(f"no file at {path!r}. Restore it, or correct the path.", field)
    return found


def _sidecar(base_id: str, ctx: Context) -> list[Object]:
    """The design's layers, which describe the components that the manifest does not."""
    for name in filter(None, dict.fromkeys([base_id, base_id.removeprefix("G3_")])):
        if path := ctx.find(*(f"{folder}/{name}.json" for folder in _SIDECAR_FOLDERS)):
            try:
                layers = json.loads(ctx.read(path).decode())["layout_config"]["components"]
            except ValueError as error:
                ctx.problem(f"{path!r} is not valid JSON ({error}). Correct it.", "sidecar")
            except (KeyError, TypeError):
                ctx.notice(f"{path!r} has no layout_config.components, so is not used.", "sidecar")
            else:
                if isinstance(layers, list):
                    return [layer for layer in layers if isinstance(layer, dict)]
    return []


def _whole(value: Any, default: int) -> int:
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return default


def _clipped(bbox: Any, width: int, height: int) -> list[float] | None:
    """[x, y, w, h] inside the canvas, or None if no more than a sliver is left."""
    if not isinstance(bbox, list) or len(bbox) < 4:
        return None
    x, y, w, h = map(_number, bbox[:4])
    left, right = (min(max(0.0, edge), float(width)) for edge in (x, x + w))
    top, bottom = (min(max(0.0, edge), float(height)) for edge in (y, y + h))
    return (
        [left, top, right - left, bottom - top]
        if min(w, h, right - left, bottom - top) > 1
        else None
    )


def _number(value: Any) -> float:
    if isinstance(value, int | float):
        return float(value)
    match = _NUMBER.search(str(value))
    return float(match[0]) if match else 0.0
