"""The result of looking at data that has no config."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...model.phrases import count


@dataclass
class Guesses:
    settings: dict[str, Any] = field(default_factory=dict)  # as the config spells them
    remarks: list[str] = field(default_factory=list)  # what was left out, or could be otherwise

    def leave_out(self, paths: Sequence[str], advice: str) -> None:
        if paths:
            more = f" and {count(len(paths) - 3, 'more file')}" if len(paths) > 3 else ""
            self.remarks.append(f"Left out: {', '.join(paths[:3])}{more}. {advice}")
