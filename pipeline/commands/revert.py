"""`revert`: publishing an earlier release again."""

from __future__ import annotations

from ..config.options import Request
from ..dataset.published import Published
from ..errors import ConfigError
from ..execution.progress import Progress
from ..model.findings import notice
from ..push.apply import apply
from ..push.release import Release, plan_release
from ..push.wanted import as_it_was
from ..report.collecting import Findings
from ..report.model import Report
from ..runner.opening import open_target
from ..runner.overview import describe
from ..runner.tagging import Tagger


def revert(request: Request, progress: Progress, to: str) -> Report:
    target, names = open_target(request, progress), [subset.name for subset in request.subsets]
    if not target.has_history:
        raise ConfigError("A folder keeps no earlier release to go back to. Add --repo.")
    target.check_access()
    published, earlier = Published(target), Published(target, to)
    if not any(map(earlier.splits, names)):
        raise ConfigError(
            f"At {to}, {target.name} had none of this config's subsets. Name a later one."
        )
    for name in names:
        published.index(name)  # refuses one of a newer format

    def plan(now: Published) -> Release:
        return plan_release(
            now, {name: as_it_was(now, earlier, name) for name in names}, target.name
        )

    findings = Findings(report := describe(earlier, names))
    tagger = Tagger(request, target, findings)
    report.commit, revision = None, str(published.snapshot.revision)
    if release := plan(published):
        gone = [
            f"{n}/{s}" for n in names for s in published.splits(n) if s not in earlier.splits(n)
        ]
        remarks = [f"{split} did not exist at {to}, so it is removed." for split in gone]
        findings.add(None, map(notice, remarks + release.notices))
        tagger.before_commit()
        message = request.message or f"Revert to {str(earlier.snapshot.revision)[:7]}"
        report.changed, report.previous = True, revision
        report.commit = revision = apply(published, release, message, plan)
    report.pull_request, report.tag = target.pull_request, tagger.finish(revision)
    return report
