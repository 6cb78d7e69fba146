"""Revert: every shard is one that an earlier release had, under the name that it had there."""

from __future__ import annotations

from functools import partial
from itertools import takewhile

from ..dataset.published import Published
from ..errors import TargetError
from ..push.desired import Desired
from ..targets.target import Addition


def as_it_was(published: Published, earlier: Published, name: str) -> Desired:
    then = earlier.shard_paths(name)
    added_since = {split: list[str]() for split in published.splits(name) if split not in then}
    desired = Desired(added_since | then, earlier.infos.get(name), origin=earlier)
    paths = [path for each in then.values() for path in each]
    if index := earlier.index(name):
        desired.index_path, desired.index = earlier.index_paths[name], index
        paths.append(desired.index_path)
        paths += (path for split in index.splits.values() for path in split.files())
    for path in dict.fromkeys(paths):
        if not (file := earlier.files.get(path)):
            raise TargetError(f"That release is not whole: it lacks {path}. Choose another.")
        if file.sha256:  # the target still stores it, so nothing need be sent
            desired.files[path] = Addition(earlier.blob(path))
        elif published.files.get(path) == file:
            desired.kept.add(path)
        else:
            desired.files[path] = Addition(earlier.blob(path), partial(earlier.read, path))
    return desired


def pruned_by_next_release(earlier: Published, now: Published, names: list[str]) -> list[str]:
    """The other subsets that the release after `earlier` removed, and that are still gone."""
    gone = [name for name in earlier.index_paths if name not in (*names, *now.index_paths)]
    history = now.target.history(now.snapshot.commit) if gone else ()
    since = list(takewhile(lambda commit: commit.id != earlier.snapshot.commit, history))
    for commit in reversed(since):
        then = Published(now.target, commit.id)
        if any(then.index_paths.get(n) != earlier.index_paths.get(n) for n in [*names, *gone]):
            return [
                n for n in gone if n not in then.index_paths and then.splits(n) == now.splits(n)
            ]
    return []
