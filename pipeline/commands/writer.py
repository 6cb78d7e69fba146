"""`writer` and `flush`: opening a writer, and publishing what dead writers left."""

from __future__ import annotations

import json
import os
import random
import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, Unpack, cast

from ..changes.memory import recalled, safeguard_questions
from ..changes.settings import before_scan, completed, patched_schema
from ..config.model import CONFIG_KEYS, Subset
from ..config.options import Keywords, Location, Request, as_names, with_each_subset
from ..dataset.card import Card
from ..dataset.published import Published
from ..errors import ConfigError, DataError, ShardshipError
from ..execution.progress import SILENT, Progress
from ..journals.checks import RowChecks
from ..journals.journal import CHECKPOINTS, Journal, address, journals_in, turn
from ..journals.keys import PublishedKeys
from ..journals.publisher import Publisher
from ..journals.writer import Schedule, Writer
from ..model import limits
from ..model.findings import describe
from ..model.phrases import parse_duration
from ..model.values import plain
from ..readers.objects import TypedRows
from ..report.model import Report
from ..run.opening import open_finder, open_target
from ..targets.read_cache import ReadCache
from ..targets.target import Moved, Target
from ..work.durable import writing_under
from .calls import command, progress_for
from .requests import source_request, target_request
from .upload import run_upload

# What a journal keeps of its writer's options. The others concern only one process.
_KEPT = {*CONFIG_KEYS, "subset", "revision", "pr", "tag", "message"} - {"repo", "out", "name"}
_OF_ONE_RUN = ("token", "max_disk")
_NOT_FOR_WRITERS = {
    "transform": "Call the function on each row, and write what it returns.",
    "subsets": "Open a writer for each subset.",
    "on_error": "Catch the DataError that `write` raises for a bad row.",
    "mode": "A writer only appends.",
    "files": "Publish them with `upload`.",
    **dict.fromkeys(("limit", "prune", "scheduler", "batch_id"), "Leave it out."),
}
# Background flushes leave a fifth of the Hub's quota for the flushes that end jobs.
_QUOTA_SECONDS = 1200
_QUOTA_COMMITS = limits.HUB_COMMITS_PER_HOUR * _QUOTA_SECONDS // 3600 * 4 // 5


@command()
def writer(*, every: str | float = "10m", **options: Unpack[Keywords]) -> Writer:
    """Open a writer, which keeps each row on disk at once and appends them in the background.

    Use it in a `with` block. It also publishes the rows that dead writers left on this machine.
    """
    if not (seconds := parse_duration(every, "every")):
        raise ConfigError("`every` must be more than 0. To publish at once, call `flush`.")
    for name, advice in _NOT_FOR_WRITERS.items():
        if options.get(name) and (name, options.get(name)) != ("mode", "append"):
            raise ConfigError(f"A writer takes no `{name}`. {advice}")
    request = replace(source_request([], **options | {"mode": "append"}), cache=ReadCache())
    if not request.subsets or any(asset.template for asset in request.subsets[0].assets):
        raise ConfigError("A writer takes neither a subset nor a file's path from another column.")
    target = open_target(request, SILENT)
    target.check_access()
    if request.config.card:
        target.check_card(Card().edited(request.config.card, ""))
    with writing_under(request.journals):
        subset, settings, checks = _read_what_is_known(request, options, target)
        journal = Journal.create(request.journals, address(request), settings)
        quota_wait = partial(_quota_wait, target)
        schedule = Schedule(seconds, subset.shard_size, request.max_disk, quota_wait)
        return Writer(journal, checks, _publisher(request, options, settings, SILENT), schedule)


def _read_what_is_known(
    request: Request, options: Keywords, target: Target
) -> tuple[Subset, dict[str, Any], RowChecks]:
    """The settings as the dataset completes them, and checks that know every earlier row."""
    backoff = target.retry.backoff()
    while True:
        try:
            with turn(request.journals):  # so that no row moves from a journal to the dataset
                published = Published(target)
                subset = completed(
                    before_scan(request, published).subsets[0], frozenset(), published
                )
                _refuse_going_round(subset, request, published)
                subset = recalled(subset, request, published)
                settings = _settings(request, options) | {"subset": subset.name}
                schema = patched_schema(published, subset.name)
                checks = RowChecks(subset, schema, partial(open_finder, request))
                for each in journals_in(request.journals):
                    if _adds_to_the_same_rows(each, request, settings):
                        checks.learn(each)
            if schema and subset.key:
                checks.published = PublishedKeys(published, subset, schema)
            return subset, settings, checks
        except Moved:  # a folder keeps no files of an earlier release
            if not backoff.wait(f"{target.name} has moved on"):
                raise


