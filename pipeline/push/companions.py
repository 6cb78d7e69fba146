"""What a release does to the companions: the config's `files`, and the text of `card.body`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

import msgspec

from ..dataset.card_body import own_text_digest
from ..dataset.companions import Record, has_content, read_records
from ..dataset.index import blob_of
from ..dataset.published import Published
from ..errors import ConfigError
from ..model import naming
from ..model.findings import Finding
from ..model.questions import question
from ..model.shards import Blob
from ..targets.target import CARD, Addition


@dataclass(frozen=True)
class Companions:
    """What a config says of them. None leaves that part as it is published."""

    subsets: Collection[str] = ()
    files: dict[str, bytes] | None = None
    body: str | None = None
    secrets: Collection[Finding] = ()  # in these, and in the card's metadata


@dataclass
class CompanionPlan:
    additions: dict[str, Addition] = field(default_factory=dict)  # the record comes first
    deletions: list[str] = field(default_factory=list)  # and here it comes last
    changes: dict[str, str] = field(default_factory=dict)  # by path: added, changed or removed
    questions: list[Finding] = field(default_factory=list)

    @property
    def is_tidying(self) -> bool:
        """Whether it only deletes what a release that was cut short left behind."""
        return bool(self.deletions) and not self.additions


def plan_companions(published: Published, wanted: Companions) -> CompanionPlan:
    plan = CompanionPlan(questions=[*wanted.secrets])
    if wanted.files is None and wanted.body is None:
        return plan
    records = read_records(published)
    # A record is another config's only while one of that config's subsets is published.
    own = {
        path: record
        for path, record in records.items()
        if {*record.subsets} & {*wanted.subsets} or not published.configs.keys() & record.subsets
    }
    before = {path: blob for record in own.values() for path, blob in record.files.items()}
    files = before if wanted.files is None else {p: blob_of(c) for p, c in wanted.files.items()}
    if wanted.body is None:
        body = max((record.body for record in own.values()), default="")
    else:
        body = own_text_digest(wanted.body)
        plan.questions += _about_the_text(published, body, records.values())
    content = msgspec.json.encode(Record(sorted(wanted.subsets), files, body))
    record_path = naming.companions_path(blob_of(content).sha256) if files or body else None
    if record_path and not has_content(published, record_path, content):
        plan.additions[record_path] = _addition(content)
    _add_files(plan, published, wanted.files or {}, records.values())
    listed_elsewhere = {p for path in records.keys() - own.keys() for p in records[path].files}
    for path in sorted(before.keys() - files.keys() - listed_elsewhere):
        # A file that someone has edited since is theirs now, and stays.
        if path in published.files and _is_recorded(published, path, own.values()):
            plan.deletions.append(path)
            plan.changes[path] = "removed"
    plan.deletions += [path for path in own if path != record_path]
    return plan


def _addition(content: bytes) -> Addition:
    return Addition(blob_of(content), partial(bytes, content))


def _add_files(
    plan: CompanionPlan, published: Published, files: dict[str, bytes], records: Collection[Record]
) -> None:
    for path, content in files.items():
        if has_content(published, path, content):
            continue
        _refuse_to_disturb(published, path)
        plan.additions[path] = _addition(content)
        plan.changes[path] = "changed" if path in published.files else "added"
        if path in published.files and not _is_recorded(published, path, records):
            text = (
                f"this file was written at {published.target.name}, and `files` would replace it. "
                "To keep it, copy it over your own, or take it off the list."
            )
            plan.questions.append(question("target_edit", text, path))


def _is_recorded(published: Published, path: str, records: Collection[Record]) -> bool:
    recorded: list[Blob] = [record.files[path] for record in records if path in record.files]
    return bool(recorded) and published.blob(path) in recorded


def _refuse_to_disturb(published: Published, path: str) -> None:
    if published.is_loaded(path):
        raise ConfigError(f"files: `load_dataset` takes {path} for data. Give it another path.")
    in_the_way = published.listing.starting_with(f"{path}/")
    in_the_way += filter(published.files.__contains__, map(str, PurePosixPath(path).parents))
    if in_the_way:
        raise ConfigError(
            f"files: {path} would collide with {in_the_way[0]} in {published.target.name}. "
            "Give it another path, or remove that file in a release of its own."
        )


def _about_the_text(
    published: Published, body: str, records: Collection[Record]
) -> Iterator[Finding]:
    if own_text_digest(published.card.body) not in ("", body, *(each.body for each in records)):
        text = (
            f"the card's text was written at {published.target.name}, and `card.body` would "
            "replace it. To keep it, copy it into that file, or remove `body` from `card`."
        )
        yield question("target_edit", text, CARD)


def companions_at(earlier: Published, now: Published, subsets: Collection[str]) -> Companions:
    """For a revert: the earlier `files`, if all the subsets that they came with go back."""
    then, present = (
        [record for record in read_records(side).values() if {*record.subsets} & {*subsets}]
        for side in (earlier, now)
    )
    owners = {name for record in then + present for name in record.subsets}
    if not owners or not owners.issubset(subsets):
        return Companions()
    paths = {path for record in then for path in record.files if path in earlier.files}
    names = {name for record in then for name in record.subsets} or owners
    return Companions(names, {path: earlier.read(path) for path in sorted(paths)})
