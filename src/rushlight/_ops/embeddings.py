"""Look up rows of a table by id."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._core.shapes import Shape
from rushlight._ops import checks
from rushlight._ops.gathering import put_at, take_at
from rushlight._ops.table import FUNCTIONAL, op
from rushlight._tensor.tensor import Tensor


def _embedding_grad(grad: Tensor, weight_shape: Shape, ids: Tensor, padding: int | None) -> Tensor:
    if padding is not None:
        grad = grad.masked_fill(ids == padding, 0)
    return put_at(grad.new_zeros(weight_shape), [ids], (None, grad.ndim - 1), grad, True)


@op(grads={"weight": _embedding_grad})
def _embedding(weight: Tensor, ids: Tensor, padding: int | None) -> Tensor:
    shape = (*ids._layout.shape[:-1], weight._layout.shape[1])
    return take_at(weight, [ids], (None, len(shape) - 1), shape)


@op(forms=FUNCTIONAL)
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Look up a row of ``weight`` for each id. The row ``padding_idx`` gets no gradient."""
    if max_norm is not None or scale_grad_by_freq or sparse:
        raise NotImplementedError(
            "embedding: max_norm, scale_grad_by_freq and sparse are not supported"
        )
    if input._layout.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"embedding: ids must be int64 or int32, not {input.dtype}")
    if weight.ndim != 2:
        raise RuntimeError(f"embedding: weight must be 2-D, but has {weight.ndim} dims")
    rows = weight._layout.shape[0]
    if padding_idx is not None:
        if not -rows <= padding_idx < rows:
            raise AssertionError(f"embedding: padding_idx {padding_idx} is not among {rows} rows")
        padding_idx %= rows
    return _embedding(weight, checks.in_range("embedding", input, rows).unsqueeze(-1), padding_idx)
