"""A transform's results in the work folder, and when they may stand in for a call.

Those of a `pure` transform last between releases, and each holds while what it asked `ctx` for is
the same. The others only resume an unfinished run, and any change of an input drops them all.
"""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Iterator

import msgspec
import xxhash

from ..hooks.context import Dropped, Reads, holding
from ..hooks.witness import Stamps, package_folders, stamp
from ..model.fields import FieldPath
from ..model.findings import Finding
from ..model.schema import Type
from ..model.values import Values, digest, pack
from ..version import code_digest
from ..work import checkpoints
from .stage import ResolveJob

_KEY_BYTES = 16


class Result(msgspec.Struct, array_like=True):
    """What one call gave."""

    rows: list[bytes | Dropped]
    findings: list[Finding]
    reads: Reads | None  # None if a later run must call the transform again
    implied: list[tuple[FieldPath, Type]] = []  # by the PIL images and arrays that the hook gave


class _Results:
    """Results by key. A second pass of one run calls the transform for none of them again."""

    def __init__(self, job: ResolveJob, journal: checkpoints.Journal) -> None:
        self._job, self._journal = job, journal
        self._frames: dict[bytes, int] = {}
        self._asked: Counter[bytes] = Counter()  # how often this pass has met each key
        self._run, self._written = job.code.run.encode(), 0
        for offset, payload in journal.read():
            self._frames[payload[:_KEY_BYTES]] = offset
            self._written += 1

    def start_pass(self) -> None:
        self._asked.clear()

    def key(self, base: str, rows: list[Values]) -> bytes:
        key = xxhash.xxh3_128_digest(pack((base, rows)))
        self._asked[key] += 1
        return key

    def find(self, keys: list[bytes]) -> dict[bytes, Result]:
        stored = {}
        for key in filter(self._frames.__contains__, keys):
            frame = checkpoints.read_frame(self._journal.path, self._frames[key])
            result = msgspec.msgpack.decode(frame[_KEY_BYTES + len(self._run) :], type=Result)
            if result.reads or frame.startswith(self._run, _KEY_BYTES):
                stored[key] = result
        return stored

    def add(self, results: dict[bytes, Result], opened: Stamps) -> None:
        frames = [key + self._run + pack(result) for key, result in results.items()]
        self._frames.update(zip(results, self._journal.append(*frames), strict=True))
        self._written += len(results)


def _inputs(job: ResolveJob) -> str:
    subset = job.subset
    settings = subset.transform, subset.batch_size, subset.returns_changes, subset.csv, subset.json
    return digest(code_digest(), settings, job.code.digest, job.finder.root)


class LastingResults(_Results):
    def __init__(self, job: ResolveJob) -> None:
        inputs = digest(_inputs(job), sorted(job.code.loaded.items()))
        super().__init__(job, checkpoints.Journal(job.folder / "transforms", inputs))

    def find(self, keys: list[bytes]) -> dict[bytes, Result]:
        stored = super().find(keys)
        holds = holding([each.reads or Reads() for each in stored.values()], self._job.finder)
        return {key: stored[key] for key, held in zip(stored, holds, strict=True) if held}

    def tidy(self) -> None:
        """Drop the results that the last pass did not ask for, once they are the majority."""
        if self._written > 2 * len(self._asked):
            self._journal.keep_only(sorted(self._frames[key] for key in self._asked))


class _Inputs(msgspec.Struct):
    """What some calls read, and whether the transform has been seen to remember rows."""

    run: str
    reads: list[Reads]
    remembers: bool = False


class UnfinishedResults(_Results):
    def __init__(self, job: ResolveJob) -> None:
        # The subsets share one list, since a file that is loaded once serves them all.
        self._inputs = checkpoints.Journal(job.unfinished / "inputs", code_digest())
        if not self._may_resume(job):
            shutil.rmtree(job.unfinished, ignore_errors=True)
            self._inputs.clear()
        installed = {folder: stamp(folder) for folder in package_folders()}
        reads = [Reads(opened=installed | job.code.loaded)]
        self._inputs.append(pack(_Inputs(job.code.run, reads)))
        path = job.unfinished / "subsets" / job.subset.name
        super().__init__(job, checkpoints.Journal(path, _inputs(job)))

    def _may_resume(self, job: ResolveJob) -> bool:
        def recorded() -> Iterator[_Inputs]:
            return (msgspec.msgpack.decode(each, type=_Inputs) for _, each in self._inputs.read())

        runs = {each.run for each in recorded()}
        if job.code.run in runs:  # this run has checked the earlier ones
            return True
        return bool(runs) and all(
            not each.remembers and all(holding(each.reads, job.finder)) for each in recorded()
        )

    def key(self, base: str, rows: list[Values]) -> bytes:
        """Equal rows get a key each, since the transform may treat a repeat differently."""
        content = super().key(base, rows)
        return xxhash.xxh3_128_digest(content, self._asked[content])

    def add(self, results: dict[bytes, Result], opened: Stamps) -> None:
        reads = [Reads(opened=opened), *(result.reads for result in results.values())]
        if wanted := [each for each in reads if each and each != Reads()]:
            self._inputs.append(pack(_Inputs(self._job.code.run, wanted)))
        for result in results.values():
            if any(finding.is_problem for finding in result.findings):
                result.reads = None  # its cause may be one that no file shows
        super().add(results, opened)

    def forbid_resuming(self) -> None:
        self._inputs.append(pack(_Inputs(self._job.code.run, [], remembers=True)))
