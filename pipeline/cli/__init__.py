"""The command line. Nothing else in the package prints."""

from .program import main

__all__ = ["main"]
