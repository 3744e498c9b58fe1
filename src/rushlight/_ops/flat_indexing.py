"""Ops that address elements by their row-major position."""

from __future__ import annotations

import math
import operator
from typing import Any

from rushlight._core import dtypes, shapes
from rushlight._core.shapes import integers
from rushlight._names import index_rules, rules
from rushlight._ops import checks, copies, factories
from rushlight._ops.gathering import put_at, take_at
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_FLAT = (None,)


def _positions(name: str, input: Tensor, index: Tensor) -> Tensor:
    if index.dtype is not dtypes.int64:
        raise RuntimeError(f"{name}: the index must be int64, not {index.dtype}")
    return checks.in_range(name, index, input.numel(), wraps=True)


def _check_same_dtype(name: str, input: Tensor, source: Tensor) -> None:
    if source.dtype is not input.dtype:
        raise RuntimeError(f"{name}: the source is {source.dtype}, but the input is {input.dtype}")


@op(names=lambda use: use.of("index"))
def take(input: Tensor, index: Tensor) -> Tensor:
    """Return the elements at the given positions, in the shape of ``index``."""
    positions = _positions("take", input, index).reshape(-1)
    found = take_at(input.reshape(-1), [positions], _FLAT, (index.numel(),))
    return standalone(found.view(index.shape))


@op(inplace=True, names=index_rules.put)
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Put or add the elements of ``source`` where ``take`` would have picked them from."""
    _check_same_dtype("put", input, source)
    positions = _positions("put", input, index).reshape(-1)
    if source.numel() != index.numel():
        raise IndexError(f"put: got {index.numel()} positions for {source.numel()} elements")
    result = put_at(input.reshape(-1), [positions], _FLAT, source.reshape(-1), bool(accumulate))
    return standalone(result.view(input.shape))


@op(inplace=True, names=rules.pattern("...", input="...", mask="..."))
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Replace the elements where ``mask`` holds by the first ones of ``source``, in order."""
    if mask.dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_scatter: the mask must be bool, not {mask.dtype}")
    _check_same_dtype("masked_scatter", input, source)
    shape = shapes.broadcast(input.shape, mask.shape)
    chosen = mask.expand(shape).reshape(-1)
    complaint = "masked_scatter: the source has fewer elements than the mask selects"
    used = checks.between(chosen.cumsum(0), 0, source.numel(), complaint)
    supply = source.reshape(-1)
    if not source.numel():
        supply = copies.cat([supply, supply.new_zeros(1)])  # To be read, and never chosen.
    spread = take_at(supply, [(used - 1).clamp_min(0)], _FLAT, (chosen.numel(),))
    return standalone(spread.where(chosen, input.expand(shape).reshape(-1)).view(shape))


@op(forms=FUNCTION, names=rules.keep)
def unravel_index(indices: Tensor, shape: Any) -> tuple[Tensor, ...]:
    """Return, for each dim of ``shape``, the coordinates of the given positions."""
    if indices.dtype._kind != dtypes.INTEGER:
        raise TypeError(f"unravel_index: the indices must be integers, not {indices.dtype}")
    sizes = integers(shape)
    if min(sizes, default=0) < 0:
        raise ValueError(f"unravel_index: a size is negative in {list(sizes)}")
    wide = indices.long()
    return tuple(wide // math.prod(sizes[at + 1 :]) % size for at, size in enumerate(sizes))


@op(grads={}, names=rules.nameless)
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """Like ``nonzero``, but cut or padded to ``size`` rows, so that no data has to be read."""
    size, fill_value = operator.index(size), operator.index(fill_value)
    if size < 0:
        raise RuntimeError(f"nonzero_static: size must not be negative, got {size}")
    if not (input.numel() and input.ndim):
        return input.new_full((size, input.ndim), fill_value, dtype=dtypes.int64)
    chosen = input.reshape(-1) != 0
    # All that is not wanted goes to one spare row.
    rows = (chosen.cumsum(0) - 1).where(chosen, size).clamp_max(size)
    everywhere = factories.arange(input.numel(), device=input.device)
    found = put_at(rows.new_full((size + 1,), -1), [rows], _FLAT, everywhere, False)[:size]
    coordinates = copies.stack(unravel_index(found, input.shape), 1)
    return coordinates.masked_fill(found.unsqueeze(1) < 0, fill_value)
