"""Putting a comparison in the report, whether it is with a change or between two releases."""

from __future__ import annotations

from ..changes.outcome import outcome
from ..changes.plan import SubsetPlan
from ..compare.releases import card_changes
from ..compare.subsets import Comparison, class_shifts
from ..dataset.card import Card
from ..dataset.published import Published
from ..expect.secrets import Concealer
from ..model.findings import notice
from ..push.release import Release, plan_release
from ..report.model import Change, Report, all_splits
from .refusals import judge_removals, refuse_empty
from .run import Run


def compare(
    run: Run, published: Published, plans: list[SubsetPlan], *, list_changes: bool
) -> tuple[Release, Comparison]:
    """Plan the release, and put what it changes in the report."""
    report, comparison, base = run.report, Comparison(list_changes), published.base
    refuse_empty(run, published, plans)
    desired = {plan.name: outcome(published, plan) for plan in plans}
    release = plan_release(published, desired, run.card_settings)
    report.changed, report.listed_files = bool(release), release.companions.changes
    report.subsets = [comparison.subset(published, plan, desired[plan.name]) for plan in plans]
    for plan, changes in zip(plans, report.subsets, strict=True):
        if release:
            report.classes += class_shifts(
                changes, published.index(plan.name), desired[plan.name].index
            )
        if base is not published:
            changes = Comparison(list_changes=False).subset(base, plan, desired[plan.name])
        judge_removals(run, plan, changes)
    sum_up(report, comparison.changes, run.conceal)
    splits = all_splits(report)
    report.shards.total = sum(shard.change != "removed" for each in splits for shard in each.shards)
    if release.card is not None:
        report.card = card_changes(published.card, Card(release.card))
    remarks = [published.snapshot.notice, *release.notices, *comparison.notices]
    run.findings.add(None, map(notice, filter(None, remarks)))
    return release, comparison


def add_up(report: Report) -> None:
    """Once the report has its subsets, add up their counts."""
    report.rows.total = sum(split.rows.total for split in all_splits(report))
    for split in all_splits(report):
        report.rows.added += split.rows.added
        report.rows.changed += split.rows.changed
        report.rows.removed += split.rows.removed
        report.shards.removed += sum(shard.change == "removed" for shard in split.shards)


def sum_up(report: Report, changes: list[Change], conceal: Concealer) -> None:
    """Add up the report's counts, and hide what must not be shown."""
    add_up(report)
    report.classes.sort(key=lambda shift: -abs(shift.after - shift.before))
    for change, key in zip(changes, conceal.each([each.key for each in changes]), strict=True):
        change.key = key
    for columns in (subset.columns for subset in report.subsets if subset.columns):
        columns.added = {conceal(k): conceal.names(v) for k, v in columns.added.items()}
        columns.removed = {conceal(k): conceal.names(v) for k, v in columns.removed.items()}
        columns.changed = {
            conceal(k): list(map(conceal.names, v)) for k, v in columns.changed.items()
        }
    names = conceal.each([shift.name for shift in report.classes])
    for shift, name in zip(report.classes, names, strict=True):
        shift.name = name
