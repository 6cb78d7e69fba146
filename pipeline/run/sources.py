"""The first two stages: from a request to each subset's scanned and then resolved rows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec.structs import replace as changed

from ..changes.copy import is_copy
from ..changes.memory import (
    how_to_lift,
    recalled,
    safeguard_questions,
    split_questions,
    to_remember,
)
from ..changes.plan import Source
from ..changes.settings import before_scan, completed, open_doubts, patched_schema
from ..config.expect import Expect
from ..config.model import Subset
from ..dataset.published import Published
from ..errors import ConfigError, DataError
from ..execution.progress import Advance, unheard
from ..execution.threads import Pool
from ..model.fields import GIVEN, KEY_PATH, field_label
from ..model.findings import Finding, notice
from ..model.schema import Type
from ..model.values import digest
from ..resolve.stage import ResolveJob, resolve
from ..resolve.stated import without_outranked
from ..scan.stage import ScannedBatches, scan, with_published_types
from ..work.resolved import Resolved, ResolvedRows
from ..work.scanned import Scanned
from .opening import open_finder
from .run import Run
from .subsets import ColumnSubsets, names_in_paths, with_subsets


@dataclass(frozen=True)
class Scan:
    subset: Subset
    scanned: Scanned
    folder: Path  # of its checkpoint


@dataclass(frozen=True)
class Scans:
    run: Run  # whose request now lists the subsets, even if the data names them
    subsets: list[Scan]
    published: Published | None
    copies: list[Subset]  # these take the origin's shards as they are, and are not scanned

    @property
    def sample(self) -> list[str]:
        return [path for each in self.subsets for path in each.scanned.manifests[:1]]


def scan_subsets(run: Run, read_target: Callable[[Run], Published] | None) -> Scans:
    """The target is read first, unless the data has to say which of its subsets are meant."""
    each, published, divided = run.request.config.each_subset, None, None
    if read_target and not each:
        published = read_target(run)
        if (request := before_scan(run.request, published)) is not run.request:
            run = replace(run, request=request, finder=open_finder(request))
    with run.progress.stage("scan", "rows") as advance:
        if each and each.name_column:
            divided = _divide(run, each, advance)
            divided.forget_others()
        if each:
            names = divided.names() if divided else names_in_paths(each, run.finder)
            run = replace(run, request=with_subsets(run.request, each, names))
        scans, copies = [], [s for s in run.request.subsets if is_copy(run.request, s, published)]
        for subset in (each for each in run.request.subsets if each not in copies):
            scans.append(one := _scan(run, subset, advance, divided))
            run.report.rows.total += one.scanned.rows
    if read_target and each:
        published = read_target(run)
    run.findings.add(None, open_doubts(run.request, published))
    for one in scans:
        run.findings.add(one.subset.name, _findings(run, one, published))
    return Scans(run, scans, published, copies)


def _findings(run: Run, scan: Scan, published: Published | None) -> list[Finding]:
    """What is published settles some doubts about CSV cells, and raises others in a patch."""
    subset = scan.subset
    if not published or run.request.by:
        return scan.scanned.findings
    if subset.is_patch:
        schema = patched_schema(published, subset.name)
    else:
        schema = published.schema(subset.name)
    scanned = with_published_types(scan.scanned, subset, schema)
    if not (schema and subset.is_patch and scanned.has_cells) or subset.transform:
        return scanned.findings
    from ..changes.spreadsheets import rewritten_cells

    batches = ScannedBatches(scanned, scan.folder, run.finder, run.request.data)
    return scanned.findings + rewritten_cells(batches, published, subset.name, schema)


def _scan(
    run: Run,
    subset: Subset,
    advance: Advance,
    divided: ColumnSubsets | None = None,
    *,
    exact: bool = False,
) -> Scan:
    if subset.name_column:
        divided = divided or _divide(run, subset, advance, exact=exact)
        is_first = subset.name == run.request.subsets[0].name
        return Scan(subset, divided.scanned(subset.name, with_findings=is_first), divided.folder)
    folder = run.request.work.subset(subset.name)
    return Scan(subset, _read(run, subset, folder, run.request.limit, advance, exact), folder)


def _divide(run: Run, subset: Subset, advance: Advance, *, exact: bool = False) -> ColumnSubsets:
    each = changed(subset, name="default")
    whole = _read(run, each, run.request.work.undivided, None, advance, exact)
    return ColumnSubsets(whole, str(each.name_column), run.request, run.finder)


def _read(
    run: Run, subset: Subset, folder: Path, limit: int | None, advance: Advance, exact: bool
) -> Scanned:
    subset, data = _ruleless(subset), run.request.origin or run.request.data
    return scan(subset, run.finder, run.code, folder, limit, advance, exact=exact, data=data)


def _ruleless(subset: Subset) -> Subset:
    """The subset without `expect`, so that editing a rule does not undo scan and resolve."""
    return changed(subset, expect=Expect(), stated={}, recalled=())


def resolve_subsets(scans: Scans, published: Published | None, pool: Pool) -> list[Source]:
    """Columns keep the types that they have in `published`, as far as the data fits."""
    run, sources = scans.run, []
    rows = run.report.rows
    total = sum(each.scanned.rows for each in scans.subsets)
    with run.progress.stage("resolve", "rows", total) as advance:
        for each in scans.subsets:
            sources.append(source := _source(run, each, published, pool, advance))
            run.findings.add(source.subset.name, source.resolved.findings)
            run.findings.add(source.subset.name, _remarks_on_memory(run, source, published))
    rows.total = sum(source.resolved.rows for source in sources)
    rows.skipped = sum(source.resolved.skipped for source in sources)
    return sources


def _remarks_on_memory(run: Run, source: Source, published: Published | None) -> list[Finding]:
    subset, resolved = source.subset, source.resolved
    if not published:
        return []
    fields = {k: v for k, v in resolved.schema.fields.items() if k not in (GIVEN, KEY_PATH)}
    findings = safeguard_questions(subset, run.request, published, Type("struct", fields=fields))
    findings += split_questions(subset, run.request, published)
    problems = [finding for finding in resolved.findings if finding.is_problem]
    at_fault = {finding.field for finding in problems}
    is_concerned = {
        "key": any(finding.kind in ("missing_key", "duplicate_key") for finding in problems),
        "assets": any(asset.label in at_fault for asset in subset.recalled_assets),
        "columns": any(field_label(path) in at_fault for path, _ in subset.recalled_columns),
    }
    if hint := how_to_lift(subset, tuple(key for key in is_concerned if is_concerned[key])):
        findings.append(notice(hint))
    return findings


def _source(
    run: Run, scan: Scan, published: Published | None, pool: Pool, advance: Advance
) -> Source:
    subset, schema, request = scan.subset, None, run.request
    if published and request.by:  # the source is a list of values, and nothing is made of them
        subset = changed(subset, key=(), assets=(), columns=(), shares=(), split_column=None)
        scanned = changed(scan.scanned, cell_types={}, digest=digest(scan.scanned.digest, "by"))
        scan = replace(scan, scanned=scanned)
    elif published and subset.is_patch:
        subset = completed(subset, run.request.guessed, published)
        subset = changed(subset, split_is_named=subset.split_is_named or scan.scanned.is_by_split)
        schema = patched_schema(published, subset.name)
    elif published:
        schema = published.schema(subset.name)
    remembered = to_remember(subset, request, published)
    if published:
        subset = recalled(subset, request, published)
    if published and subset.shares:
        subset = changed(subset, shared_by=published.remembered(subset.name).shared_by)
    subset = without_outranked(subset, run.request.guessed, schema)
    has_json = schema and any(leaf.kind == "json" for _, leaf in schema.leaves())
    if has_json and not scan.scanned.is_exact:
        scan = _scan(run, scan.subset, unheard, exact=True)
    with _pool_for_transform(subset, pool) as own:
        try:
            resolved, rows = _resolve(run, subset, scan, schema, own, advance)
        except (ConfigError, DataError) as error:
            if hint := how_to_lift(subset, ("key", "assets", "columns")):
                error.args = (f"{error} {hint}",)
            raise
    if subset.mode != "delete":
        earlier = remembered.credits if subset.is_patch else ()
        credits = tuple(dict.fromkeys([*earlier, *scan.scanned.credits]))
        shared_by = resolved.shared_by or remembered.shared_by
        remembered = changed(remembered, shared_by=shared_by, credits=credits)
    return Source(subset, resolved, rows, run.finder, remembered)


def _resolve(
    run: Run, subset: Subset, scan: Scan, schema: Type | None, pool: Pool, advance: Advance
) -> tuple[Resolved, ResolvedRows]:
    request, scanned = run.request, with_published_types(scan.scanned, subset, schema)
    job = ResolveJob(
        subset=_ruleless(subset),
        scanned=scanned,
        batches=ScannedBatches(scanned, scan.folder, run.finder, request.data),
        published_schema=schema,
        finder=run.finder,
        code=run.code,
        pool=pool,
        may_overlap=request.workers is None and pool.width > 1,
        folder=request.work.subset(subset.name),
        unfinished=request.work.unfinished,
        limit=request.limit,
    )
    resolved = resolve(job, advance)
    return resolved, ResolvedRows(job.checkpoint, resolved.schema, job.batches)


def _pool_for_transform(subset: Subset, pool: Pool) -> AbstractContextManager[Pool]:
    if not subset.processes or pool.is_remote or pool.width == 1:
        return nullcontext(pool)
    from ..execution.processes import process_pool

    return process_pool(pool.width)
