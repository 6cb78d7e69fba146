"""The flags that commands share. Each is declared once, so that it means the same in all."""

from __future__ import annotations

from typing import Any, get_args

import click

from ..config.load import CONFIG_NAME
from ..config.model import Mode, OnError


def flag(name: str, metavar: str | None, text: str, **settings: Any) -> click.Option:
    return click.Option([name], metavar=metavar, help=text, **settings)


def switch(name: str, text: str, **settings: Any) -> click.Option:
    return click.Option([name], is_flag=True, help=text, **settings)


def repeated(name: str, metavar: str, text: str) -> click.Option:
    return flag(name, metavar, f"{text} May repeat.", multiple=True)


JSON = switch(
    "--json",
    "Print one JSON object on stdout.",
    expose_value=False,
    callback=lambda context, _, value: context.meta.update(json=value),
)
CONFIG = click.Argument(["config"], default=CONFIG_NAME)
CONFIG_IF_ANY = click.Argument(["config"], required=False)
SUBSET = repeated("--subset", "NAME", "Only this subset.")
REVISION = flag("--revision", "BRANCH", "The branch on the Hub.  [default: main]")
RETRY_FOR = flag("--retry-for", "DURATION", "How long to ride out a failing Hub.  [default: 15m]")
ACCEPT = repeated("--accept", "NAME", "Answer this question with: I meant that.")
SUMMARY = flag("--summary", "FILE", "Append an account in Markdown to this file.")
PLACES = (
    flag("--root", "DIR", "Where the data is: a folder, an archive, or a bucket's or repo's URL."),
    flag("--repo", "ORG/NAME", "The target is this dataset repo on the Hub."),
    flag("--out", "DIR", "The target is this folder.  [default: out/NAME]"),
    flag("--work", "DIR", "Where checkpoints go.  [default: under ~/.cache/shardship]"),
    SUBSET,
)
WORKING = (
    flag("--workers", "N", "Shards built at once.  [default: the cores, up to 8]", type=int),
    flag("--max-disk", "SIZE", "Cap on shards waiting on disk.  [default: 4GB]"),
    flag("--scheduler", "ADDRESS", "Run on this Dask cluster."),
    ACCEPT,
    switch("--allow-removals", "Permit losing rows, columns or patches."),
    switch("--fresh", "Ignore the checkpoints."),
)
LANDING = (
    REVISION,
    switch("--pr", "Open a pull request, or update the one that is open."),
    flag("--tag", "NAME", "Tag the release. {date} and {commit} are filled in."),
    flag("--message", "TEXT", "The commit message.  [default: a summary of the diff]"),
    RETRY_FOR,
)
PUBLISHING = (
    *PLACES,
    repeated("--manifest", "PATH", "The rows are in this file or glob."),
    repeated("--key", "COLUMN", "This column identifies a row."),
    flag("--split", "NAME", "The rows belong to this split.  [default: train]"),
    flag(
        "--mode",
        None,
        "The source holds the whole split, new rows, changed rows, or keys to remove.",
        type=click.Choice(get_args(Mode)),
    ),
    flag("--by", "COLUMN", "With --mode delete: every row goes that holds a listed value there."),
    flag("--batch-id", "ID", "Name an append, so that it lands once."),
    flag("--limit", "N", "A trial on the first N rows of each split.", type=int),
    flag(
        "--on-error",
        None,
        "What a bad row or asset does: stop the release, drop its row, or leave its cell empty.",
        type=click.Choice(get_args(OnError)),
    ),
    switch("--prune", "Remove splits and subsets of ours that the config does not name."),
    *WORKING,
    *LANDING,
    click.Option(
        ["--public", "private"],
        flag_value=False,
        default=None,
        help="Create the repo for everyone to see, or check that it is so.",
    ),
)
SHOWING = (
    switch("--exit-code", "With a diff: exit with 1 if anything would change."),
    flag("--html", "FILE", "With a diff: also write it as a self-contained page."),
)
