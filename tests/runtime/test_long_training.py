"""RUSHLIGHT_TEST_STEPS sets how long the training is."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rushlight._core import memo
from rushlight._runtime import plans

STEPS = os.environ.get("RUSHLIGHT_TEST_STEPS", "1000")
LIMITS = {"Memo": memo._LIMIT, "Recent": plans._MAX_FORMS}
FEW = 100  # A cache with no limit of its own must be keyed by something like a dtype.


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory from /proc")
def test_memory_is_flat_and_caches_are_bounded_as_shapes_change():
    command = [sys.executable, Path(__file__).with_name("long_training.py"), STEPS]
    environment = os.environ | {"RUSHLIGHT_MODE": "compiled"}
    output = subprocess.check_output(command, env=environment)
    samples = list(map(json.loads, output.splitlines()))
    print(*((each["pages"], each["objects"]) for each in samples), sep="\n")
    assert samples[-1]["loss"] < 0.1 * samples[0]["loss"]
    early, late = (max(each["pages"] for each in half) for half in (samples[:10], samples[10:]))
    assert late < 1.03 * early
    for each in samples:
        for name, (size, limit) in each["caches"].items():
            assert size <= (limit or LIMITS.get(name.split()[0], FEW)), name
