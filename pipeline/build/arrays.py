"""Arrow arrays from Python values, put together from buffers.

`pa.array` would copy every asset once more, and its first call spends half a second importing
pandas. It is left the rare types.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..model.schema import ASSET_KINDS, INTEGER_RANGES, Type, to_arrow
from ..model.values import column_of
from .assets import Attachment

_NUMBERS = {name: name for name in (*INTEGER_RANGES, "float32", "float64")} | {
    "class_label": "int64"
}
_TEXTS = ("string", "large_string", "digits", "json")


def to_array(values: list[Any], type_: Type) -> Any:
    kind, arrow, children = type_.kind, to_arrow(type_), None
    has_nulls = not all(values) and None in values  # the first test is much the quicker
    present = [value is not None for value in values] if has_nulls else None

    def filled(blank: Any) -> list[Any]:
        return [blank if value is None else value for value in values] if present else values

    buffers = [_bits(present) if present else None]
    if kind in _NUMBERS:
        buffers.append(pa.py_buffer(np.array(filled(0), _NUMBERS[kind])))
    elif kind == "bool":
        buffers.append(_bits(filled(False)))
    elif kind in _TEXTS:
        encoded = list(map(str.encode, filled("")))
        dtype = "int64" if kind == "large_string" else "int32"
        buffers += [_offsets(map(len, encoded), dtype), pa.py_buffer(b"".join(encoded))]
    elif type_.item:
        buffers.append(_offsets(map(len, lists := filled(()))))
        children = [to_array(list(chain.from_iterable(lists)), type_.item)]
    elif kind == "struct":
        objects = filled({})
        children = [to_array(column_of(objects, name), each) for name, each in type_.fields.items()]
    elif kind == "text":
        buffers += _contents(values)
    elif kind in ASSET_KINDS:
        children = [
            pa.Array.from_buffers(pa.binary(), len(values), [*buffers, *_contents(values)]),
            to_array([each and each.path for each in values], Type("string")),
        ]
    else:
        return pa.nulls(len(values)) if kind == "null" else pa.array(values, arrow)
    if kind == "json":
        storage = pa.Array.from_buffers(pa.string(), len(values), buffers)
        return pa.ExtensionArray.from_storage(arrow, storage)
    return pa.Array.from_buffers(arrow, len(values), buffers, children=children)


def _bits(flags: list[bool]) -> Any:
    return pa.py_buffer(np.packbits(np.array(flags, bool), bitorder="little"))


def _offsets(sizes: Iterable[int], dtype: str = "int32") -> Any:
    ends = np.fromiter(chain([0], sizes), np.int64).cumsum()
    assert ends[-1] <= np.iinfo(dtype).max, "the plan keeps a row group inside Arrow's offsets"
    return pa.py_buffer(ends.astype(dtype))


def _contents(cells: list[Attachment | None]) -> list[Any]:
    """Offsets and data. The buffer that the files were read into serves, unless one fell out."""
    present, sizes = list(filter(None, cells)), [each.size if each else 0 for each in cells]
    if present and present[0].buffer.size == sum(sizes):
        return [_offsets(sizes), present[0].buffer]
    return [_offsets(sizes), pa.py_buffer(b"".join(each.data for each in present))]
