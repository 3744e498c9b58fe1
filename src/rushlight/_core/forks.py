"""A forked child inherits every lock as it is, and none of the threads that would release them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# A fork waits for this. Hold it around a call that takes a lock of another library's, such as an
# import or one of NumPy's draws, and never around a barrier.
delay = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=delay.acquire, after_in_parent=delay.release, after_in_child=delay.release
    )


class cached_attribute(Generic[T]):
    """``functools.cached_property``, without the lock that it takes in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
