"""The command line. Nothing else in the package prints."""

from pipeline.cli.commands import main

__all__ = ["main"]
