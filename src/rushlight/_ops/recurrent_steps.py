"""One time step of each kind of recurrent layer.

A step gets ``gates``, its rows of the input's product, and the state. ``plain`` is the definition,
in ordinary ops. ``forward`` and ``backward`` run outside autograd and record as few calls as they
can, because a sequence pays for each call once per step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight._core import prims
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._ops.products import linear
from rushlight._ops.series import logistic
from rushlight._tensor.formulas import Recorder, Signature, formula
from rushlight._tensor.tensor import Tensor

State = Sequence[Tensor]  # The hidden state, then for an LSTM the cell state.


class Weights(NamedTuple):
    recurrent: Tensor
    bias: Any  # None unless the kind cannot add it to the input's.
    projection: Any


class Taken(NamedTuple):
    """What a step forwards leaves for the step backwards."""

    before: State
    after: State
    gates: Tensor
    extra: Any = None


class Undone(NamedTuple):
    """The gradients of one step."""

    state: State
    gates: Tensor
    recurrent: Tensor  # Of the hidden state's product.
    projected: Any = None


def _product_rule(rows: Layout, weight: Layout, addend: Layout | None, *, back: bool) -> Signature:
    matrix = weight if back else weight.permute((1, 0))
    shape = (rows.shape[0], matrix.shape[1])
    return Signature(shape, rows.dtype, [rows.dtype] * 3, [rows, matrix, addend], options={})


@formula(_product_rule)
def _step_product(rows: Array, matrix: Array, addend: Array) -> Array:
    product = prims.matmul(rows, matrix)
    return product if addend is None else product + addend


def _gated(*picks: int, widths: int = 1) -> Callable[[Callable[..., Any]], Recorder]:
    """Declare a formula whose result is ``widths`` times as wide as its first operand.

    The last operands are matrices of gates, and ``picks`` says which gate's columns each stands
    for. The rule does the cutting, so a step makes no views.
    """

    def rule(*operands: Any) -> Signature:
        (rows, width), dtype = operands[0].shape, operands[0].dtype
        whole = len(operands) - len(picks)
        cut = [
            each.restride((rows, width), each.strides, pick * width * each.strides[1])
            for each, pick in zip(operands[whole:], picks)
        ]
        casts = [dtype] * len(operands)
        return Signature((rows, widths * width), dtype, casts, [*operands[:whole], *cut])

    return formula(rule)


def _sigmoid_slope(x: Array) -> Array:
    value = logistic(x)
    return value * (1 - value)


class Kind:
    """A recurrent layer's arithmetic."""

    name: str
    gate_count = 1
    state_count = 1
    merges_biases = True  # The recurrent bias can be added once, with the input's.

    def plain(self, gates: Tensor, state: State, weights: Weights) -> State:
        raise NotImplementedError

    def forward(self, gates: Tensor, state: State, weights: Weights) -> Taken:
        raise NotImplementedError

    def backward(self, grad: Tensor, later: State, taken: Taken, weights: Weights) -> Undone:
        """``grad`` is that of the step's output, and ``later`` what later steps sent back."""
        raise NotImplementedError


@_gated()
def _tanh_gates_grad(grad: Array, later: Array, hidden: Array) -> Array:
    return (grad + later) * (1 - hidden * hidden)


@_gated()
def _relu_gates_grad(grad: Array, later: Array, hidden: Array) -> Array:
    return prims.where(hidden <= 0, prims.constant(grad, 0), grad + later)


class Elman(Kind):
    def __init__(self, activation: str) -> None:
        self.name, self.activation = f"rnn_{activation}", activation
        self.gates_grad = _tanh_gates_grad if activation == "tanh" else _relu_gates_grad

    def plain(self, gates: Tensor, state: State, weights: Weights) -> State:
        return (getattr(gates + linear(state[0], weights.recurrent), self.activation)(),)

    def forward(self, gates: Tensor, state: State, weights: Weights) -> Taken:
        total = _step_product(state[0], weights.recurrent, gates, back=False)
        return Taken(state, (getattr(total, self.activation)(),), gates)

    def backward(self, grad: Tensor, later: State, taken: Taken, weights: Weights) -> Undone:
        gates = self.gates_grad(grad, later[0], taken.after[0])
        return Undone((_step_product(gates, weights.recurrent, None, back=True),), gates, gates)


# An LSTM's gates are: input, forget, candidate (g) and output.
@_gated(0, 1, 2)
def _lstm_cell_state(cell: Array, i: Array, f: Array, g: Array) -> Array:
    return logistic(f) * cell + logistic(i) * prims.tanh(g)


@_gated(3)
def _lstm_hidden(cell: Array, o: Array) -> Array:
    return logistic(o) * prims.tanh(cell)


def _through_output(grad: Array, later: Array, later_cell: Array, cell: Array, o: Array) -> Any:
    """Return the gradients of the new cell state and of the output gate."""
    grad = grad if later is None else grad + later
    squashed, gate = prims.tanh(cell), logistic(o)
    return later_cell + grad * gate * (1 - squashed * squashed), grad * squashed * gate * (1 - gate)


