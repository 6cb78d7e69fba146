"""Naming a release with `--tag`. A tag is never moved."""

from __future__ import annotations

import time

from ..config.options import Request
from ..errors import TargetError
from ..model.findings import notice
from ..report.collecting import Findings
from ..targets.target import Target


class Tagger:
    def __init__(self, request: Request, target: Target, findings: Findings) -> None:
        self._findings = findings
        self._template, self._target = request.tag or "", target
        # Present from just before a commit until its tag exists, so that a rerun can finish.
        self._owed = request.work.target(target.key) / "untagged"

    @property
    def _is_pattern(self) -> bool:
        return "{date}" in self._template or "{commit}" in self._template

    def _name(self, revision: str) -> str:
        today = time.strftime("%Y-%m-%d", time.gmtime())
        return self._template.replace("{date}", today).replace("{commit}", revision[:7])

    def before_commit(self) -> None:
        if not self._template:
            return
        if "{commit}" not in self._template and self._name("") in self._target.tags():
            raise TargetError(
                f"The tag {self._name('')} already names another release of {self._target.name}, "
                "and shardship never moves a tag. Choose a new one."
            )
        self._owed.parent.mkdir(parents=True, exist_ok=True)
        self._owed.touch()

    def finish(self, revision: str) -> str | None:
        """A plain name is given to an unchanged release too. A pattern names only new ones."""
        if not self._template or (self._is_pattern and not self._owed.exists()):
            return None
        name = self._name(revision)
        if (tagged := self._target.tags().get(name, revision)) != revision:
            self._findings.add(None, [notice(f"the tag {name} stays on commit {tagged[:7]}.")])
            return None
        self._target.tag(name, revision)
        self._owed.unlink(missing_ok=True)
        return name
