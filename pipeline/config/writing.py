"""Writing settings as the YAML of a config, in which users' text stays text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ..model.phrases import printable


def _quoted(value: Any) -> str:
    """The value as YAML, on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(k)}: {_quoted(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_quoted, value)) + "]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value)
    if is_plain and value.lower() not in ("true", "false", "null"):
        return str(value)
    return printable(json.dumps(value, ensure_ascii=False))


def yaml_lines(settings: dict[str, Any]) -> Iterator[str]:
    """The settings as YAML, with a line for each entry of a setting and a block for each subset."""
    for name, value in settings.items():
        if name == "split" or not isinstance(value, dict):
            yield f"{_quoted(name)}: {_quoted(value)}"
            continue
        yield f"{_quoted(name)}:"
        for key, entry in value.items():
            if name == "subsets" and entry:
                yield f"  {_quoted(key)}:"
                yield from (f"    {line}" for line in yaml_lines(entry))
            else:
                yield f"  {_quoted(key)}: {_quoted(entry)}"
