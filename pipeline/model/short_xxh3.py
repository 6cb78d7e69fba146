"""XXH3 for a whole column of short texts at once, such as ids, keys and labels.

The xxhash package takes one value at a time, and for these the call costs far more than the hash.
This follows the XXH3 specification for seed 0, and a test compares it with that package.
"""

from __future__ import annotations

import numpy as np

from .arrays import Numbers

SHORTEST, LONGEST = 4, 16

# XXH3's default secret as 64-bit words, less the first, which these lengths do not use.
_SECRET = (
    *(0x1CAD21F72C81017C, 0xDB979083E96DD4DE, 0x1F67B3B7A4A44072),
    *(0x78E5C0CC4EE679CB, 0x2172FFCC7DD05A82, 0x8E2443F7744608B8),
)
_FLIPS = [np.uint64(a ^ b) for a, b in zip(_SECRET[::2], _SECRET[1::2], strict=True)]
_PRIME_MX1, _PRIME_MX2 = np.uint64(0x165667919E3779F9), np.uint64(0x9FB21C651E98DF25)
_LOW_HALF = np.uint64(0xFFFFFFFF)


def short_xxh3(starts: Numbers, lengths: Numbers, data: memoryview) -> Numbers:
    """The hash of each span of `data`. Every length must be from `SHORTEST` to `LONGEST`."""
    hashes = np.empty(len(starts), np.uint64)
    for rows, width, hash_ends in ((lengths <= 8, 4, _up_to_8), (lengths > 8, 8, _up_to_16)):
        if rows.any():
            # A word starts at every byte, so that one lookup reads from each text.
            words: Numbers = np.ndarray(len(data) - width + 1, f"<u{width}", data, strides=(1,))
            at, sizes = starts[rows].astype(np.intp), lengths[rows]
            parts = words[at], words[at + sizes - width], sizes
            hashes[rows] = hash_ends(*(each.astype(np.uint64) for each in parts))
    return hashes


def _up_to_8(first: Numbers, last: Numbers, lengths: Numbers) -> Numbers:
    words: Numbers = (last + (first << 32)) ^ _FLIPS[0]
    words ^= (words << 49 | words >> 15) ^ (words << 24 | words >> 40)
    words *= _PRIME_MX2
    words ^= (words >> 35) + lengths
    words *= _PRIME_MX2
    words ^= words >> 28
    return words


def _up_to_16(first: Numbers, last: Numbers, lengths: Numbers) -> Numbers:
    low, high = first ^ _FLIPS[1], last ^ _FLIPS[2]
    words: Numbers = lengths + low.byteswap() + high + (low * high ^ _upper_product(low, high))
    words ^= words >> 37
    words *= _PRIME_MX1
    words ^= words >> 32
    return words


def _upper_product(a: Numbers, b: Numbers) -> Numbers:
    """The upper 64 bits of each 128-bit product, by long multiplication of the halves."""
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> 32, b & _LOW_HALF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    upper: Numbers = a_high * b_high + (middle >> 32)
    upper += (a_low * b_high + (middle & _LOW_HALF)) >> 32
    return upper
