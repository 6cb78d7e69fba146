"""Field paths such as `parts[].crop`, which name values at any depth of a row."""

from __future__ import annotations

import re
from typing import Any

from .findings import Fault, brief

EACH = None
FieldPath = tuple[str | None, ...]
"""Keys to follow, with EACH standing for every item of a list."""
Slot = tuple[Any, Any]
"""A dict and a key, or a list and an index."""

_NAME = r"(?:\\.|[^.\\\[]|\[(?!\]))+"
_STEP = re.compile(rf"({_NAME})|\[\]")
_PATH = re.compile(rf"{_NAME}(?:\[\])*(?:\.{_NAME}(?:\[\])*)*")


def parse_field(text: str) -> FieldPath:
    if not _PATH.fullmatch(text):
        raise ValueError(f"{text!r} is not a field. Write it like `image` or `parts[].crop`")
    return tuple(re.sub(r"\\(.)", r"\1", name) or EACH for name in _STEP.findall(text))


def field_label(path: FieldPath) -> str:
    """The inverse of `parse_field`."""
    steps = ("[]" if s is EACH else "." + re.sub(r"[.\\]|\[(?=\])", r"\\\g<0>", s) for s in path)
    return "".join(steps)[1:]


def slots(
    row: dict[str, Any], path: FieldPath, misfits: list[tuple[Any, Any, Fault]] | None = None
) -> list[Slot]:
    """Where the row holds a value at `path`.

    A null or absent parent holds none. Nor does one of another shape, which is added to `misfits`.
    """
    found: list[Slot] = [(row, path[0])] if path[0] in row else []
    for step in path[1:]:
        parents, found = found, []
        for holder, key in parents:
            parent = holder[key]
            if step is EACH and type(parent) is list:
                found += [(parent, index) for index in range(len(parent))]
            elif step is not EACH and type(parent) is dict:
                if step in parent:
                    found.append((parent, step))
            elif parent is not None and misfits is not None:
                expected = "a list" if step is EACH else "an object"
                misfits.append((holder, key, Fault("wrong_shape", expected, brief(parent))))
    return found
