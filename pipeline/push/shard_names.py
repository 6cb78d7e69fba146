"""Naming a split's shards, so that names sort in row order and survive an insert.

A shard that stays keeps its name, and a new one gets a position between its neighbours.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from ..dataset.published import Published
from ..model import limits, naming
from ..model.naming import POSITIONS, UNIT

# While a large release lands, its card needs a few patterns for each place where old and new
# shards alternate. With more places than this, the whole split moves to unused positions.
_MOST_PLACES = 1000
_KEPT_PER_PLACE = 4
# More than this between two neighbours could overfill one subfolder.
_MOST_INSERTED = 1000


class _Old(NamedTuple):
    path: str
    content: str | None
    position: int


class _Gap(NamedTuple):
    """The shards between two that stay: those that leave, and how many arrive."""

    low: int
    high: int
    leaving: list[int]
    arriving: int


def split_folder(published: Published, subset: str, split: str) -> str:
    """The folder that the split, or else its subset, is in already. Readers' own globs name it."""
    splits = published.splits(subset)
    for name in [split, *splits]:
        folders = {_folder_of(path, name) for path in splits.get(name, ())}
        if len(folders) == 1 and (folder := folders.pop()):
            beside = published.listing.starting_with(f"{folder}/{split}-")
            theirs = set(beside).difference(splits.get(split, ()))
            # Another subset's shards are in the way, but what a killed run left is not.
            if all(naming.parse_shard_path(p) and not published.is_loaded(p) for p in theirs):
                return folder
    return subset


def _folder_of(path: str, split: str) -> str | None:
    if ours := naming.parse_shard_path(path):
        return ours.folder
    folder, name = posixpath.split(path)
    is_usual = name.startswith(f"{split}-") or folder == naming.DATA_FOLDER
    return folder if is_usual and name.endswith(".parquet") else None


def name_shards(
    folder: str,
    split: str,
    before: list[str],
    contents: list[str],
    spread: bool = False,
    foreign: Mapping[str, str] = {},
) -> list[str]:
    """The path of each shard in `contents`, a list of content ids. `before` has the present paths.

    `foreign` gives the content ids of another tool's shards that stay, by path. Such a shard is
    renamed only if its name has no position that ours could sort around.
    """
    old = list(_positioned(folder, split, before, spread, foreign))
    kept = _kept([each.content for each in old], contents)
    gaps = list(_gaps(old, kept, len(contents)))
    filled = [_fill(gap) for gap in gaps]
    if None in filled or (not foreign and _is_too_scattered(gaps, len(kept))):
        kept, filled = {}, [_unused_positions(old, len(contents))]
    positions = iter([position for each in filled for position in each or ()])
    return [
        old[kept[at]].path
        if at in kept
        else naming.shard_path(folder, split, next(positions), content, spread)
        for at, content in enumerate(contents)
    ]


def _positioned(
    folder: str, split: str, paths: list[str], spread: bool, foreign: Mapping[str, str]
) -> Iterator[_Old]:
    """The shards whose names could stay, in rising order."""
    last = POSITIONS.start - 1
    for path in paths:
        position = naming.position_of(path, split)
        if position is None or position <= last:
            continue
        if posixpath.dirname(path) == naming.shard_folder(folder, split, position, spread):
            ours = naming.parse_shard_path(path)
            yield _Old(path, ours.content if ours else foreign.get(path), last := position)


def _kept(old: list[str | None], new: list[str]) -> dict[int, int]:
    """For each new shard that can keep its name, its place among the old ones."""
    if old == new:
        return {at: at for at in range(len(new))}
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return {block.b + n: block.a + n for block in blocks for n in range(block.size)}


def _gaps(old: list[_Old], kept: dict[int, int], total: int) -> Iterator[_Gap]:
    positions = [POSITIONS.start - 1, *(each.position for each in old), POSITIONS.stop]
    edges = [(-1, -1), *kept.items(), (total, len(old))]
    for (new_low, low), (new_high, high) in pairwise(edges):
        leaving = positions[low + 2 : high + 1]
        yield _Gap(positions[low + 1], positions[high + 1], leaving, new_high - new_low - 1)


def _fill(gap: _Gap) -> list[int] | None:
    """Positions for the shards that arrive, with as few decimals as will do. None if none will."""
    if gap.arriving in (0, len(gap.leaving)):
        return gap.leaving[: gap.arriving]
    step = UNIT
    while step:
        free = range((gap.low // step + 1) * step, gap.high, step)
        if len(free) >= gap.arriving:
            # Whole numbers run on. Decimals leave the same room on either side of each.
            stride = 1 if step == UNIT else (len(free) + 1) // (gap.arriving + 1)
            return list(free[stride - 1 :: stride][: gap.arriving])
        step = step // 10 if gap.arriving <= _MOST_INSERTED else 0
    return None


def _is_too_scattered(gaps: list[_Gap], kept: int) -> bool:
    if sum(len(gap.leaving) + gap.arriving for gap in gaps) < limits.HUB_FILES_PER_COMMIT:
        return False
    changed = [gap for gap in gaps if gap.leaving or gap.arriving]
    places = sum(max(min(len(gap.leaving), gap.arriving), 1) for gap in changed)
    return places > min(kept // _KEPT_PER_PLACE, _MOST_PLACES)


def _unused_positions(old: list[_Old], total: int) -> list[int]:
    """A run that starts at a round number, so that a short pattern tells it from the old ones."""
    block = 10 ** len(str(total - 1)) * UNIT
    taken = {each.position // block for each in old}
    free = (n for n in range(POSITIONS.stop // block) if n not in taken)
    start = next(free, 0) * block
    return list(range(start, start + total * UNIT, UNIT))
