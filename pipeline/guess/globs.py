"""From a list of files to a `manifest` that will also match the next file of their series."""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from ..config.model import SUBSET_SLOT, is_subset_name
from ..readers.manifest import manifest_suffix
from ..scan.discovery import grouped, is_metadata
from ..scan.patterns import fits_pattern, names_in_path
from ..storage.split_names import split_mentioned, split_named, splits_in_names
from .guesses import Given, Guesses

_CALENDAR = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|"
    "nov(ember)?|dec(ember)?|mon(day)?|tue(s|sday)?|wed(nesday)?|thu(rs|rsday)?|fri(day)?|"
    "sat(urday)?|sun(day)?"
)
_HASH = r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(?=[a-f]*\d)[\da-f]{8,}"
# The numbers of `v2` and of `copy (2)` count versions, which are not parts of one whole.
_NUMBER = r"(?<![\d(])(?<!(?<![a-z])v)\d+"
_COUNTER = re.compile(rf"(?<![a-z\d])({_HASH})(?![a-z\d])|{_NUMBER}", re.IGNORECASE)
_DAY_OR_MONTH = re.compile(rf"(?<![a-z])({_CALENDAR})(?![a-z])", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_](0\d|1[012])(?!\d)|[01]\d[0-3]\d)")
_PADDED_NUMBER = re.compile(r"(?<!\d)0\d")
_ENDING = re.compile(r"(\.[A-Za-z][A-Za-z\d]*)*$")
# A script, as in `eng_Latn`, is part of the language's name.
_WORDS = re.compile(r"([./ ]|[-_](?!(?:Latn|Cyrl|Arab|Deva|Han[st])(?![a-z])))")
_FOLDERS = re.compile("(/)")
_USUAL_ORDER = {"train": 0, "validation": 1}
_ABOUT_SUBSETS = (
    "The files' names differ by a word, so each word names a subset. To have one subset, write * "
    f"in place of {SUBSET_SLOT} in `manifest`."
)


def manifest_patterns(chosen: list[str], everything: list[str], given: Given) -> Guesses:
    """The `manifest` for the `chosen` files. Its patterns match no other file in `everything`."""
    guesses, by_split = Guesses(), _by_split(chosen)
    if "" in by_split and len(by_split) > 1:  # such as all.csv beside train.csv and test.csv
        advice = "The other files' names give their splits. Add these to `manifest` under theirs."
        guesses.leave_out(by_split.pop(""), advice)
    series = {split: _series(paths, everything) for split, paths in by_split.items()}
    globs = {split: [p for patterns in each for p in patterns] for split, each in series.items()}
    rivals = {split: by_split[split] for split, each in series.items() if len(each) > 1}
    slotted, names = _with_slots(globs) if rivals else ({}, set())
    if slotted and all(_matches(slotted[s], everything) == set(by_split[s]) for s in slotted):
        # The folder of each class may have a metadata file, and they are one dataset.
        is_one = given.joins(names) or all(map(is_metadata, chosen))
        slot = "*" if is_one else SUBSET_SLOT
        globs = {split: [each.replace(SUBSET_SLOT, slot)] for split, each in slotted.items()}
        if not is_one and not given.subsets:
            guesses.remark(_ABOUT_SUBSETS)
    else:
        for paths in rivals.values():
            folders = set(map(posixpath.dirname, paths))
            if len(folders) < len(paths) or not all(map(is_metadata, paths)):
                guesses.ask_about_rivals(paths)
    manifest: dict[str, Any] = {s: each[0] if len(each) == 1 else each for s, each in globs.items()}
    guesses.settings["manifest"] = manifest.get("", manifest)
    return guesses


def series_of(path: str) -> str:
    """What the files of one series have in common."""
    return _COUNTER.sub("*", path)


def _by_split(paths: list[str]) -> dict[str, list[str]]:
    splits = splits_in_names(paths)
    found = grouped(splits, lambda path: splits[path] or "")
    return dict(sorted(found.items(), key=lambda each: _USUAL_ORDER.get(each[0], 2)))


