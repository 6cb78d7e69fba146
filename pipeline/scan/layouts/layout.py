"""What every layout has in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property, wraps
from typing import ClassVar, NamedTuple, TypeVar

from ...config.model import SPLIT_SLOT
from ...errors import DataError
from ...execution.threads import io_map
from ...model.assets import File
from ...model.findings import Fault, fatal_faults
from ...model.questions import question
from ...model.values import Rows, Values
from ...readers.reading import Reading, runs
from ...readers.text import TextFile, split_lines
from ...storage.media import media_kind
from ...storage.split_names import split_mentioned
from ..discovery import grouped, some_files
from ..patterns import named_manifests
from ..source import Part, Source

R = TypeVar("R")

_CHUNK_BYTES = 8_000_000


class Record(NamedTuple):
    """One row, and where it came from."""

    split: str
    values: Values
    file: str
    line: int = 0
    size: int = 0  # of its values, roughly, if they may be large


class BadRecord(Fault):
    """An annotation that cannot be used. Its row is a problem, and is left out."""

    def __init__(self, complaint: str, line: int = 0, path: str = "") -> None:
        """`path` is the annotation's, if that is not the file which the row comes from."""
        super().__init__("bad_row", complaint)
        self.line, self.path = line, path


class Layout(Source):
    """Turns a folder into rows."""

    expects: ClassVar[str]
    """What the folder should hold, for the message when it does not."""
    asset_base = ""
    """The folder that the paths in its rows start from."""

    # What each layout supplies.

    @abstractmethod
    def find_manifests(self) -> list[str]:
        """The files that hold the rows or the annotations, if `manifest` does not name them."""

    @abstractmethod
    def records(self) -> Iterator[Record]: ...

    def is_recognised(self) -> bool:
        """Whether the folder is plainly of this layout. `init` asks."""
        return bool(self.find_manifests())

    def other_inputs(self) -> Iterable[str]:
        """The files besides the manifests that `records` reads."""
        return ()

    def accounted_for(self) -> Iterable[str]:
        """The files that are part of the layout. With no config, any other data is a question."""
        return [*self.find_manifests(), *self.other_inputs()]

    # What the scan uses.

    @cached_property
    def manifests(self) -> list[tuple[str, str]]:
        """The split and the path of each manifest."""
        named = named_manifests(self.subset, self.finder)
        if named and (self.subset.split_is_named or self.subset.has_slot(SPLIT_SLOT)):
            return [(split, path) for split, paths in named.items() for path in paths]
        paths = [path for each in named.values() for path in each] or self.find_manifests()
        if not paths:
            raise DataError(
                f"Expected {self.expects}, and {self.folder} has "
                "none. Name the files with `manifest:`, or the right folder with --root."
            )
        return list(zip(self.splits_of(paths), paths, strict=True))

    def find_inputs(self) -> None:
        self.files, self.names = self.input_files(), self.listing

    def input_files(self) -> list[File]:
        """The files that the rows are read from. One that cannot be used is reported by `read`."""
        paths = [*(path for _, path in self.manifests), *self.other_inputs()]
        self.finder.prefetch(paths)
        if self.subset.manifests:
            for _, path in self.manifests:
                self.finder.file(path)  # a slip in the config, which no --on-error excuses
        return [file for file in map(self.finder.probe, paths) if isinstance(file, File)]

    def read(self) -> Iterator[Part]:
        """Splits may take turns, but each keeps its own order."""
        with fatal_faults():
            for run in runs(self.records(), lambda record: record.size, _CHUNK_BYTES):
                for split, records in grouped(run, lambda record: record.split).items():
                    _, values, files, lines, _ = map(list, zip(*records, strict=True))
                    rows = Rows("", "", values, files, lines)
                    yield from self.placed([rows], split, self.asset_base)

    # What the layouts share.

    def splits_of(self, paths: list[str]) -> list[str]:
        """The split of each manifest."""
        return list(map(self.split_of, paths))

    def split_of(self, path: str, own: str | None = None) -> str:
        """The config's split, or else the layout's `own`, or else one that the path mentions."""
        if self.subset.split_is_named:
            return self.subset.split
        return own or split_mentioned(path) or self.subset.split

    @property
    def folder(self) -> str:
        """The folder that is read, in full, for messages."""
        return f"{self.finder.root}/{self.base}".removesuffix("/")

    @cached_property
    def images(self) -> list[str]:
        return [path for path in self.listing if media_kind(path) == "image"]

    def text_blocks(self, path: str) -> Iterator[str]:
        """A text file, in blocks of whole lines."""
        reading = Reading(path, self.findings.append, self.subset.csv)
        file = self.finder.file(path)
        with self.finder.store.open(file) as stream:
            yield from TextFile(stream, reading).whole_lines()

    def entries(self, path: str) -> Iterator[tuple[int, str]]:
        """The lines of a list that are not blank, each with its number."""
        for number, line in enumerate(split_lines("".join(self.text_blocks(path))), 1):
            if line.strip():
                yield number, line.strip()

    def read_each(
        self,
        read: Callable[[str], R],
        places: Iterable[tuple[str, str]],
        size: Callable[[str], int] = lambda _: 0,
    ) -> Iterator[tuple[str, str, R]]:
        """Each split and path with what was read there, in order. A failure becomes a problem.

        Over a network, many are read at once. `size` limits how many, if the results may be large.
        """

        @wraps(read)  # `io_map` remembers by name which functions wait
        def attempt(path: str) -> R | Fault:
            try:
                return read(path)
            except Fault as error:
                return error.with_traceback(None)

        for run in runs(places, lambda place: size(place[1]), _CHUNK_BYTES):
            results = io_map(attempt, [path for _, path in run])
            for (split, path), result in zip(run, results, strict=True):
                if isinstance(result, Fault):
                    self.problem(result, path)
                else:
                    yield split, path, result

    def size_of(self, path: str) -> int:
        return file.size if isinstance(file := self.finder.probe(path), File) else 0

    def problem(self, error: Fault, path: str) -> None:
        if isinstance(error, BadRecord):
            self.bad_row(error.path or path, str(error), error.line)
        else:
            self.bad_row(path, str(error))

    def in_no_split(self, images: list[str], annotated: Container[str], lists: str) -> None:
        """Report images that `lists` do not name. Annotated ones are a question."""
        if lost := [path for path in images if path in annotated]:
            text = f"annotated, but left out: {some_files(lost)}. To publish them, add them to"
            self.findings.append(question("left_out", f"{text} {lists}."))
        self.left_out([path for path in images if path not in annotated], f"not in {lists}")
