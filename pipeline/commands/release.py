"""`release`: what a scheduled job runs."""

from __future__ import annotations

from dataclasses import replace

from ..config.options import Request
from ..execution.progress import Progress
from ..report.model import Report
from .upload import upload

DEFAULT_TAG = "release-{date}-{commit}"


def release(request: Request, progress: Progress) -> Report:
    """An upload with a default tag. Every upload verifies, and makes a tag that is still owed."""
    if request.config.repo and not request.pr:
        request = replace(request, tag=request.tag or DEFAULT_TAG)
    return upload(request, progress, list_changes=True)
