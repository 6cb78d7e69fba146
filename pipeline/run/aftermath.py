"""What a run leaves in the work folder: what resumes it, whether links are good, and no secret."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..config.options import Request
from ..errors import ConfigError, DataError, ShardshipError, TransientError
from ..expect.secrets import Concealer
from ..model.secrets import note_own_token
from ..model.values import digest
from ..report.model import Report
from ..storage.downloads import ATTEMPT
from ..targets.target import Target
from ..work import checkpoints
from ..work.folder import WorkFolder

_WORTH_ANOTHER_TRY = ("hook_failed", "download_failed")


@contextmanager
def resumable(work: WorkFolder, report: Report) -> Iterator[None]:
    """Once a run has a diff or has refused its rows, the next calls hooks and servers afresh.

    A kill, a failing target, `--until`, or a call or download that failed leaves it to be resumed.
    """
    try:
        yield
    except DataError:
        if not any(problem.kind in _WORTH_ANOTHER_TRY for problem in report.problems):
            _end(work)
        raise
    if report.subsets:
        _end(work)


def _end(work: WorkFolder) -> None:
    shutil.rmtree(work.unfinished, ignore_errors=True)
    (work.downloads / ATTEMPT).unlink(missing_ok=True)


@contextmanager
def secrecy(request: Request, report: Report) -> Iterator[None]:
    """If the run stops, take secrets out of its message and out of the work folder."""
    note_own_token(request.token)
    started = time.time() - 2  # some file systems keep times to two seconds
    try:
        yield
    except ShardshipError as error:
        if not report.problems and not report.questions:  # else it only counts those
            _conceal_message(error, Concealer(request.config))
        if not isinstance(error, TransientError):  # which is resumed, like a run that is killed
            for name in request.work.subset_names():
                _forget_rows(request, report, name, started)
        raise


def _conceal_message(error: ShardshipError, conceal: Concealer) -> None:
    with suppress(ConfigError):  # a pattern is itself the error
        if (message := conceal.names(str(error))) != str(error):
            error.args = (message,)


def _forget_rows(request: Request, report: Report, name: str, started: float) -> None:
    """Delete the checkpoints that hold a secret, or that `forbid` has not yet found clean."""
    config, work = request.config, request.work
    subset = config.subsets.get(name, config.each_subset)
    results = [r for r in report.expectations if (r.subset, r.rule) == (name, "forbid")]
    is_clean = bool(results) and not any(result.broken for result in results)
    forbids = subset is not None and any(rule.name == "forbid" for rule in subset.expect.rules)
    kinds = {each.kind for each in (*report.problems, *report.questions) if each.subset == name}
    is_refused = (forbids and not is_clean) or "own_token" in kinds
    if not is_refused and "secrets" not in kinds:
        return
    # A question may be accepted next, and a pure transform's results may have been costly.
    spared = ("receipts",) if is_refused else ("receipts", "transforms")
    folder = work.subset(name)
    paths = [path for path in folder.iterdir() if path.name not in spared]
    # A receipt holds keys. One of an earlier run has passed these checks, and saves reading files.
    paths += [path for path in folder.glob("receipts/*") if path.stat().st_mtime >= started]
    for path in (*paths, work.undivided, work.unfinished, work.guesses):
        _delete(path)


def _delete(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _settled_path(request: Request, target: Target) -> Path:
    return request.work.target(target.key) / "settled"


def _state(request: Request, revision: str | None) -> str:
    return digest(revision, sorted(subset.name for subset in request.subsets))


def is_settled(request: Request, target: Target, revision: str | None) -> bool:
    return bool(checkpoints.load(_settled_path(request, target), _state(request, revision), bool))


def settle(request: Request, target: Target, revision: str) -> None:
    """Note that every link is good at this revision. To check takes a listing of all of them."""
    with checkpoints.writing(_settled_path(request, target), _state(request, revision)) as writer:
        writer.seal(True)


def unsettle(request: Request, target: Target) -> None:
    _settled_path(request, target).unlink(missing_ok=True)
