"""Where a tensor's elements live."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from typing import Any

# Scripts name devices that they never use, so naming one is no error; putting a tensor there is.
_TYPES = ("cpu", "meta", "cuda", "mps", "xpu", "xla", "hpu", "mtia", "lazy")


class device:
    """A device type with an optional index, such as ``device("cpu")``."""

    __module__ = "rushlight"
    __slots__ = ("type", "index", "_is_gpu")
    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        if isinstance(type, int):
            index = type
            type = "cuda"
        if not isinstance(type, (str, device)):
            raise TypeError(f"a device is named by a string, not by {type!r}")
        match = re.fullmatch(r"([a-z]+)(?::(\d+))?", str(type))
        if match is None or match[1] not in _TYPES:
            raise RuntimeError(f"invalid device {type!r}: expected one of {', '.join(_TYPES)}")
        if index is not None and (match[2] or index < 0):
            raise RuntimeError(f"invalid index {index} for device {type!r}")
        self.type = match[1]
        self.index = int(match[2]) if match[2] else index
        self._is_gpu = self.type == "cuda"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)

    def __enter__(self) -> device:
        """Make this the device of tensors made in the block, on this thread."""
        _defaults.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.stack.pop()


CPU = device("cpu")
META = device("meta")
_gpus: dict[int, device] = {}
has_named_gpu = False  # Whether a tensor may be on one.


def _refuse(index: int) -> None:
    raise RuntimeError("device 'cuda' is not supported: its back end has not been imported")


# Raises unless there is a GPU with this index. The CUDA back end puts its own here.
check_cuda: Callable[[int], None] = _refuse


class _Defaults(threading.local):
    def __init__(self) -> None:
        # What set_default_device chose, and then each ``with device`` block that is open.
        self.stack: list[device | None] = [None]
        self.gpu = 0  # The one that "cuda" names.


_defaults = _Defaults()


def chosen_default() -> device | None:
    """Return the device that this thread has asked new tensors to be on, if it has."""
    return _defaults.stack[-1]


def get_default_device() -> device:
    """Return the device of new tensors for which none is named."""
    return chosen_default() or CPU


def set_default_device(device: Any) -> None:
    """Set, for this thread, the device of new tensors for which none is named."""
    _defaults.stack[0] = None if device is None else type(CPU)(device)


def parse(value: str | int | device | None, default: device | None = None) -> device:
    """Return the one instance of the usable device that a ``device=`` argument names."""
    global has_named_gpu
    if value is None:
        if default is not None:
            return default
        if (value := _defaults.stack[-1]) is None:
            return CPU
    named = value if isinstance(value, device) else device(value)
    if named.type in ("cpu", "lazy"):  # Every tensor is lazy.
        return CPU
    if named.type == "meta":
        return META
    if named.type == "cuda":
        index = _defaults.gpu if named.index is None else named.index
        check_cuda(index)
        has_named_gpu = True
        return gpu(index)
    raise RuntimeError(f"device '{named}' is not supported: use 'cpu', 'cuda' or 'meta'")


def gpu(index: int) -> device:
    return _gpus.get(index) or _gpus.setdefault(index, device("cuda", index))


def current_gpu() -> int:
    return _defaults.gpu


def choose_gpu(index: int) -> None:
    _defaults.gpu = index
