"""A config that lies near data which was given without it. It is never passed over in silence."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from ..config.document import Section
from ..config.load import CONFIG_NAME, load_config
from ..config.model import CONFIG_KEYS, Config
from ..errors import ConfigError
from ..storage.archives import is_archive
from ..system import command_line

_NAMES = (CONFIG_NAME, "shardship.yml")
_TRIED_FILES = 20  # of the YAML files in one folder


def own_config(data: Path) -> Path | None:
    """The config that is named after an archive and has it as its root, as `init` writes one."""
    path = data.with_suffix(".yaml") if is_archive(data.name) else None
    if path and os.path.isfile(path) and _may_be_config(path):
        return path if Path(load_config(path).root).is_relative_to(data) else None
    return None


def refuse_passed_over_config(data: Path, is_patch: bool) -> None:
    """Stop if the data is a config's to read, or if a config near it keeps some values private."""
    if os.path.lexists(misnamed := data / "shardship.yml"):
        raise ConfigError(f"{misnamed} is not read. Rename it {CONFIG_NAME}, or give its path.")
    for config in _configs_near(data):
        path, root = config.path, Path(config.root)
        is_beside = path.parent == data.parent and _is_named_for(data, path) and data.is_file()
        overlaps = data.is_relative_to(root) or root.is_relative_to(data)
        is_its_source = is_beside and overlaps and not is_patch
        if is_its_source or ((is_beside or overlaps) and _withholds(config)):
            command = command_line(["shardship", "upload", str(path)])
            raise ConfigError(
                f"{data.name} was given without the config {path}, which may leave out some of "
                f"what it holds. Give the config, as in `{command}`, and choose files under its "
                "root with --manifest. If this is no part of that dataset, move it elsewhere."
            )


def refuse_inner_config(root: str, listing: list[str]) -> None:
    """Stop at a config inside the data, as in an archive, a bucket or a subfolder."""
    for path in listing:
        if path.rpartition("/")[2] == CONFIG_NAME:
            raise ConfigError(
                f"{root} holds the config {path}, which may leave out some of the data. Give that "
                "config. If it is in an archive or a bucket, give a copy of it, and name the data "
                "with --root."
            )


def _configs_near(data: Path) -> Iterator[Config]:
    """Those in the data's folder or beside it, whatever their names, and the usual ones above."""
    paths = [folder / name for folder in data.parents for name in _NAMES]
    for folder in filter(os.path.isdir, (data, data.parent)):
        found = sorted(
            folder.glob("*.y*ml"), key=lambda path: (not _is_named_for(data, path), path)
        )
        paths += found[:_TRIED_FILES]
    for path in filter(os.path.isfile, dict.fromkeys(paths)):
        try:
            if path.name in _NAMES or _may_be_config(path):
                yield load_config(path)
        except ConfigError:
            if _is_named_for(data, path):  # any other is most likely another tool's
                raise


def _is_named_for(data: Path, config: Path) -> bool:
    return config.name in _NAMES or config.stem in (data.stem, data.name.partition(".")[0])


def _may_be_config(path: Path) -> bool:
    """Whether most of a YAML file's keys are ours."""
    keys = list(Section.read(path))
    return 2 * sum(key in CONFIG_KEYS for key in keys) > len(keys)


def _withholds(config: Config) -> bool:
    """Whether the config may keep some of its source's values from being published."""
    subsets = [config.each_subset] if config.each_subset else config.subsets.values()
    return any(
        subset.drop
        or subset.keep
        or subset.transform
        or subset.source
        or any(rule.name == "forbid" for rule in subset.expect.rules)
        for subset in subsets
    )
