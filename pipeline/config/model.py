"""The keys of a config, and the config that they make, checked and with its defaults filled in.

A key whose value needs no more than a type check is read into the field of the same name in
`Subset` or `Config`, which gives its type and its default.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta, Struct

from ..model.assets import Asset
from ..model.fields import FieldPath
from ..model.naming import DATA_FOLDER
from ..model.schema import Type
from .expect import Expect

Location = str | os.PathLike[str]
Gate = Literal["auto", "manual"]
OnError = Literal["fail", "skip", "empty"]
Mode = Literal["replace", "append", "upsert", "delete"]
Shares = tuple[tuple[str, float], ...]
"""Each split with its fraction of the rows. The fractions add up to 1."""
Format = Literal[
    "coco",
    "yolo",
    "voc",
    "masks",
    "common_voice",
    "librispeech",
    "webdataset",
    "documents",
    "lines",
]

# In a `manifest`, these stand for names that are taken from the path.
SUBSET_SLOT, SPLIT_SLOT = "{subset}", "{split}"

GIVEN_FUNCTION = "<function>"
"""The name of a transform that the caller gave as a Python function."""

_SPLIT_NAME = re.compile(r"\w+(\.\w+)*")
# Narrower than what `datasets` takes: the name is also a folder, and part of a glob pattern.
_SUBSET_NAME = re.compile(r"(?!__)\w([\w .+=@,-]*[\w+])?")


def is_split_name(name: str) -> bool:
    return bool(_SPLIT_NAME.fullmatch(name)) and name.lower() != "all" and len(name.encode()) <= 100


def is_subset_name(name: str) -> bool:
    return bool(_SUBSET_NAME.fullmatch(name)) and name != DATA_FOLDER and len(name.encode()) <= 100


class SubsetKeys(TypedDict, total=False):
    """The keys of a subset. At the top of a config, they are every subset's defaults."""

    manifest: Location | Sequence[Location] | dict[str, Any] | None
    format: Format | None
    source: str | None
    transform: str | Callable[..., Any] | None
    batch_size: int | None
    pure: bool | None
    processes: bool | None
    split: str | dict[str, Any] | None
    key: str | Sequence[str] | None
    unique_key: bool | None
    keep: str | Sequence[str] | None
    drop: str | Sequence[str] | None
    columns: dict[str, Any] | None
    assets: dict[str, Any] | None
    base: str | None
    csv: dict[str, Any] | None
    json: dict[str, Any] | None
    shard_size: str | int | None
    keep_shards: bool | None
    check: Literal["quick", "full"] | None
    on_error: OnError | None
    mode: Mode | None
    expect: dict[str, Any] | None


class ConfigKeys(SubsetKeys, total=False):
    """Every key of a config, with the values that it takes as a keyword that overrides the file."""

    repo: str | None
    out: Location | None
    private: bool | None
    gated: Gate | None
    root: Location | None
    allow_roots: Location | Sequence[Location] | None
    allow_hosts: str | Sequence[str] | None
    zip_encoding: str | None
    accept: str | Sequence[str] | None
    card: dict[str, Any] | None
    files: Location | Sequence[Location] | None
    name: str | dict[str, str] | None
    subsets: dict[str, Any] | None
    default_subset: str | None


SUBSET_KEYS = tuple(SubsetKeys.__annotations__)
CONFIG_KEYS = tuple(ConfigKeys.__annotations__)


class CsvSettings(Struct, frozen=True):
    delimiter: Annotated[str, Meta(min_length=1, max_length=1)] | None = None
    encoding: str | None = None
    header: bool | Annotated[int, Meta(ge=1)] | None = None
    names: tuple[str, ...] = ()
    quoting: bool | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    nulls: tuple[str, ...] = ()  # cells that stand for a missing value
    skip: tuple[Literal["hidden", "units", "total"], ...] = ()

    @property
    def decimal_mark(self) -> str:
        return self.decimal or "."


class JsonSettings(Struct, frozen=True):
    rows: str | None = None
    lines: bool | None = None  # whether there is a row on each line, whatever the ending says


