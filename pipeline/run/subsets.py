"""Finding the subsets that the data names, where the config does not list them."""

from __future__ import annotations

import shutil
from dataclasses import replace

import msgspec

from ..config.model import Subset
from ..config.options import Request
from ..errors import ConfigError, DataError
from ..model import limits
from ..model.findings import Fault, Problem
from ..model.phrases import nearest
from ..model.values import digest
from ..scan.patterns import subsets_in_paths
from ..scan.stage import CHECKPOINT, ScannedBatches
from ..storage.finder import Finder
from ..work import checkpoints
from ..work.scanned import Division, Scanned


def names_in_paths(each: Subset, finder: Finder) -> list[str]:
    try:
        return subsets_in_paths(each, finder)
    except Fault as fault:
        raise ConfigError(f"The manifest, in {finder.root}: {fault}") from None


class ColumnSubsets:
    """One scan of all the rows, divided among the subsets that a column names."""

    def __init__(self, whole: Scanned, column: str, request: Request, finder: Finder) -> None:
        self.folder = request.work.undivided / "divisions" / digest(whole.digest, column)
        # The cells stay text, as in any scan, until their types are settled for each subset.
        untyped = msgspec.structs.replace(whole, cell_types={})
        batches = ScannedBatches(untyped, request.work.undivided, finder, request.data)
        each = request.config.each_subset
        self._is_patch = each is not None and each.mode != "replace"
        # The folder is named after the scan, so its checkpoint is never stale.
        division = checkpoints.load(self.folder / CHECKPOINT, column, Division)
        if division is None:
            from ..scan.division import divide

            with checkpoints.writing(self.folder / CHECKPOINT, column) as writer:
                writer.seal(division := divide(batches, column, writer))
        self._whole, self._division = whole, division

    def forget_others(self) -> None:
        for other in self.folder.parent.glob("*"):
            if other != self.folder:
                shutil.rmtree(other)

    def names(self) -> list[str]:
        findings = [*self._division.problems, *self._whole.findings]
        is_empty_patch = self._is_patch and not findings
        if not self._division.portions and not is_empty_patch:
            reason = f" {Problem(findings[0])}" if findings else ""
            raise DataError(f"No row names a subset, so there is nothing to publish.{reason}")
        return list(self._division.portions)

    def scanned(self, name: str, with_findings: bool) -> Scanned:
        return self._division.scanned(self._whole, name, with_findings)


def with_subsets(request: Request, each: Subset, names: list[str]) -> Request:
    """The request that a config which listed these subsets would give."""
    config = request.config
    _refuse_clashes(names)
    chosen = [subset.name for subset in request.subsets]
    for setting, name in [
        ("default_subset", config.default_subset),
        *(("--subset", n) for n in chosen),
    ]:
        if name is not None and name not in names:
            raise ConfigError(f"{setting}: the data has no subset {name!r}. {nearest(name, names)}")
    subsets = {name: msgspec.structs.replace(each, name=name) for name in names}
    return replace(
        request,
        config=msgspec.structs.replace(config, subsets=subsets, each_subset=None),
        subsets=[subset for name, subset in subsets.items() if name in chosen or not chosen],
    )


def _refuse_clashes(names: list[str]) -> None:
    if len(names) > limits.SUBSETS:
        raise ConfigError(
            f"The data names more than {limits.SUBSETS:,} subsets, which is the limit. "
            "Publish the names as an ordinary column."
        )
    folded: dict[str, str] = {}
    for name in names:
        if (other := folded.setdefault(name.casefold(), name)) != name:
            raise ConfigError(
                f"The subsets {other!r} and {name!r} differ only in case. Rename one."
            )
