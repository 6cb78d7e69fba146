"""The options, which mean the same as command-line flags and as Python keywords."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Unpack

from msgspec.structs import replace

from ..errors import ConfigError
from ..model import limits
from ..model.findings import Finding, brief
from ..model.phrases import nearest, parse_duration, parse_size
from ..storage.urls import is_url
from ..targets.read_cache import ReadCache
from ..work.folder import JOURNALS, WorkFolder, default_work_folder
from .load import CONFIG_NAME, config_from, load_config
from .model import CONFIG_KEYS, GIVEN_FUNCTION, Config, ConfigKeys, Subset
from .model import Location as Location

if TYPE_CHECKING:
    from ..dataset.published import Published

Stage = Literal["scan", "resolve", "build"]
DEFAULT_RETRY_FOR = "15m"


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Cursor(Protocol):
    def fetchmany(self, size: int, /) -> Any: ...


Data = ArrowStream | Cursor | Iterable[Any] | Mapping[str, Any]
"""Rows in memory: a dataset, a data frame, a table, an iterable of dicts, or those by split."""


class Keywords(ConfigKeys, total=False):
    """The keys of a config, and the options that belong to one run."""

    token: str | None
    work: Location | None
    subset: str | Sequence[str] | None
    limit: int | None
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
    batch_id: str | None
    by: str | None


@dataclass(frozen=True)
class Request:
    """A config with its options applied."""

    config: Config
    # If empty: all that the data names, or all that are published if no source is needed.
    subsets: list[Subset]
    work: WorkFolder
    journals: Path  # the folder where writers keep their rows
    max_disk: int
    retry_for: float
    token: str | None = dataclasses.field(default=None, repr=False)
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
    batch_id: str | None = None
    by: str | None = None  # the field whose values a delete lists, if that is not the key
    position: tuple[str, int] | None = None  # a writer's name, and where in its journal it is
    cache: ReadCache | None = None  # what that writer's earlier flushes have read
    has_config: bool = False
    picks_subsets: bool = False  # whether --subset was given
    guessed: frozenset[str] = frozenset()  # the config keys that nobody gave
    doubts: tuple[Finding, ...] = ()  # about how data with no config is read
    column_doubts: tuple[Finding, ...] = ()  # likewise, but what is published may settle these
    transform: object = None  # as the caller gave it, which may be as a function
    data: object = None  # in memory, in place of the subset's own source
    origin: Published | None = None  # the published dataset that is the source

    @property
    def settings(self) -> list[Subset]:
        """Each subset's settings, even before the data has named the subsets."""
        return [self.config.each_subset] if self.config.each_subset else self.subsets


def make_request(path: Location, **options: Unpack[Keywords]) -> Request:
    """The request for a config file, or for the folder that holds one."""
    config = load_config(path, _overrides(options))
    name = config.path.parent.name if config.path.name == CONFIG_NAME else config.path.stem
    config = _with_target(config, options, name)
    subsets = _chosen(config, as_names(options.get("subset")), config.path.name)
    return _request(config, subsets, config.path, options)


def _chosen(config: Config, names: list[str], holder: str) -> list[Subset]:
    """The subsets that --subset names, or all of them."""
    if config.each_subset:  # the names are checked once the data has been looked at
        return [replace(config.each_subset, name=name) for name in dict.fromkeys(names)]
    for name in names:
        if name not in config.subsets:
            raise ConfigError(
                f"--subset: {holder} has no {name!r}. {nearest(name, config.subsets)}"
            )
    return [subset for name, subset in config.subsets.items() if name in names or not names]


def make_data_request(
    data: Path | None = None, settings: Mapping[str, Any] = {}, /, **options: Unpack[Keywords]
) -> Request:
    """The request for data that has no config file.

    `subset` chooses among the subsets if there are several, and else gives the one its name.
    `data` is its file or folder, or None if it is in memory. `settings` stand in for the config.
    """
    overrides, names = _overrides(options), as_names(options.get("subset"))
    config = config_from(settings, overrides)
    if len(names) == 1 and not {"name", "subsets"} & {*overrides, *settings}:
        config = config_from(settings, overrides | {"name": names[0]})
    name = None if data is None else data.name if data.is_dir() else data.name.partition(".")[0]
    config = _with_target(config, options, name)
    # Data in memory has no path, so what it is published as tells one upload from another.
    origin = data or Path(config.repo or str(config.out), next(iter(config.subsets), ""))
    return _request(config, _chosen(config, names, "the data"), origin, options)


def make_target_request(path: Location | None, **options: Unpack[Keywords]) -> Request:
    """The request of a command that needs no source, and so no config if the target is named."""
    if path is not None or os.path.lexists(CONFIG_NAME):
        return make_request(CONFIG_NAME if path is None else path, **options)
    names = as_names(options.get("subset"))
    config = config_from({"subsets": dict.fromkeys(names)} if names else {}, _overrides(options))
    config = _with_target(replace(config, subsets=config.subsets if names else {}), options, None)
    origin = Path(config.repo or str(config.out))
    return _request(config, list(config.subsets.values()), origin, options)


