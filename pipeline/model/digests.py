"""A 64-bit digest and a size for each cell of a column, and sets of such digests as arrays.

docs/formats.md specifies the digests. They follow the value and not its storage: 1 and 1.0 are
alike, a label counts by its name, and a field that is null counts as one that is absent.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from .arrays import (
    Column,
    Numbers,
    file_parts,
    list_parts,
    numbers,
    running_total,
    storage,
    struct_array,
    text_parts,
)
from .fields import EACH
from .link_cells import links_in, own_paths, with_cells
from .links import Link
from .schema import ASSET_KINDS, DIGESTED_FILE, FILE, Type

_NULL, _STRUCT, _LIST, _BOOLEAN, _INTEGER, _TIME = (
    np.uint64(xxh3_64_intdigest(name.encode(), 1))
    for name in ("null", "struct", "list", "boolean", "integer", "time")
)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_TIME_FAMILIES = ("date32", "time", "timestamp", "zoned timestamp", "duration")
_LONG_TEXT = 2048
_TEXTS_AT_ONCE = 2048  # so few that their copies stay in the processor's cache

NO_HASHES = np.zeros(0, np.uint64)


def mix(words: Numbers) -> Numbers:
    """SplitMix64's finaliser, which spreads each bit of a word over all of it."""
    mixed: Numbers = words >> np.uint64(30)
    mixed ^= words
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def cell_digests(name: str, column: Column) -> Numbers:
    """A digest of each value together with the column's name. It is 0 for null."""
    digests = mix(_words(column) ^ np.uint64(xxh3_64_intdigest(name.encode())))
    return _where_present(column, digests, np.uint64(0))


def value_digests(column: Column) -> Numbers:
    """A digest of each value, whatever its column is called."""
    return _where_present(column, _words(column), _NULL)


def _where_present(column: Column, words: Numbers, otherwise: np.uint64) -> Numbers:
    if not column.array.null_count:
        return words
    return np.where(numbers(column.array.is_valid()), words, otherwise)


def _words(column: Column) -> Numbers:
    array, type_ = column
    family = type_.family
    if (type_.kind in ASSET_KINDS or type_ == FILE) and (links := links_in(column)):
        return _words(_as_if_embedded(column, links))
    if type_.kind in ASSET_KINDS:
        return _words(Column(array, FILE))
    if family == "struct":
        fields = (cell_digests(str(name), child) for name, child in column.children().items())
        return sum(fields, np.full(len(array), _STRUCT))
    if type_.item:
        offsets, items = list_parts(array)
        words = np.ascontiguousarray(value_digests(Column(items, type_.item)), "<u8")
        return _hash_spans(offsets * 8, words.view(np.uint8).data) ^ _LIST
    if family == "float":
        return numbers(array.cast(pa.float64())).view(np.uint64)
    if family == "integer":
        return _integer_words(numbers(array))
    if family == "class_label" and type_.names:
        return _label_words(numbers(array), type_.names)
    if family == "bool":
        return numbers(array, False).astype(np.uint64) ^ _BOOLEAN
    if family in _TIME_FAMILIES:
        ticks = numbers(array.view(pa.int32() if array.type.bit_width == 32 else pa.int64()))
        each = 86_400 * 10**9 if family == "date32" else _NANOSECONDS[array.type.unit]
        return (ticks.astype(np.uint64) * np.uint64(each)) ^ _TIME
    if family == "decimal":
        digits = pc.replace_substring_regex(_decimal_texts(array), r"(\.\d*[1-9])0+$|\.0+$", r"\1")
        return hash_texts(digits)
    if family == "digest":
        return numbers(array)
    if family in ("null", "unsupported"):
        return np.zeros(len(array), np.uint64)
    return hash_texts(array)


def _as_if_embedded(files: Column, links: dict[int, Link]) -> Column:
    """A linked file has the digest that it would have in the shard, which its link gives."""
    contents = file_parts(files.array)[0]
    digests = pa.array(hash_texts(contents), mask=numbers(contents.is_null()))
    digests = with_cells(digests, {at: link.digest for at, link in links.items()})
    fields = {"bytes": digests, "path": own_paths(files)}
    return Column(struct_array(fields, None, len(digests)), DIGESTED_FILE)


def _decimal_texts(array: pa.Array) -> pa.Array:
    texts = [None if value is None else f"{value:f}" for value in array.to_pylist()]
    return pa.array(texts, pa.string())


