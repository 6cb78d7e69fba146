"""The `.py` files beside a config. They travel as text, so workers need no copy of them."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import ConfigError, ShardshipError
from ..model.findings import describe, failure
from ..model.phrases import nearest
from ..model.values import digest

_loading = threading.RLock()


class HookCode(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Also an importer, so that one of the files can `import` another."""

    def __init__(self, folder: Path, read: bool = True) -> None:
        self._folder = folder
        paths = sorted(folder.glob("*.py")) if read else []
        self._sources = {path.stem: path.read_bytes() for path in paths if path.is_file()}
        self.digest = digest(self._sources)
        # Keeps a hook file apart from an installed package, and from its copy in another folder.
        self._prefix = f"_shardship_{digest(self.digest, os.fsencode(folder))}_"

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        name = fullname.removeprefix(self._prefix)
        if name not in self._sources:
            return None
        location = self._folder / f"{name}.py"
        return importlib.util.spec_from_file_location(fullname, location, loader=self)

    def exec_module(self, module: ModuleType) -> None:
        source = self._sources[module.__name__.removeprefix(self._prefix)]
        exec(compile(source, str(module.__file__), "exec", dont_inherit=True), module.__dict__)

    def _install(self) -> None:
        others = [each for each in sys.meta_path if isinstance(each, HookCode)]
        if [each._prefix for each in others] == [self._prefix]:
            return
        for name, module in list(sys.modules.items()):
            if isinstance(getattr(module, "__dict__", {}).get("__loader__"), HookCode):
                del sys.modules[name]
        sys.meta_path[:] = [*(each for each in sys.meta_path if each not in others), self]

    def function(self, name: str) -> Callable[..., Any]:
        """The function that a name such as `hooks.py:to_row` stands for."""
        stem, _, attribute = name.partition(".py:")
        if stem not in self._sources:
            files = [f"{each}.py" for each in self._sources]
            raise ConfigError(f"{name}: no such file in {self._folder}. {nearest(stem, files)}")
        with _loading:
            self._install()
            try:
                module = importlib.import_module(self._prefix + stem)
            except ShardshipError:
                raise
            except (Exception, SystemExit) as error:
                raise ConfigError(f"{stem}.py does not load: {describe(failure(error))}") from None
        found = {key: value for key, value in vars(module).items() if callable(value)}
        if attribute not in found:
            raise ConfigError(f"{name}: no such function. {nearest(attribute, found)}")
        function: Callable[..., Any] = found[attribute]
        return function
