"""One shard of a published split, whoever wrote it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from msgspec.structs import replace

from ..errors import TargetError
from ..model.links import Link
from ..model.naming import parse_shard_path
from ..model.schema import Type
from ..model.shards import KEYLESS, Identity, Leniency
from ..model.values import Values
from ..targets.target import Erased
from .index import IndexedShard, PackRange

if TYPE_CHECKING:
    from ..model.arrays import Columns
    from .fingerprints import Fingerprints
    from .published import Published

UNREADABLE = (ValueError, OSError, Erased)
"""What reading a missing or damaged shard raises."""


class Fingerprinted(NamedTuple):
    """What a comparison knows of a shard's rows."""

    prints: Fingerprints
    checksum: int | None  # None if it came from an index of format 2


def damaged(path: str) -> TargetError:
    return TargetError(
        f"{path} is missing or damaged, and a patch cannot make it again. Upload the whole "
        "source, or `revert` to a release that is whole."
    )


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Reports a shard that a patch needs and cannot read."""
    try:
        yield
    except UNREADABLE:
        raise damaged(path) from None


class PublishedShard:
    """Whatever reads its rows imports pyarrow only then."""

    def __init__(self, published: Published, subset: str, split: str, path: str) -> None:
        self.published, self.subset, self.split, self.path = published, subset, split, path
        self.file = published.files.get(path)
        self.entry = published.intact_shards(subset).get(path)
        index = published.index(subset)
        self._split = index.splits.get(split) if index else None
        self.identity = self._split.identity if self._split else KEYLESS
        self._fingerprinted: dict[tuple[Identity, Leniency], Fingerprinted] = {}

    @property
    def id(self) -> str:
        """Equal for shards that hold the same rows."""
        content = self.entry and self.entry.content
        return content or f"{self.path} {self.file and self.file.version}"

    @property
    def version(self) -> str | None:
        """Equal for files with the same bytes, whichever target holds them."""
        return self.file and (self.file.sha256.get() if self.file.sha256 else self.file.version)

    @property
    def schema(self) -> Type:
        return self.published.schema(self.subset) or Type("struct")

    @property
    def has_dead_links(self) -> bool:
        return bool(self.entry and self.entry.address in self.published.dead_addresses(self.subset))

    @property
    def is_appended(self) -> bool:
        return bool(self.entry and self.entry.appended)

    @property
    def is_damaged(self) -> bool:
        """Another tool may write a shard again under the same name, which we never do."""
        is_ours = self.split in self.published.indexed_splits(self.subset)
        return not self.file or bool(is_ours and not self.entry and parse_shard_path(self.path))

    @cached_property
    def footer(self) -> Any:
        """Its Parquet metadata. None if the shard cannot be read."""
        try:
            return self.published.parquet(self.path).metadata
        except UNREADABLE:
            return None

    @property
    def rows(self) -> int:
        if self.entry:
            return self.entry.rows
        return self.footer.num_rows if self.footer else 0

    @property
    def num_bytes(self) -> int:
        """About how much memory its rows take."""
        if self.entry:
            return self.entry.num_bytes
        if not (footer := self.footer):
            raise damaged(self.path)
        return sum(footer.row_group(n).total_byte_size for n in range(footer.num_row_groups))

    @property
    def filled(self) -> dict[str, int]:
        """For each asset field, the rows that have a file there, if the index says."""
        return self.entry.filled if self.entry else {}

    def span(self, part: str, identity: Identity) -> PackRange | None:
        """Where the index has its `keys` or its `digests`, if they can be used."""
        span: PackRange | None = getattr(self.entry, part, None)
        if not span or not self._split or self.identity != identity:
            return None
        pack = self._split.packs.get(span[0])
        return span if pack and self.published.holds(span[0], pack) else None

    def indexed(self, identity: Identity) -> IndexedShard:
        """What the next index is to say of it, if its split's rows are known by `identity`."""
        if self.entry:
            is_usable = self.span("digests", identity)
            return self.entry if is_usable else replace(self.entry, keys=None, digests=None)
        num_bytes, blob = self.num_bytes, self.published.blob(self.path)
        return IndexedShard(self.path, blob.size, blob.sha256, self.rows, num_bytes)

    def fingerprinted(
        self, identity: Identity | None = None, leniency: Leniency = Leniency.NONE
    ) -> Fingerprinted:
        """From the index if it can say, and otherwise from the rows. Each is fetched once."""
        from .fingerprints import Fingerprints

        identity = identity or self.identity
        if (key := (identity, leniency)) not in self._fingerprinted:
            if not leniency and self.entry and (span := self.span("digests", identity)):
                prints = Fingerprints.unpack(self.published.read(*span))
                checksum = int(self.entry.checksum, 16) if self.entry.checksum else None
                self._fingerprinted[key] = Fingerprinted(prints, checksum)
            else:
                self._fingerprinted[key] = self.read_fingerprints(identity, leniency)
        return self._fingerprinted[key]

    def read_fingerprints(
        self, identity: Identity, leniency: Leniency = Leniency.NONE, names: list[str] | None = None
    ) -> Fingerprinted:
        from .fingerprints import Fingerprints, fingerprint

        runs, checksum = [], 0
        for columns in self.columns(names):
            prints = fingerprint(columns, identity, leniency)
            checksum += prints.checksum()
            runs.append(prints.narrowed())
        return Fingerprinted(Fingerprints.join(runs), checksum % 2**64)

    def columns(self, names: list[str] | None = None, positions: Any = None) -> Iterator[Columns]:
        from .published_rows import shard_columns

        return shard_columns(self.published, self.subset, self.path, names, positions)

    def values(self, positions: list[int], names: list[str] | None = None) -> Iterator[Values]:
        """The rows at rising positions, as plain values: whole, or only these columns."""
        from ..model.columns import to_values

        for columns in self.columns(names, positions):
            for values in zip(*map(to_values, columns.values()), strict=True):
                yield dict(zip(columns, values, strict=True))

    def open_link(self, link: Link) -> AbstractContextManager[BinaryIO] | None:
        is_there = link.stored_path(self.subset) in self.published.snapshot.linked.get()
        return self.published.open_link(self.subset, link) if is_there else None
