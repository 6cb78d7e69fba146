"""A small Hugging Face Hub on 127.0.0.1: dataset repos, LFS, Xet, limits and injected faults.

Any token may write, except one that ends in `_readonly` or `_invalid`. This models what the
clients expect, not the real server: it has no quotas, multipart LFS, redirects or merge conflicts.
"""

from tests.support.loophub import commits, repos, xet
from tests.support.loophub.hub import Limits, LoopHub

__all__ = ["Limits", "LoopHub", "commits", "repos", "xet"]
