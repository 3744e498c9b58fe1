"""Views of a whole tensor in another shape. They record nothing: only the layout changes."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, shapes
from rushlight._core.layout import Layout, strided
from rushlight._core.memo import memoized
from rushlight._core.shapes import Shape, integers, wrap_dim, wrap_dims
from rushlight._names import rules, shape_rules
from rushlight._ops.table import METHOD, attribute, method, op
from rushlight._tensor import naming, tape
from rushlight._tensor.tape import view_of
from rushlight._tensor.tensor import Tensor, detached


@op(grads={"input": lambda grad, input_shape: grad.reshape(input_shape)}, history="View")
def _reshaped(input: Tensor, layout: Layout) -> Tensor:
    """Any view that keeps the elements in their row-major order."""
    return view_of(input, layout)


@method
def _alias(self: Tensor) -> Tensor:
    return _reshaped(self, self._layout)


@op(
    grads={"input": lambda grad, order: grad.permute(shapes.inverse(order))},
    history="Permute",
    names=lambda use: tuple(use.names[dim] for dim in use["order"]),
)
def _permuted(input: Tensor, order: Shape) -> Tensor:
    return view_of(input, _permute_layout(input._layout, order))


_permute_layout = memoized(Layout.permute)
_wrap_dims = memoized(wrap_dims)
_swapped_order = memoized(shape_rules.swapped_order)
_moved_order = memoized(shape_rules.moved_order)


@memoized
def _view_layout(layout: Layout, shape: Shape) -> Layout | None:
    shape = shapes.infer_size(shape, layout.numel)
    strides = shapes.view_strides(layout.shape, layout.strides, shape)
    return None if strides is None else layout.restride(shape, strides)


@op(forms=METHOD, names=shape_rules.reshape)
def view(input: Tensor, *shape: Any, size: Any = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """Return the same memory in another shape, or as another dtype."""
    if shape and isinstance(shape[0], dtypes.dtype):
        dtype = shape[0]
    if dtype is not None:
        return _reinterpreted(input, dtype)
    sizes = integers(shape if size is None else size)
    if layout := _view_layout(input._layout, sizes):
        return _reshaped(input, layout)
    raise RuntimeError(
        f"view: view size is not compatible: {list(sizes)} cannot be laid over sizes "
        f"{list(input.shape)} with strides {input.stride()}. Use reshape(), which can copy."
    )


def _reinterpreted(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    old = input._layout
    shape, strides, offset = old.shape, old.strides, old.offset
    before, after = old.dtype.itemsize, dtype.itemsize
    if before != after:
        counts = [*shape[-1:], *strides[:-1], offset]
        if strides[-1:] != (1,) or any(count * before % after for count in counts):
            raise RuntimeError(f"view: {old} cannot be seen as {dtype}, whose size differs")
        length, *outer, offset = (count * before // after for count in counts)
        shape, strides = (*shape[:-1], length), (*outer, 1)
    result = detached(input)
    result._layout = strided(old.device, dtype, shape, strides, offset)
    return result


@op(names=shape_rules.reshape)
def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """Return the elements in another shape: as a view if the strides allow, else as a copy."""
    sizes = integers(sizes if shape is None else shape)
    if layout := _view_layout(input._layout, sizes):
        return _reshaped(input, layout)
    return tape.standalone(view(input.contiguous(), sizes))


@op(forms=METHOD, names=shape_rules.reshape_as)
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """Return a view in the shape of ``other``."""
    return view(input, other.shape)


@op(forms=METHOD, names=shape_rules.reshape_as)
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """Return the elements in the shape of ``other``."""
    return reshape(input, other.shape)


@op(names=shape_rules.flatten)
def flatten(
    input: Tensor,
    start_dim: Any = 0,
    end_dim: int | str = -1,
    out_dim: str | None = None,
    *,
    dims: Sequence[int | str] | None = None,
) -> Tensor:
    """Merge the dims from ``start_dim`` to ``end_dim``, or those in a list, into one.

    With a name for the new dim, the forms are ``(start, end, name)`` and ``(dims, name)``.
    """
    shape, first = input._layout.shape, start_dim if dims is None else dims
    start, end, name = shape_rules.flattened_range(first, end_dim, out_dim, len(shape))
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    if start == end and shape and name is None:
        return input
    result = reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))
    return result if name is None else naming.name_dims(result, start, name)


@op(names=shape_rules.ravel)
def ravel(input: Tensor) -> Tensor:
    """Return the elements as one contiguous dim."""
    return view(input.contiguous(), -1)


@op(names=shape_rules.unflatten)
def unflatten(input: Tensor, dim: int, sizes: Any, names: Any = None) -> Tensor:
    """Split one dim into several: by sizes, or by ``(name, size)`` pairs or a dict of them."""
    sizes, names = shape_rules.named_sizes(sizes, names)
    result = _reshaped(
        input, _unflatten_layout(input._layout, operator.index(dim), integers(sizes))
    )
    return naming.name_dims(result, wrap_dim(dim, input.ndim), *names) if names else result


@memoized
def _unflatten_layout(layout: Layout, dim: int, sizes: Shape) -> Layout:
    dim, shape = wrap_dim(dim, layout.rank), layout.shape
    if not sizes or not shape:
        raise RuntimeError("unflatten: the tensor and sizes must each have at least one dim")
    parts = shapes.infer_size(sizes, shape[dim])
    found = _view_layout(layout, (*shape[:dim], *parts, *shape[dim + 1 :]))
    assert found is not None  # Splitting a dim never needs a copy.
    return found


@op(names=shape_rules.unsqueeze)
def unsqueeze(input: Tensor, dim: int, name: str | None = None) -> Tensor:
    """Insert a dim of size 1, which may be given a name."""
    result = _reshaped(input, _unsqueeze_layout(input._layout, operator.index(dim)))
    return result if name is None else naming.name_dims(result, dim, name)


@memoized
def _unsqueeze_layout(layout: Layout, dim: int) -> Layout:
    shape, strides = list(layout.shape), list(layout.strides)
    dim = wrap_dim(dim, layout.rank + 1)
    strides.insert(dim, shape[dim] * strides[dim] if dim < layout.rank else 1)
    shape.insert(dim, 1)
    return layout.restride(shape, strides)


@op(names=shape_rules.squeeze)
def squeeze(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """Remove dims of size 1: all of them, or those among the given ones."""
    chosen = integers(dims) if dims else None if dim is None else integers(dim)
    return _reshaped(input, _squeeze_layout(input._layout, chosen))


@memoized
def _squeeze_layout(layout: Layout, dims: Shape | None) -> Layout:
    chosen = range(layout.rank) if dims is None else wrap_dims(dims, layout.rank)
    kept = [dim for dim, size in enumerate(layout.shape) if size != 1 or dim not in chosen]
    return layout.permute(kept)


@op(names=shape_rules.permute)
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """Reorder the dims."""
    order = integers(order if dims is None else dims)
    if len(order) != input._layout.rank:
        raise RuntimeError(f"permute: {len(order)} dims given for a tensor of {input.ndim}")
    return _permuted(input, _wrap_dims(order, len(order)))


@op(aliases=["swapdims"], names=shape_rules.swap)
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dims."""
    order = _swapped_order(input._layout.rank, operator.index(dim0), operator.index(dim1))
    return _permuted(input, order)