def _overrides(options: Keywords) -> dict[str, Any]:
    """Check the options, and give those that are config keys. An unused repeating flag is ()."""
    _check(options)
    given = {key: options.get(key) for key in CONFIG_KEYS}
    if callable(given["transform"]):
        given["transform"] = GIVEN_FUNCTION
    return {key: value for key, value in given.items() if value is not None and value != ()}


def _request(config: Config, subsets: list[Subset], origin: Path, options: Keywords) -> Request:
    """`origin` is what the default work folder is named after."""
    for flag in ("revision", "pr", "tag"):
        if options.get(flag) and not config.repo:
            raise ConfigError(f"--{flag} is for the Hub, and the target is a folder. Add --repo.")
    work = local_path(given) if (given := options.get("work")) else None
    # By default all writers to one target share a folder, whatever their subsets.
    target = Path(config.repo or str(config.out))
    settled = {
        "journals": (work or default_work_folder(target)) / JOURNALS,
        "config": config,
        "subsets": subsets,
        "work": WorkFolder(work or default_work_folder(origin)),
        "max_disk": parse_size(options.get("max_disk") or "4GB", "--max-disk"),
        "message": (options.get("message") or "").strip() or None,
        "retry_for": retry_seconds(options.get("retry_for")),
        "has_config": origin is config.path,
        "picks_subsets": bool(options.get("subset")),
    }
    known = {field.name for field in fields(Request)}
    as_given = {key: value for key, value in options.items() if key in known}
    return Request(**as_given | settled)  # type: ignore[arg-type]


def with_each_subset(request: Request, **changes: Any) -> Request:
    config, change = request.config, partial(replace, **changes)
    subsets = {name: change(each) for name, each in config.subsets.items()}
    each_subset = config.each_subset and change(config.each_subset)
    config = replace(config, subsets=subsets, each_subset=each_subset)
    return dataclasses.replace(request, config=config, subsets=list(map(change, request.subsets)))


def local_path(given: Location) -> Path:
    """Neither Python nor a shell expands the `~` of `out="~/x"` or `--out=~/x`."""
    return Path(os.path.expanduser(given)).absolute()


def as_names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def retry_seconds(given: str | float | None) -> float:
    return parse_duration(DEFAULT_RETRY_FOR if given is None else given, "--retry-for")


def check_token(token: str | None) -> str | None:
    if token is not None and not (isinstance(token, str) and re.fullmatch(r"[!-~]+", token)):
        raise ConfigError(
            "`token` is empty, or is more than the token's own text. Correct it, or leave it out "
            "to use HF_TOKEN or your login."
        )
    return token


def check_repo_id(repo: str) -> str:
    part = r"\w([\w.-]{0,94}\w)?"
    if not re.fullmatch(f"{part}/{part}", repo, re.ASCII) or re.search(r"--|\.\.|\.git$", repo):
        raise ConfigError(f"{repo!r} is not a repo id. Write it like ORG/NAME.")
    return repo


def _check(options: Keywords) -> None:
    for key in options:
        if key not in Keywords.__annotations__:
            raise TypeError(f"{key!r} is not an option. {nearest(key, Keywords.__annotations__)}")
    for key in ("root", "repo", "out", "manifest", "key", "split", "mode", "by", "batch_id"):
        if options.get(key) in ("", ("",)):  # an unset shell variable, most likely
            raise ConfigError(
                f"--{key.replace('_', '-')} is empty. Give it a value, or leave it out."
            )
    for key in ("root", "out", "work"):
        if isinstance(place := options.get(key), str | os.PathLike):
            _check_path(place, f"--{key}")
    for key in ("limit", "workers"):
        number = options.get(key)
        if number is not None and not (isinstance(number, int) and number > 0):
            raise ConfigError(f"--{key}: {number!r} is not a count. Give 1 or more.")
    check_token(options.get("token"))
    if options.get("token") and options.get("scheduler"):
        raise ConfigError(
            "`token` does not go with `scheduler`, since no token is sent to a cluster. Set "
            "HF_TOKEN here and on each worker."
        )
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


def _check_path(path: Location, setting: str) -> None:
    if "\0" in os.fspath(path):
        raise ConfigError(f"{setting}: a path cannot hold a null character. Remove it.")
    if is_url(os.fspath(path)):
        return
    for name in Path(path).parts:
        if len(os.fsencode(name)) > limits.NAME_BYTES:
            raise ConfigError(
                f"{setting}: the name {brief(name)} is over the limit of {limits.NAME_BYTES} "
                "bytes. Choose a shorter one."
            )


def _with_target(config: Config, options: Keywords, name: str | None) -> Config:
    """The config with the target that the options name, or its own, or else `out/<name>`."""
    repo, out = options.get("repo"), options.get("out")
    if not repo and not out:
        repo, out = config.repo, config.out
    if repo:
        return replace(config, repo=check_repo_id(repo), out=None)
    if not out and name is None:
        raise ConfigError(
            f"There is no {CONFIG_NAME} to name the dataset. Give --repo ORG/NAME or --out DIR."
        )
    if out and is_url(os.fspath(out)):
        raise ConfigError(f"--out: {out} is a URL. Give a local folder, or use --repo.")
    _check_path(out or "", "out")
    folder = local_path(out or Path("out", name or ""))
    return replace(config, repo=None, out=Path(os.path.normpath(folder)))
