"""Rows as Python values, as a careful reader, a layout or a hook gives them."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from .values import Values


class Rows(Struct):
    """A run of scanned rows, and where each came from."""

    split: str
    base: str  # the folder that asset paths start from
    textual: bool  # the values began as cells of a CSV file or a spreadsheet
    values: list[Values]
    manifests: list[str]
    lines: list[int]

    @classmethod
    def empty(cls, split: str = "", base: str = "") -> Rows:
        return cls(split, base, False, [], [], [])

    def append(self, values: Values, manifest: str, line: int) -> None:
        self.values.append(values)
        self.manifests.append(manifest)
        self.lines.append(line)

    def pick(self, members: Sequence[int]) -> Rows:
        if len(members) == len(self.lines):
            return self
        return msgspec.structs.replace(
            self,
            values=[self.values[at] for at in members],
            manifests=[self.manifests[at] for at in members],
            lines=[self.lines[at] for at in members],
        )
