"""Looking for secrets in the rows that will be published, at any depth."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..model.arrays import file_parts, text_parts, values_at
from ..model.batches import Batch
from ..model.fields import field_label
from ..model.findings import Finding
from ..model.questions import secret_found
from ..model.schema import ASSET_KINDS, MIXED, Type
from ..model.secrets import hints, secret_in
from ..model.values import unpack

_WITH_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def secrets_in_names(schema: Type) -> Iterator[Finding]:
    """The names of fields and classes are published in the card."""
    names = [name for path, field in schema.walk() for name in (path[-1] or "", *field.names)]
    if kind := secret_in("\n".join(names)):
        yield secret_found(kind, holder="the name of a field or a class")


def secrets_in_rows(batch: Batch) -> Iterator[Finding]:
    for path, leaf in batch.type.leaves():
        (array, _), rows = values_at(batch.columns, path)
        if leaf.kind in ASSET_KINDS:  # the build looks at a file's bytes, as it reads them
            array = file_parts(array)[1]
        if array.type not in _WITH_TEXT or not len(array):
            continue
        ends, data = text_parts(array)
        positions = [ends[0] + at for at in hints(data[ends[0] : ends[-1]])]
        for at in sorted(set((np.searchsorted(ends, positions, "right") - 1).tolist())):
            if not array[at].is_valid:
                continue
            cell = bytes(array[at].as_buffer())
            if kind := secret_in(repr(unpack(cell)) if leaf == MIXED else cell):
                yield secret_found(kind, *batch.places.at(rows[at]), field_label(path))
