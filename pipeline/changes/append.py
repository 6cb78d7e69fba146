"""Append: the source holds new rows. Rows that have landed before are passed over."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..model.arrays import Numbers
from ..model.digests import mix
from ..model.findings import Finding, notice
from ..model.phrases import count
from ..model.questions import question
from ..model.values import digest
from ..system import slashed
from .lookup import differing_cells
from .patch import Patch

_SAMPLED_ROWS = 2
_NAME_IT = "If they are new rows, name this batch with --batch-id."


def append(patch: Patch) -> None:
    batch_id, position = patch.request.batch_id, patch.request.position
    published, name = patch.published, patch.subset.name
    if position and published.positions(name).get(position[0], -1) >= position[1]:
        return
    if position:
        patch.delta.may_lose = list(published.positions(name))[-1:] != [position[0]]
    named = f"id:{batch_id}" if batch_id else None
    if any(named in split.batches for split in published.indexed_splits(name).values()):
        text = f"the batch {batch_id!r} was appended before, so it is not added again."
        patch.findings.append(notice(text))
        return
    _refuse_taken_keys(patch)
    rows = patch.with_their_key_files(patch.unmatched())
    for split, own in patch.by_split(rows).items():
        batch = named
        if patch.identity.by == "content" and not (named or position):
            own, batch = _not_appended_before(patch, split, own)
        if len(own):
            patch.add(split, own)
            if batch:
                patch.delta.batches[split] = batch
    _remark_on_lacking_columns(patch)


def _remark_on_lacking_columns(patch: Patch) -> None:
    incoming, is_added = patch.incoming, patch.seen.is_effective & (patch.homes < 0)
    if len(rows := np.flatnonzero(is_added & ~incoming.given.all(1))):
        names = [incoming.names[at] for at in np.flatnonzero(~incoming.given[rows].all(0))]
        text = f"{count(len(rows), 'new row')}, from this one on, will have null in: "
        patch.findings.append(
            notice(text + ", ".join(names[:20]) + ".", *next(incoming.places(rows)))
        )


def _refuse_taken_keys(patch: Patch) -> None:
    """A published key is a problem, unless its row is the same."""
    every_cell = np.ones_like(patch.incoming.given)
    for matches in patch.find(every_cell):
        differs = differing_cells(patch.incoming, matches, every_cell[matches.rows])
        taken = np.flatnonzero(differs.any(1))
        rows, first = np.unique(matches.rows[taken], return_index=True)
        patch.seen.is_effective[rows] = True
        columns = differs[taken[first]].argmax(1)
        patch.report("key_taken", rows, [(patch.incoming.names[at],) for at in columns])


class _Record(NamedTuple):
    """What the index keeps of a batch of rows with no key, joined by colons."""

    checksum: str  # it depends neither on the rows' order nor on which other columns there are
    rows: int
    source: str  # a digest of its file's name. Empty for data in memory
    sample: str  # the smallest digests of its rows, if finding those again would mean anything


def _not_appended_before(patch: Patch, split: str, rows: Numbers) -> tuple[Numbers, str]:
    """Those of these keyless rows that are new, and what the index is to remember of them all."""
    incoming, entry = patch.incoming, patch.published.indexed_splits(patch.subset.name).get(split)
    manifest, line = next(incoming.places(rows[:1]))
    # With its folder, since mon/rows.csv and tue/rows.csv are two files.
    path = "/".join(f"{slashed(patch.request.config.root)}/{manifest}".split("/")[-2:])
    source = "" if patch.subset.in_memory else digest(path)[:8]
    sums = incoming.cells(rows).sum(1, np.uint64)
    digests = mix(sums)
    checksums, distinct = np.cumsum(digests, dtype=np.uint64), np.unique(digests)
    # Rows that repeat within one batch, such as bare labels, are likely to be in the next one too.
    is_telling = incoming.skipped or (source and len(distinct) == len(digests))
    sample = distinct[: _SAMPLED_ROWS if is_telling else 0].astype(">u8").tobytes().hex()
    batch = _Record(f"{checksums[-1]:016x}", len(rows), source, sample)

    landed = entry.batches if entry else []
    earlier = [each for each in map(_parse, landed) if each]
    starts = [
        each
        for each in earlier
        if each.rows <= batch.rows and each.checksum == f"{checksums[each.rows - 1]:016x}"
    ]
    known = max((each.rows for each in starts if each.source == source), default=0)
    last_sample = next((each.sample for each in reversed(earlier) if each.source == source), "")
    sampled, finding = np.frombuffer(bytes.fromhex(last_sample), ">u8"), None
    if known == batch.rows or _id_in_format_2(sums) in landed:
        text = f"these rows were appended to {split} before, so they are not added again."
        rows, finding = rows[:0], notice(f"{text} {_NAME_IT}")
    elif known and source:
        text = f"the first {count(known, 'row')} of this file were appended before, so only the"
        rows, finding = rows[known:], notice(f"{text} others are added. {_NAME_IT}")
    elif starts:
        most = max(each.rows for each in starts)
        which = "these rows" if most == batch.rows else f"the first {count(most, 'row')}"
        finding = _doubt(f"{which} repeat an earlier append.")
    elif len(sampled) and np.isin(sampled, distinct).all():
        finding = _doubt("some rows repeat the last append of this source.")
    if finding:
        patch.findings.append(finding.placed(manifest, line))
    return rows, ":".join(map(str, batch))


def _doubt(text: str) -> Finding:
    return question(
        "repeated_rows",
        f"{text} With no key, they would be published twice. Append only the rows that are "
        f"new or mended, or use --key. {_NAME_IT}",
    )


def _parse(line: str) -> _Record | None:
    """None for an id that the user gave, or one of format 2."""
    if line.startswith("id:") or len(parts := line.split(":")) != len(_Record._fields):
        return None
    return _Record(parts[0], int(parts[1]), parts[2], parts[3])


def _id_in_format_2(sums: Numbers) -> str:
    return digest(np.sort(sums).astype("<u8").tobytes())[:16]
