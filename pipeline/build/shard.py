"""One shard from its plan. The same function runs on a local thread and on a cluster's worker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import xxhash

from pipeline.build.assets import AssetReader, Digests
from pipeline.build.stored import convert_to_stored
from pipeline.config.model import OnError
from pipeline.durable import sha256_of, writing_under
from pipeline.fields import field_label
from pipeline.fingerprints import filled_rows, fingerprint
from pipeline.naming import content_id
from pipeline.problems import Finding
from pipeline.records import Blob, Content, File, Identity, ResolvedRows, ShardPlan
from pipeline.schema import Type
from pipeline.storage.finder import Finder
from pipeline.values import Values, pack, unpack_joined

if TYPE_CHECKING:
    from pipeline.build.parquet import ShardWriter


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


class Outcome(NamedTuple):
    content: Content
    fingerprints: bytes
    digests: Digests
    settled: bool
    blob: Blob | None = None


class Group(NamedTuple):
    rows: list[Values]
    files: list[list[File]]
    manifests: list[str]
    lines: list[int]


def row_groups(plan: ShardPlan, runs: Iterable[ResolvedRows]) -> Iterator[Group]:
    group, sizes = Group([], [], [], []), iter(plan.groups)
    wanted = next(sizes)
    for run in runs:
        at = 0
        while at < len(run.ends):
            part = run.slice(at, at := min(len(run.ends), at + wanted - len(group.rows)))
            group.rows.extend(unpack_joined(part.packed, len(part.ends)))
            group.files.extend(part.files)
            group.manifests.extend(part.manifests)
            group.lines.extend(part.lines)
            if len(group.rows) == wanted:
                yield group
                group, wanted = Group([], [], [], []), next(sizes, 0)


def survey_shard(job: ShardJob) -> Outcome:
    """Hash and check the shard's assets, to learn what it would hold without building it."""
    return _Maker(job, None).make()


def build_shard(job: ShardJob, path: Path) -> Outcome:
    """The same, and write the shard to `path`, unless it is empty or may not be published."""
    from pipeline.build.parquet import ShardWriter

    with writing_under(path.parent):
        try:
            writer = ShardWriter(path, job.schema)
            try:
                outcome = _Maker(job, writer).make()
            finally:
                writer.close()
        except BaseException:
            path.unlink(missing_ok=True)
            raise
    if not outcome.content.rows or (outcome.content.findings and job.on_error == "fail"):
        path.unlink()
        return outcome
    return outcome._replace(blob=Blob(path.stat().st_size, sha256_of(path)))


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
        for group in row_groups(self._job.plan, self._job.rows):
            self._add(group)
            self._position += len(group.lines)
            group.rows.clear()  # frees the group's buffers before the next ones are filled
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

    def _add(self, group: Group) -> None:
        job, rows = self._job, group.rows
        convert_to_stored(rows, job.schema)
        good, bad = self._assets.attach(
            rows, group.files, self._writer.allocate if self._writer else None
        )
        self._digest.update(b"".join(each.digest.get() for each in good))
        for row, path, fault in sorted(bad, key=lambda each: each.row):
            label = field_label(path)
            self._findings.append(fault.at(group.manifests[row], group.lines[row], label))
            self._digest.update(pack((job.on_error, self._position + row, label, fault.facts[0])))
        if bad and job.on_error == "fail":
            self._writer = None
        if bad and job.on_error == "skip":
            lost = {each.row for each in bad}
            self._dropped += sorted(self._position + row for row in lost)
            rows = [row for at, row in enumerate(rows) if at not in lost]
        self._filled.update(filled_rows(rows, [path for path, _ in job.schema.assets()]))
        if rows:
            fingerprints = fingerprint(rows, job.identity, job.base_names)
            self._fingerprints.append(msgspec.Raw(pack(fingerprints)))
            if self._writer:
                self._writer.write(rows)