def _series(paths: list[str], everything: list[str]) -> list[list[str]]:
    """For each series a glob, or its files by name if the glob would match others too."""
    are_of_the_calendar = all(map(_DAY_OR_MONTH.search, paths))
    series = grouped(
        paths, lambda p: "/".join(_starred(part, are_of_the_calendar) for part in p.split("/"))
    )
    patterns: list[list[str]] = []
    for starred, members in series.items():
        names = list(zip(*(path.split("/") for path in members), strict=True))
        pattern = "/".join(
            star if _varies(each, is_file=at == len(names)) else glob.escape(each[0])
            for at, (star, each) in enumerate(zip(starred.split("/"), names, strict=True), 1)
        )
        if "=*/" in pattern:  # the next partition's files may have any names
            pattern = f"{posixpath.dirname(pattern)}/*{posixpath.splitext(members[0])[1]}"
        is_exact = "*" in pattern and _matches(pattern, everything) <= set(paths)
        if not is_exact:
            patterns.append(members)
        elif [pattern] not in patterns:
            patterns.append([pattern])
    return patterns


def _varies(names: tuple[str, ...], is_file: bool) -> bool:
    """Whether this part of the paths changes from one file of the series to the next."""
    is_numbered = _DATE.search(names[0]) or (is_file and _PADDED_NUMBER.search(names[0]))
    return len(set(names)) > 1 or bool(is_numbered) or "=" in names[0]


def _starred(name: str, is_of_the_calendar: bool) -> str:
    column, equals, value = name.partition("=")
    if equals and not split_mentioned(value) and not manifest_suffix(value):
        return f"{glob.escape(column)}=*"  # a hive partition, whose value becomes a column
    stem = _ENDING.sub("", name)
    starred = _COUNTER.sub("\0", _DAY_OR_MONTH.sub("0", stem) if is_of_the_calendar else stem)
    starred = re.sub(r"\0(([-_.: ]|T|-of-|-c)*\0)*", "*", glob.escape(starred))
    return starred + glob.escape(name[len(stem) :])


def _with_a_slot(patterns: list[str]) -> tuple[str, list[str]] | None:
    """The one pattern that stands for all of these, with the names that they differ by.

    A name is that of a whole folder if it can be, and else the words that differ.
    """
    for pieces in (_FOLDERS, _WORDS):
        words = [pieces.split(pattern) for pattern in patterns]
        before, after = _shared(words), _shared(each[::-1] for each in words)
        names = ["".join(each[before : len(each) - after]) for each in words]
        if pieces is _FOLDERS and (not after or any(map(split_mentioned, names))):
            continue
        are_distinct = len(set(map(str.casefold, names))) == len(names)
        if are_distinct and all(is_subset_name(n) and not split_named(n) for n in names):
            first = words[0]
            return "".join([*first[:before], SUBSET_SLOT, *first[len(first) - after :]]), names
    return None


def _shared(sequences: Iterable[list[str]]) -> int:
    return len(list(takewhile(lambda each: len(set(each)) == 1, zip(*sequences, strict=False))))


def _with_slots(globs: dict[str, list[str]]) -> tuple[dict[str, str], set[str]]:
    """A pattern with {subset} for each split, even one that only one subset has, and the names.

    Both are empty if some split has no such pattern.
    """
    named = {}
    for split, each in globs.items():
        if len(each) > 1:
            if not (found := _with_a_slot(each)):
                return {}, set()
            named[split] = found
    names = {name for _, each in named.values() for name in each}
    patterns = {}
    for split, (first, *_) in globs.items():
        slotted = (
            re.sub(rf"(?<![^\W_]){re.escape(n)}(?![^\W_])", SUBSET_SLOT, first) for n in names
        )
        candidates = [named[split][0]] if split in named else [p for p in slotted if p != first]
        if len(candidates) != 1:
            return {}, set()
        patterns[split] = candidates[0]
    return patterns, names


def _matches(pattern: str, paths: list[str]) -> set[str]:
    return {path for path in paths if fits_pattern(path, pattern)}


def group_of(path: str, manifest: Any) -> tuple[str, str] | None:
    """The split and the subset that a `manifest` setting puts a file in, if any."""
    if manifest is None:
        return "", ""
    for split, each in (manifest if isinstance(manifest, dict) else {"": manifest}).items():
        for pattern in [each] if isinstance(each, str) else each:
            if path == pattern or fits_pattern(path, pattern):
                return split, names_in_path(path, pattern).get("subset", "")
    return None
