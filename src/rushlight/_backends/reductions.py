"""What each kind of reduction combines its terms with, and starts from."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes

COMBINERS = {
    "total": "add",
    "short total": "add",
    "product": "mul",
    "largest": "maximum",
    "smallest": "minimum",
}


def identity(kind: str, dtype: dtypes.dtype) -> float:
    """Return the value that leaves a reduction unchanged."""
    if kind in ("total", "short total", "product"):
        return kind == "product"
    if dtype.is_floating_point:
        return -math.inf if kind == "largest" else math.inf
    if dtype is dtypes.bool_:
        return kind == "smallest"
    limits = np.iinfo(dtype._numpy)
    return limits.min if kind == "largest" else limits.max
