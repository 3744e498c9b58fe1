"""Look up rows of a table by id."""

from __future__ import annotations

from rushlight._core import dtypes, errors
from rushlight._core.shapes import Shape
from rushlight._names import layer_rules, rules
from rushlight._ops import checks
from rushlight._ops.copies import cat
from rushlight._ops.factories import arange
from rushlight._ops.gathering import put_at, take_at
from rushlight._ops.table import FUNCTION, FUNCTIONAL, op
from rushlight._tensor import tape
from rushlight._tensor.tensor import Tensor, requires_grad


def _rows_at(table: Tensor, ids: Tensor) -> Tensor:
    """``ids`` have been checked, and end with a dim of size 1."""
    shape = (*ids._layout.shape[:-1], table._layout.shape[1])
    return take_at(table, [ids], (None, len(shape) - 1), shape)


def _summed_by_id(rows: Tensor, ids: Tensor, count: int) -> Tensor:
    return put_at(rows.new_zeros(count, rows.shape[-1]), [ids], (None, rows.ndim - 1), rows, True)


def _embedding_grad(
    grad: Tensor, weight_shape: Shape, ids: Tensor, padding: int | None, by_frequency: bool
) -> Tensor:
    if padding is not None:
        grad = grad.masked_fill(ids == padding, 0)
    if by_frequency:
        grad = grad / _rows_at(_summed_by_id(ids.new_ones(ids.shape), ids, weight_shape[0]), ids)
    return _summed_by_id(grad, ids, weight_shape[0])


@op(grads={"weight": _embedding_grad})
def _embedding(weight: Tensor, ids: Tensor, padding: int | None, by_frequency: bool) -> Tensor:
    return _rows_at(weight, ids)


def _limit_norms(weight: Tensor, ids: Tensor, max_norm: float, norm_type: float) -> None:
    rows = _rows_at(weight, ids)
    norms = rows.norm(norm_type, -1, True)
    limited = (rows * (max_norm / (norms + 1e-7))).where(norms > max_norm, rows)
    weight.copy_(put_at(weight, [ids], (None, rows.ndim - 1), limited, False))


def _padding_row(
    name: str, weight: Tensor, padding_idx: int | None, error: type[Exception]
) -> int | None:
    if padding_idx is None:
        return None
    rows = weight._layout.shape[0]
    if not -rows <= padding_idx < rows:
        raise error(f"{name}: padding_idx {padding_idx} is not among {rows} rows")
    return padding_idx % rows


def _check_table(name: str, ids: Tensor, weight: Tensor, sparse: bool) -> None:
    if ids._layout.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"{name}: ids must be int64 or int32, not {ids.dtype}")
    if weight._layout.rank != 2:
        raise RuntimeError(f"{name}: weight must be 2-D, but has {weight.ndim} dims")
    if sparse and tape.mode.enabled and requires_grad(weight):
        raise NotImplementedError(f"{name}: sparse gradients are not supported; use sparse=False")


@op(namespace="nn.functional", names=layer_rules.embedding)
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Look up a row of ``weight`` for each id. The row ``padding_idx`` gets no gradient.

    Rows that are looked up and exceed ``max_norm`` are first scaled down to it, in ``weight``.
    ``scale_grad_by_freq`` divides a row's gradient by the number of times that it was looked up.
    """
    _check_table("embedding", input, weight, sparse)
    padding = _padding_row("embedding", weight, padding_idx, AssertionError)
    ids = checks.in_range("embedding", input, weight._layout.shape[0]).unsqueeze(-1)
    if max_norm is not None:
        tape.without_grad(_limit_norms, weight, ids, max_norm, norm_type)
    return _embedding(weight, ids, padding, scale_grad_by_freq)


@op(forms=FUNCTION, names=rules.pattern("... c", weight="_ c", indices="..."))
def embedding__(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """See ``nn.functional.embedding``. Here a ``padding_idx`` that names no row means none."""
    padding = padding_idx if weight.ndim and 0 <= padding_idx < len(weight) else None
    return embedding(indices, weight, padding, None, 2.0, scale_grad_by_freq, sparse)


class _OffsetsError(RuntimeError):
    def __str__(self) -> str:
        return "embedding_bag: offsets must start at 0, never fall, and not pass the input's end"


def _bags_by_offset(input: Tensor, offsets: Tensor | None, has_end: bool) -> tuple[Tensor, int]:
    """Return each id's bag and the number of bags. An id after the last bag gets that number."""
    if input.ndim == 2:
        if offsets is not None:
            raise ValueError("embedding_bag: each row of a 2-D input is a bag, so give no offsets")
        return arange(len(input), device=input.device)[:, None].expand(input.shape), len(input)
    if input.ndim != 1:
        raise ValueError(f"embedding_bag: the input must be 1-D or 2-D, not {input.ndim}-D")
    if offsets is None or offsets.ndim != 1:
        raise ValueError("embedding_bag: a 1-D input needs 1-D offsets")
    if offsets.dtype not in (dtypes.int64, dtypes.int32) or len(offsets) < has_end:
        raise RuntimeError(
            "embedding_bag: offsets must be integers, and include_last_offset needs one"
        )
    starts, size = offsets.long(), len(input)
    rises = cat([starts[:1] == 0, starts[1:] >= starts[:-1]])
    starts = checks.in_range(
        "embedding_bag", starts.where(rises, -1), size + 1, error=_OffsetsError
    )
    begun = put_at(
        starts.new_zeros(size + 1), [starts], (None,), starts.new_ones(len(starts)), True
    )
    return (begun[:size].cumsum(0) - 1).clamp(min=0), len(offsets) - has_end


