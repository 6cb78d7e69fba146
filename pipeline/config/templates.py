"""Asset paths made from other fields, such as `wavs/{id}.wav` or `{file_name.stem}.txt`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from functools import cache
from string import Formatter

from ..model import limits
from ..model.findings import Fault
from ..model.values import Values

_PARTS: dict[str, Callable[[str], str]] = {
    "stem": lambda path: posixpath.splitext(path)[0],
    "suffix": lambda path: posixpath.splitext(path)[1],
    "name": posixpath.basename,
    "parent": lambda path: posixpath.dirname(path) or ".",
}


@cache
def _parse(template: str) -> list[tuple[str, str | None, list[str], str]]:
    """Runs of (literal text, column, parts to take of its value, format)."""
    runs = []
    for literal, column, spec, _ in Formatter().parse(template):
        if column == "":
            raise ValueError("`{}` names no column. Write it like `wavs/{id}.wav`")
        if any(float(width) > limits.NAME_BYTES for width in re.findall(r"\d+", spec or "")):
            raise ValueError(
                f"a file's name has at most {limits.NAME_BYTES} characters. Pad {column!r} to fewer"
            )
        parts: list[str] = []
        while column and "." in column and column.rpartition(".")[2] in _PARTS:
            column, _, part = column.rpartition(".")
            parts.insert(0, part)
        runs.append((literal, column, parts, spec or ""))
    return runs


def template_columns(template: str) -> list[str]:
    return [column for _, column, _, _ in _parse(template) if column]


def fill(template: str, row: Values) -> str:
    path = ""
    for literal, column, parts, spec in _parse(template):
        path += literal
        if column is None:
            continue
        value = row.get(column)
        if type(value) not in (str, int) or value == "":
            raise Fault("path_field_missing", template, column)
        for part in parts:
            value = _PARTS[part](str(value).replace("\\", "/"))
        try:
            path += format(value, spec)
        except ValueError:
            raise Fault("path_field_missing", template, f"{column}:{spec}") from None
    return path
