"""Finding the fields of a table whose values name media files."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..model.assets import File
from ..model.fields import EACH, FieldPath, field_label
from ..model.findings import Fault, Finding, notice
from ..model.questions import question
from ..model.schema import Type
from ..model.values import Values, column_of, names_in
from ..readers.reading import yaml_text
from ..scan.discovery import (
    LONGEST_PATH,
    asset_type,
    evenly_sampled,
    folders_above,
    media_type,
    paths_under_root,
)
from ..schema.json_text import JsonDecoder
from ..storage.finder import Finder
from ..storage.media import media_kind, suffix_of, without_suffix
from ..system import is_absolute

_TRIED_VALUES = 40
_TRIED_FOLDERS = 50
_PERSONAL_PATH = re.compile(r"/(home|Users)/|[A-Za-z]:[/\\]")
# No message suggests publishing these.
_PRIVATE_FILE = re.compile(r"(^|/)\.\w|\.(pem|key|p12|pfx)$")


Stems = dict[tuple[str, str], set[str]]
"""The names of media files without their endings, by folder and ending."""


class AssetFields(NamedTuple):
    fields: list[FieldPath]  # those that hold paths
    settings: dict[str, Any]  # the entries of `assets`
    base: str | None  # where the paths start from, if not at the table's own folder
    doubts: list[Finding]

    def are_like(self, other: AssetFields) -> bool:
        is_shared = {*self.fields} & {*other.fields} or self.settings == other.settings
        return bool(is_shared) and self.base == other.base

    def folders(self, finder: Finder, table: str, rows: Iterable[Values]) -> set[str]:
        """The folders that hold the files which these rows of the table name."""
        names = {text for row in rows for field, text in _texts(row, ()) if field in self.fields}
        if not self.fields:
            names = {
                each["path"].replace("{{", "{").replace("}}", "}")
                for each in self.settings.values()
            }
        base = posixpath.dirname(table) if self.base is None else self.base
        folders = {posixpath.dirname(name.strip().replace("\\", "/")) for name in names}
        return set(paths_under_root(finder, [each or "." for each in folders], base))


def stems_of_media(paths: list[str]) -> Stems:
    stems: Stems = {}
    for path in filter(media_kind, paths):
        folder, name = posixpath.split(path)
        stem = without_suffix(name)
        stems.setdefault((folder, name[len(stem) :]), set()).add(stem)
    return stems


def find_asset_fields(
    finder: Finder, table: str, sample: list[Values], stems: Stems
) -> AssetFields:
    """A field holds assets if most of its values are names of media, and some of those exist."""
    texts: dict[FieldPath, list[str]] = {}
    for row in sample:
        for field, text in _texts(row, ()):
            texts.setdefault(field, []).append(text)
    tried = {field: evenly_sampled(each, _TRIED_VALUES) for field, each in texts.items()}
    media = {field: each for field, each in tried.items() if _most(list(map(_is_media, each)))}
    own = posixpath.dirname(table)
    base, paths = _best_base(finder, own, media)
    settings = {}
    for field, found in paths.items():
        type_ = media_type(finder, found, texts[field])
        is_renamed = field == ("file_name",) and type_.kind not in names_in(sample)
        settings[field_label(field)] = _setting(type_, {"as": type_.kind} if is_renamed else {})
    taken = {folder for each in paths.values() for path in each for folder in folders_above(path)}
    doubts = [
        _doubt_on_missing_media(field_label(field), each[0])
        if field in media
        else _doubt_on_other_files(finder, field_label(field), each, own, taken)
        for field, each in tried.items()
        if field not in paths
    ]
    settings = settings or _made_from_ids(finder, sample, stems, own)
    return AssetFields(
        [*paths], settings, None if base == own else base or ".", [*filter(None, doubts)]
    )


def _best_base(
    finder: Finder, own: str, values: dict[FieldPath, list[str]]
) -> tuple[str, dict[FieldPath, list[str]]]:
    """The first folder from which most of a field's files are found, and the files by field.

    Failing that, it is the table's own folder, and the missing files will be problems.
    """

    def files(base: str) -> dict[FieldPath, list[str]]:
        found = {field: _files(finder, each, base) for field, each in values.items()}
        return {field: paths for field, paths in found.items() if paths}

    for base in dict.fromkeys([own, "", *_folders_in(finder, own), *_folders_in(finder, "")]):
        found = files(base)
        if any(2 * len(paths) >= len(values[field]) for field, paths in found.items()):
            return base, found
    return own, files(own)


def _made_from_ids(finder: Finder, sample: list[Values], stems: Stems, own: str) -> dict[str, Any]:
    """The `assets` entry for a column of ids that name the files of one folder, if there is one."""
    columns = names_in(sample)
    for column in filter(str.isidentifier, columns):
        ids = [str(value) for value in column_of(sample, column)]
        if len(set(ids)) * 2 <= len(ids):  # such as classes that are numbered like the files
            continue
        for (folder, ending), names in stems.items():
            if not _most([each in names for each in evenly_sampled(ids, _TRIED_VALUES)]):
                continue
            type_ = media_type(finder, [posixpath.join(folder, min(names) + ending)])
            if type_.kind not in columns:
                start = posixpath.relpath(f"/{folder}", f"/{own}")
                start = start.replace("{", "{{").replace("}", "}}")
                path = f"{start}/{{{column}}}{ending}".removeprefix("./")
                return {type_.kind: _setting(type_, {"path": path})}
    return {}


def _setting(type_: Type, more: dict[str, Any]) -> Any:
    """An entry of `assets`, as short as it can be."""
    if not type_.decode:
        more = more | {"decode": False}
    return {"type": type_.kind} | more if more else type_.kind


def _doubt_on_missing_media(label: str, example: str) -> Finding:
    """What there is to say of a field of media's names, when none of its files is under root."""
    kind = asset_type([example.partition("?")[0]]).kind
    if re.match(r"\s*https?://", example):
        setting = f"`assets: {{{yaml_text(label)}: {{type: {kind}, download: true}}}}`"
        return notice(f"its URLs stay text. To embed their files, set {setting}.", field=label)
    setting = f"`assets: {{{yaml_text(label)}: {kind}}}`"
    if _PERSONAL_PATH.match(example) or (is_absolute(example) and os.path.exists(example)):
        text = (
            f"it would publish local paths, such as {example!r}, and not their files. To embed "
            f"those, set {setting}, and add their folder to `allow_roots`. To leave it out, set "
            f"`drop: [{yaml_text(label)}]`."
        )
        return question("local_paths", text, field=label)
    text = (
        f"it stays text, since no file such as {example!r} was found. To embed its files, set "
        f"{setting}, and their folder as `base`."
    )
    return notice(text, field=label)


