"""Adafactor."""

from __future__ import annotations

from typing import ClassVar

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter
from rushlight.optim.optimizer import ParamsT


@pointwise(FLOATS)
def _over_root(grad: Array, squares: Array, *, floor: Array) -> Array:
    return grad / prims.sqrt(prims.maximum(squares, floor))


@pointwise(FLOATS)
def _adafactor(
    param: Array,
    move: Array,
    param_square: Array,
    move_square: Array,
    *,
    rate: Array,
    least_scale: Array,
    limit: Array,
    shrink: Array,
) -> Array:
    scale = prims.maximum(prims.sqrt(param_square), least_scale)
    excess = prims.maximum(prims.sqrt(move_square) / limit, prims.constant(limit, 1))
    return param * shrink - scale * rate / excess * move


class Adafactor(PerParameter):
    """Keeps a matrix's mean square gradient as one row and one column, to save memory.

    A step is relative to the parameter's own root mean square, and is clipped by ``d``.
    """

    _implied_options: ClassVar[Group] = {"foreach": None}

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        _updates.check_not_negative(lr=lr, weight_decay=weight_decay, eps1=eps[0] or 0, eps2=eps[1])
        if not beta2_decay <= 0:
            raise ValueError(f"beta2_decay must be at most 0, not {beta2_decay}")
        if not d >= 1:
            raise ValueError(f"d must be at least 1, not {d}")
        defaults = {
            "lr": lr,
            "beta2_decay": beta2_decay,
            "eps": eps,
            "d": d,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        if param.dtype.is_complex:
            raise RuntimeError("Adafactor does not support complex parameters")
        state = self.state[param]
        if not state:
            state.update(_initial_state(param))
        count, lr = state["step"].item() + 1, float(group["lr"])
        eps, least_scale = group["eps"]
        eps = dtypes.finfo(param.dtype).eps if eps is None else float(eps)

        grad = _updates.gradient(param, group["maximize"], 0)
        squares = _mean_square(state, grad * grad, 1 - count ** group["beta2_decay"], eps)
        move = _over_root(grad, squares, floor=eps * eps)
        result = _adafactor(
            param,
            move,
            _mean_of_squares(param),
            _mean_of_squares(move),
            rate=min(lr, count**-0.5),
            least_scale=float(least_scale),
            limit=float(group["d"]),
            shrink=1 - lr * float(group["weight_decay"]),
        )
        store(param, result)
        _updates.set_count(state["step"], count)


def _initial_state(param: Tensor) -> dict[str, Tensor]:
    if param.ndim < 2:
        return {"step": _updates.new_count(), "variance": zeros_like(param)}
    *batch, rows, columns = param.shape
    return {
        "step": _updates.new_count(),
        "row_var": param.new_zeros((*batch, rows, 1)),
        "col_var": param.new_zeros((*batch, 1, columns)),
    }


def _mean_square(state: dict[str, Tensor], squares: Tensor, keep: float, eps: float) -> Tensor:
    """Move the running averages towards ``squares``, and return the estimate that they give."""
    if squares.ndim < 2:
        return _updates.mean(state["variance"], squares, keep)
    rows = _updates.mean(state["row_var"], squares.mean(-1, True), keep)
    columns = _updates.mean(state["col_var"], squares.mean(-2, True), keep)
    return rows * columns / rows.mean(-2, True).clamp(min=eps)


def _mean_of_squares(tensor: Tensor) -> Tensor:
    wide = tensor.to(dtypes.widened(tensor.dtype))  # A half's square may overflow.
    return (wide * wide).mean()
