"""Makes `pipeline` another name for `shardship`, so that both give the same classes."""

from __future__ import annotations

import importlib
import importlib.abc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers an import of `pipeline.x` with the module `shardship.x`."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_ours = sys.modules.get("pipeline") is sys.modules["shardship"]
        # `python -m pipeline` runs the code of `__main__`, and so needs its real loader.
        if is_ours and fullname.startswith("pipeline.") and fullname != "pipeline.__main__":
            return ModuleSpec(fullname, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        real_name = module.__name__.replace("pipeline", "shardship", 1)
        sys.modules[module.__name__] = importlib.import_module(real_name)


def answer_to_pipeline() -> None:
    sys.modules["pipeline"] = sys.modules["shardship"]
    sys.meta_path.insert(0, _Alias())
