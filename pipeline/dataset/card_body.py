"""The part of a card's text that shardship writes. Once anyone edits it, it is theirs."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from ..model.phrases import printable
from ..model.schema import card_label
from ..model.values import digest
from .card import Card
from .index import Index

_OPENING = "<!-- shardship rewrites this section with each release, unless it is edited ({}) -->\n"
_CLOSING = "<!-- end of shardship's section -->\n"
_SECTION = re.compile(
    re.escape(_OPENING).replace(r"\{\}", r"(\w+)") + "(.*?)" + re.escape(_CLOSING), re.DOTALL
)


def release_body(
    card: Card,
    data: dict[str, Any],
    own_body: str | None,
    index_of: Callable[[str], Index | None],
    repo: str | None,
) -> tuple[str, list[str]]:
    """The text that goes under the new metadata `data`, and notices about it.

    `own_body` is the config's text, if it has one. `index_of` gives a subset's index as it will be.
    """
    if own_body is not None or data == card.data:
        return card.body if own_body is None else own_body, []
    infos = {each.get("config_name", "default"): each for each in data.get("dataset_info", ())}
    return refreshed_body(card.body, {n: i for n, i in infos.items() if index_of(n)}, repo), []


def refreshed_body(body: str, infos: dict[str, dict[str, Any]], repo: str | None) -> str:
    """`infos` holds the `dataset_info` entry of each subset that shardship publishes."""
    match = _SECTION.search(body)
    if not infos or (body.strip() and not (match and match[1] == digest(match[2])[:8])):
        return body
    text = _describe(infos, repo)
    section = _OPENING.format(digest(text)[:8]) + text + _CLOSING
    return body[: match.start()] + section + body[match.end() :] if match else "\n" + section


def load_call(source: str, subset: str, revision: str | None = None) -> str:
    """The line to paste. JSON's string syntax is Python's too."""
    names = [source] if subset == "default" else [source, subset]
    arguments = [json.dumps(name, ensure_ascii=False) for name in names]
    arguments += [f"revision={json.dumps(revision)}"] if revision else []
    return f"load_dataset({', '.join(arguments)})"


def _text(value: object) -> str:
    """Markdown that shows `value` as it is, even in a table's cell."""
    text = printable(str(value))
    if text.isprintable() and text == text.strip() and not re.search(r"[`|\\<]", text):
        return f"`{text}`"
    return re.sub(r"[\W_]", lambda match: f"&#{ord(match[0])};", text)


def _describe(infos: dict[str, dict[str, Any]], repo: str | None) -> str:
    call = load_call(repo or "path/to/this/folder", next(iter(infos)))
    lines = ["", "## Loading", "", "```python", "from datasets import load_dataset", ""]
    lines += [f"dataset = {call}", "```", "", "## Subsets", ""]
    lines += ["| Subset | Split | Rows |", "|---|---|---:|"]
    users: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, info in infos.items():
        for split in info.get("splits", ()):
            lines.append(f"| {_text(name)} | {_text(split['name'])} | {split['num_examples']:,} |")
        columns = tuple((each["name"], card_label(each)) for each in info.get("features", ()))
        users.setdefault(columns, []).append(name)
    lines += ["", "## Columns"]
    for columns, names in users.items():
        lines += ["", f"In {', '.join(map(_text, names))}:"] if len(users) > 1 else []
        lines += ["", "| Column | Type |", "|---|---|"]
        lines += [f"| {_text(name)} | {_text(label)} |" for name, label in columns]
    return "\n".join([*lines, "", ""])
