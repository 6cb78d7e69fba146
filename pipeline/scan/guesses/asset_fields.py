"""Finding the fields of a table whose values name files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...model.assets import File
from ...model.fields import EACH, FieldPath, field_label
from ...model.findings import Fault
from ...model.json_text import JsonDecoder
from ...model.media import media_kind, suffix_of
from ...model.values import Values
from ...storage.finder import Finder
from ..discovery import asset_type

_TRIED_VALUES = 40
_TRIED_FOLDERS = 50
_TRIED_ITEMS = 50
_LONGEST_PATH = 1024


class AssetFields(NamedTuple):
    paths: dict[FieldPath, list[str]]  # a sample of each field's values
    base: str | None  # where they start from, if not at the table's own folder
    remarks: list[str]


def find_asset_fields(finder: Finder, table: str, sample: list[Values]) -> AssetFields:
    """A field holds assets if most of its values name files: beside the table, or elsewhere."""
    texts: dict[FieldPath, list[str]] = {}
    for row in sample:
        for field, text in _texts(row, ()):
            texts.setdefault(field, []).append(text)
    tried = {field: each[:: len(each) // _TRIED_VALUES + 1] for field, each in texts.items()}
    own, found = posixpath.dirname(table), AssetFields({}, None, [])
    for base in dict.fromkeys([own, "", *_folders_in(finder, own), *_folders_in(finder, "")]):
        fields = [
            f for f, each in tried.items() if _most([_is_file(finder, t, base) for t in each])
        ]
        if fields:
            found = AssetFields(
                {f: texts[f] for f in fields}, None if base == own else base or ".", []
            )
            break
    for field, each in tried.items():
        if field not in found.paths and _most([_is_media_name(text) for text in each]):
            found.remarks.append(_unfound(field_label(field), each[0]))
    return found


def asset_setting(field: FieldPath, values: list[str], columns: list[str]) -> Any:
    """The field's entry under `assets`."""
    type_ = asset_type(values)
    kind = "text" if set(map(suffix_of, values)) == {".txt"} else type_.kind
    settings: dict[str, Any] = {"type": kind}
    if field == ("file_name",) and kind != "binary" and kind not in columns:
        settings["as"] = kind
    if not type_.decode:
        settings["decode"] = False
    return settings if len(settings) > 1 else kind


def _most(answers: list[bool]) -> bool:
    return 2 * sum(answers) >= len(answers)


def _folders_in(finder: Finder, folder: str) -> list[str]:
    names = sorted(name for name, is_folder in finder.store.names(folder).items() if is_folder)
    return [posixpath.join(folder, name) for name in names if name[0] != "."][:_TRIED_FOLDERS]


def _texts(value: Any, field: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str) and value[:2] in ('["', "[{") and len(field) == 1:
        try:  # a CSV cell that holds a list
            value = JsonDecoder().cell(value)
        except Fault:
            return
    if isinstance(value, str) and value.strip():
        yield field, value
    elif isinstance(value, dict) and not isinstance(value.get("bytes"), bytes):  # not embedded
        for key, item in value.items():
            yield from _texts(item, (*field, key))
    elif isinstance(value, list):
        for item in value[:_TRIED_ITEMS]:
            yield from _texts(item, (*field, EACH))


def _is_file(finder: Finder, text: str, base: str) -> bool:
    try:
        is_short = len(text) < _LONGEST_PATH
        return is_short and isinstance(finder.probe(finder.normalise(text, base)), File)
    except Fault:
        return False


def _is_media_name(text: str) -> bool:
    return len(text) < _LONGEST_PATH and bool(media_kind(text.partition("?")[0]))


def _unfound(label: str, example: str) -> str:
    kind = media_kind(example.partition("?")[0]) or "binary"
    if re.match(r"\s*https?://", example):
        setting = f"`assets: {{{label}: {{type: {kind}, download: true}}}}`"
        return f"{label} holds URLs, which stay text. To embed their files, set {setting}."
    return (
        f"{label} stays text, since no file such as {example!r} was found. To embed its files, "
        f"set `assets: {{{label}: {kind}}}`, and their folder as `base`."
    )
