"""PyTorch's choice between kernels for ``scaled_dot_product_attention``. It has no effect."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """PyTorch's kernels, which all compute the same function."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(
    backends: SDPBackend | list[SDPBackend], set_priority: bool = False
) -> Iterator[dict[str, bool]]:
    """Check the choice of kernels, which then changes nothing."""
    listed = backends if isinstance(backends, list) else [backends]
    if not all(isinstance(each, SDPBackend) for each in listed):
        raise AssertionError(f"expected an SDPBackend or a list of them, not {backends!r}")
    yield {}
