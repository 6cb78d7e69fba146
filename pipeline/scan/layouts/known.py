"""The layout behind each `format`. A run imports only the one that it needs."""

from __future__ import annotations

import importlib

from ...config.model import Format
from .layout import Layout

_CLASSES: dict[Format, str] = {
    "coco": "coco.Coco",
    "yolo": "yolo.Yolo",
    "voc": "voc.Voc",
    "masks": "masks.Masks",
    "common_voice": "common_voice.CommonVoice",
    "librispeech": "librispeech.LibriSpeech",
    "webdataset": "webdataset.WebDataset",
    "documents": "texts.Documents",
    "lines": "texts.Lines",
}


def layout_class(name: Format) -> type[Layout]:
    module, _, attribute = _CLASSES[name].partition(".")
    layout: type[Layout] = getattr(importlib.import_module(f".{module}", __package__), attribute)
    return layout
