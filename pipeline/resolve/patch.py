"""What only a patch's rows need: which cells they give, and a key that names a file."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ..config.model import Subset
from ..errors import ConfigError, DataError
from ..model.arrays import Column, Numbers, file_parts, numbers
from ..model.assets import Asset, published_names
from ..model.fields import GIVEN, KEY_PATH, FieldPath, field_label, named_columns
from ..model.findings import Fault
from ..model.phrases import nearest
from ..model.schema import NULL, STRING, Type, leaves_of
from ..model.shards import KEYLESS, Identity
from ..schema.features import type_label
from ..schema.unify import unify
from .draft import Draft
from .shape import Shaper
from .stage import ResolveJob


class PatchShaper(Shaper):
    """Adds the column `GIVEN`, and `KEY_PATH` if rows are known by a file that need not be here."""

    def __init__(self, job: ResolveJob, published: Type) -> None:
        """The published fields count as seen first, and then the columns that the patch adds."""
        super().__init__(job, ())
        leaves = leaves_of(self.declared.items()).items()
        self.declared = {at: _agreed(at, published.at(at) or NULL, leaf) for at, leaf in leaves}
        self.observed.add_published(published)
        for path in self.declared:
            self.observed.ensure(path)
        if job.subset.adds_columns:
            for name in dict.fromkeys(name for batch in job.batches for name in batch.columns):
                self.observed.ensure((name,))
        self._names = list(map(str, self.observed.children))
        self._key_file = _key_file(job.subset, self.assets)
        self._given: dict[str, None] = {}  # the source's own names for its columns
        self._unknown: set[str] = set()

    def identity(self) -> Identity:
        if not (key := super().identity()):
            return KEYLESS  # the published rows have no path to be known by
        hidden = self._key_file.published[0] if self._key_file else None
        return Identity("key", tuple(KEY_PATH if name == hidden else name for name in key.fields))

    def shape(self, draft: Draft) -> None:
        if self._subset.mode == "delete" and self._subset.format == "lines":
            lines, type_ = draft.columns.pop("text")  # a key on each line
            is_blank = pc.equal(pc.utf8_trim_whitespace(lines), "")
            draft.columns[self._subset.key[0]] = Column(pc.if_else(is_blank, None, lines), type_)
            draft.lost |= numbers(is_blank, True)
        self._given |= dict.fromkeys(draft.columns)
        sparse = draft.batch.sparse.intersection(draft.columns)
        absent = {name: numbers(draft.columns[name].array.is_null()) for name in sparse}
        paths = self._key_paths(draft, self._key_file, absent) if self._key_file else None
        super().shape(draft)
        self._refuse_unknown(draft)
        renamed = published_names(self.assets, absent)
        absent = dict(zip(renamed, absent.values(), strict=True))
        given = np.zeros((len(draft.batch), len(self._names)), bool)
        for at, name in enumerate(self._names):
            if name in draft.columns:
                given[:, at] = ~absent[name] if name in absent else True
        draft.columns[GIVEN] = Column(_given_text(given), STRING)
        if self._key_file:
            located = draft.columns.get(str(self._key_file.published[0]))
            if located and located.type.is_file:
                paths = pc.coalesce(file_parts(located.array)[1], paths)
            draft.columns[KEY_PATH] = Column(paths, STRING)

    def _key_paths(self, draft: Draft, asset: Asset, absent: dict[str, Numbers]) -> pa.Array:
        """The published paths that the cells stand for. A path with no file only names a row."""
        name = str(asset.field[0])
        column = draft.columns.get(name) or Column.nulls(len(draft.batch), STRING)
        if column.type.family not in ("text", "cell"):
            return pa.nulls(len(draft.batch), pa.string())
        paths, finder = column.array.to_pylist(), self._finder
        usable = {}
        for at, text in enumerate(paths):
            with suppress(Fault):
                if text and text.strip():
                    usable[at] = finder.normalise(text, draft.batch.base, asset)
        is_upsert, is_here = self._subset.mode == "upsert", np.zeros(len(paths), bool)
        finder.prefetch(p for p in usable.values() if is_upsert or finder.is_named_by_content(p))
        for at, path in usable.items():
            paths[at], is_here[at] = finder.published_name(path), is_upsert and finder.probe(path)
        absent[name] = ~is_here
        draft.columns[name] = Column(pc.if_else(is_here, column.array, None), column.type)
        return pa.array(paths, pa.string())

    def _refuse_unknown(self, draft: Draft) -> None:
        """A column that is not published is more often misspelt than new."""
        for name in [name for name in draft.columns if name not in self._names]:
            first = int(numbers(draft.columns.pop(name).array.is_valid()).argmax())
            if name not in self._unknown:
                self._unknown.add(name)
                draft.report(first, Fault("unknown_column", nearest(name, self._names)), name)

    def refuse_unknown_names(self) -> None:
        """A patch may lack any column that the config speaks of, except its key."""
        if not self._given:
            return
        made = [a.published[0] for a in self.assets if a.template or a.field[0] in self._given]
        for name in self._subset.key:
            if self._given.keys().isdisjoint(named_columns([name])) and name not in made:
                raise DataError(
                    f"{self._subset.name} is known by {name!r}, and no row of the patch has that "
                    f"column. {nearest(name, self._given)}"
                )


def _key_file(subset: Subset, assets: list[Asset]) -> Asset | None:
    """The key column that holds files, if there is one, unless rows are only added."""
    if subset.mode == "append":
        return None
    keyed = (asset for asset in assets if {asset.field[0], asset.published[0]} & {*subset.key})
    return next((asset for asset in keyed if len(asset.field) == 1 and not asset.template), None)


def _agreed(path: FieldPath, old: Type, declared: Type) -> Type:
    """A patch may declare a wider type, to which any published value converts."""
    if old.kind == declared.kind == "class_label":
        shorter, longer = sorted((old.names, declared.names), key=len)
        if longer[: len(shorter)] == shorter:
            return replace(old, names=longer)
    elif old.is_file or declared.is_file:
        if old.kind == declared.kind:
            return old
        if old == NULL or (old.family, declared.kind) in (("struct", "binary"), ("text", "text")):
            return declared
    elif old == NULL or declared.family in ("json", "text") or unify([old, declared]) == declared:
        return declared
    raise ConfigError(
        f"{field_label(path)} is published as {type_label(old)}, and a patch cannot make it "
        f"{type_label(declared)}. Take it out of `columns` and `assets`, or change the published "
        "column first, with `edit --cast`."
    )


def _given_text(given: Numbers) -> pa.Array:
    """Each row's flags as a text of 0s and 1s, with a digit for each column of the schema."""
    ends = np.arange(len(given) + 1, dtype=np.int32) * given.shape[1]
    digits = given.astype(np.uint8) + ord("0")
    return pa.StringArray.from_buffers(len(given), pa.py_buffer(ends), pa.py_buffer(digits))
