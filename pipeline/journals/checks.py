"""What `write` checks, so that a bad row is refused while its job can still mend it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import xxhash

from ..build.checks import check
from ..build.screening import Screening
from ..config.expect import Rule
from ..config.model import Subset
from ..errors import ConfigError
from ..expect.values import tests_for
from ..model import limits
from ..model.arrays import values_at
from ..model.assets import Asset
from ..model.columns import to_column, to_values
from ..model.fields import (
    EACH,
    FieldPath,
    field_label,
    is_within,
    named_columns,
    parse_field,
    slots,
)
from ..model.findings import Fault, Finding, brief
from ..model.phrases import nearest
from ..model.questions import secret_found
from ..model.schema import STRING, Type
from ..model.secrets import hints, secret_in
from ..model.values import Values, as_mapping, pack, plain
from ..readers.objects import ObjectTypes
from ..schema.declared import value_reader
from ..schema.features import type_label
from ..storage.finder import Finder
from ..storage.urls import is_url
from .journal import Journal, Types
from .keys import KeyTable, PublishedKeys, key_hash, key_of
from .row_types import BadRow, as_written, grown, implied_types, unpublished_fields

_TAKEN = (
    "the key {!r} is {} already, with other values. Ask `key in out` before making a row. "
    "To change one, upload it with mode='upsert'."
)


class Prepared(NamedTuple):
    """A row that has passed the checks which depend on no other row."""

    values: Values  # plain, with the bytes of its files
    types: Types
    key: str
    digest: int


class RowChecks:
    def __init__(
        self,
        subset: Subset,
        schema: Type | None,
        open_finder: Callable[[], Finder],
    ) -> None:
        """`schema` is the published one. With none, rows may have any columns."""
        self.subset, self._open_finder = subset, open_finder
        self._written = KeyTable()
        self.published: PublishedKeys | None = None
        source_names = {str(each.published[0]): str(each.field[0]) for each in subset.assets}
        self._key = [source_names.get(name, name) for name in subset.key]
        self._rules, self._screening = _ValueRules(subset), Screening.of(subset)
        self._schema, self._assets = Type("struct"), list(subset.assets)
        self._set_schema(as_written(schema or Type("struct"), subset))
        self._columns = set(self._schema.fields) if schema else None

    def _set_schema(self, schema: Type) -> None:
        if schema is not self._schema:
            known = {path: Asset(path, type_) for path, type_ in schema.assets()}
            self._assets = [*(known | {each.field: each for each in self.subset.assets}).values()]
            self._schema = schema

    def learn(self, journal: Journal) -> None:
        """Take in the keys and the types of another writer's rows."""
        for segment in journal.segments():
            for _, values in segment.rows():
                if key := self._key_of(values):
                    self._written.add(key_hash(key), xxhash.xxh3_64_intdigest(_packed(values)))
                with suppress(BadRow):  # its flush will set it aside
                    self._set_schema(grown(self._schema, values, (), segment.types))
        if self._columns is not None:
            self._columns = set(self._schema.fields)

    def knows(self, key: object) -> bool:
        if not self._key:
            raise ConfigError("`in` asks for a key, and this writer has none. Give it `key=`.")
        parts = list(key) if len(self._key) > 1 and isinstance(key, tuple | list) else [key]
        if len(parts) != len(self._key):
            raise ConfigError(f"The key is {', '.join(self._key)}. Ask for a tuple of those.")
        try:
            hash_ = key_hash(key_of(plain(parts)))
        except Fault:
            raise ConfigError(f"{brief(key)} cannot be a key. Give text or a number.") from None
        return self._written.get(hash_) is not None or hash_ in (self.published or ())

    def prepare(self, row: Any, types: Types) -> Prepared:
        """Threads may call this side by side."""
        try:
            if not (fields := as_mapping(row)):
                raise Fault("hook_result", brief(row))
            if (keep := self.subset.keep) is not None:
                needed = named_columns([*keep, *self._key, self.subset.split_column or ""])
                fields = {name: value for name, value in fields.items() if name in needed}
            values, objects = plain(fields), ObjectTypes(times=True)
            objects.observe(fields)
            types = implied_types(objects) | types
            embedded = self._embed_files(values, types)
            packed = _packed(values)
            if len(packed) - embedded > limits.ROW_BYTES:
                raise Fault("row_too_large", limits.ROW_BYTES)
            if embedded > limits.ASSET_BYTES:
                raise Fault(
                    "bad_row",
                    f"its files take {embedded:,} bytes, and a writer's limit is "
                    f'{limits.ASSET_BYTES:,}. Add this row with `upload`, `mode="append"` and '
                    "`embed: false`.",
                )
        except Fault as fault:
            raise BadRow(fault) from None
        except UnicodeError:
            raise BadRow(Fault("hook_result", "text that is not valid Unicode")) from None
        except RecursionError:
            raise BadRow(Fault("hook_result", "a value that is nested too deeply")) from None
        self._rules.check(values, packed)
        return Prepared(values, types, self._key_of(values), xxhash.xxh3_64_intdigest(packed))

    def admit(self, row: Prepared, keep: Callable[[Values, Types], None]) -> None:
        """Check the row against all earlier ones, and `keep` it unless it repeats one."""
        values = row.values
        if self._columns is not None and not values.keys() <= self._columns:
            name = next(name for name in values if name not in self._columns)
            raise BadRow(Fault("unknown_column", nearest(name, self._columns)), (name,))
        for path, type_ in row.types.items():
            if type_.kind == "duration":
                self._refuse_other_unit(path, type_)
        schema = grown(self._schema, values, (), row.types)
        if self._key and not self._is_new(row):
            return
        keep(values, row.types)
        if self._key:
            self._written.add(key_hash(row.key), row.digest)
        self._set_schema(schema)

    def _refuse_other_unit(self, path: FieldPath, duration: Type) -> None:
        """A duration's plain value is a count, which means something else in another unit."""
        declared = dict((*self.subset.recalled_columns, *self.subset.columns))
        old = declared.get(path) or self._schema.at(path)
        if old and old.kind == "duration" and old != duration:
            complaint = f"this is {type_label(duration)}. Cast it to the field's {type_label(old)}."
            raise BadRow(Fault("bad_row", complaint), path)

    def _is_new(self, row: Prepared) -> bool:
        """A row that looks like the published one is kept too, for its append to compare."""
        field = (self._key[0],)
        if not row.key:
            if missing := [name for name in self._key if name.split(".")[0] not in row.values]:
                hint = nearest(missing[0], row.values)
                raise BadRow(
                    Fault("bad_row", f"the row lacks this column of the key. {hint}"), field
                )
            raise BadRow(Fault("missing_key"), field)
        earlier = self._written.get(hash_ := key_hash(row.key))
        if earlier not in (None, row.digest):
            raise BadRow(Fault("bad_row", _TAKEN.format(row.key, "written")), field)
        if self.published and self.published.differs(hash_, row.values):
            raise BadRow(Fault("bad_row", _TAKEN.format(row.key, "published")), field)
        return earlier is None

    def _key_of(self, values: Values) -> str:
        parts = []
        for name in self._key:
            if name in values:
                part = values[name]
            else:
                part = next((holder[at] for holder, at in slots(values, parse_field(name))), None)
            is_file = type(part) is dict and part.keys() == {"bytes", "path"}
            parts.append(part["path"] if is_file else part)
        return key_of(parts) if parts else ""

    def _embed_files(self, values: Values, types: Types) -> int:
        """Put each file's bytes in its cell, so that the job may delete it. Returns their size."""
        implied = {path: Asset(path, each) for path, each in types.items() if each.is_file}
        size = 0
        for asset in (implied | {each.field: each for each in self._assets}).values():
            for holder, at in slots(values, asset.field):
                try:
                    holder[at] = cell = self._embedded(holder[at], asset)
                except Fault as fault:
                    raise BadRow(fault, asset.field) from None
                if isinstance(cell, dict):
                    size += len(cell["bytes"])
        return size

    def _embedded(self, cell: Any, asset: Asset) -> Any:
        if isinstance(cell, dict) and cell and cell.keys() <= {"bytes", "path"}:
            content, path = cell.get("bytes"), cell.get("path")
        else:
            content, path = (cell, None) if isinstance(cell, bytes) else (None, cell)
        if not isinstance(content, bytes | None) or not isinstance(path, str | None):
            raise Fault("not_a_path", brief(cell))
        if content is None:
            if not path or not path.strip():
                return None
            if asset.download and is_url(path.strip()):
                return path  # the flush fetches it
            finder = self._open_finder()  # a new one, since a job may use one name for every file
            file = finder.file(finder.normalise(path, self.subset.base or ""))
            content, path = finder.read(file), file.path
        name, field = path or asset.label, field_label(asset.published)
        data = memoryview(bytearray(content))  # screening may take a GPS position out of it
        check(name, data, asset.type, self.subset.check == "full")
        if finding := self._screening.screen(name, data, asset.type.kind, field):
            raise BadRow(finding)
        return {"bytes": bytes(data), "path": path}


