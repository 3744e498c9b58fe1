"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes, prims, shapes
from rushlight._core.layout import Layout
from rushlight._core.names import unified
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops import elementwise
from rushlight._ops.table import FUNCTIONAL, LOWER, WIDEST, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Number, Tensor


def _check_operands(name: str, left: Layout, right: Layout) -> None:
    if not left.rank or not right.rank:
        raise RuntimeError(f"{name}: both operands need at least one dim")
    if left.dtype is not right.dtype:
        raise RuntimeError(
            f"{name}: operands must have the same dtype, got {left.dtype} and {right.dtype}"
        )
    elementwise.check_kind(name, left.dtype, elementwise.NUMBERS.accepts)


def _product_signature(name: str, left: Layout, right: Layout) -> Signature:
    """Restate both operands as batches of matrices."""
    rows, columns = left.shape[-2:-1], right.shape[1:][-1:]
    a = left if rows else left.restride((1, *left.shape), (0, *left.strides))
    b = right if columns else right.restride((*right.shape, 1), (*right.strides, 0))
    if a.shape[-1] != b.shape[-2]:
        raise RuntimeError(
            f"{name}: shapes cannot be multiplied ({'x'.join(map(str, left.shape))} and "
            f"{'x'.join(map(str, right.shape))})"
        )
    batch = shapes.broadcast(a.shape[:-2], b.shape[:-2])
    seen = batch + rows + columns
    if b.rank == 2 and a.rank > 2:  # One tall product beats many short ones.
        tall = (math.prod(a.shape[:-1]), a.shape[-1])
        if (strides := shapes.view_strides(a.shape, a.strides, tall)) is not None:
            a, batch = a.restride(tall, strides), ()
    return Signature(
        (*batch, a.shape[-2], b.shape[-1]),
        left.dtype,
        [left.dtype] * 2,
        operands=[a, b],
        seen_as=(seen, shapes.contiguous_strides(seen)),
    )


def _matmul_rule(left: Layout, right: Layout) -> Signature:
    _check_operands("matmul", left, right)
    return _product_signature("matmul", left, right)


@formula(_matmul_rule)
def _matmul(left: Array, right: Array) -> Array:
    return prims.matmul(left, right)


def _inner_rule(left: Layout, right: Layout) -> Signature:
    _matmul_rule(left, right)
    return Signature((1,), left.dtype, [left.dtype] * 2, seen_as=((), ()))


@formula(_inner_rule)
def _inner(left: Array, right: Array) -> Array:
    """Vectors can be so long that a product's float32 running sum would lose most of its digits."""
    return prims.total(left * right, (0,))


def _as_matrices(grad: Tensor, input_shape: Shape, other_shape: Shape) -> Tensor:
    """Put back the dims that a product drops for vector operands."""
    grad = grad.unsqueeze(-1) if len(other_shape) == 1 else grad
    return grad.unsqueeze(-2) if len(input_shape) == 1 else grad


def _rows(tensor: Tensor) -> Tensor:
    shape = tensor._layout.shape
    return tensor if len(shape) == 2 else tensor.reshape(math.prod(shape[:-1]), shape[-1])


def _matmul_by_input(grad: Tensor, input_shape: Shape, other: Tensor) -> Tensor:
    grad = _as_matrices(grad, input_shape, other.shape)
    return grad @ (other.unsqueeze(0) if other.ndim == 1 else other.mT)


def _matmul_by_other(grad: Tensor, input: Tensor, other_shape: Shape) -> Tensor:
    grad = _as_matrices(grad, input.shape, other_shape)
    if len(other_shape) <= 2:
        return (_rows(input).mT @ _rows(grad)).reshape(other_shape)
    return (input.unsqueeze(1) if input.ndim == 1 else input.mT) @ grad


def _folds_by_copying(layout: Layout, kept: int) -> bool:
    """Whether no view makes one dim of all but the last ``kept``.

    PyTorch then multiplies a copy and saves that, so programs go on to write to the original.
    """
    if layout.contiguous or layout.rank <= kept + 1:
        return False
    folded = (math.prod(layout.shape[:-kept]), *layout.shape[-kept:])
    return shapes.view_strides(layout.shape, layout.strides, folded) is None


def _matmul_freezes(name: str, bound: dict[str, Any]) -> bool:
    is_left = name == "input"
    layout, partner = bound[name]._layout, bound["other" if is_left else "input"]._layout
    if layout.rank < 3:
        return False
    if partner.rank < 3 or (partner.rank == 3 == layout.rank and partner.shape[0] == 1):
        last = layout.rank - 1
        rows = layout if is_left else layout.permute((*range(last - 1), last, last - 1))
        return _folds_by_copying(rows, 1)
    batch = shapes.broadcast(layout.shape[:-2], partner.shape[:-2])
    return _folds_by_copying(layout.expand(batch + layout.shape[-2:]), 2)


