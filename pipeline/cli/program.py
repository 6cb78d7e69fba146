"""The `shardship` program. Each verb calls the Python function of its name."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, get_args

import click

import shardship

from ..config.options import Stage
from ..model.phrases import count, format_size
from ..report.model import Report
from ..system import command_line
from ..version import __version__
from . import flags, summaries
from .exits import Program, Verb, finish, wants_json, write_stdout
from .flags import CONFIG, CONFIG_IF_ANY, PLACES, RETRY_FOR, REVISION, flag, repeated, switch
from .streams import say

_STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


@click.group(
    cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="shardship")
def main() -> None:
    """Publish a manifest and the files it names as a Hugging Face dataset.

    \b
      shardship init photos
      shardship diff photos --repo acme/photos
      shardship upload photos --repo acme/photos

    CONFIG is a YAML file, a folder that holds shardship.yaml, or the data itself.
    """


def verb(*parameters: click.Parameter) -> Callable[[Callable[..., None]], click.Command]:
    return main.command(cls=Verb, params=[*parameters, flags.JSON])


@verb(
    click.Argument(["directory"], metavar="DIR", default="."),
    switch("--workflow", "Also write a GitHub workflow that releases it."),
)
def init(directory: str, workflow: bool) -> None:
    """Look at DIR, and write a working DIR/shardship.yaml."""
    found = shardship.init(directory, workflow=workflow)
    lines = [*summaries.initialised(found)] if "rows" in found else []
    finish(found, [*lines, *summaries.workflow(found)] if workflow else lines)


@verb(
    CONFIG,
    *flags.PUBLISHING,
    flag("--until", None, "Stop early.", type=click.Choice(get_args(Stage))),
    switch("--dry-run", "The same as `shardship diff`."),
    *flags.SHOWING,
)
def upload(dry_run: bool, exit_code: bool, html: str | None, **options: Any) -> None:
    """Scan, resolve, build and push. Run it again to resume."""
    if dry_run and not options["until"]:
        del options["until"]
        _preview(shardship.diff, exit_code, html, **options)
    if html or exit_code:
        raise click.UsageError("--html and --exit-code need --dry-run.")
    report = shardship.upload(dry_run=dry_run, **options)
    if not (until := options["until"]):
        finish(report, summaries.uploaded(report, options))
    done = count(report.rows.total, "row")
    if until == "build":
        done += f", {report.shards.built:,} of {count(report.shards.total, 'shard')} built now"
    finish(report, [f"Stopped after {until}: {done}.", "Run it without --until to carry on."])


@verb(
    CONFIG_IF_ANY,
    *flags.PUBLISHING,
    *flags.SHOWING,
    flags.SUMMARY,
    flag("--from", "REV", "Compare this release with a later one."),
    flag("--to", "REV", "That later release.  [default: the branch]"),
)
def diff(**options: Any) -> None:
    """Show what an upload would change, or with --from what has changed. Writes nothing."""
    _preview(shardship.diff, from_=options.pop("from"), **options)


def _preview(
    command: Callable[..., Report], exit_code: bool, html: str | None, **options: Any
) -> NoReturn:
    if html not in _STDOUT_NAMES:
        report = command(html=html, **options)
        finish(report, summaries.compared(report, html), int(exit_code and report.changed))
    if wants_json():
        raise click.UsageError("--json and --html cannot both have stdout. Name a file for --html.")
    # While a command runs, /dev/stdout leads to stderr, so the page takes a detour.
    with tempfile.TemporaryDirectory() as scratch:
        report = command(html=(page := Path(scratch, "diff.html")), **options)
        write_stdout(page.read_text(encoding="utf-8").encode("ascii", "xmlcharrefreplace").decode())
    for line in summaries.compared(report, None):
        say(line)
    finish(report, [], int(exit_code and report.changed))


@verb(CONFIG, *flags.PUBLISHING, flags.SUMMARY)
def release(**options: Any) -> None:
    """For a scheduled job: diff, upload if anything changed, verify and tag.

    The tag defaults to release-{date}-{commit}, and the summary to $GITHUB_STEP_SUMMARY.
    """
    report = shardship.release(**options)
    finish(report, summaries.uploaded(report, options))


@verb(
    CONFIG_IF_ANY,
    *PLACES,
    repeated("--drop", "FIELD", "Remove this field."),
    repeated("--rename", "OLD=NEW", "Rename a field."),
    repeated("--cast", "FIELD=TYPE", "Give a field another type."),
    repeated("--rename-class", "FIELD:OLD=NEW", "Rename a class."),
    flag("--transform", "FILE:FUNCTION", "Lay what this returns over each row."),
    flag("--batch-size", "N", "Call it on this many rows at once.", type=int),
    *flags.WORKING,
    *flags.LANDING,
    switch("--dry-run", "Show what would change, and write nothing."),
    *flags.SHOWING,
)
def edit(exit_code: bool, **options: Any) -> None:
    """Change a published dataset, with no source."""
    if options["dry_run"]:
        _preview(shardship.edit, exit_code, **options)
    if exit_code:
        raise click.UsageError("--exit-code needs --dry-run.")
    report = shardship.edit(**options)
    finish(report, summaries.uploaded(report, options))


@verb(CONFIG_IF_ANY, *PLACES, flags.ACCEPT, RETRY_FOR)
def flush(**options: Any) -> None:
    """Publish the rows that dead writers left in the work folder."""
    report = shardship.flush(**options)
    if not report.changed:
        finish(report, [f"No dead writer has new rows for {report.target} in this work folder"])
    finish(report, [f"Published {count(report.rows.added, 'row')} to {report.target}"])


@verb(
    CONFIG_IF_ANY,
    *PLACES,
    REVISION,
    RETRY_FOR,
    switch("--deep", "Also read every shard, and load the dataset."),
)
def verify(deep: bool, **options: Any) -> None:
    """Check that the published dataset is whole and agrees with its card."""
    report = shardship.verify(deep=deep, **options)
    if problems := len(report.problems):
        finish(report, [f"{report.target} is not whole: {count(problems, 'problem')}"], 1)
    how = "every shard reads and the dataset loads" if deep else "hashes, index and card agree"
    finish(report, [f"{report.target} is whole: {summaries.extent(report)}; {how}"])


@verb(
    click.Argument(["source"]),
    click.Argument(["directory"], metavar="DIR"),
    flags.SUBSET,
    REVISION,
    RETRY_FOR,
)
def pull(directory: str, **options: Any) -> None:
    """Restore the files and rows of SOURCE, a repo id or a folder, under DIR, with a config."""
    report = shardship.pull(directory=directory, **options)
    files = report.files
    assert files
    lines = [f"{count(files.total, 'file')} in {directory} ({files.written:,} written)"]
    if report.config:
        upload = command_line(["shardship", "upload", directory])
        lines.append(f"The rows are there too. Edit them or the files, then run: {upload}")
    finish(report, lines)


@verb(
    CONFIG_IF_ANY, *PLACES, flag("--to", "REV", "A commit or a tag.", required=True), *flags.LANDING
)
def revert(**options: Any) -> None:
    """Put an earlier release back, as a new one. Sends no shard."""
    report = shardship.revert(**options)
    finish(report, summaries.reverted(report, options))


@verb(
    CONFIG_IF_ANY,
    *PLACES,
    REVISION,
    RETRY_FOR,
    flag("--limit", "N", "Only the newest N.", type=int),
)
def log(**options: Any) -> None:
    """List the releases, newest first."""
    found = shardship.log(**options)
    finish(found, summaries.releases(found))


@verb(
    CONFIG_IF_ANY,
    *PLACES,
    REVISION,
    RETRY_FOR,
    flag("--keep", "N", "Keep the newest N releases.", type=int, required=True),
    switch("--erase-tags", "Also erase releases that a person tagged."),
    switch("--yes", "Erase the files, which cannot be undone."),
)
def erase(**options: Any) -> None:
    """List the files that only older releases use. With --yes, erase them for good."""
    found = shardship.erase(**options)
    finish(found, summaries.erased(found))


@verb(CONFIG_IF_ANY, *PLACES)
def status(**options: Any) -> None:
    """Show what each stage has checkpointed, and what is left."""
    found = shardship.status(**options)
    finish(found, summaries.status(found))


@verb(
    CONFIG_IF_ANY,
    *PLACES,
    switch("--discard", "Also delete the rows that writers did not publish."),
)
def clean(**options: Any) -> None:
    """Free the work folder. Leaves the data and the target alone."""
    found = shardship.clean(**options)
    lines = [f"Freed {format_size(found['bytes'])} from {found['work']}"]
    if kept := [*summaries.unpublished(found)]:
        lines += [*kept, "These rows are kept. With --discard, this target's are deleted for good."]
    finish(found, lines)
