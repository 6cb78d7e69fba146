"""A config as YAML. Each key knows its line, so that every complaint about it can name one."""

from __future__ import annotations

import codecs
import io
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from ..errors import ConfigError
from ..model import limits
from ..model.findings import Fault, brief
from ..model.phrases import nearest, printable
from ..model.values import plain

T = TypeVar("T")
_BYTES_PER_NODE = 16
_fields_of = cache(msgspec.structs.fields)  # each call evaluates the annotations again
# A space from outside ASCII in a line's indentation, or straight after its `-` or its `key:`.
_ODD_SPACE = re.compile(r"[ -]*(?:[\w.\[\]]+: *)?(?P<space>[\xa0\u2000-\u200a\u202f\u3000])")


class _Constructor(RoundTripConstructor):
    """Refuses, with its line, what is valid YAML but cannot be held."""

    def construct_document(self, node: Any) -> Any:
        _written_out_size(node, {})
        return super().construct_document(node)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, OverflowError) as error:  # such as 30 February
            raise _Unusable(
                node,
                f"{brief(node.value)} cannot be read: {error}. Correct it, or put it in quotes",
            ) from None


class _Unusable(Exception):
    def __init__(self, node: Node, complaint: str) -> None:
        super().__init__(f"{node.start_mark.line + 1}: {complaint}")


def _written_out_size(node: Node, sizes: dict[int, int]) -> int:
    """About how many bytes a node stands for, once each alias is replaced by its value."""
    if id(node) not in sizes:
        sizes[id(node)] = limits.CONFIG_BYTES  # what an alias inside its own anchor finds
        if isinstance(node, ScalarNode):
            size = len(node.value)
        else:
            children = chain(*node.value) if isinstance(node, MappingNode) else node.value
            size = sum(_written_out_size(child, sizes) + _BYTES_PER_NODE for child in children)
        if size > limits.CONFIG_BYTES:
            raise _Unusable(
                node,
                f"with its aliases written out, this is over the limit of "
                f"{limits.CONFIG_BYTES:,} bytes. Use fewer aliases inside aliases",
            )
        sizes[id(node)] = size
    return sizes[id(node)]


class _Place(NamedTuple):
    file: Path | str | None
    line: int
    trail: str  # the keys that lead here, such as `expect.range.`


