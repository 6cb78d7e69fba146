"""Telling which kind of dataset a folder, an archive or a single file holds."""

from __future__ import annotations

import glob
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from ...config.model import Format, Subset, is_subset_name
from ...errors import DataError
from ...model.findings import Fault
from ...model.media import media_kind, suffix_of
from ...model.splits import split_named, words_in
from ...readers.manifest import manifest_suffix
from ...readers.text import split_lines
from ...storage.archives import is_archive
from ...storage.finder import Finder
from ..discovery import data_files, is_metadata
from ..layouts.known import layout_class
from ..layouts.layout import Layout
from ..layouts.pairing import MASK_WORDS
from ..layouts.texts import is_about_the_data
from .globs import manifest_patterns
from .guesses import Guesses
from .tables import Tables

# The first that recognises a folder is taken, so the more particular ones come first.
_ANNOTATED: tuple[Format, ...] = ("coco", "yolo", "voc", "common_voice", "librispeech")
_PACKED = (".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar")
_SAMPLE_LINES = 200


def guess(
    finder: Finder, manifests: Sequence[str] = (), *, whole: bool = False, keys: bool = True
) -> Guesses:
    """The settings for all of root, or for `manifests` if some are named.

    `whole` asks for one subset whatever the files' names say. Finding `keys` reads every row.
    """
    try:
        folder = _Folder(finder, whole, keys)
        return folder.named(list(manifests)) if manifests else folder.anything()
    except Fault as fault:
        raise DataError(str(fault)) from None


