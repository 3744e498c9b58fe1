"""Recurrent layers over whole sequences.

A batch of sequences is a matrix that holds the rows of the first time step, then those of the
second, and so on. Longer sequences come first within a step, so the steps never gain rows. One
direction of one layer is two nodes on the tape: the input's product, and all of the steps.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rushlight._core import dtypes
from rushlight._core.shapes import Shape
from rushlight._names import layer_rules
from rushlight._ops import casting, history
from rushlight._ops.copies import cat, stack
from rushlight._ops.products import linear
from rushlight._ops.recurrent_steps import (
    GRU,
    LSTM,
    RNN_RELU,
    RNN_TANH,
    Kind,
    State,
    Taken,
    Undone,
    Weights,
)
from rushlight._ops.table import FUNCTION, LOWER, functionals, op
from rushlight._tensor import tape
from rushlight._tensor.tensor import Tensor, requires_grad


@dataclass
class _Pass:
    """One direction of one layer."""

    kind: Kind
    sizes: Shape  # The rows of each time step.
    reverse: bool
    trail: dict[int, Taken] | None = None  # Filled by time step, for the derivative.


def _walk(
    sizes: Shape, reverse: bool, initial: State, step: Callable[[int, State], State]
) -> list[Tensor]:
    """Carry a state through the time steps, and return each sequence's last one.

    A sequence starts from its row of ``initial`` when the walk reaches it.
    """
    times = range(len(sizes))[:: -1 if reverse else 1]
    rows = sizes[times[0]]
    state = initial if rows == sizes[0] else [each[:rows] for each in initial]
    finished = []
    for time in times:
        size = sizes[time]
        if size < rows:
            finished.append([each[size:] for each in state])
            state = [each[:size] for each in state]
        elif size > rows:
            state = [cat([each, first[rows:size]]) for each, first in zip(state, initial)]
        rows, state = size, step(time, state)
    return [cat(parts) for parts in zip(state, *reversed(finished))]


def _run_steps(
    run: _Pass, gates: Tensor, initial: State, step: Callable[[int, Tensor, State], State]
) -> tuple[Tensor, ...]:
    """Return the hidden states of all steps, then the parts of the final state."""
    by_time = gates.split(run.sizes)
    outputs = list(by_time)

    def keeping_output(time: int, state: State) -> State:
        state = step(time, by_time[time], state)
        outputs[time] = state[0]
        return state

    final = _walk(run.sizes, run.reverse, initial, keeping_output)
    return cat(outputs), *final


def _plain_steps(run: _Pass, gates: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    """``_recurrence`` as a composite."""
    initial, weights = rest[: run.kind.state_count], Weights(*rest[2:])
    return _run_steps(run, gates, initial, lambda _, x, state: run.kind.plain(x, state, weights))


def _differentiable_grads(grad: list[Tensor], run: _Pass, inputs: Sequence[Any]) -> list[Any]:
    # One input may be in another's history. The copies keep their gradients apart.
    copies: list[Any] = [None if each is None else each.clone() for each in inputs]
    wanted = {at: each for at, each in enumerate(copies) if each is not None and each._tracked}
    pairs = [pair for pair in zip(_plain_steps(run, *copies), grad) if pair[0]._tracked]
    outputs, seeds = zip(*pairs)
    found = history.grad(outputs, list(wanted.values()), seeds, create_graph=True)
    return list(map(dict(zip(wanted, found)).get, range(len(inputs))))


def _recurrence_grads(
    grad: list[Tensor],
    run: _Pass,
    gates: Tensor,
    hidden: Tensor,
    cell: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
) -> list[Tensor | None]:
    if tape.mode.enabled:
        return _differentiable_grads(grad, run, (gates, hidden, cell, weight, bias, projection))
    trail, weights = run.trail, Weights(weight, bias, projection)
    if trail is None:
        trail = {}
        _recurrence(replace(run, trail=trail), gates, hidden, cell, *weights)
    by_time, undone = grad[0].split(run.sizes), dict[int, Undone]()

    def step(time: int, later: State) -> State:
        undone[time] = run.kind.backward(by_time[time], later, trail[time], weights)
        return undone[time].state

    initial = _walk(run.sizes, not run.reverse, grad[1:], step)
    steps = [(trail[time], undone[time]) for time in range(len(run.sizes))]
    by_gates = by_product = cat([back.gates for _, back in steps])
    if not run.kind.merges_biases:
        by_product = cat([back.recurrent for _, back in steps])
    by_weight = by_product.t() @ cat([taken.before[0] for taken, _ in steps])
    by_projection = None
    if projection is not None:
        by_projected = cat([back.projected for _, back in steps])
        by_projection = by_projected.t() @ cat([taken.extra for taken, _ in steps])
    by_cell = None if cell is None else initial[1]
    return [by_gates, initial[0], by_cell, by_weight, by_product, by_projection]


@op(grads={("gates", "hidden", "cell", "weight", "bias", "projection"): _recurrence_grads})
def _recurrence(
    run: _Pass,
    gates: Tensor,
    hidden: Tensor,
    cell: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
) -> tuple[Tensor, ...]:
    weights = Weights(weight, bias, projection)

    def step(time: int, rows: Tensor, state: State) -> State:
        taken = run.kind.forward(rows, state, weights)
        if run.trail is not None:
            run.trail[time] = taken
        return taken.after

    return _run_steps(run, gates, (hidden,) if cell is None else (hidden, cell), step)


def _check_weights(name: str, run: _Pass, rows: Tensor, state: State, params: list[Any]) -> None:
    inner, outer = state[-1].shape[1], state[0].shape[1]
    gates = run.kind.gate_count * inner
    if rows.dtype._kind < dtypes.FLOAT and run.kind.gate_count > 1:
        raise RuntimeError(f"{name}: the input must be floating point, not {rows.dtype}")
    if params[4] is None and inner != outer:
        raise RuntimeError(f"{name}: the states have different widths, {outer} and {inner}")
    expected = [
        ("the hidden state", state[0], (run.sizes[0], outer)),
        ("the cell state", state[-1], (run.sizes[0], inner)),
        ("weight_ih", params[0], (gates, rows.shape[1])),
        ("weight_hh", params[1], (gates, outer)),
        ("bias_ih", params[2], (gates,)),
        ("bias_hh", params[3], (gates,)),
        ("weight_hr", params[4], (outer, inner)),
    ]
    for label, given, shape in expected:
        if given is not None and (given._layout.shape != shape or given.dtype is not rows.dtype):
            raise RuntimeError(
                f"{name}: for an input of {rows.shape[1]} features, {label} must be "
                f"{rows.dtype} {list(shape)}, not {given.dtype} {list(given.shape)}"
            )


def _direction(name: str, run: _Pass, rows: Tensor, state: State, params: list[Any]) -> Any:
    """``params`` are the two weights, the two biases and the projection."""
    if casting.state.enabled:  # Under autocast, the state decides the precision.
        rows, params = casting.converted((rows, params), state[0].dtype, casting.state.enabled)
    _check_weights(name, run, rows, state, params)
    input_weight, weight, input_bias, bias, projection = params
    if run.kind.merges_biases and bias is not None:
        input_bias, bias = bias if input_bias is None else input_bias + bias, None
    gates = linear(rows, input_weight, input_bias)
    inputs = (gates, state[0], state[1] if len(state) > 1 else None, weight, bias, projection)
    if not gates.dtype.is_floating_point:
        return _plain_steps(run, *inputs)
    # Hooks on saved tensors are there to save memory, so under them the steps are run again.
    keeps = tape.mode.enabled and tape.mode.packing is None
    if keeps and any(each is not None and requires_grad(each) for each in inputs):
        run.trail = {}
    return _recurrence(run, *inputs)


def _state_of(name: str, kind: Kind, hx: Any, rank: int) -> State:
    state = [hx] if kind.state_count == 1 else hx
    if not isinstance(state, (list, tuple)) or not all(isinstance(x, Tensor) for x in state):
        wanted = "a Tensor" if kind.state_count == 1 else "a pair of tensors"
        raise TypeError(f"{name}: hx must be {wanted}")
    if len(state) != kind.state_count or any(each.ndim != rank for each in state):
        raise RuntimeError(f"{name}: hx must be {kind.state_count} tensors of {rank} dims")
    return state


def _grouped(kind: Kind, params: Sequence[Tensor], has_biases: bool, count: int) -> list[Any]:
    """Return the five parameters of each of ``count`` passes, with None for what is absent."""
    if not isinstance(params, (list, tuple)) or not all(isinstance(x, Tensor) for x in params):
        raise TypeError(f"{kind.name}: params must be a list of tensors")
    least = 4 if has_biases else 2
    each = least + (kind is LSTM and len(params) > least * count)
    if count < 1 or len(params) != each * count:
        raise RuntimeError(f"{kind.name}: {len(params)} parameters do not fit {count} passes")
    groups: list[list[Any]] = [list(params[at : at + each]) for at in range(0, len(params), each)]
    return [[*x[:least], *[None] * (4 - least), x[least] if x[least:] else None] for x in groups]


def _layers(
    kind: Kind,
    rows: Tensor,
    sizes: Shape,
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> tuple[Tensor, ...]:
    directions = (False, True) if bidirectional else (False,)
    count = operator.index(num_layers) * len(directions)
    state, groups = _state_of(kind.name, kind, hx, 3), _grouped(kind, params, has_biases, count)
    if any(len(each) != count for each in state):
        raise RuntimeError(f"{kind.name}: hx must have size {count} in dim 0, not {len(state[0])}")
    if not sizes:
        raise RuntimeError(f"{kind.name}: the sequence length must be larger than 0")
    passes, finals = zip(zip(*(each.unbind() for each in state)), groups), []
    for layer in range(num_layers):
        if layer and dropout and train:
            rows = functionals["dropout"](rows, dropout)
        found = [
            _direction(kind.name, _Pass(kind, sizes, reverse), rows, *next(passes))
            for reverse in directions
        ]
        rows = cat([each[0] for each in found], 1) if bidirectional else found[0][0]
        finals += [each[1:] for each in found]
    return rows, *map(stack, zip(*finals))


def _on_padded(
    kind: Kind,
    input: Tensor,
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    if input.ndim != 3:
        raise RuntimeError(f"{kind.name}: the input must have 3 dims, not {input.ndim}")
    by_time = input.transpose(0, 1) if batch_first else input
    length, batch, _ = by_time.shape
    options = (has_biases, num_layers, dropout, train, bidirectional)
    rows, *final = _layers(kind, by_time.flatten(0, 1), (batch,) * length, hx, params, *options)
    output = tape.standalone(rows.view(length, batch, rows.shape[1]))
    return output.transpose(0, 1) if batch_first else output, *final


def _on_packed(
    kind: Kind, data: Tensor, batch_sizes: Tensor, *args: Any, **kwargs: Any
) -> tuple[Tensor, ...]:
    sizes = tuple(batch_sizes.tolist())
    grows = any(itertools.starmap(operator.lt, itertools.pairwise((*sizes, 0))))
    if data.ndim != 2 or sum(sizes) != len(data) or grows:
        raise RuntimeError(
            f"{kind.name}: batch_sizes must never rise, and must add up to the rows of a 2-D "
            f"input, but the input has sizes {list(data.shape)}"
        )
    return _layers(kind, data, sizes, *args, **kwargs)


def _sequences(kind: Kind, input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    second = args[0] if args else kwargs.get("batch_sizes")
    is_packed = isinstance(second, Tensor) and second.dtype is dtypes.int64 and second.ndim == 1
    return (_on_packed if is_packed else _on_padded)(kind, input, *args, **kwargs)


@op(forms=FUNCTION, autocast=LOWER, names=layer_rules.recurrent)
def lstm(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Return the output, the last hidden state and the last cell state of an ``nn.LSTM``.

    The arguments are ``input, hx, params, has_biases, num_layers, dropout, train, bidirectional,
    batch_first``. A packed input is followed by its ``batch_sizes``, and has no ``batch_first``.
    """
    return _sequences(LSTM, input, *args, **kwargs)


