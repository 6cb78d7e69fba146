"""The cards of a release. A reader gets the files that the card's patterns match at that moment.

At rest a split has one glob. While old and new files stand side by side, it is *pinned*: the
glob gives way to patterns that match only the one set or the other.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..config.model import Config
from ..dataset.card_body import release_body
from ..dataset.data_files import patterns_by_split
from ..dataset.index import Index
from ..dataset.patterns import Listing, patterns_for
from ..dataset.published import INDEXES_KEY, PLAIN_CONFIG_KEYS, UNFINISHED, Published
from ..model.findings import Finding
from ..model.questions import secret_found
from ..model.secrets import secret_in
from ..storage.finder import Finder
from ..targets.target import CARD
from .companions import Companions, read_listed_files
from .desired import Desired, split_order

Entry = dict[str, Any]


@dataclass(frozen=True)
class CardSettings:
    """What the config says of the card, and of the files that go with it."""

    repo: str | None = None
    metadata: dict[str, Any] | None = None
    body: str | None = None
    default_subset: str | None = None
    companions: Companions = field(default_factory=Companions)


def card_settings(config: Config, root: Finder) -> CardSettings:
    files = None if config.files is None else read_listed_files(config, root)
    leaks = _secrets({CARD: f"{config.card!r}\n{config.card_body}", **(files or {})})
    companions = Companions([*config.subsets], files, config.card_body, leaks)
    return CardSettings(
        config.repo, config.card, config.card_body, config.default_subset, companions
    )


def _secrets(contents: dict[str, str | bytes]) -> list[Finding]:
    kinds = {path: secret_in(content) for path, content in contents.items()}
    return [secret_found(kind, path) for path, kind in kinds.items() if kind]


class Cards:
    """Makes the card that gives readers the `desired` subsets, among any set of files."""

    def __init__(
        self, published: Published, desired: dict[str, Desired], settings: CardSettings
    ) -> None:
        self._published, self._desired, self.settings = published, desired, settings

    def text(self, listing: Listing) -> str:
        return self.text_and_notices(listing)[0]

    def text_and_notices(self, listing: Listing) -> tuple[str, list[str]]:
        published, desired, settings = self._published, self._desired, self.settings
        card = published.card
        infos = published.infos | {name: subset.info for name, subset in desired.items()}
        indexes = published.index_paths | {name: each.index_path for name, each in desired.items()}
        ours = {
            "configs": self._configs(listing),
            "dataset_info": [info for info in infos.values() if info],
            INDEXES_KEY: {name: path for name, path in indexes.items() if path},
        }
        has_files = settings.default_subset or any(each.splits for each in desired.values())
        was = [info for info in published.infos.values() if info], published.index_paths
        if not has_files and (ours["dataset_info"], ours[INDEXES_KEY]) == was:
            ours = {}  # another tool's way of writing these is no reason for a release
        data = {key: value for key, value in card.data.items() if value != [UNFINISHED]}
        data |= (settings.metadata or {}) | ours
        data = {key: value for key, value in data.items() if value or key not in ours}
        body, notices = release_body(card, data, settings.body, self._index, settings.repo)
        text = card.edited(data, body)
        return text, [*notices, *self._notices(listing)] if text != card.text else notices

    def _index(self, name: str) -> Index | None:
        return self._desired[name].index if name in self._desired else self._published.index(name)

    def unchanged_text(self, listing: Listing) -> str:
        """The card that keeps readers on what they get now. With nothing to get, it cannot load."""
        published, card = self._published, self._published.card
        entries = [_entry(published, name, {}, listing) for name in published.configs]
        return card.edited(card.data | {"configs": entries or [UNFINISHED]}, card.body)

    def _configs(self, listing: Listing) -> list[Entry]:
        published, default = self._published, self.settings.default_subset
        entries = [
            _entry(published, name, self._replaced(name), listing)
            for name in dict.fromkeys([*published.configs, *self._desired])
        ]
        listed = [entry for entry in entries if entry]
        if not any(entry.get("config_name") == default for entry in listed):
            return listed
        unmarked = [{k: v for k, v in entry.items() if k != "default"} for entry in listed]
        return [e | {"default": True} if e.get("config_name") == default else e for e in unmarked]

    def _replaced(self, name: str) -> dict[str, list[str]]:
        return self._desired[name].splits if name in self._desired else {}

    def _notices(self, listing: Listing) -> Iterator[str]:
        """What the card at rest cannot say with the patterns that one would expect."""
        for name in self._published.configs:
            for split in _disturbed(self._published, name, self._replaced(name), listing):
                yield (
                    f"the card now lists the files of {name}/{split} by name, because its pattern "
                    "would have taken in the new shards."
                )
        for name, subset in self._desired.items():
            for split, paths in subset.splits.items():
                if len(patterns_for(split, paths, listing)) > 1:
                    yield (
                        f"no one pattern matches just the shards of {name}/{split}, so the Hub's "
                        "code for pandas and Polars reads only some of them. Move other files "
                        f"out of {posixpath.dirname(paths[0])}/, and upload again."
                    )


def _disturbed(
    published: Published, name: str, replaced: dict[str, list[str]], listing: Listing
) -> dict[str, list[str]]:
    """The files of each split that stays, if its patterns would now match others too."""
    if name not in published.configs:
        return {}
    entry, loaded = published.configs[name], published.splits(name)
    folder = entry.get("data_dir")
    # With no `data_files`, readers go by file names, and any new file could change what they find.
    is_open = "data_files" not in entry and not folder
    if is_open and any(path not in published.files for path in listing.paths):
        return {split: paths for split, paths in loaded.items() if split not in replaced}
    return {
        split: loaded[split]
        for split, patterns in patterns_by_split(entry, published.files).items()
        if split not in replaced and {*listing.matching(patterns, folder)}.difference(loaded[split])
    }


def _entry(
    published: Published, name: str, replaced: dict[str, list[str]], listing: Listing
) -> Entry | None:
    """A subset's `configs` entry, with these splits replaced and the others as they load now."""
    entry = published.configs.get(name, {"config_name": name, "data_files": []})
    changed = _disturbed(published, name, replaced, listing) | replaced
    if not changed:
        return entry if name in published.configs else None
    patterns = patterns_by_split(entry, published.files) if name in published.configs else {}
    as_written = {
        each.get("split"): each for each in entry.get("data_files") or () if type(each) is dict
    }
    if folder := entry.get("data_dir"):  # the patterns below start from the repo's top
        patterns = {s: [posixpath.join(folder, p) for p in each] for s, each in patterns.items()}
        as_written = {}
    listed = []
    for split in split_order(patterns, replaced):
        if split in as_written and split not in changed:
            listed.append(as_written[split])
            continue
        paths = patterns[split] if split not in changed else None
        paths = paths or patterns_for(split, changed[split], listing) or [UNFINISHED["data_files"]]
        listed.append({"split": split, "path": paths[0] if len(paths) == 1 else paths})
    rest = {key: value for key, value in entry.items() if key != "data_dir"}
    if replaced and not published.is_parquet(name):  # the Parquet reader would refuse the others
        rest = {key: value for key, value in rest.items() if key in PLAIN_CONFIG_KEYS}
    return rest | {"data_files": listed} if listed else None
