"""What append, upsert and delete share: where a patch's rows are now, and where new ones go."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..build.task import ShardTask
from ..config.options import Request
from ..dataset.published import Published
from ..errors import ConfigError, TargetError
from ..model.arrays import Numbers
from ..model.assets import published_names
from ..model.findings import Fault, Finding, notice
from ..model.phrases import count
from ..model.schema import Type, as_published
from ..model.shards import KEYLESS, Identity
from .delta import Delta
from .incoming import IncomingRows
from .lookup import Matches, find_keys
from .parts import new_rows
from .plan import Source, SubsetPlan, refuse_damaged
from .rewrite import Rewriter


class Seen(NamedTuple):
    """How each of the patch's rows stood in the target, to tell whether a rival has touched it."""

    given: Numbers  # a sum of the digests of the cells that the patch gives; 0 if there was no row
    whole: Numbers  # the same of all cells; 0 if they were not read
    is_effective: Numbers  # whether the patch changes the row

    def collisions(self, earlier: Seen) -> Numbers:
        """The rows that it would change, and that someone else has changed since `earlier`."""
        is_whole = (self.whole != 0) & (earlier.whole != 0)
        differs = (self.given != earlier.given) | (is_whole & (self.whole != earlier.whole))
        return np.flatnonzero(differs & self.is_effective)


class Patch:
    """A patch's rows beside the published ones. Each kind of patch fills in `delta`."""

    def __init__(
        self, request: Request, published: Published, source: Source, surveyed: list[ShardTask]
    ) -> None:
        self.request, self.published, self._source = request, published, source
        self.subset, self.splits = source.subset, list(published.splits(source.subset.name))
        refuse_damaged(published, self.subset.name)
        self.incoming = IncomingRows(source.resolved, source.rows, surveyed)
        self.identity = self._published_identity() if self.splits else source.resolved.identity
        self.delta, self.findings, total = Delta(), list[Finding](), len(self.incoming)
        self.seen = Seen(*(np.zeros(total, kind) for kind in (np.uint64, np.uint64, bool)))
        self.homes = np.full(total, -1)  # for each row, the split that holds its key
        if not total and not source.resolved.skipped:
            self.findings.append(notice("the patch has no rows, so it changes nothing."))

    def _published_identity(self) -> Identity:
        """It stays, so that the index's keys stay of use, unless a key is now given."""
        key = published_names(self.subset.assets, self.subset.key)
        if (known := self.published.identity(self.subset.name)).fields == key:
            return known
        return Identity("key", key) if key else KEYLESS

    def follow(self, earlier: Seen) -> None:
        """Go on from an earlier try of this run, which someone else's release overtook."""
        self.delta.is_sent = True
        # A writer sets aside the rows whose keys a rival took, which are problems by now.
        if not self.request.position and len(rows := self.seen.collisions(earlier)):
            raise TargetError(
                f"Someone else changed {count(len(rows), 'row')} of this patch in "
                f"{self.published.target.name} during this run, such as "
                f"{self.incoming.prints.key(rows[0])!r}, so none of it was applied. Check with "
                "`shardship diff`, then upload again."
            )

    def plan(self) -> SubsetPlan:
        source, request = self._source, self.request
        fields = {name: source.resolved.schema.fields[name] for name in self.incoming.names}
        schema = as_published(Type("struct", fields=fields))
        rewriter = Rewriter(
            request, self.published, self.subset, schema, self.identity, source.finder
        )
        return replace(
            self.delta.plan(rewriter, source.remembered),
            asked=tuple(path for path, _ in self.subset.columns),
            position=request.position,
            source_digest=source.resolved.digest,
            seen=self.seen,
            sources=self.incoming.tasks,
        )

    def find(self, given: Numbers) -> Iterator[Matches]:
        """The published rows that have the patch's keys. `given` says which cells matter."""
        if self.identity.by == "content":
            return
        columns = [self.incoming.names[at] for at in np.flatnonzero(given.any(0))]
        for number, split in enumerate(self.splits):
            shards, sought = self.published.shards(self.subset.name, split), self._sought(split)
            for matches in find_keys(self.incoming, sought, self.identity, columns, shards):
                rows, cells = matches.rows, matches.cells
                self._claim(rows, number)
                self.seen.given[rows] = (cells * given[rows]).sum(1, np.uint64) + 1
                self.seen.whole[rows] = cells.sum(1, np.uint64) + 1 if matches.is_whole else 0
                yield matches

    def unmatched(self) -> Numbers:
        return np.flatnonzero(self.homes < 0)

    def report(self, kind: str, rows: Numbers, facts: list[tuple[str, ...]] | None = None) -> None:
        """Record a finding about the key of each of these rows, which are in ascending order."""
        label, places = ", ".join(self.identity.fields), self.incoming.places(rows)
        for at, (row, place) in enumerate(zip(rows.tolist(), places, strict=True)):
            fault = Fault(kind, self.incoming.prints.key(row), *(facts[at] if facts else ()))
            self.findings.append(fault.at(*place, label))

    @property
    def _names_splits(self) -> bool:
        """Whether the source says where its rows belong, and does not leave it to the default."""
        return self.subset.split_is_named or self.incoming.splits not in ([], [self.subset.split])

    def _destination(self, split: str) -> str:
        if self._names_splits or not self.splits or split in self.splits:
            return split
        if len(self.splits) > 1:
            raise ConfigError(
                f"{self.subset.name} has no split {split!r} for the new rows. Name one with "
                f"--split: {', '.join(self.splits)}"
            )
        return self.splits[0]

    def _sought(self, split: str) -> Numbers:
        """The patch's rows that are to be looked for in this split."""
        subset, incoming = self.subset, self.incoming
        # A rule chooses the split of a new row. It does not say where a row is now.
        if subset.mode != "append" and (subset.has_split_rule or not self._names_splits):
            return np.arange(len(incoming))
        own = [at for at, name in enumerate(incoming.splits) if self._destination(name) == split]
        return np.flatnonzero(np.isin(incoming.split_numbers, own))

    def _claim(self, rows: Numbers, split: int) -> None:
        twice = np.unique(rows[(self.homes[rows] >= 0) & (self.homes[rows] != split)])
        facts = [(self.splits[self.homes[row]], self.splits[split]) for row in twice]
        self.report("ambiguous_key", twice, list(facts))
        self.homes[rows] = split

    def by_split(self, rows: Numbers) -> dict[str, Numbers]:
        """These new rows, by the split that each goes to."""
        splits = {}
        for number, name in enumerate(self.incoming.splits):
            if len(own := rows[self.incoming.split_numbers[rows] == number]):
                splits[self._destination(name)] = own
        return splits

    def with_their_key_files(self, rows: Numbers) -> Numbers:
        """The rows that have their key's file. A path alone cannot make a new row."""
        names = self.incoming.names
        columns = [names.index(name) for name in self.identity.fields if name in names]
        is_whole = self.incoming.given[rows][:, columns].all(1)
        self.report("unknown_path", rows[~is_whole])
        whole: Numbers = rows[is_whole]
        return whole

    def add(self, split: str, rows: Numbers) -> None:
        """Put these rows at the split's end, cut where they would be if they stood alone."""
        incoming = self.incoming
        runs = np.split(rows, np.flatnonzero(np.diff(incoming.plan_numbers[rows])) + 1)
        self.delta.added[split] = [new_rows(incoming, run) for run in runs]
        self.seen.is_effective[rows] = True