@op(forms=FUNCTION, names=layer_rules.recurrent)
def gru(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Return the output and the last state of an ``nn.GRU``. The arguments are as for ``lstm``."""
    return _sequences(GRU, input, *args, **kwargs)


@op(forms=FUNCTION, autocast=LOWER, names=layer_rules.recurrent)
def rnn_tanh(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Return the output and the last state of an ``nn.RNN``. The arguments are as for ``lstm``."""
    return _sequences(RNN_TANH, input, *args, **kwargs)


@op(forms=FUNCTION, autocast=LOWER, names=layer_rules.recurrent)
def rnn_relu(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Like ``rnn_tanh``, with ReLU as the activation."""
    return _sequences(RNN_RELU, input, *args, **kwargs)


def _cell(kind: Kind, input: Tensor, hx: Any, *params: Tensor | None) -> tuple[Tensor, ...]:
    name = f"{kind.name}_cell"
    if input.ndim != 2:
        raise RuntimeError(f"{name}: the input must have 2 dims, not {input.ndim}")
    run = _Pass(kind, (input.size(0),), reverse=False)
    return _direction(name, run, input, _state_of(name, kind, hx, 2), [*params, None])[1:]


@op(forms=FUNCTION, gpu_autocast=LOWER, names=layer_rules.recurrent_cell)
def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Return an LSTM's hidden state and cell state after one time step."""
    return _cell(LSTM, input, hx, w_ih, w_hh, b_ih, b_hh)


@op(forms=FUNCTION, gpu_autocast=LOWER, names=layer_rules.recurrent_cell)
def gru_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """Return a GRU's state after one time step."""
    return _cell(GRU, input, hx, w_ih, w_hh, b_ih, b_hh)[0]


@op(forms=FUNCTION, autocast=LOWER, names=layer_rules.recurrent_cell)
def rnn_tanh_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """Return ``tanh(linear(input, w_ih, b_ih) + linear(hx, w_hh, b_hh))``."""
    return _cell(RNN_TANH, input, hx, w_ih, w_hh, b_ih, b_hh)[0]


@op(forms=FUNCTION, autocast=LOWER, names=layer_rules.recurrent_cell)
def rnn_relu_cell(
    input: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    """Return ``relu(linear(input, w_ih, b_ih) + linear(hx, w_hh, b_hh))``."""
    return _cell(RNN_RELU, input, hx, w_ih, w_hh, b_ih, b_hh)[0]
