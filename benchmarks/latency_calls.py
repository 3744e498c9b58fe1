"""Call a small model on one example at a time, and report how long a call takes.

latency.py runs this on each library. Usage: latency_calls.py MODEL plain|traced CALLS
"""

import json
import statistics
import sys
import time

import harness
import numpy as np
import torch
from torch import nn

EXAMPLES = 32


def mlp() -> tuple[nn.Module, tuple[int, ...]]:
    layers = [nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)]
    return nn.Sequential(*layers), (1, 64)


def transformer() -> tuple[nn.Module, tuple[int, ...]]:
    layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True)
    model = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Flatten(), nn.Linear(16 * 64, 10))
    return model, (1, 16, 64)


MODELS = {each.__name__: each for each in (mlp, transformer)}


@torch.no_grad()
def main() -> None:
    name, mode, calls = sys.argv[1:]
    model, shape = MODELS[name]()
    model = harness.init_parameters(model).eval()
    arrays = harness.rng("latency inputs").standard_normal((EXAMPLES + 1, *shape), np.float32)
    example, *inputs = map(torch.tensor, arrays)
    forward = torch.jit.trace(model, example) if mode == "traced" else model

    values, seconds = [], []
    for i in range(EXAMPLES + int(calls)):  # The first pass over the inputs is not timed.
        x = inputs[i % EXAMPLES]
        start = time.perf_counter()
        (row,) = forward(x).tolist()
        seconds.append(time.perf_counter() - start)
        values.append(row)
    report = {
        "library": harness.library_name(),
        "call_us": 1e6 * statistics.median(seconds[EXAMPLES:]),
        "rtol": 0.0,
        "atol": 2e-5,
        "values": values,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
