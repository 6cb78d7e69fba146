"""Choosing the store for a root."""

from __future__ import annotations

import os
import re

from ..errors import ConfigError
from ..model.assets import File
from .archives import ArchiveStore, names_an_archive
from .bucket import BucketStore
from .local import LocalStore, UnconfinedStore
from .store import Store
from .subtree import Subtree
from .urls import is_url

_COMPRESSED_TAR = re.compile(r"\.(tar\.\w+|tgz|tbz2?|txz|7z|rar)$", re.IGNORECASE)


def open_root(
    root: str, allow_roots: tuple[str, ...], retry_for: float, confined: bool
) -> ArchiveStore | Subtree:
    if not confined:
        return ArchiveStore(UnconfinedStore(root))
    root = root.rstrip("/") if is_url(root) else root.replace(os.sep, "/")
    for archive in reversed(names_an_archive(root)):
        parent, _, name = archive.rpartition("/")
        if is_url(parent) or os.path.isfile(archive):
            # The archive may be a link, as in a cache, and naming it as root is leave to follow it.
            outer = _plain_store(parent or "/", allow_roots, retry_for, follow=archive)
            if isinstance((store := ArchiveStore(outer)).probe(name), File):
                return _inside_archive(store, root[len(parent) + 1 :], root)
    if _COMPRESSED_TAR.search(root) and os.path.isfile(root):
        raise ConfigError(
            f"{root} cannot be read in place, as a .zip or an uncompressed .tar can. Unpack it."
        )
    return ArchiveStore(_plain_store(root, allow_roots, retry_for))


def _inside_archive(store: ArchiveStore, folder: str, root: str) -> Subtree:
    if not store.names(folder):
        raise ConfigError(f"There is nothing in {root}. Name another root with --root.")
    return Subtree(store, folder)


def _plain_store(
    root: str, allow_roots: tuple[str, ...], retry_for: float, follow: str | None = None
) -> Store:
    if is_url(root):
        return BucketStore(root, retry_for)
    return LocalStore(root, allow_roots, follow)
