"""Secrets in a few exact forms, and the run's own token. What is found is never quoted."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache

OWN_TOKEN = "the token of this run"
HIDDEN_SECRET = "[hidden, since it holds a secret]"

_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%3D|%20))"  # also after an escape, in JSON or a URL
_END = r"(?![\w-])"
_REAL = "(?![xX]{20})"  # not a placeholder
_BREAK = r"(?:\s|\\[nr])"
_HEADERS = rf"(?:[\w-]+: [^\n\\]*{_BREAK}+){{0,3}}"
_BASE64 = "[A-Za-z0-9+/]"
_PARAMETER = r"(?:[?&]|&amp;|\\u0026)"
_FORMS = (
    ("a Hugging Face token", rf"{_START}hf_{_REAL}[A-Za-z0-9]{{34}}{_END}"),
    ("a Hugging Face token", rf"{_START}hf_(?:oauth|jwt)_eyJ[\w.-]{{30}}"),
    ("a GitHub token", rf"{_START}gh[pousr]_{_REAL}[A-Za-z0-9]{{36}}{_END}"),
    ("a GitHub token", rf"{_START}github_pat_{_REAL}\w{{82}}{_END}"),
    ("a private key", rf"PRIVATE KEY(?: BLOCK)?-----{_BREAK}*{_HEADERS}{_REAL}{_BASE64}{{16}}"),
    ("a signed URL", rf"{_PARAMETER}X-(?:Amz|Goog)-Signature=[0-9a-fA-F]{{32}}"),
    ("a signed URL", rf"{_PARAMETER}Signature={_REAL}[\w%~+/-]{{26}}"),
    ("a signed URL", rf"{_PARAMETER}sig=[A-Za-z0-9%+/]{{43,90}}(?:=|%3[Dd])"),
)
# Every form holds one of these. Each starts with one rare byte, which `re` skips to quickly.
_HINTS = (
    rb"_(?:(?<=hf_)|(?<=gh[pousr]_)|(?<=github_pat_))(?=[\w.-]{30})",
    rb"=(?:(?<=Signature=)|(?<=sig=))",
    rb"K(?<=PRIVATE K)",
)
_BEFORE_HINT, _AFTER_HINT = 32, 512
_BLOCK_BYTES = 100_000
_SHORTEST_TOKEN = 12  # anything shorter is a stand-in, and might be an ordinary word

_given_tokens: set[str] = set()


def note_own_token(token: str | None) -> None:
    """Tell of a token that this process uses, besides the one in HF_TOKEN."""
    if token:
        _given_tokens.add(token)


def _own_tokens() -> tuple[bytes, ...]:
    tokens = (each.strip() for each in (os.environ.get("HF_TOKEN", ""), *_given_tokens))
    return tuple(each.encode(errors="replace") for each in tokens if len(each) >= _SHORTEST_TOKEN)


@cache
def _hint_patterns(tokens: tuple[bytes, ...]) -> list[tuple[bytes, re.Pattern[bytes]]]:
    """Each with its first byte. A token with an underscore shares the search for that byte."""
    own = [re.escape(each.partition(b"_")[2]) for each in tokens if b"_" in each]
    underscore = b"_(?:%s)" % b"|".join([_HINTS[0][1:], *own])
    fixed = [(each[:1], re.compile(each)) for each in (underscore, *_HINTS[1:])]
    return fixed + [(each[:1], re.compile(re.escape(each))) for each in tokens if b"_" not in each]


def hints(data: bytes | memoryview) -> Iterator[int]:
    """The positions at which a secret may be, found at about the speed of reading."""
    starts = range(0, len(data), _BLOCK_BYTES)
    for byte, pattern in _hint_patterns(_own_tokens()):
        # `in` rules a byte out several times as fast as `re` does, but only for `bytes`.
        if any(byte in bytes(data[at : at + _BLOCK_BYTES]) for at in starts):
            yield from (match.start() for match in pattern.finditer(data))


def secret_in(content: str | bytes | memoryview) -> str | None:
    """What kind of secret a text or a file holds, if any. The run's own token outranks the rest."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if not (positions := list(hints(data))):
        return None
    if any(re.search(re.escape(token), data) for token in _own_tokens()):
        return OWN_TOKEN
    for at in positions:
        for kind, form in _FORMS:
            if re.compile(form.encode()).search(data, max(at - _BEFORE_HINT, 0), at + _AFTER_HINT):
                return kind
    return None
