"""Counts that the index keeps for each shard: of files, and of classes."""

from __future__ import annotations

import numpy as np

from .arrays import Columns, Numbers, numbers, values_at
from .fields import field_label
from .schema import Type

_MOST_CLASSES = 1_000


def filled_rows(schema: Type, columns: Columns, count: int) -> dict[str, Numbers]:
    """For each asset field of the schema, which rows have a file there."""
    filled = {}
    for path, _ in schema.assets():
        files, rows = values_at(columns, path)
        filled[field_label(path)] = flags = np.zeros(count, bool)
        flags[rows[numbers(files.array.is_valid())]] = True
    return filled


def label_counts(schema: Type, columns: Columns) -> dict[str, Numbers]:
    """For each label field, how often each class occurs, by its number."""
    counts = {}
    for path, leaf in schema.leaves():
        if 0 < len(leaf.names) <= _MOST_CLASSES:
            labels = numbers(values_at(columns, path)[0].array, -1)
            labels = labels[(labels >= 0) & (labels < len(leaf.names))]
            counts[field_label(path)] = np.bincount(labels, minlength=len(leaf.names))
    return counts
