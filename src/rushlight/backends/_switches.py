"""Settings that let PyTorch trade accuracy or repeatability for speed. Only a GPU ever does."""

import contextlib
import importlib
import operator
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from rushlight._backends.cuda import driver, settings
from rushlight._backends.threads import get_num_threads
from rushlight._core import devices
from rushlight._runtime import barrier, pending

_DEBUG_MODES = ("default", "warn", "error")
_PRECISIONS = ("highest", "high", "medium")
_precision = "highest"
_deterministic = _warn_only = _warn_always = False
_interop_threads = 0


def set_float32_matmul_precision(precision: str) -> None:
    """Say how much precision float32 matrix products may give up. The CPU's keep all of it."""
    global _precision
    if precision not in _PRECISIONS:
        raise RuntimeError(f"the precision must be one of {_PRECISIONS}, not {precision!r}")
    _before_a_change()
    _precision, settings.tf32 = precision, precision != "highest"


def _before_a_change() -> None:
    """Work that is pending on a GPU must run as the settings were when it was recorded."""
    if any(queue.values and queue.device._is_gpu for queue in list(pending.queues)):
        barrier.flush(everything=True)


def get_float32_matmul_precision() -> str:
    """Return what ``set_float32_matmul_precision`` last set."""
    return _precision


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask that a program give the same bits on every run, which on the CPU it does anyway."""
    global _deterministic, _warn_only
    _before_a_change()
    _deterministic = settings.ordered = bool(mode)
    _warn_only = warn_only


def are_deterministic_algorithms_enabled() -> bool:
    """Return what ``use_deterministic_algorithms`` last set."""
    return _deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """Return the ``warn_only`` that ``use_deterministic_algorithms`` last got."""
    return _warn_only


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """Spell ``use_deterministic_algorithms`` as "default", "warn" or "error", or 0, 1 or 2."""
    if debug_mode not in (*_DEBUG_MODES, 0, 1, 2):
        raise RuntimeError(f"the mode must be one of {_DEBUG_MODES}, not {debug_mode!r}")
    level = _DEBUG_MODES.index(debug_mode) if isinstance(debug_mode, str) else debug_mode
    use_deterministic_algorithms(level > 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    """Return what ``set_deterministic_debug_mode`` last set, as a number."""
    return (1 if _warn_only else 2) if _deterministic else 0


def set_warn_always(b: bool, /) -> None:
    """Ask that no warning be given only once. Python's filters alone decide that here."""
    global _warn_always
    _warn_always = bool(b)


def is_warn_always_enabled() -> bool:
    """Return what ``set_warn_always`` last set."""
    return _warn_always


def set_flush_denormal(mode: bool) -> bool:
    """Return False, which says that subnormal numbers cannot be flushed to zero."""
    return False


def set_num_interop_threads(count: int, /) -> None:
    """Note how many threads may run separate ops at once. One pool runs everything here."""
    global _interop_threads
    if operator.index(count) < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive integer, got {count}")
    _interop_threads = count


def get_num_interop_threads() -> int:
    """Return what ``set_num_interop_threads`` last set, or else the number of threads."""
    return _interop_threads or get_num_threads()


def get_device_module(device: Any = None) -> ModuleType:
    """Return the module that manages a kind of device; by default a GPU's if any."""
    default = "cuda" if driver.probe()[0] else "cpu"
    kind = devices.device(default if device is None else device).type
    if kind not in ("cpu", "cuda", "mps", "xpu"):
        raise RuntimeError(f"get_device_module: no module manages '{kind}' devices")
    return importlib.import_module(f"rushlight.{kind}")


@contextlib.contextmanager
def changed(switches: dict[str, Any], **values: Any) -> Iterator[None]:
    """Give a module's switches other values for the length of a ``with`` block."""
    before = {name: switches.get(name) for name in values}
    switches.update(values)
    try:
        yield
    finally:
        switches.update(before)