class Section:
    """Settings from a config file, or from keywords and flags if `file` is None."""

    def __init__(
        self, file: Path | str | None, mapping: Any, trail: str = "", line: int = 1
    ) -> None:
        self._values = {key: mapping[key] for key in mapping}
        self._start = _Place(file, line, trail)
        # Keywords have no lines, and nor has a key that comes from a YAML merge.
        marks = mapping.lc.data if isinstance(mapping, CommentedMap) else None
        self._places = {key: _Place(file, at[0] + 1, trail) for key, at in (marks or {}).items()}

    @classmethod
    def read(cls, file: Path) -> Section:
        try:
            content = file.read_bytes()
        except OSError as error:
            raise ConfigError(
                f"Cannot read the config {file}: {error.strerror}. "
                "`shardship init DIR` writes one for a folder."
            ) from None
        _refuse_other_than_text(file, content)
        _refuse_odd_spaces(file, content)
        return cls.parse(file, content)

    @classmethod
    def parse(cls, file: Path | str, content: bytes | str) -> Section:
        yaml = YAML()
        yaml.Constructor = _Constructor
        try:
            mapping = yaml.load(content)
        except _Unusable as error:
            raise ConfigError(f"{file}:{error}.") from None
        except (YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            raise ConfigError(
                f"{file}:{mark.line + 1 if mark else 1}: this is not valid YAML: "
                f"{getattr(error, 'problem', None) or error}. "
                "Check the indentation, and quote text that holds any of : # { } [ ] *"
            ) from None
        if not isinstance(mapping, dict | None):
            raise ConfigError(f"{file}: a config is made of `key: value` lines.")
        return cls(file, mapping or {})

    def over(self, defaults: Section, keys: Iterable[str]) -> Section:
        """Those of the `keys` that are set here, or else in `defaults`. Each keeps its place."""
        merged = Section(None, {})
        for key in keys:
            if key in (layer := self if key in self else defaults):
                merged._values[key], merged._places[key] = layer._values[key], layer._place(key)
        return merged

    def is_given(self, key: str) -> bool:
        """Whether it is a keyword or a flag, rather than a line of a file."""
        return self._place(key).file is None

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        for key in self._values:
            if not isinstance(key, str):
                raise self.error(key, "a name must be text. Put it in quotes")
            yield str(key)

    def _place(self, key: Any) -> _Place:
        return self._places.get(key, self._start)

    def place(self, key: Any) -> str:
        """Such as `pets.yaml:12: expect.range`, to start a message with."""
        file, line, trail = self._place(key)
        return f"{file}:{line}: {trail}{key}" if file else f"{trail}{key}"

    def error(self, key: Any, complaint: str) -> ConfigError:
        stop = "" if complaint.endswith((".", "?")) else "."
        return ConfigError(f"{self.place(key)}: {complaint}{stop}")

    @contextmanager
    def about(self, key: str) -> Iterator[None]:
        """Give this key's place to any complaint raised inside."""
        try:
            yield
        except (ValueError, LookupError) as error:
            raise self.error(key, str(error)) from None

    def allow_only(self, known: Iterable[str]) -> None:
        known = list(known)
        for key in self:
            if key not in known:
                raise self.error(key, f"unknown key. {nearest(key, known)}")

    def is_section(self, key: str) -> bool:
        return isinstance(self._values.get(key), dict)

    def section(self, key: str, known: Iterable[str] | None = None) -> Section:
        """The settings under a key. If `known` is given, no other name may stand there."""
        mapping = self._values.get(key)
        if not isinstance(mapping, dict | None):
            raise self.error(key, f"expected `name: value` pairs, found {brief(mapping)}")
        file, line, trail = self._place(key)
        section = Section(file, mapping or {}, f"{trail}{key}.", line)
        if known is not None:
            section.allow_only(known)
        return section

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        if self._values.get(key) is None:
            return default
        try:
            value = plain(self._values[key])
            return msgspec.convert(value, kind)
        except (Fault, RecursionError):
            raise self.error(key, "only text, numbers, lists and mappings belong here") from None
        except msgspec.ValidationError as error:
            if get_origin(kind) is Literal:
                choices = ", ".join(map(repr, get_args(kind)))
                raise self.error(key, f"{value!r} is not one of {choices}") from None
            raise self.error(key, f"{brief(value)} does not fit here: {error}") from None

    def parsed(self, key: str, kind: Any, parse: Callable[[Any], T]) -> T:
        with self.about(key):
            return parse(self.get(key, kind))

    def names(self, key: str) -> tuple[str, ...]:
        """One name or a list of them."""
        value = self.get(key, str | list[str], [])
        return (value,) if isinstance(value, str) else tuple(value)

    def struct(self, kind: type[T], /, **parsed: Any) -> T:
        """A struct of the `parsed` values. Any other field that is a key is read by its type."""
        for field in _fields_of(kind):  # type: ignore[arg-type]
            if field.name in parsed or self._values.get(field.name) is None:
                continue
            if field.type == tuple[str, ...]:
                parsed[field.name] = self.names(field.name)
            else:
                parsed[field.name] = self.get(field.name, field.type)
        return kind(**parsed)

    def check_encoding(self, key: str) -> None:
        with self.about(key):
            "".encode(self.get(key, str, "utf-8"))  # unlike `codecs.lookup`, this refuses `hex`


def _refuse_other_than_text(file: Path, content: bytes) -> None:
    if not content.removeprefix(codecs.BOM_UTF8).strip():
        raise ConfigError(
            f"The config {file} is empty. Write its settings, or delete it and run "
            "`shardship init` on the folder."
        )
    if b"\0" in content and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ConfigError(
            f"{file} is neither a config nor a kind of data file that shardship reads. "
            "Export its rows as CSV, JSON Lines, Parquet or .xlsx."
        )


def _refuse_odd_spaces(file: Path, content: bytes) -> None:
    """Text that is pasted from a page often has spaces that YAML takes for letters."""
    block_indent = None  # of the key whose value is a block of text, in which any space may stand
    for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), 1):
        indent = len(line) - len(line.lstrip(" "))
        if block_indent is not None and (indent > block_indent or not line.strip()):
            continue
        block_indent = indent if re.search(r" [|>][-+\d]*\s*$", line) else None
        if found := _ODD_SPACE.match(line):
            name = unicodedata.name(found["space"]).lower()
            raise ConfigError(
                f"{file}:{number}: column {found.start('space') + 1} is a {name} "
                f"(U+{ord(found['space']):04X}), which YAML does not take for a space. "
                "Type an ordinary space there."
            )


def yaml_lines(settings: dict[str, Any]) -> list[str]:
    """The settings as YAML, with a line for each entry of a setting and a block for each subset."""
    yaml, text = YAML(), io.StringIO()
    yaml.width = sys.maxsize
    yaml.dump(_block(settings), text)
    # Any character that this escapes is in double quotes, where YAML reads the escape.
    return [printable(line) for line in text.getvalue().removesuffix("\n").split("\n")]


def _block(settings: dict[str, Any]) -> dict[str, Any]:
    block = {}
    for name, value in settings.items():
        if name == "subsets":
            block[name] = {_inline(subset): _block(own) for subset, own in value.items()}
        elif name != "split" and isinstance(value, dict):
            block[name] = {_inline(key): _inline(entry) for key, entry in value.items()}
        else:
            block[name] = _inline(value)
    return block


def _inline(value: Any) -> Any:
    """The value, marked to be written on one line, with quotes around all but simple words."""
    if isinstance(value, str) and not re.fullmatch(r"[A-Za-z_][\w./-]*", value):
        return DoubleQuotedScalarString(value)
    if isinstance(value, dict):
        value = CommentedMap((_inline(key), _inline(entry)) for key, entry in value.items())
        value.fa.set_flow_style()
    elif isinstance(value, list | tuple):
        value = CommentedSeq(map(_inline, value))
        value.fa.set_flow_style()
    return value
