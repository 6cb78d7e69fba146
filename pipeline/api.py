"""The Python API: a function for each command, with the command line's flags as keywords.

Nothing here prints, unless `progress=True` asks for bars. Config keys are keywords too. A command
that always needs pyarrow or the Hub's client is imported by its function, so the others start soon.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack, get_args

from .commands.clean import clean as _clean
from .commands.diff import diff as _diff
from .commands.diff import diff_releases
from .commands.init import init as _init
from .commands.log import log as _log
from .commands.release import release as _release
from .commands.requests import source_request, target_request
from .commands.revert import revert as _revert
from .commands.status import status as _status
from .commands.upload import upload as _upload
from .commands.verify import verify as _verify
from .commands.workflow import init_with_workflow
from .config.edit import Edit, Pairs
from .config.load import CONFIG_NAME
from .config.options import (
    Data,
    Keywords,
    Location,
    Stage,
    as_names,
    check_token,
    retry_seconds,
)
from .errors import ConfigError, ShardshipError
from .execution.progress import Bars, Progress, current_progress
from .journals.writer import Writer
from .report.model import Report
from .report.summary import summarised
from .run.opening import open_dataset
from .targets.retry import Retry


@contextmanager
def _command(bars: bool = False) -> Iterator[Progress]:
    """Yields where the command tells its progress, and sees that each error has a report."""
    try:
        if bars:
            yield Bars()
        else:
            yield current_progress.get()
    except ShardshipError as error:
        error.report = error.report or Report()
        raise


def upload(
    config: Location | Data,
    *,
    until: Stage | None = None,
    dry_run: bool = False,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Scan, resolve, build and push. Call it again to resume.

    `config` is the path of a config, of a data file or of a folder. Or it is the data itself: a
    Dataset, a data frame, an Arrow table or stream, an iterable of dicts, or those by split.
    """
    with _command(progress) as shown:
        if until not in (None, *get_args(Stage)) or (until and dry_run):
            raise ConfigError(
                "--until takes scan, resolve or build, and does not go with --dry-run."
            )
        if dry_run:
            return diff(config, progress=progress, **options)
        return _upload(source_request(config, **options), shown, until)


def diff(
    config: Location | Data | None = None,
    *,
    from_: str | None = None,
    to: str | None = None,
    html: Location | None = None,
    summary: Location | None = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """What an upload would change, or what changed from the release `from_` to the release `to`."""

    def run() -> Report:
        page = Path(html).absolute() if html else None
        if from_ is None and to is None:
            given = CONFIG_NAME if config is None else config
            return _diff(source_request(given, **options), shown, page)
        if not from_ or to == "":
            raise ConfigError("--from and --to each name a commit or a tag, and --to needs --from.")
        if not isinstance(config, str | os.PathLike | None):
            raise ConfigError("`from_` compares two releases, and takes no data. Leave that out.")
        request, key = target_request(config, **options), as_names(options.get("key"))
        return diff_releases(request, shown, from_, to, key, page)

    with _command(progress) as shown:
        return summarised(run, summary, is_preview=True)


def release(
    config: Location | Data,
    *,
    summary: Location | None = None,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Diff, upload if anything changed, verify and tag. Appends Markdown to the file `summary`."""
    with _command(progress) as shown:
        file = summary or os.environ.get("GITHUB_STEP_SUMMARY")
        return summarised(lambda: _release(source_request(config, **options), shown), file)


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
    from .commands.edit import edit as run

    with _command(progress) as shown:
        if html and not dry_run:
            raise ConfigError("--html needs --dry-run.")
        change = Edit.parse(as_names(options.pop("drop", None)), rename, cast, rename_class)
        page = Path(html).absolute() if html else None
        return run(config, change, options, shown, dry_run=dry_run, html=page)


def writer(*, every: str | float = "10m", **options: Unpack[Keywords]) -> Writer:
    """Open a writer, which keeps each row on disk at once and appends them in the background.

    Use it in a `with` block. It also publishes the rows that dead writers left on this machine.
    """
    from .commands.writer import open_writer

    with _command():
        return open_writer(options, every)


def flush(
    config: Location | None = None, *, progress: bool = False, **options: Unpack[Keywords]
) -> Report:
    """Publish the rows that dead writers left in the work folder, without running their job."""
    from .commands.writer import flush as run

    with _command(progress) as shown:
        return run(target_request(config, **options), options, shown)


def verify(
    config: Location | None = None,
    *,
    deep: bool = False,
    progress: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Check the published dataset. It is whole if the report has no `problems`."""
    with _command(progress) as shown:
        return _verify(target_request(config, **options), shown, deep)


def log(config: Location | None = None, **options: Unpack[Keywords]) -> dict[str, Any]:
    """The releases, newest first, up to `limit` of them. Returns what `--json` prints."""
    with _command() as shown:
        limit = options.pop("limit", None)
        return _log(target_request(config, **options), shown, limit)


def revert(
    config: Location | None = None, *, to: str, progress: bool = False, **options: Unpack[Keywords]
) -> Report:
    """Publish the release at `to`, a commit or a tag, again. Sends no shard."""
    with _command(progress) as shown:
        return _revert(target_request(config, **options), shown, to)


def erase(
    config: Location | None = None,
    *,
    keep: int,
    yes: bool = False,
    erase_tags: bool = False,
    **options: Any,  # `Keywords`, whose `keep` is another one
) -> dict[str, Any]:
    """List the files that only releases older than the newest `keep` use. `yes` erases them.

    That cannot be undone. Returns what `--json` prints.
    """
    from .commands.erase import erase as run

    with _command() as shown:
        if options.get("subset"):
            raise ConfigError("--subset: a release is erased with all its subsets. Leave it out.")
        return run(target_request(config, **options), shown, keep, yes=yes, erase_tags=erase_tags)


def pull(
    source: Location,
    directory: Location,
    *,
    subset: str | Sequence[str] | None = None,
    revision: str | None = None,
    retry_for: str | float | None = None,
    token: str | None = None,
    progress: bool = False,
) -> Report:
    """Restore the files and rows of a repo or a published folder, with a config to upload them."""
    from .commands.pull import pull as run

    with _command(progress) as shown:
        retry, folder = Retry(retry_seconds(retry_for), shown.say), Path(directory).absolute()
        dataset = open_dataset(os.fspath(source), retry, check_token(token))
        return run(dataset, folder, as_names(subset), revision, shown)


def init(directory: Location = ".", *, workflow: bool = False) -> dict[str, Any]:
    """Look at a folder, and write a working shardship.yaml there. Returns what `--json` prints."""
    with _command():
        return (init_with_workflow if workflow else _init)(Path(directory))


def status(config: Location | None = None, **options: Unpack[Keywords]) -> dict[str, Any]:
    """What each stage has checkpointed, and what is left. Returns what `--json` prints."""
    with _command():
        if config is None:
            return _status(target_request(None, **options))
        return _status(source_request(config, **options))


def clean(
    config: Location | None = None, *, discard: bool = False, **options: Unpack[Keywords]
) -> dict[str, Any]:
    """Free the work folder. Returns what `--json` prints.

    Rows that writers have not published are kept, unless `discard` is given.
    """
    with _command():
        return _clean(target_request(config, **options), discard)
