"""Getting the origin's files to the target: on the server, or else through this machine."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ..changes.plan import SubsetPlan
from ..dataset.published import Published, copy_file
from ..errors import DataError
from ..model.links import Link
from ..model.shards import Blob
from ..push.release import Release
from ..push.uploads import Uploads
from ..targets.target import Snapshot, Stream, Target
from .run import Run


def copied_shards(release: Release, plans: list[SubsetPlan]) -> dict[Blob, str]:
    """The paths in the origin of the shards that the release adds, and the target lacks."""
    wanted = {each.blob for each in release.additions.values() if not each.content}
    found = {}
    for plan in plans:
        for shard in plan.copied:
            if (blob := shard.indexed(plan.identity).blob) in wanted:
                found[blob] = shard.path
    if not found:
        return {}
    olds = (old for plan in plans for old in release.published.all_shards(plan.name))
    held = {old.entry.blob for old in olds if old.entry}
    return {blob: path for blob, path in found.items() if blob not in held}


def copy_on_server(run: Run, target: Target, shards: dict[Blob, str], uploads: Uploads) -> None:
    unsent = {blob: path for blob, path in shards.items() if not uploads.has(blob)}
    if unsent and (origin := run.request.origin):
        files = {path: origin.files[path] for path in unsent.values()}
        copied = target.copy_from(origin.target, files)
        for blob in (blob for blob, path in unsent.items() if path in copied):
            uploads.record(blob)
        run.report.shards.copied = len(copied)


def send_shards(run: Run, target: Target, shards: dict[Blob, str], uploads: Uploads) -> None:
    """Send those that the target still lacks. As many wait on disk as `--max-disk` allows."""
    request, unsent = run.request, [blob for blob in shards if not uploads.has(blob)]
    if not unsent or not (origin := request.origin):
        return
    streams = (_stream(origin, shards[blob], blob, request.work.path) for blob in unsent)
    room = request.max_disk // max(blob.size for blob in unsent)
    pool = run.local_pool(at_most=max(room, 1))
    with run.progress.stage("push", "bytes", sum(blob.size for blob in unsent)) as advance:
        sending = pool.in_order(target.send_streams, ([stream] for stream in streams))
        for blob, _ in zip(unsent, sending, strict=True):
            uploads.record(blob)
            advance(blob.size)
            run.report.shards.uploaded += 1


def linked_streams(origin: Published, target: Target, blobs: Collection[Blob]) -> Iterator[Stream]:
    """Has the server copy these linked files, and gives a stream of each that it did not."""
    linked = origin.snapshot.linked.get()
    links = ((Link.parse(path), path) for path in linked)
    paths = {link.blob: path for link, path in links if link and link.blob in blobs}
    copied = target.copy_from(origin.target, {path: linked[path] for path in paths.values()})
    return (_stream(origin, path, blob, None) for blob, path in paths.items() if path not in copied)


def _stream(origin: Published, path: str, blob: Blob, folder: Path | None) -> Stream:
    file = origin.files.get(path) or origin.snapshot.linked.get()[path]
    # Only as much of the snapshot as this file needs, since the stream may travel to a worker.
    snapshot = Snapshot(origin.snapshot.revision, {path: file._replace(sha256=None)})
    return Stream(blob, partial(_fetched, origin.target, snapshot, blob, folder))


@contextmanager
def _fetched(
    source: Target, snapshot: Snapshot, blob: Blob, folder: Path | None
) -> Iterator[BinaryIO]:
    [path] = snapshot.files
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        with (copy := Path(scratch, "copy")).open("wb") as file:
            found = copy_file(partial(source.read, snapshot, path), blob.size, file)
        if found != blob:
            raise DataError(
                f"{path} in {source.name} is not what that dataset lists. Check it with "
                "`shardship verify --deep`."
            )
        with open(str(copy), "rb") as file:
            yield file
