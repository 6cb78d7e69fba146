"""Dividing one scan among the subsets that a column names.

The rows are copied once, into a checkpoint that the subsets share. While that is sound, nothing
here imports pyarrow.
"""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ..model.findings import Finding
from ..model.values import digest
from ..work import checkpoints
from ..work.scanned import Scanned, TableSpan
from .stage import CHECKPOINT

if TYPE_CHECKING:
    from ..model.batches import Batch


class Portion(Struct):
    """The rows of one subset."""

    frames: list[int | TableSpan] = []
    rows: int = 0
    splits: dict[str, None] = {}
    digest: str = ""


class Division(Struct):
    """The summary of the shared checkpoint."""

    portions: dict[str, Portion] = {}
    problems: list[Finding] = []  # one for each row that names no subset

    def scanned(self, whole: Scanned, name: str, with_findings: bool) -> Scanned:
        """One subset's scan, as if it had been scanned alone. Only one subset gets the findings."""
        portion = self.portions[name]
        types = whole.cell_types, whole.implied_columns, whole.implied_assets, whole.split_folders
        return replace(
            whole,
            digest=digest(portion.digest, portion.frames, types),
            frames=portion.frames,
            origins=[],
            rows=portion.rows,
            skipped=whole.skipped + len(self.problems) if with_findings else 0,
            splits=[split for split in whole.splits if split in portion.splits],
            findings=whole.findings + self.problems if with_findings else [],
        )


def divide(batches: Sequence[Batch], column: str, folder: Path) -> Division:
    """Sort the rows by `column`. `folder` is named after the batches, so it is never stale."""
    if known := checkpoints.load(folder / CHECKPOINT, column, Division):
        return known
    from .dividing import write_portions

    with checkpoints.writing(folder / CHECKPOINT, column) as writer:
        writer.seal(division := write_portions(batches, column, writer))
    return division


def forget_others(folder: Path) -> None:
    for other in folder.parent.glob("*"):
        if other != folder:
            shutil.rmtree(other)
