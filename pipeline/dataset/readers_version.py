"""The oldest `datasets` that can read a repo. One unknown feature in a card breaks every subset."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

OLDEST_TRIED = (2, 21)
_ARRIVALS = {
    "video": (3, 1),
    "pdf": (3, 5),
    "nifti": (4, 4),
    "json": (4, 7),
    "mesh": (5, 0),
    "bio_sequence": (5, 1),
    "bio_structure": (5, 1),
}


class Need(NamedTuple):
    version: tuple[int, int] = OLDEST_TRIED
    feature: str = ""

    def __str__(self) -> str:
        return "{}.{}".format(*self.version)


def needed_by(infos: dict[str, dict[str, Any]]) -> Need:
    """The oldest `datasets` that can read a card with these `dataset_info` entries."""
    features = {name for info in infos.values() for name in _feature_names(info.get("features"))}
    return max(
        (Need(_ARRIVALS[name], name) for name in features & _ARRIVALS.keys()), default=Need()
    )


def _feature_names(entry: Any) -> Iterator[str]:
    if isinstance(entry, str):
        yield entry
    for each in entry if isinstance(entry, list) else ():
        yield from _feature_names(each)
    for key, inner in entry.items() if isinstance(entry, dict) else ():
        if key in ("dtype", "struct", "list", "large_list", "sequence"):
            yield from _feature_names(inner)
        else:
            yield key