def _integer_words(integers: Numbers) -> Numbers:
    words = integers.astype(np.float64).view(np.uint64)
    if integers.itemsize < 8:
        return words
    is_wide = (integers > 2**53) | (integers < -(2**53))
    return np.where(is_wide, integers.view(np.uint64) ^ _INTEGER, words)


def _label_words(labels: Numbers, names: tuple[str, ...]) -> Numbers:
    """A number that names no class, such as -1 for "unknown", counts as that number."""
    used, positions = np.unique(labels, return_inverse=True)
    is_named = (used >= 0) & (used < len(names))
    words = _integer_words(used)
    words[is_named] = _hash_each(names[label].encode() for label in used[is_named])
    return words[positions]


def hash_texts(array: pa.Array) -> Numbers:
    """The XXH3 of each string or binary value."""
    if pa.types.is_fixed_size_binary(array.type):
        array = array.cast(pa.large_binary())
    offsets, data = text_parts(array)
    if offsets[-1] - offsets[0] > _LONG_TEXT * len(array):
        return _hash_spans(offsets, data)
    # For short texts, Arrow's copies take less time than Python's views.
    as_bytes = array.view(pa.large_binary() if offsets.itemsize == 8 else pa.binary())
    filled = as_bytes.fill_null(b"") if array.null_count else as_bytes
    runs = (filled[at : at + _TEXTS_AT_ONCE] for at in range(0, len(filled), _TEXTS_AT_ONCE))
    hashes = (_hash_each(run.to_numpy(zero_copy_only=False).tolist()) for run in runs)
    return np.concatenate([NO_HASHES, *hashes])


def _hash_spans(offsets: Numbers, data: memoryview) -> Numbers:
    return _hash_each(data[start:stop] for start, stop in pairwise(offsets.tolist()))


def _hash_each(values: Iterable[bytes | memoryview]) -> Numbers:
    """Takes each hash as bytes, which is quicker than making an integer of it."""
    return np.frombuffer(b"".join(map(xxh3_64_digest, values)), ">u8").astype(np.uint64)


def cell_sizes(column: Column) -> Numbers:
    """About how many bytes each cell takes in memory. A null takes none."""
    array, type_ = column
    if type_.kind in ASSET_KINDS:
        return cell_sizes(Column(array, FILE))
    if type_.kind == "struct":
        return row_sizes(column.children().values(), len(array))
    if type_.item:
        offsets, items = list_parts(array)
        if not items.null_count and (width := _width(type_.item)):
            sizes = np.diff(offsets) * width + 4
        else:
            totals = running_total(cell_sizes(column.children()[EACH]))
            sizes = np.diff(totals[offsets]) + 4
    elif (width := _width(type_)) or type_.kind in ("null", "unsupported"):
        sizes = np.full(len(array), width)
    else:
        sizes = numbers(pc.binary_length(array)).astype(np.int64) + 4
    return np.asarray(sizes * numbers(array.is_valid()) if array.null_count else sizes)


def row_sizes(columns: Iterable[Column], count: int) -> Numbers:
    return sum(map(cell_sizes, columns), np.zeros(count, np.int64))


def _width(type_: Type) -> int:
    try:
        return math.ceil(int(storage(type_).bit_width) / 8)
    except ValueError:  # values of this type differ in width
        return 0


def repeats(runs: list[Numbers]) -> Numbers:
    """The hash of each repeat in these runs, ascending. One that occurs thrice is listed twice."""
    hashes = np.concatenate([NO_HASHES, *runs])
    hashes.sort()
    repeated: Numbers = hashes[1:][hashes[1:] == hashes[:-1]]
    return repeated


def distinct(runs: list[Numbers]) -> Numbers:
    """Each hash once, ascending. This is many times faster than `np.unique`, which hashes again."""
    hashes = np.concatenate([NO_HASHES, *runs])
    hashes.sort()
    return np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])


def positions_in(ascending: Numbers, hashes: Numbers) -> tuple[Numbers, Numbers]:
    """Which of the hashes occur in `ascending`, which is not empty, and where."""
    order = np.argsort(hashes)  # a search in order stays in the processor's cache
    nearest = np.empty(len(hashes), np.int64)
    nearest[order] = np.searchsorted(ascending, hashes[order]).clip(max=len(ascending) - 1)
    found = np.flatnonzero(ascending[nearest] == hashes)
    return found, nearest[found]
