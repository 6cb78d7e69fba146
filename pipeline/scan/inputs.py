"""What a subset's rows are read from: its manifests, or a folder in a layout."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from ..config.model import Subset
from ..errors import ConfigError
from ..model.assets import File
from ..model.findings import Fault, Finding, notice
from ..model.media import media_kind
from ..storage.finder import Finder
from ..work.scanned import FolderSplits
from .discovery import data_files, is_metadata, media_without_metadata
from .layouts.known import layout_class
from .layouts.layout import Layout
from .layouts.media_folder import MediaFolder
from .patterns import named_manifests
from .split_folders import SplitFolders


class Inputs(NamedTuple):
    """A scan can be reused while `files` and `listing` stay the same."""

    manifests: dict[str, list[File]]  # by split; none if a layout or a hook gives the rows
    layout: Layout | None
    files: list[File]
    listing: list[str]  # of the folder, if the rows depend on which files it holds
    findings: list[Finding]
    split_folders: FolderSplits | None = None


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
    if subset.manifests:
        inputs = _of_manifests(named_manifests(subset, finder), finder, listing)
    elif metadata := list(filter(is_metadata, listing)):
        inputs = _of_metadata(metadata, subset, finder, listing)
    else:
        return _of_layout(MediaFolder(subset, finder, listing))
    if not subset.split_folder:
        return inputs
    splits = SplitFolders(listing, base, subset).by_folder()
    return inputs._replace(split_folders=FolderSplits(subset.split_folder, splits))


def _of_metadata(paths: list[str], subset: Subset, finder: Finder, listing: list[str]) -> Inputs:
    base = finder.normalise(subset.base or "")
    folders, by_split = SplitFolders(paths, base, subset), dict[str, list[str]]()
    for path in paths:
        by_split.setdefault(folders.split(path), []).append(path)
    findings = folders.notices() + media_without_metadata(listing)
    inputs = _of_manifests(by_split, finder, listing)._replace(findings=findings)
    if len(paths) > 1 or subset.split_is_named:
        return inputs
    prefix = posixpath.join(posixpath.dirname(paths[0]), "")
    media = [path for path in listing if path.startswith(prefix) and media_kind(path)]
    if len(set((splits := SplitFolders(media, base, subset).by_folder()).values())) < 2:
        return inputs
    text = "a row's split is the folder of its file. To have one split, set `split: train`."
    findings.append(notice(text, paths[0]))
    return inputs._replace(split_folders=FolderSplits("file_name", splits))


def _of_layout(layout: Layout) -> Inputs:
    return Inputs({}, layout, layout.files(), layout.listing_used(), [])


def _of_manifests(paths: dict[str, list[str]], finder: Finder, listing: list[str]) -> Inputs:
    manifests = {split: list(map(finder.file, each)) for split, each in paths.items()}
    return Inputs(manifests, None, [f for each in manifests.values() for f in each], listing, [])
