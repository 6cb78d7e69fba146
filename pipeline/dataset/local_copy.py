"""A published subset's files as `load_dataset` reads them, with only one on this disk at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import filterfalse
from pathlib import Path
from typing import Any

from ..errors import TargetError
from ..model.shards import Blob
from ..storage.media import media_kind
from ..targets.target import CARD
from .published import Published

_BATCH_ROWS = 256


class LocalCopy:
    """A folder with the dataset's card, in which each data file is empty until it is held."""

    def __init__(self, published: Published, subset: str, folder: Path) -> None:
        self._published, self._subset = published, subset
        self._root, self._cache = folder.resolve() / "dataset", folder / "cache"
        for path in published.files:
            if published.is_loaded(path) or path.endswith(".parquet"):
                self._file(path).touch()
        if published.card.text:
            self._file(CARD).write_bytes(published.card.text.encode())
        self._opened: tuple[Any, Any] | None = None

    def _file(self, path: str) -> Path:
        if ".." in Path(path).parts or not (file := self._root / path).is_relative_to(self._root):
            raise TargetError(f"{self._published.target.name} lists {path!r}, which is outside it.")
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    @contextmanager
    def holding(self, path: str) -> Iterator[Blob]:
        with self._file(path).open("wb") as file:
            blob = self._published.copy(path, file)
        yield blob
        self._file(path).write_bytes(b"")

    def tables(self, split: str, path: str) -> Iterator[Any]:
        """The rows that a reader gets from a file that is being held, as Arrow tables."""
        files, splits = self._opened = self._opened or self._open(path)
        expected = self._published.splits(self._subset)[split]
        if len(files[split]) != len(expected):
            raise ValueError(f"it takes {len(files[split])} files for {split}, not {len(expected)}")
        part = splits[split].shard(len(expected), expected.index(path))
        yield from part.with_format("arrow").iter(_BATCH_ROWS)

    def tables_of_media(self, split: str) -> Iterator[Any]:
        """The rows that a reader gets from a folder of media. No media file is fetched."""
        import datasets

        with ExitStack() as stack:
            for path in filterfalse(media_kind, self._published.paths(self._subset)):
                stack.enter_context(self.holding(path))
            splits = datasets.load_dataset(
                str(self._root), self._subset, cache_dir=str(self._cache), streaming=True
            )
            yield from splits[split].with_format("arrow").iter(_BATCH_ROWS)

    def path_in_dataset(self, path: str) -> str:
        """For a path that a reader gets, which may be like `zip://a.png::/copy/images.zip`."""
        member, _, file = path.rpartition("::")
        if not Path(file).is_relative_to(self._root):
            return path
        inside = Path(file).relative_to(self._root).as_posix()
        return f"{inside}/{member.partition('://')[2]}" if member else inside

    def _open(self, held: str) -> tuple[Any, Any]:
        """Where the card gives no features, the first file does."""
        import datasets

        builder = datasets.load_dataset_builder(
            str(self._root), self._subset, cache_dir=str(self._cache)
        )
        files = builder.config.data_files
        listed = self._published.splits(self._subset)[next(iter(files))]
        first = next(filter(self._published.files.__contains__, listed))
        with nullcontext() if first == held or builder.info.features else self.holding(first):
            return files, builder.as_streaming_dataset()
