"""Running the scan, and reading its batches back.

While the checkpoint is sound, nothing here imports pyarrow or NumPy.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import astuple, replace

from ..config.model import Subset
from ..dataset.published import Published
from ..errors import ConfigError
from ..execution.progress import Advance, unheard
from ..hooks.code import HookCode
from ..model.findings import Fault, Finding
from ..model.schema import Type
from ..model.values import Rows, digest, pack
from ..storage.archives import names_an_archive
from ..storage.finder import Finder
from ..storage.store import is_settled
from ..work import checkpoints
from ..work.scanned import CellType, Scanned
from .discovery import data_files, is_metadata
from .layouts.formats import LAYOUTS
from .layouts.media_folder import MediaFolder
from .manifests import Manifests
from .source import Part, PublishedRows, Source
from .user_rows import UserRows

if TYPE_CHECKING:
    from ..model.batches import Batch
    from .checkpoint import BatchReader

CHECKPOINT = "scan"
_HELD_BYTES = 24_000_000
_ROW_OVERHEAD = 300  # what a dict and its place take in memory, however little the row holds
_NUMBERS = ("integer", "float")


def scan(
    subset: Subset,
    finder: Finder,
    code: HookCode,
    folder: Path,
    limit: int | None,
    advance: Advance,
    *,
    exact: bool = False,
    data: object = None,
) -> Scanned:
    """Scan a subset, or reuse its checkpoint. See `Batch.is_exact`; `data` replaces the source."""
    exact = exact or _needs_exact_values(subset)
    try:
        source = _source(subset, finder, code, exact, data)
        source.find_inputs()
        if data is None:
            if names_an_archive(source.base):
                finder.store.names(source.base)  # opening it raises any question about its names
            source.findings[:0] = finder.questions()
    except Fault as fault:
        raise ConfigError(f"The manifest of {subset.name}, in {finder.root}: {fault}") from None
    settled, parts = all(map(is_settled, source.files)), source.parts(limit)
    if isinstance(source, UserRows):
        parts = _versioned(parts, source)
    found = source.files, source.names, source.version, source.split_folders, source.findings
    inputs = digest(subset, limit, found, source.is_by_split, [*source.taken])
    known = checkpoints.load(folder / CHECKPOINT, inputs, Scanned)
    if known and known.settled and (known.is_exact or not exact):
        advance(known.rows)
        return known
    from .checkpoint import store

    with checkpoints.writing(folder / CHECKPOINT, inputs) as writer:
        if scanned := store(source, parts, settled, writer, advance):
            writer.seal(scanned)
    return scanned or scan(subset, finder, code, folder, limit, unheard, exact=True, data=data)


def _source(subset: Subset, finder: Finder, code: HookCode, exact: bool, data: object) -> Source:
    if isinstance(data, Published):
        return PublishedRows(subset, finder, data)
    if data is not None or subset.source:
        return UserRows(subset, finder, code, data)
    if subset.format:
        return LAYOUTS[subset.format](subset, finder)
    if subset.manifests:
        return Manifests(subset, finder, None, exact)
    listing = data_files(finder, finder.normalise(subset.base or ""))
    if any(map(is_metadata, listing)):
        return Manifests(subset, finder, listing, exact)
    return MediaFolder(subset, finder, listing)


def _needs_exact_values(subset: Subset) -> bool:
    """A hook, JSON and text can all tell 1 from 1.0, and an absent key from null.

    So can a patch, which leaves the cell of an absent key as it is.
    """
    if subset.is_patch:
        return True
    leaves = (leaf for _, type_ in subset.columns for _, leaf in type_.leaves())
    return bool(subset.transform) or any(leaf.family in ("json", "text") for leaf in leaves)


def _versioned(parts: Iterator[Part], source: Source) -> Iterator[Part]:
    """Reads ahead to give the source a version, and gives all the parts again.

    The version is a digest of the rows if they fit in memory, and is random if they do not.
    """
    held: list[Part] = []
    size = 0
    for part in parts:
        held.append(part)
        if isinstance(part, Rows):
            packed = pack(astuple(part))
            size += len(packed) + _ROW_OVERHEAD * len(part.lines)
            source.version = digest(source.version, packed)
        if not isinstance(part, Rows) or size > _HELD_BYTES:
            source.version = os.urandom(16).hex()
            break
    source.version = digest(source.version, source.assets, [*source.types.items()])
    return chain(_handed_over(held), parts)


def _handed_over(held: list[Part]) -> Iterator[Part]:
    """Lets go of each part as it is given."""
    while held:
        yield held.pop(0)


@dataclass
class ScannedBatches(Sequence["Batch"]):
    """The scan's batches. Any of them can be read at any time, from any thread."""

    scanned: Scanned
    folder: Path
    finder: Finder
    data: object = None

    @cached_property
    def _reader(self) -> BatchReader:
        from .checkpoint import BatchReader

        return BatchReader(self.scanned, self.folder / CHECKPOINT, self.finder, self.data)

    def __len__(self) -> int:
        return len(self.scanned.frames)

    def __iter__(self) -> Iterator[Batch]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: int) -> Batch:  # type: ignore[override]
        return self._reader.read(number)


def with_published_types(scanned: Scanned, subset: Subset, schema: Type | None) -> Scanned:
    """The scan, without the types and the doubts that the published columns overrule."""
    if schema is None or subset.transform:  # whose columns need not be those that it was given
        return scanned
    fields = schema.fields
    declared = {path[0] for path, type_ in subset.recalled_columns if type_.family not in _NUMBERS}
    types = {
        name: cells
        for name, cells in scanned.cell_types.items()
        if name not in fields or (name not in declared and _stands(cells, fields[name], subset))
    }
    findings = [each for each in scanned.findings if not _is_settled(each, schema)]
    if types != scanned.cell_types:
        scanned = replace(scanned, cell_types=types, digest=digest(scanned.digest, list(types)))
    return replace(scanned, findings=findings)


def _stands(cells: CellType, published: Type, subset: Subset) -> bool:
    """If not, the cells stay text, which resolve reads as the type that the column has."""
    if not subset.is_patch:
        return published.family != "text"
    # Read as a float64 first, 0.1 would no longer fit a narrower float.
    is_narrow = published.kind in ("float16", "float32") and cells.decimal == "."
    return published.family in _NUMBERS and cells.kind != "bool" and not is_narrow


def _is_settled(finding: Finding, schema: Type) -> bool:
    if not (published := schema.fields.get(finding.field or "")):
        return False
    if finding.kind == "decimal_mark":
        return published.family not in (*_NUMBERS, "decimal")
    return finding.kind in ("numbers_as_text", "stays_text")
