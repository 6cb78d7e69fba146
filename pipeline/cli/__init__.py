"""The command line. Nothing else in the package prints."""

from .commands import main

__all__ = ["main"]
