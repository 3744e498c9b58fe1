"""Switches for products and attention on CUDA. Those for TF32 and for cuDNN have an effect."""

import contextlib
import importlib.util
from collections.abc import Callable

from rushlight._backends.cuda import settings
from rushlight.backends import _switches

__all__ = [
    "cudnn_sdp_enabled",
    "enable_cudnn_sdp",
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "is_built",
    "is_flash_attention_available",
    "math_sdp_enabled",
    "matmul",
    "mem_efficient_sdp_enabled",
    "sdp_kernel",
]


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


def _attention_switch(kernel: str) -> tuple[Callable[[bool], None], Callable[[], bool]]:
    def enable(enabled: bool) -> None:
        """Note whether CUDA may use this kernel for attention."""
        settings.attention_kernels[kernel] = enabled

    def is_enabled() -> bool:
        """Return whether CUDA may use this kernel for attention."""
        return settings.attention_kernels[kernel]

    enable.__name__ = enable.__qualname__ = f"enable_{kernel}_sdp"
    is_enabled.__name__ = is_enabled.__qualname__ = f"{kernel}_sdp_enabled"
    return enable, is_enabled


enable_flash_sdp, flash_sdp_enabled = _attention_switch("flash")
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _attention_switch("mem_efficient")
enable_math_sdp, math_sdp_enabled = _attention_switch("math")
enable_cudnn_sdp, cudnn_sdp_enabled = _attention_switch("cudnn")
