"""`edit`: changing a published dataset, with no source."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace as changed

from ..config.document import Section
from ..config.edit import Edit, Pairs
from ..config.load import CONFIG_NAME
from ..config.model import GIVEN_FUNCTION, Subset
from ..config.options import Keywords, Location, Request, as_names, local_path
from ..config.subset import read_subset
from ..dataset.published import Published
from ..errors import ConfigError
from ..report.model import Report
from ..run.edits import plan_edits
from ..run.overview import chosen_subsets
from ..run.path import preview, publish
from ..run.run import start_run
from ..run.shards import build_early
from .calls import command, progress_for
from .requests import target_request

_OF_THE_TRANSFORM = ("transform", "batch_size", "pure", "processes", "columns", "assets")
_FOR_A_SOURCE = (
    "manifest",
    "format",
    "source",
    "mode",
    "key",
    "split",
    "keep",
    "limit",
    "prune",
    "on_error",
    "by",
    "batch_id",
    "files",
)


@command()
def edit(
    config: Location | None = None,
    *,
    rename: Pairs = None,
    cast: Pairs = None,
    rename_class: Pairs = None,
    dry_run: bool = False,
    html: Location | None = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Change a published dataset with no source. What `transform` returns is laid over each row.

    After that, classes are renamed, and fields are cast, dropped with `drop`, and renamed.
    """
    if html and not dry_run:
        raise ConfigError("--html needs --dry-run.")
    edit = Edit.parse(as_names(options.pop("drop", None)), rename, cast, rename_class)
    page = local_path(html) if html else None
    for key in filter(options.get, _FOR_A_SOURCE):
        raise ConfigError(f"`{key}` is for a source, and an edit has none. Leave it out.")
    if not edit and not options.get("transform"):
        raise ConfigError(
            "Say what to change: --drop, --rename, --cast, --rename-class or --transform."
        )
    request = _request(config, options)
    with start_run(request, progress_for(progress)) as run:
        published = run.read_target() if dry_run else run.read_target_for_writing()
        run = replace(run, request=_for_published(request, published))
        pool = run.pool(None, sending_to=None if dry_run else published.target)
        early = partial(build_early, run, pool, may_build=not dry_run)
        change = partial(plan_edits, run, edit, pool, early)
        if dry_run:
            run.report.changes = []
            preview(run, published, change, pool, page)
        else:
            publish(run, published, change, pool)
            request.work.attempt.unlink(missing_ok=True)
    return run.report


def _request(path: Location | None, options: Keywords) -> Request:
    """A config gives only the target and the rules. Its own `drop` or transform is no edit.

    If no subset is named, `each_subset` holds the settings until the dataset has been read.
    """
    others: Any = {key: each for key, each in options.items() if key not in _OF_THE_TRANSFORM}
    request, hooks = target_request(path, **others), Path.cwd()
    own = (*_OF_THE_TRANSFORM, "expect", "shard_size")
    given: dict[str, Any] = {k: v for k, v in options.items() if k in own and v is not None}
    if callable(function := given.get("transform")):
        given["transform"] = GIVEN_FUNCTION
    elif function:
        folder, given["transform"] = os.path.split(function)
        hooks = hooks / folder
    template = read_subset("default", [Section(None, given)])

    def with_rules_of(subset: Subset) -> Subset:
        return changed(
            template,
            name=subset.name,
            mode="edit",
            accept=tuple(sorted(request.config.accept)),
            expect=subset.expect,
            stated={key: each for key, each in subset.stated.items() if key == "expect"},
            shard_size=subset.shard_size,
        )

    named = list(map(with_rules_of, request.subsets))
    every = changed(with_rules_of(request.config.each_subset or template), name="default")
    config = changed(
        request.config,
        path=hooks / CONFIG_NAME,
        card={},
        card_body=None,
        files=None,
        subsets=request.config.subsets | {each.name: each for each in named},
        each_subset=None if named else every,
        default_subset=None,
    )
    work = request.work.inner("edit")
    return replace(request, config=config, subsets=named or [every], work=work, transform=function)


def _for_published(request: Request, published: Published) -> Request:
    """Every published subset is edited, unless --subset or the config names some."""
    if not published.configs:
        raise ConfigError(f"{published.target.name} has no dataset to edit. Check the name.")
    if every := request.config.each_subset:
        subsets = {name: changed(every, name=name) for name in published.configs}
    else:
        subsets = {
            name: request.config.subsets[name] for name in chosen_subsets(request, published)
        }
    config = changed(request.config, subsets=subsets, each_subset=None)
    return replace(request, config=config, subsets=list(subsets.values()))
