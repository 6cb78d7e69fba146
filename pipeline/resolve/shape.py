"""Applying the config to a batch: assets, declared types, dropped columns and the split."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import pyarrow as pa

from ..config.model import Subset
from ..config.templates import fill, template_columns
from ..errors import ConfigError
from ..model.arrays import Column, numbers
from ..model.assets import Asset, published_names
from ..model.batches import Batch
from ..model.columns import to_values
from ..model.fields import EACH, FieldPath, field_label, is_within, named_fields, overlap, slots
from ..model.findings import Fault
from ..model.keys import column_named
from ..model.phrases import nearest
from ..model.schema import CELL, JSON, NULL, STRING, Type
from ..model.shards import Identity
from ..schema.json_text import JsonDecoder
from ..schema.observed import Observed
from .draft import Draft
from .files import locate
from .selection import drop, is_selected, keep_only
from .sound import sound_fields
from .splits import ShareSplitter, split_by_column, split_by_folder
from .stage import ResolveJob
from .stated import stated_fields
from .values import declare, parse_json, read_as_published


class Shaper:
    """Takes a subset's batches in turn, and remembers what they had."""

    def __init__(self, job: ResolveJob, texts: Collection[FieldPath]) -> None:
        """`texts` are fields that are published as numbers or times, but now hold text."""
        subset, published = job.subset, job.published_schema
        self._subset, self._published, self._finder = subset, published, job.finder
        self._split_folders, self._decoder = job.scanned.split_folders, JsonDecoder()
        self._texts = dict.fromkeys(texts, STRING)
        fields = stated_fields(subset, job.scanned, published)
        self._assets = {asset.field: asset for asset in (*fields.hinted_assets, *fields.assets)}
        self._required = fields.assets
        self._columns = {path: type_ for path, type_ in fields.columns if is_selected(subset, path)}
        # The types that the config or the layout gives, by each field's published name.
        self.declared = self._columns | {
            a.published: a.type for a in fields.assets if self._is_kept(a)
        }
        self.hints = dict(fields.hints)
        self.observed = Observed()
        self.found_all = True  # if not, a later run may find files that this one did not
        self.emptied: set[FieldPath] = set()  # where a word such as `n/a` was read as null
        names = [*subset.key, *(subset.keep or ()), *subset.shares_by, subset.split_column or ""]
        self._nested = [path for path in named_fields(names) if len(path) > 1]
        if not subset.transform:  # which may parse the cell itself
            self._nested += [path for path in subset.drop if len(path) > 1]
        self.shares = ShareSplitter(subset, published)
        self._seen: dict[str, None] = {}
        self._dropped: set[FieldPath] = set()

    @property
    def assets(self) -> list[Asset]:
        return list(filter(self._is_kept, self._assets.values()))

    def imply_assets(self, fields: Iterable[tuple[FieldPath, Type]]) -> None:
        """Take on the media fields that the source states, unless the config speaks of them."""
        declared = [path for path, _ in self._subset.columns]
        for path, type_ in fields:
            if not any(is_within(path, each) for each in declared):
                self._assets.setdefault(path, Asset(path, type_))

    def _is_kept(self, asset: Asset) -> bool:
        by_old_name = self._subset.keep is not None and is_selected(self._subset, asset.field)
        return by_old_name or is_selected(self._subset, asset.published)

    def identity(self) -> Identity | None:
        """The key, in its published names. Without one, the rows will show what they go by."""
        columns = published_names(self.assets, self._subset.key)
        holding_assets = {asset.published[0] for asset in self.assets}
        for name in columns:
            paths = named_fields([name])
            is_dropped = any(is_within(path, each) for path in paths for each in self._subset.drop)
            is_kept = any(is_selected(self._subset, path) for path in paths) and not is_dropped
            if name not in holding_assets and not is_kept:
                raise ConfigError(
                    f"`key`: {name!r} is left out by `keep` or `drop`, but keys are published in "
                    "the index. Keep the column, or choose another key."
                )
        return Identity("key", columns) if columns else None

    def parse_cells(self, draft: Draft) -> None:
        """A CSV cell is read as JSON where its column is known to hold lists or objects."""
        types = self._columns | {asset.field: asset.type for asset in self.assets}
        if self._published and (self._subset.is_patch or not self._subset.transform):
            stated = {path[0] for path in types}
            types |= {(k,): v for k, v in self._published.fields.items() if k not in stated}
        types |= {path: NULL for path in self._nested if field_label(path) not in draft.columns}
        for path, type_ in types.items():
            column = draft.columns.get(str(path[0]))
            is_nested = len(path) > 1 or type_ == JSON or (type_.children and not type_.is_file)
            if is_nested and column and column.type == CELL:
                parse_json(draft, str(path[0]), self._decoder)

    def shape(self, draft: Draft) -> None:
        self._imply_sounds(draft.batch)
        subset, assets = self._subset, self.assets
        self._seen |= dict.fromkeys(draft.columns)
        for path in self._nested:
            if field_label(path) not in self._seen and _has_field(draft, path):
                self._seen[field_label(path)] = None
        # A published row is found by its key, so a file of changes may lack the split's column.
        finds_rows = self._published and subset.mode in ("upsert", "delete")
        name = subset.split_column
        if name and (column_named(draft.columns, name) or not finds_rows):
            split_by_column(draft, name, subset.origin and draft.batch.split)
        for asset in assets:
            if asset.template:
                _fill_template(draft, asset, asset.template)
        if self._split_folders:
            column, splits = self._split_folders
            # A transform may have moved `file_name` to an asset field of its own.
            field = assets[0].field if column not in draft.columns and assets else (column,)
            split_by_folder(draft, field, splits, self._finder)
        if subset.shares:
            self.shares.split(draft, assets)
        for asset in assets:
            self.found_all &= locate(draft, asset, self._finder, subset.origin_links)
        for asset in self._assets.values():
            if asset.rename:
                _rename(draft, asset, asset.rename)
        for path in subset.drop:
            if drop(draft.columns, path):
                self._dropped.add(path)
        if subset.keep is not None:
            kept = [*named_fields(subset.keep), *(asset.published for asset in assets)]
            draft.batch.columns = keep_only(draft.columns, kept)
        if self._published:
            declared = self._texts | self._columns | {a.published: a.type for a in assets}
            self.emptied |= read_as_published(draft, self._published, declared, subset)
        for path, type_ in self._columns.items():
            declare(draft, path, type_, subset.csv.decimal_mark, self._decoder)

    def _imply_sounds(self, batch: Batch) -> None:
        stated = [path for path, _ in self._subset.columns] + list(self._subset.drop)
        for path in sound_fields(batch):
            known = (self._published or NULL).at(path) or NULL
            if known.kind in ("null", "audio") and not any(overlap(path, each) for each in stated):
                type_ = Type("audio") if known == NULL else known
                self._assets.setdefault(path, Asset(path, type_))

    def refuse_unknown_names(self) -> None:
        """Refuse a name in the config that no row had. Call it once every row has been seen."""
        if not self._seen:
            return
        subset, assets = self._subset, self._assets.values()
        made = [str(a.published[0]) for a in assets if a.template or a.field[0] in self._seen]
        known = [*self._seen, *made, *(str(a.field[0]) for a in assets if a.template)]
        named: dict[str, Iterable[str | None]] = {
            "assets": [c for a in self._required for c in template_columns(a.template or "")]
            + [asset.field[0] for asset in self._required],
            "key": subset.key,
            "split": [*filter(None, [subset.split_column, subset.split_folder]), *subset.shares_by],
            "keep": subset.keep or (),
            "drop": [path[0] for path in subset.drop],
            "columns": [path[0] for path, _ in subset.columns],
        }
        if subset.adds_columns:  # a writer's later rows may be the first to have these
            del named["assets"], named["columns"]
        for setting, names in named.items():
            for name in names:
                if name not in known:
                    raise _unknown_field(subset, setting, str(name), known)
        for path in subset.drop:
            if len(path) > 1 and path not in self._dropped:
                known += [field_label(asset.published) for asset in assets]
                raise _unknown_field(subset, "drop", field_label(path), known)

    def refuse_unknown_paths(self) -> None:
        """Refuse a declared field that none of the objects around it had."""
        subset = self._subset
        named = [asset.published for asset in subset.assets] + [path for path, _ in subset.columns]
        for path in filter(self.declared.__contains__, named):
            node, depth = self.observed, 0
            while depth < len(path) and path[depth] in node.children:
                node, depth = node.children[path[depth]], depth + 1
            if depth < len(path) and node.children and path[depth] is not EACH:
                known = [field_label((*path[:depth], name)) for name in node.children if name]
                raise _unknown_field(subset, "assets` or `columns", field_label(path), known)


