"""From each subset's resolved rows to the plan of its shards."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial

from ..build.embedding import embedding_notices, known_ways
from ..build.stage import Builder
from ..build.task import ShardTask
from ..build.viewer import viewer_notices
from ..changes.copy import copy_subset, with_origin
from ..changes.memory import safeguard_questions
from ..changes.plan import Source, SubsetPlan
from ..changes.replace import removed_subsets, replace_subset, source_tasks
from ..compare.sameness import keep_same_splits
from ..dataset.published import Published
from ..execution.progress import SILENT, unheard
from ..execution.threads import Pool
from ..model.findings import NEVER_SKIPPED
from .refusals import fatal_problems, refuse_problems
from .run import Run
from .sources import Scans, resolve_subsets


def plan_sources(
    scans: Scans, pool: Pool, published: Published, earlier: list[SubsetPlan]
) -> list[SubsetPlan]:
    """`earlier` are this run's first plans, if someone else's release has overtaken them."""
    run, plans = scans.run, []
    for source in resolve_subsets(scans, published, pool):
        first = next((plan for plan in earlier if plan.name == source.subset.name), None)
        if run.request.by:
            from ..changes.delete import delete_by

            refuse_problems(run)
            plans.append(delete_by(run.request, published, source))
        elif source.subset.is_patch:
            plans.append(_plan_patch(run, published, source, first))
        else:
            plans.append(_plan_whole(run, published, source))
    for subset in scans.copies:
        plans.append(plan := copy_subset(run.request, published, subset))
        run.findings.add(
            plan.name, safeguard_questions(subset, run.request, published, plan.schema)
        )
    order = [subset.name for subset in run.request.subsets]
    plans.sort(key=lambda plan: order.index(plan.name))
    plans = [with_origin(run.request, published, plan) for plan in plans]
    _report_findings(run, plans)
    return plans + removed_subsets(run.request, published)


def _report_findings(run: Run, plans: list[SubsetPlan]) -> None:
    """What a delete looks for in several subsets is missing only if none of them has it."""
    deletes = [plan for plan in plans if plan.subset.mode == "delete"]
    has_one_source = all(plan.subset.name_is_implied for plan in deletes)
    misses = Counter((f.manifest, f.line) for plan in deletes for f in plan.findings)
    for plan in plans:
        findings = plan.findings
        if has_one_source and plan.subset.mode == "delete":
            missing = [f for f in findings if misses[f.manifest, f.line] == len(deletes)]
            findings = missing if plan is deletes[0] else []
        run.findings.add(plan.name, findings)


def _plan_whole(run: Run, published: Published, source: Source) -> SubsetPlan:
    plan = replace_subset(run.request, published, source)
    _remark_on_files(run, published, source, plan.sources)
    if fatal_problems(run):
        return plan
    return keep_same_splits(published, plan, partial(survey, run))


def _plan_patch(
    run: Run, published: Published, source: Source, earlier: SubsetPlan | None
) -> SubsetPlan:
    # Only now, since these import pyarrow.
    from ..changes.append import append
    from ..changes.delete import delete
    from ..changes.patch import Patch
    from ..changes.upsert import upsert

    name, report = source.subset.name, run.report
    survey(run, tasks := source_tasks(run.request, published, source))
    _remark_on_files(run, published, source, tasks)
    for content in (task.shard().content for task in tasks):
        run.findings.add(name, content.findings)
        report.rows.skipped += len(content.dropped)
    if any(problem.kind in NEVER_SKIPPED for problem in report.problems):
        refuse_problems(run)
    patch = Patch(run.request, published, source, tasks)
    {"append": append, "upsert": upsert, "delete": delete}[source.subset.mode](patch)
    if earlier and earlier.seen:
        patch.follow(earlier.seen)
    misses = [finding for finding in patch.findings if finding.kind == "no_such_key"]
    run.findings.add(name, [f for f in patch.findings if f.kind != "no_such_key"])
    report.rows.skipped += sum(finding.is_problem for finding in patch.findings)
    refuse_problems(run)  # now, since going on would fetch shards
    plan = patch.plan()
    return replace(plan, findings=misses + plan.findings)


def _remark_on_files(
    run: Run, published: Published, source: Source, tasks: list[ShardTask]
) -> None:
    """Notices on how the rows will be stored. A run that changes no shard has none."""
    if all(task.plan_is_published for task in tasks):
        return
    subset, plans = source.subset, [task.job.plan for task in tasks]
    files, embeds = source.files.get(), known_ways(published, subset)
    run.findings.add(subset.name, embedding_notices(files, plans[0].linked, embeds))
    if run.request.config.repo and not subset.is_patch:
        schema = source.resolved.schema
        run.findings.add(subset.name, viewer_notices(subset.name, schema, plans, files, run.finder))


def survey(run: Run, tasks: list[ShardTask]) -> None:
    """Check and hash the files of these shards, and build nothing."""
    progress = run.progress if any(task.job.schema.assets() for task in tasks) else SILENT
    with progress.stage("check", "bytes", sum(task.job.plan.size for task in tasks)) as checked:
        Builder(run.local_pool(), run.request.max_disk, may_build=False).run(
            tasks, checked, unheard
        )