class Subset(Struct, frozen=True):
    name: str = "default"
    name_is_implied: bool = False  # nothing gave the name, so a patch may take the published one
    name_column: str | None = None  # the subset has the rows whose value there is its name
    manifests: dict[str, tuple[str, ...]] = {}  # paths and globs, by split
    format: Format | None = None
    source: str | None = None
    in_memory: bool = False  # the caller gives the rows
    origin: str | None = None  # the subset of a published dataset that gives the rows
    origin_links: tuple[str, ...] = ()  # the fields whose files are linked there
    transform: str | None = None  # as `hooks.py:to_row`, or GIVEN_FUNCTION
    batch_size: Annotated[int, Meta(ge=1)] | None = None
    pure: bool = False  # the transform depends on its row and `ctx` alone
    processes: bool = False
    split: str = "train"
    split_is_named: bool = False  # if not, `split` is only the default
    listed_splits: tuple[str, ...] = ()  # by `manifest`, with those that --split leaves out
    split_column: str | None = None
    split_folder: str | None = None  # a column of paths, whose folders name the splits
    shares: Shares = ()
    shares_by: tuple[str, ...] = ()  # the columns whose hash picks a share; if none, the key
    shared_by: tuple[str, ...] = ()  # with neither, those that the dataset remembers having used
    key: tuple[str, ...] = ()
    key_is_guessed: bool = False  # by `init`'s rules, so a published key takes its place
    unique_key: bool = True
    keep: tuple[str, ...] | None = None
    drop: tuple[FieldPath, ...] = ()
    columns: tuple[tuple[FieldPath, Type], ...] = ()
    published_columns: tuple[str, ...] = ()  # in a patch, whose header may spell them otherwise
    assets: tuple[Asset, ...] = ()
    base: str | None = None
    listed_files: tuple[str, ...] = ()  # the config's `files`, whose media gets no row
    csv: CsvSettings = CsvSettings()
    json: JsonSettings = JsonSettings()
    shard_size: int = 256_000_000
    keep_shards: bool = False  # those that are published, while no row differs
    check: Literal["quick", "full"] = "quick"
    on_error: OnError = "fail"
    adds_columns: bool = False  # whether a patch may bring columns that nothing declares
    mode: Mode | Literal["edit"] = "replace"
    returns_changes: bool = False  # of each row, keep only the cells that the transform changes
    expect: Expect = Expect()
    stated: dict[str, Any] = {}  # the settings that a dataset remembers, as they were written
    recalled: tuple[str, ...] = ()  # the keys that the dataset has filled in
    recalled_assets: tuple[Asset, ...] = ()  # the rows need not have these fields
    recalled_columns: tuple[tuple[FieldPath, Type], ...] = ()
    accept: tuple[str, ...] = ()  # the config's, for the stages that look for questions

    @property
    def is_patch(self) -> bool:
        return self.mode != "replace"

    @property
    def derives_splits(self) -> bool:
        """Whether the data names the splits, rather than the config."""
        if self.origin:
            return not self.names_one_split
        columns = self.name_column, self.split_column, self.split_folder
        is_in_data = any(columns) or self.shares or self.has_slot(SPLIT_SLOT)
        is_in_layout = self.format and not self.split_is_named
        return bool(is_in_data or is_in_layout) or not (
            self.manifests or self.source or self.in_memory
        )

    @property
    def has_split_rule(self) -> bool:
        """Whether a column, a folder or a hash chooses each row's split."""
        return bool(self.split_column or self.split_folder or self.shares)

    @property
    def names_one_split(self) -> bool:
        return self.split_is_named and not self.has_split_rule

    def chosen_splits(self, splits: Collection[str]) -> dict[str, str]:
        """The origin's splits to read, by their new names. `split` picks one, or names the only."""
        if not self.names_one_split:
            return {split: split for split in splits}
        return {self.split: self.split if self.split in splits else next(iter(splits))}

    def has_slot(self, slot: str) -> bool:
        return any(slot in pattern for each in self.manifests.values() for pattern in each)


class Config(Struct, frozen=True):
    path: Path  # of the file, or where one would be. Hooks lie beside it
    root: str
    root_is_named: bool
    allow_roots: tuple[str, ...]
    repo: str | None
    out: Path | None
    accept: frozenset[str]  # the names of the questions that are answered with "I meant that"
    card: dict[str, Any]
    card_body: str | None
    files: tuple[str, ...] | None  # paths and globs. None leaves the published ones as they are
    subsets: dict[str, Subset]
    # If the data names the subsets, this has their settings, and `subsets` is empty.
    each_subset: Subset | None
    default_subset: str | None
    allow_hosts: tuple[str, ...] = ()
    zip_encoding: str | None = None  # of the names in a zip that does not say
    private: bool | None = None  # if it is not stated, a new repo is private
    gated: Gate | None = None
