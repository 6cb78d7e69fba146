"""Plain text: a row for each file, or a row for each line."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from ...model import limits
from ...readers.manifest import manifest_suffix
from ...readers.reading import UnreadableFile
from ...readers.text import split_lines
from ...storage.media import suffix_of
from ...storage.split_names import split_mentioned, splits_in_names
from ..discovery import is_paperwork
from .layout import BadRecord, Layout, Record

_TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst", ".tex", ".html", ".htm")
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|copying|changelog)(\.\w+)?|requirements\.txt", re.IGNORECASE
)


class _Texts(Layout):
    expects = "files that end in " + ", ".join(_TEXT_SUFFIXES)

    def find_manifests(self) -> list[str]:
        return [
            path
            for path in self.listing
            if (manifest_suffix(path) or suffix_of(path)) in _TEXT_SUFFIXES
            and not _ABOUT_THE_DATA.fullmatch(path.removeprefix(self.base).lstrip("/"))
        ]

    def splits_of(self, paths: list[str]) -> list[str]:
        splits = splits_in_names(list(dict.fromkeys(map(self._deciding, paths))))
        return [self.split_of("", splits[self._deciding(path)]) for path in paths]

    def _deciding(self, path: str) -> str:
        """The part of a path that may name a split."""
        return path

    def _remark_on_other_files(self) -> None:
        if not self.subset.manifests:
            read = {path for _, path in self.manifests}
            others = [p for p in self.listing if p not in read and not is_paperwork(p)]
            self.left_out(others, "not taken for text of the dataset")


class Documents(_Texts):
    def _deciding(self, path: str) -> str:
        return posixpath.dirname(path)  # `the test.txt` is only a title

    def records(self) -> Iterator[Record]:
        for split, path, text in self.read_each(self._text, self.manifests, self.size_of):
            yield Record(split, {"path": path, "text": text}, path, size=len(text))
        self._remark_on_other_files()

    def _text(self, path: str) -> str:
        blocks, size = [], 0
        try:
            for block in self.text_blocks(path):
                blocks.append(block)
                if (size := size + len(block)) > limits.ROW_BYTES:
                    raise BadRecord(
                        f"a document is one row, and the limit is {limits.ROW_BYTES:,} bytes. "
                        "Split the file, or use `format: lines`."
                    )
        except UnreadableFile as error:  # such as by its encoding, which spoils no other row
            raise BadRecord(error.complaint, error.line or 0) from None
        return "".join(blocks)


class Lines(_Texts):
    def is_recognised(self) -> bool:
        """One text file, or files that are named after splits, like `wiki.train.txt`."""
        names = [posixpath.basename(path) for path in self.find_manifests()]
        is_plain = all(manifest_suffix(name) == ".txt" for name in names)
        return is_plain and (len(names) == 1 or (bool(names) and all(map(split_mentioned, names))))

    def records(self) -> Iterator[Record]:
        for split, path in self.manifests:
            lines = (line for block in self.text_blocks(path) for line in split_lines(block))
            for number, line in enumerate(lines, 1):
                yield Record(split, {"text": line.rstrip("\r\n")}, path, number, len(line))
        self._remark_on_other_files()
