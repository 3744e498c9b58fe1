"""Ops that read or write at positions held in other tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes, formats, prims, shapes
from rushlight._core.layout import Layout
from rushlight._core.prims import Array, Axes
from rushlight._core.shapes import Shape, wrap_dim, wrap_dims
from rushlight._names import index_rules, rules
from rushlight._ops import checks, elementwise, factories
from rushlight._ops.table import WIDEST, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Number, Tensor


def _gather_rule(input: Layout, *indices: Layout, axes: Axes, shape: Shape) -> Signature:
    casts = [input.dtype] + [dtypes.int64] * len(indices)
    return Signature(shape, input.dtype, casts, options={"axes": axes})


@formula(_gather_rule, takes_shape=True, widens=False)
def _gather(input: Array, *indices: Array, axes: Axes, shape: Shape) -> Array:
    return prims.gather(input, axes, shape, *indices)


def _scatter_rule(input: Layout, values: Layout, *indices: Layout, **options: Any) -> Signature:
    return Signature(input.shape, input.dtype, [input.dtype] * 2 + [dtypes.int64] * len(indices))


@formula(_scatter_rule, widens=False)
def _scatter(input: Array, values: Array, *indices: Array, axes: Axes, combine: Any) -> Array:
    return prims.scatter(input, axes, values, combine, *indices)


def _added_back(grad: Tensor, input_shape: Shape, indices: list[Tensor], axes: Axes) -> Tensor:
    return _put(grad.new_zeros(input_shape), indices, axes, grad, True)


@op(grads={"input": _added_back}, history="Index")
def _take(input: Tensor, indices: list[Tensor], axes: Axes, shape: Shape) -> Tensor:
    return _gather(input, *indices, axes=axes, shape=shape)


# PyTorch saves gather's input, and so refuses a backward pass once that has been changed.
@op(
    grads={
        "input": lambda grad, input, indices, axes: _added_back(grad, input.shape, indices, axes)
    },
    history="Gather",
)
def _gather_along(input: Tensor, indices: list[Tensor], axes: Axes) -> Tensor:
    return _gather(input, *indices, axes=axes, shape=indices[0]._layout.shape)


def _not_overwritten(grad: Tensor, indices: Any, axes: Axes, values_shape: Shape, add: bool) -> Any:
    return (
        grad if add else _put(grad, indices, axes, grad.new_zeros(()).expand(values_shape), False)
    )


@op(
    grads={
        "input": _not_overwritten,
        "values": lambda grad, indices, axes, values_shape: _take(
            grad, indices, axes, values_shape
        ),
    }
)
def _put(input: Tensor, indices: list[Tensor], axes: Axes, values: Tensor, add: bool) -> Tensor:
    if not values._layout.numel:
        return input.clone()
    return _scatter(input, values, *indices, axes=axes, combine="add" if add else None)


# The differentiable forms of prims.gather and prims.scatter. Indices must be checked already.
take_at, put_at = _take, _put
scatter_formula = _scatter

# How values meet what is at their positions, given (input, indices, axes, values).
Put = Callable[[Tensor, list[Tensor], Axes, Tensor], Tensor]
_overwrite: Put = functools.partial(_put, add=False)
_accumulate: Put = functools.partial(_put, add=True)


def _check_index_type(name: str, index: Tensor) -> None:
    if index._layout.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"{name}: the index must be int64 or int32, not {index.dtype}")


def _one_or_more_dims(tensor: Tensor) -> Tensor:
    return tensor if tensor._layout.rank else tensor.unsqueeze(0)


def all_but(dim: int, rank: int) -> Axes:
    return tuple(None if axis == dim else axis for axis in range(rank))


def _elementwise_index(name: str, input: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Axes]:
    """Check an index that has a position along ``dim`` for each of its own elements."""
    _check_index_type(name, index)
    index = _one_or_more_dims(index)
    sizes = enumerate(zip(index.shape, input.shape))
    if index.ndim != input.ndim or any(wanted > size and at != dim for at, (wanted, size) in sizes):
        raise RuntimeError(
            f"{name}: an index of sizes {list(index.shape)} must have as many dims as the input "
            f"{list(input.shape)}, and be no larger except in dim {dim}"
        )
    index = checks.in_range(name, index, input.shape[dim], error=RuntimeError)
    return index, all_but(dim, input.ndim)


@op(names=index_rules.gather)
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """For each element of ``index``, pick the input's element at that position along ``dim``."""
    if sparse_grad:
        raise NotImplementedError("gather: sparse gradients are not supported")
    dim, source = wrap_dim(dim, input.ndim), _one_or_more_dims(input)
    if not index.numel():
        return _gather_along(source, [index], all_but(dim, source.ndim))
    places, axes = _elementwise_index("gather", source, dim, index)
    result = _gather_along(source, [places], axes)
    return result if index.ndim else standalone(result.squeeze(0))


def scatter_along(name: str, input: Tensor, dim: int, index: Tensor, src: Any, put: Put) -> Tensor:
    dim, target = wrap_dim(dim, input.ndim), _one_or_more_dims(input)
    if not index.numel():
        return input.clone()
    places, axes = _elementwise_index(name, target, dim, index)
    if not isinstance(src, Tensor):
        src = input.new_full((), src).expand(places.shape)
    src = _one_or_more_dims(src)
    if src.dtype is not input.dtype:
        raise RuntimeError(f"{name}: src is {src.dtype}, but the input is {input.dtype}")
    if src.ndim != places.ndim or any(map(operator.gt, places.shape, src.shape)):
        raise RuntimeError(f"{name}: index {list(index.shape)} does not fit src {list(src.shape)}")
    if src.shape != places.shape:
        src = src[tuple(map(slice, places.shape))]
    result = put(target, [places], axes, src)
    return result if input.ndim else standalone(result.squeeze(0))


