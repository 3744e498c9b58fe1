"""Distances between vectors."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._names import rules
from rushlight._ops import elementwise
from rushlight._ops.copies import cat
from rushlight._ops.factories import arange
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, op
from rushlight._tensor.tensor import Tensor

# Past this many rows, each mode takes Euclidean distances from a matrix product.
_MOST_ROWS_WITHOUT_PRODUCT = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": -1,
    "donot_use_mm_for_euclid_dist": math.inf,
}


def _differences(x1: Tensor, x2: Tensor) -> Tensor:
    return x1.unsqueeze(-2) - x2.unsqueeze(-3)


def _pulls(grad: Tensor, x1: Tensor, x2: Tensor, distances: Tensor, p: float) -> Tensor:
    """Return the gradient by each difference. It is flat where the norm has a corner."""
    differences, distances = _differences(x1, x2), distances.unsqueeze(-1)
    if p == 0:
        slopes = differences * 0
    elif p == 1:
        slopes = differences.sign()
    elif p == 2:
        slopes = differences / distances.masked_fill(distances == 0, 1)
    elif p == math.inf:
        slopes = differences.sign() * (differences.abs() == distances)
    else:
        shares = differences.abs() / distances.masked_fill(distances == 0, 1)
        slopes = differences.sign() * shares.masked_fill(shares == 0, 1) ** (p - 1)
    return grad.unsqueeze(-1) * slopes


# Each derivative forms the differences anew, so that they fuse into its sum and are never stored.
@op(
    grads={
        "x1": lambda grad, x1, x2, result, p: _pulls(grad, x1, x2, result, p).sum(-2),
        "x2": lambda grad, x1, x2, result, p: -_pulls(grad, x1, x2, result, p).sum(-3),
    },
    history="Cdist",
)
def _by_differences(x1: Tensor, x2: Tensor, p: float) -> Tensor:
    differences = _differences(x1, x2)
    return differences.norm(p, -1) if x1.shape[-1] else differences.sum(-1)


def _product_grad(grad: Tensor, own: Tensor, other: Tensor, distances: Tensor) -> Tensor:
    weights = grad / distances.masked_fill(distances == 0, math.inf)
    return own * weights.sum(-1, True) - weights @ other


@op(
    grads={
        "x1": lambda grad, x1, x2, result: _product_grad(grad, x1, x2, result),
        "x2": lambda grad, x1, x2, result: _product_grad(grad.mT, x2, x1, result.mT),
    },
    history="Cdist",
)
def _by_product(x1: Tensor, x2: Tensor) -> Tensor:
    """Two more columns make the product itself add both squared lengths to ``-2 * x1 @ x2.mT``."""
    first, second = x1.square().sum(-1, True), x2.square().sum(-1, True)
    left = cat([-2 * x1, first, first.new_ones(first.shape)], -1)
    right = cat([x2, second.new_ones(second.shape), second], -1)
    return (left @ right.mT).clamp_min(0).sqrt()


def _check(name: str, points: Tensor, p: float) -> None:
    elementwise.check_kind(name, points.dtype, elementwise.FLOATS.accepts)
    if not p >= 0:
        raise RuntimeError(f"{name}: p must not be negative, but is {p}")


@op(forms=FUNCTION, autocast=FLOAT32, names=rules.pattern("... r c", x1="... r _", x2="... c _"))
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """Return the ``p``-norm distance from each row of ``x1`` to each row of ``x2``."""
    if compute_mode not in _MOST_ROWS_WITHOUT_PRODUCT:
        modes = list(_MOST_ROWS_WITHOUT_PRODUCT)
        raise ValueError(f"cdist: compute_mode is one of {modes}, not {compute_mode!r}")
    _check("cdist", x1, p)
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(
            f"cdist: {list(x1.shape)} and {list(x2.shape)} are not matrices of equally long rows"
        )
    dtype = x1.dtype
    if x2.dtype is not dtype:
        raise RuntimeError(f"cdist: operands must have the same dtype, got {dtype} and {x2.dtype}")
    x1, x2 = x1.to(dtypes.widened(dtype)), x2.to(dtypes.widened(dtype))
    if p == 2 and max(x1.shape[-2], x2.shape[-2]) > _MOST_ROWS_WITHOUT_PRODUCT[compute_mode]:
        return _by_product(x1, x2).to(dtype)
    return _by_differences(x1, x2, float(p)).contiguous().to(dtype)


@op(forms=FUNCTION | FUNCTIONAL, gpu_autocast=FLOAT32, names=rules.nameless)
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """Return the ``p``-norm distance from each row to each later row, as one vector."""
    _check("pdist", input, p)
    if input.ndim != 2:
        raise RuntimeError(f"pdist: expected a matrix, not {input.ndim} dims")
    count = len(input)
    pairs = count * (count - 1) // 2
    # Counted from the end, the rows of the triangle start at the triangular numbers.
    from_end = arange(pairs - 1, -1, -1, device=input.device)
    row = (((8 * from_end + 1).double().sqrt() - 1) / 2).long()
    column = from_end - row * (row + 1) // 2
    distances = cdist(input, input, p, "donot_use_mm_for_euclid_dist")
    return distances[count - 2 - row, count - 1 - column]


@op(
    forms=FUNCTION | FUNCTIONAL,
    names=lambda use: rules.unify(use)[: None if use["keepdim"] else -1],
)
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """Return the ``p``-norm of ``x1 - x2 + eps`` along the last dim."""
    return (x1 - x2 + float(eps)).norm(p, -1, keepdim)
