"""shardship publishes a manifest and the files it names as a Hugging Face dataset.

The names below are the whole public API. Every module in the package is private. Each command is
a function that takes its flags, and the keys of a config, as keywords. It prints nothing, unless
`progress=True` asks for bars.
"""

import importlib
import typing

from .errors import (
    ConfigError,
    DataError,
    RemovalError,
    ShardshipError,
    TargetError,
    TransientError,
)
from .hooks.context import Context, Dropped, Row
from .report.model import Report

__all__ = [
    "ConfigError",
    "Context",
    "DataError",
    "Dropped",
    "RemovalError",
    "Report",
    "Row",
    "ShardshipError",
    "TargetError",
    "TransientError",
    "Writer",
    "clean",
    "diff",
    "edit",
    "erase",
    "flush",
    "init",
    "log",
    "pull",
    "release",
    "revert",
    "status",
    "upload",
    "verify",
    "writer",
]

if typing.TYPE_CHECKING:
    from .commands.diff import diff
    from .commands.edit import edit
    from .commands.erase import erase
    from .commands.flush import flush
    from .commands.init import init
    from .commands.log import log
    from .commands.pull import pull
    from .commands.revert import revert
    from .commands.status import clean, status
    from .commands.upload import release, upload
    from .commands.verify import verify
    from .commands.writer import Writer, writer
else:

    def __getattr__(name: str) -> object:
        """Import a command on its first use, so that none waits for the libraries of another."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        shared = {"clean": "status", "release": "upload", "Writer": "writer"}
        return getattr(
            importlib.import_module(f".commands.{shared.get(name, name)}", __name__), name
        )

    def __dir__() -> list[str]:
        return __all__
