"""`status` and `clean`: what the work folder holds, and freeing it. Neither needs the network."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from ..build import plan
from ..build.receipts import Receipts
from ..config.model import Subset
from ..config.options import Keywords, Location, Request
from ..errors import TransientError
from ..execution.progress import SILENT
from ..journals.journal import (
    CHECKPOINTS,
    LOCKS,
    SET_ASIDE,
    SET_ASIDE_ROWS,
    address,
    journals_in,
    turn,
)
from ..journals.set_aside import discard_set_aside
from ..model.shards import ShardPlan
from ..push.uploads import Uploads
from ..run.opening import open_target
from ..scan import stage as scanning
from ..work import checkpoints
from ..work.durable import writing_under
from ..work.folder import WorkFolder
from ..work.resolved import CHECKPOINT, Resolved
from ..work.scanned import Scanned
from .calls import command
from .requests import source_request, target_request


@command()
def status(config: Location | None = None, **options: Unpack[Keywords]) -> dict[str, Any]:
    """What each stage has checkpointed, and what is left. Returns what `--json` prints."""
    if config is None:
        request = target_request(None, **options)
    else:
        request = source_request(config, **options)
    target, work = open_target(request, SILENT), request.work
    uploads = Uploads(target, work.target(target.key))
    subsets = request.subsets or [Subset(name) for name in work.subset_names()]
    return {
        "work": str(work.path),
        "bytes": work.size(),
        "held_by": work.holder(),
        "target": target.name,
        **_unpublished(request),
        "subsets": [_subset_status(request, subset, uploads) for subset in subsets],
    }


@command()
def clean(
    config: Location | None = None, *, discard: bool = False, **options: Unpack[Keywords]
) -> dict[str, Any]:
    """Free the work folder. Returns what `--json` prints.

    Rows that writers have not published are kept, unless `discard` is given.
    """
    request = target_request(config, **options)
    if discard:
        _discard_rows(request)
    work = request.work
    freed = work.size() + _free_flushes(request)
    if work.path.exists():
        work.remove()
    return {"work": str(work.path), "bytes": freed, **_unpublished(request)}


def _subset_status(request: Request, subset: Subset, uploads: Uploads) -> dict[str, Any]:
    folder = request.work.subset(subset.name)
    scanned = checkpoints.load(folder / scanning.CHECKPOINT, None, Scanned)
    resolved = checkpoints.load(folder / CHECKPOINT, None, Resolved)
    plans = resolved and plan.load_plans(resolved, subset.shard_size, folder)
    receipts = Receipts(folder, subset, resolved.digest if resolved else "")
    shards = plan.in_pieces(plans or [], lambda whole: receipts.path(whole).exists())
    states = [_shard_state(each, receipts, uploads) for each in shards]
    findings = [finding for stage in (scanned, resolved) if stage for finding in stage.findings]
    return {
        "name": subset.name,
        # Subsets that a column names share one scan, and have none of their own.
        "scanned": scanned.rows if scanned else resolved and resolved.rows + resolved.skipped,
        "resolved": resolved and resolved.rows,
        "problems": sum(finding.is_problem for finding in findings),
        "shards": None
        if plans is None
        else {state: states.count(state) for state in ("published", "sent", "built", "left")},
    }


def _shard_state(each: ShardPlan, receipts: Receipts, uploads: Uploads) -> str:
    receipt = receipts.load(each)
    if receipt and (uploads.has_released(receipt.content.id) or not receipt.content.rows):
        return "published"
    if receipt and receipt.blob and uploads.has(receipt.blob):
        return "sent"
    return "built" if receipt and receipts.shard_file(receipt.content).exists() else "left"


def _unpublished(request: Request) -> dict[str, Any]:
    """A row whose flush was cut short counts, though that flush may have landed."""
    journals = [
        {
            "path": str(journal.path),
            "target": journal.target,
            "subset": journal.settings["subset"],
            "rows": sum(segment.count() for segment in journal.segments()),
            "running": journal.is_held(),
        }
        for journal in journals_in(request.journals)
    ]
    files = sorted(request.journals.glob(f"{SET_ASIDE}/*/{SET_ASIDE_ROWS}"))
    return {
        "unpublished": sum(journal["rows"] for journal in journals),
        "journals": journals,
        "set_aside": [{"path": str(path), "rows": _lines_in(path)} for path in files],
    }


def _lines_in(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)


def _free_flushes(request: Request) -> int:
    """Remove what flushes left behind, and no row. Returns its size."""
    work = WorkFolder(request.journals / CHECKPOINTS)
    freed = work.size()
    if work.path.exists():
        with writing_under(request.journals), turn(request.journals):
            work.remove()
    with suppress(OSError):
        if {entry.name for entry in request.journals.iterdir()} <= set(LOCKS):
            for name in LOCKS:
                (request.journals / name).unlink(missing_ok=True)
            request.journals.rmdir()
    return freed


def _discard_rows(request: Request) -> None:
    """Delete the journals of this target's dead writers, and its rows that were set aside."""
    if not request.journals.exists():
        return
    with writing_under(request.journals), turn(request.journals):
        journals = [j for j in journals_in(request.journals) if j.target == address(request)]
        if running := [journal.path for journal in journals if journal.is_held()]:
            raise TransientError(f"A writer is still using {running[0]}. Stop it, or wait for it.")
        for journal in journals:
            journal.remove()
        discard_set_aside(request.journals, address(request))
