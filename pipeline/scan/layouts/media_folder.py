"""A folder of media with no manifest, as `imagefolder` and `audiofolder` read it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from ...errors import DataError
from ...model.assets import Asset, File
from ...model.schema import MEDIA_KINDS, Type
from ...model.values import Values
from ...storage.media import media_kind, suffix_of
from ..discovery import SplitFolders, asset_type, grouped, is_paperwork, media_type, sampled_videos
from .layout import Layout, Record


class MediaFolder(Layout):
    """A row for each media file, with its split and label from the folders that hold it."""

    def find_manifests(self) -> list[str]:
        return []

    def input_files(self) -> list[File]:
        return sampled_videos(self.finder, self.listing)  # the rest count by their names alone

    @cached_property
    def _kinds(self) -> dict[str, str]:
        """The kind of media that the files of each ending hold."""
        by_ending = grouped(filter(media_kind, self.listing), suffix_of)
        return {ending: media_type(self.finder, each).kind for ending, each in by_ending.items()}

    @cached_property
    def _kind(self) -> str:
        kinds = Counter(filter(None, (self._kinds.get(suffix_of(p)) for p in self.listing)))
        if not kinds:
            raise DataError(
                f"{self.folder} has no metadata file, and no media that `datasets` can decode. "
                "Name the rows' files with `manifest:`, their `format:`, or the right folder."
            )
        stated = [a.type.kind for a in self.subset.assets if a.field == ("file_name",)]
        return stated[0] if set(stated) & set(MEDIA_KINDS) else kinds.most_common(1)[0][0]

    @cached_property
    def media(self) -> list[str]:
        """The files that get a row."""
        kind = self._kind
        return [path for path in self.listing if self._kinds.get(suffix_of(path)) == kind]

    def records(self) -> Iterator[Record]:
        kind, paths = self._kind, self.media
        self.asset_base = self.base
        self.assets = [Asset(("file_name",), Type(kind, decode=asset_type(paths).decode), kind)]
        used = {suffix_of(asset.template) for asset in self.subset.assets if asset.template}
        used |= set(map(suffix_of, paths))
        others = [p for p in self.listing if suffix_of(p) not in used and not is_paperwork(p)]
        self.left_out(others, f"not {kind}")
        folders = SplitFolders(paths, self.base, self.subset)
        self.findings += folders.notices()
        is_declared = any(path == ("label",) for path, _ in self.subset.columns)
        has_labels = len(set(map(folders.label, paths)) - {None}) > (0 if is_declared else 1)
        if has_labels:
            self.types[("label",)] = Type("class_label")
        for path in paths:
            values: Values = {"file_name": path.removeprefix(self.base).lstrip("/")}
            if has_labels:
                values["label"] = folders.label(path)
            yield Record(folders.split(path), values, path)
