"""Choosing each field's type, from all that was observed there.

For each field the first of these holds: what `columns` or `assets` declares; a feature that the
source states, such as Image; the published type, while the data fits it; what the values show.
A patch differs in one thing: the published types are among those observed, so its schema can only
widen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ..errors import DataError
from ..model import limits
from ..model.arrays import Column
from ..model.fields import EACH, FieldPath, field_label, is_within
from ..model.findings import Finding, notice, place
from ..model.schema import ASSET_KINDS, JSON, LIST, NULL, STRING, STRUCT, Type
from .convert import try_cast
from .declared import SPELT_AS_TEXT
from .features import type_label
from .labels import labels_in, with_new_classes
from .observed import PUBLISHED, Observed
from .unify import integer_type, unify

RESERVED_NAMES = ("__filename", "__fragment_index", "__batch_index", "__last_in_fragment")
_WORDS = {
    "bool": "true or false",
    "integer": "an integer",
    "float": "a fraction",
    "list": "a list",
    "struct": "an object",
}
_WIDE = "an integer that a float cannot hold"
# For each family, the others whose values it may be able to hold.
_TAKES = {family: {"text"} for family in SPELT_AS_TEXT} | {
    "integer": {"float"},
    "float": {"integer"},
    "decimal": {"text", "integer", "float"},
    "date32": {"text", "timestamp"},
    "timestamp": {"text", "date32"},
    "class_label": {"integer"},
    "duration": {"integer"},
}


def may_become_json(node: Observed) -> bool:
    """Whether the type here could depend on telling 1 from 1.0, or on the order of keys."""
    for each in node.walk():
        families = each.families().keys()
        if families & {"list", "struct"} and (len(families) > 1 or not each.children):
            return True
        if each.has_little_in_common():
            return True
        if each.ragged and any("float" in inner.families() for inner in each.walk()):
            return True
    return False


@dataclass
class Inference:
    """Chooses a subset's schema. Its conflicts, and notices on its choices, go to `findings`."""

    values_at: Callable[[FieldPath], Iterable[Column]]  # reads a field again, for a close look
    declared: dict[FieldPath, Type]  # leaves: by the config, or implied by the source's layout
    numbered: set[FieldPath]  # the class labels whose order the config gives
    known: list[Type]  # the published schema, then any that the source stated or hinted at
    findings: list[Finding] = field(default_factory=list)

    def schema(self, rows: Observed) -> Type:
        _refuse_past_limit(rows, ())
        for path in self.declared:
            rows.ensure(path)
        for name, column in rows.children.items():
            if name in RESERVED_NAMES:
                raise DataError(
                    f"{place(*column.first)}: Arrow keeps the name {name!r} for itself, so "
                    "`load_dataset` could not read this column. Rename or drop it."
                )
        return self._struct(rows, (), STRUCT, self.known)

    def _type(self, node: Observed, path: FieldPath, earlier: list[Type]) -> Type:
        declared, families = self.declared.get(path), node.families()
        if declared and (declared.kind != "class_label" or path in self.numbered):
            return declared
        if declared or "class_label" in families:
            return self._labels(node, path, [*earlier, declared or NULL])
        if "unsupported" in families:
            raise DataError(
                f"{place(*node.first)}: {field_label(path)} has the type "
                f"{node.seen[0].feature}, which Parquet cannot hold. Cast it, or `drop` it."
            )
        kept = (self._kept(node, path, type_, earlier) for type_ in earlier)
        type_ = next(filter(None, kept), None) or self._inferred(node, path, earlier)
        label = field_label(path)
        if type_ == JSON and not any(f.is_problem and f.field == label for f in self.findings):
            places = (each.huge for each in node.walk() if each.huge)
            self.findings += [Finding("huge_integer", (), *where, label) for where in places]
        return type_

    def _labels(self, node: Observed, path: FieldPath, earlier: list[Type]) -> Type:
        stated = [type_ for type_ in node.seen if type_.names]
        names = [name for type_ in (*earlier, *stated) for name in type_.names]
        is_named = len(stated) == len(node.types)
        names = [*with_new_classes(names, set() if is_named else self._labels_at(node, path))]
        if stated and list(stated[0].names) != names[: len(stated[0].names)]:
            self._notice(
                node,
                path,
                "the source numbers its classes otherwise than they are published. Each keeps its "
                "published number; to renumber them, list them under `columns`.",
            )
        return Type("class_label", names=tuple(names))

    def _labels_at(self, node: Observed, path: FieldPath) -> set[str]:
        labels: set[str] = set()
        for column in self.values_at(path):
            labels |= labels_in(column)
            if len(labels) > limits.CLASSES:
                complaint = f"has over {limits.CLASSES:,} classes"
                raise _refusal(place(*node.first), path, complaint, "string")
        return labels

    def _kept(self, node: Observed, path: FieldPath, old: Type, earlier: list[Type]) -> Type | None:
        """The earlier type, if the data still fits it. Lists and structs are kept part by part."""
        families, seen = node.families().keys(), node.seen
        if not seen:
            return None if old == NULL else old
        if old.kind in ("list", "struct") or any(_is_feature(each) for each in seen if each != old):
            return None
        if old.kind == "class_label" and "text" in families and families <= {"text", "integer"}:
            return self._labels(node, path, earlier)
        if not self._fits(node, path, old):
            return None
        if node.is_stated and seen != [old] and node.first != PUBLISHED:
            self._notice(
                node,
                path,
                f"the source's {type_label(seen[0])} is published as {type_label(old)}, the type "
                "that the column has had. To change that, set it under `columns`.",
            )
        return old

    def _fits(self, node: Observed, path: FieldPath, type_: Type) -> bool:
        """Whether the type holds all of a field's values. They are read only in case of doubt."""
        families = node.families().keys()
        is_all_alike = all(each == type_ for each in node.seen)
        if type_ == JSON:
            return is_all_alike or node.is_plain()
        if not families <= {type_.family, *_TAKES.get(type_.family, ())}:
            return False
        if families == {"integer"} == {type_.family}:
            return integer_type(node.lowest, node.highest, (type_.kind,)) is not None
        if type_.kind == "class_label":
            names = enumerate(type_.names)
            is_numbered = all(name == str(n) or not name.isdigit() for n, name in names)
            return is_numbered and node.lowest >= -1 and node.highest < len(type_.names)
        if is_all_alike or type_.family == "text" or type_.kind == "float64":
            return not node.wide
        return all(try_cast(column, type_) for column in self.values_at(path))

    def _inferred(self, node: Observed, path: FieldPath, earlier: list[Type]) -> Type:
        families, seen = list(node.families()), node.seen
        was = next((type_ for type_ in earlier if type_ != NULL), None)
        if not seen:
            return STRING if node.has_blank_cells else NULL
        is_numbers = set(families) == {"integer", "float"} and not node.wide
        if len(families) > 1 and not is_numbers:
            is_nested = "list" in families or "struct" in families
            if is_nested and not was and node.is_plain():
                return self._as_json(node, path, "its values have different shapes")
            return self._conflict(node, path)
        if families == ["struct"]:
            return self._object(node, path, earlier, was)
        if families == ["list"]:
            return self._list(node, path, earlier)
        type_ = unify(seen)
        if type_ and type_.family == "integer":
            among = (type_.kind, "int64", "uint64")
            type_ = integer_type(node.lowest, node.highest, among) or self._digits(node, path)
        return type_ or self._conflict(node, path)

    def _list(self, node: Observed, path: FieldPath, earlier: list[Type]) -> Type:
        _refuse_past_limit(node, path)
        items = [type_.item for type_ in earlier if type_.item]
        item = self._type(node.children[EACH], (*path, EACH), items)
        shell = node.seen[0] if len(node.seen) == 1 else LIST
        if not _is_feature(shell):
            for old in filter(_is_feature, earlier):
                if old.item == item and self._fits(node, path, old):
                    return old
        is_array = shell.feature.startswith("Array")
        if is_array and any(leaf.kind != shell.options["dtype"] for _, leaf in item.leaves()):
            shell = LIST
        return shell.with_children({EACH: item})

    def _object(
        self, node: Observed, path: FieldPath, earlier: list[Type], was: Type | None
    ) -> Type:
        if not (node.children or node.past_limit):  # Parquet has no struct without fields
            return JSON
        is_declared_inside = any(is_within(each, path) for each in self.declared)
        may_be_json = node.ragged and not is_declared_inside and node.is_plain()
        if may_be_json and not was and any(len(n.families()) > 1 for n in node.walk()):
            return self._as_json(node, path, "its objects differ in their keys and their types")
        has_new_keys = not was or not node.children.keys() <= was.children.keys()
        if may_be_json and has_new_keys and node.has_little_in_common():
            return self._as_json(node, path, "its objects have no key in common")
        _refuse_past_limit(node, path)
        if may_be_json and node.ragged:
            label = field_label(path)
            text = (
                "this object has other keys than the first, so each is given all the keys, with "
                "null for those it lacks. To keep them as they are, set "
                f"`columns: {{{label}: json}}`."
            )
            self.findings.append(notice(text, *node.ragged, label))
        shell = node.seen[0] if len(node.seen) == 1 else STRUCT
        struct = self._struct(node, path, shell, earlier)
        same = (old for old in earlier if old.feature and old.fields == struct.fields)
        return struct if struct.feature else next(same, struct)

    def _struct(self, node: Observed, path: FieldPath, shell: Type, earlier: list[Type]) -> Type:
        fields: dict[str | None, Type] = {}
        names = list(map(str, node.children))
        for name in names if shell.feature else _in_earlier_order(names, earlier):
            if "\0" in name:
                where = place(*node.children[name].first)
                raise DataError(f"{where}: the name {name!r} holds a NUL character. Rename it.")
            olds = [type_.fields[name] for type_ in earlier if name in type_.fields]
            fields[name] = self._type(node.children[name], (*path, name), olds)
        return shell.with_children(fields)

    def _digits(self, node: Observed, path: FieldPath) -> Type:
        text = "holds integers too large for 64 bits, so all of them are published as text."
        self.findings.append(notice(text, *(node.wide or node.first), field_label(path)))
        return STRING

    def _as_json(self, node: Observed, path: FieldPath, reason: str) -> Type:
        text = f"{reason}, so it is published as `json`, with each value as it is."
        self._notice(node, path, text)
        return JSON

    def _conflict(self, node: Observed, path: FieldPath) -> Type:
        sides = {_WORDS.get(family, family): where for family, where in node.families().items()}
        if len(sides) == 1:
            sides = {type_label(type_): where for type_, where in node.types}
        elif node.families().keys() >= {"integer", "float"}:  # these two agree, if none is wide
            del sides[_WORDS["integer"]]
            sides |= {_WIDE: node.wide} if node.wide else {}
        (first, there), *others = sides.items()
        second, here = others[0] if others else (first, there)  # two types may have one label
        if here == PUBLISHED or (here[0] == there[0] and here < there):
            first, there, second, here = second, here, first, there
        label = field_label(path)
        where = "in the published rows" if there == PUBLISHED else f"at {place(*there)}"
        self.findings.append(Finding("type_conflict", (second, first, where, label), *here, label))
        return JSON

    def _notice(self, node: Observed, path: FieldPath, text: str) -> None:
        where = node.types[-1][1]
        if where == PUBLISHED:
            where = node.ragged or where
        self.findings.append(notice(text, *where, field_label(path)))


def _is_feature(type_: Type) -> bool:
    """Whether it says more than how the values are stored."""
    return bool(type_.feature or type_.options) or type_.kind in (*ASSET_KINDS, "json")


def _in_earlier_order(names: list[str], earlier: list[Type]) -> list[str]:
    """Published names keep their order. A new one stays where the source has it."""
    present = set(names)
    old = [name for type_ in earlier[:1] for name in type_.fields if name in present]
    known, turns = set(old), iter(old)
    return [next(turns) if name in known else name for name in names]


def _refuse_past_limit(node: Observed, path: FieldPath) -> None:
    if node.past_limit:
        complaint, where = node.past_limit
        blamed = path[:1] if "nested" in complaint else path
        raise _refusal(place(*where), blamed, complaint, "json")


def _refusal(where: str, path: FieldPath, complaint: str, remedy: str) -> DataError:
    if not path:
        return DataError(f"{where}: the row {complaint}. Leave some out with `keep`.")
    label = field_label(path)
    return DataError(f"{where}: {label} {complaint}. Set `columns: {{{label}: {remedy}}}`.")
