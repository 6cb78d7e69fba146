"""Rows from manifests: those that the config names, or else the folder's `metadata.*` files."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from ..config.model import Subset
from ..config.templates import template_columns
from ..model.assets import File
from ..model.findings import fatal_faults, notice
from ..model.values import Rows, Values
from ..readers.manifest import read_parts, table_in_place
from ..readers.reading import Reading
from ..storage.finder import Finder
from ..storage.media import media_kind
from ..work.scanned import FolderSplits
from .discovery import SplitFolders, grouped, implied_assets, is_metadata
from .patterns import named_manifests
from .source import InPlace, Part, Source


class Manifests(Source):
    def __init__(
        self, subset: Subset, finder: Finder, listing: list[str] | None, exact: bool
    ) -> None:
        super().__init__(subset, finder, listing)
        self._exact = exact  # see `Batch.is_exact`
        self._splits: list[str] = []  # of each of the `files`

    def find_inputs(self) -> None:
        subset = self.subset
        by_split = named_manifests(subset, self.finder) if subset.manifests else self._metadata()
        self.taken.update(dict.fromkeys(by_split, 0))
        self._splits = [split for split, paths in by_split.items() for _ in paths]
        self.files = [self.finder.file(path) for paths in by_split.values() for path in paths]
        if subset.split_folder or not subset.manifests:
            self.names = self.listing
        if subset.split_folder:
            splits = SplitFolders(self.listing, self.base, subset).by_folder()
            self.split_folders = FolderSplits(subset.split_folder, splits)
        elif len(self.files) == 1 and is_metadata(self.files[0].path):
            self._split_by_file(self.files[0].path)

    def _metadata(self) -> dict[str, list[str]]:
        """The metadata files, by split."""
        paths = list(filter(is_metadata, self.listing))
        folders = SplitFolders(paths, self.base, self.subset)
        self.findings += folders.notices()
        covered = tuple(map(_folder_prefix, paths))
        others = [p for p in self.listing if not p.startswith(covered) and media_kind(p)]
        self.left_out(others, "under no metadata file")
        return grouped(paths, folders.split)

    def _split_by_file(self, metadata: str) -> None:
        """If one metadata file describes several splits' folders, each row follows its file."""
        start, covered = self.base, _folder_prefix(metadata)
        if self.subset.manifests:  # root is not listed then, so only the nearest folders count
            start = self._base_of(metadata)
            names = self.finder.store.names(start)
            paths = [posixpath.join(start, name, "") for name in sorted(names) if names[name]]
        else:
            paths = [path for path in self.listing if path.startswith(covered) and media_kind(path)]
        splits = SplitFolders(paths, start, self.subset).by_folder()
        if not self.subset.split_is_named and len(set(splits.values())) > 1:
            text = "a row's split is the folder of its file. To have one split, set `split: train`."
            self.findings.append(notice(text, metadata))
            self.split_folders = FolderSplits("file_name", splits)

    def _base_of(self, manifest: str) -> str:
        return posixpath.dirname(manifest) if self.subset.base is None else self.base

    def read(self) -> Iterator[Part]:
        subset = self.subset
        is_all_stated = subset.manifests and subset.assets
        by_convention = all(is_metadata(file.path) for file in self.files) and not is_all_stated
        columns = sorted(_expected_columns(subset, by_convention))
        before, total = 0, sum(file.size for file in self.files)
        for split, file in zip(self._splits, self.files, strict=True):
            reading = Reading(file.path, self.findings.append, subset.csv, subset.json, columns)
            reading.fast, reading.exact = True, self._exact
            reading.may_grow = subset.mode == "append"
            base = self._base_of(file.path)
            with fatal_faults():
                for part in self.placed(self._parts_of(file, reading), split, base):
                    self.share_read = (before + reading.position) / (total or 1)
                    if by_convention:
                        for rows in _file_names(part):
                            self.assets += implied_assets(self.finder, base, rows, self.assets)
                    yield part
            before += file.size
            self.has_semicolons |= reading.delimiter == ";"

    def _parts_of(self, file: File, reading: Reading) -> Iterator[Part]:
        if table := table_in_place(self.finder, file, reading):
            reading.position = file.size
            yield InPlace(table, file, table.rows)
        else:
            yield from read_parts(self.finder, file, reading)


def _folder_prefix(path: str) -> str:
    return posixpath.join(posixpath.dirname(path), "")


def stated_columns(subset: Subset) -> set[str]:
    """The columns whose type the config gives, under `columns` or `assets`."""
    paths = [*(path for path, _ in subset.columns), *(asset.field for asset in subset.assets)]
    return {str(path[0]) for path in paths}


def columns_in_paths(subset: Subset) -> set[str]:
    return {name for asset in subset.assets for name in template_columns(asset.template or "")}


def _expected_columns(subset: Subset, by_convention: bool) -> set[str]:
    """The columns that the config expects the manifests to have."""
    named = [*stated_columns(subset), *columns_in_paths(subset), *(subset.keep or ())]
    if not (subset.key_is_guessed and subset.published_columns):  # the published key replaces that
        named += subset.key
    named += filter(None, [subset.name_column, subset.split_column, subset.split_folder])
    named += [str(path[0]) for path in subset.drop]
    named += subset.published_columns
    made = {name for a in subset.assets for name in (a.rename, a.template and a.field[0])}
    if by_convention:
        named.append("file_name")
    return set(named) - made


def _file_names(part: Part) -> Iterator[list[Values]]:
    """Enough of the rows to tell which kind of media their `file_name` columns name."""
    if isinstance(part, Rows):
        yield part.values
        return
    for batch in part.table.batches() if isinstance(part, InPlace) else [part]:
        # Any name counts, since a column that has it keeps an asset from being renamed to it.
        names = dict.fromkeys(batch.columns)
        columns = {name: each for name, each in batch.columns.items() if "file_name" in name}
        yield [names, *replace(batch, columns=columns).rows()]
