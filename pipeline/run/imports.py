"""Shortening the imports that stand between the start of a first release and its first upload."""

from __future__ import annotations

import sys
from contextvars import ContextVar

is_own_process: ContextVar[bool] = ContextVar("shardship_is_own_process", default=False)
"""Set by the command line. In a caller's process, pyarrow must be left as it is."""


def import_arrays() -> None:
    import pyarrow.compute  # noqa: F401


def do_without_pandas() -> None:
    """For a run in which no pandas object can turn up.

    pyarrow imports pandas to look for its objects, which takes a quarter of a second. It tries
    only once, and works as well without, so pandas is hidden for that one try.
    """
    if is_own_process.get() and "pandas" not in sys.modules:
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
