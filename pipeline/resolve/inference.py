"""One schema from all rows of all splits. Works a column at a time, for speed."""

from __future__ import annotations

from itertools import chain, repeat
from typing import Any

from ..errors import DataError
from ..model import limits
from ..model.fields import EACH, FieldPath, field_label, slots
from ..model.findings import Finding, place
from ..model.rows import Rows
from ..model.schema import INTEGER_RANGES, Type
from ..model.values import column_of, names_in

_KINDS = {bool: "bool", int: "int64", float: "float64", str: "string", bytes: "bytes"}
_KINDS |= {list: "list", dict: "struct"}
_WORDS = {
    "bool": "true or false",
    "int64": "an integer",
    "float64": "a fraction",
    "string": "text",
    "bytes": "bytes",
    "list": "a list",
    "struct": "an object",
    "wide": "an integer that a float cannot hold",
}
_MOST_CLASSES = 100_000

Place = tuple[str, int]
_UNPLACED: Place = ("", 0)


class _Node:
    """What has been seen at one field."""

    def __init__(self) -> None:
        self.kinds: dict[str, Place] = {}
        self.children: dict[str | None, _Node] = {}
        self.low = self.high = 0
        self.labels: set[str] = set()


class Inference:
    def __init__(self, stated: dict[FieldPath, Type]) -> None:
        self._stated: dict[FieldPath, Type] = {}
        for path, type_ in stated.items():
            self._stated |= dict(type_.leaves(path))
        self._root, self._nodes, self._unplaced = _Node(), 0, 0
        self.findings: list[Finding] = []

    def observe(self, rows: Rows) -> None:
        self._rows = rows
        self._observe_objects(self._root, (), rows.values)
        for row, manifest, line in zip(rows.values, rows.manifests, rows.lines, strict=True):
            if not self._unplaced:
                break
            self._place_new_kinds(self._root, row, (manifest, line))

    def _note(self, node: _Node, kind: str) -> None:
        if kind not in node.kinds:
            node.kinds[kind] = _UNPLACED
            self._unplaced += 1

    def _place_new_kinds(self, node: _Node, value: Any, here: Place) -> None:
        """One walk finds where all of them first occur, however many fields are new."""
        for kind in (_KINDS.get(type(value), ""), "wide" if _is_wide(value) else ""):
            if node.kinds.get(kind) is _UNPLACED:
                node.kinds[kind] = here
                self._unplaced -= 1
        if node.children and isinstance(value, dict | list):
            for step, item in (
                value.items() if isinstance(value, dict) else zip(repeat(EACH), value)
            ):
                self._place_new_kinds(node.children[step], item, here)

    def _observe(self, node: _Node, path: FieldPath, values: list[Any]) -> None:
        if stated := self._stated.get(path):
            if stated.kind == "class_label" and not stated.names:
                node.labels.update(filter(None, values))
                if len(node.labels) > _MOST_CLASSES:
                    raise self._refusal(path, f"has over {_MOST_CLASSES:,} classes", "string")
            return
        if len(path) > limits.NESTING:
            raise self._refusal(path[:1], f"is nested over {limits.NESTING} levels deep", "json")
        types: set[Any] = set(map(type, values))
        for each in types - {type(None)}:
            self._note(node, _KINDS[each])
            same: list[Any] = values if len(types) == 1 else [v for v in values if type(v) is each]
            if each is int:
                node.low, node.high = min(node.low, min(same)), max(node.high, max(same))
                if max(-node.low, node.high) > 2**53:
                    self._note(node, "wide")
            elif each is list:
                items = list(chain.from_iterable(same))
                self._observe(self._child(node, path, EACH), (*path, EACH), items)
            elif each is dict:
                self._observe_objects(node, path, same)

    def _observe_objects(self, node: _Node, path: FieldPath, objects: list[Any]) -> None:
        for name, column in _columns(objects).items():
            self._observe(self._child(node, path, name), (*path, name), column)

    def _child(self, node: _Node, path: FieldPath, step: str | None) -> _Node:
        if step not in node.children:
            if step and "\0" in step:
                where = place(*self._first((*path, step)))
                raise DataError(f"{where}: the name {step!r} holds a NUL character. Rename it.")
            self._nodes += 1
            if self._nodes > limits.FIELDS:
                raise self._refusal(path, f"takes the fields past {limits.FIELDS:,}", "json")
            node.children[step] = _Node()
        return node.children[step]

    def _first(self, path: FieldPath) -> Place:
        rows = self._rows
        at = next((n for n, row in enumerate(rows.values) if slots(row, path)), 0) if path else 0
        return rows.manifests[at], rows.lines[at]

    def _refusal(self, path: FieldPath, complaint: str, remedy: str) -> DataError:
        where, label = place(*self._first(path)), field_label(path)
        if not path:
            return DataError(f"{where}: the row {complaint}. Leave some out with `keep`.")
        return DataError(f"{where}: {label} {complaint}. Set `columns: {{{label}: {remedy}}}`.")

    def unseen(self) -> list[tuple[FieldPath, list[str]]]:
        """Stated fields that no row has, each with the names that rows have in its place."""
        missing = []
        for path in self._stated:
            node = self._root
            for depth, step in enumerate(path):
                if step not in node.children:
                    if node.children and step is not EACH:
                        siblings = [(*path[:depth], name) for name in node.children if name]
                        missing.append((path, list(map(field_label, siblings))))
                    break
                node = node.children[step]
        return missing

    def schema(self) -> Type:
        for path in self._stated:
            node = self._root
            for step in path:
                node.kinds.setdefault("list" if step is EACH else "struct", _UNPLACED)
                node = node.children.setdefault(step, _Node())
        fields = {str(name): self._type(n, (name,)) for name, n in self._root.children.items()}
        return Type("struct", fields=fields)

    def _type(self, node: _Node, path: FieldPath) -> Type:
        if stated := self._stated.get(path):
            return Type("class_label", names=tuple(sorted(node.labels))) if node.labels else stated
        kinds = dict(node.kinds)
        if "float64" in kinds or "wide" in kinds:
            kinds.pop("int64", None)
        if len(kinds) > 1:
            (first, there), (second, here) = list(kinds.items())[:2]
            if here[0] == there[0] and here < there:
                first, there, second, here = second, here, first, there
            label = field_label(path)
            facts = (_WORDS[second], _WORDS[first], place(*there), label)
            self.findings.append(Finding("type_conflict", facts, *here, label))
            return Type("json")
        kind = next(iter(kinds), "null")
        if kind == "wide":
            return self._wide_type(node, path)
        if kind == "list":
            return Type("list", self._type(node.children[EACH], (*path, EACH)))
        if kind == "struct" and not node.children:  # Parquet has no empty struct
            return Type("json")
        fields = {str(name): self._type(n, (*path, name)) for name, n in node.children.items()}
        return Type(kind, fields=fields)

    def _wide_type(self, node: _Node, path: FieldPath) -> Type:
        for kind in ("int64", "uint64"):
            if node.low in INTEGER_RANGES[kind] and node.high in INTEGER_RANGES[kind]:
                return Type(kind)
        text = "holds integers too large for 64 bits, so all of them are published as text."
        self.findings.append(Finding("notice", (text,), *node.kinds["wide"], field_label(path)))
        return Type("digits")


def _is_wide(value: Any) -> bool:
    return type(value) is int and abs(value) > 2**53


def _columns(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    names = names_in(objects)
    if len(names) * len(objects) <= 4 * sum(map(len, objects)):
        return {name: column_of(objects, name) for name in names}
    # Sparse objects, such as maps keyed by id, would make the above quadratic.
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for each in objects:
        for name, value in each.items():
            columns[name].append(value)
    return columns
