"""Rows from a `source` hook."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..config.model import Subset
from ..errors import DataError, ShardshipError
from ..hooks.code import HookCode
from ..hooks.context import Context, Dropped, Row
from ..model.findings import Fault, Finding, brief, describe, failure
from ..model.rows import Rows
from ..model.values import plain
from ..storage.finder import Finder

_ROWS = 256


def source_rows(
    subset: Subset, code: HookCode, finder: Finder, report: Callable[[Finding], None]
) -> Iterator[Rows]:
    name = str(subset.source)
    function, base = code.function(name), finder.normalise(subset.base or "")
    context = Context(finder, subset, base)
    context._reads = None  # it runs every time, so there is nothing to reuse
    rows = Rows(subset.split, base, False, [], [], [])
    try:
        for number, row in enumerate(function(context), 1):
            # A row that the hook made itself takes the place of the last one that it read.
            manifest, line = (row.manifest, row.line) if isinstance(row, Row) else context._place
            manifest, line = manifest or name, line or number
            for finding in context._take_findings(manifest, line):
                report(finding)
            try:
                if isinstance(row, Dropped):
                    report(Finding("dropped", (row.reason,), manifest, line))
                    continue
                if not isinstance(row, dict):
                    raise Fault("hook_result", brief(row))
                rows.values.append(plain(row))
            except Fault as fault:
                report(fault.at(manifest, line))
                continue
            rows.manifests.append(manifest)
            rows.lines.append(line)
            if len(rows.lines) == _ROWS:
                yield rows
                rows = Rows(subset.split, base, False, [], [], [])
    except ShardshipError:
        raise
    except (Exception, SystemExit) as error:
        # Whatever --on-error says: the rows that it never gave cannot be listed.
        raise DataError(f"{name}, for {subset.name}: {describe(failure(error))}") from None
    for finding in context._take_findings(name, None):
        report(finding)
    yield rows
