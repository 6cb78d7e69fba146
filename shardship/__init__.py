"""Loads the source in `pipeline/` under the name `shardship`.

It goes by the folder's place and not by its name, because many projects have a `pipeline` of
their own, which comes first on their path.
"""

import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline import *  # noqa: F403

_spec = importlib.util.spec_from_file_location(
    __name__, Path(__file__).parents[1] / "pipeline" / "__init__.py"
)
assert _spec and _spec.loader
sys.modules[__name__] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
