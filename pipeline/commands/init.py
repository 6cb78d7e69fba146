"""`init`: writing a config to edit, with any doubts as comments, and a GitHub workflow."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterator
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..config.document import yaml_lines
from ..config.load import CONFIG_NAME
from ..config.options import Location, make_request
from ..errors import ConfigError, DataError
from ..execution.progress import SILENT
from ..execution.threads import local_pool
from ..guess.folder import guess
from ..guess.guesses import Given, Guesses
from ..model.findings import Finding, Problem
from ..model.phrases import printable
from ..run.run import start_run
from ..run.sources import resolve_subsets, scan_subsets
from ..schema.features import card_label, to_card
from ..storage.archives import is_archive
from ..storage.finder import Finder
from ..work.durable import writing_under
from ..work.resolved import Resolved
from .calls import command

_COMMENTS = {
    "root": "The data.",
    "format": "The layout of the files.",
    "manifest": "Where the rows are.",
    "csv": "How its cells are written.",
    "base": "The folder that the rows' paths start from.",
    "split": "What decides a row's split.",
    "key": "What identifies a row, so that a diff can follow it.",
    "assets": "Fields that hold paths. The files are embedded.",
    "subsets": "Each of these is loaded by its name.",
    "columns": "These stay text. To embed the files that one names, move it to `assets`.",
    "card": "The dataset's card, with the metadata at its top.",
    "files": "These are published as they are, beside the data.",
}
_SHOWN_NOTICES = 10


@command()
def init(directory: Location = ".", *, workflow: bool = False) -> dict[str, Any]:
    """Look at a folder, and write a working shardship.yaml there. Returns what `--json` prints."""
    return (_write_workflow if workflow else _write_config)(Path(os.path.expanduser(directory)))


def _config_path(data: Path) -> Path:
    """An archive's config is written beside it, and named after it."""
    return data.with_suffix(".yaml") if data.is_file() else data / CONFIG_NAME


def _write_config(data: Path) -> dict[str, Any]:
    path, is_packed = _config_path(data), is_archive(data.name) and data.is_file()
    if data.is_file() and not is_packed:
        raise ConfigError(f"{data} is a file. Give its folder, or upload the file with no config.")
    if path.exists() or path.is_symlink():
        raise ConfigError(f"{path} exists already. Edit it, or move it away to start again.")
    finder = Finder(str(data.absolute()))
    try:
        guesses = guess(Given(finder))
    except DataError as error:
        guesses = Guesses(doubts=[Finding("bad_row", (str(error),))])
    settings = guesses.settings
    if is_packed:
        settings = settings | {"root": f"{data.name}/{settings.get('root', '')}".rstrip("/")}
    text = "\n".join(_lines(settings)) + "\n"
    resolved, findings = _try_out(settings, path.parent.absolute() / settings.get("root", ""))
    fields = [field for each in resolved.values() for field in to_card(each.schema)["struct"]]
    columns = {field["name"]: card_label(field) for field in fields}
    problems = [each for each in (*guesses.doubts, *findings) if each.is_problem]
    remarks = [_doubt(each) for each in guesses.doubts if not each.is_problem]
    others = [each for each in findings if not each.is_problem]
    others.sort(key=lambda each: not each.is_question)
    remarks += map(str, map(Problem, [*problems[:1], *others[:_SHOWN_NOTICES]]))
    listed = [f"#   {printable(name)}: {printable(kind)}" for name, kind in columns.items()]
    text += "".join(f"\n# {printable(remark)}\n" for remark in remarks)
    text += "\n".join(["", "# The columns that this publishes:", *listed, "# drop: [a_column]", ""])
    with writing_under(path.parent), path.open("x", encoding="utf-8") as file:
        file.write(text)
    return {
        "config": str(path),
        "format": settings.get("format"),
        "subsets": {name: list(each.splits) for name, each in resolved.items()},
        "rows": sum(each.rows for each in resolved.values()),
        "columns": columns,
        "problems": len(problems),
        "remarks": remarks,
    }


def _doubt(finding: Finding) -> str:
    """A guess's question, which a config has answered, and so needs no `accept`."""
    return ": ".join(filter(None, [finding.field, str(finding.facts[0])]))


def _try_out(settings: dict[str, Any], root: Path) -> tuple[dict[str, Resolved], list[Finding]]:
    """Run the config as far as resolve, so that what is reported of it is real."""
    text = "\n".join(yaml_lines({key: each for key, each in settings.items() if key != "card"}))
    with tempfile.TemporaryDirectory() as scratch:
        (config := Path(scratch, CONFIG_NAME)).write_text(text, encoding="utf-8")
        try:
            request = make_request(config, root=root, work=scratch, out=Path(scratch, "out"))
            with start_run(request, SILENT) as run:
                scans = scan_subsets(run, None)
                sources = resolve_subsets(scans, None, local_pool(1))
        except (ConfigError, DataError) as error:
            return {}, [Finding("bad_row", (str(error),))]
    subsets = {source.subset.name: source.resolved for source in sources}
    findings = [finding for each in scans.subsets for finding in each.scanned.findings]
    findings += [finding for each in subsets.values() for finding in each.findings]
    return subsets, findings


def _lines(settings: dict[str, Any]) -> Iterator[str]:
    yield "# Publish with `shardship upload`. See what would change with `shardship diff`."
    yield ""
    yield "# repo: your-name/your-dataset   # without this, the target is a folder under ./out"
    if "card" not in settings:
        yield "# card: {license: mit}"
    if not settings.keys() & {"format", "manifest"}:
        yield from ("", "# With no `manifest`, each media file is a row, labelled by its folder.")
    for name in sorted(settings, key=list(_COMMENTS).index):
        yield from ("", f"# {_COMMENTS[name]}")
        yield from yaml_lines({name: settings[name]})


def _write_workflow(data: Path) -> dict[str, Any]:
    """Write the workflow, and the config too if there is none."""
    config = Path(os.path.abspath(_config_path(data)))
    top = next((each for each in config.parents if (each / ".git").exists()), config.parent)
    inside = config.relative_to(top)
    place = inside.parent if inside.name == CONFIG_NAME else inside.with_suffix("")
    name = "-".join(["shardship", *re.findall(r"\w+", str(place), re.ASCII)])[:100]
    path = top / ".github" / "workflows" / f"{name}.yml"
    if os.path.lexists(path):
        raise ConfigError(f"{path} exists already. Edit it, or move it away to start again.")
    if "${{" in str(inside) or not str(inside).isprintable():
        raise ConfigError(f"A workflow cannot name the path {str(inside)!r}. Rename it.")
    found = {"config": str(_config_path(data))} if config.exists() else _write_config(data)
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
