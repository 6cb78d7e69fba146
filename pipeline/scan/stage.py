"""Running the scan, and reading its checkpoint back."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import astuple

from ..config.model import Subset, is_split_name
from ..config.templates import template_columns
from ..errors import DataError
from ..execution.progress import Advance
from ..hooks.code import HookCode
from ..model import limits
from ..model.assets import Asset
from ..model.fields import FieldPath
from ..model.findings import Fault, Finding, brief, notice, place
from ..model.rows import Rows
from ..model.schema import Type
from ..model.values import digest, pack, unpack
from ..readers.manifest import read_manifest
from ..readers.reading import Reading
from ..storage.finder import Finder
from ..storage.store import is_settled
from ..version import __version__
from ..work import checkpoints
from ..work.records import Scanned
from .cells import CellTypes, apply_cell_types
from .discovery import implied_assets, is_metadata
from .inputs import find_inputs
from .source import source_rows

CHECKPOINT = "scan"
_LOST_ROWS = ("bad_row", "dropped", "hook_result")


def scan(
    subset: Subset,
    finder: Finder,
    code: HookCode,
    folder: Path,
    limit: int | None,
    advance: Advance,
) -> Scanned:
    run = _Scan(subset, finder, code, limit)
    inputs = digest(__version__, subset, limit, run.manifests, run.inputs.files, run.inputs.listing)
    known = None if subset.source else checkpoints.load(folder / CHECKPOINT, inputs, Scanned)
    if known and known.settled:
        advance(known.rows)
        return known
    with checkpoints.writing(folder / CHECKPOINT, inputs) as writer:
        scanned = run.write(writer, advance)
        writer.seal(scanned)
    return scanned


def scanned_rows(scanned: Scanned, folder: Path) -> Iterator[Rows]:
    for frame in scanned.frames:
        rows = Rows(*unpack(checkpoints.read_frame(folder / CHECKPOINT, frame)))
        if rows.textual:
            apply_cell_types(rows, scanned.cell_types)
        yield rows


class _Scan:
    def __init__(self, subset: Subset, finder: Finder, code: HookCode, limit: int | None) -> None:
        self._subset, self._finder, self._code = subset, finder, code
        # With a split column, the splits are only known in the next stage.
        self._limit = None if subset.split_column else limit
        self._taken: Counter[str] = Counter()
        self._findings: list[Finding] = []
        self._assets: list[Asset] = []
        self._types: dict[FieldPath, Type | None] = {}
        self._in_paths = {c for a in subset.assets for c in template_columns(a.template or "")}
        self._stated = {str(path[0]) for path, _ in subset.columns}
        self._stated |= {str(asset.field[0]) for asset in subset.assets}
        self._share_read = 0.0  # of the manifests' bytes
        self.inputs = find_inputs(subset, finder)
        self._base, self.manifests = finder.normalise(subset.base or ""), self.inputs.manifests

    def _rows(self) -> Iterator[Rows]:
        if self._subset.source:
            for rows in source_rows(self._subset, self._code, self._finder, self._findings.append):
                yield rows
                if self._is_full(rows.split):
                    return
        elif layout := self.inputs.layout:
            yield from layout.rows()
            self._findings += layout.findings
            self._assets, self._types = layout.assets, {**layout.types}
        else:
            self._findings += self.inputs.findings
            yield from self._manifest_rows()

    def _manifest_rows(self) -> Iterator[Rows]:
        subset = self._subset
        named = [*self._stated, *self._in_paths, *subset.key, *(subset.keep or ())]
        named += filter(None, [subset.split_column, *(path[0] for path in subset.drop)])
        made = {name for a in subset.assets for name in (a.rename, a.template and a.field[0])}
        files = [(split, file) for split, files in self.manifests.items() for file in files]
        by_convention = all(is_metadata(file.path) for _, file in files) and not (
            subset.manifests and (subset.assets or subset.transform)
        )
        columns = sorted({*named, *["file_name"] * by_convention} - made)
        before, total = 0, sum(file.size for _, file in files)
        for split, file in files:
            reading = Reading(file.path, self._findings.append, subset.csv, subset.json, columns)
            base = posixpath.dirname(file.path) if subset.base is None else self._base
            try:
                for values, lines, textual in read_manifest(self._finder, file, reading):
                    self._share_read = (before + reading.position) / (total or 1)
                    if by_convention:
                        self._assets += implied_assets(values, self._assets)
                    yield Rows(split, base, textual, values, [file.path] * len(lines), lines)
                    if self._is_full(split):
                        break
            except Fault as fault:
                raise DataError(str(fault)) from None
            before += file.size
            for path, type_ in reading.types.items():  # files that disagree leave it to inference
                self._types[path] = type_ if self._types.get(path, type_) == type_ else None

    def _is_full(self, split: str) -> bool:
        return self._limit is not None and self._taken[split] >= self._limit

    def _rows_left(self) -> int | None:
        if self._limit or not self._share_read:
            return None
        return round(self._taken.total() * (1 / self._share_read - 1))

    def write(self, writer: checkpoints.Writer, advance: Advance) -> Scanned:
        subset = self._subset
        files = self.inputs.files
        settled = all(map(is_settled, files))
        text = self._stated | {"file_name"}
        cells, frames = CellTypes(text, self._in_paths, subset.csv.decimal), []
        for rows in self._rows():
            if self._limit is not None:
                room = self._limit - self._taken[rows.split]
                del rows.values[room:], rows.manifests[room:], rows.lines[room:]
            if payload := self._pack(rows):
                self._taken[rows.split] += len(rows.lines)
                self._refuse_bad_splits(rows)
                if rows.textual:
                    cells.observe(rows)
                frames.append(writer.append(payload))
                advance(len(rows.lines), self._rows_left())
        splits = [] if subset.split_column else [*(self.manifests or self._taken or [subset.split])]
        for split in splits:
            if not self._taken[split] and self._taken:
                self._findings.append(notice(f"the split {split!r} has no rows, and is left out."))
        types = [(path, type_) for path, type_ in self._types.items() if type_]
        return Scanned(
            digest=digest(writer.digest(), cells.types(), types, self._assets),
            frames=frames,
            rows=self._taken.total(),
            skipped=sum(finding.kind in _LOST_ROWS for finding in self._findings),
            splits=splits,
            manifests=[file.path for file in files] or self.inputs.listing[:1],
            settled=settled,
            cell_types=cells.types(),
            implied_columns=types,
            implied_assets=self._assets,
            findings=self._findings + cells.notices(),
        )

    def _pack(self, rows: Rows) -> bytes | None:
        """The rows as a frame, less any that cannot be stored."""
        try:
            return pack(astuple(rows)) if rows.lines else None
        except (UnicodeError, RecursionError):
            pass
        before = len(rows.lines)
        for at in reversed(range(before)):
            try:
                pack([[[[rows.values[at]]]]])
            except (UnicodeError, RecursionError) as error:
                complaint = (
                    "the row holds text that is not valid Unicode. Correct it."
                    if isinstance(error, UnicodeError)
                    else f"the row is nested over {limits.NESTING} levels deep. Flatten it."
                )
                manifest = rows.manifests.pop(at).encode(errors="replace").decode()
                self._findings.append(
                    Finding("bad_row", (complaint,), manifest, rows.lines.pop(at))
                )
                del rows.values[at]
        return pack(astuple(rows)) if rows.lines else None

    def _refuse_bad_splits(self, rows: Rows) -> None:
        """Here, so that it happens before any request; the next stage checks a hook's splits."""
        column = self._subset.split_column
        if column and not self._subset.transform and self._subset.on_error == "fail":
            for row, manifest, line in zip(rows.values, rows.manifests, rows.lines, strict=True):
                name = row.get(column)
                if name and isinstance(name, str) and not is_split_name(name):
                    fault = Fault("bad_split", brief(name))
                    raise DataError(f"{place(manifest, line)}: {column}: {fault}")
