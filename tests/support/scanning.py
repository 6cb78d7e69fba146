"""Running the scan alone, on files that a test writes."""

import tempfile
from pathlib import Path

from shardship.config.load import config_from
from shardship.execution.progress import unheard
from shardship.hooks.code import HookCode
from shardship.model.findings import describe
from shardship.scan.stage import ScannedBatches, scan
from shardship.storage.finder import Finder


class Scan:
    def __init__(self, root, *, data=None, limit=None, exact=False, work=None, **settings):
        [subset] = config_from(settings, {}).subsets.values()
        finder, work = Finder(str(root)), work or Path(tempfile.mkdtemp(dir=root, prefix="."))
        self.scanned = scan(
            subset, finder, HookCode(root), work, limit, unheard, exact=exact, data=data
        )
        self.batches = ScannedBatches(self.scanned, work, finder, data)

    @property
    def rows(self):
        return [row for batch in self.batches for row in batch.rows()]

    @property
    def lines(self):
        return [line for batch in self.batches for line in batch.places.lines.tolist()]

    @property
    def findings(self):
        return [(each.line, describe(each)) for each in self.scanned.findings]


def use_small_blocks(monkeypatch, size):
    """So that a small file has a first block, which is read carefully, and many after it."""
    monkeypatch.setattr("shardship.readers.text.CHUNK_CHARACTERS", size)
    monkeypatch.setattr("shardship.readers.json_lines.BLOCK_BYTES", size)
    monkeypatch.setattr("shardship.readers.delimited.BLOCK_BYTES", size)
    monkeypatch.setattr("shardship.readers.records.HEAD", 3)
