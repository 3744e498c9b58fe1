"""Switches for products and attention on CUDA. Those for TF32 and for cuDNN have an effect."""

import contextlib
import importlib.util
from typing import Any

from rushlight._backends.cuda import settings
from rushlight.backends import _switches

__all__ = ["is_built", "is_flash_attention_available", "matmul", "sdp_kernel"]


class _Matmul:
    allow_fp16_accumulation = False
    allow_fp16_reduced_precision_reduction = True
    allow_bf16_reduced_precision_reduction = True
    _spelling = "none"

    @property
    def allow_tf32(self) -> bool:
        return _switches.get_float32_matmul_precision() != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _switches.set_float32_matmul_precision("high" if allowed else "highest")

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else self._spelling

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        self.allow_tf32 = precision == "tf32"
        self._spelling = "ieee" if precision == "tf32" else precision


matmul = _Matmul()


def is_built() -> bool:
    """Return whether the ``cuda`` extra is installed."""
    return importlib.util.find_spec("cupy") is not None


def is_flash_attention_available() -> bool:
    """Return whether this build has FlashAttention."""
    return False


def sdp_kernel(*args: bool, **kwargs: bool) -> contextlib.AbstractContextManager[None]:
    """Return a context that changes nothing: attention chooses its own kernel."""
    return contextlib.nullcontext()


def _add_attention_switch(kernel: str) -> None:
    def enable(enabled: bool) -> None:
        """Note whether CUDA may use this kernel for attention."""
        settings.attention_kernels[kernel] = enabled

    def is_enabled() -> bool:
        """Return whether CUDA may use this kernel for attention."""
        return settings.attention_kernels[kernel]

    named: dict[str, Any] = {f"enable_{kernel}_sdp": enable, f"{kernel}_sdp_enabled": is_enabled}
    for name, function in named.items():
        function.__name__ = function.__qualname__ = name
    globals().update(named)
    __all__.extend(named)


for _kernel in settings.attention_kernels:
    _add_attention_switch(_kernel)
