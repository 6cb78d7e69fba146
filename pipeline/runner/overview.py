"""What a target holds, for the commands that need no source data."""

from __future__ import annotations

from ..dataset.published import Published
from ..report.model import Report


def shard_paths(published: Published, subsets: list[str]) -> list[str]:
    splits = [paths for name in subsets for paths in published.splits(name).values()]
    return [path for paths in splits for path in paths]


def total_size(published: Published, paths: list[str]) -> int:
    return sum(published.files[path].size for path in paths if path in published.files)


def describe(published: Published, subsets: list[str]) -> Report:
    report = Report(target=published.target.name)
    report.commit = published.snapshot.commit
    report.shards.total = len(shard_paths(published, subsets))
    splits = [split for name in subsets for split in published.indexed_splits(name).values()]
    report.rows.total = sum(shard.rows for split in splits for shard in split.shards)
    return report
