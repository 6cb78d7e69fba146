"""The stages of an edit. Its transform goes through resolve, which is given the published rows."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec.structs import replace as changed

from ..changes.edit import Results, field_map, plan_edit
from ..changes.field_map import FieldMap, path_in
from ..changes.incoming import IncomingRows
from ..changes.memory import remembered_rules, safeguard_questions
from ..changes.parts import old_rows
from ..changes.plan import Source, SubsetPlan, refuse_damaged
from ..changes.replace import source_tasks
from ..changes.rewrite import Rewriter, room_for_rows
from ..changes.settings import patched_schema
from ..config.edit import Edit
from ..config.expect import Expect
from ..config.model import Subset
from ..dataset.published import Published
from ..dataset.published_shard import PublishedShard
from ..errors import ConfigError, DataError
from ..execution.threads import Pool
from ..model.batches import Batch
from ..model.fields import field_label
from ..model.findings import Finding
from ..model.phrases import nearest
from ..model.schema import Type
from ..model.values import digest
from ..resolve.stage import ResolveJob, resolve
from ..work import checkpoints
from ..work.resolved import ResolvedRows
from ..work.scanned import Scanned
from .plans import survey
from .refusals import refuse_problems
from .run import Run
from .shards import BuildEarly


def plan_edits(
    run: Run, edit: Edit, pool: Pool, early: BuildEarly, published: Published, _: list[SubsetPlan]
) -> list[SubsetPlan]:
    """After a rival's release this is called again, and so edits the rival's rows too."""
    name, planned = _attempt(run, edit), []
    is_done = any(name in published.positions(subset.name) for subset in run.request.subsets)
    for subset in run.request.subsets:
        patched_schema(published, subset.name)
        refuse_damaged(published, subset.name)
        results = None if is_done else _transformed(run, published, subset, pool)
        fields = field_map(published, subset.name, Edit() if is_done else edit, results)
        planned.append((subset, fields, results))
    if not is_done:
        _refuse_unknown_fields(edit, published, {s.name: fields for s, fields, _ in planned})
    plans = [_plan(run, published, early, *each) for each in planned]
    return [replace(plan, position=(name, 0)) for plan in plans]


def _attempt(run: Run, edit: Edit) -> str:
    """Names this edit until it ends, so that one killed after its commit is not made again."""
    path, own = run.request.work.attempt, digest(repr(edit), run.code.digest)
    known = checkpoints.load(path, "", tuple[str, str])
    if not known or known[0] != own:
        with checkpoints.writing(path, "") as writer:
            writer.seal(known := (own, f"edit-{os.urandom(8).hex()}"))
    return known[1]


def _refuse_unknown_fields(edit: Edit, published: Published, edits: dict[str, FieldMap]) -> None:
    """A field may be in only some subsets. One that an earlier edit took away is no mistake."""
    schemas = [each.relabelled for each in edits.values()]
    splits = [split for name in edits for split in published.indexed_splits(name).values()]
    gone = {column for split in splits for column in split.edited}
    casts = [name for name in edit.cast if name not in edit.rename.values()]
    named = {
        "drop": edit.drop,
        "rename": edit.rename,
        "cast": casts,
        "rename-class": edit.rename_class,
    }
    for flag, names in named.items():
        for name in names:
            is_done = name in gone and flag in ("drop", "rename")
            if not is_done and not any(path_in(schema, name) for schema in schemas):
                known = (field_label(path) for schema in schemas for path, _ in schema.walk())
                raise ConfigError(f"--{flag}: there is no field {name!r}. {nearest(name, known)}")


def _plan(
    run: Run,
    published: Published,
    early: BuildEarly,
    subset: Subset,
    fields: FieldMap,
    results: Results | None,
) -> SubsetPlan:
    remembered = fields.remembered(published.remembered(subset.name))
    if "expect" not in subset.stated:
        subset = changed(subset, expect=remembered_rules(remembered))
    identity = fields.identity(published.identity(subset.name))
    new_links = results and any(task.job.plan.linked for task in results.incoming.tasks)
    may_send = not (subset.expect.rules or new_links or published.linked_fields(subset.name))
    has_copies = results and _has_room_for_copies(run, published, subset)
    rewriter = Rewriter(
        run.request,
        published,
        subset,
        fields.after,
        identity,
        run.finder,
        room=0 if has_copies else room_for_rows(run.request),
        build_early=early(published) if may_send and not has_copies else None,
    )
    try:
        return plan_edit(rewriter, fields, results, remembered)
    except DataError as error:
        run.findings.add(subset.name, [Finding("bad_row", (str(error),))])
        raise


def _has_room_for_copies(run: Run, published: Published, subset: Subset) -> bool:
    sizes = (published.files[shard.path].size for shard in published.all_shards(subset.name))
    return sum(sizes) <= room_for_rows(run.request)


@dataclass(frozen=True)
class _PublishedJob(ResolveJob):
    shards: tuple[PublishedShard, ...] = ()
    copies: Path | None = None  # a folder to keep them in, so that they are fetched only once

    def batches_in_order(self) -> Iterator[Batch]:
        for shard in self.shards:
            if self.copies:
                shard.published.keep_copy(shard.path, self.copies)
            yield from old_rows(shard).read(shard.schema)


def _transformed(run: Run, published: Published, subset: Subset, pool: Pool) -> Results | None:
    if not subset.transform:
        return None
    request, name = run.request, subset.name
    schema, shards = published.schema(name) or Type("struct"), published.all_shards(name)
    run.findings.add(name, safeguard_questions(subset, request, published, schema))
    refuse_problems(run)
    rows = sum(shard.rows for shard in shards)
    returning = changed(subset, mode="replace", returns_changes=True, expect=Expect(), stated={})
    copies = request.work.rewrites(name) / "copies"
    job = _PublishedJob(
        subset=returning,
        scanned=Scanned.of_rows(digest([old_rows(shard).id for shard in shards]), rows),
        batches=[],
        published_schema=schema,
        finder=run.finder,
        code=run.code,
        pool=pool,
        may_overlap=request.workers is None and pool.width > 1,
        folder=request.work.subset(name),
        unfinished=request.work.unfinished,
        limit=None,
        shards=tuple(shards),
        copies=copies if _has_room_for_copies(run, published, subset) else None,
    )
    with run.progress.stage("resolve", "rows", rows) as advance:
        resolved = resolve(job, advance)
    run.findings.add(name, resolved.findings)
    refuse_problems(run)
    results = ResolvedRows(job.checkpoint, resolved.schema, [])
    source = Source(returning, resolved, results, run.finder, published.remembered(name))
    survey(run, tasks := source_tasks(request, published, source))
    run.findings.add(name, [found for task in tasks for found in task.shard().content.findings])
    refuse_problems(run)
    return Results(IncomingRows(resolved, results, tasks), schema)
