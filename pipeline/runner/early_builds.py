"""Building a table's first shards during resolve, on the cores that resolve leaves idle.

They are built on the guess that the types of the first batch are final. A plan's id covers the
schema and every value, so a wrong guess can only give shards that are not planned in the end.
Those are deleted, and the build stage takes over the rest. Nothing is sent any sooner.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection

from ..build.early import EarlyShard
from ..build.job import job_for
from ..build.receipts import has_receipts, shards_folder
from ..config.options import Request
from ..dataset.published import Published
from ..model.lazy import Lazy
from ..model.schema import ASSET_KINDS, CELL, STRING, Type
from ..model.shards import Identity, ShardPlan
from ..model.values import pack
from ..resolve.job import ResolveJob
from ..work.resolved import PlannedRows, ResolvedRows, StoredBatch


class EarlyBuilds:
    """Only for a new subset in a new work folder, since otherwise few shards may need a build."""

    def __init__(self, request: Request, published: Lazy[Published]) -> None:
        self._room, self._published, work = request.max_disk, published, request.work
        self._is_new = not any(has_receipts(work.subset(name)) for name in work.subset_names())
        self._shards: dict[str, dict[str, EarlyShard]] = {}  # by subset, and then by plan id

    def follower(self, job: ResolveJob) -> _Follower | None:
        is_suited = not (job.pool.is_remote or job.subset.transform or job.subset.is_patch)
        return _Follower(self, job) if self._is_new and is_suited else None

    def has_idle_core(self, job: ResolveJob) -> bool:
        shards = self._shards.get(job.subset.name, {}).values()
        return sum(not shard.outcome.done() for shard in shards) < job.pool.width - 1

    def start(self, job: ResolveJob, rows: PlannedRows, identity: Identity) -> bool:
        """Start a build, or return False if this subset should have no more."""
        name, plan = job.subset.name, rows.plan
        # The target is read a little way into resolve, and a build does not wait for that.
        is_published = self._published.is_computed and self._published.get().splits(name)
        if is_published or plan.most_bytes > self._room:
            return False
        if plan.id not in (shards := self._shards.setdefault(name, {})):
            shard_job = job_for(job.subset, rows, identity, job.finder)
            shards[plan.id] = EarlyShard(shard_job, shards_folder(job.folder), job.pool)
            self._room -= plan.most_bytes
        return True

    def keep_only(self, subset: str, plan_ids: Collection[str]) -> dict[str, EarlyShard]:
        """The subset's early shards that have these plans. The others are deleted."""
        shards = self._shards.get(subset, {})
        for plan_id in shards.keys() - plan_ids:
            shards.pop(plan_id).discard()
        return shards

    def close(self) -> None:
        """Delete all that the build stage has not taken over."""
        for subset in self._shards:
            self.keep_only(subset, ())


class _Guess:
    """The shards that a split has, if its schema is the one guessed."""

    def __init__(self, job: ResolveJob, split: str, schema: Type, identity: Identity) -> None:
        from ..build.boundaries import SplitPlanner  # only now, since it imports NumPy

        self.split, self.schema = split, schema
        self.batches: list[StoredBatch] = []
        self._rows = ResolvedRows(job.checkpoint, schema, job.batches)
        self._planner = SplitPlanner(self._rows, identity, split, job.subset.shard_size)
        self._planned_batches = 0
        self._plans: deque[ShardPlan] = deque()

    def next_shard(self) -> PlannedRows | None:
        """None until more batches have come. It plans no further than it is asked to."""
        while not self._plans and self._planned_batches < len(self.batches):
            self._plans += self._planner.add(self.batches[self._planned_batches])
            self._planned_batches += 1
        return PlannedRows(self._rows, self.batches, self._plans.popleft()) if self._plans else None


class _Follower:
    """Follows a subset's first split. It runs between resolve's batches, on the same thread."""

    def __init__(self, builds: EarlyBuilds, job: ResolveJob) -> None:
        self._builds, self._job = builds, job
        self._guess: _Guess | None = None
        self._is_following = True

    def add(self, split: str, stored: StoredBatch, types: Type, identity: Identity) -> None:
        if not self._is_following or (self._guess and self._guess.split != split):
            return
        schema = _with_cells_as_text(types)
        if not self._guess and all(_may_be_final(leaf) for _, leaf in schema.leaves()):
            self._guess = _Guess(self._job, split, schema, identity)
        # Unlike equality, packing minds the order of the fields.
        if not self._guess or pack(schema) != pack(self._guess.schema):
            self._is_following = False
            return
        self._guess.batches.append(stored)
        while self._is_following and self._builds.has_idle_core(self._job):
            if not (rows := self._guess.next_shard()):
                break
            self._is_following = self._builds.start(self._job, rows, identity)

    def discard(self) -> None:
        self._is_following = False
        self._builds.keep_only(self._job.subset.name, ())


def _with_cells_as_text(types: Type) -> Type:
    return types.with_children({k: STRING if v == CELL else v for k, v in types.fields.items()})


def _may_be_final(leaf: Type) -> bool:
    """Rows with assets are left out: only the last of them settles what tells them apart."""
    lacks_names = leaf.kind == "class_label" and not leaf.names
    return not lacks_names and leaf.kind not in (*ASSET_KINDS, "null", "mixed", "unsupported")
