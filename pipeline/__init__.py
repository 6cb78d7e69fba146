"""shardship publishes a manifest and the files it names as a Hugging Face dataset.

The names below are the whole public API. Every module in the package is private.
"""

from pipeline.api import diff, pull, upload, verify
from pipeline.errors import (
    ConfigError,
    DataError,
    RemovalError,
    ShardshipError,
    TargetError,
    TransientError,
)
from pipeline.hooks.context import Context, Dropped, Row
from pipeline.report.model import Report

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
    "diff",
    "pull",
    "upload",
    "verify",
]
