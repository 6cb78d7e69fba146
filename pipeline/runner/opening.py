"""Opening the target that a request names."""

from __future__ import annotations

from ..config.options import Request
from ..execution.progress import Progress
from ..targets.folder import FolderTarget
from ..targets.retry import Retry
from ..targets.target import Target


def open_target(request: Request, progress: Progress) -> Target:
    config, retry = request.config, Retry(request.retry_for, progress.say)
    names = [subset.name for subset in request.subsets]
    if config.out:
        return FolderTarget(config.out, retry, names)
    from ..targets.hub import HubTarget

    return HubTarget(
        str(config.repo),
        retry,
        request.revision,
        private=config.private,
        propose=request.pr,
        subsets=names,
    )
