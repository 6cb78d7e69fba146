"""Images and their segmentation masks, paired by stem."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from ...model.assets import Asset, File
from ...model.findings import notice
from ...model.phrases import count
from ...storage.split_names import words_in
from ..discovery import asset_type
from .annotations import IMAGE_WORDS, MASK_WORDS, ImageIndex, is_mask_folder, only_image, stem
from .layout import BadRecord, Layout, Record

_MASK_ENDING = re.compile(rf"[-_.]({'|'.join(sorted(MASK_WORDS))})$", re.IGNORECASE)


def _is_mask(path: str) -> bool:
    """Whether its name says so, as `1_mask.png` does, or else the nearest folder that tells."""
    if _MASK_ENDING.search(stem(path)):
        return True
    for folder in reversed(path.split("/")[:-1]):
        if is_mask_folder(folder) or IMAGE_WORDS.intersection(words_in(folder)):
            return is_mask_folder(folder)
    return False


def _image_stem(mask: str) -> str:
    return _MASK_ENDING.sub("", stem(mask))


class Masks(Layout):
    """`manifest`, if it is set, names the masks."""

    expects = "a folder of masks beside that of the images, or names like 1.jpg and 1_mask.png"

    @cached_property
    def _masks(self) -> list[str]:
        return list(filter(_is_mask, self.images))

    def find_manifests(self) -> list[str]:
        # VOC has masks by class and by object, and the first are the usual ones.
        return [path for path in self._masks if "SegmentationObject/" not in path]

    def is_recognised(self) -> bool:
        index, masks = ImageIndex(set(self.images) - set(self._masks)), self.find_manifests()
        paired = sum(bool(index.beside(mask, _image_stem(mask))) for mask in masks)
        return paired > 0 and 2 * paired >= len(masks)

    def accounted_for(self) -> list[str]:
        return [*self.find_manifests(), *(set(self.images) - set(self._masks))]

    def input_files(self) -> list[File]:
        return []  # the rows come from names alone

    def records(self) -> Iterator[Record]:
        masks = {path: split for split, path in self.manifests}
        others = set(self._masks) - masks.keys()
        images = [path for path in self.images if path not in masks and path not in others]
        index, mask_of = ImageIndex(images), dict[str, str]()
        for mask in masks:
            found = index.find(mask, _image_stem(mask)) or index.find(mask, stem(mask))
            try:
                if (other := mask_of.setdefault(only_image(found), mask)) != mask:
                    text = f"{other} is a mask of {found[0]} too. Choose some with `manifest:`."
                    self.bad_row(mask, text)
            except BadRecord as error:
                self.problem(error, mask)
        self.assets = [
            Asset(("image",), asset_type(images, "image")),
            Asset(("mask",), asset_type(masks, "image")),
        ]
        for image in images:
            own = mask_of.get(image)
            is_stated = own and self.subset.split_is_named
            split = masks[own] if own and is_stated else self.split_of(posixpath.dirname(image))
            yield Record(split, {"image": image, "mask": own}, image)
        if bare := [image for image in images if image not in mask_of]:
            text = f"no mask, so `mask` is null: {count(len(bare), 'image')} such as {bare[0]}"
            self.findings.append(notice(text))
        self.left_out(sorted(others), "a mask that `manifest` does not name")
