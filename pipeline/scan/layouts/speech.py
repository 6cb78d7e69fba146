"""The layouts of two corpora of speech."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from ...model.assets import Asset
from ...model.findings import brief
from ...model.schema import Type
from ...model.values import Values
from ...readers.manifest import read_manifest
from ...readers.reading import Reading
from ...storage.media import media_kind, suffix_of
from .layout import BadRecord, Layout, Record

_SPLIT_FILES = ("train.tsv", "dev.tsv", "test.tsv")
# The splits are drawn from validated.tsv. The other two hold clips that did not pass review.
_OTHER_FILES = ("validated.tsv", "other.tsv", "invalidated.tsv")
_COUNTS = ("up_votes", "down_votes")
_LINE = re.compile(r"((\d{1,18})-(\d{1,18})-\d+)(?:\s+(.*))?")
_CATALOGUES = ("BOOKS.TXT", "CHAPTERS.TXT", "SPEAKERS.TXT")
_PART = re.compile(r"(?:^|/)((?:train|dev|test)(?:-[a-z0-9]+)+)/")


class CommonVoice(Layout):
    """For each language, a TSV file for each split, and the recordings in clips/."""

    expects = "train.tsv, dev.tsv and test.tsv beside clips/"

    @cached_property
    def _tables(self) -> dict[str, list[str]]:
        """The tables of clips in each language's folder."""
        tables, listed = dict[str, list[str]](), {p for p in self.listing if p.endswith(".tsv")}
        for folder in sorted({posixpath.dirname(path) for path in listed}):
            if self.finder.store.names(folder).get("clips"):
                paths = (posixpath.join(folder, name) for name in _SPLIT_FILES + _OTHER_FILES)
                tables[folder] = [path for path in paths if path in listed]
        return tables

    def find_manifests(self) -> list[str]:
        return [
            path
            for paths in self._tables.values()
            for path in [p for p in paths if posixpath.basename(p) in _SPLIT_FILES] or paths[:1]
        ]

    def is_recognised(self) -> bool:
        headers = (next(self.text_blocks(path), "") for path in self.find_manifests()[:1])
        return any({"path", "sentence"} <= {*text.partition("\n")[0].split()} for text in headers)

    def accounted_for(self) -> list[str]:
        """The other tables repeat the splits' clips, or tell of their review and their length."""
        folders = {*self._tables, *(posixpath.join(each, "clips") for each in self._tables)}
        paths = (path for path in self.listing if posixpath.dirname(path) in folders)
        return [path for path in paths if suffix_of(path) == ".tsv" or media_kind(path) == "audio"]

    def records(self) -> Iterator[Record]:
        self.assets = [Asset(("audio",), Type("audio"))]
        csv = self.subset.csv
        # Quotes in a sentence are part of it.
        csv = replace(csv, delimiter=csv.delimiter or "\t", quoting=bool(csv.quoting))
        for split, path in self.manifests:
            reading = Reading(path, self.findings.append, csv, columns=["path", "sentence"])
            clips = posixpath.join(posixpath.dirname(path), "clips")
            for chunk in read_manifest(self.finder, self.finder.file(path), reading):
                for values, line in zip(chunk.values, chunk.lines, strict=True):
                    try:
                        yield Record(split, _row(values, clips), path, line)
                    except BadRecord as error:
                        self.bad_row(path, str(error), line)
        if not self.subset.manifests:
            read = {path for _, path in self.manifests}
            others = [p for paths in self._tables.values() for p in paths if p not in read]
            self.left_out(others, "not train, dev or test, nor named by `manifest`")


def _row(values: Values, clips: str) -> Values:
    if not (name := values.get("path")):
        raise BadRecord("the row has no `path`. Name its clip there.")
    for column in _COUNTS:
        if votes := values.get(column):
            if not (votes.isdecimal() and len(votes) < 19):
                raise BadRecord(f"{column} is {brief(votes)}. Write a count there.")
            values[column] = int(votes)
        elif column in values:
            values[column] = None
    ending = "" if suffix_of(name) else ".mp3"  # the first releases left it off
    return {"audio": posixpath.join(clips, name + ending)} | values


class LibriSpeech(Layout):
    """PART/SPEAKER/CHAPTER/ holds recordings, and a `.trans.txt` with a line for each."""

    expects = "a file such as 19-198.trans.txt beside each chapter's recordings"

    def find_manifests(self) -> list[str]:
        return [path for path in self.listing if path.endswith(".trans.txt")]

    def accounted_for(self) -> list[str]:
        others = (p for p in self.listing if p.endswith(_CATALOGUES) or media_kind(p) == "audio")
        return [*self.find_manifests(), *others]

    def split_of(self, path: str, own: str | None = None) -> str:
        """A split's name cannot hold a hyphen, so dev-clean becomes dev_clean."""
        part = _PART.search(f"{posixpath.basename(self.finder.root)}/{path}")
        return super().split_of(path, part[1].replace("-", "_") if part else own)

    def records(self) -> Iterator[Record]:
        self.assets = [Asset(("audio",), Type("audio"))]
        # A copy that has been converted to WAV often lies beside the original.
        sounds = [path for path in self.listing if media_kind(path) == "audio"]
        recordings = {posixpath.splitext(path)[0]: path for path in reversed(sounds)}
        used = set()
        for split, path in self.manifests:
            for line, text in self.entries(path):
                if not (match := _LINE.fullmatch(text)):
                    complaint = f"{brief(text)} is not like `19-198-0001 THE WORDS`. Correct it."
                    self.bad_row(path, complaint, line)
                    continue
                place = posixpath.join(posixpath.dirname(path), match[1])
                used.add(audio := recordings.get(place, f"{place}.flac"))
                values = {"id": match[1], "audio": audio, "text": match[4] or ""}
                speaker = {"speaker_id": int(match[2]), "chapter_id": int(match[3])}
                yield Record(split, values | speaker, path, line)
        self.left_out([path for path in sounds if path not in used], "in no transcript")
