"""Looking at a page in Chromium, with no network."""

import html
import json
import os
import re
import subprocess

_FLAGS = [
    *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"],
    *["--disable-background-networking", "--disable-component-update", "--disable-sync"],
    *["--allow-file-access-from-files", "--host-resolver-rules=MAP * ~NOTFOUND"],
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]


def evaluate(page, expression):
    """The value of JavaScript in which `all(selector)` lists the page's elements.

    The page's own policy forbids scripts, so a frame around it does the looking.
    """
    (probe := page.with_name("probe.html")).write_text(f"""
        <script>
        function look(frame) {{
            const all = selector => [...frame.contentDocument.querySelectorAll(selector)];
            document.title = JSON.stringify({expression});
        }}
        </script>
        <iframe width=1100 src="{page.name}" onload="look(this)"></iframe>
    """)
    profile = f"--user-data-dir={page.parent / 'chromium'}"
    command = ["chromium", *_FLAGS, profile, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90).stdout
    return json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1]))
