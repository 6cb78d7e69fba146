"""A diff as one self-contained page. It has no script, and everything in it is escaped."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from typing import Any, NamedTuple

from ..model.phrases import count, format_size
from ..model.schema import is_embedded_file
from ..model.values import Values
from .model import Change, Report, SplitChanges
from .text import column_lines, most_bytes_sent, printable, split_summary

_LISTED_CHANGES = 1000
_THUMBNAILS_PER_CELL = 6
_ITEMS_PER_CELL = 40
_CHARACTERS = 1200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Shown(NamedTuple):
    """A change, with the row as it was and as it would be."""

    change: Change
    old: Values | None
    new: Values | None


def _text(value: object) -> str:
    return escape(printable(str(value), "\n\t"))


def render(report: Report, shown: Iterator[Shown]) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Release diff: {_text(report.target)}</title><style>{style}</style></head>",
            f"<body><main><p class=muted>Release diff</p><h1>{_text(report.target)}</h1>",
            *_overview(report),
            *_examples(shown),
            *_all_changes(report.changes or []),
            "</main></body></html>\n",
        ]
    )


def _overview(report: Report) -> Iterator[str]:
    rows, splits = report.rows, [split for subset in report.subsets for split in subset.splits]
    figures = [
        ("", f"{rows.total:,}", "rows"),
        ("added", f"{rows.added:,}", "added"),
        ("changed", f"{rows.changed:,}", "changed"),
        ("removed", f"{rows.removed:,}", "removed"),
        ("", format_size(most_bytes_sent(splits)), "to send, at most"),
    ]
    yield "<div class=figures>"
    yield from (f'<div><b class="{kind}">{n}</b>{label}</div>' for kind, n, label in figures)
    yield "</div>"
    if not report.changed:
        yield "<p>Nothing would change.</p>"
    for removal in report.removals:
        yield f"<p class=warning>This would {_text(removal)}, which needs --allow-removals.</p>"
    for problem in [*report.problems[:10], *report.notices[:10]]:
        yield f"<p class=muted>{_text(problem)}</p>"
    if report.card:
        yield f"<p>The card changes in: {_text(', '.join(report.card))}.</p>"
    yield "<h2>Shards</h2><p class=legend>"
    yield from (f'<i class="{s}"></i>{s}' for s in ("kept", "renamed", "added", "removed"))
    yield "</p>"
    for subset in report.subsets:
        for split in subset.splits:
            yield f"<h3>{_text(subset.name)} / {_text(split.name)}</h3>"
            yield f"<p class=muted>{'; '.join(split_summary(split))}</p>"
            yield from _shard_map(split)
        yield from (f"<p><code>{_text(line)}</code></p>" for line in column_lines(subset))


def _shard_map(split: SplitChanges) -> Iterator[str]:
    largest = max((shard.bytes for shard in split.shards), default=0) or 1
    yield "<div class=map>"
    for shard in split.shards:
        rows = "" if shard.rows is None else f", {count(shard.rows, 'row')}"
        title = _text(f"{shard.path}: {shard.change}{rows}, {format_size(shard.bytes)}")
        width = 6 + 26 * shard.bytes // largest
        yield f'<i class="{shard.change}" style="width:{width}px" title="{title}"></i>'
    yield "</div>"


def _examples(shown: Iterator[Shown]) -> Iterator[str]:
    for number, (change, old, new) in enumerate(shown):
        if not number:
            yield "<h2>Before and after</h2>"
        yield (
            f'<section><h3><span class="tag {change.change}">{change.change}</span> '
            f"{_text(change.key)} <span class=muted>{_text(change.subset)} / "
            f"{_text(change.split)}</span></h3><table class=sides>"
        )
        if old is not None and new is not None:
            yield "<tr><th></th><th>before</th><th>after</th></tr>"
        for column in (change.columns or list(new or old or ()))[:_ITEMS_PER_CELL]:
            values = [row.get(column) for row in (old, new) if row is not None]
            yield f"<tr><th>{_text(column)}</th>"
            yield from (f"<td>{cell}</td>" for cell in _cells(values))
            yield "</tr>"
        yield "</table></section>"


def _cells(values: list[Any]) -> list[str]:
    """One side, or two. Of two, only the part that differs is worth the room."""
    if len(values) == 2 and all(isinstance(value, str) for value in values):
        return [_marked(values[0], values[1]), _marked(values[1], values[0])]
    if len(values) == 2 and all(isinstance(value, list) for value in values):
        own = [[item for item in a if item not in b] for a, b in (values, values[::-1])]
        if any(own) and max(map(len, values)) <= 1000:
            same = [len(whole) - len(part) for whole, part in zip(values, own, strict=True)]
            notes = [f"<p class=muted>and {count(n, 'unchanged item')}</p>" * bool(n) for n in same]
            return [_Cell().show(part) + note for part, note in zip(own, notes, strict=True)]
    return [_Cell().show(value) for value in values]


def _marked(text: str, other: str) -> str:
    def shared(a: str, b: str) -> int:
        return next(
            (n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
        )

    start = shared(text, other)
    stop = len(text) - shared(text[start:][::-1], other[start:][::-1])
    before = "…" * (start > 200) + text[max(start - 200, 0) : start]
    return f"{_text(before)}<mark>{_clipped(text[start:stop])}</mark>{_clipped(text[stop:], 200)}"


def _clipped(text: str, length: int = _CHARACTERS) -> str:
    return _text(text[:length] + "…" * (len(text) > length))


class _Cell:
    def __init__(self) -> None:
        self._thumbnails, self._items = _THUMBNAILS_PER_CELL, _ITEMS_PER_CELL

    def show(self, value: Any) -> str:
        self._items -= 1
        if is_embedded_file(value):
            self._thumbnails -= 1
            picture = _thumbnail(value["bytes"]) if self._thumbnails >= 0 else ""
            caption = f"{_text(value['path'])}, {format_size(len(value['bytes']))}"
            return f"<figure>{picture}<figcaption>{caption}</figcaption></figure>"
        if not isinstance(value, dict | list):
            return "<span class=muted>null</span>" if value is None else _clipped(str(value))
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        parts = []
        for key, item in pairs:
            if self._items <= 0:
                parts.append("…")
                break
            parts.append(f"{_text(key)}: " * isinstance(value, dict) + self.show(item))
        if all(part.startswith("<figure>") or part == "…" for part in parts) and parts:
            return "".join(parts)
        return ("{{{}}}" if isinstance(value, dict) else "[{}]").format(", ".join(parts))


def _thumbnail(content: bytes) -> str:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content)) as image:
            image.thumbnail((200, 200))
            image.convert("RGBA").save(small := io.BytesIO(), "WEBP", quality=80)
        kind, content = "webp", small.getvalue()
    except Exception:  # not a picture that Pillow knows; the caption still names the file
        if b"<svg" not in content[:1024] or len(content) > 50_000:
            return ""
        kind = "svg+xml"  # inside <img>, a browser runs none of its scripts
    return f'<img alt="" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def _all_changes(changes: list[Change]) -> Iterator[str]:
    if not changes:
        return
    yield "<h2>Rows</h2><table><tr><th></th><th>Split</th><th>Key</th><th>Columns</th></tr>"
    for change in changes[:_LISTED_CHANGES]:
        cells = (f"{change.subset} / {change.split}", change.key, ", ".join(change.columns))
        yield f'<tr><td><span class="tag {change.change}">{change.change}</span></td>'
        yield "".join(f"<td>{_clipped(cell)}</td>" for cell in cells) + "</tr>"
    yield "</table>"
    if len(changes) > _LISTED_CHANGES:
        yield f"<p class=muted>… and {len(changes) - _LISTED_CHANGES:,} more, in --json.</p>"