def _packed(values: Values) -> bytes:
    """The same for rows that differ only in the order of their columns."""
    return pack(sorted(values.items()))


class _ValueRules:
    """The checks that judge each value by itself: secrets, declared types and `expect`."""

    def __init__(self, subset: Subset) -> None:
        self._accepted, self._unpublished = subset.accept, unpublished_fields(subset)
        self._readers = {
            path: value_reader(leaf)
            for top, type_ in (*subset.recalled_columns, *subset.columns)
            for path, leaf in type_.leaves(top)
            if not leaf.is_file
        }
        renamed = {asset.published[0] for asset in subset.assets if asset.rename}
        rules = [rule for rule in subset.expect.rules if rule.field[0] not in renamed]
        # These go first, so that no other complaint quotes what they forbid.
        self._rules = [rule for rule in rules if rule.name == "forbid"]
        for rule in self._rules:
            tests_for(rule, STRING)  # refuses a bad pattern
        self._rules += [rule for rule in rules if rule.name in ("not_null", "values", "range")]

    def check(self, values: Values, packed: bytes) -> None:
        """Raises BadRow. `packed` is the row as bytes, in which a secret is quick to rule out."""
        if any(True for _ in hints(packed)):
            self._refuse_secrets(values)
        for rule in self._rules:
            # The rule may suit the column's type and not yet this value's, as a date is text.
            with suppress(ConfigError):
                _refuse_broken(rule, values)
        for path, read in self._readers.items():
            try:
                for holder, at in slots(values, path):
                    read(holder[at])
            except Fault as fault:
                raise BadRow(fault, path) from None

    def _refuse_secrets(self, values: Values) -> None:
        for path, text in _texts(values, ()):
            is_published = not any(is_within(path, each) for each in self._unpublished)
            if is_published and (kind := secret_in(text)):
                finding = secret_found(kind, field=field_label(path))
                if finding.kind not in self._accepted:
                    raise BadRow(finding)


def _refuse_broken(rule: Rule, values: Values) -> None:
    name = str(rule.field[0])
    column = to_column([values.get(name)])
    if not (type_ := column.type.at(rule.field[1:])):
        return
    for path, test in tests_for(rule, type_):
        found, _ = values_at({name: column}, path)
        if len(found.array) and (is_broken := test(found)).any():
            is_shown = rule.name in ("values", "range")
            facts = [brief(to_values(found)[is_broken.argmax()])] if is_shown else []
            raise BadRow(Finding(f"expect_{rule.name}", (*facts,), field=field_label(path)))


def _texts(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, (*path, EACH))
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, (*path, name))
