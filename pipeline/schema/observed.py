"""What has been seen at each field of the rows so far, and where each thing was first seen."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np

from ..model import limits
from ..model.arrays import Column, list_parts, numbers, text_parts
from ..model.batches import Batch, Place
from ..model.columns import NATURAL_TYPES, to_values
from ..model.fields import EACH, FieldPath
from ..model.schema import CELL, LIST, MIXED, NULL, STRING, STRUCT, Type
from ..model.values import holders_of
from .convert import JSON_INTEGERS

Locate = Callable[[int], Place]
"""Gives the place of the Nth value. It is called only for a value that shows something new."""

PUBLISHED: Place = ("the published rows", 0)
_JSON_FAMILIES = {"bool", "integer", "float", "text", "list", "struct"}


class Observed:
    """One field, or at the top the rows themselves."""

    def __init__(
        self, first: Place = ("", 0), depth: int = 0, budget: list[int] | None = None
    ) -> None:
        """`budget` holds how many more fields the whole tree may have."""
        self.first = first
        self.types: list[tuple[Type, Place]] = []  # lists and structs are without their children
        self.children: dict[str | None, Observed] = {}
        self.is_stated = False  # whether a source that has types, such as Parquet, gave it
        self.lowest = self.highest = 0
        self.wide: Place | None = None  # an integer that a float cannot hold
        self.huge: Place | None = None  # an integer that 64 bits cannot hold
        self.ragged: Place | None = None  # an object with other keys than the first one had
        self.past_limit: tuple[str, Place] | None = None
        self.has_blank_cells = False  # which are text only if nothing else says what they are
        self._keys: frozenset[str] | None = None
        self._shared_keys: set[str] | None = None  # those with a value in every object that has any
        self._depth, self._budget = depth, budget or [limits.FIELDS]

    @property
    def seen(self) -> list[Type]:
        return [type_ for type_, _ in self.types]

    def families(self) -> dict[str, Place]:
        first: dict[str, Place] = {}
        for type_, place in self.types:
            first.setdefault(type_.family, place)
        return first

    def walk(self) -> Iterator[Observed]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def is_plain(self) -> bool:
        """Whether JSON can hold all that was seen here."""
        return all(
            family in _JSON_FAMILIES or (family, where) == ("json", PUBLISHED)
            for node in self.walk()
            for family, where in node.families().items()
        )

    def has_little_in_common(self) -> bool:
        """Whether the objects differ so much that no key has a value in all of them."""
        return bool(self.ragged) and self._shared_keys == set()

    def add_published(self, type_: Type) -> None:
        """The rows that a patch leaves in place count as the first that were seen."""
        if type_ != NULL:
            self._note(type_.shell, lambda: PUBLISHED)
        if type_.kind == "struct":
            self._keys, self._shared_keys = frozenset(type_.fields), set(type_.fields)
        for step, child in type_.children.items():
            if node := self._child(step, lambda: PUBLISHED):
                node.add_published(child)

    def ensure(self, path: FieldPath) -> None:
        """Make room for a field that the config declares, even if no row has a value for it."""
        if path:
            self.types = self.types or [(LIST if path[0] is EACH else STRUCT, self.first)]
            child = self.children.setdefault(path[0], Observed(self.first, self._depth + 1))
            child.ensure(path[1:])

    def add_batch(self, batch: Batch) -> None:
        for name, column in batch.columns.items():
            if child := self._child(name, partial(batch.places.at, 0)):
                child.add_column(column, batch.places.at, batch.is_typed)

    def add_column(self, column: Column, locate: Locate, is_typed: bool) -> None:
        array, type_ = column
        is_blank = array.null_count == len(array)
        if type_ == MIXED:
            return self.add_values(to_values(column), locate)
        if type_ == NULL or (is_blank and not is_typed):
            return None
        if type_ == CELL:
            if not np.ptp(text_parts(array)[0]):
                self.has_blank_cells = True
                return None
            type_, is_typed = STRING, False

        def first() -> Place:
            return locate(-1 if is_blank else int(numbers(array.is_valid()).argmax()))

        self.is_stated |= is_typed
        self._note(type_.shell, first)
        if type_.family == "integer" and not is_blank:
            values = numbers(array)
            for at in (int(values.argmin()), int(values.argmax())):
                self._note_integer(int(values[at]), partial(locate, at))
        elif type_.kind == "struct" and not is_typed:
            self._note_keys(frozenset(type_.fields), first)
            self._note_shared_keys(_shared_keys(column))
        for step, child in column.children().items():
            inner = partial(_locate_item, array, locate) if step is EACH else locate
            if node := self._child(step, first):
                node.add_column(child, inner, is_typed)
        return None

    def add_values(self, values: list[Any], locate: Locate) -> None:
        kinds = list(map(type, values))
        for kind in [each for each in dict.fromkeys(kinds) if each is not type(None)]:
            same, located = values, locate
            if kinds.count(kind) < len(values):
                positions = [at for at, each in enumerate(kinds) if each is kind]
                same = [values[at] for at in positions]
                located = partial(_locate_among, positions, locate)
            shell = LIST if kind is list else STRUCT if kind is dict else NATURAL_TYPES[kind]
            self._note(shell, partial(located, 0))
            if kind is int:
                for number in (min(same), max(same)):
                    self._note_integer(number, partial(located, same.index(number)))
            elif kind is list and (node := self._child(EACH, partial(located, 0))):
                node.add_values(list(chain(*same)), partial(_locate_in_lists, same, located))
            elif kind is dict:
                self._add_objects(same, located)

    def _add_objects(self, objects: list[dict[str, Any]], locate: Locate) -> None:
        for at, each in enumerate(objects):
            if self.ragged:
                break
            if each.keys() != self._keys:
                self._note_keys(frozenset(each), partial(locate, at))
        for each in objects:
            if self._shared_keys == set():
                break
            self._note_shared_keys({k for k, v in each.items() if v is not None} or None)
        for name, positions in holders_of(objects).items():
            if node := self._child(name, partial(locate, positions[0])):
                values = [objects[at][name] for at in positions]
                node.add_values(values, partial(_locate_among, positions, locate))

    def _note(self, type_: Type, place: Callable[[], Place]) -> None:
        if type_ not in self.seen:
            self.types.append((type_, place()))

    def _note_integer(self, number: int, place: Callable[[], Place]) -> None:
        self.lowest, self.highest = min(self.lowest, number), max(self.highest, number)
        if abs(number) > 2**53 and not self.wide:
            self.wide = place()
        if number not in JSON_INTEGERS and not self.huge:
            self.huge = place()

    def _note_shared_keys(self, keys: set[str] | None) -> None:
        if keys is not None:
            self._shared_keys = keys if self._shared_keys is None else keys & self._shared_keys

    def _note_keys(self, keys: frozenset[str], place: Callable[[], Place]) -> None:
        if self._keys is None:
            self._keys = keys
        elif keys != self._keys and not self.ragged:
            self.ragged = place()

    def _child(self, step: str | None, place: Callable[[], Place]) -> Observed | None:
        """None past a limit. That is only recorded, since the field may yet be made `json`."""
        if step not in self.children and not self.past_limit:
            self._budget[0] -= 1
            if self._depth >= limits.NESTING:
                self.past_limit = f"is nested over {limits.NESTING} levels deep", place()
            elif self._budget[0] < 0:
                self.past_limit = f"takes the fields past {limits.FIELDS:,}", place()
            else:
                self.children[step] = Observed(place(), self._depth + 1, self._budget)
        return self.children.get(step)


def _shared_keys(objects: Column) -> set[str] | None:
    """The fields with a value in every object that has any. None if no object has."""
    filled = {str(k): numbers(v.array.is_valid()) for k, v in objects.children().items()}
    count = np.count_nonzero(np.logical_or.reduce([*filled.values()])) if filled else 0
    return {name for name, flags in filled.items() if flags.sum() == count} if count else None


def _locate_among(positions: list[int], locate: Locate, at: int) -> Place:
    return locate(positions[at])


def _locate_in_lists(lists: list[list[Any]], locate: Locate, at: int) -> Place:
    return locate(bisect_right(list(accumulate(map(len, lists))), at))


def _locate_item(lists: Any, locate: Locate, at: int) -> Place:
    return locate(at if at < 0 else int(np.searchsorted(list_parts(lists)[0], at, "right")) - 1)
