"""The request behind a command's first argument: a config, or data that has none."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from ..config.load import CONFIG_NAME, locate
from ..config.model import CONFIG_KEYS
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
from .nearby import own_config, refuse_passed_over_config
from .origin import open_origin, origin_request
from .unconfigured import guessed_request

_LARGEST_JSON_CONFIG = 1_000_000


def source_request(given: Location | Data, **options: Unpack[Keywords]) -> Request:
    if not isinstance(given, str | os.PathLike):
        return _memory_request(given, options)
    if not is_data(given):
        refuse_compressed_archive(os.fspath(given))
        return make_request(given, **options)
    place = locate(os.fspath(given), Path.cwd())
    origin = open_origin(place, options)
    # What shardship has published has been through its config already.
    if not is_url(place) and not (origin and origin.index_paths):
        if config := own_config(Path(place)):
            return make_request(config, **options)
        refuse_passed_over_config(Path(place), options.get("mode") not in (None, "replace"))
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
    if given is None or not is_data(given):
        return make_target_request(given, **options)
    data, names = Path(locate(os.fspath(given), Path.cwd())), as_names(options.get("subset"))
    if config := own_config(data):
        return make_target_request(config, **options)
    request = make_data_request(data, {"subsets": dict.fromkeys(names)} if names else {}, **options)
    return request if names else replace(request, subsets=[])


def is_data(given: Location) -> bool:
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
