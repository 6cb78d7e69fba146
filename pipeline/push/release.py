"""The release plan: the files to add, the new card, the files to delete, and the commits for them.

`diff` shows it, and `upload` and `revert` apply it.
"""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from functools import partial

import msgspec

from ..dataset.data_files import is_numbered_shard
from ..dataset.index import blob_of
from ..dataset.patterns import Listing
from ..dataset.published import Published
from ..model import naming
from ..targets.target import CARD, Addition, Step
from .cards import Cards, CardSettings
from .companions import CompanionPlan, plan_companions
from .desired import Desired
from .links import plan_links


@dataclass(frozen=True)
class Release:
    """A plan that holds only while the target is as `published` has it."""

    published: Published
    desired: dict[str, Desired]
    additions: dict[str, Addition]
    card: str | None  # None if it stays as it is
    deletions: list[str]
    cards: Cards  # makes the cards of the earlier commits, if there is more than one
    retired: dict[str, Addition]  # the lists of other tools' shards that are left to delete
    notices: list[str]
    companions: CompanionPlan

    def __bool__(self) -> bool:
        return bool(self.additions or self.deletions or self.card is not None)


def plan_release(
    published: Published, desired: dict[str, Desired], settings: CardSettings
) -> Release:
    files = {path: each for subset in desired.values() for path, each in subset.files.items()}
    additions = {path: each for path, each in files.items() if not _is_there(published, path, each)}
    deletions, retired = _plan_deletions(published, desired)
    companions = plan_companions(published, settings.companions)
    paths = {*published.files, *additions, *companions.additions}
    listing = Listing(paths.difference(deletions, companions.deletions))
    for name, subset in desired.items():
        lacking, unlinked = plan_links(published, name, subset)
        additions, deletions = lacking | additions, deletions + unlinked
    cards = Cards(published, desired, settings)
    text, notices = cards.text_and_notices(listing)
    card = text if text != published.card.text else None
    # A record of the card's text alone is no reason for a release. It goes with the next one.
    if additions or deletions or card is not None or companions.changes or companions.is_tidying:
        additions |= companions.additions
        deletions += companions.deletions
    notices += [text for subset in desired.values() for text in subset.notices]
    return Release(
        published, desired, additions, card, deletions, cards, retired, notices, companions
    )


def _is_there(published: Published, path: str, addition: Addition) -> bool:
    if not published.holds(path, addition.blob):
        return False
    if published.files[path].sha256:
        return True
    # Git itself holds it, so only its size is known. A readable index has been checked already.
    owner = naming.index_owner(path) or ""
    is_checked = path == published.index_paths.get(owner) and published.index(owner)
    return bool(is_checked) or blob_of(published.read(path)) == addition.blob


def _plan_deletions(
    published: Published, desired: dict[str, Desired]
) -> tuple[list[str], dict[str, Addition]]:
    """The files to delete: those shown to be a replaced split's own, that nothing else loads."""
    needed = {CARD}
    for subset in desired.values():
        needed |= {*subset.files, *subset.kept}
    for name in published.configs:
        replaced = desired[name].splits if name in desired else {}
        for split, paths in published.splits(name).items():
            if split not in replaced:
                needed.update(paths)
    deletions: list[str] = []
    retired = {}
    for name, subset in desired.items():
        own = _own_files(published, name, subset)
        # Other shards are known only by the card, so once that changes, only by this list.
        taken_over = _still_retired(published, name) + [
            path
            for split in subset.splits
            for path in published.splits(name).get(split, ())
            if path.endswith(".parquet")
            and (not published.is_implied or is_numbered_shard(path) or path in subset.absorbed)
        ]
        taken_over = sorted({p for p in taken_over if p in published.files} - own - needed)
        deletions += sorted(own - needed) + taken_over
        record = naming.retired_path(name)
        if taken_over:
            content = msgspec.json.encode({p: published.files[p].version for p in taken_over})
            retired[record] = Addition(blob_of(content), partial(bytes, content))
        if record in published.files:
            deletions.append(record)
    return list(dict.fromkeys(deletions)), retired


def _own_files(published: Published, name: str, subset: Desired) -> set[str]:
    """The files whose names show that they were written for these splits, by any run."""
    listing = published.listing
    indexes = listing.starting_with(f"{naming.INDEX_FOLDER}/{name}/")
    own = {path for path in indexes if naming.index_owner(path) == name}
    folders = {name, naming.DATA_FOLDER} if name == "default" else {name}
    for paths in filter(None, [*subset.splits.values(), *published.splits(name).values()]):
        parsed = naming.parse_shard_path(paths[0])
        folders.add(parsed.folder if parsed else posixpath.dirname(paths[0]))
    for folder in folders:
        for path in listing.starting_with(f"{folder}/"):
            parsed = naming.parse_shard_path(path)
            if parsed and parsed.folder == folder and parsed.split in subset.splits:
                own.add(path)
    return own


def _still_retired(published: Published, name: str) -> list[str]:
    path = naming.retired_path(name)
    try:
        content = published.read(path) if path in published.files else b"{}"
        versions = msgspec.json.decode(content, type=dict[str, str])
    except msgspec.DecodeError:
        return []
    files = published.files
    return [path for path, was in versions.items() if path in files and files[path].version == was]


@dataclass(frozen=True)
class Steps:
    before: list[Step]  # readers still get the old release
    switch: Step
    after: list[Step]  # readers get the new one already


def plan_steps(release: Release, per_commit: int | None) -> Steps:
    """Pin the card, add files, switch the card, delete files and unpin it, in the fewest commits.

    After each, the dataset loads whole. With no limit, as in a folder, no two files change as one.
    """
    published, additions, deletions = release.published, release.additions, release.deletions
    if len(additions) + len(deletions) < (per_commit or 1):
        return Steps([], Step(additions, release.card, deletions), [])
    everything = Listing([*published.files, *additions])
    now, final = published.card.text, release.card or published.card.text
    pinned = release.cards.unchanged_text(everything) if additions else now
    # A file that is replaced under its own name changes what readers get, so it must come last.
    # The config's `files` come just before, so that they share the switch as far as they fit.
    listed = release.companions.changes
    paths = sorted(additions, key=lambda path: (published.is_loaded(path), path in listed))
    replaced = sum(map(published.is_loaded, paths))
    room = per_commit - 1 if per_commit else len(paths)
    if per_commit and len(deletions) + replaced <= room:
        switched, late, room = final, [], room - len(deletions)
    else:
        # The record of another tool's shards comes with the switch, and goes after all of them.
        late = [*(path for path in deletions if path not in release.retired), *release.retired]
        switched, deletions = release.cards.text(everything), []
        room -= len(release.retired) if per_commit else 0
    early = paths[: max(len(paths) - max(room, replaced), 0)]
    before = [Step({p: additions[p] for p in batch}) for batch in _batches(early, per_commit)]
    if pinned != now and (early or not per_commit):
        before.insert(0, Step(card=(now := pinned)))
    last = {path: additions[path] for path in paths[len(early) :]}
    switch = Step(last | (release.retired if late else {}), _changed(now, switched), deletions)
    after = [Step(deletions=batch) for batch in _batches(late, per_commit)]
    if final != switched:
        if not per_commit or len(after[-1].deletions) == per_commit:
            after.append(Step())
        after[-1].card = final
    return Steps(before, switch, after)


def _changed(old: str, new: str) -> str | None:
    return None if new == old else new


def _batches(paths: list[str], size: int | None) -> list[list[str]]:
    size = size or max(len(paths), 1)
    return [paths[at : at + size] for at in range(0, len(paths), size)]
