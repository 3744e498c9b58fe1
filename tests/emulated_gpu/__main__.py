"""``python -m emulated_gpu run PROGRAM`` is the ``rushlight`` command, with emulated GPUs."""

import sys

import emulated_gpu
from rushlight import _cli

with emulated_gpu.installed():
    # The imitation of cuDNN has imported PyTorch, whose name the launcher needs.
    for name in [each for each in sys.modules if each.partition(".")[0] == "torch"]:
        del sys.modules[name]
    _cli.main()
