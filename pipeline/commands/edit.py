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
from ..config.options import Keywords, Location, Request, as_names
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
    page = Path(html).absolute() if html else None
    request, template = _request(config, edit, options)
    with start_run(request, progress_for(progress)) as run:
        published = run.read_target() if dry_run else run.read_target_for_writing()
        run = replace(run, request=_with_subsets(request, template, published, options))
        pool = run.pool(None, sending_to=None if dry_run else published.target)
        if dry_run:
            run.report.changes = []
            early = partial(build_early, run, pool, may_build=False)
            preview(run, published, partial(plan_edits, run, edit, pool, early), pool, page)
        else:
            early = partial(build_early, run, pool, may_build=True)
            publish(run, published, partial(plan_edits, run, edit, pool, early), pool)
            request.work.attempt.unlink(missing_ok=True)
    return run.report


def _request(config: Location | None, edit: Edit, options: Keywords) -> tuple[Request, Subset]:
    """A config gives only the target and the rules. Its own `drop` or transform is no edit."""
    for key in filter(options.get, _FOR_A_SOURCE):
        raise ConfigError(f"`{key}` is for a source, and an edit has none. Leave it out.")
    settings: dict[str, Any] = {key: options.get(key) for key in _OF_THE_TRANSFORM}
    if not edit and not settings["transform"]:
        raise ConfigError(
            "Say what to change: --drop, --rename, --cast, --rename-class or --transform."
        )
    others: Any = {key: each for key, each in options.items() if key not in _OF_THE_TRANSFORM}
    request, hooks = target_request(config, **others), Path.cwd()
    if callable(function := settings["transform"]):
        settings["transform"] = GIVEN_FUNCTION
    elif function:
        folder, settings["transform"] = os.path.split(function)
        hooks = hooks / folder
    given = {key: each for key, each in settings.items() if each is not None}
    template = changed(read_subset("default", [Section(None, given)]), mode="edit")
    own = changed(
        request.config,
        path=hooks / CONFIG_NAME,
        card={},
        card_body=None,
        files=None,
        each_subset=None,
        default_subset=None,
    )
    subsets = [_with_rules(changed(template, name=each.name), each) for each in request.subsets]
    request = replace(
        request,
        config=own,
        subsets=subsets or [template],
        work=request.work.inner("edit"),
        transform=function,
    )
    return request, template


def _with_rules(subset: Subset, configured: Subset) -> Subset:
    stated = {key: each for key, each in configured.stated.items() if key == "expect"}
    return changed(
        subset, expect=configured.expect, stated=stated, shard_size=configured.shard_size
    )


def _with_subsets(
    request: Request, template: Subset, published: Published, options: Keywords
) -> Request:
    """Every published subset is edited, unless --subset or the config names some."""
    if not published.configs:
        raise ConfigError(f"{published.target.name} has no dataset to edit. Check the name.")
    named = {each.name: each for each in request.subsets if each is not template}
    names = chosen_subsets(replace(request, subsets=[*named.values()]), published)
    given = {k: v for k, v in options.items() if k in ("expect", "shard_size") and v is not None}
    rules = read_subset("default", [Section(None, given)])
    subsets = {
        name: named.get(name) or _with_rules(changed(template, name=name), rules) for name in names
    }
    subsets = {
        name: changed(each, accept=tuple(sorted(request.config.accept)))
        for name, each in subsets.items()
    }
    return replace(
        request, config=changed(request.config, subsets=subsets), subsets=[*subsets.values()]
    )
