"""Where generated text goes in a card: a section of ours, or the places that its owner marks."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ..model.phrases import nearest
from ..model.values import digest
from .card import Card
from .card_parts import PARTS, Described, needed_by, whole_section
from .index import Index

_OPENING = "<!-- shardship rewrites this section with each release, unless it is edited ({}) -->\n"
_CLOSING = "<!-- end of shardship's section -->\n"
_SECTION = re.compile(
    re.escape(_OPENING).replace(r"\{\}", r"(\w+)") + "(.*?)" + re.escape(_CLOSING), re.DOTALL
)
_MARK = re.compile(
    r"""^<!--\ shardship:\ (?P<part>\w+)\ -->(?=[ \r]*$)
        (?P<text>(?:(?!<!--\ shardship:).)*?^<!--\ end\ of\ (?P=part)\ -->)?""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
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
    body = card.body if own_body is None else own_body
    if data == card.data and _is_filled_in(card.body, body):
        return card.body, []  # so that new wording of ours is never the only reason for a commit
    dataset = Described(data, index_of, repo)
    if own_body is None and not body.strip() and dataset.infos:
        body = "\n" + _OPENING.format(digest("")[:8]) + _CLOSING
    notices = [
        f"the card's text asks for the part {mark['part']!r}. {nearest(mark['part'], PARTS)}"
        for mark in _MARK.finditer(body)
        if mark["part"] not in PARTS
    ]
    before, now = needed_by(card.entries("dataset_info")), needed_by(dataset.infos)
    if card.data.get("dataset_info") and now.version > before.version:
        notices.append(
            f"readers of any subset will need `datasets` {now} or later, where {before} was "
            f"enough, because of a column of the type {now.feature}."
        )
    return _with_section(_MARK.sub(lambda mark: _filled(mark, dataset), body), dataset), notices


def own_text_digest(body: str) -> str:
    """A digest of what a person wrote in a card's text. It is empty if all was generated."""
    written = _SECTION.sub(lambda match: "" if _is_unedited(match) else match[0], body)
    written = _MARK.sub(r"\g<part>", written.replace("\r\n", "\n")).strip()
    return digest(written) if written else ""


def _is_unedited(section: re.Match[str]) -> bool:
    return section[1] == digest(section[2])[:8]


def _is_filled_in(published: str, body: str) -> bool:
    """Whether the published text is `body` with each of its marks filled."""
    texts = [_SECTION.sub("", _MARK.sub(r"\g<part>", each)) for each in (published, body)]
    marks = [mark for mark in _MARK.finditer(published) if mark["part"] in PARTS]
    return texts[0] == texts[1] and all(mark["text"] for mark in marks)


def _filled(mark: re.Match[str], dataset: Described) -> str:
    if (part := mark["part"]) not in PARTS:
        return mark[0]
    lines = [f"<!-- shardship: {part} -->", "", *PARTS[part](dataset), f"<!-- end of {part} -->"]
    return "\n".join(lines)


def _with_section(body: str, dataset: Described) -> str:
    """Rewrite our section of the text. Once anyone edits it, its digest fails and it is theirs."""
    match = _SECTION.search(body)
    if not match or not _is_unedited(match) or not dataset.infos:
        return body
    before, after = body[: match.start()], body[match.end() :]
    text = "\n".join(["", *whole_section(dataset, has_title=not before.strip()), ""])
    return before + _OPENING.format(digest(text)[:8]) + text + _CLOSING + after
