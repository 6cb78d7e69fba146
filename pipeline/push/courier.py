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

# The Hub collects uploads that no commit names after about a day.
HOLD_AFTER_SECONDS = 4 * 3600


class _Entry(msgspec.Struct, array_like=True):
    blob: Blob
    sent_at: float | None  # None once it is known to be lost
    held: bool = False


class Courier:
    """What it remembers is only a hint: a commit finds out whether the target agrees."""

    def __init__(self, target: Target, folder: Path, present: Iterable[Blob] = ()) -> None:
        self._target, self.send = target, target.send
        self._journal = checkpoints.Journal(folder / "sent", target.key)
        self._present, self._released_path = set(present), folder / "released"
        self._released = checkpoints.load(self._released_path, "", set[str]) or set()
        entries = (msgspec.msgpack.decode(each, type=_Entry) for _, each in self._journal.read())
        self._entries = {entry.blob: entry for entry in entries}
        self._from_earlier_runs = {blob for blob in self._entries if self._entries[blob].sent_at}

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
        """Only a precaution: the release finds out what is gone, and sends it again."""
        try:
            self._target.hold(blobs)
        except (Expired, Moved):
            lost = self._target.missing(blobs)
            with suppress(Expired, Moved):
                self._target.hold([blob for blob in blobs if blob not in lost])
        self._write([_Entry(blob, time.time(), held=True) for blob in blobs])

    def forget_lost(self) -> bool:
        """After a refused commit: forget what the target has lost. False if it lost nothing."""
        sent = [entry.blob for entry in self._entries.values() if entry.sent_at]
        # If the target names none, doubt whatever it has had time to lose.
        lost = self._target.missing(sent) or self._from_earlier_runs
        self._from_earlier_runs = self._from_earlier_runs - lost
        self._write([_Entry(blob, None) for blob in lost])
        return bool(lost)

    def finish(self, content_ids: list[str]) -> None:
        """The release has landed, so the target speaks for these shards from now on."""
        self._entries.clear()
        self._journal.clear()
        if not self._released.issuperset(content_ids):
            with checkpoints.writing(self._released_path, "") as writer:
                writer.seal(content_ids)

    def has_released(self, content_id: str) -> bool:
        """Only for `status`, which does not ask the target."""
        return content_id in self._released
