"""Our XXH3 for columns of short texts gives what the xxhash package gives."""

import random

import numpy as np
import pyarrow as pa
import pytest
from xxhash import xxh3_64_intdigest

from shardship.model.digests import hash_texts
from shardship.model.short_xxh3 import LONGEST, SHORTEST, short_xxh3


@pytest.mark.parametrize("length", range(SHORTEST, LONGEST + 1))
def test_each_length_with_bytes_that_carry_and_bytes_that_do_not(length):
    rng = random.Random(length)
    texts = [bytes(length), b"\xff" * length, *(rng.randbytes(length) for _ in range(500))]
    starts, lengths = np.arange(len(texts)) * length, np.full(len(texts), length)
    hashes = short_xxh3(starts, lengths, memoryview(b"".join(texts)))
    assert hashes.tolist() == list(map(xxh3_64_intdigest, texts))


@pytest.mark.parametrize("type_", [pa.binary(), pa.large_binary()], ids=str)
@pytest.mark.parametrize("odd_one", [b"four", b"", b"abc", bytes(17), None], ids=str)
def test_a_sliced_column_of_mixed_lengths(type_, odd_one):
    rng = random.Random(0)
    texts = [*(rng.randbytes(rng.randint(SHORTEST, LONGEST)) for _ in range(3_000)), odd_one]
    expected = [xxh3_64_intdigest(text or b"") for text in texts[7:]]
    assert hash_texts(pa.array(texts, type_)[7:]).tolist() == expected
