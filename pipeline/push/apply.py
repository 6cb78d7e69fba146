"""Applying a release: add files, switch the card, delete the retired files.

A commit has three outcomes: landed, refused and unknown. After anything but the first, the
target is read again and the release planned again, so nothing is ever done twice.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from ..dataset.published import Published
from ..errors import TargetError
from ..targets.target import Expired, Moved, Step, Unanswered, gave_up
from .release import Release
from .wanted import Wanted

_MOST_RACES = 6
_MOST_RESENDS = 3


def steps(release: Release, per_commit: int | None) -> list[Step]:
    """As few commits as the limit allows. Readers see a change only in the one with the card."""
    additions, deletions = release.additions, release.deletions
    if per_commit and len(additions) + len(deletions) < per_commit:
        return [Step(additions, release.card, deletions)]
    first = [Step(card=release.interim_card)] if release.interim_card else []
    retired = release.retired if release.card is not None else {}
    deletions = [*(path for path in deletions if path not in retired), *retired]
    additions = additions | retired
    if per_commit is None:
        return [*first, Step(additions, release.card, deletions)]
    paths = list(additions)
    early = max(len(paths) - (per_commit - 1), 0)
    batches = [paths[at : min(at + per_commit, early)] for at in range(0, early, per_commit)]
    adding = [Step({path: additions[path] for path in b}) for b in [*batches, paths[early:]]]
    adding[-1].card = release.card
    deleting = [
        Step(deletions=deletions[at : at + per_commit])
        for at in range(0, len(deletions), per_commit)
    ]
    every = [*(first if early else []), *adding, *deleting]
    return [step for step in every if step != Step()]


def apply(
    published: Published,
    release: Release,
    message: str,
    plan: Callable[[Published], Release],
    resend: Callable[[], bool] = lambda: False,
) -> str:
    """Returns the revision that holds the whole release.

    `plan` makes the release afresh. `resend` replaces lost uploads, if it finds any.
    """
    target, start = published.target, published
    backoff, races, resends = target.retry.backoff(), count(1), count(1)
    while True:
        revision = published.snapshot.revision
        failure: Exception | None = None
        try:
            for step in steps(release, target.files_per_commit):
                title = _title(step, release, message)
                revision = target.commit(published.snapshot, revision, step, title)
                backoff, races = target.retry.backoff(), count(1)
            return str(revision)
        except Unanswered as error:
            failure = None if backoff.wait(error, error.wait) else gave_up(error)
        except Moved as error:
            if next(races) == _MOST_RACES:
                failure = TargetError(f"{target.name} keeps changing under this release. {error}.")
            else:
                backoff.wait(f"{target.name} has moved on")
        except Expired as error:
            if next(resends) > _MOST_RESENDS or not resend():
                failure = TargetError(f"Cannot commit to {target.name}. {error}.")
        published = Published(target)
        _refuse_rival_release(start, published, release)
        if not (release := plan(published)):
            return str(published.snapshot.revision)
        if failure:
            raise failure


def _title(step: Step, release: Release, message: str) -> str:
    if step.card == release.card and (step.card is not None or not step.deletions):
        return message
    if step.deletions:
        return "Delete the files that the last release retired"
    return "Prepare the next release"


def _refuse_rival_release(start: Published, now: Published, release: Release) -> None:
    """A commit that touched something else is merged. One that touched our subsets is not."""
    for name, wanted in release.wanted.items():
        before = {split: paths for split, paths in start.splits(name).items() if paths}
        after = {split: paths for split, paths in (before | wanted.splits).items() if paths}
        state = (now.index_paths.get(name), {k: v for k, v in now.splits(name).items() if v})
        is_untouched = state == (start.index_paths.get(name), before) and all(
            _version(start, path) == _version(now, path) or _is_ours(now, wanted, path)
            for paths in before.values()
            for path in paths
        )
        if not is_untouched and state != (wanted.index_path, after):
            raise TargetError(
                f"Someone else changed the subset {name} in {now.target.name} during this run, so "
                "it was left as they made it. Check with `shardship diff`, then upload again."
            )


def _version(published: Published, path: str) -> str | None:
    return published.files[path].version if path in published.files else None


def _is_ours(now: Published, wanted: Wanted, path: str) -> bool:
    return path in wanted.files and now.holds(path, wanted.files[path].blob)
