"""`upload`: applying the release plan."""

from __future__ import annotations

from ..build.stage import Builder
from ..config.options import Request, Stage
from ..dataset.card import Card
from ..dataset.damage import quick_check
from ..dataset.published import Published
from ..errors import DataError, RemovalError, TargetError
from ..execution.progress import Progress
from ..push.apply import apply
from ..push.courier import Courier
from ..push.release import Release
from ..report.model import Report
from ..report.text import commit_message
from ..runner.run import Run, scanned_run
from ..runner.tagging import Tagger
from ..targets.folder import FolderTarget


def upload(request: Request, progress: Progress, until: Stage | None = None) -> Report:
    with scanned_run(request, progress) as run:
        if until is None:
            _upload(run)
        elif until == "build":
            published = run.read(run.open_target())
            run.resolve(run.pool())
            # Not on a cluster: shards that are not sent must wait on this machine's disk.
            run.build(published, Builder(run.local_pool(), request.max_disk, may_build=True))
        elif until == "resolve":
            run.resolve(run.pool())
        if until:
            run.refuse_problems()
    return run.report


def _upload(run: Run) -> None:
    request, target = run.request, run.open_target()
    target.check_access()
    published = run.read(target)
    if published.card.data | request.config.card != published.card.data:
        target.check_card(Card().edited(request.config.card, ""))
    if request.scheduler and isinstance(target, FolderTarget):
        target.create()  # so that workers can show that they see it
    run.resolve(pool := run.pool(sending_to=target))
    if not published.snapshot.revision and not run.fatal_problems():
        target.create()
        published = run.read(target)
    courier = Courier(target, request.work.target(target.key), published.unlisted_shards())
    builder = Builder(pool, request.max_disk, may_build=True, courier=courier)
    try:
        run.build(published, builder)
        _release(run, published, builder, courier)
    except DataError:
        if isinstance(target, FolderTarget):
            _take_back(target, builder, courier)
        raise


def _take_back(target: FolderTarget, builder: Builder, courier: Courier) -> None:
    """Move a refused release's shards from `--out` to the work folder, as far as they fit."""
    room = builder.max_disk
    for blob, item in {item.blob: item for item in builder.sent}.items():
        if blob and (room := room - blob.size) >= 0:
            target.take_back(blob, item.receipts.shard_file(item.shard().content))
    courier.forget_lost()


def _release(run: Run, published: Published, builder: Builder, courier: Courier) -> None:
    request, report, target = run.request, run.report, published.target
    release, _ = run.compare(published, list_changes=False)
    if report.removals and not request.allow_removals:
        raise RemovalError(
            f"This release would {' and '.join(report.removals)}. Check that the data is all "
            "there. If that is meant, run again with --allow-removals."
        )

    def resend() -> bool:
        if lost := courier.forget_lost():
            run.stages.build(builder)
            report.shards.built, report.shards.uploaded = len(builder.built), len(builder.sent)
        return lost

    tagger, revision = Tagger(request, target, run.findings), str(published.snapshot.revision)
    if release:
        tagger.before_commit()
        had_release = any(published.splits(name) for name in release.wanted)
        message = request.message or commit_message(report)
        commit = apply(published, release, message, run.plan_release, resend)
        if target.has_history:
            report.commit, report.previous = commit, revision if had_release else None
        published, revision = Published(target, commit), commit
    report.pull_request = target.pull_request
    target.finish(revision)
    courier.finish([item.shard().content.id for each in run.stages.items.values() for item in each])
    _verify(run, published, release)
    report.tag = tagger.finish(revision)


def _verify(run: Run, published: Published, release: Release) -> None:
    before = len(run.report.problems)
    for name in run.stages.items:
        run.findings.add(name, quick_check(published, name, release.wanted[name].splits))
    if len(run.report.problems) > before:
        raise TargetError(f"{published.target.name} does not hold what was sent. Upload again.")
