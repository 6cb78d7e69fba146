"""Running the `transform` hook, and reusing its results."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import xxhash

from ..config.model import Subset
from ..errors import DataError, ShardshipError
from ..execution.threads import Pool, io_map
from ..hooks.code import HookCode
from ..hooks.context import Context, Dropped, Reads
from ..model.assets import File
from ..model.findings import Fault, Finding, brief, failure
from ..model.rows import Rows
from ..model.values import Values, digest, pack, plain, unpack
from ..storage.finder import Finder
from ..version import __version__
from ..work import checkpoints

CHECKPOINT = "transforms"
_ROWS_PER_TASK = 64


class _Result(msgspec.Struct, array_like=True):
    row: bytes | None
    findings: list[Finding]
    reads: Reads | None  # None if the result may not be reused


@dataclass
class _Task:
    subset: Subset
    code: HookCode
    finder: Finder
    base: str
    rows: list[Values]
    overlap: bool


def _run(task: _Task) -> tuple[list[_Result], list[File]]:
    """Also gives the files that the hook found, so that no other process probes them again."""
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
            return _Result(pack(plain(result)), findings, context._reads)
        except (Exception, SystemExit) as error:
            # A changed file or a failing store is no fault of this row.
            if isinstance(error, ShardshipError) and not isinstance(error, DataError):
                raise
            return _Result(None, [*findings, failure(error)], None)

    results = io_map(transform, task.rows) if task.overlap else list(map(transform, task.rows))
    paths = (path for result in results if result.reads for path in result.reads.paths())
    return results, task.finder.probed(paths)


class Transformer:
    def __init__(
        self, subset: Subset, code: HookCode, finder: Finder, pool: Pool, folder: Path
    ) -> None:
        self._subset, self._code, self._finder, self._pool = subset, code, finder, pool
        settings = msgspec.structs.replace(
            subset, on_error="fail", shard_size=0, check="quick", processes=False
        )
        inputs = digest(__version__, settings, code.digest, finder.root)
        self._journal = checkpoints.Journal(folder / CHECKPOINT, inputs)
        self._frames: dict[bytes, int] = {}
        self._written = 0
        for offset, payload in self._journal.read():
            self._frames[payload[:16]] = offset
            self._written += 1
        self._used: list[int] = []

    def apply(self, batches: Iterable[Rows], findings: list[Finding]) -> Iterator[tuple[Rows, int]]:
        """Each run of rows as the hook leaves it, in order, with how many the hook was given."""
        waiting: deque[tuple[Rows, list[bytes], list[_Result | None]]] = deque()
        self._used = []

        def tasks() -> Iterator[_Task | None]:
            for rows in _in_small_runs(batches):
                keys = [xxhash.xxh3_128_digest(pack((rows.base, row))) for row in rows.values]
                known = self._reusable(keys)
                waiting.append((rows, keys, known))
                new = [row for row, result in zip(rows.values, known, strict=True) if not result]
                overlap = self._pool.width > 1
                task = _Task(self._subset, self._code, self._finder, rows.base, new, overlap)
                yield task if new else None

        for done in self._pool.in_order(_run, tasks()):
            fresh, files = done or ([], [])
            self._finder.adopt(files)
            rows, keys, known = waiting.popleft()
            new_keys = [key for key, result in zip(keys, known, strict=True) if not result]
            self._remember(dict(zip(new_keys, fresh, strict=True)))
            self._used += [self._frames[key] for key in keys if key in self._frames]
            results, out = iter(fresh), Rows(rows.split, rows.base, False, [], [], [])
            for result, manifest, line in zip(known, rows.manifests, rows.lines, strict=True):
                result = result or next(results)
                findings += [finding.placed(manifest, line) for finding in result.findings]
                if result.row is not None:
                    out.values.append(unpack(result.row))
                    out.manifests.append(manifest)
                    out.lines.append(line)
            yield out, len(rows.lines)

    def _reusable(self, keys: list[bytes]) -> list[_Result | None]:
        def read(key: bytes) -> _Result:
            frame = checkpoints.read_frame(self._journal.path, self._frames[key])
            return msgspec.msgpack.decode(frame[16:], type=_Result)

        results = {key: read(key) for key in keys if key in self._frames}
        reads = {key: result.reads for key, result in results.items() if result.reads}
        self._finder.prefetch(path for each in reads.values() for path in each.paths())
        holds = io_map(lambda each: each.still_hold(self._finder), list(reads.values()))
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


def _in_small_runs(batches: Iterable[Rows]) -> Iterator[Rows]:
    for rows in batches:
        everyone = range(len(rows.lines))
        for at in everyone[::_ROWS_PER_TASK]:
            yield rows.pick(everyone[at : at + _ROWS_PER_TASK])
