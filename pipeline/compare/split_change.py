"""The rows that leave a split and those that arrive in it, and which of them are the same row."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np

from ..changes.plan import SubsetPlan
from ..dataset.fingerprints import Fingerprints
from ..dataset.published import Published
from ..dataset.published_shard import UNREADABLE, PublishedShard
from ..model.arrays import Numbers
from ..model.digests import mix
from ..model.schema import NULL, Type
from ..model.shards import Identity, Leniency
from .rows import Matching
from .sides import ComparedShard, Terms, terms_for


class SplitChange:
    """Nothing is fetched until it is asked for."""

    def __init__(
        self,
        base: Published,
        plan: SubsetPlan,
        split: str,
        stage: Literal["planned", "built"],  # until shards are built, files are known only by path
        leaving: list[PublishedShard],
        arriving: list[ComparedShard],
    ) -> None:
        self.base, self.plan, self.stage = base, plan, stage
        self.split, self.leaving, self.arriving = split, leaving, arriving
        self.name = f"{plan.name}/{split}"
        self.shards = base.shards(plan.name, split)  # those that leave, and those that stay
        self.old_schema = old = base.schema(plan.name) or Type("struct")
        self.common_columns = [name for name in old.fields if name in plan.schema.fields]
        # Those that the user has given another type or shape, which alters their digests.
        self.retyped_columns = {
            path[0]
            for path, was in old.walk()
            if plan.asks_for(path) and was.kind != (plan.schema.at(path) or NULL).kind
        }
        has_same_names = old.fields.keys() == plan.schema.fields.keys()
        self.keeps_its_columns = has_same_names and not self.retyped_columns

    @cached_property
    def new_terms(self) -> Terms:
        return terms_for(self.base, self.plan, self.split)

    @cached_property
    def old_terms(self) -> Terms:
        """Those of the index wherever it will do, so that no shard is fetched."""
        if self.leaving and not self.new_terms.leniency:
            own = Terms(self.leaving[0].identity, self.old_schema)
            if all(shard.span("digests", own.identity) for shard in self.leaving):
                return own
        return self.new_terms

    @cached_property
    def old_by_shard(self) -> list[Fingerprints]:
        return [readable_prints(shard, self.old_terms) for shard in self.leaving]

    @cached_property
    def old(self) -> Fingerprints:
        return Fingerprints.join(self.old_by_shard)

    @cached_property
    def new(self) -> Fingerprints:
        return Fingerprints.join([self._new_prints(shard) for shard in self.arriving])

    def _new_prints(self, shard: ComparedShard) -> Fingerprints:
        if isinstance(shard, PublishedShard):
            return readable_prints(shard, self.new_terms)
        if self.stage == "planned":
            return shard.planned_prints()
        return self.new_terms.fingerprinted(shard).prints._replace(texts=None)

    @cached_property
    def known_columns(self) -> list[str]:
        """The common columns whose new digests are known at this stage."""
        if self.stage == "built":
            return self.common_columns
        is_respelt = Leniency.JSON_SPELLING in self.new_terms.leniency
        unknown = {
            path[0]
            for path, type_ in self.plan.schema.walk()
            if type_.is_file or (is_respelt and type_.kind == "json")
        }
        return [name for name in self.common_columns if name not in unknown]

    @cached_property
    def key(self) -> Identity | None:
        """The published key, or else one that the user gives, if both sides have its fields."""
        published, new = self.base.identity(self.plan.name), self.plan.identity
        candidates = [published] if self.plan.subset.key_is_guessed else [published, new]
        for identity in (each for each in candidates if each.by == "key"):
            if identity == published == new or {*identity.fields} <= {*self.common_columns}:
                return identity
        return new if new.by == "asset" and new == self.old_terms.identity else None

    @cached_property
    def matching(self) -> Matching | None:
        """None if there is nothing to match the rows by, or not until their files are read."""
        if self._hashes_agree:
            return Matching(self.old.hashes, self.new.hashes)
        if not self.common_columns and not (self.stage == "planned" and self.plan.schema.files()):
            old, new = len(self.old.hashes), len(self.new.hashes)
            return Matching(np.zeros(old, np.uint64), np.ones(new, np.uint64))  # no row matches
        if self.key:
            names = [*self.key.fields] if {*self.key.fields} <= {*self.known_columns} else []
        else:
            names = [name for name in self.known_columns if name not in self.retyped_columns]
        return Matching(_ids(self.old, names), _ids(self.new, names)) if names else None

    @property
    def _hashes_agree(self) -> bool:
        """Whether a row has the same hash on both sides, be that of its key or of its values."""
        identity, leniency = self.new_terms.identity, self.new_terms.leniency
        if identity != self.old_terms.identity:
            return False
        if self.key:
            return self.key == identity and (
                self.stage == "built" or Leniency.FOLDERS not in leniency
            )
        is_settled = self.stage == "built" and not leniency
        return identity.by == "content" and self.keeps_its_columns and is_settled


def _ids(prints: Fingerprints, columns: list[str]) -> Numbers:
    """For each row, a number that stands for its cells in these columns."""
    ids = np.zeros(len(prints.hashes), np.uint64)
    for name in columns:
        ids = mix(ids + cells(prints, name))
    return ids


def cells(prints: Fingerprints, column: str) -> Numbers:
    """A column's digests, which are 0 where it is null."""
    return prints.cells.get(column, np.zeros(len(prints.hashes), np.uint32))


def readable_prints(shard: PublishedShard, terms: Terms) -> Fingerprints:
    """A shard that does not load has no rows to lose."""
    try:
        return terms.fingerprinted(shard).prints._replace(texts=None)
    except UNREADABLE:
        return Fingerprints.join([])
