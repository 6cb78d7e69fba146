"""What an edit makes of each field. It renames classes, casts, drops and renames, in that order."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from ..config.edit import Edit
from ..dataset.index import Remembered
from ..errors import ConfigError
from ..model.arrays import Column, Columns
from ..model.batches import Places
from ..model.fields import EACH, FieldPath, field_label, is_within, named_fields, parse_field
from ..model.phrases import nearest
from ..model.schema import MEDIA_KINDS, NULL, Type
from ..model.shards import KEYLESS, Identity
from ..schema.convert import convert
from ..schema.labels import with_new_classes


def path_in(schema: Type, name: str) -> FieldPath | None:
    return next((path for path in named_fields([name]) if schema.at(path)), None)


class FieldMap:
    """An edit, as far as one subset has its fields. `labels_at` gives a field's distinct values."""

    def __init__(
        self, edit: Edit, schema: Type, labels_at: Callable[[FieldPath], set[str]]
    ) -> None:
        self.before = schema
        self.relabelled = schema  # in which a class may now share its name with another
        self.converted = schema  # once the classes are merged, and the fields cast and dropped
        self.renamed: dict[FieldPath, str] = {}
        self.named: list[FieldPath] = []  # every field that the edit names
        for name, classes in edit.rename_class.items():
            if path := _leaf_in(schema, name):
                own = schema.at(path) or NULL
                shared, merged = _class_names(name, own.names, classes)
                self.relabelled = self.relabelled.with_leaf(path, replace(own, names=shared))
                self.converted = self.converted.with_leaf(path, replace(own, names=merged))
                self.named.append(path)
        old_names = {new: old for old, new in edit.rename.items()}
        for name, type_ in edit.cast.items():
            if path := path_in(schema, name) or path_in(schema, old_names.get(name, name)):
                self.converted = self.converted.with_leaf(
                    path, _cast_type(schema, path, type_, labels_at)
                )
                self.named.append(path)
        for path in filter(None, (path_in(schema, name) for name in edit.drop)):
            self.converted = _without(self.converted, path)
            self.named.append(path)
        for name, new in edit.rename.items():
            if path := path_in(self.converted, name):
                self.renamed[path] = new.removeprefix(f"{field_label(path[:-1])}.")
                self.named.append(path)

    @cached_property
    def after(self) -> Type:
        return self._with_new_names(Column.nulls(0, self.converted), ()).type

    def new_path(self, path: FieldPath) -> FieldPath | None:
        """None if the field is dropped."""
        if not self.converted.at(path[:1]) or any(
            is_within(path, each) and not self.converted.at(each) for each in self.named
        ):
            return None
        return tuple(self.renamed.get(path[: at + 1], step) for at, step in enumerate(path))

    def new_name(self, name: str) -> str | None:
        """The same for a field as a config names it."""
        path = path_in(self.relabelled, name) or parse_field(name)
        new = self.new_path(path)
        if new is None:
            return None
        return name if new == path else field_label(new)

    def apply(self, columns: Columns, places: Places) -> Columns:
        columns = {
            name: Column(each.array, self.relabelled.fields[name]) for name, each in columns.items()
        }
        return {
            self.renamed.get((name,), name): self._with_new_names(column, (name,))
            for name, column in convert(columns, self.converted, places).items()
        }

    def _with_new_names(self, column: Column, path: FieldPath) -> Column:
        if not any(is_within(each, path) and each != path for each in self.renamed):
            return column
        children: dict[str | None, Column] = {}
        for step, child in column.children().items():
            name = self.renamed.get((*path, step), step)
            if name in children:
                raise ConfigError(
                    f"--rename: there is a field {field_label((*path, name))!r} already. Drop "
                    "that one, or choose another name."
                )
            children[name] = self._with_new_names(child, (*path, step))
        return column.with_children(children)

    def identity(self, old: Identity) -> Identity:
        fields = [self.new_name(name) for name in old.fields]
        if None not in fields:
            return Identity(old.by, tuple(map(str, fields)))
        if old.by == "key":
            raise ConfigError(
                f"--drop: {', '.join(old.fields)} is the key. Upload the dataset with another key "
                "first, or keep the column."
            )
        return KEYLESS

    def remembered(self, old: Remembered) -> Remembered:
        """Remembered settings follow a renamed field, and go with a dropped one."""
        settings = dict(old.settings)
        for key in {"columns", "assets"} & settings.keys():
            settings[key] = self._by_new_names(settings[key])
        if "expect" in settings:
            settings["expect"] = self._rules(settings["expect"])
        settings = {key: each for key, each in settings.items() if each != {}}
        # A dropped column still picks the shares, since the source may go on having it.
        shared_by = sorted({self.renamed.get((name,), name) for name in old.shared_by})
        return replace(old, settings=settings, shared_by=tuple(shared_by))

    def _rules(self, expect: dict[str, Any]) -> dict[str, Any]:
        rules: dict[str, Any] = {}
        for rule, fields in expect.items():
            if rule in ("max_removed", "schema"):
                rules[rule] = fields
            elif isinstance(fields, dict):
                rules[rule] = self._by_new_names(fields)
            else:
                names = [fields] if isinstance(fields, str) else fields
                rules[rule] = list(self._by_new_names(dict.fromkeys(names)))
        return {rule: fields for rule, fields in rules.items() if fields not in ([], {})}

    def _by_new_names(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {new: each for name, each in settings.items() if (new := self.new_name(name))}


def _leaf_in(schema: Type, name: str) -> FieldPath | None:
    """A list of labels is named as the list."""
    path = path_in(schema, name)
    while path and (schema.at(path) or NULL).item:
        path = (*path, EACH)
    return path


def _class_names(
    field: str, names: tuple[str, ...], classes: dict[str, str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Each class's new name, and the classes that are left once those of one name are merged."""
    if not names:
        raise ConfigError(
            f"--rename-class: {field} has no classes. Use --cast {field}=class_label."
        )
    for old, new in classes.items():
        if old not in names and new not in names:
            raise ConfigError(
                f"--rename-class: {field} has no class {old!r}. {nearest(old, names)}"
            )
    shared = tuple(classes.get(name, name) for name in names)
    staying = {name for name in names if name not in classes}
    merged = (
        new for old, new in zip(names, shared, strict=True) if old == new or new not in staying
    )
    return shared, tuple(dict.fromkeys(merged))


def _cast_type(
    schema: Type, path: FieldPath, type_: Type, labels_at: Callable[[FieldPath], set[str]]
) -> Type:
    old = schema.at(path) or NULL
    if type_.item:
        return replace(type_, item=_cast_type(schema, (*path, EACH), type_.item, labels_at))
    if type_.kind in MEDIA_KINDS and not (old.is_file or old.family == "bytes"):
        raise ConfigError(
            f"--cast: {field_label(path)} holds no files, so it cannot become {type_.kind}. Read "
            "them in a transform."
        )
    if type_.kind == "class_label" and not type_.names:
        return old if old.names else replace(type_, names=with_new_classes((), labels_at(path)))
    return type_


def _without(schema: Type, path: FieldPath) -> Type:
    parent = schema.at(path[:-1]) or NULL
    fields = {name: each for name, each in parent.fields.items() if name != path[-1]}
    if parent.fields and not fields:
        whole = f"Drop {field_label(path[:-1])} itself." if path[:-1] else "Keep one."
        raise ConfigError(f"--drop: {field_label(path)} is the last field there. {whole}")
    return schema.with_leaf(path[:-1], replace(parent, fields=fields)) if parent.fields else schema
