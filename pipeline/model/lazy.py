"""A value that is computed on first use, without a lock."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Lazy(Generic[T]):
    """Racing threads may each compute, but all of them get the same object."""

    __slots__ = ("_cell", "_compute")

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self._cell: dict[None, T] = {}

    @classmethod
    def precomputed(cls, value: T) -> Lazy[T]:
        lazy = cls(lambda: value)
        lazy._cell[None] = value
        return lazy

    @property
    def is_computed(self) -> bool:
        return bool(self._cell)

    def get(self) -> T:
        if self._cell:
            return self._cell[None]
        # setdefault is atomic, so it is the compare-and-swap that picks the winner.
        return self._cell.setdefault(None, self._compute())
