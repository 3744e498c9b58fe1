"""What users allow on a GPU."""

import types
from typing import Any

# Whoever changes these two runs pending work first.
tf32 = False  # Float32 matrix products may round their operands to 11 bits.
ordered = False  # Scatters take repeated indices in order, at the cost of most of their speed.

# These are read at each call. Scripts assign to ``backends.cudnn``, which puts itself here.
cudnn: Any = types.SimpleNamespace(
    enabled=True,
    deterministic=False,
    allow_tf32=True,
    fp32_precision="none",
    conv=types.SimpleNamespace(fp32_precision="tf32"),
)
attention_kernels = dict.fromkeys(("flash", "mem_efficient", "math", "cudnn"), True)


def convolves_in_tf32() -> bool:
    return cudnn.allow_tf32 and "ieee" not in (cudnn.fp32_precision, cudnn.conv.fp32_precision)
