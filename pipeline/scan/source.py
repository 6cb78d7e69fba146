"""What every source of rows has in common."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, TypeAlias, cast

from msgspec.structs import astuple

from ..config.model import Subset
from ..dataset.published import Published
from ..model import limits
from ..model.assets import Asset, File
from ..model.fields import FieldPath
from ..model.findings import Finding, notice
from ..model.schema import Type
from ..model.values import Rows, digest, pack
from ..readers.reading import BLOCK_BYTES, runs
from ..storage.finder import Finder
from ..storage.media import media_kind
from ..work.scanned import FolderSplits
from .discovery import data_files, some_files
from .patterns import fits_pattern

if TYPE_CHECKING:
    from ..model.batches import Batch
    from ..readers.table import Table


@dataclass
class InPlace:
    """A table's first `rows` rows, which need no copy."""

    table: Table
    file: File | None  # None for the caller's data in memory
    rows: int
    split: str = ""
    base: str = ""


Part: TypeAlias = "Rows | Batch | InPlace"


class Source(ABC):
    """Gives one subset's rows, in whichever form it has them."""

    def __init__(self, subset: Subset, finder: Finder, listing: list[str] | None = None) -> None:
        """`listing` is the files under `base`, if the caller has listed them already."""
        self.subset, self.finder, self._listed = subset, finder, listing
        self.base = finder.normalise(subset.base or "")
        self._limit: int | None = None
        # `find_inputs` sets these. A scan is reused while they stay the same.
        self.files: list[File] = []  # that the rows are read from
        self.names: list[str] = []  # of the files whose mere presence shapes the rows
        self.version = ""  # of rows that come from no file under root
        self.split_folders: FolderSplits | None = None
        # These are whole once `parts` has ended.
        self.findings: list[Finding] = []
        self.assets: list[Asset] = []
        self.types: dict[FieldPath, Type] = {}
        self.credits: dict[tuple[str, str], None] = {}  # a label and a text each, for the card
        self.taken = Counter[str]()  # rows, by split. A split with none is listed too
        self.is_by_split = False  # whether a hook or the caller gave a dict of splits
        self.has_semicolons = False  # between the cells of any manifest
        self.share_read = 0.0  # of the manifests' bytes

    @abstractmethod
    def find_inputs(self) -> None:
        """Look at what the rows depend on, without reading any."""

    @abstractmethod
    def read(self) -> Iterator[Part]:
        """The parts, each of which has been through `placed`."""

    def parts(self, limit: int | None) -> Iterator[Part]:
        """At most `limit` rows of each split. Neighbouring `Rows` are joined to fill a batch."""
        # With any of these, the splits are only known in the next stage.
        is_split_later = self.subset.split_column or self.subset.shares or self.split_folders
        self._limit = None if is_split_later else limit
        for place, alike in groupby(self.read(), _place_of_rows):
            if not place:
                yield from alike
                continue
            measured = (self._storable(cast(Rows, rows)) for rows in alike)
            for run in runs(measured, lambda each: each[1], BLOCK_BYTES):
                joined = Rows.empty(*place)
                for rows, _ in run:
                    joined.values += rows.values
                    joined.manifests += rows.manifests
                    joined.lines += rows.lines
                yield joined

    def rows_left(self) -> int | None:
        if self._limit or not self.share_read:
            return None
        return round(self.taken.total() * (1 / self.share_read - 1))

    def placed(self, parts: Iterable[Part], split: str, base: str) -> Iterator[Part]:
        """Gives the parts their split and base, and stops reading when the split has enough."""
        if self.taken.setdefault(split, 0) == self._limit:
            return
        for part in parts:
            room = sys.maxsize if self._limit is None else self._limit - self.taken[split]
            if isinstance(part, Rows):
                part = part.pick(range(count := min(len(part.lines), room)))
            elif isinstance(part, InPlace):
                part.rows = count = min(part.rows, room)
                self.findings += part.table.notices()
            else:
                part = part.slice(0, count := min(len(part), room))
            part.split, part.base = split, base
            self.taken[split] += count
            yield part
            if count == room:
                return

    @cached_property
    def listing(self) -> list[str]:
        """The files under `base`, apart from the media that the config lists in `files`."""
        paths = data_files(self.finder, self.base) if self._listed is None else self._listed
        for entry in self.subset.listed_files:
            for pattern in (entry, f"{entry.rstrip('/')}/**/*"):
                paths = [p for p in paths if not (media_kind(p) and fits_pattern(p, pattern))]
        return paths

    def left_out(self, paths: list[str], reason: str) -> None:
        if paths:
            self.findings.append(notice(f"{reason}, so no row: {some_files(paths)}"))

    def bad_row(self, path: str, complaint: str, line: int = 0) -> None:
        """Report a row that is left out."""
        self.findings.append(Finding("bad_row", (complaint,), path, line or None))

    def _storable(self, rows: Rows) -> tuple[Rows, int]:
        """The rows that can be packed, and their size then. Any other is reported."""
        try:
            return rows, len(pack(astuple(rows)))
        except (UnicodeError, RecursionError):
            rows = rows.pick([at for at in range(len(rows.lines)) if self._can_store(rows, at)])
            return rows, len(pack(astuple(rows)))

    def _can_store(self, rows: Rows, at: int) -> bool:
        try:
            # Nested more deeply than among other rows, so a row that passes here passes there.
            pack([[[[rows.values[at], rows.manifests[at]]]]])
            return True
        except UnicodeError:
            complaint = "the row holds text that is not valid Unicode. Correct it."
        except RecursionError:
            complaint = f"the row is nested over {limits.NESTING} levels deep. Flatten it."
        manifest = rows.manifests[at].encode(errors="replace").decode()
        self.bad_row(manifest, complaint, rows.lines[at])
        return False


def _place_of_rows(part: Part) -> tuple[str, str] | None:
    return (part.split, part.base) if isinstance(part, Rows) else None


class PublishedRows(Source):
    """A subset of a published dataset."""

    def __init__(self, subset: Subset, finder: Finder, origin: Published) -> None:
        super().__init__(subset, finder)
        self._origin, self._name = origin, str(subset.origin)
        self._splits = subset.chosen_splits(origin.splits(self._name))

    def find_inputs(self) -> None:
        """The origin's snapshot has a version of each file, so none is probed."""
        origin, name = self._origin, self._name
        splits = {new: origin.splits(name)[old] for new, old in self._splits.items()}
        files = [origin.files.get(path) for paths in splits.values() for path in paths]
        versions = [file and file.version for file in files]
        self.version = digest(splits, versions, repr(origin.configs[name]), origin.schema(name))

    def read(self) -> Iterator[Part]:
        from .origin import origin_batches

        for new, old in self._splits.items():
            yield from self.placed(origin_batches(self._origin, self._name, old), new, "")
