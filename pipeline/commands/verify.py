"""`verify`: checking what is published, with no source data."""

from __future__ import annotations

from typing import Unpack

from ..config.options import Keywords, Location
from ..dataset.damage import deep_check, erased_check, link_check, quick_check
from ..dataset.published import Published
from ..errors import TargetError
from ..report.findings import Findings
from ..report.model import Report
from ..run.aftermath import unsettle
from ..run.opening import open_target
from ..run.overview import loaded_paths, report_on, total_size
from .calls import command, progress_for
from .requests import target_request


@command()
def verify(
    config: Location | None = None,
    *,
    deep: bool = False,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Check the published dataset. It is whole if the report has no `problems`."""
    request, shown = target_request(config, **options), progress_for(progress)
    target = open_target(request, shown)
    published = Published(target, request.revision)
    if published.snapshot.notice and not published.snapshot.revision:
        raise TargetError(f"{target.name} is private or missing. Set HF_TOKEN to a token for it.")
    names = [subset.name for subset in request.subsets] or list(published.index_paths)
    names = names or list(published.configs) or ["default"]
    findings = Findings(report := report_on(published, names))
    for name in names:
        findings.add(name, quick_check(published, name))
        findings.add(name, link_check(published, name))
    findings.add(None, erased := list(erased_check(published)))
    if deep and not erased:
        size = total_size(published, loaded_paths(published, names))
        with shown.stage("verify", "bytes", size) as advance:
            for name in filter(published.splits, names):
                findings.add(name, deep_check(published, name, advance))
    if report.problems:
        report.changed = True
        # Damage that left a file's times alone would be hidden from the upload that repairs it.
        target.doubt(request.work)
        unsettle(request, target)
    return report
