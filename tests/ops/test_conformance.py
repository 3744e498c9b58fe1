"""The first few of PyTorch's own samples for every op. The manual has the thorough run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "conformance.py"


@pytest.mark.slow
def test_no_entry_of_pytorchs_op_database_is_wrong():
    command = [sys.executable, SCRIPT, "--grad", "--samples", "6", "--at-least", "657"]
    environment = os.environ | {"RUSHLIGHT_MODE": "eager"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
