"""Settings for ``linear_cross_entropy``."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rushlight._core import dtypes

__all__ = ["LinearCrossEntropyOptions"]


@dataclass(frozen=True)
class LinearCrossEntropyOptions:
    """``acc_dtype`` is the dtype of the softmax and the sum.

    The others trade memory for time in PyTorch. Here the logits are always formed whole.
    """

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: dtypes.dtype | None = None

    def __post_init__(self) -> None:
        method, size = self.chunking_method, self.batch_chunk_size
        if self.acc_policy not in ("accurate", "balanced", "compact", "auto"):
            raise ValueError(f"{self.acc_policy!r} is not an acc_policy")
        if method is not None and not re.fullmatch(r"auto|aspect_ratio(:[1-9]\d*)?", method):
            raise ValueError(f"{method!r} is not a chunking_method")
        if size is not None and size < 1:
            raise ValueError(f"batch_chunk_size must be at least 1, not {size}")
