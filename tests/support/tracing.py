"""Counting the system calls that name a path under one folder, with strace."""

import re
from collections import Counter
from dataclasses import dataclass, field

_CALL = re.compile(r'^\d+ +(\w+)\((?:AT_FDCWD, )?"([^"]+)"(.*)')


@dataclass
class PathCalls:
    probes: Counter = field(default_factory=Counter)  # stat and its kin, and folder listings
    opens: Counter = field(default_factory=Counter)


def traced(command, log):
    return ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=%file", "-o", str(log), *command]


def path_calls(log, root):
    calls = PathCalls()
    with open(log, errors="replace") as lines:
        for match in filter(None, map(_CALL.match, lines)):
            name, path, rest = match.groups()
            if path == str(root) or path.startswith(f"{root}/"):
                is_read = name.startswith("open") and "O_DIRECTORY" not in rest
                (calls.opens if is_read else calls.probes)[path] += 1
    return calls
