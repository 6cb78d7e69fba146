"""The patterns of `forbid`. What they match may be a secret, so it is never shown."""

from __future__ import annotations

from typing import Any

from ..config.expect import Rule
from ..config.model import Config
from ..errors import ConfigError

HIDDEN = "[hidden by expect.forbid]"


def matches(rule: Rule, texts: Any) -> Any:
    """Which of an array's texts match. Arrow runs RE2, whose time is linear for any pattern."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        found = [pc.match_substring_regex(texts, pattern) for pattern in rule.arguments]
    except pa.ArrowInvalid as error:
        reason = str(error).split(": ")[1]  # what follows would quote the pattern
        raise ConfigError(
            f"{rule.place}: this is not a regular expression that RE2 takes: {reason}. "
            "It has no backreferences, lookahead or lookbehind."
        ) from None
    for each in found[1:]:
        found[0] = pc.or_(found[0], each)
    return found[0].fill_null(False)


class Concealer:
    """Hides the whole of a text that holds a match, since a pattern may cover only its start."""

    def __init__(self, config: Config) -> None:
        subsets = filter(None, [*config.subsets.values(), config.each_subset])
        rules = (rule for subset in subsets for rule in subset.expect.rules)
        self._rules = {rule.arguments: rule for rule in rules if rule.name == "forbid"}.values()

    def __bool__(self) -> bool:
        return bool(self._rules)

    def __call__(self, text: str) -> str:
        return self.each([text])[0] if self._rules else text

    def each(self, texts: list[str]) -> list[str]:
        for rule in self._rules if texts else ():
            import pyarrow as pa

            encoded = [text.encode(errors="replace") for text in texts]
            found = matches(rule, pa.array(encoded, pa.large_string())).to_pylist()
            texts = [HIDDEN if is_hit else text for text, is_hit in zip(texts, found, strict=True)]
        return texts
