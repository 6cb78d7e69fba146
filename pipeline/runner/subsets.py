"""Finding the subsets that the data names, where the config does not list them."""

from __future__ import annotations

from dataclasses import replace

import msgspec

from ..config.options import Request
from ..errors import ConfigError
from ..model import limits
from ..model.findings import Fault
from ..model.phrases import nearest
from ..scan.patterns import subsets_in_paths
from .stages import open_finder


def with_subsets(request: Request) -> Request:
    """The request that a config which listed the same subsets would give."""
    config = request.config
    if not (each := config.each_subset):
        return request
    finder = open_finder(request)
    try:
        names = subsets_in_paths(each, finder)
    except Fault as fault:
        raise ConfigError(f"The manifest, in {finder.root}: {fault}") from None
    _refuse_clashes(names)
    chosen = [subset.name for subset in request.subsets]
    for setting, name in [
        ("default_subset", config.default_subset),
        *(("--subset", n) for n in chosen),
    ]:
        if name is not None and name not in names:
            raise ConfigError(f"{setting}: the data has no subset {name!r}. {nearest(name, names)}")
    subsets = {name: msgspec.structs.replace(each, name=name) for name in names}
    return replace(
        request,
        config=msgspec.structs.replace(config, subsets=subsets, each_subset=None),
        subsets=[subset for name, subset in subsets.items() if name in chosen or not chosen],
    )


def _refuse_clashes(names: list[str]) -> None:
    if len(names) > limits.SUBSETS:
        raise ConfigError(
            f"The data names {len(names):,} subsets, and the limit is {limits.SUBSETS:,}. "
            "Publish the names as a column."
        )
    folded: dict[str, str] = {}
    for name in names:
        if (other := folded.setdefault(name.casefold(), name)) != name:
            raise ConfigError(
                f"The subsets {other!r} and {name!r} differ only in case. Rename one."
            )
