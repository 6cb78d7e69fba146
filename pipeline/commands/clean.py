"""`clean`: freeing the work folder."""

from __future__ import annotations

from typing import Any

from ..config.options import Request


def clean(request: Request) -> dict[str, Any]:
    work = request.work
    freed = work.size()
    if work.path.exists():
        work.remove()
    return {"work": str(work.path), "bytes": freed}