@op(names=shape_rules.swap)
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Like ``transpose``, with NumPy's names."""
    return transpose(input, axis0, axis1)


@op(names=shape_rules.swap)
def t(input: Tensor) -> Tensor:
    """Transpose a matrix; vectors and scalars stay as they are."""
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dims, got {input.ndim}")
    return transpose(input, 0, -1)


@attribute
def T(self: Tensor) -> Tensor:
    """This tensor with its dims in reverse order."""
    return _permuted(self, tuple(reversed(range(self.ndim))))


@attribute
def mT(self: Tensor) -> Tensor:
    """This tensor with its last two dims swapped."""
    if self.ndim == 1:
        raise RuntimeError("mT needs a matrix or a batch of matrices, not a vector")
    return transpose(self, -2 if self.ndim else 0, -1)


@op(names=shape_rules.swap)
def adjoint(input: Tensor) -> Tensor:
    """Return the conjugate transpose of each matrix: a view if it is real, and else a copy."""
    return input.mT.conj()


@attribute
def mH(self: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return adjoint(self)


@attribute
def H(self: Tensor) -> Tensor:
    """The conjugate transpose of this matrix."""
    if self.ndim not in (0, 2):
        raise RuntimeError(f"H needs a matrix, not {self.ndim} dims; for a batch, use mH")
    return adjoint(self)


@op(aliases=["moveaxis"], names=shape_rules.move)
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """Move dims to new positions; the others keep their order."""
    sources, places = wrap_dims(source, input.ndim), wrap_dims(destination, input.ndim)
    if len(sources) != len(places):
        raise RuntimeError("movedim: source and destination must name as many dims as each other")
    return _permuted(input, _moved_order(input.ndim, sources, places))


@op(grads={"input": lambda grad: grad}, history="Expand")
def _expanded(input: Tensor, sizes: Shape) -> Tensor:
    return view_of(input, _expand_layout(input._layout, sizes))


@memoized
def _expand_layout(layout: Layout, sizes: Shape) -> Layout:
    current = (-1,) * (len(sizes) - layout.rank) + layout.shape
    return layout.expand(tuple(old if new == -1 else new for old, new in zip(current, sizes)))


@op(forms=METHOD, names=rules.keep)
def expand(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """Repeat dims of size 1 without copying; -1 keeps a dim's size."""
    return _expanded(input, integers(sizes if size is None else size))


@op(forms=METHOD, names=rules.keep)
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """Expand to the shape of ``other``."""
    return _expanded(input, other._layout.shape)


@op(names=rules.keep)
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """Expand to ``size``."""
    return _expanded(input, integers(size))


@op(names=rules.keep)
def detach(input: Tensor) -> Tensor:
    """Return an alias that autograd does not follow."""
    return detached(input)
