"""Sending shards ahead of the commit, and remembering which have gone."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from ..model.shards import Blob
from ..model.values import pack
from ..targets.target import Expired, Moved, Target
from ..work import checkpoints
from ..work.durable import sha256_of

# The Hub collects uploads that no commit names after about a day.
HOLD_AFTER_SECONDS = 4 * 3600


class _Entry(msgspec.Struct, array_like=True):
    blob: Blob
    sent_at: float | None  # None once it is known to be lost
    held: bool = False


class Uploads:
    """The shards that have been sent. It is only a hint: a commit finds out whether it is true.

    `present` are shards that the target holds already, although no split loads them.
    """

    def __init__(self, target: Target, folder: Path, present: Iterable[Blob] = ()) -> None:
        self._target, self.send = target, target.send
        self._journal = checkpoints.Journal(folder / "sent", target.key)
        self._present = set(present)
        self._last_release = checkpoints.Journal(folder / "released", "")
        lists = [each for _, each in self._last_release.read() if each]
        self._released = msgspec.msgpack.decode(lists[0], type=set[str]) if lists else set()
        entries = (msgspec.msgpack.decode(each, type=_Entry) for _, each in self._journal.read())
        self._entries = {entry.blob: entry for entry in entries}
        self._full_marker, self._has_doubted_all = folder / "storage-full", False

    def has(self, blob: Blob) -> bool:
        entry = self._entries.get(blob)
        return blob in self._present or bool(entry and entry.sent_at)

    def _write(self, entries: list[_Entry]) -> None:
        self._entries |= {entry.blob: entry for entry in entries}
        self._journal.append(*map(pack, entries))

    def record(self, blob: Blob) -> None:
        now = time.time()
        self._write([_Entry(blob, now)])
        loose = [entry for entry in self._entries.values() if entry.sent_at and not entry.held]
        if now - min(entry.sent_at or now for entry in loose) >= HOLD_AFTER_SECONDS:
            self._hold([entry.blob for entry in loose])

    def _hold(self, blobs: list[Blob]) -> None:
        """Keep these from expiring. If some are gone already, the release will send them again."""
        try:
            self._target.hold(blobs)
        except (Expired, Moved):
            lost = self._target.missing(blobs)
            with suppress(Expired, Moved):
                self._target.hold([blob for blob in blobs if blob not in lost])
        self._write([_Entry(blob, time.time(), held=True) for blob in blobs])

    def forget_lost(self) -> bool:
        """After a refused commit: forget what the target has lost. False if it lost nothing."""
        sent = self._sent()
        lost = self._target.missing(sent | self._present)
        if not lost and not self._has_doubted_all:  # the target may miss a loss, so send all, once
            lost, self._has_doubted_all = sent, True
        self._present -= lost
        self._write([_Entry(blob, None) for blob in lost])
        return bool(lost)

    def _sent(self) -> set[Blob]:
        return {entry.blob for entry in self._entries.values() if entry.sent_at}

    def abandon(self, keep: dict[Blob, Path]) -> None:
        """The release was refused. Those of `keep` that come back need not be built again."""
        self._target.abandon(keep)
        if returned := [_Entry(blob, None) for blob, file in keep.items() if file.exists()]:
            self._write(returned)

    def note_full_storage(self) -> None:
        self._full_marker.parent.mkdir(parents=True, exist_ok=True)
        self._full_marker.touch()

    def retry_if_storage_was_full(self, waiting: Iterable[Path], likely_name: str) -> None:
        """Send the shards that are built already, so that no more are built only to be refused."""
        if not self._full_marker.exists():
            return
        for file in waiting:
            if not self.has(blob := Blob(file.stat().st_size, sha256_of(file))):
                self._target.send(file, blob, likely_name)
                self.record(blob)

    def finish(self, content_ids: list[str]) -> None:
        """The release has landed, so the target speaks for these shards from now on."""
        self._entries.clear()
        self._journal.clear()
        self._full_marker.unlink(missing_ok=True)
        if not self._released.issuperset(content_ids):
            self._last_release.clear()
            self._last_release.append(pack(content_ids))

    def has_released(self, content_id: str) -> bool:
        """Whether the last release had this shard. It is for `status`, which works offline."""
        return content_id in self._released
