"""Control over when and how recorded work runs. It is PyTorch's ``torch._lazy`` too."""

from __future__ import annotations

import contextlib
import copy
import importlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rushlight._backends.cuda import driver as _driver
from rushlight._runtime import barrier as _barrier
from rushlight._runtime import observers as _observers
from rushlight._runtime import pending as _pending
from rushlight._tensor.tensor import Tensor as _Tensor
from rushlight.lazy import metrics
from rushlight.lazy.closure import add_step_closure, run_step_closures

if TYPE_CHECKING:
    from rushlight._insight.explaining import Explanation

__all__ = [
    "add_step_closure",
    "current_mode",
    "explain",
    "get_tensor_id",
    "mark_step",
    "metrics",
    "mode",
    "run_step_closures",
    "save",
    "sync_multi",
    "to_cpu",
    "wait_device_ops",
]


def __getattr__(name: str) -> Any:
    if name in ("config", "debug", "ir_cache", "ts_backend"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def mark_step(device: str = "", wait: bool = False) -> None:
    """Run all of the calling thread's pending work, and then the step closures.

    Work on the CPU is always waited for, and work on a GPU only with ``wait``.
    """
    _barrier.flush()
    if wait:
        wait_device_ops()
    run_step_closures()


def wait_device_ops(devices: Iterable[str] | None = None) -> None:
    """Wait for any plan that another thread or a GPU is running. Pending work stays pending."""
    with _barrier.lock:
        for gpu in list(_driver.opened.values()):
            gpu.stream.synchronize()


def sync_multi(tensors: Iterable[_Tensor], devices: Iterable[str] | None = None) -> None:
    """Compute the tensors, with a barrier if any is pending. Step closures do not run."""
    for each in tensors:
        if not isinstance(each, _Tensor):
            raise TypeError(f"sync_multi: expected tensors, not {type(each).__name__}")
        _barrier.compute(each._storage.value, _observers.ASKED)


def get_tensor_id(tensor: _Tensor) -> int:
    """Return a number that no other living tensor has."""
    return id(tensor)


def to_cpu(tensors: Any, devices: Iterable[str] | None = None) -> Any:
    """Return computed copies on the CPU. The tensors may be nested in lists, tuples and dicts."""
    if isinstance(tensors, _Tensor):
        sync_multi([tensors])
        return tensors.cpu() if tensors.is_cuda else tensors.clone()
    if isinstance(tensors, dict):
        copied = copy.copy(tensors)  # A state dict has attributes to keep.
        copied.update((key, to_cpu(each)) for key, each in tensors.items())
        return copied
    if isinstance(tensors, (list, tuple)):
        return getattr(tensors, "_make", type(tensors))([to_cpu(each) for each in tensors])
    return tensors


def save(tensors: Any, *args: Any, **kwargs: Any) -> None:
    """The same as ``rushlight.save``, which computes whatever is pending."""
    importlib.import_module("rushlight").save(tensors, *args, **kwargs)


def current_mode() -> str:
    """Return the calling thread's mode: ``"auto"``, ``"eager"`` or ``"compiled"``."""
    return _pending.local.queue.mode


@contextlib.contextmanager
def mode(name: str) -> Iterator[None]:
    """Choose how the calling thread's ops run, in place of ``RUSHLIGHT_MODE``.

    ``"eager"`` runs every op at once on NumPy, ``"compiled"`` records and compiles everything,
    and ``"auto"`` runs small ops on known data at once and compiles the rest.
    """
    queue = _pending.local.queue
    before, queue.mode = queue.mode, _pending.checked_mode(name, "the mode")
    try:
        yield
    finally:
        queue.mode = before


@contextlib.contextmanager
def explain() -> Iterator[Explanation]:
    """Yield a report to print: what forced each barrier, why it compiled, and why its kernels end.

    It covers every thread, and adds no barrier: work that is still pending at the end is left out.
    """
    from rushlight._insight import collector, explaining  # Brings in the compiler.

    capture = collector.Capture().begin()
    try:
        yield explaining.Explanation(capture)
    finally:
        capture.finish(flush=False)
