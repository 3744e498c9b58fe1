"""Which GPU a ``device`` argument of this package means."""

from __future__ import annotations

from typing import Any

from rushlight._backends.cuda import driver
from rushlight._core import devices


def require(caller: str, error: type[Exception] = AssertionError) -> None:
    """The default is what a build of PyTorch for the CPU raises."""
    count, missing = driver.probe()
    if not count:
        raise error(f"cuda.{caller}: there is no CUDA device: {missing}")


def named(device: Any) -> devices.device:
    chosen = devices.device("cuda" if device is None else device)
    if not chosen._is_gpu:
        raise ValueError(f"expected a CUDA device, not '{device}'")
    return devices.parse(chosen)


def gpu(caller: str, device: Any = None) -> driver.Gpu:
    require(caller)
    return driver.gpu(named(device))


def if_open(device: Any) -> driver.Gpu | None:
    """Return the GPU if it has been used. Asking about one must not start it."""
    return driver.opened.get(named(device).index or 0) if driver.opened else None
