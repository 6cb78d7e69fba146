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
    def precomputed(cls, value: T, compute: Callable[[], T] | None = None) -> Lazy[T]:
        """Start with `value`. After a reset, `compute` gives the next one."""
        lazy = cls(compute or (lambda: value))
        lazy._cell[None] = value
        return lazy

    @property
    def is_computed(self) -> bool:
        return bool(self._cell)

    def get(self) -> T:
        cell = self._cell
        if cell:
            return cell[None]
        # setdefault is atomic, so it is the compare-and-swap that picks the winner.
        return cell.setdefault(None, self._compute())

    def reset(self) -> None:
        # A new cell, so that a computation already under way cannot fill it.
        self._cell = {}

    def __copy__(self) -> Lazy[T]:
        twin = Lazy(self._compute)
        twin._cell.update(self._cell)
        return twin
