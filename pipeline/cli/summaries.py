"""The closing words of the commands that have more than a line or two."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..dataset.card_parts import load_call
from ..model.phrases import count, format_size, printable
from ..report.model import Report, all_splits
from ..report.text import AUDIENCES, change_lines, most_bytes_sent
from ..system import command_line


def extent(report: Report) -> str:
    skipped = f" ({report.rows.skipped:,} skipped)" if report.rows.skipped else ""
    return f"{count(report.rows.total, 'row')}{skipped} in {count(report.shards.total, 'shard')}"


def _landing(report: Report, options: dict[str, Any]) -> Iterator[str]:
    if report.visibility:
        yield f"Visible to: {AUDIENCES[report.visibility]}"
    if report.commit:
        yield f"Commit: {report.commit}"
    if report.tag:
        yield f"Tag: {report.tag}"
    if report.pull_request:
        yield f"Pull request: {report.pull_request}"
    elif report.previous:
        words = ["shardship", "revert", *filter(None, [options["config"]])]
        words += ["--repo", report.target, "--to", report.previous]
        words += ["--revision", options["revision"]] if options["revision"] else []
        words += [word for name in options["subset"] for word in ("--subset", name)]
        yield f"To go back: {command_line(words)}"


def uploaded(report: Report, options: dict[str, Any]) -> Iterator[str]:
    if report.changed:
        yield from change_lines(report)
        verb = "Proposed" if report.pull_request else "Published"
        work = f"{report.shards.built:,} built, {report.shards.uploaded:,} sent"
        if report.shards.copied:
            work += f", {report.shards.copied:,} copied on the Hub"
        yield f"{verb} {extent(report)} ({work}) to {report.target}"
    else:
        yield f"Nothing changed: {report.target} already has these {extent(report)}"
    yield from _landing(report, options)
    request = report.pull_request and f"refs/pr/{report.pull_request.rpartition('/')[2]}"
    call = load_call(report.target, report.subsets[0].name, request or options["revision"])
    yield f"Load it with: from datasets import load_dataset; {call}"


def compared(report: Report, html: str | None) -> Iterator[str]:
    if report.commit and report.previous:  # two releases
        yield from change_lines(report) if report.changed else ()
        span = f"from {report.previous[:7]} to {report.commit[:7]} of {report.target}"
        yield f"{'That is what changed' if report.changed else 'No changes'} {span}"
    elif report.changed:
        yield from change_lines(report, is_estimate=True)
        size = most_bytes_sent(all_splits(report))
        yield f"An upload would send up to {format_size(size)} to {report.target}"
        yield from (
            printable(f"It would {each}: that needs --allow-removals") for each in report.removals
        )
    else:
        yield f"No changes: {report.target} already has these {extent(report)}"
    if html:
        yield f"The page is at {html}"


def reverted(report: Report, options: dict[str, Any]) -> Iterator[str]:
    verb = "Restored" if report.changed else "Nothing to do: it already has those"
    yield f"{verb} {extent(report)} in {report.target}"
    yield from _landing(report, options)


def releases(found: dict[str, Any]) -> Iterator[str]:
    for release in found["releases"]:
        rows = release["rows"]
        figures = "" if rows["total"] is None else count(rows["total"], "row")
        if not release["commit"]:
            yield f"{found['target']} is a folder, which keeps only its present release. {figures}"
            continue
        if rows["added"] is not None:
            figures += f" (+{rows['added']:,} ~{rows['changed']:,} -{rows['removed']:,})"
        date, title = release["date"][:16].replace("T", " "), release["message"].partition("\n")[0]
        tags = f"[{', '.join(release['tags'])}]" if release["tags"] else ""
        state = "(erased)" if release["erased"] else ""
        parts = [release["commit"][:7], date, figures, tags, state, title]
        yield printable("  ".join(filter(None, parts)))
    if not found["releases"]:
        yield f"{found['target']} has no release yet."
        return
    present, history = found["storage"]["present"], found["storage"]["history"]
    whole = "" if history is None else f", and the whole history {format_size(history)}"
    yield f"The present release takes {format_size(present)}{whole}."


def erased(found: dict[str, Any]) -> Iterator[str]:
    files, target = found["files"], found["target"]
    yield from (printable(f"{format_size(each['size']):>10}  {each['path']}") for each in files)
    yield printable(f"Kept: {', '.join(found['kept'])}")
    what = f"{count(len(files), 'file')} ({format_size(found['bytes'])})"
    what += f" of {count(len(found['releases']), 'older release')}"
    if not files:
        yield f"{target} has nothing to erase."
    elif found["erased"]:
        yield f"Erased {what} from {target}. The Hub's quota follows within 36 hours."
    else:
        yield f"Would erase {what} from {target}. Add --yes to do it, which cannot be undone."
    if found["other_bytes"]:
        size = format_size(found["other_bytes"])
        yield f"Another {size} stays, since no release of ours on this branch wrote or replaced it."
    yield "Erasing does not reach:"
    yield from (f"  {place}" for place in found["out_of_reach"])


def status(found: dict[str, Any]) -> Iterator[str]:
    yield f"Work folder: {found['work']} ({format_size(found['bytes'])})"
    if found["held_by"]:
        yield f"In use by {found['held_by']}"
    yield from unpublished(found)
    for subset in found["subsets"]:
        yield f"{subset['name']}:"
        for stage, key in (("scan", "scanned"), ("resolve", "resolved")):
            yield f"  {stage:<8} {'to do' if subset[key] is None else count(subset[key], 'row')}"
        if subset["problems"]:
            yield f"           {count(subset['problems'], 'problem')}"
        if (shards := subset["shards"]) is None:
            yield from ("  build    to do", "  push     to do")
            continue
        total, published = sum(shards.values()), shards["published"]
        yield f"  build    {total - shards['left']:,} of {count(total, 'shard')}"
        state = "released" if published == total else "the release is still to do"
        sent = published + shards["sent"]
        yield f"  push     {sent:,} of {total:,} in {found['target']}; {state}"
    yield "This is as of the last run. `shardship diff` compares the data with the target."


def unpublished(found: dict[str, Any]) -> Iterator[str]:
    for journal in found["journals"]:
        rows = f"{count(journal['rows'], 'unpublished row')} for {journal['target']}"
        if journal["running"]:
            yield f"A running writer has {rows}"
        elif journal["rows"]:
            yield f"A dead writer left {rows}. `shardship flush` publishes them."
    for file in found["set_aside"]:
        yield f"{count(file['rows'], 'row')} set aside in {file['path']}, beside the reasons"


def initialised(found: dict[str, Any]) -> Iterator[str]:
    yield f"Wrote {found['config']}, for {count(found['rows'], 'row')} with these columns:"
    yield from (printable(f"  {name}: {label}") for name, label in found["columns"].items())
    if list(found["subsets"]) != ["default"]:
        yield printable(f"Subsets: {', '.join(found['subsets'])}")
    splits = dict.fromkeys(split for each in found["subsets"].values() for split in each)
    yield f"Splits: {', '.join(splits) or 'none'}"
    yield from (printable(f"Note: {remark}") for remark in found["remarks"])
    if found["problems"]:
        yield f"The data has {count(found['problems'], 'problem')}, which an upload will list."
    yield f"Next: {command_line(['shardship', 'upload', found['config']])} [--repo ORG/NAME]"


def workflow(found: dict[str, Any]) -> Iterator[str]:
    yield f"Wrote {found['workflow']}. Commit it, and set these in the repository on GitHub:"
    if not found["package"]:
        yield "  the variable SHARDSHIP_PACKAGE: the git address or the wheel that pip installs"
    yield "  the variable SHARDSHIP_REPO, unless the config has a `repo`"
    yield "  the secret HF_TOKEN, unless the workflow is a trusted publisher of the dataset"
