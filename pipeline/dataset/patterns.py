"""A card's glob patterns: which files they match, and the fewest that match given files."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, takewhile

from ..storage.globs import compile_glob, is_glob
from .card import unreadable_card

_NOT_DATA = (
    "README.md",
    "config.json",
    "dataset_dict.json",
    "dataset_info.json",
    "dataset_infos.json",
    "dummy_data.zip",
)
_ENDING = ".parquet"
_CONTENT_ID = "?" * 24


def is_visible(path: str) -> bool:
    """Whether `datasets` lets a pattern match it."""
    *folders, name = path.split("/")
    hidden = name.startswith(".") or any(folder.startswith((".", "__")) for folder in folders)
    return not hidden and name not in _NOT_DATA


class Listing:
    """Paths in order, so that a pattern is tried only on those that start as it does."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = sorted(set(paths))

    def starting_with(self, prefix: str) -> list[str]:
        start = bisect_left(self.paths, prefix)
        return self.paths[start : bisect_left(self.paths, prefix + "\U0010ffff", start)]

    def matching(self, patterns: Iterable[str], folder: str | None = None) -> list[str]:
        """The files that `datasets` would load, in order. A plain name counts even if absent."""
        paths: list[str] = []
        for pattern in patterns:
            pattern = posixpath.normpath(posixpath.join(folder or "", str(pattern)))
            if not is_glob(pattern):
                paths.append(pattern)
                continue
            prefix, matches = _compiled(pattern)
            found = filter(matches, self.starting_with(prefix))
            paths += filter(is_visible, found) if is_visible(pattern) else found
        return paths


def _compiled(pattern: str) -> tuple[str, Callable[[str], object]]:
    """The text before the first wildcard, and a test of the paths that start with it."""
    prefix = re.split(r"[*?\[]", pattern, maxsplit=1)[0]
    if pattern == f"{prefix}*{_ENDING}":  # the usual pattern, which needs no compiling
        at = len(prefix)
        return prefix, lambda path: path.endswith(_ENDING, at) and "/" not in path[at:]
    if any("**" in step and step != "**" for step in pattern.split("/")):
        raise unreadable_card(f"{pattern!r}: '**' can only be an entire path component")
    return prefix, compile_glob(pattern).match


def literal(text: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", text)


def patterns_for(split: str, paths: list[str], listing: Listing) -> list[str]:
    """Patterns that match just these paths of the listing, in this order: one, if one will do."""
    for patterns in _candidates(split, paths, listing):
        if listing.matching(patterns) == paths:
            return patterns
    return [literal(path) for path in paths]


def _candidates(split: str, paths: list[str], listing: Listing) -> Iterator[list[str]]:
    if not paths:
        return
    folder, name = posixpath.split(paths[0])
    parent, inner = posixpath.split(folder)
    if inner.startswith(f"{split}-"):
        yield [posixpath.join(literal(parent), f"{split}-*", f"*{_ENDING}")]
    if name.startswith(f"{split}-"):
        yield [posixpath.join(literal(folder), f"{split}-*{_ENDING}")]
        yield [posixpath.join(literal(folder), f"{split}-*-{_CONTENT_ID}{_ENDING}")]
    yield [
        pattern
        for _, group in groupby(paths, posixpath.dirname)
        for pattern in _by_prefix(list(group), listing)
    ]


def _by_prefix(paths: list[str], listing: Listing) -> Iterator[str]:
    """Patterns for paths of one folder, each taking as many as share a start that no other has."""
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*paths, strict=False))
    prefix = "".join(letters[0] for letters in shared)
    if len(paths) == 1 or prefix in paths:
        yield from map(literal, paths)
    elif listing.starting_with(prefix) == paths:
        yield f"{literal(prefix)}*"
    else:
        groups = [list(group) for _, group in groupby(paths, lambda path: path[len(prefix)])]

        def is_alone(group: list[str]) -> bool:
            start = group[0][: len(prefix) + 1]
            return start[-1].isalnum() and listing.starting_with(start) == group

        for alone, run in groupby(groups, is_alone):
            if alone:
                yield f"{literal(prefix)}[{''.join(group[0][len(prefix)] for group in run)}]*"
            else:
                yield from (pattern for group in run for pattern in _by_prefix(group, listing))