def _largest_by_bag(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """Only the first of equal elements gets a gradient. An empty bag gives zeros."""
    values, places, (size, width) = rows.detach(), bags.expand(rows.shape), rows.shape
    best = values.new_zeros(count, width).scatter_reduce(
        0, places, values, "amax", include_self=False
    )
    wins = (values == _rows_at(best, bags)) | values.isnan()
    positions = arange(size, device=rows.device)[:, None].where(wins, size)
    first = places.new_full(best.shape, size).scatter_reduce(0, places, positions, "amin")
    return take_at(cat([rows, rows.new_zeros(1, width)]), [first], (None, 1), (count, width))


def _check_bag_options(
    input: Tensor, weight: Tensor, mode: str, by_frequency: bool, factors: Tensor | None
) -> None:
    if weight.ndim != 2:
        raise ValueError(f"embedding_bag: weight must be 2-D, but has {weight.ndim} dims")
    if not weight.dtype.is_floating_point:
        raise RuntimeError(f"embedding_bag: weight must be floating point, not {weight.dtype}")
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"embedding_bag: mode is 'sum', 'mean' or 'max', not {mode!r}")
    if mode == "max" and by_frequency:
        raise ValueError("embedding_bag: mode='max' cannot be combined with scale_grad_by_freq")
    if factors is None:
        return
    if factors.shape != input.shape:
        raise ValueError(f"embedding_bag: per_sample_weights must be {list(input.shape)}, like ids")
    if mode != "sum":
        raise NotImplementedError("embedding_bag: per_sample_weights need mode='sum'")
    if factors.dtype is not weight.dtype:
        raise RuntimeError(f"embedding_bag: per_sample_weights must be {weight.dtype}, like weight")


@op(forms=FUNCTIONAL, names=layer_rules.embedding_bag)
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Return the "sum", "mean" or "max" of the rows in each bag of ids, without ``padding_idx``.

    A bag is a row of a 2-D input, or the part of a 1-D one from an offset to the next.
    """
    if weight.dtype is dtypes.int64 and input.dtype.is_floating_point:
        errors.warn("embedding_bag: giving the weight before the ids is deprecated")
        input, weight = weight, input
    _check_bag_options(input, weight, mode, scale_grad_by_freq, per_sample_weights)
    _check_table("embedding_bag", input, weight, sparse)
    padding = _padding_row("embedding_bag", weight, padding_idx, RuntimeError)
    bags, count = _bags_by_offset(input, offsets, bool(include_last_offset))
    ids = checks.in_range("embedding_bag", input, len(weight), error=RuntimeError).reshape(-1, 1)
    if max_norm is not None:
        tape.without_grad(_limit_norms, weight, ids, max_norm, norm_type)
    rows = _embedding(weight, ids, padding, scale_grad_by_freq).to(dtypes.widened(weight.dtype))
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(-1, 1)
    bags = bags.reshape(-1, 1)
    if padding is not None:  # One more bag takes what is left out.
        bags = bags.masked_fill(ids == padding, count)
    result = (_largest_by_bag if mode == "max" else _summed_by_id)(rows, bags, count + 1)
    if mode == "mean":
        result = result / _summed_by_id(bags.new_ones(bags.shape), bags, count + 1).clamp(min=1)
    return result[:count].to(weight.dtype, copy=True)
