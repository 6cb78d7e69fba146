"""The guard: what a release would lose that nobody asked to lose.

It compares what `load_dataset` gives now with what it would give afterwards, for every kind of
change. It is asked before any shard is built, and again afterwards if files may alter the answer.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..changes.plan import SubsetPlan
from ..dataset.published import Published
from ..model.fields import field_label
from ..model.schema import NULL, Type
from ..schema.features import from_card, type_label
from ..schema.unify import lost_meanings
from .sides import ComparedShard, NewShard, shards_after, unshared


@dataclass(frozen=True)
class Guard:
    base: Published  # what readers get now
    plan: SubsetPlan
    stage: Literal["planned", "built"]
    is_trial: bool  # --limit has cut the source short, so no removal is meant

    def losses(self) -> Iterator[str]:
        """Each completes the sentence "This release would …"."""
        name, plan = self.plan.name, self.plan
        if (plan.tasks or plan.copied) and (old := self._old_schema()):
            yield from self._lost_fields(old)
        for split, planned in plan.splits.items():
            if planned.is_named_for_removal and not self.is_trial:
                continue
            paths = self.base.splits(name).get(split, [])
            if foreign := [path for path in paths if not path.endswith(".parquet")]:
                yield f"hide {foreign[0]}, which `load_dataset` now gives as {name}/{split}"
            else:
                yield from self._lost_rows(split)

    def _old_schema(self) -> Type | None:
        """The index's types if it describes every split, since the card's may be damaged."""
        base, name = self.base, self.plan.name
        index = base.index(name)
        paths = set(base.paths(name))
        if index and paths and paths <= base.intact_shards(name).keys():
            return from_card(index.features)
        return base.schema(name)

    def _lost_fields(self, old: Type) -> Iterator[str]:
        name, new = self.plan.name, self.plan.schema
        for path, field in old.walk():
            parent = new.at(path[:-1])
            is_gone = parent and parent.kind == "struct" and not new.at(path)
            if is_gone and field != NULL and not self.plan.asks_for(path):
                yield f"remove the column {field_label(path)} from {name}"
        for path, was, now in lost_meanings(old, new):
            if not self.plan.asks_for(path):
                types = f"from {type_label(was)} to {type_label(now)}"
                yield f"change {field_label(path)} in {name} {types}"

    def _lost_rows(self, split: str) -> Iterator[str]:
        """Only the shards that one side lacks are looked into."""
        plan = self.plan
        olds, news = self.base.shards(plan.name, split), shards_after(self.base, plan, split)
        leaving, arriving = unshared(olds, news, self._id)
        may_undo = not plan.subset.is_patch and self.base.patched_splits(plan.name)
        if leaving or (arriving and may_undo):
            # Imported only now, since a run that changes nothing has no need of NumPy.
            from .lost_rows import lost_rows
            from .split_change import SplitChange

            change = SplitChange(self.base, plan, split, self.stage, leaving, arriving)
            yield from lost_rows(change, is_trial=self.is_trial)

    def _id(self, shard: ComparedShard) -> str:
        """Equal for shards with the same rows. Until they are built, files go by path and size."""
        if self.stage == "built":
            return shard.id
        if isinstance(shard, NewShard):
            return shard.task.job.plan.id
        return (shard.entry and shard.entry.plan) or shard.id
