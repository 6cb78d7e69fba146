"""Getting a release's linked files to the target, so that its shards can be built."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache, partial

from ..build.stage import Builder
from ..build.task import ShardTask
from ..changes.plan import SubsetPlan
from ..dataset.linked_files import listed_links
from ..dataset.published import Published
from ..execution.threads import Pool
from ..model.links import Link
from ..model.shards import Blob
from ..push.apply import refuse_overtaken
from ..push.links import LinkSender
from ..push.release import Release
from ..targets.target import Stream, Target
from .comparison import compare
from .copies import linked_streams
from .refusals import find_losses, refuse_broken_rules, refuse_losses
from .run import Run
from .shards import build


def has_links(published: Published, plans: list[SubsetPlan]) -> bool:
    sources = (task for plan in plans for task in plan.sources)
    return any(task.job.plan.linked for task in sources) or any(
        published.linked_fields(plan.name) for plan in plans
    )


def link_first(run: Run, published: Published, plans: list[SubsetPlan], pool: Pool) -> Published:
    """Commit the linked files. No commit can be taken back, so all that may refuse comes first."""
    rewind = run.mark()  # these steps will be taken again, so only a refusal is reported now
    build(run, plans, Builder(pool, run.request.max_disk, may_build=False))
    if not published.is_settled or _unpublished(plans):
        release, _ = compare(run, published, plans, list_changes=False)
        find_losses(run, published.base, plans, "built")
        refuse_broken_rules(run)
        refuse_losses(run)
        rewind()
        return _place_linked_files(run, release, plans, pool)
    rewind()
    return published


def _unpublished(plans: list[SubsetPlan]) -> list[ShardTask]:
    """The surveyed shards that have links, and are yet to be built."""
    tasks = (task for plan in plans for task in plan.tasks)
    return [task for task in tasks if task.shard().content.linked and not task.blob]


def _place_linked_files(
    run: Run, release: Release, plans: list[SubsetPlan], pool: Pool
) -> Published:
    """Commit the files, and give each new shard an address. Returns the target as it then is."""
    start, tasks = release.published, _unpublished(plans)
    paths = _linked_paths(tasks).union(filter(Link.parse, release.additions))
    now = LinkSender(pool, run.progress, partial(_streams, plans, start.target)).place(start, paths)
    refuse_overtaken(start, now, [plan.name for plan in plans])
    answers_at = cache(now.target.answers_at)
    for task in tasks:
        # A shard that a stopped run has built is still good, though the head has moved on.
        earlier = task.receipt.address if task.receipt and task.receipt.blob else ""
        task.job.address = earlier if earlier and answers_at(earlier) else now.snapshot.address
    return now


def resend_linked_files(run: Run, plans: list[SubsetPlan], target: Target, pool: Pool) -> bool:
    """After a refused commit: put back the files that have gone. False if none has."""
    if not (paths := _linked_paths([task for plan in plans for task in plan.tasks])):
        return False
    now = Published(target)
    sender = LinkSender(pool, run.progress, partial(_streams, plans, target))
    return sender.place(now, paths) is not now


def _linked_paths(tasks: list[ShardTask]) -> set[str]:
    shards = ((task.subset, task.shard()) for task in tasks)
    return {
        path
        for subset, shard in shards
        if shard.content.linked
        for path in listed_links(subset, shard.digests())
    }


def _streams(plans: list[SubsetPlan], target: Target, blobs: Collection[Blob]) -> Iterator[Stream]:
    from ..build.link_streams import link_streams

    wanted = set(blobs)
    for task in (task for plan in plans for task in plan.sources):
        if wanted and task.job.plan.linked:
            for stream in link_streams(task.job):
                if stream.blob in wanted:
                    wanted.remove(stream.blob)
                    yield stream
    if origin := next((plan.origin for plan in plans if plan.subset.origin_links), None):
        yield from linked_streams(origin, target, wanted)
