"""The Python API. Options are the command line's flags, as keywords. Nothing here prints.

Each function imports its own command, so that a short run does not pay for the others.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack, get_args

from .config.options import Keywords, Location, Stage, make_request, retry_seconds, subset_names
from .errors import ConfigError
from .execution.progress import current_progress
from .report.model import Report
from .targets.retry import Retry


def upload(
    config: Location,
    *,
    until: Stage | None = None,
    dry_run: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Scan, resolve, build and push. Call it again to resume."""
    if until not in (None, *get_args(Stage)) or (until and dry_run):
        raise ConfigError("--until takes scan, resolve or build, and does not go with --dry-run.")
    if dry_run:
        return diff(config, **options)
    from .commands.upload import upload as run

    return run(make_request(config, **options), current_progress.get(), until)


def diff(config: Location, *, html: Location | None = None, **options: Unpack[Keywords]) -> Report:
    """What an upload would change. Writes nothing to the target."""
    from .commands.diff import diff as run

    page = Path(html).absolute() if html else None
    return run(make_request(config, **options), current_progress.get(), page)


def verify(config: Location, *, deep: bool = False, **options: Unpack[Keywords]) -> Report:
    """Check the published dataset. It is whole if the report has no `problems`."""
    from .commands.verify import verify as run

    return run(make_request(config, **options), current_progress.get(), deep)


def pull(
    source: Location,
    directory: Location,
    *,
    subset: str | Sequence[str] | None = None,
    revision: str | None = None,
    retry_for: str | float | None = None,
) -> Report:
    """Restore the files embedded in a repo or a published folder, at their paths."""
    from .commands.pull import pull as run

    progress = current_progress.get()
    retry, folder = Retry(retry_seconds(retry_for), progress.say), Path(directory).absolute()
    return run(os.fspath(source), folder, subset_names(subset), revision, retry, progress)
