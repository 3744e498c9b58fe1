"""Ops that call a Python function on every element. They are slow, and outside autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._ops import counting
from rushlight._ops.table import METHOD, op
from rushlight._tensor.tensor import Tensor, requires_grad


def _mapped(name: str, function: Callable[..., Any], target: Tensor, *others: Tensor) -> Tensor:
    operands = (target, *others)
    if any(map(requires_grad, operands)):
        raise RuntimeError(f"{name}: autograd cannot follow a Python function; detach() first")
    if any(each.dtype is not target.dtype for each in others):
        raise TypeError(f"{name}: every tensor must be {target.dtype}")
    if target.is_meta:
        return target
    columns = [counting.contents(name, x.expand(target.shape)).ravel().tolist() for x in operands]
    results = [function(*row) for row in zip(*columns)]
    return target.copy_(target.new_tensor(results).view(target.shape))


@op(forms=METHOD, elementwise=True)
def apply_(input: Tensor, callable: Callable[..., Any]) -> Tensor:
    """Replace each element ``x`` by ``callable(x)``."""
    return _mapped("apply_", callable, input)


@op(forms=METHOD, elementwise=True)
def map_(input: Tensor, other: Tensor, callable: Callable[..., Any]) -> Tensor:
    """Replace each element ``x`` by ``callable(x, y)``, with ``y`` from ``other``, broadcast."""
    return _mapped("map_", callable, input, other)


@op(forms=METHOD, elementwise=True)
def map2_(input: Tensor, x: Tensor, y: Tensor, callable: Callable[..., Any]) -> Tensor:
    """Like ``map_``, with two other tensors."""
    return _mapped("map2_", callable, input, x, y)
