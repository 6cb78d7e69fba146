"""Batches of a Parquet or Arrow file, read in any order."""

import gc
import random
import weakref

import pyarrow as pa
import pytest

from shardship.readers import cursors
from shardship.work.scanned import Group

STARTS = range(0, 100, 10)
BATCH_BYTES = 80


class Source:
    """One group of 100 numbers, which counts how often a batch of it is decoded."""

    def __init__(self):
        self.decoded = 0
        stops = {start: start + 10 for start in STARTS}
        self.cursors = cursors.Cursors([Group(100, 800)], stops, self._batches)

    def _batches(self, group):
        for start in STARTS:
            self.decoded += 1
            yield pa.record_batch({"n": pa.array(range(start, start + 10))})

    def read(self, starts):
        for start in starts:
            [batch] = self.cursors.read(start)
            assert batch["n"].to_pylist() == list(range(start, start + 10))


@pytest.fixture(autouse=True)
def room_for_twelve_batches(monkeypatch):
    monkeypatch.setattr(cursors, "_shelf", cursors._Shelf())
    monkeypatch.setattr(cursors, "_HELD_BYTES", 12 * BATCH_BYTES)


def test_a_source_that_fits_is_decoded_once_in_any_order():
    source = Source()
    source.read(random.Random(0).choices(STARTS, k=50))
    assert source.decoded == len(STARTS)


def test_the_bound_is_for_all_sources_together():
    first, second = Source(), Source()
    for source in (first, second, second, first):
        source.read(STARTS)
    assert (first.decoded, second.decoded) == (20, 10)


def test_a_batch_that_is_over_the_bound_is_still_read(monkeypatch):
    monkeypatch.setattr(cursors, "_HELD_BYTES", BATCH_BYTES - 1)
    source = Source()
    source.read([10, 0])
    assert source.decoded == 3


def test_batches_are_freed_with_their_source():
    source = Source()
    batch = weakref.ref(source.cursors.read(90)[0])
    gc.collect()
    assert batch()
    del source
    gc.collect()
    assert not batch()
