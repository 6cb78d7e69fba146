"""A diff as one self-contained page. It has no script, and Jinja escapes everything in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ..model.phrases import count, format_size, printable
from ..model.values import Values
from ..work.durable import writing_under
from .differences import ABSENT, Difference, as_records, differences, general_path, identity, marked
from .examples import Group, Review, Shown, ShownFile
from .model import Change, Report, all_splits
from .previews import Previews, changed_region
from .text import column_lines, most_bytes_sent, split_summary

_COLUMNS = 40
_BOXES = 300
_LABELS = ("category", "label", "name", "class", "category_id")


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    label: str
    identity: str


class Scene(NamedTuple):
    """A picture with its boxes. `own` holds the identities of those that the other side lacks."""

    file: ShownFile
    boxes: list[Box]
    own: set[str]


@dataclass
class Example:
    """A changed row, laid out for a reviewer: what changed, beside what it is about."""

    change: Change
    scenes: dict[str, list[Scene]]  # by column, with a scene for each side
    whole: Values = field(default_factory=dict)  # an added or removed row
    differences: list[Difference] = field(default_factory=list)
    renumbered: list[str] = field(default_factory=list)  # the ids that differ too
    unchanged_files: dict[str, ShownFile] = field(default_factory=dict)
    unchanged: Values = field(default_factory=dict)


def write_page(file: Path, report: Report, review: Review, is_past: bool = False) -> None:
    """`is_past` is for two releases, between which nothing remains to be sent."""
    splits, renumbered = all_splits(report), set(map(id, review.renumbered))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"size": format_size, "records": as_records, "figure": "{:,}".format}
    environment.tests |= {
        "file": lambda v: isinstance(v, ShownFile),
        "absent": lambda v: v is ABSENT,
        "list": lambda v: isinstance(v, list),
    }
    environment.globals |= {"preview": Previews().of, "marked": marked, "count": count}
    page = environment.get_template("page.html").render(
        report=report,
        is_past=is_past,
        review=review,
        examples=[_example(each, review.ids) for each in review.shown],
        changes=[each for each in report.changes or () if id(each) not in renumbered],
        changed_region=changed_region,
        sample_of=_sample,
        most_sent=most_bytes_sent(splits),
        split_summary=split_summary,
        column_lines=column_lines,
    )
    with writing_under(file.parent):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page, encoding="utf-8")


def _visible(value: Any) -> Any:
    """Characters that would hide or turn text around are shown as escapes."""
    return value if hasattr(value, "__html__") else printable(str(value), keep="\n\t")


def _sample(group: Group) -> Difference | None:
    """One of the differences that the group's rows have in common."""
    found = _row_differences(group.first.old or {}, group.first.new or {})
    return next((each for each in found if general_path(each).startswith((*group.paths,))), None)


def _row_differences(old: Values, new: Values) -> Iterator[Difference]:
    for name in old | new:
        yield from differences(old.get(name, ABSENT), new.get(name, ABSENT), name)


def _example(shown: Shown, ids: frozenset[str]) -> Example:
    change, old, new = shown
    rows = [row for row in (old, new) if row is not None]
    scenes = _scenes(rows)
    if old is None or new is None:
        whole = {k: v for row in rows for k, v in row.items() if k not in scenes}
        return Example(change, scenes, dict(islice(whole.items(), _COLUMNS)))
    found = [each for each in _row_differences(old, new) if each.path not in scenes]
    same = {k: v for k, v in new.items() if identity(v) == identity(old.get(k, ABSENT))}
    files = {k: v for k, v in same.items() if isinstance(v, ShownFile)}
    return Example(
        change,
        scenes,
        differences=[each for each in found if general_path(each) not in ids],
        renumbered=sorted(ids.intersection(map(general_path, found))),
        unchanged_files={k: v for k, v in files.items() if k not in scenes},
        unchanged=dict([(k, v) for k, v in same.items() if k not in files][:_COLUMNS]),
    )


def _scenes(rows: list[Values]) -> dict[str, list[Scene]]:
    """Boxes belong to the column `image`, or else to the first column that holds a file."""
    boxes = [list(islice(_boxes(row), _BOXES)) for row in rows]
    names = [name for name in rows[0] if all(isinstance(row.get(name), ShownFile) for row in rows)]
    if not (names and any(boxes)):
        return {}
    name = "image" if "image" in names else names[0]
    identities = [{box.identity for box in each} for each in boxes]
    shared = set.intersection(*identities)
    sides = zip(rows, boxes, identities, strict=True)
    return {name: [Scene(row[name], each, own - shared) for row, each, own in sides]}


def _boxes(value: Any) -> Iterator[Box]:
    """Each `bbox` in a value, taken as x, y, width and height, with the label beside it."""
    if isinstance(value, dict) and _is_box(value.get("bbox")):
        label = next((value[name] for name in _LABELS if value.get(name) is not None), "")
        x, y, width, height = value["bbox"]
        yield Box(x, y, width, height, str(label)[:40], identity((value["bbox"], label)))
    elif isinstance(records := as_records(value), list):
        for item in records[:_BOXES]:
            yield from _boxes(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_listed = key == "bbox" and isinstance(item, list)
            yield from _boxes([{key: each} for each in item] if is_listed else item)


def _is_box(value: Any) -> bool:
    return type(value) is list and len(value) == 4 and all(type(n) in (int, float) for n in value)
