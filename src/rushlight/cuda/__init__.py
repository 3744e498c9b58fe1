"""NVIDIA GPUs. Without one, what scripts call in passing does nothing, and the rest says why."""

import contextlib
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from rushlight._backends.cuda import driver as _driver
from rushlight._core import devices
from rushlight._core.errors import OutOfMemoryError
from rushlight._ops import legacy
from rushlight.cuda import _choosing, amp, memory, random, streams
from rushlight.cuda.memory import *  # noqa: F403
from rushlight.cuda.random import *  # noqa: F403
from rushlight.cuda.streams import (
    Event,
    Stream,
    current_stream,
    default_stream,
    stream,
    synchronize,
)

_TYPES = {
    name: legacy.TensorType(name, (), {"dtype": cpu.dtype, "is_cuda": True, "__module__": __name__})
    for name, cpu in legacy.TYPES.items()
}
globals().update(_TYPES)
if TYPE_CHECKING:  # For those types.

    def __getattr__(name: str) -> Any: ...


__all__ = [
    "OutOfMemoryError",
    "amp",
    "current_device",
    "device",
    "device_count",
    "get_arch_list",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "init",
    "ipc_collect",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "set_device",
    "utilization",
    *memory.__all__,
    *random.__all__,
    "Event",
    "Stream",
    "current_stream",
    "default_stream",
    "stream",
    "synchronize",
    *_TYPES,
]


def is_available() -> bool:
    """Return whether tensors can be put on a CUDA device."""
    return device_count() > 0


def device_count() -> int:
    """Return the number of usable CUDA devices."""
    return _driver.probe()[0]


def is_initialized() -> bool:
    """Return whether a CUDA device is in use."""
    return bool(_driver.opened)


def init() -> None:
    """Start the current GPU, which its first use would do."""
    _choosing.gpu("init")


def current_device() -> int:
    """Return the index of the GPU that ``"cuda"`` names on this thread."""
    _choosing.require("current_device")
    return devices.current_gpu()


def set_device(device: Any) -> None:
    """Choose the GPU that ``"cuda"`` names on this thread. A negative number changes nothing."""
    if not (isinstance(device, int) and device < 0):
        devices.choose_gpu(_choosing.named(device).index or 0)


def device(device: Any) -> contextlib.AbstractContextManager[None]:
    """Like ``set_device``, for the length of a ``with`` block."""
    if isinstance(device, int) and device < 0:
        return contextlib.nullcontext()
    return _using(_choosing.named(device))


@contextlib.contextmanager
def _using(device: devices.device) -> Iterator[None]:
    before = devices.current_gpu()
    try:
        set_device(device)
        yield
    finally:
        devices.choose_gpu(before)


def get_device_properties(device: Any = None) -> types.SimpleNamespace:
    """Return a GPU's name, compute capability, memory and count of multiprocessors."""
    _choosing.require("get_device_properties")
    found = _driver.properties(_choosing.named(device).index or 0)
    return types.SimpleNamespace(
        name=found["name"].decode(),
        major=found["major"],
        minor=found["minor"],
        total_memory=found["totalGlobalMem"],
        multi_processor_count=found["multiProcessorCount"],
    )


def get_device_name(device: Any = None) -> str:
    """Return the name of a GPU's model."""
    return get_device_properties(device).name


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """Return a GPU's major and minor compute capability."""
    found = get_device_properties(device)
    return found.major, found.minor


def get_arch_list() -> list[str]:
    """Return the architectures that kernels are compiled for, which are those of the GPUs here."""
    return sorted({"sm_{}{}".format(*get_device_capability(x)) for x in range(device_count())})


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Return whether the current CUDA device multiplies matrices in bfloat16."""
    return is_available() and get_device_capability() >= (8, 0)


def is_current_stream_capturing() -> bool:
    """Return False: graphs are captured only inside barriers."""
    return False


def ipc_collect() -> None:
    """Do nothing, since a GPU's memory is never shared between processes."""
    _choosing.require("ipc_collect")


def utilization(device: Any = None) -> NoReturn:
    """Raise ``NotImplementedError``."""
    _choosing.require("utilization")
    raise NotImplementedError("cuda.utilization is not supported; ask nvidia-smi")
