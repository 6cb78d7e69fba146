"""Applying a release, under one rule: a step holds only on the state that it was planned on.

Every commit names the revision that it expects. If it is refused or goes unanswered, the target
is read again and the rest is planned again. The card is switched at most once: after that, all
that is left is to tidy the subsets that nobody else has changed since.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..dataset.card import Card
from ..dataset.commits import HASH_DIGITS, Record, Rows, write_message
from ..dataset.published import Published
from ..errors import TargetError
from ..model.links import Link
from ..model.naming import parse_shard_path
from ..report.model import SubsetChanges
from ..targets.retry import Backoff
from ..targets.target import Expired, Moved, Step, Target, Unanswered, gave_up
from .cards import CardSettings
from .companions import Companions
from .desired import Desired
from .release import Release, plan_release, plan_steps

_MOST_SUBSETS = 20  # that a record gives counts of their own
_WORDS = {"prepare": "Prepare the next release", "tidy": "Tidy up after the last release"}


@dataclass(frozen=True)
class Description:
    """A release, as its commits tell of it."""

    words: str
    operation: str  # replace, append, upsert, delete, edit or revert
    changes: Sequence[SubsetChanges] = ()  # none, if the rows were not compared
    batches: Sequence[str] = ()
    tag: str | None = None  # may hold {commit}

    def message(self, record: Record, release: Release, step: Step, is_last: bool) -> str:
        """The message of one commit. `record` says which step of the release it is."""
        record.drops = _drops(release, step)
        if is_last:
            record.tag = self.tag
        if record.step == "switch":
            totals = _totals(Card(release.card) if release.card else release.published.card)
            record.operation, record.batches = self.operation, list(self.batches)
            known = [total for total in totals.values() if total is not None]
            record.rows = _rows(sum(known) if len(known) == len(totals) else None, self.changes)
            if len(self.changes) <= _MOST_SUBSETS:
                record.subsets = {s.name: _rows(totals.get(s.name, 0), [s]) for s in self.changes}
        return write_message(_WORDS.get(record.step, self.words), record)


def _drops(release: Release, step: Step) -> list[str] | None:
    if not release.published.snapshot.commit:  # a folder would have to hash them, for no message
        return None
    files = (release.published.files.get(path) for path in [*step.deletions, *step.additions])
    hashes = [file.sha256.get() for file in files if file and file.sha256]
    hashes += [link.blob.sha256 for link in map(Link.parse, step.deletions) if link]
    return sorted({sha256[:HASH_DIGITS] for sha256 in hashes})


def _totals(card: Card) -> dict[str, int | None]:
    """The rows of each subset, as far as the card gives them."""
    infos, totals = card.entries("dataset_info"), dict[str, int | None]()
    for name in card.entries("configs"):
        counts = [split.get("num_examples") for split in infos.get(name, {}).get("splits") or ()]
        is_known = counts and all(isinstance(each, int) for each in counts)
        totals[name] = sum(counts) if is_known else None
    return totals


def _rows(total: int | None, changes: Sequence[SubsetChanges]) -> Rows:
    if not changes:
        return Rows(total)
    splits = [split.rows for subset in changes for split in subset.splits]
    added, changed = sum(each.added for each in splits), sum(each.changed for each in splits)
    return Rows(total, added, changed, sum(each.removed for each in splits))


_MOST_RACES = 50
_MOST_REFUSALS = 6  # of a commit whose parent is still the head, when it is read again
_MOST_RESENDS = 3


class Overtaken(TargetError):
    """Someone else changed a subset before this release could, so the release did not land."""

    now: Published | None = None  # the target, as it was found


def overtaken(subset: str, now: Published) -> Overtaken:
    error = Overtaken(
        f"Someone else changed the subset {subset} in {now.target.name} during this run, so it was "
        "left as they made it. Check with `shardship diff`, then upload again."
    )
    error.now = now
    return error


def refuse_overtaken(start: Published, now: Published, subsets: Iterable[str]) -> None:
    for name in subsets:
        if not _is_untouched(start, now, name):
            raise overtaken(name, now)


class Landed(NamedTuple):
    revision: str  # holds the whole release
    superseded: list[str]  # the subsets that someone else has changed again since


def apply(
    release: Release,
    description: Description,
    plan: Callable[[Published], Release],
    resend: Callable[[], bool] = lambda: False,
) -> Landed:
    """`plan` makes the release afresh. `resend` replaces lost uploads, if it finds any."""
    target, revision = release.published.target, release.published.snapshot.revision
    backoff = target.retry.backoff()
    target.title_request(description.words.partition("\n")[0])
    return _Landing(target, release, description, plan, resend, backoff, revision).run()


@dataclass
class _Landing:
    target: Target
    first: Release
    description: Description
    plan: Callable[[Published], Release]
    resend: Callable[[], bool]
    backoff: Backoff
    seen: str | None  # the revision at the last reading
    switched: str | None = None  # the revision at which readers first got the release
    unanswered: dict[str, str] = field(default_factory=dict)  # a switch's parent, and its card
    started: float = field(default_factory=time.monotonic)
    races: int = 0
    refusals: int = 0
    resends: int = 0

    def run(self) -> Landed:
        release: Release | None = self.first
        superseded: list[str] = []
        failure: Exception | None = None
        while True:
            try:
                if release is None:
                    release, superseded = self._plan_again()
                if failure and release:
                    raise failure
                revision = self._commit(release)
                return Landed(str(self.switched) if superseded else revision, superseded)
            except (Unanswered, Moved, Expired) as error:
                if failure:
                    raise failure from None
                # Even when giving up, look once more: the commit may have landed.
                release, failure = None, self._recover(error)

    def _commit(self, release: Release) -> str:
        revision = str(release.published.snapshot.revision)
        steps = plan_steps(release, self.target.files_per_commit)
        every = [step for step in [*steps.before, steps.switch, *steps.after] if step != Step()]
        for step in every:
            is_switch = step is steps.switch and not self.switched
            record = Record(
                "switch" if is_switch else "prepare" if step in steps.before else "tidy"
            )
            message = self.description.message(record, release, step, is_last=step is every[-1])
            try:
                revision = self.target.commit(revision, step, message)
            except Unanswered:
                if is_switch:
                    self.unanswered[revision] = step.card or release.published.card.text
                raise
            self.switched = revision if is_switch else self.switched
            self.backoff, self.refusals = self.target.retry.backoff(), 0
        return revision

    def _recover(self, error: Unanswered | Moved | Expired) -> Exception | None:
        """Get ready to try again, or return the reason not to."""
        name = self.target.name
        if isinstance(error, Unanswered):
            return None if self.backoff.wait(error, error.wait) else gave_up(error)
        if isinstance(error, Expired):
            self.resends += 1
            is_resent = self.resends <= _MOST_RESENDS and self.resend()
            return None if is_resent else TargetError(f"Cannot commit to {name}. {error}.")
        self.races, self.refusals = self.races + 1, self.refusals + 1
        if self.races == _MOST_RACES or self.refusals == _MOST_REFUSALS:
            return TargetError(f"{name} keeps changing under this release. {error}")
        self.target.retry.yield_to_rivals(f"{name} has moved on", self.started)
        return None

    def _plan_again(self) -> tuple[Release, list[str]]:
        now, start = Published(self.target), self.first.published
        if now.snapshot.revision != self.seen:
            self.seen, self.refusals = now.snapshot.revision, 0
        self.switched = self.switched or self._unanswered_switch(now)
        ours = {n: d for n, d in self.first.desired.items() if _has_landed(start, now, n, d)}
        if self.switched:
            superseded = [name for name in self.first.desired if name not in ours]
            settings = self.first.cards.settings
            companions = Companions() if superseded else settings.companions
            tidying = plan_release(now, ours, CardSettings(settings.repo, companions=companions))
            return tidying, superseded
        refuse_overtaken(start, now, [name for name in self.first.desired if name not in ours])
        return self.plan(now), []

    def _unanswered_switch(self, now: Published) -> str | None:
        """The commit that an unanswered switch made, if any. Others may have undone it since."""
        parents = self.unanswered.keys() - {now.snapshot.commit}
        if not parents:
            return None
        child = None
        for commit in self.target.history(now.snapshot.commit):
            if commit.id in parents and child:
                then = now if child == now.snapshot.commit else Published(self.target, child)
                if then.card.text == self.unanswered.pop(commit.id):
                    return child
                parents.remove(commit.id)
                if not parents:
                    break
            child = commit.id
        return None


def _state(published: Published, name: str) -> tuple[str | None, dict[str, list[str]]]:
    splits = {split: paths for split, paths in published.splits(name).items() if paths}
    return published.index_paths.get(name), splits


def _is_untouched(start: Published, now: Published, name: str) -> bool:
    def versions(published: Published) -> list[str | None]:
        files = (published.files.get(p) for paths in start.splits(name).values() for p in paths)
        return [file.version if file else None for file in files]

    return _state(now, name) == _state(start, name) and versions(now) == versions(start)


def _has_landed(start: Published, now: Published, name: str, desired: Desired) -> bool:
    splits = {s: paths for s, paths in (start.splits(name) | desired.splits).items() if paths}
    return _state(now, name) == (desired.index_path, splits) and all(
        # Only the names of another tool's shards can stand for other rows.
        parse_shard_path(path)
        or path not in desired.files
        or now.holds(path, desired.files[path].blob)
        for paths in desired.splits.values()
        for path in paths
    )
