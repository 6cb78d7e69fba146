"""The plan of a subset's shards, and its checkpoint."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..model.shards import ShardPlan
from ..model.values import digest
from ..work import checkpoints
from ..work.resolved import Resolved, ResolvedRows

CHECKPOINT = "plan"
# Compressing values is slow, so a split with no assets starts with smaller shards. Then even a
# small one keeps several cores busy, and a large one still has few files.
_FIRST_CEILING = 64_000_000
_POOLED_ROWS, _POOL_BYTES = 100, 2**31
_ROWS_TO_SHARE = 8  # a shard is at least a quarter full, so it then has two rows


def overflowing_row(plans: list[ShardPlan]) -> int | None:
    """A row's size, if `load_dataset` would fail on these shards.

    It pools up to 100 row groups that have one row each, and the pool must stay under 2 GiB.
    """
    pooled: deque[int] = deque(maxlen=_POOLED_ROWS)
    for plan in plans:
        size = plan.size // len(plan.groups)
        if max(plan.groups) > 1:
            pooled.clear()
        elif size < _POOL_BYTES:  # a larger row is a problem of its own, and is never built
            pooled.extend([size] * len(plan.groups))
            if sum(pooled) >= _POOL_BYTES:
                return max(pooled)
    return None


def in_pieces(plans: list[ShardPlan], exists: Callable[[ShardPlan], bool]) -> list[ShardPlan]:
    """The shards to make. One that has pieces gives way to them, unless it `exists` already."""
    chosen = []
    for plan in plans:
        chosen += plan.pieces if plan.pieces and not exists(plan) else [plan]
    return chosen


def load_plans(resolved: Resolved, shard_size: int, folder: Path) -> list[ShardPlan] | None:
    inputs = digest(resolved.digest, shard_size)
    return checkpoints.load(folder / CHECKPOINT, inputs, list[ShardPlan])


def plan_shards(
    resolved: Resolved,
    rows: ResolvedRows,
    shard_size: int,
    folder: Path,
    linked: tuple[str, ...] = (),
) -> list[ShardPlan]:
    plans = load_plans(resolved, shard_size, folder)
    if plans is None or any(plan.linked != linked for plan in plans):
        from .boundaries import SplitPlanner  # only now, since it imports NumPy

        plans, first = [], None if resolved.schema.assets() else _FIRST_CEILING
        for split, batches in resolved.splits.items():
            planner = partial(SplitPlanner, rows, resolved.identity, split)
            own = list(planner(shard_size, linked, first).plans(batches))
            if size := overflowing_row(own):
                own = list(planner(_ROWS_TO_SHARE * size, linked).plans(batches))
            plans += own
        inputs = digest(resolved.digest, shard_size)
        with checkpoints.writing(folder / CHECKPOINT, inputs) as writer:
            writer.seal(plans)
    return plans
