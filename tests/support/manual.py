"""Running a page of the manual as its reader would.

| Block | Is |
|---|---|
| `sh` | Run, a line at a time, apart from lines that install or log in |
| `python` | Run. A page's blocks share their variables |
| `text` | Looked for in the output of the last command, where `…` stands for anything |
| One whose first line is a comment with a file's name | Written to that file, without the comment |

`python -m tests.support.manual PAGE BIN` runs a page in the current folder with the `python` and
`shardship` in BIN, against a loopback Hub.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r"# ([\w./-]+\.\w+)\n")
_SETTING_UP = ("pip ", "hf auth ", "make ", "git clone ")


def blocks(page):
    """Each with its language."""
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def new_owner():
    """Stands in for `acme/`, so that each reading of a page has repos of its own."""
    return f"tester/{uuid.uuid4().hex[:8]}-"


def follow(page, run_command, run_python, owner):
    """`run_command` takes shardship's arguments, and returns what it printed."""
    output = ""
    for language, text in blocks(page):
        text = text.replace("acme/", owner)
        if file := _FILE.match(text):
            (path := Path(file[1])).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text[file.end() :], encoding="utf-8")
        elif language == "python":
            run_python(text)
        elif language == "sh":
            for line in text.splitlines():
                if line and not line.startswith(_SETTING_UP):
                    program, *arguments = shlex.split(line, comments=True)
                    assert program == "shardship", f"{page.name} runs {line!r}"
                    output = run_command(arguments).replace(os.sep, "/")
        elif language == "text":
            for line in text.splitlines():
                pattern = ".*".join(map(re.escape, line.split("…")))
                assert re.search(f"^{pattern}$", output, re.MULTILINE), f"{line!r} not in\n{output}"


def main(page, programs):
    from tests.support.loophub import LoopHub

    with tempfile.TemporaryDirectory() as home, LoopHub(Path(home, "hub")) as hub:
        environment = os.environ | hub.client_env(Path(home, "client")) | {"XDG_CACHE_HOME": home}
        environment.pop("PYTHONPATH", None)

        def run(program, *arguments):
            command = [Path(programs, program), *arguments]
            return subprocess.check_output(command, env=environment, text=True)

        follow(
            Path(page),
            lambda arguments: run("shardship", *arguments),
            lambda code: run("python", "-c", code),
            new_owner(),
        )
    print(f"{page} works as written.")


if __name__ == "__main__":
    main(*sys.argv[1:])
