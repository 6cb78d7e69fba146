"""A YAML mapping that knows its lines, so that every complaint about it can name one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ..errors import ConfigError
from ..model.findings import Fault, brief
from ..model.phrases import nearest
from ..model.values import plain

T = TypeVar("T")


class Section:
    def __init__(self, file: Path, mapping: Any, trail: str = "", line: int = 1) -> None:
        self._file, self._mapping, self._trail, self._line = file, mapping, trail, line

    @classmethod
    def read(cls, file: Path) -> Section:
        try:
            mapping = YAML().load(file.read_bytes())
        except OSError as error:
            raise ConfigError(
                f"Cannot read the config {file}: {error.strerror}. "
                "`shardship init DIR` writes one for a folder."
            ) from None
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

    def __contains__(self, key: str) -> bool:
        return key in self._mapping

    def __iter__(self) -> Iterator[str]:
        for key in self._mapping:
            if not isinstance(key, str):
                raise self.error(key, "a name must be text. Put it in quotes")
            yield str(key)

    def _line_of(self, key: Any) -> int:
        try:
            return int(self._mapping.lc.key(key)[0]) + 1
        except (AttributeError, KeyError, TypeError):  # the key came through a YAML merge
            return self._line

    def error(self, key: Any, complaint: str) -> ConfigError:
        stop = "" if complaint.endswith((".", "?")) else "."
        place = f"{self._file}:{self._line_of(key)}"
        return ConfigError(f"{place}: {self._trail}{key}: {complaint}{stop}")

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
        return isinstance(self._mapping.get(key), dict)

    def section(self, key: str) -> Section:
        mapping = self._mapping.get(key)
        if not isinstance(mapping, dict | None):
            raise self.error(key, f"expected `name: value` pairs, found {brief(mapping)}")
        return Section(self._file, mapping or {}, f"{self._trail}{key}.", self._line_of(key))

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        if self._mapping.get(key) is None:
            return default
        try:
            value = plain(self._mapping[key])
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

    def struct(self, kind: type[T]) -> T:
        fields = msgspec.structs.fields(kind)  # type: ignore[arg-type]
        self.allow_only(field.name for field in fields)
        return kind(**{f.name: self.get(f.name, f.type, f.default) for f in fields})
