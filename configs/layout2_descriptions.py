"""The description of a layout-2 component. The fixed wordings are part of GDB's format."""

import html
import io
import re
from typing import Any

from PIL import Image, UnidentifiedImageError

from shardship import Context

_LONGEST = 240


def first_text(*values: Any) -> str:
    texts = (str(value).strip() for value in values if value is not None)
    return next(filter(None, texts), "")


def _tidy(value: Any) -> str:
    text = " ".join(re.sub("<[^>]+>", " ", html.unescape(str(value or ""))).split())
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3].rstrip() + "..."


def _both(layer: dict[str, Any], key: str) -> tuple[Any, Any]:
    """A layer's own value, and its element's."""
    element = layer.get("element")
    return layer.get(key), element.get(key) if isinstance(element, dict) else None


def _is(layer: Any, kind: str) -> bool:
    return isinstance(layer, dict) and str(layer.get("type") or "").upper() == kind


def _from_layer(layer: dict[str, Any]) -> str:
    if _is(layer, "TEXT") and (text := _tidy(first_text(*_both(layer, "text")))):
        return f'Text element containing "{text}".'
    children = (layer.get("components") or []) if _is(layer, "GROUP") else []
    texts = [_tidy(first_text(*_both(child, "text"))) for child in children if _is(child, "TEXT")]
    if quoted := [f'"{text}"' for text in texts if text]:
        return f"Grouped text element containing: {', '.join(quoted[:3])}."
    return _tidy(first_text(*_both(layer, "alt"), _both(layer, "description")[1]))


def describe(item: dict[str, Any], layer: dict[str, Any], position: int) -> str:
    text = _tidy(item.get("description"))
    if not text or re.fullmatch(r"top-layer component \d+", text, re.IGNORECASE):
        text = _from_layer(layer)
    return _tidy(text) or f"Top-layer component {position + 1}"  # GDB tidies twice


def visual_cue(path: str, ctx: Context) -> str:
    content = ctx.read(path)
    try:
        with Image.open(io.BytesIO(content)) as image:
            (width, height), visible = image.size, _visible_share(image)
    except Exception as error:  # Pillow's decoders raise many kinds
        reason = "not an image" if isinstance(error, UnidentifiedImageError) else error
        ctx.problem(
            f"{path!r} does not decode ({reason}). Replace it.", "components[].tight_crop_asset"
        )
        return ""
    side, ratio = max(width, height), width / height
    size = "small" if side <= 96 else "medium" if side <= 320 else "large"
    if ratio >= 1.5:
        shape = "very wide" if ratio >= 2.8 else "wide"
    else:
        shape = "very tall" if ratio <= 0.45 else "tall" if ratio <= 0.75 else "roughly square"
    if visible >= 0.45:
        opacity = "mostly opaque" if visible >= 0.85 else "partially transparent"
    else:
        opacity = "sparse on transparent background"
    return f" Visual cue: {size}, {shape}, {opacity}."


def _visible_share(image: Image.Image) -> float:
    if not image.has_transparency_data:
        # Only damage is left to find, and a PNG's checksums show it without decoding.
        image.verify() if image.format == "PNG" else image.load()
        return 1.0
    alpha = (image if image.mode == "RGBA" else image.convert("RGBA")).getchannel("A")
    pixels = image.width * image.height
    return (pixels - alpha.histogram()[0]) / pixels
