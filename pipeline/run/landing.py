"""What `upload` and `revert` share: applying a release, checking it, and tagging it."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from ..config.options import Request
from ..dataset.commits import read_message
from ..dataset.damage import quick_check
from ..dataset.published import Published
from ..errors import TargetError
from ..model.findings import notice
from ..push.apply import Description, apply
from ..push.release import Release
from ..report.findings import Findings
from ..report.model import Report
from ..targets.target import Moved


def land(
    request: Request,
    report: Report,
    findings: Findings,
    release: Release,
    message: str,
    plan: Callable[[Published], Release],
    resend: Callable[[], bool] = lambda: False,
    *,
    operation: str,
    batches: Sequence[str] = (),
) -> str:
    """Apply the release, if it changes anything, and report it. Returns its revision."""
    published = release.published
    target, revision = published.target, str(published.snapshot.revision)
    tagger, superseded = Tagger(request, published, findings), list[str]()
    if release:
        tagger.before_commit()
        words = request.message or message
        description = Description(words, operation, report.subsets, batches, tagger.planned)
        revision, superseded = apply(release, description, plan, resend)
        if previous := published.snapshot.commit:
            had_release = any(map(published.splits, release.desired))
            report.commit, report.previous = revision, previous if had_release else None
        published = Published(target, report.commit)
    for name in superseded:
        findings.add(name, [notice("this release landed, and someone else has changed it since.")])
    report.pull_request = target.pull_request
    if visibility := published.snapshot.visibility:
        report.visibility = visibility.word
    target.finish(revision)
    with suppress(Moved):  # a folder may hold somebody's next release by now
        _verify(published, release, report, findings)
    report.tag = tagger.finish(revision, is_new=bool(release))
    return revision


def _verify(published: Published, release: Release, report: Report, findings: Findings) -> None:
    before = len(report.problems)
    for name, desired in release.desired.items():
        # A folder has only its present state to show, which may no longer be this release.
        is_ours = published.snapshot.commit or published.index_paths.get(name) == desired.index_path
        if desired.index_path and is_ours:
            findings.add(name, list(quick_check(published, name, desired.splits)))
    if len(report.problems) > before:
        raise TargetError(f"{published.target.name} does not hold what was sent. Upload again.")


_COMMITS_SEARCHED = 50


class Tagger:
    """A plain name is given to an unchanged release too. A pattern names only new ones.

    So a release's last commit records its pattern, and a later run makes the tag if it is owed.
    """

    def __init__(self, request: Request, published: Published, findings: Findings) -> None:
        self._template, self._findings = request.tag or "", findings
        self._target, self._head = published.target, published.snapshot.commit
        self._dated = self._template.replace("{date}", time.strftime("%Y-%m-%d", time.gmtime()))
        self._is_pattern = "{date}" in self._template or "{commit}" in self._template
        self.planned = self._dated or None

    def before_commit(self) -> None:
        self._make_owed_tag()
        is_fixed = self._template and "{commit}" not in self._template
        if is_fixed and self._dated in self._target.refs().tags:
            raise TargetError(
                f"The tag {self._dated} already names another release of {self._target.name}, "
                "and shardship never moves a tag. Choose a new one."
            )

    def finish(self, commit: str, is_new: bool) -> str | None:
        if self._is_pattern and not is_new:
            return self._make_owed_tag()
        if not self._template:
            return None
        name = self._dated.replace("{commit}", commit[:7])
        if name in self._target.refs().tags and (tagged := self._target.commit_of(name)) != commit:
            self._findings.add(None, [notice(f"the tag {name} stays on commit {str(tagged)[:7]}.")])
            return None
        self._target.tag(name, commit)
        return name

    def _make_owed_tag(self) -> str | None:
        """Tag the last release that was made with this pattern, if its run stopped short."""
        dated = re.escape(self._template).replace(re.escape("{date}"), r"\d{4}-\d\d-\d\d")
        commits = self._target.history(self._head) if self._is_pattern and self._head else ()
        for commit in islice(commits, _COMMITS_SEARCHED):
            record = read_message(commit.message).record
            if record and record.tag and re.fullmatch(dated, record.tag):
                name = record.tag.replace("{commit}", commit.id[:7])
                if name in self._target.refs().tags:
                    return None
                self._target.tag(name, commit.id)
                return name
        return None
