"""Put type stubs into the wheel. Made at each build, they can never fall behind the op table."""

from __future__ import annotations

import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StubsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable":  # That installs the source folder itself.
            return
        sys.path.insert(0, str(Path(self.root, "src")))
        stubs = runpy.run_path(str(Path(self.root, "building", "stubs.py")))["stubs"]()
        for number, (name, text) in enumerate(stubs.items()):
            path = Path(self._folder.name, str(number))
            path.write_text(text, encoding="utf-8")
            build_data["force_include"][str(path)] = name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
