"""`init`: look at a folder, and write a config that works as it stands."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..config.load import CONFIG_NAME
from ..config.options import make_request
from ..errors import ConfigError
from ..execution.progress import SILENT
from ..execution.threads import local_pool
from ..model.schema import card_label, to_card
from ..report.text import printable
from ..runner.stages import Stages
from ..scan.guesses import Guesses, guess
from ..storage.finder import Finder
from ..work.durable import writing_under


def init(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG_NAME
    if path.exists() or path.is_symlink():
        raise ConfigError(f"{path} exists already. Edit it, or move it away to start again.")
    root = folder.absolute()
    text = "\n".join(_lines(guess(Finder(str(root))))) + "\n"
    rows, columns, problems = _try_out(text, root)
    listed = [f"#   {printable(name)}: {printable(label)}" for name, label in columns.items()]
    text += "\n".join(["", "# The columns that this publishes:", *listed, "# drop: [a_column]", ""])
    with writing_under(folder), path.open("x", encoding="utf-8") as file:
        file.write(text)
    return {"config": str(path), "rows": rows, "columns": columns, "problems": problems}


def _try_out(text: str, root: Path) -> tuple[int, dict[str, str], int]:
    """Run the config as far as resolve, so that the columns listed are the real ones."""
    with tempfile.TemporaryDirectory() as scratch:
        (config := Path(scratch, CONFIG_NAME)).write_text(text, encoding="utf-8")
        stages = Stages(make_request(config, root=root, work=scratch), SILENT)
        [(_, scanned)] = stages.scan()
        [(_, resolved)] = stages.resolve(local_pool(1))
    columns = {each["name"]: card_label(each) for each in to_card(resolved.schema)["struct"]}
    return resolved.rows, columns, sum(f.is_problem for f in scanned.findings + resolved.findings)


def _quoted(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(k)}: {_quoted(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_quoted, value)) + "]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value)
    if is_plain and value.lower() not in ("true", "false", "null"):
        return str(value)
    return printable(json.dumps(value, ensure_ascii=False))


def _lines(guesses: Guesses) -> Iterator[str]:
    yield "# Publish with `shardship upload`. See what would change with `shardship diff`."
    yield ""
    yield "# repo: your-name/your-dataset   # without this, the target is a folder under ./out"
    yield "# card: {license: mit}"
    for comment, settings in (
        ("Where the rows are.", guesses.rows),
        ("What identifies a row, so that a diff can follow it.", guesses.key),
        ("Fields that hold paths. The files are embedded.", guesses.assets),
    ):
        if settings:
            yield from ("", f"# {comment}")
        for name, value in settings.items():
            if name in ("assets", "manifest") and isinstance(value, dict):
                yield f"{name}:"
                yield from (f"  {_quoted(k)}: {_quoted(v)}" for k, v in value.items())
            else:
                yield f"{name}: {_quoted(value)}"
    yield from (f"\n# {printable(remark)}" for remark in guesses.remarks)
