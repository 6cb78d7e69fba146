"""`status` and `clean`: the work folder alone, with neither the data nor the network."""

from __future__ import annotations

from typing import Any

from pipeline import checkpoints
from pipeline.build import plan
from pipeline.build.receipts import Receipts
from pipeline.config.model import Subset
from pipeline.config.options import Request
from pipeline.progress import SILENT
from pipeline.push.courier import Courier
from pipeline.records import Resolved, Scanned, ShardPlan
from pipeline.resolve import stage as resolving
from pipeline.runner.session import open_target
from pipeline.scan import stage as scanning


def status(request: Request) -> dict[str, Any]:
    target, work = open_target(request, SILENT), request.work
    courier = Courier(target, work.target(target.key))
    return {
        "work": str(work.path),
        "bytes": work.size(),
        "held_by": work.holder(),
        "target": target.name,
        "subsets": [_subset_status(request, subset, courier) for subset in request.subsets],
    }


def _subset_status(request: Request, subset: Subset, courier: Courier) -> dict[str, Any]:
    folder = request.work.subset(subset.name)
    scanned = checkpoints.load(folder / scanning.CHECKPOINT, None, Scanned)
    resolved = checkpoints.load(folder / resolving.CHECKPOINT, None, Resolved)
    plans = resolved and plan.load_plans(resolved, subset.shard_size, folder)
    receipts = Receipts(folder, subset)
    states = [_shard_state(each, receipts, courier) for each in plans or ()]
    findings = [finding for stage in (scanned, resolved) if stage for finding in stage.findings]
    return {
        "name": subset.name,
        "scanned": scanned and scanned.rows,
        "resolved": resolved and resolved.rows,
        "problems": sum(finding.is_problem for finding in findings),
        "shards": None
        if plans is None
        else {state: states.count(state) for state in ("published", "sent", "built", "left")},
    }


def _shard_state(each: ShardPlan, receipts: Receipts, courier: Courier) -> str:
    receipt = receipts.load(each)
    if receipt and (courier.has_released(receipt.content.id) or not receipt.content.rows):
        return "published"
    if receipt and receipt.blob and courier.has(receipt.blob):
        return "sent"
    return "built" if receipt and receipts.shard_file(receipt.content).exists() else "left"


def clean(request: Request) -> dict[str, Any]:
    work = request.work
    freed = work.size()
    if work.path.exists():
        with work.held():
            work.remove()
    return {"work": str(work.path), "bytes": freed}