@op(inplace=True, names=index_rules.scatter)
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    """Put each element of ``src`` where ``gather`` would have picked it from."""
    src = value if src is None else src
    if reduce == "multiply":
        factors = src if isinstance(src, Tensor) else input.new_full((), src).expand(index.shape)
        return input.scatter_reduce(dim, index, factors, "prod")
    if reduce not in (None, "add"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', not {reduce!r}")
    return scatter_along("scatter", input, dim, index, src, _accumulate if reduce else _overwrite)


@op(inplace=True, gpu_autocast=WIDEST, names=index_rules.scatter)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Like ``scatter``, but adds, so that repeated positions accumulate."""
    return scatter_along("scatter_add", input, dim, index, src, _accumulate)


def _slice_index(
    name: str, input: Tensor, dim: int, index: Tensor, error: type[Exception], wraps: bool = False
) -> tuple[Tensor, Axes, Shape]:
    """Check an index that names whole slices along ``dim``; return the slices' shape too."""
    _check_index_type(name, index)
    if index.ndim > 1:
        raise IndexError(f"{name}: the index must be a vector, but has {index.ndim} dims")
    shape, count = input._layout.shape, index.numel()
    places = checks.in_range(name, index, shape[dim], wraps=wraps, error=error)
    places = places.reshape([count] + [1] * (len(shape) - dim - 1))
    return places, all_but(dim, len(shape)), (*shape[:dim], count, *shape[dim + 1 :])


@op(names=index_rules.index_select)
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Return the slices along ``dim`` that ``index`` names."""
    dim, source = wrap_dim(dim, input.ndim), _one_or_more_dims(input)
    error = RuntimeError if dim == 1 or not source.shape[dim] else IndexError  # As in PyTorch.
    places, axes, shape = _slice_index("index_select", source, dim, index, error)
    result = _take(source, [places], axes, shape)
    return result if input.ndim else standalone(result.view(()))


def put_slices(name: str, input: Tensor, dim: int, index: Tensor, source: Any, put: Put) -> Tensor:
    dim, target = wrap_dim(dim, input.ndim), _one_or_more_dims(input)
    error = RuntimeError if put is _accumulate else IndexError  # As in PyTorch.
    places, axes, shape = _slice_index(name, target, dim, index, error)
    source = _one_or_more_dims(source)
    if (source.shape, source.dtype) != (shape, input.dtype):
        raise RuntimeError(
            f"{name}: the source must be {input.dtype} {list(shape)}, "
            f"not {source.dtype} {list(source.shape)}"
        )
    result = put(target, [places], axes, source)
    return result if input.ndim else standalone(result.view(()))


@op(inplace=True, names=index_rules.scatter_slices)
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = None
) -> Tensor:
    """Add the slices of ``alpha * source`` to the slices along ``dim`` that ``index`` names."""
    if alpha is not None:
        source = (source * elementwise.as_number("index_add", alpha)).to(source.dtype)
    return put_slices("index_add", input, dim, index, source, _accumulate)


@op(inplace=True, autocast=WIDEST, names=index_rules.scatter_slices)
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Replace the slices along ``dim`` that ``index`` names by those of ``source``."""
    if source.ndim == input.ndim > 0 and source.size(dim) != index.numel():
        raise IndexError(f"index_copy: {index.numel()} indices, but {source.size(dim)} slices")
    return put_slices("index_copy", input, dim, index, source, _overwrite)


@op(inplace=True, names=rules.keep)
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """Set the slices along ``dim`` that ``index`` names to ``value``."""
    dim, target = wrap_dim(dim, input.ndim), _one_or_more_dims(input)
    # Through a mask, a slice that is named twice adds to the gradient of ``value`` once.
    mask = target.new_zeros(target.shape[dim], dtype=dtypes.bool_)
    places, axes, shape = _slice_index("index_fill", mask, 0, index, IndexError, wraps=True)
    mask = _put(mask, [places], axes, mask.new_ones(shape), False)
    aligned = (len(mask), *[1] * (input.ndim - dim - 1)) if input.ndim else ()
    return input.clone().masked_fill_(mask.view(aligned), value)


@op(names=rules.keep)
def flip(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """Reverse the order of elements along the given dims."""
    chosen = wrap_dims(order if dims is None else dims, input.ndim)
    if not chosen or not input.ndim:
        return input.clone()
    if input._layout.contiguous:
        return _flipped(input, chosen)
    stored = formats.dim_order(formats.preserve_format, input._layout)
    flipped = _flipped(input.permute(stored), tuple(map(stored.index, chosen)))
    return standalone(flipped.permute(shapes.inverse(stored)))


def _flipped_back(grad: Tensor, chosen: Shape) -> Tensor:
    return _flipped(grad, chosen)


@op(grads={"input": _flipped_back}, history="Flip")
def _flipped(input: Tensor, chosen: Shape) -> Tensor:
    shape = input._layout.shape
    indices = [
        factories.arange(size - 1, -1, -1, device=input.device).view(
            [size] + [1] * (len(shape) - at - 1)
        )
        for at, size in enumerate(shape)
        if at in chosen
    ]
    return _take(
        input, indices, tuple(None if at in chosen else at for at in range(len(shape))), shape
    )
