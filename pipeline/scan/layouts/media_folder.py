"""A folder of media with no manifest, as `imagefolder` and `audiofolder` read it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ...errors import DataError
from ...model.assets import Asset, File
from ...model.media import media_kind, suffix_of
from ...model.schema import MEDIA_KINDS, Type
from ...model.values import Values
from ..discovery import asset_type
from ..split_folders import SplitFolders
from .layout import Layout, Record


class MediaFolder(Layout):
    """A row for each media file, with its split and label from the folders that hold it."""

    def find_manifests(self) -> list[str]:
        return []

    def files(self) -> list[File]:
        return []  # the rows come from names alone

    def _kind(self) -> str:
        kinds = Counter(filter(None, map(media_kind, self.listing)))
        if not kinds:
            raise DataError(
                f"{self.folder} has no metadata file, and no image, audio, video or PDF file. "
                "Name the rows' files with `manifest:`, their `format:`, or the right folder."
            )
        stated = [a.type.kind for a in self.subset.assets if a.field == ("file_name",)]
        return stated[0] if set(stated) & set(MEDIA_KINDS) else kinds.most_common(1)[0][0]

    def records(self) -> Iterator[Record]:
        kind = self._kind()
        paths = [path for path in self.listing if media_kind(path) == kind]
        self.assets = [Asset(("file_name",), asset_type(paths), kind)]
        used = {".yaml", ".py", *(suffix_of(a.template or "") for a in self.subset.assets)} - {""}
        others = [p for p in self.listing if media_kind(p) != kind and suffix_of(p) not in used]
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
            yield Record(folders.split(path), values, path, base=self.base)
