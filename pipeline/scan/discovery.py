"""Finding the rows of a folder that is laid out as `imagefolder` and `audiofolder` expect."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from ..config.model import Subset
from ..errors import DataError
from ..model.assets import Asset
from ..model.fields import EACH
from ..model.findings import Finding, notice
from ..model.media import media_kind, suffix_of
from ..model.phrases import count
from ..model.rows import Rows
from ..model.schema import MEDIA_KINDS, Type
from ..model.splits import split_named
from ..model.values import Values, column_of, names_in
from ..readers.manifest import manifest_suffix
from ..readers.reading import CHUNK_ROWS


def is_metadata(path: str) -> bool:
    name = posixpath.basename(path)
    return name.lower().startswith("metadata.") and manifest_suffix(name) not in (None, ".txt")


def _split_and_rest(path: str, base: str) -> tuple[str | None, list[str]]:
    """The split that one of a file's folders names, and its other folders."""
    folders = path.removeprefix(base).lstrip("/").split("/")[:-1]
    for at, folder in enumerate(folders):
        if split := split_named(folder):
            return split, folders[at + 1 :] or folders[:at][-1:] * (at > 0 and folders[0] != "data")
    return None, folders


def metadata_by_split(paths: Iterable[str], base: str, default: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path in filter(is_metadata, paths):
        found.setdefault(_split_and_rest(path, base)[0] or default, []).append(path)
    return found


def asset_type(paths: Iterable[str]) -> Type:
    """The type that suits all of these files."""
    suffixes = {suffix_of(path) for path in paths}
    kinds = {media_kind(f"_{suffix}") for suffix in suffixes}
    kind = kinds.pop() if len(kinds) == 1 else None
    return Type(kind or "binary", decode=not kind or ".svg" not in suffixes)


def implied_assets(rows: list[Values], known: list[Asset]) -> list[Asset]:
    """The assets in `file_name`, `mask_file_name`, `file_names` and the like, that are new here."""
    assets, names = [], names_in(rows)
    for name in names:
        match = re.fullmatch(r"(?:(.+)_)?file_name(s?)", name)
        if not match or any(asset.field[0] == name for asset in known):
            continue
        values = list(filter(None, column_of(rows, name)))
        if match[2]:  # lists, or CSV cells that hold them
            values = re.findall(r"\w\.\w+(?=[\"'])", repr(values))
        if values:
            type_ = asset_type(value for value in values if isinstance(value, str))
            rename = (match[1] or type_.kind.replace("binary", "file")) + match[2]
            field = (name, EACH) if match[2] else (name,)
            assets.append(Asset(field, type_, None if rename in names else rename))
    return assets


def media_without_metadata(paths: list[str]) -> list[Finding]:
    covered = tuple(posixpath.join(posixpath.dirname(p), "") for p in paths if is_metadata(p))
    left = [path for path in paths if media_kind(path) and not path.startswith(covered)]
    text = f"under no metadata file, so no row: {count(len(left), 'file')} such as "
    return [notice(text + path) for path in left[:1]]


class MediaFolder:
    """A row for each media file, with its split and label from the folders that hold it."""

    def __init__(self, paths: list[str], subset: Subset, base: str, root: str) -> None:
        self._subset, self._base = subset, base
        kinds = Counter(filter(None, map(media_kind, paths)))
        if not kinds:
            raise DataError(
                f"{posixpath.join(root, base)} has no metadata file, and no image, audio, video "
                "or PDF file. Name the manifest with `manifest:`, or the right folder with --root."
            )
        stated = [a.type.kind for a in subset.assets if a.field == ("file_name",)]
        kind = stated[0] if set(stated) & set(MEDIA_KINDS) else kinds.most_common(1)[0][0]
        self._paths = [path for path in paths if media_kind(path) == kind]
        self._others = [path for path in paths if media_kind(path) != kind]
        self.asset = Asset(("file_name",), asset_type(self._paths), kind)
        labels = {self._label(path) for path in self._paths}
        self.has_labels = len(labels - {None}) > 1

    def _label(self, path: str) -> str | None:
        folders = _split_and_rest(path, self._base)[1]
        return folders[-1] if folders else None

    def _split(self, path: str) -> str:
        return _split_and_rest(path, self._base)[0] or self._subset.split

    def notices(self) -> list[Finding]:
        used = {".yaml", ".py", *(suffix_of(a.template or "") for a in self._subset.assets)}
        others = [path for path in self._others if suffix_of(path) not in used - {""}]
        if not others:
            return []
        kind = self.asset.type.kind
        return [notice(f"not {kind}, so no row: {count(len(others), 'file')} such as {others[0]}")]

    def rows(self) -> Iterator[Rows]:
        for split, group in groupby(self._paths, self._split):
            paths = list(group)
            for at in range(0, len(paths), CHUNK_ROWS):
                run = paths[at : at + CHUNK_ROWS]
                values: list[Values] = [
                    {"file_name": path.removeprefix(self._base).lstrip("/")}
                    | ({"label": self._label(path)} if self.has_labels else {})
                    for path in run
                ]
                yield Rows(split, self._base, False, values, run, [0] * len(run))
