"""Ops that make a tensor larger: padding and one-hot encoding."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.shapes import integers
from rushlight._names import rules, shape_rules
from rushlight._ops import checks
from rushlight._ops.channel_order import laid_out_like
from rushlight._ops.comparison import where
from rushlight._ops.copies import cat
from rushlight._ops.factories import arange
from rushlight._ops.gathering import all_but, take_at
from rushlight._ops.table import FUNCTION, FUNCTIONAL, functionals, op
from rushlight._tensor.tensor import Tensor

_MODES = ("constant", "reflect", "replicate", "circular")


@op(forms=FUNCTIONAL, names=rules.keep)
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Extend dims by ``(before, after)`` pairs, last dim first. A negative amount cuts instead."""
    amounts = integers(pad)
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(f"pad: {list(amounts)} must be pairs, for at most {input.ndim} dims")
    if mode not in _MODES:
        raise NotImplementedError(f"pad: mode is one of {_MODES}, not {mode!r}")
    if mode != "constant":
        if value:
            raise RuntimeError(f"pad: mode {mode!r} takes no value")
        if not amounts or input.ndim - len(amounts) // 2 not in (1, 2):
            raise NotImplementedError(f"pad: mode {mode!r} pads all but the first 1 or 2 dims")
    result = input
    for dim, before, after in zip(reversed(range(input.ndim)), amounts[::2], amounts[1::2]):
        if mode == "constant":
            result = _with_constant(result, dim, before, after, value or 0)
        else:
            result = _with_own_elements(result, dim, before, after, mode)
    if result._storage is input._storage:
        return result.clone()
    return result if mode == "circular" else laid_out_like(input, result)


@op(forms=FUNCTION, names=rules.keep)
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """Return ``nn.functional.pad`` in its constant mode."""
    return functionals["pad"](input, pad, "constant", value)


def _with_constant(input: Tensor, dim: int, before: int, after: int, value: float) -> Tensor:
    shape = input._layout.shape
    kept = shape[dim] + min(before, 0) + min(after, 0)
    if kept < 0:
        raise RuntimeError(f"pad: ({before}, {after}) cuts more than the size, {shape[dim]}")
    middle = input if kept == shape[dim] else input.narrow(dim, max(-before, 0), kept)

    def border(length: int) -> list[Tensor]:
        sizes = (*shape[:dim], length, *shape[dim + 1 :])
        return [input.new_full(sizes, value)] if length > 0 else []

    return cat([*border(before), middle, *border(after)], dim) if max(before, after) > 0 else middle


def _with_own_elements(input: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    shape = input._layout.shape
    size, length = shape[dim], shape[dim] + before + after
    reach = {"reflect": size - 1, "circular": size}.get(mode, max(before, after))
    if not size or length < 1 or max(before, after) > reach:
        raise RuntimeError(f"pad: mode {mode!r} cannot add ({before}, {after}) to size {size}")
    places = arange(-before, size + after, device=input.device)
    if mode == "replicate":
        places = places.clamp(0, size - 1)
    elif mode == "reflect":
        places = where(places < size, places.abs(), 2 * (size - 1) - places)
    else:  # What wraps round is what is left after any cut.
        start, kept = max(-before, 0), size + min(before, 0) + min(after, 0)
        if max(before, after) > kept:
            raise RuntimeError(f"pad: ({before}, {after}) wraps round more than once")
        places = (places - start) % kept + start
    axes = all_but(dim, len(shape))
    places = places.view([length] + [1] * (len(shape) - dim - 1))
    return take_at(input, [places], axes, (*shape[:dim], length, *shape[dim + 1 :]))


@op(forms=FUNCTIONAL, names=shape_rules.added_last)
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Add a last dim that holds 1 at each label. Without ``num_classes``, this reads the data."""
    if tensor.dtype is not dtypes.int64:
        raise RuntimeError(f"one_hot: labels must be int64, not {tensor.dtype}")
    if num_classes == -1 and tensor.numel():
        num_classes = max(int(tensor.max()) + 1, 1)
    if num_classes < 1:
        raise RuntimeError("one_hot: num_classes must be positive, or found from some labels")
    labels = checks.in_range("one_hot", tensor.contiguous(), num_classes, error=RuntimeError)
    return (labels.unsqueeze(-1) == arange(num_classes, device=tensor.device)).long()