def _unknown_field(subset: Subset, setting: str, name: str, known: list[str]) -> ConfigError:
    hint = nearest(name, known)
    if any(each.startswith(f"{name}.") for each in known):
        hint += " Write a dot in a name as `\\.`."
    return ConfigError(f"`{setting}`: no row of the subset {subset.name} has {name!r}. {hint}")


def _has_field(draft: Draft, path: FieldPath) -> bool:
    column = draft.columns.get(str(path[0]))
    if not column or column.type.at(path[1:]):
        return bool(column)
    return bool(slots(to_values(column), (EACH, *path[1:])))


def _fill_template(draft: Draft, asset: Asset, template: str) -> None:
    used = {
        name: draft.columns[name] for name in template_columns(template) if name in draft.columns
    }
    paths: list[str | None] = []
    for at, row in enumerate(Batch(used, draft.batch.places).rows()):
        try:
            paths.append(fill(template, row))
        except Fault as fault:
            paths.append(None)
            draft.report(at, fault, asset.label)
    draft.put(asset.field, Column(pa.array(paths, pa.string()), STRING))


def _rename(draft: Draft, asset: Asset, new: str) -> None:
    parent, old = asset.field[: asset.named_step], asset.field[asset.named_step]
    if new == old or not draft.get((*parent, old)):
        return
    if taken := draft.get((*parent, new)):
        for row in taken[1][numbers(taken[0].array.is_valid())]:
            draft.report(row, Fault("name_taken", new), asset.label, lose=True)
    if found := parent and draft.get(parent):
        fields = found[0].children().items()
        renamed = {new if name == old else name: each for name, each in fields if name != new}
        draft.put(parent, found[0].with_children(renamed))
    else:
        columns = draft.columns.items()
        draft.batch.columns = {new if k == old else k: v for k, v in columns if k != new}