class _Folder:
    def __init__(self, finder: Finder, whole: bool, keys: bool) -> None:
        self._finder, self._whole, self._keys = finder, whole, keys

    def _layout(self, name: Format, paths: list[str]) -> Layout:
        return layout_class(name)(Subset(format=name), self._finder, paths)

    def named(self, manifests: list[str]) -> Guesses:
        suffixes = {manifest_suffix(path) or suffix_of(path) for path in manifests}
        if suffixes == {".tar"}:
            is_packed_folder = len(manifests) == 1 and not self._are_samples(manifests)
            return self._as_root(manifests[0]) if is_packed_folder else Guesses()
        if suffixes == {".txt"}:
            return self._lines(self._layout("lines", manifests), Guesses({"format": "lines"}))
        if suffixes == {".json"} and self._layout("coco", manifests).is_recognised():
            return Guesses({"format": "coco"})
        return Tables(self._finder, manifests, self._keys).of_all()

    def anything(self) -> Guesses:
        paths = data_files(self._finder, "")
        data = [p for p in paths if not is_about_the_data(p) and not p.endswith((".py", ".yaml"))]
        if saved := self._saved(paths):
            return saved
        if annotated := self._annotated(paths):
            return annotated
        if log := next((path for path in paths if "_delta_log/" in path), None):
            # Its Parquet files are not its rows. The scan refuses it, and says what to do.
            return Guesses({"manifest": log.partition("_delta_log/")[0] or "."})
        if speech := self._ljspeech(paths):
            return speech
        tables = Tables(self._finder, paths, self._keys)
        if tables.name_files():
            return tables.of_the_best(self._whole)
        layout = self._layout("webdataset", paths)
        if self._are_samples(layout.find_manifests()):
            return self._by_pattern("webdataset", layout, data)
        if len(data) == 1 and is_archive(data[0]):
            return self._as_root(data[0])
        if self._layout("masks", paths).is_recognised():
            guesses = Guesses({"format": "masks"})
        elif tables.outweigh(media := list(filter(media_kind, data))):
            guesses = tables.of_the_best(self._whole)
            guesses.leave_out(media, "No column names these. If one should, list it in `assets`.")
            return guesses
        else:
            guesses = self._without_a_manifest(paths, data)
        guesses.leave_out(tables.paths, "No column there names a file here.")
        return guesses

    def _inside(self, archive: str) -> _Folder:
        return _Folder(Finder(f"{self._finder.root}/{archive}"), self._whole, self._keys)

    def _as_root(self, archive: str) -> Guesses:
        guesses = self._inside(archive).anything()
        root = f"{archive}/{guesses.settings.pop('root', '')}".rstrip("/")
        guesses.settings = {"root": root} | guesses.settings
        return guesses

    def _are_samples(self, tars: list[str]) -> bool:
        """Whether they are WebDataset. A single tar may be a folder with its own manifest."""
        is_recognised = self._layout("webdataset", tars).is_recognised()
        return is_recognised and (len(tars) > 1 or not self._inside(tars[0])._is_described())

    def _is_described(self) -> bool:
        """Whether some files describe the others, apart from those that share their name."""
        paths = data_files(self._finder, "")
        keys = {path: re.sub(r"\.[^/]*$", "", path) for path in paths}
        members = Counter(keys.values())
        alone = [path for path in paths if members[keys[path]] == 1]
        tables = Tables(self._finder, alone, find_keys=False)
        has_rows = any(manifest_suffix(path) != ".json" for path in tables.paths)
        return has_rows or tables.name_files() or bool(alone and self._annotated(paths))

    def _saved(self, paths: list[str]) -> Guesses | None:
        """For folders that `save_to_disk` wrote, which `manifest` can name as they are."""
        names = {path: posixpath.split(path) for path in paths if suffix_of(path) == ".json"}
        dicts = [folder for folder, name in names.values() if name == "dataset_dict.json"]
        shards = {
            folder: self._finder.glob(posixpath.join(glob.escape(folder), "data-*.arrow"))
            for folder, name in names.values()
            if name == "state.json"
        }
        if not (shards := {folder: each for folder, each in shards.items() if each}):
            return None
        tables = Tables(self._finder, [p for each in shards.values() for p in each], self._keys)
        guesses = tables.of_all(Guesses({"manifest": shards}))
        tops = [
            each or "." for each in dicts + [f for f in shards if posixpath.dirname(f) not in dicts]
        ]
        splits = {split_named(posixpath.basename(each)): each for each in tops}
        subsets = {posixpath.basename(each): {"manifest": each} for each in tops}
        if not dicts and None not in splits and len(splits) == len(tops):
            guesses.settings["manifest"] = splits
        elif (
            len(subsets) == len(tops) > 1 and all(map(is_subset_name, subsets)) and not self._whole
        ):
            guesses.settings = {"subsets": subsets}  # their columns may differ
        else:
            guesses.settings["manifest"] = tops[0] if len(tops) == 1 else tops
        return guesses

    def _annotated(self, paths: list[str]) -> Guesses | None:
        layouts = (
            {} if any(map(is_metadata, paths)) else {n: self._layout(n, paths) for n in _ANNOTATED}
        )
        if not (name := next((n for n, each in layouts.items() if each.is_recognised()), None)):
            return None
        guesses = Guesses({"format": name})
        if name == "common_voice" and not self._whole:
            languages = sorted(set(map(posixpath.dirname, layouts[name].find_manifests())))
            subsets = {posixpath.basename(each): {"base": each} for each in languages}
            if len(subsets) == len(languages) > 1 and all(map(is_subset_name, subsets)):
                guesses.settings["subsets"] = subsets
        return guesses

    def _ljspeech(self, paths: list[str]) -> Guesses | None:
        """Its metadata.csv has no header, and each line starts with the name of a recording."""
        for path in islice(filter(is_metadata, paths), 1):
            with suppress(DataError):
                start = next(self._layout("lines", paths).text_blocks(path), "")
                first, *rest = start.partition("\n")[0].split("|")
                recording = posixpath.join(posixpath.dirname(path), "wavs", f"{first}.wav")
                if len(rest) in (1, 2) and recording in paths:
                    names = ["id", "text", "normalized_text"][: len(rest) + 1]
                    csv = {"delimiter": "|", "header": False, "names": names, "quoting": False}
                    assets = {"audio": {"type": "audio", "path": "wavs/{id}.wav"}}
                    return Guesses({"manifest": path, "csv": csv, "key": "id", "assets": assets})
        return None

    def _by_pattern(self, name: Format, layout: Layout, data: list[str]) -> Guesses:
        manifests = layout.find_manifests()
        guesses = manifest_patterns(manifests, layout.listing, self._whole)
        guesses.settings = {"format": name} | guesses.settings
        guesses.leave_out(sorted({*data} - {*manifests}), f"The format {name} does not read them.")
        return guesses

    def _without_a_manifest(self, paths: list[str], data: list[str]) -> Guesses:
        media = list(filter(media_kind, data))
        texts = self._layout("documents", paths).find_manifests()
        lines, stems = self._layout("lines", paths), {posixpath.splitext(p)[0] for p in media}
        captions = [path for path in texts if path.removesuffix(".txt") in stems]
        if texts and len(texts) - len(captions) > len(media):
            if lines.is_recognised():
                return self._lines(lines, self._by_pattern("lines", lines, data))
            remark = "Each text file is a row. For a row on each line, set `format: lines`."
            return Guesses({"format": "documents"}, [remark])
        if not media and (packed := [p for p in data if is_archive(p) or p.endswith(_PACKED)]):
            raise DataError(
                f"{self._finder.root} holds only archives, such as {packed[0]}. Give one zip or "
                "plain tar in place of the folder, or unpack them."
            )
        guesses = Guesses()
        if media and len(captions) == len(media):
            guesses.settings["assets"] = {"text": {"type": "text", "path": "{file_name.stem}.txt"}}
        elif captions:
            guesses.leave_out(captions, "They may be captions, but not every media file has one.")
        folders = sorted(set(map(posixpath.dirname, media)))
        if 0 < len(masks := [f for f in folders if MASK_WORDS & {*words_in(f)}]) < len(folders):
            guesses.remarks.append(
                f"Each file in {masks[0]} is a row of its own. If those are masks, give each the "
                "name of its image, and set `format: masks`."
            )
        return guesses

    def _lines(self, layout: Layout, guesses: Guesses) -> Guesses:
        """Every line is kept, but the lines may be a table's."""
        path = layout.listing[0] if len(layout.listing) == 1 else layout.find_manifests()[0]
        with suppress(DataError):  # reading it will say what is wrong
            start = "".join(islice(layout.text_blocks(path), 2))
            lines = list(filter(str.strip, split_lines(start)[:_SAMPLE_LINES]))
            for delimiter in "\t|;,":
                widths = {line.count(delimiter) for line in lines}
                if len(lines) > 1 and len(widths) == 1 and min(widths):
                    guesses.remarks.append(
                        f"Each line of {path} is a row of text, but they all have "
                        f"{min(widths) + 1} cells. For columns, replace `format` with "
                        "`csv: {header: true}` or `csv: {header: false, names: […]}`."
                    )
                    break
        return guesses
