"""What a target holds at one revision. This, and never a checkpoint, says what is published."""

from __future__ import annotations

import hashlib
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, wraps
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from ..errors import TargetError
from ..model.links import Link
from ..model.naming import parse_shard_path
from ..model.schema import Type
from ..model.shards import KEYLESS, Blob, Identity
from ..model.values import digest
from ..schema.features import from_card
from ..storage.ranges import Fetch, open_exact_ranges, open_ranges
from ..targets.target import CARD, Erased, Moved, Snapshot, Target
from ..work.durable import replacing, sha256_of
from .card import Card, unreadable_card
from .data_files import implied_patterns, loadable, patterns_by_split, unlisted_data
from .index import Index, IndexedShard, IndexedSplit, Remembered, blob_of, decode_index
from .patterns import Listing
from .published_shard import UNREADABLE, PublishedShard

INDEXES_KEY = "shardship"
# The one entry of a card that stands in while a first release adds its files. It cannot load.
UNFINISHED = {"config_name": "default", "data_files": "unfinished-release.parquet"}
# Any other key of a `configs` entry is a setting of the reader for its format.
PLAIN_CONFIG_KEYS = {"config_name", "data_files", "data_dir", "default", "description", "version"}
_DOWNLOAD_BYTES = 32 << 20
_TRIES = 5
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _snapshot_and_card(target: Target, revision: str | None) -> tuple[Snapshot, bytes]:
    """Read both, and again if a folder's card was replaced between the listing and the read."""
    tries = count(1)
    while True:
        snapshot = target.snapshot(revision)
        try:
            return snapshot, target.read(snapshot, CARD) if CARD in snapshot.files else b""
        except Moved:
            if next(tries) == _TRIES:
                raise


def copy_file(read: Fetch, size: int, file: BinaryIO) -> Blob:
    sha256 = hashlib.sha256()
    for start in range(0, size, _DOWNLOAD_BYTES):
        part = read(start, min(start + _DOWNLOAD_BYTES, size))
        sha256.update(part)
        file.write(part)
    return Blob(file.tell(), sha256.hexdigest())


def _once(method: _Method) -> _Method:
    """Keep a method's answers. Unlike `functools.cache`, this lets them go with the object."""

    @wraps(method)
    def kept(self: Published, *arguments: str) -> Any:
        if (key := (method.__name__, *arguments)) not in self._answers:
            self._answers[key] = method(self, *arguments)
        return self._answers[key]

    return cast(_Method, kept)


