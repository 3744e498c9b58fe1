"""Put a report's contents, styles and scripts into one HTML file."""

from __future__ import annotations

import base64
import hashlib
import json
import string
from importlib import resources
from typing import Any

_SCRIPTS = ("common.js", "tables.js", "timeline.js")


def _read(name: str) -> str:
    return resources.files("rushlight._report").joinpath(name).read_text("utf-8")


def render(contents: dict[str, Any]) -> bytes:
    """Users' text enters only as JSON, and the page's policy lets only its own script run."""
    script = "\n".join(map(_read, _SCRIPTS))
    page = string.Template(_read("page.html")).substitute(
        style=_read("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Without a "<", nothing can close the element or open a comment in it.
        data=json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return page.encode()
