"""The one path that every change takes: judge its plans, build them, compare, and land.

`diff` takes it too, and stops before anything is built or sent.
"""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..build.stage import Builder
from ..changes.outcome import outcome
from ..changes.plan import SubsetPlan
from ..dataset.published import Published
from ..errors import ShardshipError, TransientError
from ..execution.threads import Pool
from ..model.lazy import Lazy
from ..push.apply import Overtaken, overtaken
from ..push.refusals import refuse_bad_card, refuse_unloadable
from ..push.release import Release, plan_release
from ..push.uploads import Uploads
from ..report.model import all_splits
from ..report.text import commit_message
from ..targets.target import Moved, StorageFull, Target
from .aftermath import settle
from .comparison import compare
from .copies import copied_shards, copy_on_server, send_shards
from .landing import land
from .links import has_links, link_first, resend_linked_files
from .refusals import (
    fatal_problems,
    find_losses,
    judge,
    outlines,
    refuse_broken_rules,
    refuse_empty,
    refuse_losses,
    refuse_problems,
)
from .run import Run
from .shards import build, run_builder, shard_files

Change = Callable[[Published, list[SubsetPlan]], list[SubsetPlan]]
"""Plans itself on what is published. It is also given its first plans, if they were overtaken."""


_TRIES_OF_A_PATCH = 30


def publish(run: Run, published: Published, change: Change, pool: Pool) -> None:
    """A patch that a rival overtakes is planned again, on top of the rival's release."""
    target, rewind, first = published.target, run.mark(), list[SubsetPlan]()
    is_patch = all(subset.is_patch for subset in run.request.subsets)
    now: Published | None = published
    started = time.monotonic()
    for attempt in range(_TRIES_OF_A_PATCH):
        try:
            published = now or run.read(target)
            plans = change(published, first)
            first = first or plans
            return _publish_plans(run, published, plans, pool)
        except (Overtaken, Moved) as error:
            if not is_patch or attempt == _TRIES_OF_A_PATCH - 1:
                raise
            now = error.now if isinstance(error, Overtaken) else None
        if not now:
            target.retry.yield_to_rivals(f"{target.name} has moved on", started)
        rewind()
    return None


def preview(run: Run, published: Published, change: Change, pool: Pool, html: Path | None) -> None:
    report, plans = run.report, change(published, [])
    judge(run, published, plans)
    build(run, plans, Builder(pool, run.request.max_disk, may_build=False))
    _, comparison = compare(run, published, plans, list_changes=True)
    find_losses(run, published.base, plans, "built")
    report.changes = comparison.changes
    shards = [shard for split in all_splits(report) for shard in split.shards]
    report.shards.built = report.shards.uploaded = sum(s.change == "added" for s in shards)
    if html:
        from ..report.page import write_page  # which imports Pillow and pyarrow

        write_page(html, report, comparison.examples.review(run.conceal))
    refuse_broken_rules(run)


def _publish_plans(run: Run, published: Published, plans: list[SubsetPlan], pool: Pool) -> None:
    request, target, base = run.request, published.target, published.base
    current = Lazy.precomputed(published)
    judge(run, published, plans)
    if not fatal_problems(run):
        refuse_empty(run, published, plans)
        find_losses(run, base, plans, "planned")
        refuse_losses(run)
        refuse_bad_card(published, outlines(run, plans), run.card_settings)
        if not published.snapshot.revision:
            target.create()
            # Only a commit needs the new target's revision, so it is read while shards are sent.
            current = Lazy(partial(_read_new, run, target, plans))
    uploads = Uploads(target, request.work.target(target.key), published.unlisted_shards())
    room = request.max_disk - sum(plan.spooled for plan in plans)
    builder = Builder(pool, room, may_build=True, uploads=uploads)
    try:
        for first in (plan.tasks[0] for plan in plans if plan.tasks):
            waiting = first.receipts.shards.glob("*.parquet")
            uploads.retry_if_storage_was_full(waiting, first.likely_name())
        is_linked = has_links(published, plans)
        has_dead_links = any(published.dead_addresses(plan.name) for plan in plans)
        if is_linked:
            current = Lazy.precomputed(link_first(run, current.get(), plans, pool))
        builder.meanwhile = lambda: _send_index(current.get(), plans)
        build(run, plans, builder)
        if any(plan.schema.files() or plan.has_json for plan in plans):
            find_losses(run, base, plans, "built")
        revision = _land(run, current.get(), plans, builder, uploads)
        if is_linked and not has_dead_links:
            settle(request, target, revision)
    except StorageFull:
        uploads.note_full_storage()
        raise
    except TransientError:
        raise
    except ShardshipError as error:
        if isinstance(error, Overtaken | Moved) and all(plan.subset.is_patch for plan in plans):
            raise  # the next try uses what was sent
        with suppress(ShardshipError):  # the refusal is what the user needs to hear of
            uploads.abandon(shard_files(builder))
        raise


def _read_new(run: Run, target: Target, plans: list[SubsetPlan]) -> Published:
    published = run.read(target)
    if taken := [plan.name for plan in plans if published.splits(plan.name)]:
        raise overtaken(taken[0], published)  # someone else made the target first
    return published


def _send_index(published: Published, plans: list[SubsetPlan]) -> None:
    """Send the index and its packs beside the last shards, so that the commit need not wait."""
    files = {path: each for plan in plans for path, each in outcome(published, plan).files.items()}
    new = {path: each for path, each in files.items() if path not in published.files}
    published.target.send_ahead(new)


def _land(
    run: Run, published: Published, plans: list[SubsetPlan], builder: Builder, uploads: Uploads
) -> str:
    request, report = run.request, run.report
    # A first release would list every row.
    list_changes = report.changes is not None and bool(published.configs)
    release, comparison = compare(run, published, plans, list_changes=list_changes)
    report.changes = comparison.changes if list_changes else None
    refuse_broken_rules(run)
    refuse_losses(run)

    copied = copied_shards(release, plans)
    copy_on_server(run, published.target, copied, uploads)
    send_shards(run, published.target, copied, uploads)

    def resend() -> bool:
        if lost := uploads.forget_lost():
            run_builder(run, plans, builder)
            send_shards(run, published.target, copied, uploads)
        # In a folder, a rival's release may have taken the only copy of a linked file.
        return resend_linked_files(run, plans, published.target, builder.pool) or lost

    revision = land(
        request,
        report,
        run.findings,
        release,
        commit_message(report),
        partial(_plan_again, run, plans, release),
        resend,
        operation=",".join(sorted({subset.mode for subset in request.subsets})),
        batches=[request.batch_id] if request.batch_id else [],
    )
    uploads.finish([task.shard().content.id for plan in plans for task in plan.tasks])
    for plan in plans:
        shutil.rmtree(request.work.rewrites(plan.name), ignore_errors=True)
    return revision


def _plan_again(run: Run, plans: list[SubsetPlan], first: Release, now: Published) -> Release:
    """The same release, on a target in which someone has changed something else."""
    refuse_unloadable(now, outlines(run, plans))
    desired = dict(first.desired)
    for plan in plans:
        # If the same patch has landed from elsewhere, the files that it replaced are gone.
        has_landed = desired[plan.name].index_path == now.index_paths.get(plan.name)
        if not (plan.subset.is_patch and has_landed):
            desired[plan.name] = outcome(now, plan)
    release = plan_release(now, desired, run.card_settings)
    run.findings.add(None, release.companions.questions)
    refuse_problems(run)
    return release
