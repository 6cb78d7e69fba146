"""Writing rows as Parquet, the way that `datasets` and the Hub's viewer want it."""

from __future__ import annotations

from array import array
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.build.assets import Attachment
from pipeline.fields import EACH, FieldPath
from pipeline.schema import ASSET_KINDS, Type, to_arrow, to_arrow_schema
from pipeline.values import Values

# As `datasets` sets it. Lets Xet send only the changed pages of a shard of compressed text.
_CHUNKING = {"min_chunk_size": 256 * 1024, "max_chunk_size": 1024 * 1024, "norm_level": 0}


class ShardWriter:
    def __init__(self, path: Path, schema: Type) -> None:
        self._schema, self._arrow_schema = schema, to_arrow_schema(schema)
        leaves = {_leaf_name(path): leaf.kind for path, leaf in schema.leaves()}
        files = [name for name, kind in leaves.items() if kind in ASSET_KINDS and kind != "text"]
        values = [name for name in leaves if name not in files] + [f"{n}.path" for n in files]
        # Media is compressed already, never repeats, and has no useful minimum or maximum.
        self._writer = pq.ParquetWriter(
            str(path),
            self._arrow_schema,
            compression=dict.fromkeys(values, "snappy") | {f"{n}.bytes": "none" for n in files},
            use_dictionary=values,
            write_statistics=values,
            write_page_index=True,
            use_content_defined_chunking=False if files else _CHUNKING,
            write_batch_size=8 if files else None,  # a page can only end between two batches
        )

    allocate = staticmethod(pa.allocate_buffer)

    def write(self, rows: list[Values]) -> None:
        columns = [
            _array([row.get(name) for row in rows], type_)
            for name, type_ in self._schema.fields.items()
        ]
        batch = pa.RecordBatch.from_arrays(columns, schema=self._arrow_schema)
        self._writer.write_batch(batch, row_group_size=len(rows))

    def close(self) -> None:
        self._writer.close()


def _leaf_name(path: FieldPath) -> str:
    return ".".join("list.element" if step is EACH else step for step in path)


def _array(values: list[Any], type_: Type) -> Any:
    arrow = to_arrow(type_)
    if not any(leaf.kind in (*ASSET_KINDS, "json") for _, leaf in type_.leaves()):
        return pa.array(values, arrow)
    if type_.kind == "json":
        return pa.ExtensionArray.from_storage(arrow, pa.array(values, pa.string()))
    buffers = [_validity(values)]
    if type_.item:
        buffers.append(_offsets([len(each or ()) for each in values]))
        children = [_array(list(chain.from_iterable(filter(None, values))), type_.item)]
    elif type_.kind == "struct":
        children = [
            _array([each.get(name) if each else None for each in values], field)
            for name, field in type_.fields.items()
        ]
    else:
        contents = [*buffers, *_contents(values)]
        if type_.kind == "text":
            return pa.Array.from_buffers(arrow, len(values), contents)
        children = [
            pa.Array.from_buffers(pa.binary(), len(values), contents),
            pa.array([each and each.path for each in values], pa.string()),
        ]
    return pa.Array.from_buffers(arrow, len(values), buffers, children=children)


def _validity(values: list[Any]) -> Any:
    return pa.array([each is not None for each in values], pa.bool_()).buffers()[1]


def _offsets(sizes: list[int]) -> Any:
    return pa.py_buffer(array("i", accumulate(sizes, initial=0)))


def _contents(cells: list[Attachment | None]) -> tuple[Any, Any]:
    """Offsets and data. The buffer that the files were read into serves, unless one fell out."""
    present, sizes = list(filter(None, cells)), [each.size if each else 0 for each in cells]
    if present and present[0].buffer.size == sum(sizes):
        return _offsets(sizes), present[0].buffer
    return _offsets(sizes), pa.py_buffer(b"".join(each.data for each in present))
