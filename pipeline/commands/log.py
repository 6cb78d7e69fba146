"""`log`: the releases, newest first. It never reads the rows of a shard.

A commit's record answers for a release of ours. Any other costs a look at its card and indexes.
"""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from itertools import islice
from typing import Any, Unpack

from msgspec.structs import asdict, replace

from ..compare.releases import compare_subset, indexes_suffice
from ..compare.subsets import Comparison
from ..config.options import Keywords, Location
from ..dataset.commits import Record, Rows
from ..dataset.history import History, PastRelease
from ..dataset.published import Published
from ..errors import ConfigError, TargetError
from ..execution.threads import REQUESTS_AT_ONCE, fan_out
from ..run.opening import open_target
from ..run.overview import chosen_subsets, read_revision, row_count
from ..targets.target import Target
from .calls import command, progress_for
from .requests import target_request

_FEW_TAGS = 8


@command()
def log(config: Location | None = None, **options: Unpack[Keywords]) -> dict[str, Any]:
    """The releases, newest first, up to `limit` of them. Returns what `--json` prints."""
    limit = options.pop("limit", None)
    request = target_request(config, **options)
    if limit is not None and limit < 1:
        raise ConfigError(f"--limit: {limit} is not a count. Give 1 or more.")
    target = open_target(request, progress_for())
    head = read_revision(target, request.revision)
    names = chosen_subsets(request, head) if request.subsets else None
    if not head.snapshot.commit:
        return _log_of_folder(head, names)
    history = History(target, head.snapshot)

    @lru_cache(2 * REQUESTS_AT_ONCE)
    def published(commit: str) -> Published:
        found = head if commit == head.snapshot.commit else Published(target, commit)
        history.remember(found.snapshot)
        return found

    def rows_of(release: PastRelease) -> Rows | None:
        record = release.switch.record or Record()
        if stated := _stated_rows(record, names):
            return stated
        try:
            before = published(release.parent) if release.parent else None
            return _found_rows(before, published(release.switch.id), names, record)
        except TargetError:  # its card cannot be read, or it is erased or of a newer format
            return Rows()

    releases = list(islice(history.releases(), limit))
    counts = fan_out(rows_of, releases)
    tags, stored = _tags_by_commit(target, history), target.stored()
    erased = history.erased(stored, releases[-1].id) if stored is not None else None
    entries = [
        {
            "commit": release.id,
            "date": release.switch.date.isoformat(timespec="seconds"),
            "tags": [tag for commit in release.commits for tag in tags.get(commit.id, ())],
            "message": release.switch.words,
            "rows": asdict(rows),
            "operation": release.switch.record and release.switch.record.operation,
            "erased": None if erased is None else release.id in erased,
        }
        for release, rows in zip(releases, counts, strict=True)
        if rows
    ]
    return {"target": target.name, "releases": entries, "storage": _storage(head, stored)}


def _log_of_folder(head: Published, names: list[str] | None) -> dict[str, Any]:
    """A folder keeps only its present release."""
    rows = asdict(Rows(row_count(head, names or list(head.configs))))
    entry: dict[str, Any] = {"commit": None, "date": None, "tags": [], "message": None}
    entry |= {"rows": rows, "operation": None, "erased": False}
    size = sum(file.size for file in (head.files | head.snapshot.linked.get()).values())
    storage = {"present": size, "history": size}
    return {"target": head.target.name, "releases": [entry], "storage": storage}


def _storage(head: Published, stored: dict[str, int] | None) -> dict[str, int | None]:
    """The bytes in large-file storage, where a file counts once however many commits have it."""
    files = (head.files | head.snapshot.linked.get()).values()
    present = {file.sha256.get(): file.size for file in files if file.sha256}
    history = None if stored is None else sum(stored.values())
    return {"present": sum(present.values()), "history": history}


def _tags_by_commit(target: Target, history: History) -> dict[str, list[str]]:
    """Finding a tag's commit takes a request. Among many, the commits' records are believed."""
    names = sorted(target.refs().tags)
    commits: dict[str, str | None] = {}
    if len(names) > _FEW_TAGS:
        claims = [
            (each.record.tag.replace("{commit}", each.id[:7]), each.id)
            for each in history.revisions()
            if each.record and each.record.tag
        ]
        times = Counter(name for name, _ in claims)
        commits = {name: commit for name, commit in claims if times[name] == 1}
    unknown = [name for name in names if name not in commits]
    commits |= zip(unknown, fan_out(target.commit_of, unknown), strict=True)
    tags: dict[str, list[str]] = {}
    for name in names:
        tags.setdefault(str(commits[name]), []).append(name)
    return tags


def _stated_rows(record: Record, only: list[str] | None) -> Rows | None:
    """The counts for these subsets, or for all, if the record has every one of them."""
    parts = [record.subsets.get(name) for name in only] if only else [record.rows]
    counts = [asdict(part or Rows()) for part in parts]
    if any(None in each.values() for each in counts):
        return None
    return Rows(**{kind: sum(each[kind] for each in counts) for kind in counts[0]})


def _found_rows(
    before: Published | None, now: Published, only: list[str] | None, record: Record
) -> Rows | None:
    """The counts that cards and indexes give. None if there was no dataset yet."""
    every = list(now.configs | (before.configs if before else {}))
    if not every:
        return None
    names = only or every
    total = row_count(now, names)
    if not before or not any(map(before.splits, names)):
        return Rows(total, total, 0, 0)
    if record.rows and record.rows.added is not None and set(names) >= set(every):
        return replace(record.rows, total=total)
    if not all(indexes_suffice(before, now, name) for name in names):
        return Rows(total)
    try:
        subsets = [compare_subset(Comparison(False), before, now, name) for name in names]
    except TargetError:  # the fingerprints have been erased
        return Rows(total)
    splits = [split.rows for subset in subsets for split in subset.splits]
    added, changed = sum(each.added for each in splits), sum(each.changed for each in splits)
    return Rows(total, added, changed, sum(each.removed for each in splits))
