"""Writing columns as Parquet, the way that `datasets` and the Hub's viewer want it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..model.arrays import Columns
from ..model.arrow_types import published_array, to_arrow_schema
from ..model.fields import EACH, FieldPath
from ..model.schema import Type

# As `datasets` sets it. Lets Xet send only the changed pages of a shard of compressed text.
_CHUNKING = {"min_chunk_size": 256 * 1024, "max_chunk_size": 1024 * 1024, "norm_level": 0}


@contextmanager
def shard_writer(path: Path, schema: Type) -> Iterator[Callable[[Columns], None]]:
    """Gives a function that writes one row group."""
    arrow_schema = to_arrow_schema(schema)
    with (
        pa.OSFile(bytes(path), "wb") as file,
        pq.ParquetWriter(file, arrow_schema, **_options(schema)) as writer,
    ):

        def write(columns: Columns) -> None:
            # As one batch, because where batches end would show in the pages.
            arrays = [published_array(columns[name]) for name in schema.fields]
            batch = pa.RecordBatch.from_arrays(arrays, schema=arrow_schema)
            writer.write_batch(batch, row_group_size=len(batch))

        yield write


def _options(schema: Type) -> dict[str, Any]:
    compression, small = {}, []
    for path, leaf in schema.leaves():
        name = _leaf_name(path)
        if leaf.is_file and leaf.kind != "text":
            # Media is compressed already, never repeats, and has no useful minimum or maximum.
            compression[f"{name}.bytes"] = "none"
            name += ".path"
        compression[name] = "zstd"
        # A dictionary or statistics would only slow down whole documents and vectors.
        is_vector = leaf.family == "float" and EACH in path
        if leaf.kind != "text" and not is_vector:
            small.append(name)
    has_files = bool(schema.assets())
    return {
        "compression": compression,
        "use_dictionary": small,
        "write_statistics": small,
        "write_page_index": True,
        "use_content_defined_chunking": False if "none" in compression.values() else _CHUNKING,
        "write_batch_size": 8 if has_files else None,  # a page can only end between two batches
    }


def _leaf_name(path: FieldPath) -> str:
    return ".".join("list.element" if step is EACH else step for step in path)
