"""What `init` makes of a folder: its manifest, splits, key and asset fields."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ..config.model import is_split_name
from ..errors import DataError
from ..model.assets import File
from ..model.fields import EACH, FieldPath, field_label
from ..model.findings import Fault
from ..model.json_text import JsonDecoder
from ..model.media import media_kind, suffix_of
from ..model.splits import split_mentioned
from ..model.values import Values, key_texts
from ..readers.manifest import manifest_suffix, read_manifest
from ..readers.reading import Reading
from ..storage.finder import Finder
from .discovery import asset_type, is_metadata

_CANDIDATES = 40
_SAMPLE_ROWS = 2000
_KEY_NAME = re.compile(r"(.*[_ ])?(id|uuid|uid|key|code|slug)|name", re.IGNORECASE)


@dataclass
class Guesses:
    """Settings as the config spells them."""

    rows: dict[str, Any] = field(default_factory=dict)
    key: dict[str, Any] = field(default_factory=dict)
    assets: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


@dataclass
class _Candidate:
    path: str
    sample: list[Values]
    base: str | None = None
    files: dict[FieldPath, list[str]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[object, ...]:
        return manifest_suffix(self.path), frozenset(self.files or self.sample[0])


def guess(finder: Finder) -> Guesses:
    paths = finder.walk("")
    has_media, errors = any(map(media_kind, paths)), list[DataError]()
    names = [p for p in paths if manifest_suffix(p) not in (None, ".txt") or is_metadata(p)]
    names.sort(key=lambda path: (not is_metadata(path), path.count("/")))
    candidates = []
    for path in names[:_CANDIDATES]:
        try:
            if sample := list(islice(_rows(finder, path), _SAMPLE_ROWS)):
                candidates.append(_with_assets(finder, _Candidate(path, sample)))
        except DataError as error:
            errors.append(error)
    if errors and not any(each.files for each in candidates):
        is_meant = is_metadata(names[0]) or manifest_suffix(names[0]) != ".json"
        if is_meant or not (has_media or candidates):
            raise errors[0]
    if not candidates or (has_media and not any(each.files for each in candidates)):
        return _media_folder(paths, [each.path for each in candidates])
    best = max(candidates, key=lambda c: (bool(c.files), is_metadata(c.path), len(c.sample)))
    return _from_manifests(finder, best, candidates, names)


def _rows(finder: Finder, path: str) -> Iterator[Values]:
    for chunk in read_manifest(finder, finder.file(path), Reading(path, lambda _: None)):
        yield from chunk.values


def _media_folder(paths: list[str], unused: list[str]) -> Guesses:
    guesses = Guesses(remarks=["No manifest: each media file is a row, labelled by its folder."])
    if unused:
        guesses.remarks.append(f"{unused[0]} is not used, since it names none of the files here.")
    media, everything = [path for path in paths if media_kind(path)], set(paths)
    captioned = sum(posixpath.splitext(path)[0] + ".txt" in everything for path in media)
    if media and captioned == len(media):
        guesses.assets = {"assets": {"text": {"type": "text", "path": "{file_name.stem}.txt"}}}
    return guesses


def _texts(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str) and value[:2] in ('["', "[{") and len(path) == 1:
        try:  # a CSV cell that holds a list
            value = JsonDecoder().cell(value)
        except Fault:
            return
    if isinstance(value, str) and value.strip():
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, (*path, key))
    elif isinstance(value, list):
        for item in value[:50]:
            yield from _texts(item, (*path, EACH))


def _with_assets(finder: Finder, candidate: _Candidate) -> _Candidate:
    """A field holds assets if most of its values name files: beside the manifest, or elsewhere."""
    texts: dict[FieldPath, list[str]] = {}
    for row in candidate.sample:
        for path, text in _texts(row, ()):
            texts.setdefault(path, []).append(text)
    own = posixpath.dirname(candidate.path)
    folders = [name for name, is_folder in sorted(finder.store.names("").items()) if is_folder]
    for base in dict.fromkeys([own, "", *folders[:50]]):
        for path, values in texts.items():
            tried = values[:: len(values) // 40 + 1]
            if 2 * sum(_is_file(finder, text, base) for text in tried) >= len(tried):
                candidate.files[path] = values
        if candidate.files:
            candidate.base = None if base == own else base or "."
            break
    return candidate


def _is_file(finder: Finder, text: str, base: str) -> bool:
    try:
        return len(text) < 1024 and isinstance(finder.probe(finder.normalise(text, base)), File)
    except Fault:
        return False


def _from_manifests(
    finder: Finder, best: _Candidate, candidates: list[_Candidate], names: list[str]
) -> Guesses:
    chosen = [
        each.path for each in candidates if (each.shape, each.base) == (best.shape, best.base)
    ]
    chosen += [p for p in names[_CANDIDATES:] if _pattern(p) in map(_pattern, chosen)]
    splits: dict[str, list[str]] = {}
    for path in chosen:
        splits.setdefault(split_mentioned(path.lower()) or "", []).append(path)
    if "" in splits and len(splits) > 1:  # such as all.csv beside train.csv and test.csv
        del splits[""]
    used = [path for each in splits.values() for path in each]
    manifests = {split: each[0] if len(each) == 1 else each for split, each in splits.items()}
    guesses = Guesses({"manifest": manifests.get("", manifests)})
    guesses.remarks += [f"Not used: {c.path}" for c in candidates if c.path not in used][:5]
    if best.base:
        guesses.rows["base"] = best.base
    split_column, key = _split_column_and_key(finder, best, used)
    if split_column and "" in splits:
        guesses.rows["split"] = {"column": split_column}
    guesses.key = {"key": key} if key else {}
    assets = {field_label(p): _asset(p, values, best.sample[0]) for p, values in best.files.items()}
    guesses.assets = {"assets": assets} if assets else {}
    return guesses


def _pattern(path: str) -> str:
    return re.sub(r"\d+", "0", path)


def _split_column_and_key(
    finder: Finder, best: _Candidate, manifests: list[str]
) -> tuple[str | None, str | None]:
    """From every row, so that neither turns out wrong at the end of a long manifest."""
    columns = [name for name in best.sample[0] if (name,) not in best.files]
    splits = [name for name in columns if name.lower() in ("split", "set", "partition")]
    keys: dict[str, set[int]] = {name: set() for name in columns if _KEY_NAME.fullmatch(name)}
    for row in (row for path in manifests for row in _rows(finder, path)):
        splits = [name for name in splits if is_split_name(str(row.get(name) or ""))]
        for name, seen in list(keys.items()):
            [text] = key_texts([[row.get(name)]])
            if not text or hash(text) in seen:
                del keys[name]
            seen.add(hash(text))
    return next(iter(splits), None), min(
        keys, key=lambda name: name.lower() == "name", default=None
    )


def _asset(path: FieldPath, values: list[str], row: Values) -> Any:
    type_ = asset_type(values)
    kind = "text" if set(map(suffix_of, values)) == {".txt"} else type_.kind
    settings: dict[str, Any] = {"type": kind}
    if path == ("file_name",) and kind != "binary" and kind not in row:
        settings["as"] = kind
    if not type_.decode:
        settings["decode"] = False
    return settings if len(settings) > 1 else kind
