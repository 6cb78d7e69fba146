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
from ..model.digests import NO_HASHES, row_sizes
from ..model.fields import FieldPath
from ..model.findings import Fault, Finding
from ..model.schema import ASSET_KINDS, JSON, NULL, STRING, Type, leaves_of
from ..model.values import digest, pack
from ..schema.infer import Inference
from ..work import checkpoints
from ..work.resolved import Resolved
from .draft import Draft
from .keys import Keys
from .patch import PatchShaper
from .secrets import secrets_in_names, secrets_in_rows
from .shape import Shaper
from .splits import SplitTally
from .stage import ResolveJob
from .store import BatchStore
from .transform import Transformer

# Each split that borrows from a scanned batch reads all of it, so with more they get copies.
_MOST_BORROWERS = 4


def resolve_anew(job: ResolveJob, inputs: str, advance: Advance) -> Resolved:
    """One pass over the rows, and another for each thing that only all of them could show."""
    transformer = Transformer(job) if job.subset.transform else None
    suspects, texts = NO_HASHES, set[FieldPath]()
    while True:
        with (
            checkpoints.writing(job.checkpoint, inputs) as writer,
            tempfile.TemporaryFile(dir=job.folder) as spill,
        ):
            attempt = _Pass(job, writer, spill, suspects, texts)
            attempt.shape_all(transformer, advance)
            advance = unheard
            if columns := attempt.shaper.shares.fresh_start():
                job = replace(job, subset=structs.replace(job.subset, shared_by=columns))
                continue
            if job.subset.key and not len(suspects) and len(suspects := attempt.keys.repeated):
                continue
            resolved = attempt.finish()
            if misread := _emptied_texts(resolved, attempt.shaper.emptied):
                suspects, texts = NO_HASHES, texts | misread
                continue
            writer.seal(resolved)
        if transformer:
            transformer.finish()
        return resolved


def _emptied_texts(resolved: Resolved, emptied: set[FieldPath]) -> set[FieldPath]:
    """The fields where `n/a` was taken for a missing number, and which have proved to be text."""
    if any(finding.kind == "type_conflict" for finding in resolved.findings):
        return set()
    return {at for at in emptied if (resolved.schema.at(at) or JSON).family in ("text", "json")}


class _Pass:
    """Shapes and stores each batch as it comes, and chooses the schema once all have."""

    def __init__(
        self,
        job: ResolveJob,
        writer: checkpoints.Writer,
        spill: IO[bytes],
        suspects: Numbers,
        texts: set[FieldPath],
    ) -> None:
        subset, published = job.subset, job.published_schema
        self._job, self._writer = job, writer
        self.shaper = (
            PatchShaper(job, published) if subset.is_patch and published else Shaper(job, texts)
        )
        self.keys = Keys(
            self.shaper.identity(), subset.unique_key or not subset.key, suspects, spill
        )
        self._store = BatchStore(writer, job.batches)
        self._findings: list[Finding] = []
        names = [name for name, _ in subset.shares] or job.scanned.splits
        self._tally = SplitTally(names, job.limit)
        self._stated: Type | None = None  # by the source, before a transform
        self._reads_frames: list[int] = []
        self._is_repeatable = True

    def shape_all(self, transformer: Transformer | None, advance: Advance) -> None:
        if not transformer:
            for number, batch, draft in self._parsed():
                self._add(draft, (number, batch))
                advance(len(batch))
            return
        for result in transformer.apply(self._for_transform(advance), self._findings, advance):
            self._is_repeatable &= result.is_repeatable
            self._reads_frames.append(self._writer.append(pack(result.reads)))
            implied = result.implied.items()
            self.shaper.imply_assets((path, type_) for path, type_ in implied if type_.is_file)
            self.shaper.hints |= {path: type_ for path, type_ in implied if not type_.is_file}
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
        self.shaper.shape(draft)
        _refuse_large_rows(draft)
        hashes = self.keys.hash_rows(draft, self.shaper.assets)
        self._findings[start:] = sorted(self._findings[start:], key=_by_place)
        if not (splits := self._tally.admit(draft)):
            return
        # In manifest order, or the order of the columns would depend on the order of the splits.
        kept = np.sort(np.concatenate([*splits.values()]), kind="stable")
        self.shaper.observed.add_batch(published := draft.batch.take(kept))
        self._findings += secrets_in_rows(published)
        for split, rows in splits.items():
            keys = hashes[rows] if len(hashes) else NO_HASHES
            self.keys.record(split, keys)
            lender = source if len(splits) <= _MOST_BORROWERS else None
            self._tally.add(split, self._store.add(draft, rows, keys, lender))

    def finish(self) -> Resolved:
        job, tally, shaper = self._job, self._tally, self.shaper
        if not (job.limit and tally.rows):  # a trial may stop short of a sparse column
            shaper.refuse_unknown_names()
            if not job.subset.adds_columns:
                shaper.refuse_unknown_paths()
        hints = [NULL.with_leaf(path, type_) for path, type_ in shaper.hints.items()]
        inference = Inference(
            values_at=self._store.values_at,
            declared=leaves_of(shaper.declared.items()),
            numbered={path for path, leaf in leaves_of(job.subset.columns).items() if leaf.names},
            known=[each for each in (job.published_schema, self._stated, *hints) if each],
        )
        schema, findings = inference.schema(shaper.observed), inference.findings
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
            published_schema=job.published_schema,
            shared_by=shaper.shares.columns(),
            reads_frames=self._reads_frames,
            is_reusable=self._is_repeatable and shaper.found_all,
        )


def _refuse_large_rows(draft: Draft) -> None:
    columns = draft.columns.values()
    if sum(column.array.nbytes for column in columns) > limits.ROW_BYTES:
        values = (each.map(lambda type_: type_.kind in ASSET_KINDS, _paths) for each in columns)
        sizes = row_sizes(values, len(draft.batch))
        for row in np.flatnonzero(sizes > limits.ROW_BYTES).tolist():
            draft.report(row, Fault("row_too_large", limits.ROW_BYTES), None, lose=True)


def _paths(files: Column) -> Column:
    return Column(file_parts(files.array)[1], STRING)


def _by_place(finding: Finding) -> tuple[str, int]:
    return finding.manifest or "", finding.line or 0
