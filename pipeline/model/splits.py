"""Telling a row's split: from a file's or a folder's name, or by a hash."""

import re

import xxhash

Shares = tuple[tuple[str, float], ...]
"""Each split with its fraction of the rows. The fractions add up to 1."""

_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SPLITS = {word: split for split, words in _WORDS.items() for word in words}


def split_named(folder: str) -> str | None:
    """For `train`, `Val` or `train2017`, but not for a label such as `train_station`."""
    return _SPLITS.get(folder.lower().rstrip("0123456789_-"))


def split_by_share(shares: Shares, text: str) -> str:
    """The split of the rows with this key. It depends on no other row, so it never changes."""
    point = xxhash.xxh3_64_intdigest(text.encode()) / 2**64
    for split, share in shares:
        point -= share
        if point < 0:
            return split
    return shares[-1][0]  # rounding can leave a sliver at the end


def split_mentioned(path: str) -> str | None:
    words = re.split(r"[-._ 0-9/]", path)
    return next((_SPLITS[word] for word in words if word in _SPLITS), None)
