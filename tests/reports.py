"""Run the ``rushlight`` command, and read the report that it writes."""

import json
import os
import re
import subprocess
import sys


def command(folder, *arguments, **settings):
    return subprocess.run(
        [sys.executable, "-m", "rushlight", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"RUSHLIGHT_MODE": "auto", "PYTHONIOENCODING": "utf-8"} | settings,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )


def contents_of(path):
    pattern = r'<script id="data" type="application/json">(.*?)</script>'
    return json.loads(re.search(pattern, path.read_text("utf-8"))[1])


def sources(contents):
    """Return the text of each row of the table of lines, the costliest first."""
    return [contents["places"][row["place"]]["source"] for row in contents["lines"]["rows"]]
