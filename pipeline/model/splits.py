"""The words that `datasets` takes to name a split, in a file's or a folder's name."""

import re

_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SPLITS = {word: split for split, words in _WORDS.items() for word in words}


def split_named(folder: str) -> str | None:
    """For `train`, `Val` or `train2017`, but not for a label such as `train_station`."""
    return _SPLITS.get(folder.lower().rstrip("0123456789_-"))


def split_mentioned(path: str) -> str | None:
    words = re.split(r"[-._ 0-9/]", path)
    return next((_SPLITS[word] for word in words if word in _SPLITS), None)
