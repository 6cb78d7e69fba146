"""The `.py` files beside a config. They travel as text, so workers need no copy of them."""

from __future__ import annotations

import importlib
import importlib.abc
import os
import sys
import threading
from collections.abc import Callable
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import cloudpickle

from ..config.model import GIVEN_FUNCTION
from ..errors import ConfigError, ShardshipError
from ..model.findings import describe, failure
from ..model.phrases import nearest
from ..model.values import digest
from .variables import identity
from .witness import Stamps, Witness

_loading = threading.RLock()


def _read_package(folder: Path) -> dict[str, bytes]:
    """A package's sources, by their paths without the ending."""
    files = sorted(path for path in folder.rglob("*.py") if path.is_file())
    return {p.relative_to(folder.parent).with_suffix("").as_posix(): p.read_bytes() for p in files}


@lru_cache(maxsize=1)
def _unpickled(pickled: bytes) -> Callable[..., Any]:
    """A worker unpickles the caller's function once for all of its tasks."""
    return cast(Callable[..., Any], cloudpickle.loads(pickled))


class HookCode(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """One run's hooks. It is also an importer, so that one of the files can `import` another."""

    def __init__(self, folder: Path, read: bool = True, given: object = None) -> None:
        """`given` is the caller's `transform`, which is used here if it is a function."""
        self._folder, self._given = folder, given if callable(given) else None
        self._sources: dict[str, bytes] = {}
        if read:
            paths = [path for path in sorted(folder.glob("*.py")) if path.is_file()]
            self._sources = {path.stem: path.read_bytes() for path in paths}
        self.digest = digest(self._sources, self._given and identity(self._given))
        self.run = os.urandom(8).hex()
        # Keeps a hook file apart from an installed package, and from its copy in another run.
        self._prefix = f"_shardship_{self.run}_"
        self._pickled = b""  # `_given`, for other processes
        self._modules: dict[str, ModuleType] = {}
        self.witness = Witness()
        self.loaded: Stamps = {}  # what the hooks' files read while they were being imported
        self.is_copy = False  # whether it has been sent to another process

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_given": None, "_modules": {}, "witness": Witness(), "is_copy": True}

    def prepare_for_workers(self) -> None:
        """Pickle the caller's function once, and not with each task."""
        try:
            self._pickled = cloudpickle.dumps(self._given)
        except Exception as error:
            raise ConfigError(
                f"The transform cannot be sent to another process: {error}. Make that object "
                "inside the function, or leave out `processes` and `scheduler`."
            ) from None

    def _path_of(self, module: str) -> str | None:
        """The key of its source. A folder with no `__init__.py` is a package with an empty one."""
        path = module.removeprefix(self._prefix).replace(".", "/")
        if f"{path}/__init__" in self._sources:
            return f"{path}/__init__"
        for name in (path, module.removeprefix(self._prefix)):
            if name in self._sources:
                return name
        return f"{path}/__init__" if any(p.startswith(f"{path}/") for p in self._sources) else None

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not self._path_of(fullname) and fullname.isidentifier():
            self._sources = self._sources | _read_package(self._folder / fullname)
        if not (source := self._path_of(fullname)):
            return None
        spec = ModuleSpec(fullname, self, is_package=source.endswith("/__init__"))
        spec.origin, spec.has_location = str(self._folder / f"{source}.py"), True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        path = str(self._path_of(module.__name__))
        source = self._sources.get(path, b"")
        exec(compile(source, str(module.__file__), "exec", dont_inherit=True), vars(module))

    def _install(self) -> None:
        """Take the place of an earlier run's hooks, with their variables and what they imported."""
        others = [each for each in sys.meta_path if isinstance(each, HookCode)]
        if [each._prefix for each in others] == [self._prefix]:
            return
        imported = {path for each in others for path in each.witness.imported}
        for name, module in list(sys.modules.items()):
            names = getattr(module, "__dict__", {})
            if isinstance(names.get("__loader__"), HookCode) or names.get("__file__") in imported:
                del sys.modules[name]
        importlib.invalidate_caches()
        sys.meta_path[:] = [*(each for each in sys.meta_path if each not in others), self]

    def _import(self, stem: str) -> ModuleType:
        self._install()
        with self.witness.watching():
            module = self._modules[stem] = importlib.import_module(self._prefix + stem)
        self.loaded = self.loaded | self.witness.take()
        return module

    def function(self, name: str) -> Callable[..., Any]:
        """The function that a name such as `hooks.py:to_row` stands for."""
        if name == GIVEN_FUNCTION and (self._given or self._pickled):
            return self._given or _unpickled(self._pickled)
        stem, _, attribute = name.partition(".py:")
        if stem not in self._sources:
            files = [f"{each}.py" for each in self._sources if "/" not in each]
            raise ConfigError(f"{name}: no such file in {self._folder}. {nearest(stem, files)}")
        with _loading:
            try:
                module = self._modules.get(stem) or self._import(stem)
            except ShardshipError:
                raise
            except (Exception, SystemExit) as error:
                raise ConfigError(f"{stem}.py does not load: {describe(failure(error))}") from None
        found = {key: value for key, value in vars(module).items() if callable(value)}
        if attribute not in found:
            raise ConfigError(f"{name}: no such function. {nearest(attribute, found)}")
        function: Callable[..., Any] = found[attribute]
        return function
