"""One shard from its plan. The same function runs on a local thread and on a cluster's worker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import xxhash

from ..config.model import OnError
from ..dataset.fingerprints import Fingerprints, filled_rows, fingerprint, join_fingerprints
from ..model.fields import field_label, slots
from ..model.findings import Finding
from ..model.naming import content_id
from ..model.schema import Type
from ..model.shards import Blob, Content, Identity, ShardPlan
from ..model.values import Values, column_of, pack
from ..storage.finder import Finder
from ..work.durable import writing_under
from ..work.records import ResolvedRows
from .assets import AssetReader, BadAsset, Digests
from .stored import convert_to_stored

if TYPE_CHECKING:
    from .parquet import ShardWriter


@dataclass
class ShardJob:
    plan: ShardPlan
    rows: Iterable[ResolvedRows]
    schema: Type
    identity: Identity
    finder: Finder
    on_error: OnError
    full_check: bool
    known: Digests = field(default_factory=dict)
    base_names: bool = False

    def stops_the_release(self, content: Content) -> bool:
        return bool(content.findings) and self.on_error == "fail"


class Outcome(NamedTuple):
    content: Content
    fingerprints: bytes
    digests: Digests
    settled: bool
    blob: Blob | None = None


def row_groups(plan: ShardPlan, runs: Iterable[ResolvedRows]) -> Iterator[list[ResolvedRows]]:
    """The runs, cut again where the plan ends a row group."""
    sizes, group = iter(plan.groups), list[ResolvedRows]()
    wanted = next(sizes)
    for run in runs:
        at = 0
        while at < len(run.ends):
            group.append(run.slice(at, at := min(len(run.ends), at + wanted)))
            wanted -= len(group[-1].ends)
            if not wanted:
                yield group
                group, wanted = [], next(sizes, 0)


def survey_shard(job: ShardJob) -> Outcome:
    """Hash and check the shard's assets, to learn what it would hold without building it."""
    return _Maker(job, None).make()


def build_shard(job: ShardJob, path: Path) -> Outcome:
    """The same, and write the shard to `path`, unless it is empty or may not be published."""
    from .parquet import ShardWriter

    with writing_under(path.parent):
        try:
            with path.open("wb") as file:
                writer = ShardWriter(file, job.schema)
                try:
                    outcome = _Maker(job, writer).make()
                finally:
                    blob = writer.close()
        except BaseException:
            path.unlink(missing_ok=True)
            raise
    if not outcome.content.rows or job.stops_the_release(outcome.content):
        path.unlink()
        return outcome
    return outcome._replace(blob=blob)


def shard_row(job: ShardJob, content: Content, position: int) -> Values:
    """One row, as a reader of the shard would get it."""
    for dropped in content.dropped:
        position += dropped <= position
    for run in job.rows:
        if position < len(run.ends):
            break
        position -= len(run.ends)
    run = run.slice(position, position + 1)
    [row] = rows = run.values()
    convert_to_stored(rows, job.schema)
    AssetReader(job.finder, job.schema, job.full_check, {}).attach(rows, run.files, bytearray)
    for holder, key in (slot for path, _ in job.schema.assets() for slot in slots(row, path)):
        holder[key] = holder[key] and holder[key].as_read()
    return row


class _Maker:
    def __init__(self, job: ShardJob, writer: ShardWriter | None) -> None:
        self._job, self._writer = job, writer
        self._assets = AssetReader(job.finder, job.schema, job.full_check, job.known)
        self._digest = xxhash.xxh3_128(job.plan.id.encode())
        self._fingerprints: list[msgspec.Raw] = []
        self._filled: Counter[str] = Counter()
        self._findings: list[Finding] = []
        self._dropped: list[int] = []
        self._position = 0

    def make(self) -> Outcome:
        for runs in row_groups(self._job.plan, self._job.rows):
            # Assets are read a whole group at a time. Plain rows go faster in cache-sized runs.
            portions = [runs] if self._job.schema.assets() else [[run] for run in runs]
            if parts := list(filter(None, map(self._add, portions))):
                self._fingerprints.append(msgspec.Raw(pack(join_fingerprints(parts))))
            if self._writer:
                self._writer.end_group()
        fingerprints = pack(self._fingerprints)
        content = Content(
            id=content_id(self._digest.hexdigest()),
            rows=self._position - len(self._dropped),
            filled=dict(self._filled),
            fingerprints_size=len(fingerprints),
            dropped=self._dropped,
            findings=self._findings,
        )
        return Outcome(content, fingerprints, self._assets.trusted, self._assets.all_settled)

    def _add(self, runs: list[ResolvedRows]) -> Fingerprints | None:
        job, rows = self._job, [row for run in runs for row in run.values()]
        convert_to_stored(rows, job.schema)
        files = [each for run in runs for each in run.files]
        good, bad = self._assets.attach(
            rows, files, self._writer.allocate if self._writer else None
        )
        self._digest.update(b"".join(each.digest.get() for each in good))
        lost = self._report(bad, runs) if bad else set()
        self._position += len(rows)
        if lost and not (rows := [row for at, row in enumerate(rows) if at not in lost]):
            return None
        self._filled.update(filled_rows(rows, [path for path, _ in job.schema.assets()]))
        columns = {name: column_of(rows, name) for name in job.schema.fields}
        if self._writer:
            self._writer.add(columns)
        return fingerprint(columns, job.identity, job.base_names)

    def _report(self, bad: list[BadAsset], runs: list[ResolvedRows]) -> set[int]:
        """Returns the rows to leave out."""
        on_error = self._job.on_error
        places = [place for run in runs for place in run.manifests_and_lines()]
        for row, path, fault in sorted(bad, key=lambda each: each.row):
            label = field_label(path)
            self._findings.append(fault.at(*places[row], label))
            self._digest.update(pack((on_error, self._position + row, label, fault.facts[0])))
        if on_error == "fail":
            self._writer = None
        lost = {each.row for each in bad if on_error == "skip"}
        self._dropped += sorted(self._position + row for row in lost)
        return lost
