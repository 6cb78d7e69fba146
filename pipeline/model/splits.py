"""Telling a row's split from a file's or a folder's name."""

import re

Shares = tuple[tuple[str, float], ...]
"""Each split with its fraction of the rows. The fractions add up to 1."""

_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
SPLIT_WORDS = {word: split for split, words in _WORDS.items() for word in words}
"""The split that each word stands for."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")


def words_in(name: str) -> list[str]:
    """In lower case. `JPEGImages_2007` has three."""
    return [word.lower() for word in _WORD.findall(name)]


def split_named(folder: str) -> str | None:
    """For `train`, `Val` or `train2017`, but not for a label such as `train_station`."""
    return SPLIT_WORDS.get(folder.lower().rstrip("0123456789_-"))


def split_mentioned(path: str) -> str | None:
    """The last part of a path that is a split's name decides, or else the last that holds one."""
    parts = path.split("/")[::-1]
    named = (split_named(part.partition(".")[0]) for part in parts)
    mentioned = (SPLIT_WORDS.get(word) for part in parts for word in words_in(part))
    return next(filter(None, named), None) or next(filter(None, mentioned), None)
