"""Products of several matrices or of vectors, and powers of matrices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from rushlight._core import dtypes, shapes
from rushlight._names import linalg_rules, rules, shape_rules
from rushlight._ops import elementwise
from rushlight._ops.copies import cat, stack
from rushlight._ops.linalg import matrices, routines
from rushlight._ops.linalg.inverses import inv
from rushlight._ops.table import BY_PARTS, LOWER, op
from rushlight._tensor.tensor import Tensor


@op(namespace="linalg", names=shape_rules.diagonal)
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return a view of a diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


@op(namespace="linalg", autocast=LOWER, names=rules.unify_and_remove)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """Return the dot products along ``dim``, with ``x`` conjugated."""
    elementwise.check_kind("linalg.vecdot", x.dtype, (dtypes.FLOAT, dtypes.COMPLEX))
    matrices.check_same_dtype("linalg.vecdot", x, y)
    wide = dtypes.widened(x.dtype)
    return (x.conj().to(wide) * y.to(wide)).sum(operator.index(dim)).to(x.dtype)


@op(namespace="linalg", names=rules.unify_along)
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """Return the cross products of the vectors of length 3 along ``dim``."""
    elementwise.check_kind("linalg.cross", input.dtype, elementwise.NUMBERS.accepts)
    matrices.check_same_dtype("linalg.cross", input, other)
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(
            f"linalg.cross: {list(input.shape)} and {list(other.shape)} must have equally many "
            f"dims, and size 3 at dim {dim}"
        )
    a, b = input.unbind(dim), other.unbind(dim)
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, shapes.wrap_dim(dim, input.ndim))


@functools.lru_cache(256)
def _cheapest_splits(sizes: shapes.Shape) -> dict[tuple[int, int], int]:
    """For each run of matrices in a chain, return where to split it to multiply the least."""
    count = len(sizes) - 1
    costs, splits = {(at, at + 1): 0 for at in range(count)}, {}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            end = start + length
            costs[start, end], splits[start, end] = min(
                (costs[start, at] + costs[at, end] + sizes[start] * sizes[at] * sizes[end], at)
                for at in range(start + 1, end)
            )
    return splits


@op(namespace="linalg", autocast=BY_PARTS, gpu_autocast=LOWER, names=linalg_rules.chain)
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """Multiply matrices in the cheapest order. The first and the last may be vectors."""
    if not isinstance(tensors, (list, tuple)) or not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError("linalg.multi_dot: expected a list of tensors")
    ranks = [each.ndim for each in tensors]
    if len(ranks) < 2 or not set(ranks) <= {1, 2} or 1 in ranks[1:-1]:
        raise RuntimeError(f"linalg.multi_dot: needs 2 or more matrices, but the ranks are {ranks}")
    first, last = tensors[0], tensors[-1]
    inner = (len(each) for each in tensors[1:])
    splits = _cheapest_splits((first.shape[:-1].numel(), *inner, last.shape[1:].numel()))

    def product(start: int, end: int) -> Tensor:
        if end - start == 1:
            return tensors[start]
        return product(start, splits[start, end]) @ product(splits[start, end], end)

    return product(0, len(tensors))


@op(namespace="linalg", autocast=BY_PARTS, names=linalg_rules.matrix_power)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """Multiply each matrix by itself ``n`` times; a negative ``n`` inverts it first."""
    size, _ = matrices.check_batch("linalg.matrix_power", input, square=True)
    if (n := operator.index(n)) == 0:
        return input.clone().copy_(matrices.identity(input, size))
    if n == 1:
        return input.clone()
    result = base = inv(input) if n < 0 else input
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ base
    return result


def _matrix_exp_grad(grad: Tensor, input: Tensor) -> Tensor:
    """The exponential of ``[[A, G], [0, A]]`` holds the derivative along ``G`` in its corner."""
    size = input.shape[-1]
    if not size:
        return grad
    # A large gradient would force extra squarings, which cost accuracy.
    scale = grad.detach().abs().amax((-2, -1), True).clamp_min(1)
    top = cat([input.mT, grad / scale], -1)
    bottom = cat([input.new_zeros(input.shape), input.mT], -1)
    return matrix_exp(cat([top, bottom], -2))[..., :size, size:] * scale


@op(
    namespace="linalg",
    grads={"input": _matrix_exp_grad},
    history="LinalgMatrixExp",
    names=rules.keep,
)
def matrix_exp(input: Tensor) -> Tensor:
    """Return the exponential of each matrix."""
    name = "linalg.matrix_exp"

    def kernel(a: np.ndarray) -> list[np.ndarray]:
        finite = np.isfinite(a).all((-2, -1), keepdims=True)
        wide = np.where(finite, a, 0).astype(np.promote_types(a.dtype, np.float64))
        return [np.where(finite, routines.scipy_linalg(name).expm(wide), np.nan)]

    A = input.to(dtypes.widened(input.dtype))
    part = routines.Part(matrices.check(name, A, square=True), A.dtype)
    return routines.run("linalg_matrix_exp", kernel, (A,), part)[0].contiguous().to(input.dtype)


@op(namespace="linalg", names=shape_rules.added_last)
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """Return the powers 0 to ``N - 1`` of each element, along a new last dim."""
    elementwise.check_kind("linalg.vander", x.dtype, elementwise.NUMBERS.accepts)
    x = x if x.ndim else x.unsqueeze(0)
    count = x.shape[-1] if N is None else operator.index(N)
    if count < 2:
        raise RuntimeError(f"linalg.vander: needs at least 2 columns, not {count}")
    powers = x.unsqueeze(-1).expand(*x.shape, count - 1).cumprod(-1)
    return cat([powers.new_ones(*x.shape, 1), powers], -1)
