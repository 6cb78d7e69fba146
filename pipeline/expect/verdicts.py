"""The verdict of each rule on one subset. A run in which nothing changed reads no row for it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from ..build.task import ShardTask
from ..compare.subsets import column_changes
from ..config.expect import Expect
from ..dataset.published import Published
from ..errors import ConfigError
from ..model.fields import field_label
from ..model.findings import Finding
from ..model.phrases import nearest
from ..model.schema import Type
from ..model.values import digest
from ..report.model import SplitChanges, rows_before
from ..report.text import column_differences
from ..schema.features import to_card
from ..work import checkpoints

_CHECKPOINT = "expect"


class Verdict(Struct):
    rule: str
    field: str | None
    broken: int  # how many values, rows or columns break the rule
    findings: list[Finding]  # those, or the first of very many


@dataclass
class FutureSubset:
    """A subset as it will be."""

    name: str
    schema: Type
    source: str  # a digest of the source's rows and their places
    tasks: list[ShardTask]
    published: Published
    kept: dict[str, list[str]]  # the published shards that stay, by split
    folder: Path  # of its checkpoints
    kept_rows_passed: bool = False  # these very rules, when they were published


def on_rows(expect: Expect, subset: FutureSubset) -> list[Verdict]:
    schema, published = subset.schema, subset.published
    for rule in expect.rules:
        if not schema.at(rule.field):
            known = (field_label(path) for path, _ in schema.walk())
            raise ConfigError(
                f"{rule.place}: {subset.name} will have no field {rule.label!r}. "
                f"{nearest(rule.label, known)}"
            )
    if not expect.rules:
        return []
    kept = {split: [published.files.get(p) for p in paths] for split, paths in subset.kept.items()}
    versions = {split: [each and each.version for each in files] for split, files in kept.items()}
    jobs = (task.job for task in subset.tasks)
    plans = [(job.plan.id, job.plan.stamps, job.on_error, job.full_check) for job in jobs]
    inputs = digest(expect.rules, subset.kept_rows_passed, subset.source, plans, versions)
    verdicts = checkpoints.load(subset.folder / _CHECKPOINT, inputs, list[Verdict])
    if verdicts is None:
        from .judges import judge  # only now, since it imports pyarrow

        verdicts, is_repeatable = judge(list(expect.rules), subset)
        if is_repeatable:
            with checkpoints.writing(subset.folder / _CHECKPOINT, inputs) as writer:
                writer.seal(verdicts)
    return verdicts


def on_schema(expect: Expect, subset: FutureSubset) -> list[Verdict]:
    if not expect.frozen_schema:
        return []
    new = subset.schema
    old = subset.published.schema(subset.name) or new
    changes = column_changes(*({"features": to_card(each)["struct"]} for each in (old, new)))
    lines = list(column_differences(changes))
    findings = [Finding("expect_schema", (line,)) for line in lines]
    return [Verdict("schema", None, len(lines), findings)]


def on_removals(expect: Expect, splits: list[SplitChanges], has_keys: bool) -> list[Verdict]:
    """Without keys an edited row looks removed and added, so only the net loss counts."""
    rows, percent = expect.max_removed_rows, expect.max_removed_percent
    if rows is None and percent is None:
        return []
    verdict = Verdict("max_removed", None, 0, [])
    limit = f"{rows:,}" if rows is not None else f"{percent:g}%"
    for split in splits:
        before = rows_before(split.rows)
        removed = split.rows.removed if has_keys else before - split.rows.total
        is_over = removed > rows if rows is not None else removed * 100 > before * (percent or 0)
        if is_over:
            verdict.broken += removed
            facts = (removed, before, split.name, limit)
            verdict.findings.append(Finding("expect_max_removed", facts))
    return [verdict]
