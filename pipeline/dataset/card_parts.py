"""The generated text of a card. Its figures come from the metadata and the indexes, not shards."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..model.phrases import count, format_size, printable
from ..schema.features import card_label
from .card import subset_of
from .index import Index, class_counts
from .markdown import code_span, plain_text, table

# The Hub refuses a large card, and nobody reads one.
_TABLE_ROWS = 100
_TABLES = 10
_CLASSES = 30
_CHARACTERS = 200
# The first `datasets` to know each feature. One that a reader lacks breaks every subset.
_ARRIVALS = {
    "video": (3, 1),
    "pdf": (3, 5),
    "nifti": (4, 4),
    "json": (4, 7),
    "mesh": (5, 0),
    "bio_sequence": (5, 1),
    "bio_structure": (5, 1),
}


class Need(NamedTuple):
    version: tuple[int, int] = (2, 21)  # the oldest that was tried
    feature: str = ""

    def __str__(self) -> str:
        return "{}.{}".format(*self.version)


def needed_by(infos: dict[str, dict[str, Any]]) -> Need:
    """The oldest `datasets` that can read a card with these `dataset_info` entries."""
    features = {name for info in infos.values() for name in _feature_names(info.get("features"))}
    return max(
        (Need(_ARRIVALS[name], name) for name in features & _ARRIVALS.keys()), default=Need()
    )


def _feature_names(entry: Any) -> Iterator[str]:
    if isinstance(entry, str):
        yield entry
    elif isinstance(entry, list):
        for each in entry:
            yield from _feature_names(each)
    elif isinstance(entry, dict):
        for key, inner in entry.items():
            is_nested = key in ("dtype", "struct", "list", "large_list", "sequence")
            yield from _feature_names(inner if is_nested else key)


class Described:
    """A dataset as it will be after a release."""

    def __init__(
        self, data: dict[str, Any], index_of: Callable[[str], Index | None], repo: str | None
    ) -> None:
        self.index_of, self.repo, self.pretty_name = index_of, repo, data.get("pretty_name")
        self.configs, self.infos = (
            {subset_of(entry): entry for entry in data.get(key) or ()}
            for key in ("configs", "dataset_info")
        )

    @property
    def first_subset(self) -> str:
        defaults = [name for name, entry in self.configs.items() if entry.get("default")]
        return next(iter(defaults or self.configs), "default")


def load_call(source: str, subset: str, revision: str | None = None) -> str:
    """The call of `load_dataset` for a reader to paste."""
    arguments = [_quoted(source)] if subset == "default" else [_quoted(source), _quoted(subset)]
    arguments += [f"revision={_quoted(revision)}"] if revision else []
    return f"load_dataset({', '.join(arguments)})"


def _quoted(text: str) -> str:
    return printable(json.dumps(text, ensure_ascii=False))  # JSON's string syntax is Python's too


def _name(value: object) -> str:
    text = str(value)
    return code_span(f"{text[:_CHARACTERS]}…" if len(text) > _CHARACTERS else text)


def _table(header: list[str], rows: list[list[str]], figures: int = 0) -> list[str]:
    more = [f"… and {len(rows) - _TABLE_ROWS:,} more.", ""] if len(rows) > _TABLE_ROWS else []
    return table(header, rows[:_TABLE_ROWS], figures) + more


def _loading(dataset: Described) -> Iterator[str]:
    place, subset = dataset.repo or "path/to/this/folder", dataset.first_subset
    yield from ("```python", "from datasets import load_dataset", "")
    yield from (f"dataset = {load_call(place, subset)}", "```", "")
    yield from (f"This needs `datasets` {needed_by(dataset.infos)} or later.", "")
    if not (found := _first_pattern(dataset.configs.get(subset, {}))):
        return
    split, pattern = found
    path = _quoted(f"hf://datasets/{place}/{pattern}" if dataset.repo else f"{place}/{pattern}")
    yield from (f"The {_name(split)} split in pandas:", "", "```python")
    yield from ("import fsspec", "import pandas as pd", "", f"files = fsspec.open_files({path})")
    yield "frame = pd.concat((pd.read_parquet(file.open()) for file in files), ignore_index=True)"
    yield from ("```", "", "And in DuckDB:", "", "```python", "import duckdb")
    if dataset.repo:  # DuckDB's own client for the Hub would not know of the reader's login
        yield from ("import pyarrow.dataset as ds", "from huggingface_hub import HfFileSystem", "")
        yield from ("hub = HfFileSystem()", f"files = sorted(hub.glob({path}))")
        yield from ("rows = duckdb.from_arrow(ds.dataset(files, filesystem=hub))", "```", "")
    else:
        yield from ("", f"rows = duckdb.read_parquet({path})", "```", "")


def _first_pattern(config: dict[str, Any]) -> tuple[str, str] | None:
    """A split whose files are Parquet, and which one pattern names. `train` is preferred."""
    listed = config.get("data_files")
    splits = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    splits.sort(key=lambda each: each.get("split") != "train")
    for each in [] if config.get("data_dir") else splits:
        path = each.get("path")
        path = path[0] if isinstance(path, list) and len(path) == 1 else path
        if isinstance(path, str) and path.endswith(".parquet"):
            return str(each.get("split")), path
    return None


def _splits(dataset: Described) -> Iterator[str]:
    rows: list[list[str]] = []
    for name, info in dataset.infos.items():
        index = dataset.index_of(name) if len(rows) < _TABLE_ROWS else None
        for split in info.get("splits") or ():
            indexed = index and index.splits.get(split.get("name"))
            stored = sum(shard.size for shard in indexed.shards) if indexed else None
            figures = [_figure(split.get("num_examples"), "{:,}".format)]
            figures += [_figure(size, format_size) for size in (stored, split.get("num_bytes"))]
            rows.append([_name(name), _name(split.get("name")), *figures])
    yield from _table(["Subset", "Split", "Rows", "Download", "Loaded"], rows, figures=3)


def _figure(value: Any, spell: Callable[[Any], str]) -> str:
    return spell(value) if isinstance(value, int | float) else ""


def _columns(dataset: Described) -> Iterator[str]:
    users: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, info in dataset.infos.items():
        columns = tuple((each.get("name"), card_label(each)) for each in info.get("features") or ())
        users.setdefault(columns, []).append(name)
    for columns, names in list(users.items())[:_TABLES]:
        more = f" and {len(names) - _TABLES:,} more" if len(names) > _TABLES else ""
        if len(users) > 1:
            yield from (f"In {', '.join(map(_name, names[:_TABLES]))}{more}:", "")
        yield from _table(["Column", "Type"], [[*map(_name, column)] for column in columns])
    if len(users) > _TABLES:
        yield from ("The columns of the other subsets are in this card's metadata.", "")


def _classes(dataset: Described) -> Iterator[str]:
    labelled = [
        name for name, info in dataset.infos.items() if "class_label" in str(info.get("features"))
    ]
    fields = (
        (name, field, splits)
        for name in labelled
        for field, splits in class_counts(dataset.index_of(name)).items()
    )
    for name, field, by_split in islice(fields, _TABLES):
        order = [split.get("name") for split in dataset.infos[name].get("splits") or ()]
        splits = [split for split in order or by_split if split in by_split][:_TABLES]
        totals = Counter[str]()
        for counts in by_split.values():
            totals.update(counts)
        names = list(totals)
        if len(names) > _CLASSES:
            names = [each for each, _ in totals.most_common(_CLASSES)]
        rows = [[_name(n), *(f"{by_split[split][n]:,}" for split in splits)] for n in names]
        if len(dataset.infos) > 1:
            yield from (f"In {_name(name)}:", "")
        yield from table([_name(field), *map(_name, splits)], rows, figures=len(splits))
        if len(totals) > _CLASSES:
            yield from (f"These are the commonest of {len(totals):,} classes.", "")


def _credits(dataset: Described) -> Iterator[str]:
    indexes = filter(None, map(dataset.index_of, islice(dataset.infos, _TABLES)))
    credits = dict.fromkeys(each for index in indexes for each in index.remembered.credits)
    if credits:
        yield from _table(["Key", "Value"], [[_name(k), _name(v)] for k, v in credits])


PARTS = {
    "loading": _loading,
    "splits": _splits,
    "classes": _classes,
    "columns": _columns,
    "credits": _credits,
}


def whole_section(dataset: Described, has_title: bool) -> Iterator[str]:
    if has_title:
        title = dataset.pretty_name or (dataset.repo or "Dataset").rpartition("/")[2]
        yield from (f"# {plain_text(title)}", "")
    splits = [split for info in dataset.infos.values() for split in info.get("splits") or ()]
    if all(info.get("splits") for info in dataset.infos.values()):
        rows = sum(n for split in splits if isinstance(n := split.get("num_examples"), int))
        subsets = f" of {len(dataset.infos):,} subsets" if len(dataset.infos) > 1 else ""
        yield from (f"{count(rows, 'row')} in {count(len(splits), 'split')}{subsets}.", "")
    for name, part in PARTS.items():
        if lines := list(part(dataset)):
            yield from (f"## {name.title()}", "", *lines)
