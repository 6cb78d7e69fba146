"""Choosing the rows for the diff page, so that a rare edit is not lost among common ones."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, BinaryIO

from ..model.links import Link
from ..model.schema import Type
from ..model.values import Values
from ..report.differences import ABSENT, differences, general_path, is_id
from ..report.examples import Conceal, Group, Readable, Review, Shown
from ..report.model import Change

if TYPE_CHECKING:
    from .rows import Row

_SHOWN = 24
_EXAMINED = 20_000  # changed rows. Beyond that, only a few for each set of changed columns
_MANY = 5  # rows that differ alike
_DENSE = 0.1  # the share of a shard's rows that must have changed for it to be read in bulk


@dataclass(eq=False)
class Pair:
    """A change, and where its row is on each side that has one."""

    change: Change
    old: Row | None
    new: Row | None
    schema: Type
    paths: frozenset[str] = frozenset()  # where it differs, such as `objects[].bbox`

    def shown(self, conceal: Conceal) -> Shown:
        return Shown(self.change, self._row(self.old, conceal), self._row(self.new, conceal))

    def _row(self, place: Row | None, conceal: Conceal) -> Values | None:
        if not place:
            return None

        def open_link(link: Link) -> AbstractContextManager[BinaryIO] | None:
            """A patch may keep a link of the row that it changes."""
            return place.shard.open_link(link) or (self.old and self.old.shard.open_link(link))

        row = next(place.shard.values([place.position]))
        return Readable(conceal, open_link).row(row, self.schema)


@dataclass
class Examples:
    """Collects changes during a comparison. No row is read until the page asks for a `review`."""

    _pairs: dict[str, list[Pair]] = field(default_factory=lambda: defaultdict(list))
    _seen: Counter[tuple[str, ...]] = field(default_factory=Counter)

    def add(self, pair: Pair) -> None:
        kind = pair.change.change
        self._seen[alike := (kind, *pair.change.columns)] += 1
        has_room = kind == "changed" and len(self._pairs[kind]) < _EXAMINED
        if has_room or self._seen[alike] <= _SHOWN:
            self._pairs[kind].append(pair)

    def review(self, conceal: Conceal) -> Review:
        changed = self._pairs["changed"]
        _find_paths(changed, conceal)
        counts = Counter(path for pair in changed for path in pair.paths)
        ids = frozenset(path for path, rows in counts.items() if rows >= _MANY and is_id(path))
        groups: dict[frozenset[str], list[Pair]] = defaultdict(list)
        for pair in changed:
            groups[pair.paths - ids].append(pair)
        renumbered = groups.pop(frozenset(), [])
        chosen = _in_turn(sorted(groups.values(), key=len))
        share = max((_SHOWN - len(chosen)) // 2, 3)
        chosen += self._pairs["added"][:share] + self._pairs["removed"][:share]
        lines = [(ids, renumbered), *sorted(groups.items(), key=lambda each: -len(each[1]))]
        return Review(
            [pair.shown(conceal) for pair in chosen],
            [
                Group(sorted(paths), len(pairs), pairs[0].shown(conceal))
                for paths, pairs in lines[:_SHOWN]
                if len(pairs) >= _MANY or (pairs and paths == ids)
            ],
            ids,
            [pair.change for pair in renumbered],
            len(changed),
        )


def _in_turn(groups: list[list[Pair]]) -> list[Pair]:
    """Rows from each group in turn, the smallest group first. One that dwarfs the rest gives 3."""
    if len(groups) > 1 and len(groups[-1]) > max(sum(map(len, groups[:-1])), _SHOWN):
        groups = [*groups[:-1], groups[-1][:3]]
    return list(islice(filter(None, chain(*zip_longest(*groups))), _SHOWN))


def _find_paths(pairs: list[Pair], conceal: Conceal) -> None:
    """The fingerprints name the columns. Where many rows differ in a nested one, look inside it."""
    by_shard: dict[int, list[Pair]] = defaultdict(list)
    for pair in pairs:
        pair.paths = frozenset(map(conceal, pair.change.columns))
        if len(pairs) >= _MANY and pair.old and _nested_columns(pair):
            by_shard[id(pair.old.shard)].append(pair)
    for own in by_shard.values():
        if not own[0].old or len(own) < own[0].old.shard.rows * _DENSE:
            continue
        names = sorted({name for pair in own for name in _nested_columns(pair)})
        olds = dict(_read([(pair, pair.old) for pair in own if pair.old], names))
        for pair, new in _read([(pair, pair.new) for pair in own if pair.new], names):
            old = olds.pop(pair)
            for name in _nested_columns(pair):
                found = differences(old.get(name, ABSENT), new.get(name, ABSENT), name)
                inner = {conceal(general_path(each)) for each in found}
                pair.paths = (pair.paths - {conceal(name)}) | (inner or {conceal(name)})


def _nested_columns(pair: Pair) -> list[str]:
    """The changed columns that hold objects, and no files."""
    types = ((name, pair.schema.fields.get(name)) for name in pair.change.columns)
    return [name for name, type_ in types if type_ and _has_objects(type_) and not type_.assets()]


def _has_objects(type_: Type) -> bool:
    return _has_objects(type_.item) if type_.item else type_.kind in ("struct", "json")


def _read(places: Iterable[tuple[Pair, Row]], names: list[str]) -> Iterator[tuple[Pair, Values]]:
    by_shard: dict[int, list[tuple[Pair, Row]]] = defaultdict(list)
    for pair, place in sorted(places, key=lambda each: each[1].position):
        by_shard[id(place.shard)].append((pair, place))
    for own in by_shard.values():
        rows = own[0][1].shard.values([place.position for _, place in own], names)
        yield from zip((pair for pair, _ in own), rows, strict=True)
