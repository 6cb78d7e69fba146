"""Writing rows as Parquet, the way that `datasets` and the Hub's viewer want it."""

from __future__ import annotations

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ..model.fields import EACH, FieldPath
from ..model.schema import Type, to_arrow_schema
from ..model.shards import Blob
from ..model.values import Columns
from .arrays import to_array

# As `datasets` sets it. Lets Xet send only the changed pages of a shard of compressed text.
_CHUNKING = {"min_chunk_size": 256 * 1024, "max_chunk_size": 1024 * 1024, "norm_level": 0}
_BUFFER_BYTES = 4 << 20


class _HashingFile:
    """Hashes each page on its way out, while it is still in the processor's cache."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.sha256 = file, hashlib.sha256()
        self._failure: OSError | None = None

    def write(self, data: bytes) -> None:
        """Keeps a failure for later, because Arrow can crash the process if a write raises."""
        if not self._failure:
            self.sha256.update(data)
            try:
                self.file.write(data)
            except OSError as error:
                self._failure = error

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """The file is its opener's to close."""


class ShardWriter:
    allocate = staticmethod(pa.allocate_buffer)

    def __init__(self, file: BinaryIO, schema: Type) -> None:
        self._schema, self._arrow_schema = schema, to_arrow_schema(schema)
        files = [_leaf_name(path) for path, leaf in schema.assets() if leaf.kind != "text"]
        leaves = [_leaf_name(path) for path, _ in schema.leaves()]
        values = [f"{name}.path" if name in files else name for name in leaves]
        self._sink = _HashingFile(file)
        self._stream = pa.PythonFile(self._sink, "w")
        if not schema.assets():  # each write waits for the GIL, so small pages go together
            self._stream = pa.BufferedOutputStream(self._stream, _BUFFER_BYTES)
        # Media is compressed already, never repeats, and has no useful minimum or maximum.
        self._writer = pq.ParquetWriter(
            self._stream,
            self._arrow_schema,
            compression=dict.fromkeys(values, "snappy") | {f"{n}.bytes": "none" for n in files},
            use_dictionary=values,
            write_statistics=values,
            write_page_index=True,
            use_content_defined_chunking=False if files else _CHUNKING,
            write_batch_size=8 if files else None,  # a page can only end between two batches
        )
        self._batches: list[Any] = []
        # Compressing text is slow enough to overlap with the next group. Media is too large to.
        self._behind = None if schema.assets() else ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def add(self, columns: Columns) -> None:
        arrays = [to_array(columns[name], type_) for name, type_ in self._schema.fields.items()]
        self._batches.append(pa.RecordBatch.from_arrays(arrays, schema=self._arrow_schema))

    def end_group(self) -> None:
        batches, self._batches = self._batches, []
        if self._writing:
            self._writing.result()
        if batches and self._behind:
            self._writing = self._behind.submit(self._write, batches)
        elif batches:
            self._write(batches)

    def _write(self, batches: list[Any]) -> None:
        # As one batch, because where batches end would show in the pages.
        batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        self._writer.write_batch(batch, row_group_size=len(batch))
        self._sink.raise_if_failed()

    def close(self) -> Blob:
        with self._stream, self._writer, self._behind or nullcontext():
            if self._writing:
                self._writing.result()
        self._sink.raise_if_failed()
        return Blob(self._sink.file.tell(), self._sink.sha256.hexdigest())


def _leaf_name(path: FieldPath) -> str:
    return ".".join("list.element" if step is EACH else step for step in path)
