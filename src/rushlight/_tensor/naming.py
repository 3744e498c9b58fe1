"""Put names on tensors and on their gradients, and say when names are to be ignored."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from rushlight._core import interception
from rushlight._core.names import Clash, Names, checked, padded, unified
from rushlight._tensor.tensor import Tensor, detached, requires_grad


class _State(threading.local):
    ignored = False  # True inside an op, which is judged as a whole, and in a backward pass.


state = _State()


@contextlib.contextmanager
def ignored(value: bool = True) -> Iterator[None]:
    """Within this, or a function that it decorates, ops neither check names nor give any."""
    before = state.ignored
    try:
        state.ignored = value
        yield
    finally:
        state.ignored = before


class Lease:
    """Every named tensor holds this. Ops look for names only while it lives."""

    guard: interception.Interceptor  # Set by the op table.
    _current: Callable[[], Lease | None] = type(None)

    @classmethod
    def take(cls) -> Lease:
        lease = cls._current()
        if lease is None:
            lease = cls()
            interception.ops.add(cls.guard)
            weakref.finalize(lease, interception.ops.remove, cls.guard)
            cls._current = weakref.ref(lease)
        return lease


def set_names(tensor: Tensor, names: Names | None) -> Tensor:
    """``names`` must be valid, with one entry for each dim."""
    names = names if names and any(names) else None
    if names or tensor._names:
        tensor._names, tensor._lease = names, names and Lease.take()
        if (node := tensor._grad_fn) is not None:
            node.names = (node.names or {}) | {tensor._output: names}
        if tensor._grad is not None and tensor._grad._layout.rank == tensor._layout.rank:
            set_names(tensor._grad, names)
    return tensor


def name_dims(tensor: Tensor, start: int, *names: object) -> Tensor:
    """Name neighbouring dims of a new tensor, for an op that was asked to."""
    start %= tensor.ndim
    rest = [None] * (tensor.ndim - start - len(names))
    return set_names(tensor, checked([None] * start + [*names, *rest], tensor.ndim))


def with_names(tensor: Tensor, names: Names | None) -> Tensor:
    """Return ``tensor`` if it has these names, and else an alias that has."""
    if tensor._names == (names if names and any(names) else None):
        return tensor
    with ignored():
        return set_names(tensor._alias() if requires_grad(tensor) else detached(tensor), names)


def check_gradient(op: str, grad: Tensor, names: Names | None, shape: Any) -> None:
    """Refuse a gradient from outside that does not match the names of its tensor."""
    if grad._names and names:
        try:
            unified(names, grad._names)
        except Clash as clash:
            operands = (padded(names, len(shape)), shape), (grad._names, grad.shape)
            raise clash.explained(op, operands) from None