@op(
    grads={"input": _matmul_by_input, "other": _matmul_by_other},
    freezes=_matmul_freezes,
    operator="matmul",
    recorder=_matmul,
    autocast=LOWER,
    names=rules.contract,
)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Multiply matrices or vectors; leading dims broadcast."""
    layout = input._layout
    if layout.rank == 1 == other._layout.rank and layout.dtype.is_floating_point:
        return _inner(input, other)
    return _matmul(input, other)


def _linear_rule(input: Layout, weight: Layout, bias: Layout | None) -> Signature:
    _check_operands("linear", input, weight)
    found = _product_signature("linear", input, weight.permute((1, 0)))
    if bias is not None and bias.dtype is not input.dtype:
        raise RuntimeError(f"linear: the bias is {bias.dtype}, but the input is {input.dtype}")
    found.operands = [*(found.operands or ()), bias]
    found.casts = [input.dtype] * 3
    return found


@formula(_linear_rule)
def _linear(input: Array, weight: Array, bias: Array) -> Array:
    product = prims.matmul(input, weight)
    return product if bias is None else product + bias


@op(
    grads={
        "input": lambda grad, weight: grad @ weight,
        "weight": lambda grad, input: _rows(grad).mT @ _rows(input),
        "bias": lambda grad: grad,
    },
    freezes=lambda name, bound: _folds_by_copying(bound[name]._layout, 1),
    history="Addmm",
)
def _affine(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _linear(input, weight, bias)


@op(
    forms=FUNCTIONAL,
    autocast=LOWER,
    names=lambda use: unified(
        rules.contracted(use.of("input"), use.of("weight")[::-1]), use.of("bias")
    ),
)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return ``input @ weight.T + bias``."""
    shape = weight._layout.shape
    if len(shape) == 2 and (bias is None or bias._layout.shape == shape[:1]):
        return _affine(input, weight, bias)
    product = matmul(input, weight.t())
    return product if bias is None else product + bias.expand(product.shape)


def _check_ranks(name: str, left: Tensor, right: Tensor, ranks: tuple[int, int]) -> None:
    if (left.ndim, right.ndim) != ranks:
        raise RuntimeError(
            f"{name}: expected operands of {ranks[0]} and {ranks[1]} dims, "
            f"got {left.ndim} and {right.ndim}"
        )


@op(autocast=LOWER, names=rules.contract)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """Multiply two matrices."""
    _check_ranks("mm", input, mat2, (2, 2))
    return matmul(input, mat2)


@op(autocast=LOWER, names=rules.contract)
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """Multiply two equally long batches of matrices."""
    _check_ranks("bmm", input, mat2, (3, 3))
    if input.size(0) != mat2.size(0):
        raise RuntimeError(f"bmm: the batches have lengths {len(input)} and {len(mat2)}")
    return matmul(input, mat2)


@op(gpu_autocast=LOWER, names=rules.contract)
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """Multiply a matrix by a vector."""
    _check_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec)


@op(gpu_autocast=WIDEST, names=rules.contract)
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """Return the inner product of two vectors."""
    _check_ranks("dot", input, tensor, (1, 1))
    return matmul(input, tensor)


@op(aliases=["ger"], names=rules.pattern("r c", input="r", vec2="c"))
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Return the matrix of products of each element of one vector with each of another."""
    _check_ranks("outer", input, vec2, (1, 1))
    return input.unsqueeze(1) * vec2


def add_to_product(name: str, input: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    if input.dtype is not product.dtype:
        raise RuntimeError(
            f"{name}: operands must have the same dtype, got {input.dtype} and {product.dtype}"
        )
    beta, alpha = elementwise.as_number(name, beta), elementwise.as_number(name, alpha)
    if input.dtype._kind < dtypes.FLOAT:
        beta, alpha = int(beta), int(alpha)
    input = input.expand(product.shape)
    return _weighted(product, alpha) + _weighted(input, beta)


def _weighted(term: Tensor, weight: Number) -> Tensor:
    if weight == 0:  # The term is ignored, NaN and all.
        return term.masked_fill(term.new_ones((), dtype=bool), 0)
    return term if weight == 1 else term * weight


@op(inplace=True, autocast=LOWER, names=rules.contract_and_add)
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Return ``beta * input + alpha * mm(mat1, mat2)``."""
    return add_to_product("addmm", input, mm(mat1, mat2), beta, alpha)


@op(inplace=True, autocast=LOWER, names=rules.contract_and_add)
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Return ``beta * input + alpha * bmm(batch1, batch2)``."""
    return add_to_product("baddbmm", input, bmm(batch1, batch2), beta, alpha)
