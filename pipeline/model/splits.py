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
    """The words of a name, in lower case. `JPEGImages_2007` has three."""
    return [word.lower() for word in _WORD.findall(name)]


def split_named(folder: str) -> str | None:
    """The split that `train`, `Val` or `train2017` names. A label like `train_station` has none."""
    return SPLIT_WORDS.get(folder.lower().rstrip("0123456789_-"))


def split_mentioned(path: str) -> str | None:
    """The split that a part of the path is named after, or else mentions. The last one decides."""
    parts = path.split("/")[::-1]
    named = (split_named(part.partition(".")[0]) for part in parts)
    mentioned = (SPLIT_WORDS.get(word) for part in parts for word in words_in(part))
    return next(filter(None, named), None) or next(filter(None, mentioned), None)
