"""What the Hub's viewer cannot show. Each of these loads well with `load_dataset`."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import msgspec

from ..model import limits
from ..model.assets import File
from ..model.fields import field_label
from ..model.findings import Fault, Finding, brief, notice
from ..model.phrases import format_size
from ..model.schema import Type
from ..model.shards import ShardPlan
from ..schema.features import to_card
from ..storage.finder import Finder
from ..storage.media import suffix_of
from .embedding import FieldFiles
from .file_formats import image_mode

_TIFFS_OPENED = 3  # of a field, since a set of scans is nearly always of one kind


def viewer_notices(
    subset: str,
    schema: Type,
    plans: Collection[ShardPlan],
    files: dict[str, FieldFiles],
    finder: Finder,
) -> Iterator[Finding]:
    reasons = [*_of_the_outline(subset, schema, plans), *_of_the_images(schema, files, finder)]
    for reason in reasons:
        yield notice(f"the Hub's viewer will not show this subset, because {reason}")


def _of_the_outline(subset: str, schema: Type, plans: Collection[ShardPlan]) -> Iterator[str]:
    if "@" in subset:
        yield "its name has an @. Give it another `name`."
    if (splits := len({plan.split for plan in plans})) > limits.VIEWER_SPLITS:
        yield (
            f"it has {splits:,} splits, and the limit is {limits.VIEWER_SPLITS}. Make them "
            "subsets, as with `name: {column: NAME}`."
        )
    if len(schema.fields) > limits.VIEWER_COLUMNS:
        yield (
            f"it has {len(schema.fields):,} columns, and the limit is {limits.VIEWER_COLUMNS:,}. "
            "Gather some in a list, or `drop` them."
        )
    if len(name := max(schema.fields, key=len, default="")) > limits.VIEWER_NAME_CHARACTERS:
        yield (
            f"the column {brief(name)} has a name of over {limits.VIEWER_NAME_CHARACTERS} "
            "characters. Shorten it."
        )
    if (size := len(msgspec.json.encode(to_card(schema)))) > limits.VIEWER_FEATURES_BYTES:
        yield (
            f"its types and class names take {format_size(size)}, and the limit is "
            f"{format_size(limits.VIEWER_FEATURES_BYTES)}. Under `columns`, declare a label with "
            "very many classes as `string`."
        )
    if (size := max((p.size // len(p.groups) for p in plans), default=0)) > limits.VIEWER_BYTES:
        yield (
            f"its files make row groups of {format_size(size)}, and the limit is "
            f"{format_size(limits.VIEWER_BYTES)}. Set `embed: false` for the largest asset."
        )


def _of_the_images(schema: Type, files: dict[str, FieldFiles], finder: Finder) -> Iterator[str]:
    for path, leaf in schema.assets():
        if leaf.kind != "image" or (label := field_label(path)) not in files:
            continue
        endings = (".svg", ".tif", ".tiff")
        doubtful = sorted(
            (file for file in files[label].distinct if suffix_of(file.path) in endings),
            key=lambda file: (suffix_of(file.path) != ".svg", file.path),
        )
        for file in doubtful[:_TIFFS_OPENED]:
            if kind := _unshown_kind(file, finder):
                yield f"{file.path} is {kind}. Convert it, or set `type: binary` for {label}."
                break


def _unshown_kind(file: File, finder: Finder) -> str | None:
    if suffix_of(file.path) == ".svg":
        return "an SVG"
    try:
        with finder.store.open(file) as stream:
            return "a TIFF of floats" if image_mode(stream) == "F" else None
    except Fault:  # the check of the file reports it
        return None
