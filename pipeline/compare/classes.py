"""The classes whose counts differ between two releases."""

from __future__ import annotations

from collections.abc import Iterator

from ..dataset.classes import class_counts
from ..dataset.index import Index
from ..report.model import ClassShift, SubsetChanges, rows_before


def class_shifts(
    subset: SubsetChanges, old: Index | None, new: Index | None
) -> Iterator[ClassShift]:
    before, after = class_counts(old), class_counts(new)
    for split in subset.splits:
        rows = split.rows
        had_rows = rows_before(rows) > 0
        for field in before | after:
            then = before.get(field, {}).get(split.name, None if had_rows else {})
            now = after.get(field, {}).get(split.name, None if rows.total else {})
            if then is not None and now is not None:
                counts = ((name, then.get(name, 0), now.get(name, 0)) for name in then | now)
                for name, was, will_be in counts:
                    if was != will_be:
                        yield ClassShift(subset.name, split.name, field, name, was, will_be)
