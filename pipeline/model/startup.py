"""Sparing a short run the import of pandas, which pyarrow makes only to look for its objects."""

from __future__ import annotations

import sys

_is_pandas_needless = False


def declare_pandas_needless(is_needless: bool) -> None:
    """It is so only in our own program, with no hooks: then no pandas object can turn up."""
    global _is_pandas_needless
    _is_pandas_needless = is_needless


def skip_pandas_if_needless() -> None:
    """Lets pyarrow make its one search for pandas while pandas is hidden."""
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
