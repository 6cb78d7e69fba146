"""Running the `transform` hook over a subset's rows: here, on threads, or in other processes."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..config.model import Subset
from ..errors import DataError, ShardshipError
from ..execution.progress import Advance, current_progress
from ..execution.threads import io_map
from ..hooks.code import HookCode
from ..hooks.context import Context, Dropped, Reads, call_transform
from ..hooks.variables import Memory
from ..hooks.witness import Stamps
from ..model.assets import File
from ..model.batches import Batch
from ..model.fields import RETURNED, FieldPath
from ..model.findings import Fault, Finding, failure
from ..model.schema import Type
from ..model.values import Rows, Values, digest, pack, plain, unpack
from ..readers.objects import ObjectTypes
from ..storage.finder import Finder
from .stage import ResolveJob
from .transform_results import LastingResults, Result, UnfinishedResults

_ROWS_PER_TASK = 64
_BATCH_BYTES = 4_000_000
_BATCH_ROWS = 16_384
_TRIAL_CALLS = 4

_Calls = dict[bytes, list[Values]]
"""The rows for each call, by the key of its result."""


class Transformed(NamedTuple):
    batch: Batch
    reads: list[Reads]  # all that it depends on, apart from the rows that the hook was given
    is_repeatable: bool
    implied: dict[FieldPath, Type]


@dataclass
class _Task:
    subset: Subset
    code: HookCode
    finder: Finder
    base: str
    calls: _Calls
    overlap: bool = False
    is_trial: bool = False  # whether a worker must watch its first calls for a memory


class _Done(NamedTuple):
    results: dict[bytes, Result]
    files: list[File]  # those that it found, so that no other process probes them
    opened: Stamps  # what it read in another process
    remembers_in: str | None  # the variable that a trial has found


def _run(task: _Task) -> _Done:
    subset, witness = task.subset, task.code.witness
    function = task.code.function(str(subset.transform))

    def call(rows: list[Values]) -> Result:
        context = Context(task.finder, subset, task.base)
        objects = ObjectTypes(times=False)
        # The function may change the very objects that it is given.
        before = [{k: digest(v) for k, v in row.items()} for row in rows if subset.returns_changes]
        try:
            with nullcontext() if subset.pure else witness.watching():
                made = call_transform(function, rows, context, subset.batch_size)
            for row in made:
                if not isinstance(row, Dropped):
                    objects.observe(row)
            made = [row if isinstance(row, Dropped) else plain(row) for row in made]
            if subset.returns_changes:
                made = _changed_cells(before, made)
            packed = [row if isinstance(row, Dropped) else pack(row) for row in made]
        except (Exception, SystemExit) as error:
            # A changed file or a failing store is no fault of these rows.
            if isinstance(error, ShardshipError) and not isinstance(error, DataError):
                raise
            return Result([], [*context._findings, failure(error)], None)
        implied = objects.types() | {asset.field: asset.type for asset in objects.assets()}
        return Result(packed, context._findings, context._reads, list(implied.items()))

    calls, results = list(task.calls.values()), list[Result]()
    if memory := Memory(function) if task.is_trial else None:
        for rows in calls[: 2 * _TRIAL_CALLS]:
            results.append(call(rows))
            memory.look()
    rest = calls[len(results) :]
    results += io_map(call, rest) if task.overlap else map(call, rest)
    paths = (path for result in results if result.reads for path in result.reads.paths())
    return _Done(
        dict(zip(task.calls, results, strict=True)),
        task.finder.probed(paths),
        witness.take() if task.code.is_copy else {},
        memory.variable if memory else None,
    )


def _changed_cells(
    before: list[dict[str, str]], made: list[Values | Dropped]
) -> list[Values | Dropped]:
    """For an edit, so that the media which a row keeps are not stored a second time."""
    if len(made) != len(before):
        raise Fault("edit_result", len(made), len(before))
    rows: list[Values | Dropped] = []
    for old, row in zip(before, made, strict=True):
        if not isinstance(row, Dropped):
            row = {name: value for name, value in row.items() if old.get(name) != digest(value)}
            row[RETURNED] = json.dumps(list(row))
        rows.append(row)
    return rows


class Transformer:
    def __init__(self, job: ResolveJob) -> None:
        self._job = job
        function = job.code.function(str(job.subset.transform))  # a bad name is no row's problem
        self._results = LastingResults(job) if job.subset.pure else UnfinishedResults(job)
        self._is_here = not job.pool.is_remote and not (job.subset.processes and job.pool.width > 1)
        if not self._is_here:
            job.code.prepare_for_workers()
        self._memory = Memory(function) if self._is_here and not job.subset.pure else None
        self._trial_calls = 0 if job.subset.pure else _TRIAL_CALLS
        # A batch is usually for a model, which has room for one at a time.
        self._is_in_order = self._is_here and bool(job.subset.batch_size)

    def apply(
        self, batches: Iterable[Batch], findings: list[Finding], advance: Advance
    ) -> Iterator[Transformed]:
        """The rows as the hook leaves them, in order, gathered into batches again."""
        gathered: list[tuple[Rows, list[Result]]] = []
        size = count = 0
        for rows, results in self._called(batches):
            first = gathered[0][0] if gathered else rows
            is_full = size >= _BATCH_BYTES or count >= _BATCH_ROWS
            if is_full or (first.split, first.base) != (rows.split, rows.base):
                yield self._joined(gathered, findings)
                gathered, size, count = [], 0, 0
            rows.values.clear()  # they may be far larger than what the transform returns
            gathered.append((rows, results))
            size += sum(len(row) for result in results for row in result.rows)
            count += len(rows.lines)
            advance(len(rows.lines))
        if gathered:
            yield self._joined(gathered, findings)

    def finish(self) -> None:
        """Call it after the last pass. A trial has not seen all the rows that need a result."""
        if isinstance(self._results, LastingResults) and not self._job.limit:
            self._results.tidy()

    def _called(self, batches: Iterable[Batch]) -> Iterator[tuple[Rows, list[Result]]]:
        job, step = self._job, self._job.subset.batch_size or 1
        waiting: deque[tuple[Rows, list[bytes], dict[bytes, Result], _Task]] = deque()
        self._results.start_pass()

        def tasks() -> Iterator[_Task | None]:
            for rows in _in_runs(batches, job.subset.batch_size):
                parts = [rows.values[at : at + step] for at in range(0, len(rows.values), step)]
                keys = [self._results.key(rows.base, part) for part in parts]
                known = self._results.find(keys)
                calls = {k: part for k, part in zip(keys, parts, strict=True) if k not in known}
                task = _Task(job.subset, job.code, job.finder, rows.base, calls, job.may_overlap)
                known |= self._start_trial(task)
                waiting.append((rows, keys, known, task))
                yield task if task.calls and not self._is_in_order else None

        # Calls that are made in order gain nothing from reading ahead, and rows may be large.
        pool = replace(job.pool, width=0) if self._is_in_order else job.pool
        for done in pool.in_order(_run, tasks()):
            rows, keys, known, task = waiting.popleft()
            if done and done.remembers_in:
                self._go_in_order(done.remembers_in)
            # If the transform remembers, what a worker did is void: this process needs each row.
            if task.calls and self._is_in_order and not (done and self._is_here):
                done = _run(replace(task, overlap=False, is_trial=False))
            if done:
                known |= self._keep(done)
            yield rows, [known[key] for key in keys]

    def _start_trial(self, task: _Task) -> dict[bytes, Result]:
        """The first few calls are made one by one, to see whether the transform remembers rows.

        Those that are made here are taken out of the task.
        """
        results: dict[bytes, Result] = {}
        if task.calls and self._trial_calls and not self._is_here:
            task.is_trial, self._trial_calls = True, 0
        while task.calls and self._trial_calls:
            key = next(iter(task.calls))
            results |= self._keep(_run(replace(task, calls={key: task.calls.pop(key)})))
            # A repeat that is dropped changes no variable, so it proves nothing.
            if not task.calls or not any(isinstance(row, Dropped) for row in results[key].rows):
                self._trial_calls -= 1
        return results

    def _go_in_order(self, variable: str) -> None:
        assert isinstance(self._results, UnfinishedResults), "a pure transform is not watched"
        self._memory, self._is_in_order, self._trial_calls = None, True, 0
        self._results.forbid_resuming()
        current_progress.get().say(
            f"The transform remembers earlier rows in `{variable}`, so it gets one row after "
            "another in this process, and a stopped run starts it again from the first. If its "
            "results do not depend on that, set `pure: true`."
        )

    def _keep(self, done: _Done) -> dict[bytes, Result]:
        if self._memory:
            self._memory.look()
            if self._memory.variable:
                self._go_in_order(self._memory.variable)
        self._job.finder.adopt(done.files)
        self._results.add(done.results, done.opened | self._job.code.witness.take())
        return done.results

    def _joined(
        self, runs: list[tuple[Rows, list[Result]]], findings: list[Finding]
    ) -> Transformed:
        joined, step = Rows.empty(runs[0][0].split, runs[0][0].base), self._job.subset.batch_size
        for rows, results in runs:
            places = list(zip(rows.manifests, rows.lines, strict=True))
            for number, result in enumerate(results):
                own = places if step else [places[number]]
                findings += [finding.placed(*own[0]) for finding in result.findings]
                if len(own) != len(result.rows):  # nothing tells which row each came from
                    own = own[:1] * len(result.rows)
                for row, place in zip(result.rows, own, strict=True):
                    if isinstance(row, Dropped):
                        findings.append(Finding("dropped", (row.reason,), *place))
                    else:
                        joined.append(unpack(row), *place)
        results = [result for _, each in runs for result in each]
        is_pure = self._job.subset.pure
        reads = [Reads(opened=self._job.code.loaded), *(result.reads for result in results)]
        return Transformed(
            Batch.from_rows(joined),
            [each for each in reads if is_pure and each and each != Reads()],
            is_pure and all(reads),
            {path: type_ for result in results for path, type_ in result.implied},
        )


def _in_runs(batches: Iterable[Batch], batch_size: int | None) -> Iterator[Rows]:
    """The rows of each task. A run also ends where the split or the base changes."""
    run = Rows.empty()
    for batch in batches:
        places, size = batch.places, sum(column.array.nbytes for column in batch.columns.values())
        length = batch_size or min(_ROWS_PER_TASK, _BATCH_BYTES * len(batch) // (size + 1) + 1)
        manifests = [places.manifests[source] for source in places.sources.tolist()]
        for row in zip(batch.rows(), manifests, places.lines.tolist(), strict=True):
            if len(run.lines) >= length or (run.split, run.base) != (batch.split, batch.base):
                if run.lines:
                    yield run
                run = Rows.empty(batch.split, batch.base)
            run.append(*row)
    if run.lines:
        yield run
