"""Reports as Markdown, for a job's summary. Users' text stays text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..config.options import Location, local_path
from ..dataset.markdown import code_span, table
from ..model.findings import Problem, notice
from ..model.phrases import count, printable
from ..work.durable import writing_under
from .model import Report
from .text import AUDIENCES, change_lines, problem_lines, row_changes

_LINES = 200  # GitHub drops a summary that is over 1 MiB
_CHARACTERS = 1000


def summarised(
    command: Callable[[], Report], path: Location | None, is_preview: bool = False
) -> Report:
    """Run a command, and append what came of it to a Markdown file, even if it failed."""
    if not path:
        return command()
    file = local_path(path)
    with writing_under(file.parent):  # now, so that a wrong path stops it before anything is done
        file.parent.mkdir(parents=True, exist_ok=True)
        file.open("a").close()
    try:
        report = command()
    except BaseException as error:
        report = getattr(error, "report", None) or Report()
        _append(file, _markdown(report, error, is_preview), report)
        raise
    _append(file, _markdown(report, None, is_preview), report)
    return report


def _append(file: Path, text: str, report: Report) -> None:
    try:
        with file.open("a", encoding="utf-8") as stream:
            stream.write(f"\n{text}")
    except OSError as error:  # the command's own result matters more
        complaint = f"the summary could not be written to {file}: {error.strerror}."
        report.notices.append(Problem(notice(complaint)))


def _markdown(report: Report, error: BaseException | None, is_preview: bool) -> str:
    """What a release did or a diff found, or else why it stopped."""
    target = f" {code_span(report.target)}" if report.target else ""
    lines = [f"### {_outcome(report, error, is_preview)}{target}", ""]
    if error:
        lines += _block((str(error) or type(error).__name__).splitlines())
    landing = {"Commit": report.commit, "Tag": report.tag, "Pull request": report.pull_request}
    lines += [f"- {name}: {code_span(value)}" for name, value in landing.items() if value]
    if report.visibility:
        lines.append(f"- Visible to: {AUDIENCES[report.visibility]}")
    if not error:
        total, changes = count(report.rows.total, "row"), row_changes(report.rows)
        lines.append(f"- {total}: {changes}" if changes else f"- {total}")
    lines += ["", *_block(problem_lines(report))]
    if report.expectations:
        lines += table(("Rule", "Field", "Subset", "Result"), _results(report))
    if any(subset.splits for subset in report.subsets):
        if error and not report.commit:
            lines += ["What it would have changed:", ""]
        lines += _block(change_lines(report, is_estimate=is_preview and not report.commit))
    return "\n".join(lines) + "\n"


def _outcome(report: Report, error: BaseException | None, is_preview: bool) -> str:
    if not error:
        if not report.changed:
            return "No changes in" if report.target else "No changes"
        if is_preview:
            return "Changes for"
        return "Proposed for" if report.pull_request else "Released"
    if report.commit:
        return "Published, but not yet verified and tagged:"
    if getattr(error, "exit_code", None) in (2, 3):
        return "Would be refused:" if is_preview else "Refused:"
    return "Stopped, and to be run again:"


def _results(report: Report) -> Iterator[tuple[str, ...]]:
    for each in report.expectations[:_LINES]:
        result = f"**broken** {count(each.broken, 'time')}" if each.broken else "holds"
        yield each.rule, code_span(each.field) if each.field else "", code_span(each.subset), result


def _block(lines: Iterable[str]) -> list[str]:
    """The lines, indented so that Markdown shows them as they are. The comment ends any list."""
    pieces = [piece for line in lines for piece in line.split("\n")]
    shown = [f"    {printable(piece[:_CHARACTERS])}" for piece in pieces[:_LINES]]
    if len(pieces) > _LINES:
        shown.append(f"    … and {count(len(pieces) - _LINES, 'more line')}")
    return ["<!-- -->", "", *shown, ""] if shown else []
