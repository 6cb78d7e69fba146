"""Two things done once before the first array is made, which together save a fifth of a run."""

from __future__ import annotations

import sys

_is_pandas_needless = False


def declare_pandas_needless(is_needless: bool) -> None:
    """It is so only in our own program, with no hooks: then no pandas object can turn up."""
    global _is_pandas_needless
    _is_pandas_needless = is_needless


def prepare_for_arrays() -> None:
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it gives
    # each batch's memory back to the system, and the next batch has to fault it in again.
    bytes(12_000_000)
    # pyarrow imports pandas only to look for its objects, and looks once. So hide it this once.
    if _is_pandas_needless and "pandas" not in sys.modules:
        import pyarrow as pa

        sys.meta_path.insert(0, hider := _PandasHider())
        try:
            pa.array([])
        finally:
            sys.meta_path.remove(hider)


class _PandasHider:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)
