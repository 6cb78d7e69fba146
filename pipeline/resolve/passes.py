"""The work of the resolve stage, for when its checkpoint cannot be reused."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
from msgspec import structs

from ..errors import DataError
from ..execution.progress import Advance, unheard
from ..model import limits
from ..model.arrays import Column, Numbers, file_parts
from ..model.batches import Batch
from ..model.digests import NO_HASHES, cell_sizes
from ..model.fields import EACH, FieldPath, field_label
from ..model.findings import Fault, Finding
from ..model.schema import ASSET_KINDS, NULL, STRING, Type, leaves_of
from ..model.shards import KEYLESS, Identity
from ..model.values import digest, pack
from ..schema.infer import Inference
from ..schema.observed import Observed
from ..work import checkpoints
from ..work.resolved import Resolved
from .draft import Draft
from .keys import Keys
from .patch import Patch, declared_in_patch
from .secrets import secrets_in_names, secrets_in_rows
from .shape import Shaper, unknown_field
from .splits import SplitTally
from .stage import ResolveJob
from .store import BatchStore
from .transform import Transformer

# Each split that borrows from a scanned batch reads all of it, so with more they get copies.
_MOST_BORROWERS = 4


def resolve_anew(job: ResolveJob, inputs: str, advance: Advance) -> Resolved:
    """One pass over the rows, and a second if a key repeats or the shares must be picked anew."""
    transformer = Transformer(job) if job.subset.transform else None
    suspects = NO_HASHES
    while True:
        with (
            checkpoints.writing(job.checkpoint, inputs) as writer,
            tempfile.TemporaryFile(dir=job.folder) as spill,
        ):
            attempt = _Pass(job, writer, suspects, spill)
            attempt.shape_all(transformer, unheard if len(suspects) else advance)
            if columns := attempt.shaper.shares.fresh_start():
                job = replace(job, subset=structs.replace(job.subset, shared_by=columns))
                advance = unheard
                continue
            if job.subset.key and not len(suspects) and len(suspects := attempt.keys.repeated):
                continue
            resolved = attempt.finish()
            writer.seal(resolved)
        if transformer and not job.limit:
            transformer.results.tidy()
        return resolved


class _Pass:
    """Shapes and stores each batch as it comes, and chooses the schema once all have."""

    def __init__(
        self, job: ResolveJob, writer: checkpoints.Writer, suspects: Numbers, spill: IO[bytes]
    ) -> None:
        subset = job.subset
        self._job, self._writer = job, writer
        self._published = published = job.published_schema
        self.shaper = Shaper(subset, job.scanned, job.finder, published)
        self._declared = self.shaper.declared_types()
        self._observed = Observed()
        self._patch = self._start_patch(published) if subset.is_patch and published else None
        key = (self._patch or self.shaper).key_columns()
        identity = Identity("key", key) if key else None
        if self._patch and not key:
            identity = KEYLESS  # the published rows have no path to be known by
        self.keys = Keys(identity, subset.unique_key or not subset.key, suspects, spill)
        self._store = BatchStore(writer, job.batches)
        self._findings: list[Finding] = []
        names = [name for name, _ in subset.shares] or job.scanned.splits
        self._tally = SplitTally(names, job.limit)
        self._hints = dict(self.shaper.hints)
        self._stated: Type | None = None  # by the source, before a transform
        self._reads_frames: list[int] = []
        self._is_repeatable = True

    def _start_patch(self, published: Type) -> Patch:
        """The published fields count as seen first, and then the columns that the patch adds."""
        self._declared = declared_in_patch(self._declared, published)
        self._observed.add_published(published)
        for path in [*self._declared, *_added_columns(self._job)]:
            self._observed.ensure(path)
        names = [str(name) for name in self._observed.children]
        return Patch(self._job.subset, self.shaper, self._job.finder, names)

    def shape_all(self, transformer: Transformer | None, advance: Advance) -> None:
        if not transformer:
            for number, batch, draft in self._parsed():
                self._add(draft, (number, batch))
                advance(len(batch))
            return
        for result in transformer.apply(self._for_transform(advance), self._findings, advance):
            self._is_repeatable &= result.is_repeatable
            self._reads_frames.append(self._writer.append(pack(result.reads)))
            self.shaper.imply_assets(each for each in result.implied.items() if each[1].is_file)
            self._hints |= {path: each for path, each in result.implied.items() if not each.is_file}
            if len(result.batch):
                self._add(self._draft(result.batch), None)

    def _draft(self, batch: Batch) -> Draft:
        return Draft(batch, self._findings, self._job.subset.on_error == "skip")

    def _parsed(self) -> Iterator[tuple[int, Batch, Draft]]:
        for number, batch in enumerate(self._job.batches_in_order()):
            self.shaper.imply_assets(batch.type.assets())
            self.shaper.parse_cells(draft := self._draft(batch))
            yield number, batch, draft

    def _for_transform(self, advance: Advance) -> Iterator[Batch]:
        for _, batch, draft in self._parsed():
            self._stated = self._stated or (batch.type if batch.is_typed else None)
            advance(int(draft.lost.sum()))
            yield draft.batch.take(np.flatnonzero(~draft.lost))

    def _add(self, draft: Draft, source: tuple[int, Batch] | None) -> None:
        start = len(self._findings)
        (self._patch or self.shaper).shape(draft)
        _refuse_large_rows(draft)
        hashes = self.keys.hash_rows(draft, self.shaper.assets)
        self._findings[start:] = sorted(self._findings[start:], key=_by_place)
        if not (splits := self._tally.admit(draft)):
            return
        # In manifest order, or the order of the columns would depend on the order of the splits.
        kept = np.sort(np.concatenate([*splits.values()]), kind="stable")
        self._observed.add_batch(published := draft.batch.take(kept))
        self._findings += secrets_in_rows(published)
        for split, rows in splits.items():
            keys = hashes[rows] if len(hashes) else NO_HASHES
            self.keys.record(split, keys)
            lender = source if len(splits) <= _MOST_BORROWERS else None
            self._tally.add(split, self._store.add(draft, rows, keys, lender))

    def finish(self) -> Resolved:
        job, tally = self._job, self._tally
        self._refuse_unknown_fields()
        inference = self._inference()
        schema, findings = inference.schema(self._observed), inference.findings
        if tally.rows and not schema.fields:
            raise DataError(f"The rows of {job.subset.name} have no column left to publish.")
        self._store.convert_to(schema, is_refused=any(each.is_problem for each in findings))
        self._findings += secrets_in_names(schema)
        identity, rows = self.keys.identity(), tally.rows.total()
        stored = self._writer.digest(), tally.batches
        return Resolved(
            digest=digest(stored, job.scanned.digest, schema, identity),
            schema=schema,
            identity=identity,
            splits=tally.batches,
            rows=rows,
            skipped=job.scanned.skipped + max(job.scanned.rows - rows - tally.beyond_limit, 0),
            findings=self._findings + findings,
            published_schema=self._published,
            shared_by=self.shaper.shares.columns(),
            reads_frames=self._reads_frames,
            is_reusable=self._is_repeatable and self.shaper.locator.found_all,
        )

    def _inference(self) -> Inference:
        columns = self._job.subset.columns
        hints = [NULL.with_leaf(path, type_) for path, type_ in self._hints.items()]
        return Inference(
            values_at=self._store.values_at,
            declared=leaves_of(self._declared.items()),
            numbered={path for path, leaf in leaves_of(columns).items() if leaf.names},
            known=[each for each in (self._published, self._stated, *hints) if each],
        )

    def _refuse_unknown_fields(self) -> None:
        subset = self._job.subset
        if self._job.limit and self._tally.rows:  # a trial may stop short of a sparse column
            return
        (self._patch or self.shaper).refuse_unknown_names()
        if subset.adds_columns:
            return
        named = [asset.published for asset in subset.assets] + [path for path, _ in subset.columns]
        for path in filter(self._declared.__contains__, named):
            node = self._observed
            for depth, step in enumerate(path):
                if step in node.children:
                    node = node.children[step]
                    continue
                if node.children and step is not EACH:
                    known = [field_label((*path[:depth], name)) for name in node.children if name]
                    raise unknown_field(subset, "assets` or `columns", field_label(path), known)
                break


def _added_columns(job: ResolveJob) -> list[FieldPath]:
    if not job.subset.adds_columns:
        return []
    return [*dict.fromkeys((name,) for batch in job.batches for name in batch.columns)]


def _refuse_large_rows(draft: Draft) -> None:
    columns = draft.columns.values()
    if sum(column.array.nbytes for column in columns) > limits.ROW_BYTES:
        values = (each.map(lambda type_: type_.kind in ASSET_KINDS, _paths) for each in columns)
        sizes = sum(map(cell_sizes, values))
        for row in np.flatnonzero(sizes > limits.ROW_BYTES).tolist():
            draft.report(row, Fault("row_too_large", limits.ROW_BYTES), None, lose=True)


def _paths(files: Column) -> Column:
    return Column(file_parts(files.array)[1], STRING)


def _by_place(finding: Finding) -> tuple[str, int]:
    return finding.manifest or "", finding.line or 0
