"""The options, which mean the same as command-line flags and as Python keywords."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, TypedDict, Unpack, get_args

from msgspec.structs import replace

from ..errors import ConfigError
from ..model.phrases import nearest, parse_duration, parse_size
from ..storage.finder import is_url
from ..work.folder import WorkFolder, default_work_folder
from .load import CONFIG_NAME, load_config, locate
from .model import Config, OnError, Subset

Location = str | os.PathLike[str]
Stage = Literal["scan", "resolve", "build"]
DEFAULT_RETRY_FOR = "15m"


class Keywords(TypedDict, total=False):
    root: Location | None
    repo: str | None
    out: Location | None
    work: Location | None
    subset: str | Sequence[str] | None
    limit: int | None
    on_error: OnError | None
    workers: int | None
    max_disk: str | int | None
    scheduler: str | None
    retry_for: str | float | None
    revision: str | None
    pr: bool
    tag: str | None
    message: str | None
    allow_removals: bool
    prune: bool
    fresh: bool


@dataclass(frozen=True)
class Request:
    """A config with its options applied."""

    config: Config
    subsets: list[Subset]
    work: WorkFolder
    max_disk: int
    retry_for: float
    limit: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    revision: str | None = None
    pr: bool = False
    tag: str | None = None
    message: str | None = None
    allow_removals: bool = False
    prune: bool = False
    fresh: bool = False


def make_request(path: Location, **options: Unpack[Keywords]) -> Request:
    _check(options)
    config = _with_places(load_config(path), options)
    names = subset_names(options.get("subset")) or list(config.subsets)
    for name in names:
        if name not in config.subsets:
            raise ConfigError(
                f"--subset: {config.path.name} has no {name!r}. {nearest(name, config.subsets)}"
            )
    subsets = [
        replace(subset, on_error=options.get("on_error") or subset.on_error)
        for subset in config.subsets.values()
        if subset.name in names
    ]
    for flag in ("revision", "pr", "tag"):
        if options.get(flag) and not config.repo:
            raise ConfigError(f"--{flag} is for the Hub, and the target is a folder. Add --repo.")
    work, retry_for = options.get("work"), options.get("retry_for")
    settled = {
        "config": config,
        "subsets": subsets,
        "work": WorkFolder(Path(work).absolute() if work else default_work_folder(config.path)),
        "max_disk": parse_size(options.get("max_disk") or "4GB", "--max-disk"),
        "message": (options.get("message") or "").strip() or None,
        "retry_for": retry_seconds(retry_for),
    }
    known = {field.name for field in fields(Request)}
    given = {key: value for key, value in options.items() if key in known}
    return Request(**given | settled)  # type: ignore[arg-type]


def subset_names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def retry_seconds(given: str | float | None) -> float:
    return parse_duration(DEFAULT_RETRY_FOR if given is None else given, "--retry-for")


def check_repo_id(repo: str) -> str:
    part = r"\w([\w.-]{0,94}\w)?"
    if not re.fullmatch(f"{part}/{part}", repo, re.ASCII) or re.search(r"--|\.\.|\.git$", repo):
        raise ConfigError(f"{repo!r} is not a repo id. Write it like ORG/NAME.")
    return repo


def _check(options: Keywords) -> None:
    for key in options:
        if key not in Keywords.__annotations__:
            raise TypeError(f"{key!r} is not an option. {nearest(key, Keywords.__annotations__)}")
    for key in ("root", "repo", "out"):
        if options.get(key) == "":  # an unset shell variable, most likely
            raise ConfigError(f"--{key} is empty. Give it a value, or leave it out.")
    for key in ("limit", "workers"):
        number = options.get(key)
        if number is not None and not (isinstance(number, int) and number > 0):
            raise ConfigError(f"--{key}: {number!r} is not a count. Give 1 or more.")
    if options.get("on_error") not in (None, *get_args(OnError)):
        raise ConfigError(f"--on-error: {options['on_error']!r} is not fail, skip or empty.")
    if options.get("repo") and options.get("out"):
        raise ConfigError("--repo and --out both name the target. Give one of them.")
    if options.get("limit") and not (options.get("repo") or options.get("out")):
        raise ConfigError(
            "--limit makes a trial, which must not replace the real dataset. "
            "Name a target for it with --out DIR or --repo ORG/NAME."
        )
    if options.get("pr") and options.get("tag"):
        raise ConfigError("--tag names a release, and --pr only proposes one. Tag after merging.")
    for key in ("tag", "revision"):
        name = str(options.get(key) or "")
        if re.search(r"[\s~^:?*\[\\]|\.\.|@\{|//|^[/.-]|[/.]$|\.lock$", name):
            raise ConfigError(f"--{key}: git cannot use {name!r}. Use letters, digits, - _ and .")


def _with_places(config: Config, options: Keywords) -> Config:
    if root := options.get("root"):
        config = replace(config, root=locate(os.fspath(root), Path.cwd()))
    repo, out = options.get("repo"), options.get("out")
    if not repo and not out:
        repo, out = config.repo, config.out
    if repo:
        return replace(config, repo=check_repo_id(repo), out=None)
    if out and is_url(os.fspath(out)):
        raise ConfigError(f"--out: {out} is a URL. Give a local folder, or use --repo.")
    name = config.path.parent.name if config.path.name == CONFIG_NAME else config.path.stem
    return replace(config, repo=None, out=Path(os.path.abspath(out or Path("out", name))))
