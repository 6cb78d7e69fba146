"""The errors that a user can act on. Each carries the exit status of its kind."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .report.model import Report


class ShardshipError(Exception):
    """The root of every error that shardship raises on purpose."""

    exit_code = 2
    report: Report | None = None
    """What the run had found when it stopped."""


class ConfigError(ShardshipError):
    """The config, an option or the installation needs a change."""


class DataError(ShardshipError):
    """The manifests or the files that they name need a change."""


class RemovalError(DataError):
    """The release would take away most of a split, and that was not allowed."""


class TargetError(ShardshipError):
    """The target refused: token, permission, quota or a conflicting release."""

    exit_code = 3


class TransientError(ShardshipError):
    """A passing failure. The same command, run again, carries on."""

    exit_code = 75


def portable(error: ShardshipError) -> ShardshipError:
    """The same error as one of the classes here, since a hook's own subclass may not unpickle."""
    own: type[ShardshipError] = next(k for k in type(error).__mro__ if k.__module__ == __name__)
    return own(str(error))


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{purpose} needs the '{extra}' extra ({error}). "
            f"In shardship's checkout, run: pip install '.[{extra}]'"
        ) from None
