"""`init --workflow`: a GitHub workflow that releases a dataset from the user's own repository."""

from __future__ import annotations

import json
import os
import re
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..config.load import CONFIG_NAME
from ..errors import ConfigError
from ..work.durable import writing_under
from .init import config_path, init


def init_with_workflow(data: Path) -> dict[str, Any]:
    """Write the workflow, and the config too if there is none."""
    config = Path(os.path.abspath(config_path(data)))
    top = next((each for each in config.parents if (each / ".git").exists()), config.parent)
    inside = config.relative_to(top)
    place = inside.parent if inside.name == CONFIG_NAME else inside.with_suffix("")
    name = "-".join(["shardship", *re.findall(r"\w+", str(place), re.ASCII)])[:100]
    path = top / ".github" / "workflows" / f"{name}.yml"
    if os.path.lexists(path):
        raise ConfigError(f"{path} exists already. Edit it, or move it away to start again.")
    if "${{" in str(inside) or not str(inside).isprintable():
        raise ConfigError(f"A workflow cannot name the path {str(inside)!r}. Rename it.")
    found = {"config": str(config_path(data))} if config.exists() else init(data)
    package = _own_git_address()
    values = {
        "NAME": name,
        "CONFIG": json.dumps(f"./{inside.as_posix()}", ensure_ascii=False),
        "PACKAGE": "vars.SHARDSHIP_PACKAGE" + (f" || '{package}'" if package else ""),
    }
    template = files(__package__).joinpath("workflow.yml").read_text(encoding="utf-8")
    with writing_under(top):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(re.sub(r"@(\w+)@", lambda m: values[m[1]], template), encoding="utf-8")
    return found | {"workflow": str(path), "package": package}


def _own_git_address() -> str | None:
    """What pip can install this very version from, if it came from a git host with no password."""
    try:
        origin = json.loads(metadata.distribution("shardship").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    address = f"git+{origin.get('url')}@{origin.get('vcs_info', {}).get('commit_id')}"
    return address if re.fullmatch(r"git\+https://[\w./-]+@[0-9a-f]+", address) else None
