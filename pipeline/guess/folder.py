"""Telling which kind of dataset a folder, an archive or a single file holds."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from ..config.model import Format, Subset, is_subset_name
from ..errors import DataError
from ..model.findings import fatal_faults
from ..readers.manifest import manifest_suffix
from ..readers.text import split_lines
from ..scan.discovery import data_files, is_metadata, is_paperwork
from ..scan.layouts.annotations import MASK_WORDS
from ..scan.layouts.layout import Layout
from ..scan.layouts.media_folder import MediaFolder
from ..storage.archives import is_archive
from ..storage.media import media_kind, suffix_of
from ..storage.split_names import split_named, words_in
from .globs import manifest_patterns
from .guesses import README, Given, Guesses, account_for, illustrations, read_readme
from .tables import Tables

_PACKED = (".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar")
_FRONT_MATTER = re.compile(r"\s*---\s*\n\s*[\w-]+:.*\n---", re.DOTALL)
_SAMPLE_LINES = 200
# The first that recognises a folder is taken, so the more particular ones come first.
_ANNOTATED: tuple[Format, ...] = ("coco", "yolo", "voc", "common_voice", "librispeech")
_ADVICE = "List them under `subsets` to publish them too."


def guess(given: Given, manifests: Sequence[str] = ()) -> Guesses:
    """The settings for all of root, or for `manifests` if some are named."""
    with fatal_faults():
        return _named(given, list(manifests)) if manifests else _folder(given)


def _named(given: Given, manifests: list[str]) -> Guesses:
    suffixes = {manifest_suffix(path) or suffix_of(path) for path in manifests}
    if suffixes == {".tar"}:
        is_packed_folder = len(manifests) == 1 and not _are_samples(given, manifests)
        return _as_root(given, manifests[0]) if is_packed_folder else Guesses()
    if suffixes == {".txt"} and not given.is_of_a_table:
        guesses = Guesses({"format": "lines"})
        _remark_on_cells(guesses, given.layout("lines", manifests), manifests[0])
        return guesses
    if suffixes == {".json"} and given.layout("coco", manifests).is_recognised():
        return Guesses({"format": "coco"})
    return Tables(given, manifests).of_all()


def _folder(given: Given) -> Guesses:
    """The settings for the data, and for the README that describes it."""
    paths, readme = data_files(given.finder, ""), read_readme(given.finder)
    if readme is None:
        return _data(given, paths)
    shown = illustrations(readme, paths)
    rest = [path for path in paths if path not in shown]
    guesses = _data(given, rest)
    makes_rows_of_media = not guesses.settings.keys() & {"format", "manifest", "subsets", "root"}
    if makes_rows_of_media and not any(map(media_kind, rest)):
        shown, guesses = [], _data(given, paths)
    is_card = _FRONT_MATTER.match(readme) and os.path.isdir(given.finder.root)
    if is_card and "root" not in guesses.settings:
        guesses.settings["card"] = {"body": README}
    if shown and ("card" in guesses.settings or makes_rows_of_media):
        guesses.settings["files"] = list(map(glob.escape, shown))
    return guesses


def _data(given: Given, paths: list[str]) -> Guesses:
    if standard := _standard_layout(given, paths):
        return standard
    data = [path for path in paths if not is_paperwork(path)]
    tables = Tables(given, paths)
    if tables.name_files():
        return tables.of_the_best()
    layout = given.layout("webdataset", paths)
    if _are_samples(given, layout.find_manifests()):
        return _by_pattern(given, "webdataset", layout)
    if len(data) == 1 and is_archive(data[0]):
        return _as_root(given, data[0])
    if (masks := given.layout("masks", paths)).is_recognised():
        return _with_layout(given, "masks", masks)
    media = list(filter(media_kind, data))
    if tables.outweigh(media):
        return tables.of_the_best()
    documents = given.layout("documents", paths)
    texts = [path for path in documents.find_manifests() if not is_paperwork(path)]
    captions = {posixpath.splitext(path)[0] + ".txt" for path in media}.intersection(texts)
    if len(texts) - len(captions) > len(media):
        return _texts(given, documents)
    if not media and (packed := [p for p in data if is_archive(p) or p.endswith(_PACKED)]):
        raise DataError(
            f"{given.finder.root} holds only archives, such as {packed[0]}. Give one zip or "
            "plain tar in place of the folder, or unpack them."
        )
    if media:
        return _media(given, paths, captions)
    return Guesses({"manifest": tables.paths} if tables.paths else {})  # they have no rows


def _as_root(given: Given, archive: str) -> Guesses:
    guesses = _folder(given.inside(archive))
    root = f"{archive}/{guesses.settings.pop('root', '')}".rstrip("/")
    guesses.settings = {"root": root} | guesses.settings
    return guesses


def _are_samples(given: Given, tars: list[str]) -> bool:
    """Whether they are WebDataset. A single tar may be a folder with its own manifest."""
    is_recognised = given.layout("webdataset", tars).is_recognised()
    return is_recognised and (len(tars) > 1 or not _is_described(given.inside(tars[0])))


def _is_described(given: Given) -> bool:
    """Whether some files describe the others, apart from those that share their name."""
    paths = data_files(given.finder, "")
    keys = {path: re.sub(r"\.[^/]*$", "", path) for path in paths}
    members = Counter(keys.values())
    alone = [path for path in paths if members[keys[path]] == 1]
    tables = Tables(given, alone)
    has_rows = any(manifest_suffix(path) != ".json" for path in tables.paths)
    return has_rows or tables.name_files() or bool(alone and _standard_layout(given, paths))


def _by_pattern(given: Given, name: Format, layout: Layout) -> Guesses:
    manifests = [path for path in layout.find_manifests() if not is_paperwork(path)]
    guesses = manifest_patterns(manifests, layout.listing, given)
    guesses.settings = {"format": name} | guesses.settings
    advice = f"`format: {name}` does not read them. List them under `subsets` to publish them too."
    account_for(given, guesses, layout.listing, manifests, advice)
    return guesses


def _texts(given: Given, documents: Layout) -> Guesses:
    lines = given.layout("lines", [path for path in documents.listing if not is_paperwork(path)])
    if lines.is_recognised():
        guesses = _by_pattern(given, "lines", given.layout("lines", documents.listing))
        _remark_on_cells(guesses, lines, lines.find_manifests()[0])
    else:
        guesses = _with_layout(given, "documents", documents)
        guesses.remark("Each text file is a row. For a row on each line, set `format: lines`.")
    return guesses


def _media(given: Given, paths: list[str], captions: set[str]) -> Guesses:
    guesses, media = Guesses(), MediaFolder(Subset(), given.finder, paths).media
    if 2 * len(captions) >= len(media):  # a file that lacks its caption is then a problem
        guesses.settings["assets"] = {"text": {"type": "text", "path": "{file_name.stem}.txt"}}
        stems = {posixpath.splitext(path)[0] for path in media}
        read = [*media, *(f"{stem}.txt" for stem in stems)]
    else:
        read = media
    advice = (
        "Each media file is a row, and nothing joins these to it. Name a table with `manifest`, or "
        "a file beside each, as in `assets: {notes: {type: text, path: '{file_name.stem}.srt'}}`."
    )
    account_for(given, guesses, paths, read, advice)
    folders = sorted(set(map(posixpath.dirname, media)))
    if 0 < len(masks := [f for f in folders if MASK_WORDS & {*words_in(f)}]) < len(folders):
        guesses.remark(
            f"Each file in {masks[0]} is a row of its own. If those are masks, give each the "
            "name of its image, and set `format: masks`."
        )
    return guesses


def _remark_on_cells(guesses: Guesses, layout: Layout, path: str) -> None:
    """Add a remark if the lines that are to be rows of text look like those of a table."""
    with suppress(DataError):  # reading it will say what is wrong
        start = "".join(islice(layout.text_blocks(path), 2))
        lines = list(filter(str.strip, split_lines(start)[:_SAMPLE_LINES]))
        for delimiter in "\t|;,":
            widths = {line.count(delimiter) for line in lines}
            if len(lines) > 1 and len(widths) == 1 and min(widths):
                guesses.remark(
                    f"Each line of {path} is a row of text, but they all have "
                    f"{min(widths) + 1} cells. For columns, replace `format` with "
                    "`csv: {header: true}` or `csv: {header: false, names: […]}`."
                )
                break


def _standard_layout(given: Given, paths: list[str]) -> Guesses | None:
    """For a folder that a well-known tool or dataset has laid out, which leaves no doubt."""
    if metadata := next(filter(is_metadata, paths), None):
        return _saved(given, paths) or _ljspeech(given, paths, metadata)
    return _saved(given, paths) or _annotated(given, paths) or _delta_table(paths)


def _with_layout(given: Given, name: Format, layout: Layout) -> Guesses:
    guesses = Guesses({"format": name})
    advice = (
        f"`format: {name}` does not read them. Choose its files with `manifest`, or list the "
        "others under `subsets` to publish them too."
    )
    account_for(given, guesses, layout.listing, layout.accounted_for(), advice)
    return guesses


def _subsets(given: Given, folders: list[str], key: str) -> Guesses | None:
    """A subset for each of several folders, if their names will do. `key` is set to the folder."""
    subsets = {posixpath.basename(folder): {key: folder} for folder in folders}
    are_distinct = len(subsets) == len(folders) > 1 and all(map(is_subset_name, subsets))
    return Guesses({"subsets": subsets}) if are_distinct and not given.joins(subsets) else None


def _annotated(given: Given, paths: list[str]) -> Guesses | None:
    for name in _ANNOTATED:
        if (layout := given.layout(name, paths)).is_recognised():
            folders = sorted(set(map(posixpath.dirname, layout.find_manifests())))
            guesses = _with_layout(given, name, layout)
            if name == "common_voice" and (languages := _subsets(given, folders, "base")):
                guesses.settings |= languages.settings
            return guesses
    return None


def _folders_holding(name: str, paths: list[str]) -> list[str]:
    return [posixpath.dirname(path) for path in paths if path.rpartition("/")[2] == name]


def _saved(given: Given, paths: list[str]) -> Guesses | None:
    """The settings for folders that `save_to_disk` wrote, which `manifest` can name as they are."""
    shards = {
        folder: found
        for folder in _folders_holding("state.json", paths)
        if (found := given.finder.glob(posixpath.join(glob.escape(folder), "data-*.arrow")))
    }
    if not shards:
        return None
    dicts = _folders_holding("dataset_dict.json", paths)
    singles = [folder for folder in shards if posixpath.dirname(folder) not in dicts]
    folders = [folder or "." for folder in dicts + singles]
    splits = {split_named(posixpath.basename(folder)): folder for folder in folders}
    are_splits = not dicts and None not in splits and len(splits) == len(folders)
    guesses = None if are_splits else _subsets(given, folders, "manifest")
    if not guesses:
        tables = Tables(given, [path for each in shards.values() for path in each])
        guesses = tables.of_all(Guesses({"manifest": shards}))  # a key need be unique only in each
        listed = folders[0] if len(folders) == 1 else folders
        guesses.settings["manifest"] = splits if are_splits else listed
        if len(folders) > 1 and not are_splits:
            guesses.ask_about_rivals(folders)
    inside = tuple(posixpath.join(folder, "") for folder in [*shards, *dicts])
    own = ("state.json", "dataset_dict.json", ".arrow")  # `map` leaves its caches there too
    saved = [path for path in paths if path.startswith(inside) and path.endswith(own)]
    account_for(given, guesses, paths, saved, _ADVICE)
    return guesses


def _delta_table(paths: list[str]) -> Guesses | None:
    """Name a Delta table as the manifest, so that the scan refuses it and says what to do."""
    log = next((path for path in paths if "_delta_log/" in path), None)
    return Guesses({"manifest": log.partition("_delta_log/")[0] or "."}) if log else None


def _ljspeech(given: Given, paths: list[str], metadata: str) -> Guesses | None:
    """The settings for LJSpeech, whose metadata.csv has no header and an id on each line."""
    try:
        start = next(given.layout("lines", paths).text_blocks(metadata), "")
    except DataError:  # it is not text
        return None
    first, *texts = start.partition("\n")[0].split("|")
    recording = posixpath.join(posixpath.dirname(metadata), "wavs", f"{first}.wav")
    if len(texts) not in (1, 2) or recording not in paths:
        return None
    names = ["id", "text", "normalized_text"][: len(texts) + 1]
    csv = {"delimiter": "|", "header": False, "names": names, "quoting": False}
    assets = {"audio": {"type": "audio", "path": "wavs/{id}.wav"}}
    guesses = Guesses({"manifest": metadata, "csv": csv, "key": "id", "assets": assets})
    account_for(given, guesses, paths, [metadata, *filter(media_kind, paths)], _ADVICE)
    return guesses
