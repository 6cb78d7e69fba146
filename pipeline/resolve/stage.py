"""Running the resolve stage."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path

import xxhash

from ..config.model import Subset
from ..errors import DataError
from ..execution.progress import Advance, unheard
from ..execution.threads import Pool
from ..hooks.code import HookCode
from ..model import limits
from ..model.fields import field_label
from ..model.findings import Fault, Finding
from ..model.rows import Rows
from ..model.values import digest, pack, pack_each
from ..storage.finder import Finder
from ..version import __version__
from ..work import checkpoints
from ..work.records import Resolved, ResolvedRows, Scanned, read_resolved, write_resolved
from .identity import Keys
from .inference import Inference
from .shaping import Batch, Shaper, unknown_field
from .transform import Transformer

CHECKPOINT = "resolve"


@dataclass
class Resolver:
    subset: Subset
    scanned: Scanned
    read_rows: Callable[[], Iterable[Rows]]
    finder: Finder
    code: HookCode
    pool: Pool
    folder: Path
    limit: int | None

    def run(self, advance: Advance) -> Resolved:
        path, subset = self.folder / CHECKPOINT, self.subset
        inputs = digest(__version__, subset, self.limit, self.scanned.digest, self.finder.roots)
        known = checkpoints.load(path, inputs, Resolved)
        if known and known.reusable and self._files_are_as_they_were(known):
            advance(self.scanned.rows)
            return known
        transformer = None
        if subset.transform:
            self.code.function(subset.transform)  # a slip in its name is not a problem of each row
            transformer = Transformer(subset, self.code, self.finder, self.pool, self.folder)
        suspects: set[int] = set()
        while True:
            attempt = _Pass(self, transformer, suspects)
            with checkpoints.writing(path, inputs) as writer:
                resolved = attempt.write(writer, unheard if suspects else advance)
                repeated = attempt.keys.repeated() if subset.key and not suspects else None
                if not repeated:
                    writer.seal(resolved)
                    break
            suspects = repeated
        if transformer and not self.limit:
            transformer.forget_unused()
        return resolved

    def _files_are_as_they_were(self, known: Resolved) -> bool:
        for frame in chain(*known.frames.values()) if known.schema.assets() else ():
            files = list(chain(*read_resolved(self.folder / CHECKPOINT, frame).files))
            if not self.finder.are_unchanged(files):
                return False
        return True


class _Pass:
    """One pass over the rows."""

    def __init__(self, job: Resolver, transformer: Transformer | None, suspects: set[int]) -> None:
        self._job, self._transformer = job, transformer
        self._shaper = Shaper(job.subset, job.scanned, job.finder)
        self._inference = Inference(self._shaper.stated_types())
        self.keys = Keys(job.subset, self._shaper.key_columns(), self._shaper.assets, suspects)
        self._findings: list[Finding] = []
        self._frames: dict[str, list[int]] = {split: [] for split in job.scanned.splits}
        self._rows: Counter[str] = Counter()
        self._beyond_limit = 0

    def _batch(self, rows: Rows) -> Batch:
        return Batch(rows, self._findings, self._job.subset.on_error == "skip")

    def _with_cells_parsed(self, advance: Advance) -> Iterator[Rows]:
        for rows in self._job.read_rows():
            if rows.textual:
                self._shaper.parse_cells(batch := self._batch(rows))
                if batch.lost:
                    advance(len(batch.lost))
                    kept = [at for at in range(len(rows.lines)) if at not in batch.lost]
                    rows = rows.pick(kept)
            yield rows

    def write(self, writer: checkpoints.Writer, advance: Advance) -> Resolved:
        parsed = self._with_cells_parsed(advance)
        if self._transformer:
            batches = self._transformer.apply(parsed, self._findings)
        else:
            batches = ((rows, len(rows.lines)) for rows in parsed)
        for rows, consumed in batches:
            start = len(self._findings)
            self._write_batch(self._batch(rows), writer)
            self._findings[start:] = sorted(self._findings[start:], key=_by_place)
            advance(consumed)
        self._refuse_slips()
        schema, scanned = self._inference.schema(), self._job.scanned
        if self._rows and not schema.fields:
            raise DataError(f"The rows of {self._job.subset.name} have no column left to publish.")
        identity = self.keys.identity()
        return Resolved(
            digest=digest(writer.digest(), self._frames, schema, identity),
            schema=schema,
            identity=identity,
            frames=self._frames,
            rows=self._rows.total(),
            skipped=scanned.skipped + scanned.rows - self._rows.total() - self._beyond_limit,
            reusable=not self._transformer and not self._findings,
            findings=self._findings + self._inference.findings,
        )

    def _write_batch(self, batch: Batch, writer: checkpoints.Writer) -> None:
        self._shaper.shape(batch)
        packed = pack_each(batch.rows.values)
        if max(map(len, packed), default=0) > limits.ROW_BYTES:
            for at in (at for at, row in enumerate(packed) if len(row) > limits.ROW_BYTES):
                batch.report(at, Fault("row_too_large", limits.ROW_BYTES), None, lose=True)
        hashes = self.keys.hash_rows(batch)
        splits = self._by_split(batch)
        # In manifest order, or the order of the columns would depend on where a chunk ends.
        self._inference.observe(batch.rows.pick(sorted(chain(*splits.values()))))
        for split, members in splits.items():
            rows = batch.rows.pick(members)
            own = packed if rows is batch.rows else [packed[at] for at in members]
            own_hashes = hashes and [hashes[at] for at in members]
            self.keys.record(split, own_hashes)
            self._rows[split] += len(members)
            files = batch.files and [batch.files[at] for at in members]
            frame = ResolvedRows(
                packed=b"".join(own),
                ends=list(accumulate(map(len, own))),
                row_hashes=struct.pack(f"<{len(own)}Q", *map(xxhash.xxh3_64_intdigest, own)),
                key_hashes=own_hashes,
                files=files,
                places=pack((rows.manifests, rows.lines)),
            )
            self._frames.setdefault(split, []).append(write_resolved(writer, frame))
        if len(self._frames) > limits.SPLITS:
            raise DataError(
                f"`split`: the column has over {limits.SPLITS:,} values. Choose another."
            )

    def _by_split(self, batch: Batch) -> dict[str, list[int]]:
        if not batch.lost and not self._job.subset.split_column:
            return {batch.rows.split: list(range(len(batch.splits)))} if batch.splits else {}
        groups: dict[str, list[int]] = {}
        for at, split in enumerate(batch.splits):
            if split is None:
                continue
            # Even if all its rows are lost, so that the removal guard sees the split.
            self._frames.setdefault(split, [])
            if at in batch.lost:
                continue
            if self._rows[split] + len(groups.get(split, ())) == self._job.limit:
                self._beyond_limit += 1
            else:
                groups.setdefault(split, []).append(at)
        return groups

    def _refuse_slips(self) -> None:
        subset = self._job.subset
        if not self._job.limit or not self._rows:  # a trial may stop short of a sparse column
            self._shaper.refuse_unknown_names()
            for path, known in self._inference.unseen():
                if path in [a.published for a in subset.assets] + [p for p, _ in subset.columns]:
                    raise unknown_field(subset, "assets` or `columns", field_label(path), known)


def _by_place(finding: Finding) -> tuple[str, int]:
    return finding.manifest or "", finding.line or 0
