"""A manifest whose rows name files in the folders of several splits."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from ...errors import ConfigError
from ...model.findings import Fault, notice
from ...model.phrases import nearest
from ...model.values import names_in
from ...readers.manifest import read_manifest
from ...readers.reading import Reading
from ..discovery import implied_assets, is_metadata, media_without_metadata
from ..split_folders import SplitFolders
from .layout import Layout, Record


class SplitByFolder(Layout):
    """Each row goes to the split whose folder holds its file. The rows are the manifest's own."""

    expects = "a metadata.csv or a metadata.jsonl"

    def find_manifests(self) -> list[str]:
        return list(filter(is_metadata, self.listing))

    def records(self) -> Iterator[Record]:
        subset, column = self.subset, self.subset.split_folder or "file_name"
        folders = SplitFolders(self.listing, self.base, subset)
        has_column = False
        for _, path in self.manifests:
            reading = Reading(path, self.findings.append, subset.csv, subset.json, [column])
            base = posixpath.dirname(path) if subset.base is None else self.base
            for chunk in read_manifest(self.finder, self.finder.file(path), reading):
                has_column = has_column or column in (names := names_in(chunk.values))
                if subset.split_folder and not has_column:
                    raise ConfigError(
                        f"`split`: {path} has no {column!r}. {nearest(column, names)}"
                    )
                if is_metadata(path):
                    self.assets += implied_assets(chunk.values, self.assets)
                for values, line in zip(chunk.values, chunk.lines, strict=True):
                    split = folders.split(self._path(values.get(column), base))
                    yield Record(split, values, path, line, base=base, textual=chunk.textual)
        if not subset.manifests:
            self.findings += media_without_metadata(self.listing)
        if has_column and not subset.split_folder:
            text = "a row's split is the folder of its file. To have one split, set `split: train`."
            self.findings.append(notice(text, self.manifests[0][1]))

    def _path(self, value: object, base: str) -> str:
        """The next stage reports a value that is no path."""
        try:
            return self.finder.normalise(value, base) if isinstance(value, str) else ""
        except Fault:
            return ""
