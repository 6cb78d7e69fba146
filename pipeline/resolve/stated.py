"""What is said of the fields before a row is read, by the config, the dataset and the source.

The config outranks what is published, and what is published outranks a guess.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ..config.model import Subset
from ..model.assets import Asset
from ..model.fields import FieldPath, is_within, named_fields, overlap
from ..model.schema import FILE, JSON, NULL, Type
from ..work.scanned import Scanned

Field = tuple[FieldPath, Type]


class StatedFields(NamedTuple):
    assets: list[Asset]
    columns: list[Field]  # values must fit these types
    hinted_assets: list[Asset]  # the rows need not have these fields
    hints: list[Field]  # these types hold only while the values fit them


def stated_fields(subset: Subset, scanned: Scanned, published: Type | None) -> StatedFields:
    files = _file_fields(published or NULL)
    configured = [*(asset.field for asset in subset.assets), *(path for path, _ in subset.columns)]
    named = {path[0] for path in configured}
    assets = [
        replace(asset, type=files.get(asset.published, asset.type))
        for asset in scanned.implied_assets
        if asset.field[0] not in named
    ]
    columns = _apart_from(scanned.implied_columns, configured)
    of_dataset: list[Asset] = []
    if published and subset.is_patch:
        assets = [asset for asset in assets if _is_open(asset.published, subset, published)]
        columns = [each for each in columns if _is_open(each[0], subset, published)]
        of_dataset = _published_assets(subset, scanned, files)
    if published and subset.mode == "delete":  # a key that would widen its column is no row's
        keys = ((path, published.at(path) or NULL) for path in named_fields(subset.key))
        columns += [(path, key) for path, key in keys if key.family in ("integer", "float")]
    remembered = [
        asset
        for asset in subset.recalled_assets
        if not any(overlap(asset.field, path) for path in configured)
    ]
    assets, of_dataset = _as_remembered(assets, remembered), _as_remembered(of_dataset, remembered)
    if subset.is_patch:  # a text is published as a string, so the schema does not show it
        known = {asset.field for asset in (*assets, *of_dataset)}
        of_dataset += [asset for asset in remembered if asset.field not in known]
    declared = _apart_from(subset.recalled_columns, configured)
    columns = _apart_from(columns, [path for path, _ in declared])
    declared += subset.columns
    if subset.transform:  # it may give rows of any shape
        hinted = [*remembered, *assets]
        return StatedFields([*of_dataset, *subset.assets], declared, hinted, columns)
    # An array's own type says nothing of the Python numbers in other rows.
    is_from_python = subset.source or subset.in_memory
    hints = [each for each in columns if is_from_python and each[1].family in ("integer", "float")]
    columns = [each for each in columns if each not in hints]
    assets = [*assets, *of_dataset, *subset.assets]
    return StatedFields(assets, [*columns, *declared], remembered, hints)


def _as_remembered(assets: list[Asset], remembered: list[Asset]) -> list[Asset]:
    """The source says where its files are, and the dataset how they are published."""
    known = {asset.field: asset for asset in remembered}
    return [replace(known.get(each.field, each), template=each.template) for each in assets]


def _apart_from(columns: Iterable[Field], paths: list[FieldPath]) -> list[Field]:
    return [each for each in columns if not any(overlap(each[0], path) for path in paths)]


def _is_open(path: FieldPath, subset: Subset, published: Type) -> bool:
    """Whether a patch may bring this field, and the dataset has no type for it yet."""
    is_allowed = subset.adds_columns or path[0] in published.fields
    fields = (published.at(path[: depth + 1]) or NULL for depth in range(len(path)))
    return is_allowed and (published.at(path) or NULL) == NULL and JSON not in fields


def _published_assets(
    subset: Subset, scanned: Scanned, files: dict[FieldPath, Type]
) -> list[Asset]:
    """A patch need not say which of the published fields hold files."""
    taken = [*(asset.published for asset in subset.assets), *(path for path, _ in subset.columns)]
    named = {asset.field[0] for asset in subset.assets}
    implied = {a.published: a for a in scanned.implied_assets if a.field[0] not in named}
    return [
        replace(implied.get(path, Asset(path, type_)), type=type_)
        for path, type_ in files.items()
        if not any(is_within(path, each) for each in taken)
    ]


def _file_fields(type_: Type) -> dict[FieldPath, Type]:
    """A file with no feature is of the kind `binary`."""
    return {path: Type("binary") if field == FILE else field for path, field in type_.files()}


def without_outranked(subset: Subset, guessed: frozenset[str], published: Type | None) -> Subset:
    """The subset, with published types in place of those of its settings that were guessed."""
    if not published:
        return subset
    if "assets" in guessed:
        files = _file_fields(published)
        assets = (replace(a, type=files.get(a.published, a.type)) for a in subset.assets)
        subset = replace(subset, assets=tuple(assets))
    if "columns" in guessed:
        columns = [
            (path, type_)
            for path, type_ in subset.columns
            if (published.at(path) or NULL).kind in ("null", type_.kind)
        ]
        subset = replace(subset, columns=tuple(columns))
    return subset
