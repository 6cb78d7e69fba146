"""From the cells of an asset field to files under root. A cell may also hold the bytes itself."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ..model.arrays import Column, Numbers, file_parts, numbers, struct_array
from ..model.assets import Asset, File, published_path
from ..model.columns import to_values
from ..model.fields import field_label
from ..model.findings import Fault, Finding, brief
from ..model.links import Link
from ..model.schema import ASSET_KINDS, FILE, NULL
from ..storage.finder import Finder
from .draft import Draft
from .sound import wav_file

_PATHS_PER_PROBE = 2048
_URLS_PER_PROBE = 32_768  # more, because each probe waits for its slowest server
_FOLDER = r"(?s)^.*[/\\]"


def locate(draft: Draft, asset: Asset, finder: Finder, linked: Collection[str]) -> bool:
    """Make an asset's cells `{bytes, path}`. Those of `linked` fields may be links to no file here.

    False if a later run may find more, although no file that was found has changed.
    """
    if not (found := draft.get(asset.field)):
        return True
    column, rows = found
    contents, names = _contents_and_names(draft, asset, column, rows)
    is_filled = numbers(contents.is_valid())
    if asset.label in linked:
        is_filled = is_filled | np.array([bool(Link.parse(n)) for n in names.to_pylist()], bool)
    if not finder.confined and pc.any(pc.match_substring_regex(names, _FOLDER)).as_py():
        names = pc.if_else(is_filled, pc.replace_substring_regex(names, _FOLDER, ""), names)
    elif column.type.kind in ASSET_KINDS and contents.null_count == column.array.null_count:
        if asset.type != column.type:
            draft.put(asset.field, Column(column.array, asset.type))
        return True
    paths, owners, label = names.to_pylist(), rows.tolist(), field_label(asset.published)
    wanted = np.flatnonzero(~is_filled & numbers(names.is_valid())).tolist()
    is_empty, findings_before = ~is_filled, len(draft.findings)
    step = _URLS_PER_PROBE if asset.download else _PATHS_PER_PROBE
    for start in range(0, len(wanted), step):
        usable = {}  # every path is normalised first, so that all of them can be probed together
        for at in wanted[start : start + step]:
            text, paths[at] = paths[at], None
            try:
                if text.strip():
                    usable[at] = finder.normalise(text, draft.batch.base, asset)
            except Fault as fault:
                draft.report(owners[at], fault, asset.label)
        finder.prefetch(usable.values())
        for at, path in usable.items():
            if file := _file(draft, asset, finder, path, owners[at]):
                paths[at], is_empty[at] = published_path(file.path), False
                draft.files.append((label, file))
                draft.file_rows.append(owners[at])
    parts = {"bytes": contents, "path": pa.array(paths, pa.string())}
    mask = pa.array(is_empty) if is_empty.any() else None
    draft.put(asset.field, Column(struct_array(parts, mask, len(paths)), asset.type))
    return len(draft.findings) == findings_before


def _file(draft: Draft, asset: Asset, finder: Finder, path: str, row: int) -> File | None:
    try:
        file = finder.file(path)
    except Fault as fault:
        draft.report(row, fault, asset.label)
        return None
    if finder.is_respelt(path):
        draft.notice(row, Finding("respelt_file", (path,), field=asset.label))
    for remark in finder.store.remarks.get(path, ()):
        draft.notice(row, replace(remark, field=asset.label))
    return file


def _contents_and_names(draft: Draft, asset: Asset, column: Column, rows: Numbers) -> list[Any]:
    """Each cell's bytes and its path, as two arrays. Either may be null."""
    array, type_ = column
    if type_.is_file:
        return list(file_parts(array))
    if type_.family in ("text", "cell") or type_ == NULL:
        return [pa.nulls(len(array), pa.binary()), array.cast(pa.string())]
    if type_.family == "bytes":
        return [array.cast(pa.binary()), pa.nulls(len(array), pa.string())]
    contents, names = list[bytes | None](), list[str | None]()
    for row, value in zip(rows, to_values(column), strict=True):
        if not (cell := _content_and_name(value, asset)):
            draft.report(row, Fault("not_a_path", brief(value)), asset.label)
        contents.append(cell[0] if cell else None)
        names.append(cell[1] if cell else None)
    return [pa.array(contents, pa.binary()), pa.array(names, pa.string())]


def _content_and_name(value: Any, asset: Asset) -> tuple[bytes | None, str | None] | None:
    if asset.type.kind == "audio" and (sound := wav_file(value)):
        return sound, None
    if isinstance(value, dict) and value and value.keys() <= FILE.fields.keys():
        content, name = value.get("bytes"), value.get("path")
    else:
        content, name = (value, None) if isinstance(value, bytes) else (None, value)
    is_file = isinstance(content, bytes | None) and isinstance(name, str | None)
    return (content, name) if is_file else None