@_gated(0, 1, 2, 3, widths=4)
def _lstm_gates_grad(
    grad: Array, later: Array, later_cell: Array, cell: Array, old_cell: Array, *gates: Array
) -> Array:
    i, f, g, o = gates
    by_cell, by_output = _through_output(grad, later, later_cell, cell, o)
    admitted, candidate = logistic(i), prims.tanh(g)
    return prims.concatenate(
        1,
        by_cell * candidate * admitted * (1 - admitted),
        by_cell * old_cell * _sigmoid_slope(f),
        by_cell * admitted * (1 - candidate * candidate),
        by_output,
    )


@_gated(1, 3)
def _lstm_cell_grad(
    grad: Array, later: Array, later_cell: Array, cell: Array, f: Array, o: Array
) -> Array:
    return _through_output(grad, later, later_cell, cell, o)[0] * logistic(f)


class Lstm(Kind):
    name, gate_count, state_count = "lstm", 4, 2

    def plain(self, gates: Tensor, state: State, weights: Weights) -> State:
        i, f, g, o = (gates + linear(state[0], weights.recurrent)).chunk(4, 1)
        cell = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        return hidden if weights.projection is None else linear(hidden, weights.projection), cell

    def forward(self, gates: Tensor, state: State, weights: Weights) -> Taken:
        gates = _step_product(state[0], weights.recurrent, gates, back=False)
        cell = _lstm_cell_state(state[1], gates, gates, gates)
        hidden = unprojected = _lstm_hidden(cell, gates)
        if weights.projection is not None:
            hidden = _step_product(unprojected, weights.projection, None, back=False)
        return Taken(state, (hidden, cell), gates, unprojected)

    def backward(self, grad: Tensor, later: State, taken: Taken, weights: Weights) -> Undone:
        arriving: tuple[Tensor, Tensor | None] = grad, later[0]
        projected = None
        if weights.projection is not None:
            projected = grad + later[0]
            arriving = _step_product(projected, weights.projection, None, back=True), None
        shared, g = (*arriving, later[1], taken.after[1]), taken.gates
        gates = _lstm_gates_grad(*shared, taken.before[1], g, g, g, g)
        cell = _lstm_cell_grad(*shared, g, g)
        hidden = _step_product(gates, weights.recurrent, None, back=True)
        return Undone((hidden, cell), gates, gates, projected)


# A GRU's gates are: reset, update (z) and new. Each has a part from the input (x) and one from the
# hidden state (h).
@_gated(0, 1, 2, 0, 1, 2)
def _gru_hidden(hidden: Array, *gates: Array) -> Array:
    xr, xz, xn, hr, hz, hn = gates
    new = prims.tanh(xn + logistic(xr + hr) * hn)
    return new + logistic(xz + hz) * (hidden - new)


@_gated(0, 1, 2, 0, 1, 2, widths=3)
def _gru_gates_grad(grad: Array, later: Array, hidden: Array, *gates: Array) -> Array:
    xr, xz, xn, hr, hz, hn = gates
    grad, reset, update = grad + later, logistic(xr + hr), logistic(xz + hz)
    new = prims.tanh(xn + reset * hn)
    by_new = grad * (1 - update) * (1 - new * new)
    by_update = grad * (hidden - new) * update * (1 - update)
    return prims.concatenate(1, by_new * hn * reset * (1 - reset), by_update, by_new)


@_gated(0, 1, 2, 0, 0, widths=3)
def _gru_recurrent_grad(like: Array, r: Array, z: Array, n: Array, xr: Array, hr: Array) -> Array:
    return prims.concatenate(1, r, z, n * logistic(xr + hr))


@_gated(1, 1)
def _gru_kept_grad(grad: Array, later: Array, xz: Array, hz: Array) -> Array:
    return (grad + later) * logistic(xz + hz)


class Gru(Kind):
    name, gate_count, merges_biases = "gru", 3, False

    def plain(self, gates: Tensor, state: State, weights: Weights) -> State:
        xr, xz, xn = gates.chunk(3, 1)
        hr, hz, hn = linear(state[0], weights.recurrent, weights.bias).chunk(3, 1)
        new = (xn + (xr + hr).sigmoid() * hn).tanh()
        return (new + (xz + hz).sigmoid() * (state[0] - new),)

    def forward(self, gates: Tensor, state: State, weights: Weights) -> Taken:
        x, h = gates, _step_product(state[0], weights.recurrent, weights.bias, back=False)
        return Taken(state, (_gru_hidden(state[0], x, x, x, h, h, h),), x, h)

    def backward(self, grad: Tensor, later: State, taken: Taken, weights: Weights) -> Undone:
        x, h = taken.gates, taken.extra
        gates = _gru_gates_grad(grad, later[0], taken.before[0], x, x, x, h, h, h)
        recurrent = _gru_recurrent_grad(grad, gates, gates, gates, x, h)
        kept = _gru_kept_grad(grad, later[0], x, h)
        hidden = _step_product(recurrent, weights.recurrent, kept, back=True)
        return Undone((hidden,), gates, recurrent)


RNN_TANH, RNN_RELU, LSTM, GRU = Elman("tanh"), Elman("relu"), Lstm(), Gru()
