"""The inline annotations accept what scripts for PyTorch do."""

from pathlib import Path

from mypy import api

import rushlight

SCRIPT = """
from typing import assert_type
import numpy as np
from rushlight import accelerator, distributed, multiprocessing, nn, optim
from rushlight._tensor.tensor import Tensor
from rushlight.amp import autocast
from rushlight.autograd import no_grad
from rushlight.autograd.function import FunctionCtx
from rushlight.backends.cuda import enable_flash_sdp
from rushlight.func import functional_call
from rushlight.utils import data

class Net(nn.Module):
    @no_grad
    def bare(self) -> int: return 0
    @no_grad()
    @autocast("cpu")
    def called(self) -> int: return 0

def use(x: Tensor, ctx: FunctionCtx, samples: data.Dataset[int]) -> None:
    assert_type((Net().bare(), Net().called()), tuple[int, int])
    layer = nn.utils.skip_init(nn.Linear, 2, 2)
    assert_type(layer, nn.Linear)
    optim.SGD([{"params": layer.parameters(), "lr": 0.1}, {"params": []}])
    functional_call(layer, dict(layer.named_parameters()), x)
    ctx.scale = len(nn.ModuleDict().keys())
    distributed.all_reduce(x, async_op=True).wait()
    multiprocessing.Process(target=accelerator.synchronize)
    loader = data.DataLoader([1, 2], sampler=data.DistributedSampler(samples))
    loader.sampler.set_epoch(len(iter(loader)))
    part = data.Subset(samples + samples, np.arange(2))
    data.WeightedRandomSampler(x, len(part))
"""


def test_mypy_accepts_ordinary_code(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(Path(rushlight.__file__).parents[1]))
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    (settings := tmp_path / "mypy.ini").write_text("[mypy]")
    (script := tmp_path / "script.py").write_text(SCRIPT)
    report, errors, status = api.run([*options, f"--config-file={settings}", str(script)])
    assert status == 0, report + errors
