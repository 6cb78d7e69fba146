"""The record of a config's companions: its `files`, and the text that `card.body` gave.

It tells what a config put there from what people wrote at the target. A record is named by its
content and an old one is deleted last, so a release that is cut short forgets nothing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import msgspec

from ..model import naming
from ..model.shards import Blob
from .index import blob_of
from .published import Published


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    subsets: list[str]  # of the config, since several configs may publish to one target
    files: dict[str, Blob] = {}
    body: str = ""  # a digest of the text


def read_records(published: Published) -> dict[str, Record]:
    """The records by path. One that is damaged vouches for nothing."""
    records = {}
    for path in published.listing.starting_with(naming.COMPANIONS_PREFIX):
        try:
            records[path] = msgspec.json.decode(published.read(path), type=Record)
        except msgspec.DecodeError:
            records[path] = Record([])
    return records


def listed_files(published: Published, subsets: list[str]) -> list[str]:
    """The files that were published with `files`, by a config of these subsets."""
    records = [each for each in read_records(published).values() if {*each.subsets} & {*subsets}]
    return sorted({path for each in records for path in each.files if path in published.files})


def has_content(published: Published, path: str, content: bytes) -> bool:
    """Whether the file is just these bytes. It is found out without a download."""
    if not (file := published.files.get(path)) or file.size != len(content):
        return False
    if file.sha256:
        return file.matches(blob_of(content))
    # Git itself holds the file, and its version is git's hash of it.
    git_hash = hashlib.sha1 if len(file.version) == 40 else hashlib.sha256
    return git_hash(b"blob %d\0%b" % (len(content), content)).hexdigest() == file.version


def companion_changes(old: Published, new: Published) -> Iterator[tuple[str, str]]:
    """Each file that differs between two releases, as added, changed or removed."""
    before, after = (
        {path: blob for each in read_records(side).values() for path, blob in each.files.items()}
        for side in (old, new)
    )
    for path in sorted(before | after):
        if path not in before:
            yield path, "added"
        elif path not in after:
            yield path, "removed"
        elif before[path] != after[path]:
            yield path, "changed"
