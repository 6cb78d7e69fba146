"""All that the resolve stage is given for one subset."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ..config.model import Subset
from ..execution.threads import Pool
from ..hooks.code import HookCode
from ..model.lazy import Lazy
from ..model.schema import Type
from ..model.shards import Identity
from ..storage.finder import Finder
from ..work.resolved import CHECKPOINT, StoredBatch
from ..work.scanned import Scanned

if TYPE_CHECKING:
    from ..model.batches import Batch


class InexactScanError(Exception):
    """The scan took a quick path that loses details, and the chosen types turn out to need them."""


class Follower(Protocol):
    """Is shown each batch as soon as it can be read from the unfinished checkpoint."""

    def add(self, split: str, stored: StoredBatch, types: Type, identity: Identity) -> None:
        """`types` are the batch's own. `identity` is final only if the rows have no assets."""

    def discard(self) -> None:
        """That checkpoint is about to go. The follower must not read it after this returns."""


@dataclass(frozen=True)
class ResolveJob:
    subset: Subset
    scanned: Scanned
    batches: Sequence[Batch]
    published_schema: Lazy[Type | None]  # asking for it may have to wait for the target
    finder: Finder
    code: HookCode
    pool: Pool
    may_overlap: bool  # whether a transform that waits may be called on more threads than workers
    folder: Path
    limit: int | None

    @property
    def checkpoint(self) -> Path:
        return self.folder / CHECKPOINT

    def batches_in_order(self) -> Iterator[Batch]:
        """The next ones are read while this one is being worked on."""
        with ThreadPoolExecutor(1, "shardship-reader") as executor:
            numbers = range(len(self.batches))
            ahead = Pool(executor, 1).in_order(self.batches.__getitem__, numbers)
            yield from (batch for batch in ahead if batch is not None)
