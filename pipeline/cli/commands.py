"""The commands, and the one place where an error becomes a message and an exit status."""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

import click

from .. import api
from ..config.options import make_request
from ..errors import ShardshipError, TransientError
from ..execution.progress import current_progress
from ..model.phrases import count, format_size
from ..report.model import Report
from ..report.text import printable, problem_lines
from ..version import __version__
from . import flags, summaries
from .signals import stop_on_signals
from .terminal import reserve_stdout, terminal_progress

_INTERRUPTED = 130
_last_word = threading.Lock()


def _print(text: str) -> None:
    """To the real stdout. A failure there must not give status 1, which means differences."""
    try:
        click.echo(text, click.get_current_context().meta["stdout"])
    except BrokenPipeError:
        pass  # as with `| head`
    except OSError as error:
        click.echo(f"Cannot write to stdout: {error.strerror}.", err=True)
        os._exit(TransientError.exit_code)


def _show(result: Report | dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    for line in problem_lines(result) if isinstance(result, Report) else ():
        click.echo(line, err=True)
    for line in lines:
        if as_json:
            click.echo(line, err=True)
        else:
            _print(line)
    if as_json:
        _print(json.dumps(result.as_json() if isinstance(result, Report) else result))


def _fail(message: str, status: int, report: Report | None, as_json: bool) -> NoReturn:
    _last_word.acquire()  # never released: only one thread may end the process
    report = report or Report()
    report.changed = bool(report.commit)
    _show(report, [], as_json=False)
    click.echo(printable(message, "\n"), err=True)
    if as_json:
        _print(json.dumps(report.as_json() | {"error": message}))
    sys.stderr.flush()
    # A thread may be deep in an upload. Checkpoints survive a kill, so there is nothing to await.
    os._exit(status)


class _Command(click.Command):
    def invoke(self, ctx: click.Context) -> None:
        def interrupted() -> NoReturn:
            message = "Interrupted. Run the same command again to carry on."
            with ctx.scope(cleanup=False):  # perhaps on another thread
                _fail(message, _INTERRUPTED, None, ctx.params["as_json"])

        ctx.meta["stdout"] = reserve_stdout()
        stop_on_signals(interrupted)
        current_progress.set(terminal_progress())
        # Modules live to the end, and rows have no cycles: collecting either is wasted time.
        gc.freeze()
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        try:
            super().invoke(ctx)
        except ShardshipError as error:
            _fail(f"Error: {error}", error.exit_code, error.report, ctx.params["as_json"])
        except KeyboardInterrupt:
            interrupted()


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="shardship")
def main() -> None:
    """Publish a manifest and the files it names as a Hugging Face dataset.

    \b
      shardship init photos
      shardship diff photos --repo acme/photos
      shardship upload photos --repo acme/photos

    CONFIG is a YAML file, or a folder that holds shardship.yaml.
    """


main.command_class = _Command


@main.command()
@flags.places
@flags.building
@flags.landing
@click.option("--until", type=click.Choice(["scan", "resolve", "build"]), help="Stop early.")
@click.option("--dry-run", is_flag=True, help="The same as `shardship diff`.")
@flags.showing
def upload(
    config: str,
    as_json: bool,
    until: Any,
    dry_run: bool,
    exit_code: bool,
    html: str | None,
    **options: Any,
) -> None:
    """Scan, resolve, build and push. Run it again to resume."""
    if dry_run and not until:
        return _diff(config, as_json, exit_code, html, options)
    if html or exit_code:
        raise click.UsageError("--html and --exit-code need --dry-run.")
    report = api.upload(config, until=until, dry_run=dry_run, **options)
    lines = (
        summaries.stopped(report, until) if until else summaries.uploaded(report, config, options)
    )
    return _show(report, lines, as_json)


@main.command()
@flags.places
@flags.building
@flags.landing
@flags.showing
def diff(config: str, as_json: bool, exit_code: bool, html: str | None, **options: Any) -> None:
    """Show what an upload would change. Writes nothing to the target."""
    _diff(config, as_json, exit_code, html, options)


def _diff(
    config: str, as_json: bool, exit_code: bool, html: str | None, options: dict[str, Any]
) -> None:
    report = api.diff(config, html=html, **options)
    _show(report, summaries.compared(report, html), as_json)
    sys.exit(int(exit_code and report.changed))


@main.command()
@flags.places
@flags.revision
@flags.retry_for
@click.option("--deep", is_flag=True, help="Also read every shard, and load the dataset.")
def verify(config: str, as_json: bool, deep: bool, **options: Any) -> None:
    """Check that the published dataset is whole and agrees with its card."""
    report = api.verify(config, deep=deep, **options)
    _show(report, summaries.verified(report, deep), as_json)
    sys.exit(int(bool(report.problems)))


@main.command()
@click.argument("source")
@click.argument("directory", metavar="DIR")
@flags.subset
@flags.revision
@flags.retry_for
@flags.as_json
def pull(source: str, directory: str, as_json: bool, **options: Any) -> None:
    """Restore the embedded files of SOURCE, a repo id or a folder, under DIR."""
    report = api.pull(source, directory, **options)
    assert report.files
    summary = (
        f"{count(report.files.total, 'file')} in {directory} ({report.files.written:,} written)"
    )
    _show(report, [summary], as_json)


@main.command()
@flags.places
@click.option("--to", metavar="REV", required=True, help="A commit or a tag.")
@flags.landing
def revert(config: str, as_json: bool, to: str, **options: Any) -> None:
    """Put an earlier release back, as a new one. Sends no shard."""
    from ..commands.revert import revert as run

    report = run(make_request(config, **options), current_progress.get(), to)
    _show(report, summaries.reverted(report, config, options), as_json)


@main.command()
@click.argument("directory", metavar="DIR", default=".")
@flags.as_json
def init(directory: str, as_json: bool) -> None:
    """Look at DIR, and write a working DIR/shardship.yaml."""
    from ..commands.init import init as run

    found = run(Path(directory))
    _show(found, summaries.initialised(found), as_json)


@main.command()
@flags.places
def status(config: str, as_json: bool, **options: Any) -> None:
    """Show what each stage has checkpointed, and what is left."""
    from ..commands.status import status as run

    found = run(make_request(config, **options))
    _show(found, summaries.status(found), as_json)


@main.command()
@flags.places
def clean(config: str, as_json: bool, **options: Any) -> None:
    """Free the work folder. Leaves the data and the target alone."""
    from ..commands.clean import clean as run

    found = run(make_request(config, **options))
    _show(found, [f"Freed {format_size(found['bytes'])} from {found['work']}"], as_json)
