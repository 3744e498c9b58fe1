"""Switches for matrix products on CUDA. They can be set and read, and do not affect the CPU."""

import types as _types

__all__ = ["is_built", "matmul"]

matmul = _types.SimpleNamespace(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
)


def is_built() -> bool:
    """Return whether this build has code for CUDA devices."""
    return False
