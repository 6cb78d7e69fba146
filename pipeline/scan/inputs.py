"""What a subset's rows are read from: its manifests, or a folder in a layout."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from ..config.model import Subset
from ..errors import ConfigError
from ..model.assets import File
from ..model.findings import Fault, Finding
from ..model.media import media_kind
from ..storage.finder import Finder
from .discovery import data_files, is_metadata, media_without_metadata
from .layouts.known import layout_class
from .layouts.layout import Layout
from .layouts.media_folder import MediaFolder
from .layouts.split_by_folder import SplitByFolder
from .patterns import named_manifests
from .split_folders import SplitFolders


class Inputs(NamedTuple):
    """A scan can be reused while `files` and `listing` stay the same."""

    manifests: dict[str, list[File]]  # by split; none if a layout or a hook gives the rows
    layout: Layout | None
    files: list[File]
    listing: list[str]  # of the folder, if the rows depend on which files it holds
    findings: list[Finding]


def find_inputs(subset: Subset, finder: Finder) -> Inputs:
    try:
        return _find(subset, finder)
    except Fault as fault:
        raise ConfigError(f"The manifest of {subset.name}, in {finder.root}: {fault}") from None


def _find(subset: Subset, finder: Finder) -> Inputs:
    base = finder.normalise(subset.base or "")
    if subset.source:
        return Inputs({}, None, [], [], [])
    if subset.format:
        return _of_layout(layout_class(subset.format)(subset, finder))
    if subset.manifests and not subset.split_folder:
        return _of_manifests(named_manifests(subset, finder), finder, [])
    listing = data_files(finder, base)
    if subset.split_folder:
        return _of_layout(SplitByFolder(subset, finder, listing))
    if not (metadata := list(filter(is_metadata, listing))):
        return _of_layout(MediaFolder(subset, finder, listing))
    if lies_above_splits(metadata, listing, base, subset):
        return _of_layout(SplitByFolder(subset, finder, listing))
    folders, by_split = SplitFolders(metadata, base, subset), dict[str, list[str]]()
    for path in metadata:
        by_split.setdefault(folders.split(path), []).append(path)
    inputs = _of_manifests(by_split, finder, listing)
    return inputs._replace(findings=folders.notices() + media_without_metadata(listing))


def lies_above_splits(metadata: list[str], listing: list[str], base: str, subset: Subset) -> bool:
    """Whether one metadata file describes the media in the folders of several splits."""
    if len(metadata) > 1 or subset.split_is_named:
        return False
    prefix = posixpath.join(posixpath.dirname(metadata[0]), "")
    media = [path for path in listing if path.startswith(prefix) and media_kind(path)]
    return len(set(map(SplitFolders(media, base, subset).named_split, media)) - {None}) > 1


def _of_layout(layout: Layout) -> Inputs:
    return Inputs({}, layout, layout.files(), layout.listing_used(), [])


def _of_manifests(paths: dict[str, list[str]], finder: Finder, listing: list[str]) -> Inputs:
    manifests = {split: list(map(finder.file, each)) for split, each in paths.items()}
    return Inputs(manifests, None, [f for each in manifests.values() for f in each], listing, [])
