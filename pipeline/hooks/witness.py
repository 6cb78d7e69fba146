"""Which files a hook opens or imports by itself, as Python's audit events tell."""

from __future__ import annotations

import importlib.util
import os
import re
import site
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from ..model.values import digest

Stamps = dict[str, str]
"""For each absolute path, a text that changes whenever the file or folder does."""

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# Asked for now, because sysconfig opens a file on first use, and a witness would hear that.
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_SYSTEM = re.compile(r"/dev/(?!shm/)|/proc/|/sys/|<frozen")  # /dev/shm holds ordinary files
_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect"})
_SMALL_BYTES = 1_000_000
_current: ContextVar[Witness | None] = ContextVar("witness", default=None)


def package_folders() -> list[str]:
    return [*site.getsitepackages(), site.getusersitepackages()]


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [_STANDARD_LIBRARY, *package_folders(), _PACKAGE]
    return tuple(os.path.join(folder, "") for folder in folders)


def is_users(path: str) -> bool:
    """Whether a file belongs neither to the system, nor to Python, nor to an installed package."""
    return not (path.startswith(_library_folders()) or _SYSTEM.match(path))


def stamp(path: str) -> str:
    """A small file goes by its content, and a large one by its times. It is empty if absent."""
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return digest(sorted(map(os.fsencode, set(os.listdir(path)) - {"__pycache__"})))
        if not stat.S_ISREG(status.st_mode) or status.st_size > _SMALL_BYTES:
            return digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        with open(path, "rb") as file:
            return digest(file.read())
    except (OSError, ValueError):
        return ""


class Witness:
    """Stamps each of the user's files that is read inside `watching`, just before it is read."""

    def __init__(self) -> None:
        self.imported: set[str] = set()
        self._read: Stamps = {}
        self._written: set[str] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        _listen()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def take(self) -> Stamps:
        """What has been read since the last call, without the hook's own logs and scratch files."""
        read, self._read = self._read, {}
        return {
            path: then
            for path, then in list(read.items())
            if path not in self._written and (not then or os.path.lexists(path))
        }

    def see(self, path: str, flags: int, is_import: bool) -> None:
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        # A path that is not valid Unicode could not be stored.
        if not is_users(path) or path != path.encode(errors="replace").decode():
            return
        if is_import:
            self.imported.add(path)
        if flags & (os.O_WRONLY | os.O_CREAT):
            self._written.add(path)
        elif path not in self._read:
            self._read[path] = stamp(path)


@cache
def _listen() -> None:
    sys.addaudithook(_hear)  # Python has no way to remove it


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not (witness := _current.get()):
        return
    caller, path = sys._getframe(1).f_code.co_filename, arguments[0]
    is_import = caller.startswith("<frozen importlib")
    is_search_for_module = is_import and event != "open"
    if caller.startswith(_PACKAGE) or is_search_for_module:
        return
    if isinstance(path, str | bytes | os.PathLike):
        flags = arguments[2] if event == "open" else os.O_RDONLY
        witness.see(os.path.abspath(os.fsdecode(path)), flags, is_import)
