"""The dataset card as text. An edit replaces only the lines of the entries that changed."""

from __future__ import annotations

import re
import textwrap
from itertools import product
from typing import Any

import yaml

from ..errors import TargetError

# PyYAML, because that is what readers use: it takes a bare `no` for false, and so must we.
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FRONT_MATTER = re.compile(r"(\ufeff?\s*---\r?\n)(.*?)(^---[ \t]*(?:\r?\n|\Z))", re.S | re.M)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # The Hub's parser reads more things as numbers, and a line break could end the metadata.
        quoted = re.match(r"[-+.]?\d|[yYnN]$", data) or not data.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if quoted else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)


class Card:
    def __init__(self, text: str = "") -> None:
        self.text = text
        match = _FRONT_MATTER.match(text)
        self._metadata, self.body = (match[2], text[match.end() :]) if match else ("", text)
        self._fences = (match[1].lstrip("\ufeff"), match[3]) if match else ("---\n", "---\n")
        try:
            self.data: dict[str, Any] = yaml.load(self._metadata, _Loader) or {}
        except (yaml.YAMLError, ValueError) as error:
            raise unreadable_card(str(error)) from None
        if not isinstance(self.data, dict):
            raise unreadable_card("it is not made of `key: value` lines")

    def entries(self, key: str) -> dict[str, dict[str, Any]]:
        """The entries of `configs` or `dataset_info`, by subset."""
        value = self.data.get(key) or []
        entries = value if isinstance(value, list) else [value]
        if not _is_list_of_objects(entries):
            raise unreadable_card(f"`{key}` is not a list of subsets")
        for entry, part in product(entries, ("features", "splits")):
            if key == "dataset_info" and not _is_list_of_objects(entry.get(part) or []):
                raise unreadable_card(f"`{key}.{part}` is not a list of named entries")
        return {subset_of(entry): entry for entry in entries}

    def edited(self, data: dict[str, Any], body: str) -> str:
        if data == self.data and body == self.body:
            return self.text
        metadata = self._metadata if data == self.data else self._spliced(data)
        opening, closing = self._fences
        return opening + metadata + closing.removesuffix("\n") + "\n" + body

    def _spliced(self, data: dict[str, Any]) -> str:
        text = _splice(self._metadata, self.data, data) if self.data else self._metadata
        text += "".join(_dump({key: data[key]}) for key in data if key not in self.data)
        if "\r\n" in self._metadata:
            text = re.sub(r"\r?\n", "\r\n", text)
        try:
            if yaml.load(text, _Loader) == data:
                return text
        except yaml.YAMLError:
            pass
        return _dump(data)  # flow style or anchors: the values can be kept, but not the layout


def unreadable_card(reason: str) -> TargetError:
    return TargetError(f"The target's README.md cannot be read: {reason}. Correct it there.")


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def subset_of(entry: Any) -> str:
    return str(entry.get("config_name", "default"))


def _blocks(lines: list[str], starts: list[int]) -> list[tuple[str, str]]:
    """Cut at `starts`, into each block's own lines and the comments that follow it."""
    blocks = []
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True):
        end = stop
        while end > start + 1 and lines[end - 1].lstrip()[:1] in ("", "#"):
            end -= 1
        blocks.append(("".join(lines[start:end]), "".join(lines[end:stop])))
    return blocks


def _splice(text: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    root: Any = yaml.compose(text, _Loader)
    lines, pairs = text.splitlines(keepends=True), root.value
    starts = [key.start_mark.line for key, _ in pairs]
    parts = lines[: starts[0]]
    for (node, value), (own, comments) in zip(pairs, _blocks(lines, starts), strict=True):
        key = node.value
        if key in old and key not in new:
            own = ""
        elif key in old and old[key] != new[key]:
            is_listed = isinstance(value, yaml.SequenceNode) and not value.flow_style
            if key in ("configs", "dataset_info") and is_listed:
                firsts = [item.start_mark.line - node.start_mark.line for item in value.value]
                own = _splice_entries(own.splitlines(keepends=True), firsts, old[key], new[key])
            else:
                own = _dump({key: new[key]})
        parts += [own, comments]
    return "".join(parts)


def _splice_entries(lines: list[str], starts: list[int], old: list[Any], new: list[Any]) -> str:
    first = lines[starts[0]]
    indent, wanted = first[: len(first) - len(first.lstrip())], {subset_of(e): e for e in new}
    parts = lines[: starts[0]]
    for entry, (own, comments) in zip(old, _blocks(lines, starts), strict=True):
        replacement = wanted.pop(subset_of(entry), None)
        if replacement != entry:
            own = textwrap.indent(_dump([replacement]), indent) if replacement else ""
        parts += [own, comments]
    parts += [textwrap.indent(_dump([entry]), indent) for entry in wanted.values()]
    return "".join(parts)