def _refuse_going_round(subset: Subset, request: Request, published: Published) -> None:
    """A writer may add any column, so no safeguard that it lacks can be shown to be needless."""
    for asked in safeguard_questions(subset, request, published, schema=None):
        if asked.kind not in request.config.accept:
            raise DataError(describe(asked))


@command()
def flush(
    config: Location | None = None, *, progress: bool = False, **options: Unpack[Keywords]
) -> Report:
    """Publish the rows that dead writers left in the work folder, without running their job."""
    request = target_request(config, **options)
    publisher = _publisher(request, options, {}, progress_for(progress))
    report = Report()
    if publisher.has_dead_writers():
        report = publisher.with_set_aside(publisher.publish(time.monotonic()))
    report.target = request.config.repo or str(request.config.out)
    return report


def _settings(request: Request, options: Keywords) -> dict[str, Any]:
    """The options that say how the rows are published, as JSON that holds in any folder."""
    config = request.config
    settings: dict[str, Any] = {k: v for k, v in options.items() if k in _KEPT and v is not None}
    if config.root_is_named:
        settings["root"] = config.root
    if config.allow_roots:
        settings["allow_roots"] = config.allow_roots
    if body := settings.get("card", {}).get("body"):
        settings["card"] = settings["card"] | {"body": os.path.abspath(body)}
    return dict(json.loads(json.dumps(settings, default=plain)))


def _adds_to_the_same_rows(journal: Journal, request: Request, settings: dict[str, Any]) -> bool:
    usual = {"subset": None, "split": "train", "revision": "main"}
    return journal.target == address(request) and all(
        journal.settings.get(key, value) == settings.get(key, value) for key, value in usual.items()
    )


def _publisher(
    request: Request, options: Keywords, own: dict[str, Any], progress: Progress
) -> Publisher:
    """Rows go by their journal's settings, but a restarted job's `own` ones can correct those."""
    of_this_run = {key: value for key, value in options.items() if key in _OF_ONE_RUN} | {
        "workers": options.get("workers") or 1,  # the cores and the memory are the job's
        "repo": request.config.repo,
        "out": request.config.out,
        "work": request.journals / CHECKPOINTS,
        "mode": "append",
    }

    def append(
        rows: TypedRows, settings: dict[str, Any], position: tuple[str, int], retry_for: float
    ) -> Report:
        accepted = sorted({*as_names(settings.get("accept")), *request.config.accept})
        given = (
            settings | own | of_this_run | {"accept": accepted, "retry_for": round(retry_for, 3)}
        )
        appending = source_request(rows, **cast(Keywords, given))
        appending = replace(appending, position=position, cache=request.cache)
        # `write` has refused any column that should not be added.
        return run_upload(with_each_subset(appending, adds_columns=True), progress)

    def takes_over(journal: Journal) -> bool:
        if own:
            return _adds_to_the_same_rows(journal, request, own)
        named = as_names(options.get("subset"))
        return journal.target == address(request) and (
            not named or journal.settings["subset"] in named
        )

    return Publisher(request.journals, takes_over, append, request.retry_for)


def _quota_wait(target: Target) -> float:
    """The seconds until the repo's recent commits, whoever made them, leave room for one more."""
    if target.files_per_commit is None:  # a folder
        return 0
    try:
        recent = list(islice(target.history(), _QUOTA_COMMITS))
    except ShardshipError:  # there is no repo yet, or the flush will meet the same failure
        return 0
    if len(recent) < _QUOTA_COMMITS:
        return 0
    wait = _QUOTA_SECONDS - max((datetime.now(UTC) - recent[-1].date).total_seconds(), 0)
    # At random, or all the writers that are waiting would take the same place.
    return wait + random.uniform(0, _QUOTA_SECONDS / 4) if wait > 0 else 0
