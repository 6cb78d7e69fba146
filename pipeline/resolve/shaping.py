"""Applying the config to rows: assets, declared types, dropped columns and the split."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..config.model import Subset, is_split_name
from ..config.templates import fill, template_columns
from ..errors import ConfigError
from ..model import limits
from ..model.assets import Asset, File
from ..model.fields import FieldPath, field_label, slots
from ..model.findings import Fault, Finding, brief
from ..model.json_text import JsonDecoder
from ..model.phrases import nearest
from ..model.rows import Rows
from ..model.schema import Type
from ..model.values import Values, names_in
from ..storage.finder import Finder
from ..work.records import Scanned
from .declared import conform


class Batch:
    """Rows being shaped, with what has been found out about each."""

    def __init__(self, rows: Rows, findings: list[Finding], skip: bool) -> None:
        self.rows, self.findings, self._skip = rows, findings, skip
        self.splits: list[str | None] = [rows.split] * len(rows.lines)
        self.files: list[list[File]] = []
        self.lost: set[int] = set()

    def report(self, at: int, fault: Fault, field: str | None, *, lose: bool = False) -> None:
        self.findings.append(fault.at(self.rows.manifests[at], self.rows.lines[at], field))
        if lose or self._skip:
            self.lost.add(at)

    def slots(self, path: FieldPath) -> Iterator[tuple[int, Any, Any]]:
        """A value of the wrong shape on the way there is reported and left empty."""
        misfits: list[tuple[Any, Any, Fault]] = []
        for at, row in enumerate(self.rows.values):
            for holder, key in slots(row, path, misfits):
                yield at, holder, key
            while misfits:
                holder, key, fault = misfits.pop(0)
                self.spoil(at, holder, key, path, fault)

    def spoil(self, at: int, holder: Any, key: Any, path: FieldPath, fault: Fault) -> None:
        """A cell that goes wrong is reported and left empty."""
        self.report(at, fault, field_label(path))
        holder[key] = None

    def remark(self, at: int, notice: Finding) -> None:
        self.findings.append(notice.placed(self.rows.manifests[at], self.rows.lines[at]))


class Shaper:
    def __init__(self, subset: Subset, scanned: Scanned, finder: Finder) -> None:
        self._subset, self._finder = subset, finder
        stated = {asset.field[0] for asset in subset.assets} | {p[0] for p, _ in subset.columns}
        self._all_assets = [a for a in scanned.implied_assets if a.field[0] not in stated]
        self._all_assets += subset.assets
        self.assets = [asset for asset in self._all_assets if self._is_kept(asset)]
        from_manifest = [] if subset.transform else scanned.implied_columns
        implied = {path: type_ for path, type_ in from_manifest if path[0] not in stated}
        self._columns = {
            path: type_
            for path, type_ in (implied | dict(subset.columns)).items()
            if self._is_published(path)
        }
        self._kept = None
        if subset.keep is not None:
            self._kept = {*subset.keep, *(str(asset.published[0]) for asset in self.assets)}
        self._json = JsonDecoder()
        self._seen: dict[str, None] = {}
        self._nested_drops_seen: set[FieldPath] = set()

    def _is_published(self, path: FieldPath) -> bool:
        keep, drop = self._subset.keep, self._subset.drop
        return (keep is None or path[0] in keep) and not any(path[: len(d)] == d for d in drop)

    def _is_kept(self, asset: Asset) -> bool:
        by_old_name = self._subset.keep is not None and self._is_published(asset.field)
        return by_old_name or self._is_published(asset.published)

    def stated_types(self) -> dict[FieldPath, Type]:
        return self._columns | {asset.published: asset.type for asset in self.assets}

    def key_columns(self) -> tuple[str, ...]:
        """The key, in the names that its columns are published under."""
        renamed = {asset.field[0]: str(asset.published[0]) for asset in self.assets}
        columns = tuple(renamed.get(name, name) for name in self._subset.key)
        for name in columns:
            if name not in renamed.values() and not self._is_published((name,)):
                raise ConfigError(
                    f"`key`: {name!r} is left out by `keep` or `drop`, but keys are published in "
                    "the index. Keep the column, or choose another key."
                )
        return columns

    def parse_cells(self, batch: Batch) -> None:
        """A CSV cell is read as JSON where the config speaks of what is inside it."""
        paths = [asset.field for asset in self.assets] + list(self._columns)
        structured = {path[:1] for path in paths if len(path) > 1}
        structured |= {
            p for p, type_ in self._columns.items() if type_.item or type_.kind == "json"
        }
        for path in sorted(path for path in structured if len(path) == 1):
            self._convert(batch, path, self._json.cell)

    def shape(self, batch: Batch) -> None:
        values = batch.rows.values
        self._seen |= dict.fromkeys(names_in(values))
        if column := self._subset.split_column:
            self._take_splits(batch, column)
        for asset in self.assets:
            if asset.template:
                for at, row in enumerate(values):
                    try:
                        row[str(asset.field[0])] = fill(asset.template, row)
                    except Fault as fault:
                        batch.spoil(at, row, asset.field[0], asset.field, fault)
        if self.assets:
            self._locate(batch)
        for asset in self._all_assets:
            if asset.rename:
                self._rename(batch, asset)
        for path in self._subset.drop:
            for _, holder, key in batch.slots(path):
                self._nested_drops_seen.add(path)
                del holder[key]
        for path, type_ in self._columns.items():
            self._convert(
                batch, path, partial(conform, type_, self._subset.csv.decimal, self._json)
            )
        if self._kept is not None:
            values[:] = [{k: v for k, v in row.items() if k in self._kept} for row in values]

    def _take_splits(self, batch: Batch, column: str) -> None:
        for at, row in enumerate(batch.rows.values):
            name = row.get(column)
            if type(name) in (str, int) and is_split_name(str(name)):
                batch.splits[at] = str(name)
            else:
                batch.splits[at] = None
                batch.report(at, Fault("bad_split", brief(name)), column, lose=True)

    def _convert(self, batch: Batch, path: FieldPath, convert: Callable[[Any], Any]) -> None:
        for at, holder, key in batch.slots(path):
            try:
                holder[key] = convert(holder[key])
            except Fault as fault:
                batch.spoil(at, holder, key, path, fault)
            for remark in self._json.new_remarks():
                batch.remark(at, remark)

    def _locate(self, batch: Batch) -> None:
        """Normalise every path first, so that all of them can be probed together."""
        finder, base = self._finder, batch.rows.base
        wanted: list[tuple[int, Any, Any, Asset, str]] = []
        for asset in self.assets:
            for at, holder, key in batch.slots(asset.field):
                text, holder[key] = holder[key], None
                try:
                    if type(text) is not str and text is not None:
                        raise Fault("not_a_path", brief(text))
                    if text and not text.isspace():
                        wanted.append((at, holder, key, asset, finder.normalise(text, base, asset)))
                except Fault as fault:
                    batch.report(at, fault, asset.label)
        finder.prefetch([each[4] for each in wanted])
        batch.files = [[] for _ in batch.splits]
        sizes = [0] * len(batch.splits)
        for at, holder, key, asset, path in wanted:
            try:
                file = finder.file(path)
                if sizes[at] + file.size > limits.ASSET_BYTES:
                    raise Fault("assets_too_large", path, sizes[at] + file.size, limits.ASSET_BYTES)
            except Fault as fault:
                batch.report(at, fault, asset.label)
                continue
            if finder.is_respelt(path):
                batch.remark(at, Finding("respelt_file", (path,), field=asset.label))
            sizes[at] += file.size
            holder[key] = file.path
            batch.files[at].append(file)

    def _rename(self, batch: Batch, asset: Asset) -> None:
        path, new = asset.field[: asset.named_step + 1], str(asset.rename)
        for at, holder, old in batch.slots(path):
            if new != old and new in holder:
                batch.report(at, Fault("name_taken", new), asset.label, lose=True)
                continue
            renamed: Values = {new if key == old else key: item for key, item in holder.items()}
            holder.clear()
            holder.update(renamed)

    def refuse_unknown_names(self) -> None:
        """Once every row has been seen: a name that none of them has is a slip in the config."""
        subset, assets = self._subset, self._all_assets
        made = [str(a.published[0]) for a in assets if a.template or a.field[0] in self._seen]
        known = [*self._seen, *made, *(str(a.field[0]) for a in assets if a.template)]
        named: dict[str, list[Any]] = {
            "assets": [c for a in assets for c in template_columns(a.template or "")]
            + [asset.field[0] for asset in assets],
            "key": list(subset.key),
            "split": [subset.split_column] if subset.split_column else [],
            "keep": list(subset.keep or ()),
            "drop": [path[0] for path in subset.drop],
            "columns": [path[0] for path, _ in subset.columns],
        }
        for setting, names in named.items():
            for name in names:
                if name not in known and self._seen:
                    raise unknown_field(subset, setting, name, known)
        for path in subset.drop:
            if len(path) > 1 and path not in self._nested_drops_seen and self._seen:
                known += [field_label(asset.published) for asset in assets]
                raise unknown_field(subset, "drop", field_label(path), known)


def unknown_field(subset: Subset, setting: str, name: str, known: list[str]) -> ConfigError:
    return ConfigError(
        f"`{setting}`: no row of the subset {subset.name} has {name!r}. {nearest(name, known)}"
    )