def _doubt_on_other_files(
    finder: Finder, label: str, values: list[str], own: str, taken: set[str]
) -> Finding | None:
    """A question if the field names folders, or files that are not media.

    The folders that are `taken` hold assets, so a field that names those is only a label.
    """
    files = [path for path in _files(finder, values, own) if not _PRIVATE_FILE.search(path)]
    if 2 * len(files) >= len(values):
        kind = "text" if set(map(suffix_of, files)) == {".txt"} else "binary"
        text = (
            f"it names files such as {files[0]!r}, which are left out, since they are not media "
            "that `datasets` decodes. "
            f"To embed them, set `assets: {{{yaml_text(label)}: {kind}}}`."
        )
        return question("left_out", text, field=label)
    paths = set(paths_under_root(finder, values, own))
    listings = {parent: finder.store.names(parent) for parent in set(map(posixpath.dirname, paths))}
    folders = {p for p in paths if listings[posixpath.dirname(p)].get(posixpath.basename(p))}
    if 2 * len(folders) > len(values) and not folders & taken:
        text = (
            f"it names folders such as {min(folders)!r}, whose files are left out. To embed them, "
            "list them in a `transform`, and name that list in `assets`."
        )
        return question("left_out", text, field=label)
    return None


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
    elif isinstance(value, list) and value and not isinstance(value[0], int | float):
        for item in value:
            yield from _texts(item, (*field, EACH))


def _files(finder: Finder, texts: list[str], base: str) -> list[str]:
    paths = paths_under_root(finder, texts, base)
    return [path for path in paths if isinstance(finder.probe(path), File)]


def _is_media(text: str) -> bool:
    return len(text) < LONGEST_PATH and bool(media_kind(text.partition("?")[0]))
