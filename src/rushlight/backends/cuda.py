"""Switches for products and attention on CUDA. They can be set and read, and change nothing."""

import contextlib
import types as _types
from typing import Any

__all__ = ["is_built", "is_flash_attention_available", "matmul", "sdp_kernel"]

matmul = _types.SimpleNamespace(
    allow_tf32=False,
    fp32_precision="none",
    allow_fp16_accumulation=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
)


def is_built() -> bool:
    """Return whether this build has code for CUDA devices."""
    return False


def is_flash_attention_available() -> bool:
    """Return whether this build has FlashAttention."""
    return False


def sdp_kernel(*args: bool, **kwargs: bool) -> contextlib.AbstractContextManager[None]:
    """Return a context that changes nothing: attention has one implementation."""
    return contextlib.nullcontext()


def _add_attention_switch(kernel: str) -> None:
    state = [True]

    def enable(enabled: bool) -> None:
        """Note whether CUDA may use this kernel for attention."""
        state[0] = enabled

    def is_enabled() -> bool:
        """Return whether CUDA may use this kernel for attention."""
        return state[0]

    named: dict[str, Any] = {f"enable_{kernel}_sdp": enable, f"{kernel}_sdp_enabled": is_enabled}
    for name, function in named.items():
        function.__name__ = function.__qualname__ = name
    globals().update(named)
    __all__.extend(named)


for _kernel in ("flash", "mem_efficient", "math", "cudnn"):
    _add_attention_switch(_kernel)
