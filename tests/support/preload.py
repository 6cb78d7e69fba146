"""For a process that forks many runs of shardship, so that none of them repeats the start."""

import gc
import importlib
import pkgutil

# What a run imports late, from libraries. Arrow looks for pandas as soon as it converts a list.
_LIBRARIES = (
    "huggingface_hub.hf_api",
    "huggingface_hub.file_download",
    "huggingface_hub._commit_api",
    "pandas",
    "pyarrow.pandas_compat",
)


def preload():
    from ruamel.yaml import YAML

    import shardship
    from shardship.version import code_digest

    ours = [each.name for each in pkgutil.walk_packages(shardship.__path__, "shardship.")]
    for name in (*_LIBRARIES, *ours):
        if name != "shardship.__main__":
            importlib.import_module(name)
    code_digest()
    YAML().load("a: [1, b]")  # which compiles the parser's regular expressions
    gc.freeze()  # or each child would copy every page that the collector visits
