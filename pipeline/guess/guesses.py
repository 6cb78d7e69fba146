"""What is known about data that has no config, what is guessed, and what that leaves out."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..config.model import CsvSettings, Format, JsonSettings, Subset
from ..model.findings import Fault, Finding, notice
from ..model.phrases import count
from ..model.questions import question
from ..readers.manifest import manifest_suffix
from ..scan.discovery import folders_above, is_paperwork
from ..scan.layouts.formats import LAYOUTS
from ..scan.layouts.layout import Layout
from ..storage.finder import Finder
from ..storage.media import media_kind, suffix_of, without_suffix

_PROSE = (".md", ".rst", ".html", ".htm", ".tex", ".doc", ".docx", ".bib")
# One file with such an ending is data. With an unknown ending, it takes a few.
_ANNOTATIONS = (".xml", ".srt", ".vtt", ".ass", ".textgrid", ".eaf", ".rttm", ".conll", ".conllu")
_UNREAD_TABLES = (".xls", ".ods", ".db", ".sqlite", ".h5", ".hdf5", ".npy", ".npz", ".pkl", ".mat")
_UNREAD_MEDIA = (".heic", ".heif", ".dng", ".cr2", ".nef", ".arw", ".exr", ".dcm", ".wmv", ".flv")
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")
_DATA = {*_ANNOTATIONS, *_UNREAD_TABLES, *_UNREAD_MEDIA, *_ARCHIVES}
_FEW = 2
README = "README.md"
_ILLUSTRATIONS_FOLDERS = ("", "docs", "doc", "assets", "figures", "static")


class Given(NamedTuple):
    """Where the data is, and what the caller has settled already."""

    finder: Finder
    subsets: tuple[str, ...] = ()  # the names that were given
    needs_key: bool = True  # finding one reads every row
    csv: CsvSettings = CsvSettings()
    json: JsonSettings = JsonSettings()
    names_files: bool = False  # by `assets` or a transform, so any file but a table may be read

    @property
    def is_of_a_table(self) -> bool:
        """Whether the caller has said that the lines of a text file have cells."""
        return bool(self.csv.delimiter or self.csv.names) or self.csv.header is not None

    def joins(self, found: Collection[str]) -> bool:
        """Whether the caller has named one subset, which is to stand for all that were found."""
        return len(self.subsets) == 1 and self.subsets[0] not in found

    def layout(self, name: Format, paths: list[str]) -> Layout:
        """These files, taken to be of that format."""
        return LAYOUTS[name](Subset(format=name, csv=self.csv), self.finder, paths)

    def inside(self, archive: str) -> Given:
        return self._replace(finder=self.finder.inside(archive))


@dataclass
class Guesses:
    settings: dict[str, Any] = field(default_factory=dict)  # as the config spells them
    doubts: list[Finding] = field(default_factory=list)  # questions and notices

    def remark(self, text: str) -> None:
        self.doubts.append(notice(text))

    def leave_out(self, paths: Sequence[str], advice: str) -> None:
        if paths:
            self.doubts.append(question("left_out", f"Left out: {_listed(paths)}. {advice}"))

    def ask_about_rivals(self, paths: Sequence[str]) -> None:
        text = (
            f"These would be joined in one split: {_listed(paths)}. One may be a copy or a variant "
            "of another. Name the right ones with `manifest`, or keep them apart under `subsets`."
        )
        self.doubts.append(question("rivals", text))


def _listed(paths: Sequence[str]) -> str:
    more = f" and {count(len(paths) - 3, 'more file')}" if len(paths) > 3 else ""
    return ", ".join(paths[:3]) + more


def account_for(
    given: Given, guesses: Guesses, paths: list[str], read: Iterable[str], advice: str
) -> None:
    """Ask about the data among `paths` that is not `read`. `advice` says how to publish it."""
    read = set(read)
    rest = [path for path in paths if path not in read and not is_paperwork(path)]
    if not rest:
        return
    samples = {without_suffix(path) for path in read if media_kind(path)}
    if given.names_files:
        tables = (path for path in rest if manifest_suffix(path) not in (None, ".txt"))
        rest = [path for path in tables if without_suffix(path) not in samples]
    folders = {folder for path in read for folder in folders_above(path)}
    endings = Counter(map(suffix_of, rest))
    data, illustrations = [], []
    for path in rest:
        ending, stem = suffix_of(path), without_suffix(path)
        if ending in _ARCHIVES and stem.removesuffix(".tar") in folders:
            continue  # it has been unpacked
        is_one_of_many = stem in samples or (endings[ending] > _FEW and ending not in _PROSE)
        is_aside = _top_folder(path) in _ILLUSTRATIONS_FOLDERS
        if media_kind(path) in ("image", "pdf") and is_aside and not is_one_of_many:
            illustrations.append(path)
        elif is_one_of_many or media_kind(path) or manifest_suffix(path) or ending in _DATA:
            data.append(path)
    if any(suffix_of(path) in _UNREAD_MEDIA for path in data):
        advice += " Media that `datasets` cannot decode has to be converted first."
    guesses.leave_out(data, advice)
    if illustrations:
        guesses.remark(f"Taken for illustrations, and not for data: {_listed(illustrations)}.")


def read_readme(finder: Finder) -> str | None:
    try:
        return finder.read(finder.file(README)).decode("utf-8-sig", errors="replace")
    except Fault:
        return None


def illustrations(readme: str, paths: list[str]) -> list[str]:
    """The media that belongs to the README. One sample that it shows among others is still data."""
    media, text = list(filter(media_kind, paths)), unquote(readme)
    found = []
    for folder in _ILLUSTRATIONS_FOLDERS:
        own = [path for path in media if _top_folder(path) == folder]
        if all(path in text for path in own) or (folder == "docs" and len(own) <= _FEW):
            found += own
    return found


def _top_folder(path: str) -> str:
    return posixpath.dirname(path).partition("/")[0]
