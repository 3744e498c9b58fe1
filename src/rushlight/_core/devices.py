"""Where a tensor's elements live."""

from __future__ import annotations

import re
from typing import Any

# Scripts name devices that they never use, so naming one is no error; putting a tensor there is.
_TYPES = ("cpu", "meta", "cuda", "mps", "xpu", "xla", "hpu", "mtia", "lazy")


class device:
    """A device type with an optional index, such as ``device("cpu")``."""

    __module__ = "rushlight"
    __slots__ = ("type", "index")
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


CPU = device("cpu")
META = device("meta")


def parse(value: str | int | device | None, default: device = CPU) -> device:
    """Return the one instance of the usable device that a ``device=`` argument names."""
    if value is None:
        return default
    named = value if isinstance(value, device) else device(value)
    if named.type == "cpu":
        return CPU
    if named.type == "meta":
        return META
    raise RuntimeError(f"device '{named}' is not supported: rushlight runs on 'cpu' and 'meta'")