class Published:
    def __init__(self, target: Target, revision: str | None = None) -> None:
        self.target, (self.snapshot, card) = target, _snapshot_and_card(target, revision)
        self.files = self.snapshot.files
        self.listing = Listing(self.files)
        try:
            self.card = Card(card.decode())
        except UnicodeDecodeError:
            raise unreadable_card("it is not UTF-8") from None
        self.configs = {k: v for k, v in self.card.entries("configs").items() if v != UNFINISHED}
        self.infos = self.card.entries("dataset_info")
        self.is_implied = not self.card.data.get("configs")
        unlisted = unlisted_data(self.files, self.card.body) if self.is_implied else []
        if splits := implied_patterns(unlisted):
            listed = [{"split": split, "path": paths} for split, paths in splits.items()]
            self.configs = {"default": {"config_name": "default", "data_files": listed}}
        pointers = self.card.data.get(INDEXES_KEY) or {}
        if not isinstance(pointers, dict) or not all(isinstance(p, str) for p in pointers.values()):
            raise TargetError(
                f"The card's `{INDEXES_KEY}` entry is not in a form that this version knows. "
                "Upgrade shardship, or remove the entry if it was edited by hand."
            )
        self.index_paths: dict[str, str] = pointers
        self.is_settled = False  # whether an earlier run found every link good at this revision
        self._answers: dict[tuple[object, ...], Any] = {}  # see `_once`
        self._copies: dict[str, Path] = {}
        self._footers: dict[str, Any] = {}

    @cached_property
    def base(self) -> Published:
        """What readers get. While our pull request is open, that is not what a run plans on."""
        return Published(self.target, self.snapshot.base) if self.snapshot.base else self

    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        try:
            return self.target.read(self.snapshot, path, start, stop)
        except TargetError as error:
            if self.snapshot.commit and getattr(error, "status", None) in (404, 410):
                raise Erased(
                    f"{path} has been erased from {self.target.name}, although the release "
                    f"{self.snapshot.commit[:7]} names it. `shardship log` shows the releases "
                    "that are left."
                ) from None
            raise

    def open_link(self, subset: str, link: Link) -> BinaryIO:
        """A file that a row links to. It is fetched only as far as it is read."""
        return open_ranges(partial(self.read, link.stored_path(subset)), link.blob.size)

    def holds(self, path: str, blob: Blob) -> bool:
        return path in self.files and self.files[path].matches(blob)

    def blob(self, path: str) -> Blob:
        """A file that the target knows no hash of is small, and is read."""
        file = self.files[path]
        return Blob(file.size, file.sha256.get()) if file.sha256 else blob_of(self.read(path))

    @_once
    def splits(self, subset: str) -> dict[str, list[str]]:
        """The files that a reader gets for each split."""
        entry = self.configs.get(subset, {})
        patterns = patterns_by_split(entry, self.files) if entry else {}
        return {
            split: loadable(self.listing.matching(each, entry.get("data_dir")))
            for split, each in patterns.items()
        }

    def paths(self, subset: str) -> list[str]:
        """The files that a reader gets, in all the splits."""
        return [path for paths in self.splits(subset).values() for path in paths]

    @cached_property
    def _loaded(self) -> set[str]:
        return {path for name in self.configs for path in self.paths(name)}

    def is_loaded(self, path: str) -> bool:
        """Whether any split has this file."""
        return path in self._loaded

    @_once
    def index(self, subset: str) -> Index | None:
        path = self.index_paths.get(subset, "")
        return decode_index(subset, path, self.read(path)) if path in self.files else None

    def _entries(self, subset: str) -> dict[str, IndexedSplit]:
        return index.splits if (index := self.index(subset)) else {}

    @_once
    def indexed_splits(self, subset: str) -> dict[str, IndexedSplit]:
        """The index's splits, as far as the card still gives the same files for them."""
        entries, listed = self._entries(subset), self.splits(subset)
        return {
            name: split
            for name, split in entries.items()
            if name in listed
            and self._present(s.path for s in split.shards) == self._present(listed[name])
            and not self._was_pushed_over(split)
        }

    def _was_pushed_over(self, split: IndexedSplit) -> bool:
        """Whether `push_to_hub` has written its own shards anew, and deleted those of a patch."""
        ours = [shard for shard in split.shards if shard.content]
        theirs = [shard for shard in split.shards if not shard.content]
        is_rewritten = any(s.path in self.files and not self.holds(s.path, s.blob) for s in theirs)
        return is_rewritten and bool(ours) and not self._present(shard.path for shard in ours)

    def _present(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if path in self.files]

    def known_splits(self, subset: str) -> dict[str, IndexedSplit]:
        """The indexed splits, and those that keep only the record that their rows were deleted."""
        entries, listed = self._entries(subset).items(), self.splits(subset)
        emptied = {name: each for name, each in entries if not each.shards and name not in listed}
        return self.indexed_splits(subset) | emptied

    def patched_splits(self, subset: str) -> dict[str, IndexedSplit]:
        """Those that have been changed since their last whole upload."""
        return {name: split for name, split in self.known_splits(subset).items() if split.patches}

    def shard_size(self, subset: str) -> int:
        """The size that the subset's shards were cut to, or 0 if that was the default."""
        sizes = (split.shard_size for split in self.indexed_splits(subset).values())
        return next(filter(None, sizes), 0)

    @_once
    def shard_paths(self, subset: str) -> dict[str, list[str]]:
        """Each split's files, with those that only the index knows of because they are missing."""
        indexed = self.indexed_splits(subset).items()
        return self.splits(subset) | {k: [shard.path for shard in v.shards] for k, v in indexed}

    @_once
    def shards(self, subset: str, split: str) -> list[PublishedShard]:
        paths = self.shard_paths(subset).get(split, [])
        return [PublishedShard(self, subset, split, path) for path in paths]

    def all_shards(self, subset: str) -> list[PublishedShard]:
        return [shard for split in self.splits(subset) for shard in self.shards(subset, split)]

    @_once
    def intact_shards(self, subset: str) -> dict[str, IndexedShard]:
        shards = (shard for split in self._entries(subset).values() for shard in split.shards)
        return {shard.path: shard for shard in shards if self.holds(shard.path, shard.blob)}

    def linked_fields(self, subset: str) -> set[str]:
        splits = self._entries(subset).values()
        return {label for split in splits for shard in split.shards for label in shard.linked}

    @_once
    def dead_addresses(self, subset: str) -> set[str]:
        """Those of its links' addresses that do not lead here, as after a squash or a move."""
        addresses = {shard.address for shard in self.intact_shards(subset).values()} - {""}
        doubtful = set() if self.is_settled else addresses
        return {each for each in doubtful if not self.target.answers_at(each)}

    def is_parquet(self, subset: str) -> bool:
        return all(path.endswith(".parquet") for path in self.paths(subset))

    def is_plain_parquet(self, subset: str) -> bool:
        """Whether a reader gets just what its Parquet files hold."""
        return self.is_parquet(subset) and self.configs[subset].keys() <= PLAIN_CONFIG_KEYS

    @property
    def default_subset(self) -> str | None:
        return next((name for name, entry in self.configs.items() if entry.get("default")), None)

    def conversion(self) -> str:
        """The command that publishes this dataset over itself, as Parquet."""
        name = self.target.name
        if self.snapshot.commit:
            return f"shardship upload hf://datasets/{name} --repo {name}"
        return shlex.join(["shardship", "upload", name, "--out", f"{name}-parquet"])

    @_once
    def schema(self, subset: str) -> Type | None:
        """The types that a reader gets: the card's, or else those of the first shard."""
        if features := self.infos.get(subset, {}).get("features"):
            return from_card(features)
        if not (paths := self.paths(subset)):
            return None
        from ..schema.arrow import stated_type

        try:
            return stated_type(self.parquet(paths[0]).schema_arrow)
        except UNREADABLE:
            return None

    def identity(self, subset: str) -> Identity:
        """What tells the subset's rows apart: a key, if any of its splits has one."""
        known = [split.identity for split in self.indexed_splits(subset).values()]
        return next((each for by in ("key", "asset") for each in known if each.by == by), KEYLESS)

    def remembered(self, subset: str) -> Remembered:
        index = self.index(subset)
        return index.remembered if index else Remembered()

    def positions(self, subset: str) -> dict[str, int]:
        """For each writer, how far its journal has been published."""
        index = self.index(subset)
        return index.writers if index else {}

    def unlisted_shards(self) -> list[Blob]:
        """Shards that an interrupted release has already added."""
        return [
            Blob(file.size, file.sha256.get())
            for path, file in self.files.items()
            if not self.is_loaded(path) and file.sha256 and parse_shard_path(path)
        ]

    def parquet(self, path: str) -> Any:
        """Opens a published shard, fetching only its footer."""
        import pyarrow.parquet as pq

        if path not in self.files:
            raise FileNotFoundError(path)
        if not path.endswith(".parquet"):
            raise ValueError(f"{path} is not Parquet")
        size = self.files[path].size
        reader = self._copies.get(path) or open_exact_ranges(partial(self.read, path), size)
        parquet = pq.ParquetFile(reader, metadata=self._footers.get(path), pre_buffer=True)
        self._footers[path] = parquet.metadata
        return parquet

    def copy(self, path: str, file: BinaryIO) -> Blob:
        size = (self.files.get(path) or self.snapshot.linked.get()[path]).size
        return copy_file(partial(self.read, path), size, file)

    def keep_copy(self, path: str, folder: Path) -> None:
        """Fetch a shard whole, and read it from that folder from now on."""
        file = self.files[path]
        copy = folder / digest(path, file.version)
        if not (copy.is_file() and file.sha256 and sha256_of(copy) == file.sha256.get()):
            with replacing(copy) as local:
                self.copy(path, local)
        self._copies[path] = copy

    @contextmanager
    def download(self, path: str) -> Iterator[tuple[BinaryIO, Blob]]:
        with tempfile.TemporaryFile() as file:
            yield file, self.copy(path, file)
