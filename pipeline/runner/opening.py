"""Making the target that a request names. From here on, nothing knows which kind it is."""

from __future__ import annotations

import os
from pathlib import Path

from ..config.options import Request, check_repo_id
from ..errors import ConfigError
from ..execution.progress import Progress
from ..targets.folder import FolderTarget
from ..targets.retry import Retry
from ..targets.target import Target


def open_target(request: Request, progress: Progress, holds_work: bool = False) -> Target:
    """The request's target. It keeps notes in the work folder only if this run holds that."""
    config, retry = request.config, Retry(request.retry_for, progress.say)
    names = [subset.name for subset in request.subsets]
    if config.out:
        return FolderTarget(config.out, retry, names, request.work if holds_work else None)
    from ..targets.hub import HubTarget

    return HubTarget(
        str(config.repo),
        retry,
        request.revision,
        private=config.private,
        propose=request.pr,
        subsets=names,
    )


def open_source(source: str, retry: Retry) -> Target:
    """A dataset to read, named as `load_dataset` takes it: by a folder or a repo id."""
    if os.path.isdir(source):
        return FolderTarget(Path(source).absolute(), retry)
    if source.startswith((".", "/", "~")) or source.count("/") != 1:
        raise ConfigError(f"{source} is neither a folder nor a repo id like ORG/NAME.")
    from ..targets.hub import HubTarget

    return HubTarget(check_repo_id(source), retry)
