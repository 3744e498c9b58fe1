import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import rushlight as rl

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def run(tmp_path, request):
    """Run an example in a new process, offline: on rushlight in a mode, or on PyTorch."""
    is_emulated = "gpu" in request.fixturenames and request.node.callspec.params["gpu"] != "real"
    module = "emulated_gpu" if is_emulated else "rushlight"

    def run_example(name, *arguments, on=None):
        launcher = [] if on == "torch" else ["-m", module, "run"]
        settings = {
            "RUSHLIGHT_MODE": on or rl.lazy.current_mode(),
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "PYTHONIOENCODING": "utf-8",
        }
        if is_emulated:
            settings["PYTHONPATH"] = str(EXAMPLES.parent / "tests")
            settings["PYTHONWARNINGS"] = "error:rushlight's compiler failed"
        command = [sys.executable, *launcher, EXAMPLES / name, *map(str, arguments)]
        return subprocess.run(
            command, env=os.environ | settings, cwd=tmp_path, capture_output=True, encoding="utf-8"
        )

    return run_example


@pytest.fixture
def refusal(run):
    """Run an example that must stop with a message and no traceback, and return the message."""

    def message(name, *arguments):
        done = run(name, *arguments)
        assert done.returncode != 0 and done.stdout == ""
        assert "Traceback" not in done.stderr
        return done.stderr

    return message


@pytest.fixture
def definitions():
    """Return what an example defines, without running its main function."""
    return lambda name: runpy.run_path(str(EXAMPLES / name))
