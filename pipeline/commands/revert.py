"""`revert`: publishing an earlier release again."""

from __future__ import annotations

from typing import Unpack

from ..changes.revert import as_it_was, pruned_by_next_release
from ..compare.releases import count_subset
from ..config.options import Keywords, Location
from ..dataset.history import refuse_erased
from ..dataset.published import Published
from ..errors import ConfigError
from ..model.findings import notice
from ..push.cards import CardSettings
from ..push.companions import companions_at
from ..push.release import Release, plan_release
from ..report.findings import Findings, reporting
from ..report.model import Report
from ..run.comparison import add_up
from ..run.landing import land
from ..run.opening import open_target
from ..run.overview import report_on
from .calls import command, progress_for
from .requests import target_request


@command()
def revert(
    config: Location | None = None, *, to: str, progress: bool = False, **options: Unpack[Keywords]
) -> Report:
    """Publish the release at `to`, a commit or a tag, again. Sends no shard."""
    request = target_request(config, **options)
    target = open_target(request, progress_for(progress))
    earlier = Published(target, to)
    target.check_access()
    published = Published(target)
    names = [subset.name for subset in request.subsets]
    names = names or list(earlier.index_paths | published.index_paths)
    if not any(map(earlier.splits, names)) and not (earlier.is_implied and earlier.configs):
        raise ConfigError(f"At {to}, {target.name} had none of these subsets. Name a later one.")
    names += (pruned := pruned_by_next_release(earlier, published, names))
    refuse_erased(earlier, names)
    for name in names:
        published.index(name)  # refuses one of a newer format

    def plan(now: Published) -> Release:
        desired = {name: as_it_was(now, earlier, name) for name in names}
        companions = companions_at(earlier, now, names)
        return plan_release(now, desired, CardSettings(target.name, companions=companions))

    findings = Findings(report := report_on(earlier, names))
    with reporting(report):
        release = plan(published)
        report.commit, report.changed = None, bool(release)
        report.subsets = [count_subset(published, earlier, name) for name in names]
        add_up(report)
        report.listed_files = release.companions.changes
        remarks = [f"{name} was pruned after {to}, so it is restored too." for name in pruned]
        remarks += [
            f"{name}/{split} did not exist at {to}, so it is removed."
            for name in names
            for split in published.splits(name)
            if split not in earlier.splits(name)
        ]
        findings.add(None, map(notice, remarks + release.notices))
        message = f"Revert to {str(earlier.snapshot.commit)[:7]}"
        land(request, report, findings, release, message, plan, operation="revert")
    return report
