"""What a folder holds, by the conventions of `imagefolder` and `audiofolder`."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from ..config.model import Subset, is_split_name
from ..model.assets import Asset, File
from ..model.fields import EACH
from ..model.findings import Fault, Finding, notice
from ..model.naming import INDEX_FOLDER
from ..model.phrases import count
from ..model.schema import Type
from ..model.values import Values, column_of, names_in
from ..readers.manifest import manifest_suffix
from ..storage.finder import Finder
from ..storage.media import has_only_sound, media_kind, suffix_of
from ..storage.split_names import split_mentioned, split_named, words_in

K = TypeVar("K")
T = TypeVar("T")

# Files that tell of the data, or belong to the project around it.
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|copying|changelog|citation|notice|authors|requirements)([-_.].*)?|"
    r"(dataset_infos?|dataset-metadata|datapackage|croissant|package|package-lock)\.json|"
    r"(md5|sha\d+|check)sums?(\.txt)?|makefile|dockerfile|thumbs\.db|desktop\.ini|~\$.*|"
    r".*\.(py|ipynb|r|sh|bat|js|css|ya?ml|toml|cfg|ini|lock|log|cache|crc|md5|sha256|dvc)",
    re.IGNORECASE,
)
_TOOLS_FOLDER = re.compile(r"(^|/)(node_modules|venv|site-packages|[^/]+\.(egg|dist)-info)/")
_ENVIRONMENT_MARKS = ("/pyvenv.cfg", "/conda-meta/history")
_SAMPLED_VIDEOS = 3
LONGEST_PATH = 1024


def data_files(finder: Finder, folder: str) -> list[str]:
    """Every file under a folder, apart from those of tools and of datasets that we published."""
    paths = finder.walk(folder)
    shard_folders = {posixpath.dirname(path) for path in paths if path.endswith(".parquet")}
    candidates = {above for each in shard_folders for above in folders_above(each)}
    others = {each for each in candidates if INDEX_FOLDER in finder.store.names(each)}
    for mark in _ENVIRONMENT_MARKS:
        others |= {path.removesuffix(mark) for path in paths if path.endswith(mark)}
    prefixes = tuple(f"{each}/" for each in others - {folder})
    return [
        path
        for path in paths
        if not path.startswith(prefixes) and not _TOOLS_FOLDER.search(path, len(folder))
    ]


def folders_above(path: str) -> Iterator[str]:
    """The folders that hold a path, from the nearest up. Root itself is left out."""
    while path := posixpath.dirname(path):
        yield path


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def evenly_sampled(names: list[str], most: int) -> list[str]:
    return names[:: len(names) // most + 1]


def some_files(paths: Sequence[str]) -> str:
    return paths[0] if len(paths) == 1 else f"{count(len(paths), 'file')} such as {paths[0]}"


def is_paperwork(path: str) -> bool:
    """Whether it is a file such as a README, a script or a list of checksums."""
    name = posixpath.basename(path)
    is_table = manifest_suffix(name) not in (None, ".txt", ".json") and not name.startswith("~$")
    return bool(_PAPERWORK.fullmatch(name)) and not is_table and not media_kind(name)


def is_metadata(path: str) -> bool:
    name = posixpath.basename(path)
    return name.lower().startswith("metadata.") and manifest_suffix(name) not in (None, ".txt")


def asset_type(paths: Iterable[str], default: str = "binary") -> Type:
    """The commonest kind of media among these names, or `default` if most are not media.

    A stray file of another kind is then a problem of its own, and does not change the type.
    """
    paths = list(paths)
    kinds = Counter(filter(None, map(media_kind, paths)))
    kind = kinds.most_common(1)[0][0] if kinds and 2 * kinds.total() >= len(paths) else default
    return Type(kind, decode=kind != "image" or ".svg" not in map(suffix_of, paths))


def media_type(finder: Finder, paths: list[str], names: list[str] | None = None) -> Type:
    """Like `asset_type`, but looks into a few videos, since a .webm often holds only sound.

    `names` are all of the field's values, where `paths` are only a sample of its files.
    """
    type_ = asset_type(names or paths)
    videos = sampled_videos(finder, paths) if type_.kind == "video" else []
    if videos and all(_has_only_sound(finder, file) for file in videos):
        return Type("audio")
    return type_


def sampled_videos(finder: Finder, paths: list[str]) -> list[File]:
    videos = [path for path in paths if media_kind(path) == "video"]
    found = map(finder.probe, evenly_sampled(videos, _SAMPLED_VIDEOS))
    return [file for file in found if isinstance(file, File)]


def _has_only_sound(finder: Finder, file: File) -> bool:
    try:
        with finder.store.open(file) as stream:
            return has_only_sound(stream)
    except Fault:  # it is reported with its row
        return False


def implied_assets(
    finder: Finder, base: str, rows: list[Values], known: list[Asset]
) -> list[Asset]:
    """The assets in `file_name`, `mask_file_name`, `file_names` and the like, that are new here."""
    assets, names = [], names_in(rows)
    for name in names:
        match = re.fullmatch(r"(?:(.+)_)?file_name(s?)", name)
        if not match or any(asset.field[0] == name for asset in known):
            continue
        values = list(filter(None, column_of(rows, name)))
        if match[2]:  # lists, or CSV cells that hold them
            values = re.findall(r"[^\"']*\w\.\w+(?=\\?[\"'])", repr(values))
        if values:
            texts = [value for value in values if isinstance(value, str)]
            type_ = media_type(finder, list(paths_under_root(finder, texts, base)), texts)
            rename = (match[1] or type_.kind.replace("binary", "file")) + match[2]
            field = (name, EACH) if match[2] else (name,)
            assets.append(Asset(field, type_, None if rename in names else rename))
    return assets


def paths_under_root(finder: Finder, texts: list[str], base: str) -> Iterator[str]:
    """Those of the texts that could be paths under root, as such."""
    for text in texts:
        try:
            if len(text) < LONGEST_PATH:
                yield finder.normalise(text, base)
        except Fault:
            continue


class SplitFolders:
    """The split and the label that each file's folders give.

    `train` always names a split. `seg_train` does only beside a sibling such as `seg_test`, since
    `bullet_train` among other classes is a label.
    """

    def __init__(self, paths: Iterable[str], base: str, subset: Subset) -> None:
        self._base, self._default = base, subset.split
        folders = {self._folders(path) for path in paths}
        self._is_named = subset.split_is_named and not subset.split_folder
        self._by_siblings = {} if self._is_named else _splits_by_siblings(folders)
        self._places = {each: self._place(each) for each in folders}

    def _folders(self, path: str) -> tuple[str, ...]:
        return tuple(path.removeprefix(self._base).lstrip("/").split("/")[:-1])

    def _named(self, folders: tuple[str, ...]) -> tuple[int, str] | None:
        """Which of the folders names a split, and that split."""
        named = [split_named(name) for name in folders]
        if not any(named):
            named = [self._by_siblings.get(folders[: at + 1]) for at in range(len(folders))]
        return next(((at, split) for at, split in enumerate(named) if split), None)

    def _place(self, folders: tuple[str, ...]) -> tuple[str | None, str | None]:
        """The split that one of the folders names, and the label among the others."""
        if not (found := self._named(folders)):
            return None, next(reversed(folders), None)
        at, split = found
        inside = [name for name in folders[at + 1 :] if name != folders[at]]
        above = folders[:at] if folders[0] != "data" else ()
        return split, next(reversed(inside or above), None)

    def by_folder(self) -> dict[str, str]:
        """The folders that name splits, by their paths from root."""
        named = ((folders, self._named(folders)) for folders in sorted(self._places))
        return {
            posixpath.join(self._base, *f[: found[0] + 1]): found[1] for f, found in named if found
        }

    def named_split(self, path: str) -> str | None:
        folders = self._folders(path)
        return (self._places.get(folders) or self._place(folders))[0]

    def split(self, path: str) -> str:
        return self.named_split(path) or self._default

    def label(self, path: str) -> str | None:
        return self._places[self._folders(path)][1]

    def notices(self) -> list[Finding]:
        texts = []
        found = {"/".join(f): s for f, s in self._by_siblings.items() if not split_named(f[-1])}
        if found:
            listed = ", ".join(f"{folder} is {split}" for folder, split in list(found.items())[:5])
            texts.append(
                f"folders name the splits: {listed}. To have one split, set `split: train`."
            )
        others = sorted({split for split, _ in self._places.values() if split} - {self._default})
        if others and self._is_named:
            texts.append(f"`split` is only for files in no split's folder, so {others[0]} stays.")
        outside = sorted(folders for folders, (split, _) in self._places.items() if not split)
        if outside and len(outside) < len(self._places) and not self._is_named:
            folder = posixpath.join(self._base, *outside[0]) or "."
            texts.append(f"{folder} is in no split's folder, so its rows go to {self._default}.")
        return list(map(notice, texts))


def _splits_by_siblings(folders: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """The folders whose siblings show them to be splits. None lies inside another split."""
    siblings: dict[tuple[str, ...], set[str]] = {}
    for each in folders:
        for depth, name in enumerate(each):
            if depth and split_named(each[depth - 1]):
                break
            siblings.setdefault(each[:depth], set()).add(name)
    found: dict[tuple[str, ...], str] = {}
    for parent, names in sorted(siblings.items()):  # a parent comes before its children
        if not any(parent[:depth] in found for depth in range(len(parent) + 1)):
            found |= {(*parent, name): s for name, s in _splits_among(sorted(names)).items()}
    return found


def _splits_among(names: list[str]) -> dict[str, str]:
    """The folders among these siblings that are splits, each with its split."""
    mentioned = {name: split for name in names if (split := split_mentioned(name))}
    if len(set(mentioned.values())) < 2:
        return {}
    # What stands on either side of the split's word, such as ("seg",) and ().
    patterns: dict[tuple[str, ...], set[str]] = {}
    for name, split in mentioned.items():
        pattern = tuple(r"(\w+)" if split_named(w) else re.escape(w) for w in words_in(name))
        patterns.setdefault(pattern, set()).add(split)
    shared = [" ".join(p) for p, splits in patterns.items() if len(splits) > 1 and len(p) > 1]
    found = {}
    for name in names:
        match = next(
            filter(None, (re.fullmatch(p, " ".join(words_in(name))) for p in shared)), None
        )
        if match and is_split_name(match[1]):
            found[name] = mentioned.get(name, match[1])
    return mentioned if len(mentioned) == len(names) else found
