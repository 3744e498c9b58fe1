"""Products that are restated as matrix products or as broadcasts."""

from __future__ import annotations

import math
import operator
from typing import Any

from rushlight._core import dtypes, shapes
from rushlight._core.names import Names, matched, without
from rushlight._names import rules
from rushlight._names.use import Use, names_of, positions, reads_dims
from rushlight._ops import elementwise, products
from rushlight._ops.table import BY_PARTS, FUNCTION, FUNCTIONAL, LOWER, METHOD, WIDEST, op
from rushlight._tensor.tensor import Number, Tensor


@op(inplace=FUNCTION | METHOD, gpu_autocast=LOWER, names=rules.contract_and_add)
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Return ``beta * input + alpha * mv(mat, vec)``."""
    return products.add_to_product("addmv", input, products.mv(mat, vec), beta, alpha)


@op(
    inplace=True,
    autocast=LOWER,
    names=rules.pattern("r c", input="r c", batch1="b r _", batch2="b _ c"),
)
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Return ``beta * input + alpha * bmm(batch1, batch2).sum(0)``."""
    left, right = batch1.shape, batch2.shape
    if len(left) != 3 or len(right) != 3 or left[::2] != right[:2]:
        raise RuntimeError(f"addbmm: batches of {list(left)} and {list(right)} do not multiply")
    product = tensordot(batch1, batch2, ((0, 2), (0, 1)))
    return products.add_to_product("addbmm", input, product, beta, alpha)


def _scaled(term: Tensor, name: str, weight: Any) -> Tensor:
    kind, allowed = dtypes.of_number(type(weight))._kind, term.dtype._kind
    if kind > max(allowed, dtypes.INTEGER) or kind == dtypes.BOOL != allowed:
        raise RuntimeError(f"addr: {name}={weight} does not suit {term.dtype} tensors")
    return term if weight == 1 else term * (bool(weight) if allowed == dtypes.BOOL else weight)


@op(inplace=True, gpu_autocast=LOWER, names=rules.pattern("r c", input="r c", vec1="r", vec2="c"))
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Return ``beta * input + alpha * outer(vec1, vec2)``."""
    beta, alpha = elementwise.as_number("addr", beta), elementwise.as_number("addr", alpha)
    dtype = dtypes.promote_types(input.dtype, dtypes.promote_types(vec1.dtype, vec2.dtype))
    product = products.outer(vec1.to(dtype), vec2.to(dtype))
    input = input.to(dtype).expand(product.shape)
    if beta == 0:  # The term is ignored, NaN and all.
        input = input.masked_fill(input.new_ones((), dtype=bool), 0)
    return _scaled(input, "beta", beta) + _scaled(product, "alpha", alpha)


@op(gpu_autocast=WIDEST, names=rules.contract)
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """Return the inner product of two vectors, with the first conjugated."""
    return products.dot(input.conj(), other)


def _inner_names(use: Use) -> Names:
    ours, theirs = use.names, use.of("other")
    if not ours or not theirs:
        return ours + theirs
    matched(ours[-1], theirs[-1])
    return ours[:-1] + theirs[:-1]


@op(names=_inner_names)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sum products over the last dim of both operands. A 0-d operand just scales the other."""
    if not input.ndim or not other.ndim:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(
            f"inner: the last sizes of {list(input.shape)} and {list(other.shape)} differ"
        )
    return tensordot(input, other, ((-1,), (-1,)))


def _kron_names(use: Use) -> Names:
    """The dims that both operands have are merged."""
    shorter, longer = sorted(map(names_of, use.tensors), key=len)
    return longer[: len(longer) - len(shorter)] + (None,) * len(shorter)


@op(names=_kron_names)
def kron(input: Tensor, other: Tensor) -> Tensor:
    """Return the Kronecker product: a block ``x * other`` for each element ``x`` of ``input``."""
    rank = max(input.ndim, other.ndim)
    blocks, within = ((1,) * (rank - each.ndim) + tuple(each.shape) for each in (input, other))
    left = input.reshape([size for count in blocks for size in (count, 1)])
    right = other.reshape([size for count in within for size in (1, count)])
    return (left * right).reshape(list(map(operator.mul, blocks, within)))


def _paired_dims(dims: Any, left_rank: int, right_rank: int) -> tuple[shapes.Shape, shapes.Shape]:
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, (list, tuple)):
        if not 0 <= operator.index(dims) <= min(left_rank, right_rank):
            raise RuntimeError(
                f"tensordot: operands of {left_rank} and {right_rank} dims cannot share {dims}"
            )
        return tuple(range(left_rank - dims, left_rank)), tuple(range(dims))
    ours, theirs = map(shapes.wrap_dims, dims, (left_rank, right_rank, 0))
    if len(ours) != len(theirs):
        raise RuntimeError(f"tensordot: the two lists in {dims} must be equally long")
    return ours, theirs


@reads_dims
def _tensordot_names(use: Use) -> Names:
    a, b = use.of("a"), use.of("b")
    if isinstance(use["dims"], (list, tuple)) and len(use["dims"]) == 2:
        use.replace("dims", list(map(positions, use["dims"], (a, b))))
    ours, theirs = _paired_dims(use["dims"], len(a), len(b))
    for left, right in zip(ours, theirs):
        matched(a[left], b[right])
    return without(a, ours) + without(b, theirs)


@op(forms=FUNCTION, autocast=BY_PARTS, gpu_autocast=WIDEST, names=_tensordot_names)
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over the last ``dims`` dims of ``a`` and the first of ``b``, or two lists."""
    ours, theirs = _paired_dims(dims, a.ndim, b.ndim)
    for left, right in zip(ours, theirs):
        if a.shape[left] == b.shape[right]:
            continue
        if a.shape[left] == 1:  # It broadcasts, so the other operand can be summed first.
            b = b.sum(right, True, dtype=b.dtype)
        elif b.shape[right] == 1:
            a = a.sum(left, True, dtype=a.dtype)
        else:
            raise RuntimeError(
                f"tensordot: size {a.shape[left]} at dim {left} of a must match "
                f"size {b.shape[right]} at dim {right} of b"
            )
    rows = [dim for dim in range(a.ndim) if dim not in ours]
    columns = [dim for dim in range(b.ndim) if dim not in theirs]
    a, b = a.permute([*rows, *ours]), b.permute([*theirs, *columns])
    before, after = a.shape[: len(rows)], b.shape[len(theirs) :]
    shared = math.prod(a.shape[len(rows) :])
    product = a.reshape(math.prod(before), shared) @ b.reshape(shared, math.prod(after))
    return product.view(before + after)


@op(
    forms=FUNCTION | FUNCTIONAL,
    gpu_autocast=WIDEST,
    names=rules.pattern("... o", input1="... _", input2="... _", weight="o _ _", bias="o"),
)
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return ``input1 @ weight[k] @ input2 + bias[k]`` for each ``k``, as the last dim."""
    features = input1.shape[-1:] + input2.shape[-1:]
    if weight.ndim != 3 or weight.shape[1:] != features or input1.shape[:-1] != input2.shape[:-1]:
        raise RuntimeError(
            f"bilinear: inputs of sizes {list(input1.shape)} and {list(input2.shape)} do not suit "
            f"a weight of {list(weight.shape)}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise RuntimeError(f"bilinear: the bias has sizes {list(bias.shape)}, not [{len(weight)}]")
    result = (inner(input2, weight) @ input1.unsqueeze(-1)).squeeze(-1)
    return result if bias is None else result + bias
