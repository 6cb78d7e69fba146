"""COCO: a JSON file for each split, with lists of images, annotations and categories."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from itertools import takewhile

from ...errors import DataError
from ...model.assets import Asset, File
from ...model.fields import EACH
from ...model.findings import Fault, notice
from ...model.questions import secret_found
from ...model.schema import Type
from ...model.secrets import secret_in
from ...storage.archives import names_an_archive
from ...storage.media import suffix_of
from ...storage.split_names import split_mentioned
from ..discovery import asset_type, data_files, evenly_sampled, grouped
from .annotations import detection_types, stem
from .coco_file import CocoFile, is_cut_short
from .layout import Layout, Record

_CANDIDATES = 50  # the search ends after so many other JSON files, as there may be one an image
_SNIFFED_BYTES = 500_000
_SIGNS = (rb'"(annotations|categories)"\s*:\s*\[', rb'"images"\s*:\s*\[|"file_name"\s*:')
# COCO's own download annotates the same images for several tasks. Each file's name says which.
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "densepose", "image_info")
_SAMPLED_IMAGES = 200


class Coco(Layout):
    expects = "a JSON file with `images`, `annotations` and `categories`"

    @cached_property
    def listing(self) -> list[str]:
        """The images of a split may also be in an archive named after it, like `val2017.zip`."""
        paths = super().listing
        annotations = " ".join(stem(path) for path in paths if suffix_of(path) == ".json")
        archives = [p for p in paths if suffix_of(p) in (".zip", ".tar") and stem(p) in annotations]
        return paths + [member for path in archives for member in self.finder.walk(path)]

    @cached_property
    def _annotation_files(self) -> list[str]:
        paths = data_files(self.finder, "") if self.base else self.listing
        paths = sorted((p for p in paths if suffix_of(p) == ".json"), key=lambda p: p.count("/"))
        found: list[str] = []
        for start in range(0, len(paths), _CANDIDATES):
            if not (more := list(filter(self._looks_like_coco, paths[start:][:_CANDIDATES]))):
                break
            found += more
        return sorted(found)

    def _looks_like_coco(self, path: str) -> bool:
        if not isinstance(file := self.finder.probe(path), File):
            return False
        with self.finder.store.open(file) as stream:
            ends = stream.read(_SNIFFED_BYTES)
            stream.seek(max(file.size - _SNIFFED_BYTES, len(ends)))
            ends = (ends + stream.read()).replace(b"\0", b"")
        is_object = re.match(rb"[\xef\xbb\xbf\xfe\xff\s]*\{", ends)
        signs = [bool(is_object and re.search(sign, ends)) for sign in _SIGNS]
        return all(signs) or (any(signs) and is_cut_short(self.finder.read(file)))

    def find_manifests(self) -> list[str]:
        found = self._annotation_files
        chosen = [path for path in found if not stem(path).startswith(_OTHER_TASKS)]
        for task in _OTHER_TASKS:
            chosen = chosen or [path for path in found if stem(path).startswith(task)]
        # Such as all.json, beside train.json and test.json.
        return [path for path in chosen if split_mentioned(path)] or chosen

    def is_recognised(self) -> bool:
        try:
            files = list(map(self._read, self.find_manifests()[:1]))
        except DataError:
            return True  # reading it will say what is wrong
        return any(each.file_names for each in files) or bool(self.findings)

    def accounted_for(self) -> list[str]:
        archives = {archive for path in self.images for archive in names_an_archive(path)}
        return [*self.find_manifests(), *self.images, *archives]

    def _read(self, path: str) -> CocoFile:
        data = self.finder.read(self.finder.file(path))
        return CocoFile(path, data, partial(self.bad_row, path))

    def records(self) -> Iterator[Record]:
        files = [(split, path, self._read(path)) for split, path in self.manifests]
        fields = {field: None for *_, each in files for field in each.fields}
        names = [name for *_, each in files for name in each.categories.values()]
        if names or not fields:
            fields = {"bbox": None, "category": None} | fields
        self.types = detection_types(fields, names or None)
        has_masks, used = any(each.mask_names for *_, each in files), set[str]()
        for split, path, file in files:
            self._remark_on(path, file)
            self.credits |= dict.fromkeys(file.credits)
            images = self._locate(path, file.file_names, are_masks=False)
            masks = self._locate(path, file.mask_names.values(), are_masks=True)
            used.update(images.values(), masks.values())
            for record in file.records(split, fields, images, masks if has_masks else None):
                if dict in map(type, record.values["objects"].get("segmentation", ())):
                    # A crowd's mask is run-length encoded, where the others are polygons.
                    self.types["objects", "segmentation", EACH] = Type("json")
                yield record
        self.assets = [Asset(("image",), asset_type(used, "image"))]
        if has_masks:
            self.assets.append(Asset(("mask",), Type("image")))
        if not self.subset.manifests:
            others = sorted({*self._annotation_files} - {path for _, path in self.manifests})
            self.left_out(others, "not named by `manifest`")
        self.left_out([path for path in self.images if path not in used], "in no annotation file")

    def _remark_on(self, path: str, file: CocoFile) -> None:
        for name, times in Counter(file.categories.values()).items():
            if times > 1:
                text = f"{times} categories are named {name!r}, and only `category_id` parts them."
                self.findings.append(notice(text, path))
        if kind := secret_in(" ".join(text for _, text in file.credits)):
            self.findings.append(secret_found(kind, path, holder="its `info` or `licenses`"))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return grouped(self.listing, posixpath.basename)

    def _locate(self, path: str, written: Collection[str], are_masks: bool) -> dict[str, str]:
        """The file that each name stands for.

        A name that leads nowhere is often another machine's path. It then stands for the one
        file whose path ends most like it, unless another name may stand for that file too.
        """
        names = {each: posixpath.normpath(each.replace("\\", "/")) for each in written}
        folder = self._folder(path, list(names.values()), are_masks)
        found = {each: posixpath.join(folder, name) for each, name in names.items()}
        lost = {each: names[each] for each in found if not self._exists(found[each])}
        nearest = {each: self._nearest(path, name) for each, name in lost.items()}
        claims = Counter([*found.values(), *nearest.values()])
        return found | {each: near for each, near in nearest.items() if near and claims[near] == 1}

    def _exists(self, path: str) -> bool:
        if path in self._by_name.get(posixpath.basename(path), ()):
            return True
        try:
            return isinstance(self.finder.probe(self.finder.normalise(path)), File)
        except Fault:
            return False

    def _nearest(self, path: str, name: str) -> str | None:
        def likeness(candidate: str) -> int:
            """How many of the two paths' last parts are the same."""
            ends = [each.split("/")[::-1] for each in (name, candidate)]
            return sum(takewhile(bool, map(str.__eq__, *ends)))

        candidates = self._by_name.get(posixpath.basename(name), ()) if "/" in name else ()
        candidates = [each for each in candidates if not _are_of_other_splits(path, each)]
        best = max(map(likeness, candidates), default=0)
        nearest = [each for each in candidates if likeness(each) == best]
        return nearest[0] if len(nearest) == 1 else None

    def _folder(self, path: str, names: list[str], are_masks: bool) -> str:
        """The folder that holds the most of the files that are named. COCO does not state it."""
        found = Counter(
            file[: -len(name)].rstrip("/")
            for name in evenly_sampled(names, _SAMPLED_IMAGES)
            for file in self._by_name.get(posixpath.basename(name), ())
            if file == name or file.endswith(f"/{name}")
        )
        own, split = posixpath.dirname(path), split_mentioned(path)

        def fit(folder: str) -> tuple[int, ...]:
            # Panoptic masks lie in a folder that is named after their annotation file.
            is_of_masks = stem(folder) == stem(path) and stem(path).startswith("panoptic")
            return (
                not _are_of_other_splits(path, f"{folder}/"),
                found[folder],
                is_of_masks == are_masks,
                folder == self.base != "",
                split_mentioned(folder) == split,
                len(posixpath.commonpath([folder, own])),
                posixpath.basename(folder) in (*stem(path).split("_"), "images"),
            )

        best = sorted(found, key=fit, reverse=True)[:2]
        if len(best) == 2 and fit(best[0]) == fit(best[1]):
            raise DataError(
                f"{path}: its images could be those in {best[0] or '.'} or in {best[1] or '.'}. "
                "Name the right folder with `base:`."
            )
        if best:
            return best[0]
        return own if self.subset.base is None else self.base


def _are_of_other_splits(annotations: str, image: str) -> bool:
    splits = split_mentioned(annotations), split_mentioned(posixpath.dirname(image))
    return all(splits) and splits[0] != splits[1]
