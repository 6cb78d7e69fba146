"""What stops a run: problems, questions, broken rules, and losses that nobody asked for."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from ..build.plan import overflowing_row
from ..changes.memory import how_to_lift
from ..changes.plan import SubsetPlan
from ..compare.guard import Guard
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard
from ..errors import DataError, RemovalError
from ..expect import verdicts
from ..model.findings import NEVER_SKIPPED, Finding, notice
from ..model.phrases import count, format_size, printable
from ..push.companions import plan_companions
from ..push.refusals import Outline, refuse_unloadable
from ..report.model import RuleResult, SubsetChanges
from .run import Run


def judge(run: Run, published: Published, plans: list[SubsetPlan]) -> None:
    """Judge the planned rows, and refuse what would leave the target unloadable."""
    for plan in plans:
        judge_rows(run, published, plan)
        if size := overflowing_row([task.job.plan for task in plan.tasks]):
            run.findings.add(plan.name, [Finding("rows_overflow", (format_size(size),))])
    run.findings.add(None, plan_companions(published, run.card_settings.companions).questions)
    if not fatal_problems(run):
        refuse_unloadable(published, outlines(run, plans))


def outlines(run: Run, plans: list[SubsetPlan]) -> dict[str, Outline]:
    return {
        plan.name: Outline(
            plan.schema,
            [name for name, split in plan.splits.items() if split.shards],
            [name for name, split in plan.splits.items() if not split.shards],
            [task.job.plan.id for task in plan.tasks],
        )
        for plan in plans
        if plan.name in run.request.config.subsets
    }


def fatal_problems(run: Run) -> int:
    return _fatal_in_rows(run) + len(broken_rules(run)) + len(run.report.questions)


def _fatal_in_rows(run: Run) -> int:
    strict = {subset.name for subset in run.request.subsets if subset.on_error == "fail"}
    problems = (each for each in run.report.problems if not each.kind.startswith("expect_"))
    return sum(each.subset in strict or each.kind in NEVER_SKIPPED for each in problems)


def refuse_problems(run: Run) -> None:
    """Stop if the data has problems. A broken rule waits until every rule has been judged."""
    report = run.report
    if fatal := _fatal_in_rows(run):
        message = f"{count(fatal, 'problem')} in the data, so nothing was published."
        is_edit = any(subset.mode == "edit" for subset in run.request.subsets)
        if not is_edit and all(problem.kind not in NEVER_SKIPPED for problem in report.problems):
            message += " To go on regardless, use --on-error skip or --on-error empty."
        error = DataError("\n".join([message, *broken_rules(run)]))
        error.add_note(f"The first: {report.problems[0]}")
        raise error
    if questions := report.questions:
        error = DataError(
            f"{count(len(questions), 'question')} to answer, so nothing was published."
        )
        error.add_note(f"The first: {questions[0]}")
        raise error


def refuse_empty(run: Run, published: Published, plans: list[SubsetPlan]) -> None:
    for plan in (plan for plan in plans if plan.name in run.request.config.subsets):
        if not plan.unchanged and not any(map(plan.built_shards, plan.splits)):
            raise (RemovalError if published.splits(plan.name) else DataError)(
                f"The subset {plan.name} has no rows left to publish, and an empty one cannot be "
                "loaded, so not even --allow-removals permits it. Check the source."
            )


def find_losses(
    run: Run, base: Published, plans: list[SubsetPlan], stage: Literal["planned", "built"]
) -> None:
    guards = (Guard(base, plan, stage, is_trial=bool(run.request.limit)) for plan in plans)
    run.report.removals = [loss for guard in guards for loss in guard.losses()]


def refuse_losses(run: Run) -> None:
    if (losses := run.report.removals) and not run.request.allow_removals:
        listed = " and ".join(losses[:5]) + (", and more" if losses[5:] else "")
        remedy = "Check that the data is all there."
        if run.request.limit:
            remedy = "--limit makes a trial, so give it a target of its own."
        elif not any(subset.is_patch for subset in run.request.subsets):
            remedy = (
                "Check that the source has all the data, with any later patches. To add rows to "
                "those that are published, use --mode append."
            )
        raise RemovalError(
            f"This release would {listed}. {remedy} If that is meant, run again with "
            "--allow-removals."
        )


def judge_rows(run: Run, published: Published, plan: SubsetPlan) -> None:
    """Judge the rules on rows and on the schema, after planning and before building."""
    name, work = plan.name, run.request.work
    has_no_schema = any(p.kind == "type_conflict" and p.subset == name for p in run.report.problems)
    if has_no_schema or not (plan.splits or plan.unchanged) or not plan.schema.fields:
        return
    kept = {
        split: [shard.path for shard in planned.shards if isinstance(shard, PublishedShard)]
        for split, planned in plan.splits.items()
    }
    future = verdicts.FutureSubset(
        name,
        plan.schema,
        plan.source_digest,
        plan.tasks,
        published,
        published.splits(name) | kept,
        work.subset(name),
        kept_rows_passed="expect" in plan.subset.recalled,
    )
    found = verdicts.on_rows(
        plan.subset.expect, _in_origin(plan, future) if plan.copied else future
    )
    _record(run, plan, found + verdicts.on_schema(plan.subset.expect, future))


def _in_origin(plan: SubsetPlan, future: verdicts.FutureSubset) -> verdicts.FutureSubset:
    """A copy's rows are judged where they lie. Rules that they were published under have held."""
    assert plan.origin
    rules, passed = plan.remembered, plan.origin.remembered(plan.name)
    is_known = rules.settings.get("expect") == passed.settings.get("expect")
    if is_known and not any(rule.name == "forbid" for rule in plan.subset.expect.rules):
        return replace(future, kept={}, kept_rows_passed=True)
    splits = plan.origin.splits(plan.name)
    kept = {split: splits[split] for split in plan.subset.chosen_splits(splits)}
    return replace(future, published=plan.origin, kept=kept, kept_rows_passed=False)


def judge_removals(run: Run, plan: SubsetPlan, changes: SubsetChanges) -> None:
    """Judge `max_removed`, once the rows have been compared. A pruned split is exempt."""
    named = [name for name, split in plan.splits.items() if not split.is_named_for_removal]
    splits = [split for split in changes.splits if split.name in named]
    has_keys = plan.identity.by != "content"
    _record(run, plan, verdicts.on_removals(plan.subset.expect, splits, has_keys))


def _record(run: Run, plan: SubsetPlan, found: list[verdicts.Verdict]) -> None:
    subset, hint = plan.name, how_to_lift(plan.subset, ("expect",))
    if hint and any(each.broken for each in found):
        run.findings.add(subset, [notice(hint)])
    for each in found:
        run.report.expectations.append(RuleResult(subset, each.rule, each.field, each.broken))
        run.findings.add(subset, each.findings)


def broken_rules(run: Run) -> list[str]:
    """A line for each broken rule."""
    lines = []
    for each in (result for result in run.report.expectations if result.broken):
        rule = f"{each.rule} on {each.field}" if each.field else each.rule
        line = f"{rule}: broken {count(each.broken, 'time')}"
        lines.append(printable(f"[{each.subset}] {line}" if run.request.subsets[1:] else line))
    return lines


def refuse_broken_rules(run: Run) -> None:
    if lines := broken_rules(run):
        heading = f"The data breaks {count(len(lines), 'rule')} of `expect`"
        remedy = "so nothing was published. Correct the data, or the rule."
        hints = [each.message for each in run.report.notices if "`expect: {}`" in each.message]
        raise DataError("\n".join([f"{heading}, {remedy}", *lines, *hints[:1]]))
