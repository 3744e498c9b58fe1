"""What a script asks about CUDA before it settles for the CPU. There is no CUDA device."""

import contextlib
from typing import Any

from rushlight import _absent
from rushlight._core import devices
from rushlight._core.errors import OutOfMemoryError
from rushlight._ops import legacy
from rushlight.cuda import amp

_NEED_A_DEVICE = _absent.refusing(
    __name__,
    "current_device current_stream default_stream get_device_capability get_device_name "
    "get_device_properties get_rng_state init initial_seed ipc_collect mem_get_info "
    "memory_summary synchronize utilization",
    AssertionError,  # As in a build of PyTorch for the CPU.
)
_TYPES = {
    name: legacy.TensorType(name, (), {"dtype": cpu.dtype, "is_cuda": True, "__module__": __name__})
    for name, cpu in legacy.TYPES.items()
}
globals().update(_NEED_A_DEVICE | _TYPES)

__all__ = [
    "Event",
    "OutOfMemoryError",
    "Stream",
    "amp",
    "device",
    "device_count",
    "empty_cache",
    "get_arch_list",
    "get_rng_state_all",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "stream",
    *_NEED_A_DEVICE,
    *_TYPES,
]


def is_available() -> bool:
    """Return whether tensors can be put on a CUDA device."""
    return False


def is_initialized() -> bool:
    """Return whether a CUDA device is in use."""
    return False


def device_count() -> int:
    """Return the number of usable CUDA devices."""
    return 0


def manual_seed(seed: int) -> None:
    """Seed the current CUDA device. With none, nothing changes, not even the CPU's generator."""


def manual_seed_all(seed: int) -> None:
    """Seed every CUDA device. With none, nothing changes, not even the CPU's generator."""


def empty_cache() -> None:
    """Release the memory cached on CUDA devices, of which there is none."""


def seed() -> None:
    """Seed CUDA devices at random. With none, nothing changes."""


seed_all = seed


def get_rng_state_all() -> list[Any]:
    """Return the generator state of each CUDA device."""
    return []


def set_rng_state(new_state: Any, device: Any = "cuda") -> None:
    """Accept a CUDA generator's state, as from a checkpoint. No draw will ever use it."""


def set_rng_state_all(new_states: Any) -> None:
    """Accept the states of CUDA generators. No draw will ever use them."""


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Return whether the current CUDA device has bfloat16."""
    return False


def is_current_stream_capturing() -> bool:
    """Return whether a CUDA graph is being recorded."""
    return False


def get_arch_list() -> list[str]:
    """Return the CUDA architectures that this build has code for."""
    return []


def memory_allocated(device: Any = None) -> int:
    """Return a count of bytes on CUDA devices, which is zero."""
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated


def memory_stats(device: Any = None) -> dict[str, Any]:
    """Return the counters of CUDA's allocator, of which there are none."""
    return {}


def reset_peak_memory_stats(device: Any = None) -> None:
    """Reset the peaks of CUDA memory, which are zero already."""


reset_max_memory_allocated = reset_peak_memory_stats


def set_device(device: Any) -> None:
    """Choose the current CUDA device. Only a negative number, which means none, is possible."""
    if isinstance(device, int) and device < 0:
        return
    if devices.device(device).type != "cuda":
        raise ValueError(f"expected a CUDA device, not '{device}'")
    raise RuntimeError(f"device '{devices.device(device)}' is not available")


def device(device: Any) -> contextlib.AbstractContextManager[None]:
    """Like ``set_device``, for the length of a ``with`` block."""
    set_device(device)
    return contextlib.nullcontext()


def stream(stream: None) -> contextlib.AbstractContextManager[None]:
    """Return a context that changes nothing, as there is no stream to pass."""
    return contextlib.nullcontext()


class Stream:
    """Named in annotations. None can be made."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise RuntimeError("cuda.Stream: there is no CUDA device")


class Event:
    """Named in annotations. None can be made."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise RuntimeError("cuda.Event: there is no CUDA device")
