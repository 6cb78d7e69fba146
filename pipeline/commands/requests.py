"""The request behind a command's first argument: a config, or data that has none.

A config that lies near such data is never passed over in silence.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from ..config.document import Section
from ..config.load import CONFIG_NAME, load_config, locate
from ..config.model import CONFIG_KEYS, Config
from ..config.options import (
    Data,
    Keywords,
    Location,
    Request,
    as_names,
    make_data_request,
    make_request,
    make_target_request,
    with_each_subset,
)
from ..errors import ConfigError
from ..readers.manifest import manifest_suffix
from ..scan.user_rows import by_split
from ..storage.archives import is_archive, is_inside_archive, refuse_compressed_archive
from ..storage.urls import is_url
from ..system import command_line
from .origin import open_origin, origin_request
from .unconfigured import guessed_request

_LARGEST_JSON_CONFIG = 1_000_000
_CONFIG_NAMES = (CONFIG_NAME, "shardship.yml")
_TRIED_FILES = 20  # of the YAML files in one folder


def source_request(given: Location | Data, **options: Unpack[Keywords]) -> Request:
    if not isinstance(given, str | os.PathLike):
        return _memory_request(given, options)
    if not _is_data(given):
        refuse_compressed_archive(os.fspath(given))
        return make_request(given, **options)
    place = locate(os.fspath(given), Path.cwd())
    origin = open_origin(place, options)
    # What shardship has published has been through its config already.
    if not is_url(place) and not (origin and origin.index_paths):
        if config := _own_config(Path(place)):
            return make_request(config, **options)
        _refuse_passed_over_config(Path(place), options.get("mode") not in (None, "replace"))
    if origin:
        return origin_request(place, origin, options)
    return guessed_request(place, options)


def _memory_request(data: Data, options: Keywords) -> Request:
    for key in ("manifest", "format", "source", "subsets"):
        if options.get(key):
            raise ConfigError(f"`{key}` does not go with data in memory. Leave one of them out.")
    if isinstance(data, Mapping) and isinstance(split := options.get("split"), str):
        raise ConfigError(f"The data's keys name its splits. Leave out split={split!r}.")
    by_split(data, "train")  # refuses what cannot be rows, before anything else is checked
    request = make_data_request(None, **options)
    return replace(with_each_subset(request, in_memory=True), data=data)


def target_request(given: Location | None, **options: Unpack[Keywords]) -> Request:
    """For a command that reads no source. Data with no config only names the default folders."""
    if given is None or not _is_data(given):
        return make_target_request(given, **options)
    data, names = Path(locate(os.fspath(given), Path.cwd())), as_names(options.get("subset"))
    if config := _own_config(data):
        return make_target_request(config, **options)
    request = make_data_request(data, {"subsets": dict.fromkeys(names)} if names else {}, **options)
    return request if names else replace(request, subsets=[])


def _is_data(given: Location) -> bool:
    path = Path(given)
    if is_url(os.fspath(given)) or is_inside_archive(os.fspath(given)):
        return True
    if os.path.isdir(path):
        return not os.path.lexists(path / CONFIG_NAME)
    if path.suffix.lower() == ".json" and _is_json_config(path):
        return False
    return bool(manifest_suffix(path.name)) or is_archive(path.name)


def _is_json_config(path: Path) -> bool:
    """Whether a .json file is a config and not data. JSON is also YAML, so it may be either."""
    try:
        found = path.stat().st_size < _LARGEST_JSON_CONFIG and json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(found, dict) and found.keys() <= set(CONFIG_KEYS)


def _own_config(data: Path) -> Path | None:
    """The config that is named after an archive and has it as its root, as `init` writes one."""
    path = data.with_suffix(".yaml") if is_archive(data.name) else None
    if path and os.path.isfile(path) and _may_be_config(path):
        return path if Path(load_config(path).root).is_relative_to(data) else None
    return None


def _refuse_passed_over_config(data: Path, is_patch: bool) -> None:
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


def _configs_near(data: Path) -> Iterator[Config]:
    """Those in the data's folder or beside it, whatever their names, and the usual ones above."""
    paths = [folder / name for folder in data.parents for name in _CONFIG_NAMES]
    for folder in filter(os.path.isdir, (data, data.parent)):
        found = sorted(
            folder.glob("*.y*ml"), key=lambda path: (not _is_named_for(data, path), path)
        )
        paths += found[:_TRIED_FILES]
    for path in filter(os.path.isfile, dict.fromkeys(paths)):
        try:
            if path.name in _CONFIG_NAMES or _may_be_config(path):
                yield load_config(path)
        except ConfigError:
            if _is_named_for(data, path):  # any other is most likely another tool's
                raise


def _is_named_for(data: Path, config: Path) -> bool:
    return config.name in _CONFIG_NAMES or config.stem in (data.stem, data.name.partition(".")[0])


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
