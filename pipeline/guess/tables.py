"""Choosing the manifests among a folder's tables, and their key and splits."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from ..config.model import SUBSET_SLOT, Subset, is_split_name
from ..dataset.card import Card
from ..errors import DataError, TargetError
from ..model.fields import FieldPath
from ..model.questions import question
from ..model.values import Values, column_of, key_text, names_in
from ..readers.manifest import manifest_suffix, read_manifest
from ..readers.reading import Reading
from ..scan.discovery import SplitFolders, grouped, is_metadata, is_paperwork
from ..storage.archives import names_an_archive
from ..storage.finder import folded
from ..storage.media import media_kind, suffix_of, without_suffix
from ..storage.split_names import split_mentioned, splits_in_names
from .asset_fields import AssetFields, Stems, find_asset_fields, stems_of_media
from .globs import group_of, manifest_patterns, series_of
from .guesses import Given, Guesses, account_for, read_readme

_SAMPLED_SERIES = 40
_SAMPLE_ROWS = 2000
_KEY_NAME = re.compile(r"(.*[_ ])?(id|uuid|uid|key|code|slug)|name", re.IGNORECASE)
_SPLIT_COLUMNS = ("split", "set", "partition")


@dataclass
class _Series:
    """Files whose names differ only in their numbers. The first with rows speaks for all."""

    paths: list[str]
    sample: list[Values]
    assets: AssetFields

    @cached_property
    def columns(self) -> list[str]:
        return names_in(self.sample)

    def is_like(self, other: _Series) -> bool:
        """Some columns may be optional, and a test split often has no labels."""
        firsts = self.paths[0], other.paths[0]
        if len(set(map(manifest_suffix, firsts))) > 1 and not all(map(is_metadata, firsts)):
            return False  # so that train.csv and train.parquet are not both read
        if self.assets.settings or other.assets.settings:
            return self.assets.are_like(other.assets)
        fewer = min(len(self.columns), len(other.columns))
        return 3 * len({*self.columns} & {*other.columns}) > 2 * fewer


class Tables:
    def __init__(self, given: Given, everything: list[str]) -> None:
        self._given, self._finder, self._everything = given, given.finder, everything
        others = (None,) if given.is_of_a_table else (None, ".txt")
        # A JSON file that is named after a picture annotates it, as LabelMe's do.
        notes = {f"{without_suffix(path)}.json" for path in everything if media_kind(path)}
        self.paths = [p for p in everything if manifest_suffix(p) not in others and p not in notes]
        self.paths = [path for path in self.paths if not is_paperwork(path) or everything == [path]]
        likeliest_first = sorted(self.paths, key=lambda p: (not is_metadata(p), p.count("/")))
        series = list(grouped(likeliest_first, series_of).values())
        self._series: list[_Series] = []
        self._empty: list[str] = []
        self._errors: dict[str, DataError] = {}
        for paths in series[:_SAMPLED_SERIES]:
            self._sample(paths)
        self._unsampled = [p for paths in series[_SAMPLED_SERIES:] for p in paths]

    def _sample(self, paths: list[str]) -> None:
        for path in paths[:_SAMPLED_SERIES]:
            try:
                sample = list(islice((r for rows in self._read(path) for r in rows), _SAMPLE_ROWS))
            except DataError as error:
                self._errors[path] = error
                return
            if sample:
                assets = find_asset_fields(self._finder, path, sample, self._stems)
                self._series.append(_Series(paths, sample, assets))
                return
            self._empty.append(path)

    @cached_property
    def _stems(self) -> Stems:
        return stems_of_media(self._everything)

    def _read(self, path: str) -> Iterator[list[Values]]:
        reading = Reading(path, lambda _: None, self._given.csv, self._given.json)
        reading.may_grow = True  # if it may not, the scan says so
        return (c.values for c in read_manifest(self._finder, self._finder.file(path), reading))

    def name_files(self) -> bool:
        return any(each.assets.settings for each in self._series)

    def outweigh(self, media: list[str]) -> bool:
        """Whether the tables are the data, where none of them names a file.

        A picture or two may lie beside a corpus. A table that cannot be read may name them all.
        """
        rows = sum(len(each.sample) for each in self._series)
        if rows:
            return rows > 10 * len(media) or any(map(is_metadata, self.paths))
        return any(is_metadata(p) or suffix_of(p) != ".json" or not media for p in self._errors)

    def of_the_best(self) -> Guesses:
        """The settings for the likeliest table, and for those like it."""
        broken = [path for path in self._errors if is_metadata(path) or not self._series]
        if broken and not any(is_metadata(each.paths[0]) for each in self._series):
            return Guesses({"manifest": broken[0]})  # the scan says what is wrong with it
        best = max(self._series, key=_likelihood)
        alike = [each for each in self._series if each.is_like(best)]
        chosen = {path for each in alike for path in each.paths}
        ending = manifest_suffix(best.paths[0])
        if len(chosen) > _SAMPLED_SERIES // 2:  # then those that were not sampled are alike too
            more = [path for path in self._unsampled if manifest_suffix(path) == ending]
            alike.append(_Series(more, [], best.assets))
            chosen.update(more)
        paths = [path for path in self.paths if path in chosen]
        guesses = manifest_patterns(paths, self._everything, self._given)
        are_joined = not self._given.subsets and SUBSET_SLOT not in str(guesses.settings)
        if are_joined and len(names := self._subsets_in_card()) > 1:
            text = (
                f"README.md lists the subsets {', '.join(names[:10])}, and this makes one of "
                "their files. To keep them apart, list them under `subsets`."
            )
            guesses.doubts.append(question("rivals", text))
        for path, error in self._errors.items():
            guesses.leave_out([path], f"It cannot be read: {error}")
        advice = (
            f"The rows come from {best.paths[0]}. To read another table, name it with `manifest`, "
            "and to publish several, list them under `subsets`."
        )
        read = [*chosen, *self._errors, *self._empty, *self._named_by(alike)]
        given = self._given
        # Files that a column names have a question of their own, which a release can settle.
        if any(doubt.kind == "left_out" for doubt in best.assets.doubts):
            given = given._replace(names_files=True)
        account_for(given, guesses, self._everything, read, advice)
        return self._described(guesses, best, paths)

    def _named_by(self, tables: list[_Series]) -> list[str]:
        """The media of each folder in which the tables name a file, and the archives on the way.

        A table may leave out some of a folder's files, as when it has been filtered.
        """
        folders: set[str] = set()
        for series in [each for each in tables if each.assets.settings]:
            for path in series.paths:
                try:
                    for rows in self._read(path):
                        folders |= series.assets.folders(self._finder, path, rows)
                except DataError:  # the scan says what is wrong further down the file
                    return self._everything
        named, media = set(map(folded, folders)), filter(media_kind, self._everything)
        files = [path for path in media if folded(posixpath.dirname(path)) in named]
        return files + [archive for folder in folders for archive in names_an_archive(folder)]

    def _subsets_in_card(self) -> list[str]:
        """If root is a published dataset, or a copy of one."""
        try:
            return list(Card(read_readme(self._finder) or "").entries("configs"))
        except TargetError:
            return []

    def of_all(self, guesses: Guesses | None = None) -> Guesses:
        """The settings for tables that have been chosen already. The scan reports a bad one."""
        guesses = guesses or Guesses()
        if not self._series or self._errors:
            return guesses
        return self._described(guesses, max(self._series, key=_likelihood), self.paths)

    def _described(self, guesses: Guesses, best: _Series, paths: list[str]) -> Guesses:
        settings, files = guesses.settings, best.assets.fields
        if best.assets.base:
            settings["base"] = best.assets.base
        columns = [name for name in best.columns if (name,) not in files]
        splits = [name for name in columns if name.lower() in _SPLIT_COLUMNS]
        keys = [name for name in columns if _KEY_NAME.fullmatch(name) and self._given.needs_key]
        manifest = settings.get("manifest")
        is_split = isinstance(manifest, dict) or any(splits_in_names(paths).values())
        try:
            splits, keys = self._borne_out([] if is_split else splits, keys, manifest, paths)
            folder = None if splits or is_split else self._split_folder_column(best, paths)
        except DataError:  # the scan says what is wrong further down the file
            splits, keys, folder = [], [], None
        if splits:
            settings["split"] = {"column": splits[0]}
        elif folder:
            settings["split"] = {"folder": folder}
        if keys:
            settings["key"] = min(keys, key=lambda name: name.lower() == "name")
        if best.assets.settings:
            settings["assets"] = best.assets.settings
        elif is_metadata(best.paths[0]) and (named := _unguessed_file_names(best)):
            settings["columns"] = {
                n: "list[string]" if n.endswith("s") else "string" for n in named
            }
        guesses.doubts += best.assets.doubts
        return guesses

    def _borne_out(
        self, splits: list[str], keys: list[str], manifest: Any, paths: list[str]
    ) -> tuple[list[str], list[str]]:
        """The split and key columns that every row bears out, so that none fails late."""
        seen: dict[tuple[str, str], set[int]] = {}
        for path in paths:
            group = group_of(path, manifest)  # a key need only be unique in its split
            if group is None or not (splits or keys):
                continue
            for rows in self._read(path):
                splits = [
                    name for name in splits if all(map(_names_a_split, column_of(rows, name)))
                ]
                for name in list(keys):
                    texts = list(map(key_text, column_of(rows, name)))
                    known = seen.setdefault((str(group), name), set())
                    expected = len(known) + len(texts)
                    known.update(map(hash, texts))
                    if len(known) < expected or "" in texts:
                        keys.remove(name)
                if not (splits or keys):
                    return [], []
        return splits, keys

    def _split_folder_column(self, best: _Series, paths: list[str]) -> str | None:
        """The first column of paths, if its files lie in the folders of several splits."""
        fields: list[FieldPath] = [field for field in best.assets.fields if len(field) == 1]
        if not fields or len(paths) > 1:
            return None
        base = (best.assets.base or posixpath.dirname(paths[0])).strip(".")
        folders = SplitFolders(self._everything, "", Subset())
        texts = (t for rows in self._read(paths[0]) for t in column_of(rows, str(fields[0][0])))
        named = (posixpath.join(base, t.replace("\\", "/")) for t in texts if isinstance(t, str))
        splits = {folders.named_split(posixpath.normpath(path)) for path in named}
        return str(fields[0][0]) if len(splits - {None}) > 1 else None


def _likelihood(series: _Series) -> tuple[int, ...]:
    first, rows = series.paths[0], len(series.sample) * len(series.paths)
    return bool(series.assets.settings), is_metadata(first), bool(split_mentioned(first)), rows


def _unguessed_file_names(series: _Series) -> list[str]:
    """The columns that a metadata file's convention would embed, though they name no media."""
    names = [name for name in series.columns if re.fullmatch(r"(.+_)?file_names?", name)]
    words = {name: re.split(r"[\"']", repr(column_of(series.sample, name))) for name in names}
    return [name for name in names if not any(map(media_kind, words[name]))]


def _names_a_split(value: Any) -> bool:
    return is_split_name(str(value or ""))
