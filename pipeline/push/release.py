"""The release plan: the files to add, the new card, and the files to delete.

`diff` shows it, and `upload` and `revert` apply it.
"""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from ..dataset.card_body import refreshed_body
from ..dataset.data_files import is_numbered_shard, matching, patterns_by_split, tables_among
from ..dataset.index import blob_of
from ..dataset.published import INDEXES_KEY, UNFINISHED, Published
from ..model import naming
from ..targets.target import CARD, Addition
from .wanted import Wanted, split_order

Entry = dict[str, Any]


@dataclass
class Release:
    wanted: dict[str, Wanted]
    additions: dict[str, Addition]
    card: str | None = None  # None if it stays as it is
    deletions: list[str] = field(default_factory=list)
    # Needed only when all of this does not fit in one commit:
    interim_card: str | None = None  # keeps readers on the old files while new ones arrive
    retired: dict[str, Addition] = field(default_factory=dict)  # says what is left to delete
    notices: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.additions or self.deletions or self.card is not None)


def plan_release(
    published: Published,
    wanted: dict[str, Wanted],
    repo: str | None,
    metadata: dict[str, Any] | None = None,
    body: str | None = None,
) -> Release:
    files = {path: each for subset in wanted.values() for path, each in subset.files.items()}
    release = Release(wanted, {p: a for p, a in files.items() if not _is_there(published, p, a)})
    arriving = [path for path in release.additions if path not in published.files]
    card = published.card

    entries = {
        name: _entry(
            published, name, wanted[name].splits if name in wanted else {}, arriving, release
        )
        for name in [*published.configs, *(n for n in wanted if n not in published.configs)]
    }
    configs = {name: entry for name, entry in entries.items() if entry}
    infos = published.infos | {name: subset.info for name, subset in wanted.items()}
    indexes = published.index_paths | {name: subset.index_path for name, subset in wanted.items()}
    ours = {
        "configs": list(configs.values()),
        "dataset_info": [info for info in infos.values() if info],
        INDEXES_KEY: {name: path for name, path in indexes.items() if path},
    }
    data = {key: value for key, value in card.data.items() if value != [UNFINISHED]}
    data = {k: v for k, v in (data | (metadata or {}) | ours).items() if v or k not in ours}
    if body is None and data != card.data:
        described = {name: info for name, info in infos.items() if info and indexes.get(name)}
        body = refreshed_body(card.body, described, repo)
    text = card.edited(data, card.body if body is None else body)
    release.card = text if text != card.text else None

    _plan_deletions(published, release, configs)
    if not published.configs and (tables := tables_among(published.files)):
        release.notices.append(
            f"{tables[0]} stays, but `load_dataset` will no longer pick it up by itself. "
            "If it is part of the dataset, list it under `configs` in the card."
        )
    if arriving:
        release.interim_card = _interim_card(published, arriving)
    return release


def _is_there(published: Published, path: str, addition: Addition) -> bool:
    if not published.holds(path, addition.blob):
        return False
    if published.files[path].sha256:
        return True
    # Git itself holds it, so only its size is known. A readable index has been checked already.
    owner = naming.index_owner(path) or ""
    is_checked = path == published.index_paths.get(owner) and published.index(owner)
    return bool(is_checked) or blob_of(published.read(path)) == addition.blob


def _entry(
    published: Published,
    name: str,
    replaced: dict[str, list[str]],
    arriving: list[str],
    release: Release | None = None,
) -> Entry | None:
    """A subset's `configs` entry, with these splits replaced and the others as they load now."""
    entry = published.configs.get(name, {"config_name": name, "data_files": []})
    patterns = patterns_by_split(entry, published.files) if name in published.configs else {}
    folder = entry.get("data_dir")
    # With no `data_files`, readers go by file names, and new files could change what they find.
    is_open = "data_files" not in entry and bool(arriving) and not folder
    loaded = published.splits(name)
    pinned = {
        split: loaded[split]
        for split, each in patterns.items()
        if split not in replaced
        and (is_open or {*matching(entry, each, arriving)}.difference(loaded[split]))
    }
    if not replaced and not pinned:
        return entry
    if release:
        release.notices += [
            f"the card now lists the files of {name}/{split} by name, because its pattern would "
            "have taken in the new shards."
            for split in pinned
        ]
    if folder:  # the lists below start from the repo's top
        patterns = {s: [posixpath.join(folder, p) for p in each] for s, each in patterns.items()}
    paths = patterns | pinned | replaced
    as_written = {
        each.get("split"): each for each in entry.get("data_files") or () if type(each) is dict
    }
    listed = [
        {"split": split, "path": paths[split]}
        if folder or split in pinned or split in replaced or split not in as_written
        else as_written[split]
        for split in split_order(patterns, replaced)
    ]
    rest = {key: value for key, value in entry.items() if key != "data_dir"}
    return rest | {"data_files": listed} if listed else None


def _interim_card(published: Published, arriving: list[str]) -> str | None:
    entries = [_entry(published, name, {}, arriving) for name in published.configs]
    card = published.card
    text = card.edited(card.data | {"configs": entries or [UNFINISHED]}, card.body)
    return text if text != card.text else None


def _plan_deletions(published: Published, release: Release, configs: dict[str, Entry]) -> None:
    """Only files that are shown to be a replaced split's own, and that nothing else loads."""
    needed = {CARD}
    for subset in release.wanted.values():
        needed |= {*subset.files, *subset.kept}
    for entry in configs.values():
        for patterns in patterns_by_split(entry, published.files).values():
            needed.update(matching(entry, patterns, published.files))
    for name, subset in release.wanted.items():
        own = [
            path
            for path in published.files
            if naming.index_owner(path) == name
            or naming.shard_owner(path) in [(name, split) for split in subset.splits]
        ]
        # Another tool's shards are known only by the card, so once that changes, by this list.
        taken_over = _still_retired(published, name) + [
            path
            for split in subset.splits
            for path in published.splits(name).get(split, ())
            if path.endswith(".parquet") and (not published.is_implied or is_numbered_shard(path))
        ]
        taken_over = sorted({*taken_over} & published.files.keys() - {*own} - needed)
        release.deletions += [path for path in own if path not in needed] + taken_over
        retired = naming.retired_path(name)
        if taken_over:
            content = msgspec.json.encode({p: published.files[p].version for p in taken_over})
            release.retired[retired] = Addition(blob_of(content), partial(bytes, content))
        if retired in published.files:
            release.deletions.append(retired)


def _still_retired(published: Published, name: str) -> list[str]:
    path = naming.retired_path(name)
    try:
        content = published.read(path) if path in published.files else b"{}"
        versions = msgspec.json.decode(content, type=dict[str, str])
    except msgspec.DecodeError:
        return []
    files = published.files
    return [path for path, was in versions.items() if path in files and files[path].version == was]
