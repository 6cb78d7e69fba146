"""What a release does to the companions: the config's `files`, and the text of `card.body`."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

import msgspec

from ..config.model import Config
from ..dataset.card_body import own_text_digest
from ..dataset.companions import Record, has_content, read_records
from ..dataset.index import blob_of
from ..dataset.published import Published
from ..errors import ConfigError
from ..model import limits, naming
from ..model.assets import File
from ..model.findings import Fault, Finding
from ..model.phrases import format_size
from ..model.questions import question
from ..model.shards import Blob
from ..storage.finder import Finder
from ..storage.globs import is_glob
from ..system import is_absolute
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


# At the top of a dataset, `load_dataset` obeys these in place of the card.
_READ_BY_DATASETS = (".huggingface.yaml", "dataset_infos.json", "state.json")


def read_listed_files(config: Config, root: Finder) -> dict[str, bytes]:
    """Each file's content by its path. It is looked for under root, and then beside the config."""
    beside = Finder(str(config.path.parent), config.allow_roots, own_folders=_target(config))
    found: dict[str, tuple[Finder, File]] = {}
    try:
        for entry in config.files or ():
            found |= _matches(entry, [root, beside])
        _refuse_too_many([file for _, file in found.values()])
        for path in found:
            if reason := _collision(path, config):
                raise ConfigError(f"files: {path} {reason}")
        return {path: finder.read(file) for path, (finder, file) in sorted(found.items())}
    except Fault as fault:
        raise ConfigError(f"files: {fault}") from None


def _target(config: Config) -> tuple[str, ...]:
    """The target, if it is a folder beside the config, where a glob must not find it."""
    if config.out and config.out.is_relative_to(config.path.parent):
        return (config.out.relative_to(config.path.parent).as_posix(),)
    return ()


def _matches(entry: str, finders: list[Finder]) -> dict[str, tuple[Finder, File]]:
    pattern = posixpath.normpath(entry.replace("\\", "/"))
    if is_absolute(pattern) or pattern.partition("/")[0] in (".", ".."):
        raise ConfigError(
            f"files: {entry!r} is not a path inside the folder, so it cannot be the same in the "
            "dataset. Copy the file there, and name it from there."
        )
    for finder in finders:
        if paths := list(_paths(pattern, finder)):
            return {path: (finder, finder.file(path)) for path in paths}
    raise ConfigError(
        f"files: nothing matches {entry!r}, under root or beside the config. Correct it, or take "
        "it off the list."
    )


def _paths(pattern: str, finder: Finder) -> Iterator[str]:
    probe = finder.probe(pattern)
    if isinstance(probe, Fault) and probe.kind == "not_a_file":
        yield from finder.walk(pattern)
    elif probe:
        yield pattern
    else:
        yield from finder.glob(pattern) if is_glob(pattern) else finder.walk(pattern)


def _refuse_too_many(files: list[File]) -> None:
    size = sum(file.size for file in files)
    if len(files) > limits.LISTED_FILES or size > limits.LISTED_BYTES:
        raise ConfigError(
            f"files: these come to {len(files):,} files and {format_size(size)}, and the limits "
            f"are {limits.LISTED_FILES:,} and {format_size(limits.LISTED_BYTES)}. Give data files "
            "a row each, and declare that field under `assets` with `embed: false`."
        )


def _collision(path: str, config: Config) -> str | None:
    """Why the dataset cannot have a file at this path."""
    top = path.partition("/")[0].casefold()
    subsets = {name.casefold() for name in (*config.subsets, naming.DATA_FOLDER)}
    dataset = posixpath.basename(config.repo) if config.repo else config.out and config.out.name
    if top == CARD.casefold():
        return f"would replace the card. Take it off the list, and set `card: {{body: {path}}}`."
    if top.startswith(naming.INDEX_FOLDER) or top in (".git", ".gitattributes", ".gitignore"):
        return "would collide with what git or shardship keeps there. Take it off the list."
    if top in subsets and ("/" not in path or path.endswith(".parquet")):
        return "would collide with the shards. Move it into another folder."
    if path in (*_READ_BY_DATASETS, f"{dataset}.py"):
        return "would stop `load_dataset` from following the card. Move it into a folder."
    return None
