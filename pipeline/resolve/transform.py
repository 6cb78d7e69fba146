"""Running the `transform` hook, and reusing its results."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import xxhash

from ..config.model import Subset
from ..errors import DataError, ShardshipError
from ..execution.progress import Advance
from ..execution.threads import io_map
from ..hooks.code import HookCode
from ..hooks.context import Context, Dropped, Reads, holding
from ..model.assets import File
from ..model.batches import Batch
from ..model.fields import FieldPath
from ..model.findings import Fault, Finding, brief, failure
from ..model.plain import plain
from ..model.rows import Rows
from ..model.values import Values, digest, pack, unpack
from ..readers.objects import ObjectTypes
from ..storage.finder import Finder
from ..version import __version__
from ..work import checkpoints
from .job import ResolveJob

CHECKPOINT = "transforms"
_ROWS_PER_TASK = 64
_BATCH_BYTES = 4_000_000
_BATCH_ROWS = 16_384


class _Result(msgspec.Struct, array_like=True):
    row: bytes | None
    findings: list[Finding]
    reads: Reads | None  # None if the result may not be reused
    pictures: list[FieldPath] = []  # the fields in which the hook gave a PIL image


class Transformed(NamedTuple):
    batch: Batch
    reads: list[Reads]  # all that it depends on, apart from the rows that the hook was given
    is_repeatable: bool
    pictures: list[FieldPath]


@dataclass
class _Task:
    subset: Subset
    code: HookCode
    finder: Finder
    base: str
    rows: list[Values]
    overlap: bool


def _run(task: _Task) -> tuple[list[_Result], list[File]]:
    """Transform some rows. Also returns the files found, so that no other process probes them."""
    function = task.code.function(str(task.subset.transform))

    def transform(row: Values) -> _Result:
        context = Context(task.finder, task.subset, task.base)
        findings = context._findings
        try:
            result = function(row, context)
            if isinstance(result, Dropped):
                findings.append(Finding("dropped", (result.reason,)))
                return _Result(None, findings, context._reads)
            if not isinstance(result, dict):
                raise Fault("hook_result", brief(result))
            (objects := ObjectTypes(times=False)).observe(result)
            pictures = sorted((asset.field for asset in objects.assets()), key=str)
            return _Result(pack(plain(result)), findings, context._reads, pictures)
        except (Exception, SystemExit) as error:
            # A changed file or a failing store is no fault of this row.
            if isinstance(error, ShardshipError) and not isinstance(error, DataError):
                raise
            return _Result(None, [*findings, failure(error)], None)

    results = io_map(transform, task.rows) if task.overlap else list(map(transform, task.rows))
    paths = (path for result in results if result.reads for path in result.reads.paths())
    return results, task.finder.probed(paths)


class Transformer:
    def __init__(self, job: ResolveJob) -> None:
        self._job = job
        job.code.function(str(job.subset.transform))  # a slip in its name is no problem of a row
        settings = msgspec.structs.replace(
            job.subset, on_error="fail", shard_size=0, check="quick", processes=False
        )
        inputs = digest(__version__, settings, job.code.digest, job.finder.root)
        self._journal = checkpoints.Journal(job.folder / CHECKPOINT, inputs)
        self._frames: dict[bytes, int] = {}
        self._written = 0
        for offset, payload in self._journal.read():
            self._frames[payload[:16]] = offset
            self._written += 1
        self._used: list[int] = []

    def apply(
        self, batches: Iterable[Batch], findings: list[Finding], advance: Advance
    ) -> Iterator[Transformed]:
        """The rows as the hook leaves them, in order, gathered into batches again."""
        gathered: list[tuple[Rows, list[_Result]]] = []
        size = 0
        for rows, results in self._results(batches):
            first = gathered[0][0] if gathered else rows
            is_full = size >= _BATCH_BYTES or len(gathered) * _ROWS_PER_TASK >= _BATCH_ROWS
            if is_full or (first.split, first.base) != (rows.split, rows.base):
                yield _joined(gathered, findings)
                gathered, size = [], 0
            gathered.append((rows, results))
            size += sum(len(result.row or b"") for result in results)
            advance(len(results))
        if gathered:
            yield _joined(gathered, findings)

    def _results(self, batches: Iterable[Batch]) -> Iterator[tuple[Rows, list[_Result]]]:
        job = self._job
        waiting: deque[tuple[Rows, list[bytes], list[_Result | None]]] = deque()
        self._used = []

        def tasks() -> Iterator[_Task | None]:
            for rows in _in_small_runs(batches):
                keys = [xxhash.xxh3_128_digest(pack((rows.base, row))) for row in rows.values]
                known = self._reusable(keys)
                waiting.append((rows, keys, known))
                new = [row for row, result in zip(rows.values, known, strict=True) if not result]
                task = _Task(job.subset, job.code, job.finder, rows.base, new, job.may_overlap)
                yield task if new else None

        for done in job.pool.in_order(_run, tasks()):
            fresh, files = done or ([], [])
            job.finder.adopt(files)
            rows, keys, known = waiting.popleft()
            new_keys = [key for key, result in zip(keys, known, strict=True) if not result]
            self._remember(dict(zip(new_keys, fresh, strict=True)))
            self._used += [self._frames[key] for key in keys if key in self._frames]
            results = iter(fresh)
            yield rows, [result or next(results) for result in known]

    def _reusable(self, keys: list[bytes]) -> list[_Result | None]:
        def read(key: bytes) -> _Result:
            frame = checkpoints.read_frame(self._journal.path, self._frames[key])
            return msgspec.msgpack.decode(frame[16:], type=_Result)

        results = {key: read(key) for key in keys if key in self._frames}
        reads = {key: result.reads for key, result in results.items() if result.reads}
        holds = holding(list(reads.values()), self._job.finder)
        good = {key for key, held in zip(reads, holds, strict=True) if held}
        return [results[key] if key in good else None for key in keys]

    def _remember(self, results: dict[bytes, _Result]) -> None:
        kept = {key: key + pack(result) for key, result in results.items() if result.reads}
        if kept:
            self._frames.update(zip(kept, self._journal.append(*kept.values()), strict=True))
            self._written += len(kept)

    def forget_unused(self) -> None:
        if self._written > 2 * len(self._used):
            self._journal.keep_only(sorted(set(self._used)))


def _in_small_runs(batches: Iterable[Batch]) -> Iterator[Rows]:
    for batch in batches:
        values, places = batch.rows(), batch.places
        manifests = [places.manifests[source] for source in places.sources.tolist()]
        for start in range(0, len(batch), _ROWS_PER_TASK):
            run = slice(start, start + _ROWS_PER_TASK)
            lines = places.lines[run].tolist()
            yield Rows(batch.split, batch.base, False, values[run], manifests[run], lines)


def _joined(runs: list[tuple[Rows, list[_Result]]], findings: list[Finding]) -> Transformed:
    joined = Rows.empty(runs[0][0].split, runs[0][0].base)
    for rows, results in runs:
        for result, manifest, line in zip(results, rows.manifests, rows.lines, strict=True):
            findings += [finding.placed(manifest, line) for finding in result.findings]
            if result.row is not None:
                joined.append(unpack(result.row), manifest, line)
    results = [result for _, each in runs for result in each]
    return Transformed(
        Batch.from_rows(joined),
        [result.reads for result in results if result.reads and result.reads != Reads()],
        all(result.reads for result in results),
        list(dict.fromkeys(path for result in results for path in result.pictures)),
    )
