"""Recurrent layers, and cells that take one time step."""

from __future__ import annotations

import itertools
import math
import numbers
import warnings
from typing import Any

from rushlight._core import dynamic
from rushlight._ops import casting, recurrent
from rushlight._ops.factories import empty
from rushlight._tensor.tensor import Tensor
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
_DEFAULTS = {
    "proj_size": 0,
    "num_layers": 1,
    "bias": True,
    "batch_first": False,
    "dropout": 0,
    "bidirectional": False,
}


def _draw_parameters(module: Module) -> None:
    bound = 1 / math.sqrt(module.hidden_size) if module.hidden_size > 0 else 0
    for parameter in module.parameters():
        init.uniform_(parameter, -bound, bound)


def _settings(module: Module, defaults: dict[str, Any]) -> str:
    changed = [name for name, usual in defaults.items() if vars(module).get(name, usual) != usual]
    shown = [f"{module.input_size}, {module.hidden_size}", module._format_settings(*changed)]
    return ", ".join(filter(None, shown))


class RNNBase(Module):
    """Stacked recurrent layers, each in one or both directions. ``mode`` names their kind.

    The input is ``(length, batch, features)``, or has the batch first, or has no batch dim, or is
    a ``PackedSequence``. A state is ``(layers * directions, batch, features)``.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = dropout, bidirectional, proj_size
        self._check_settings()
        self.dropout = float(dropout)
        self._all_weights: list[list[str]] = []
        suffixes = ("", "_reverse") if bidirectional else ("",)
        for layer, suffix in itertools.product(range(num_layers), suffixes):
            width = (proj_size or hidden_size) * len(suffixes) if layer else input_size
            shapes = {f"{kind}_l{layer}{suffix}": shape for kind, shape in self._shapes(width)}
            for name, shape in shapes.items():
                setattr(self, name, Parameter(empty(shape, device=device, dtype=dtype)))
            self._all_weights.append(list(shapes))
        self._flat_weights_names = list(itertools.chain(*self._all_weights))
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.mode not in _GATES:
            raise ValueError(f"the mode is one of {list(_GATES)}, not {self.mode!r}")
        dropout: Any = self.dropout
        is_number = isinstance(dropout, numbers.Real) and not isinstance(dropout, bool)
        if not (is_number and 0 <= dropout <= 1):
            raise ValueError(f"dropout must be a number from 0 to 1, not {dropout!r}")
        kinds = {"bias": bool, "batch_first": bool, "input_size": int, "hidden_size": int}
        for name, kind in kinds.items():
            if not isinstance(value := getattr(self, name), kind):
                raise TypeError(f"{name} must be of type {kind.__name__}, not {value!r}")
        for name in ("input_size", "hidden_size", "num_layers"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be greater than zero, not {getattr(self, name)}")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueError(f"proj_size must be from 0 to below hidden_size, not {self.proj_size}")
        if self.proj_size and self.mode != "LSTM":
            raise ValueError("only an LSTM can have a proj_size")
        if dropout and self.num_layers == 1:
            warnings.warn("dropout acts between layers, so one layer gets none", stacklevel=4)

    def _shapes(self, width: int) -> list[tuple[str, tuple[int, ...]]]:
        rows = _GATES[self.mode] * self.hidden_size
        shapes: list[tuple[str, tuple[int, ...]]] = [
            ("weight_ih", (rows, width)),
            ("weight_hh", (rows, self.proj_size or self.hidden_size)),
        ]
        if self.bias:
            shapes += [("bias_ih", (rows,)), ("bias_hh", (rows,))]
        if self.proj_size:
            shapes.append(("weight_hr", (self.proj_size, self.hidden_size)))
        return shapes

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly within ``1 / sqrt(hidden_size)`` of zero."""
        _draw_parameters(self)

    def flatten_parameters(self) -> None:
        """Do nothing: no kernel here needs the parameters to lie side by side."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._flat_weights_names]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_flat_weights": self._flat_weights}  # PyTorch needs it.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({k: v for k, v in state.items() if k != "_flat_weights"})

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Raise unless a batched or packed input has the right dtype, dims and features."""
        dtype = getattr(self, self._flat_weights_names[0]).dtype
        if input.dtype is not dtype and not casting.state.enabled:
            raise ValueError(f"the input is {input.dtype}, but the weights are {dtype}")
        rank = 3 if batch_sizes is None else 2
        if input.ndim != rank or input.shape[-1] != self.input_size:
            raise RuntimeError(
                f"the input must have {rank} dims, the last of them input_size {self.input_size}, "
                f"but has sizes {list(input.shape)}"
            )

    def get_expected_hidden_size(self, input: Tensor, batch_sizes: Tensor | None) -> Any:
        """Return the sizes of the hidden state for a batched or packed input."""
        batch = input.size(0 if self.batch_first else 1) if batch_sizes is None else batch_sizes[0]
        return len(self._all_weights), dynamic.index(batch), self.proj_size or self.hidden_size

    def check_hidden_size(self, hx: Tensor, expected_hidden_size: tuple[int, ...]) -> None:
        if hx.shape != expected_hidden_size:
            raise RuntimeError(f"Expected hidden size {expected_hidden_size}, got {list(hx.shape)}")

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """Reorder the batch of a state, or of a pair of states."""
        if isinstance(hx, (tuple, list)):
            return tuple(self.permute_hidden(each, permutation) for each in hx)
        return hx if permutation is None else hx.index_select(1, permutation)

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """Return the last layer's hidden state at each step, and every layer's final state."""
        state = None if hx is None else tuple(hx) if self.mode == "LSTM" else (hx,)
        if isinstance(input, PackedSequence):
            ordered = state and self.permute_hidden(state, input.sorted_indices)
            rows, *final = self._run(input.data, input.batch_sizes, ordered)
            output: Any = PackedSequence(rows, *input[1:])
            final = self.permute_hidden(final, input.unsorted_indices)
        elif input.ndim == 3:
            output, *final = self._run(input, None, state)
        elif input.ndim == 2:
            if any(each.ndim != 2 for each in state or ()):
                raise RuntimeError("for an input without a batch dim, hx must be 2-D too")
            dim, state = 0 if self.batch_first else 1, state and tuple(x[:, None] for x in state)
            output, *final = self._run(input.unsqueeze(dim), None, state)
            output, final = output.squeeze(dim), [each.squeeze(1) for each in final]
        else:
            raise ValueError(
                f"{self._get_name()}: the input must be 2-D or 3-D, not {input.ndim}-D"
            )
        return output, tuple(final) if self.mode == "LSTM" else final[0]

    def _run(self, input: Tensor, batch_sizes: Tensor | None, state: Any) -> Any:
        self.check_input(input, batch_sizes)
        shapes = [self.get_expected_hidden_size(input, batch_sizes)]
        if self.mode == "LSTM":
            shapes.append((*shapes[0][:2], self.hidden_size))
        state = state or [input.new_zeros(shape) for shape in shapes]
        for part, shape in zip(state, shapes):
            self.check_hidden_size(part, shape)
        hx, function = state if self.mode == "LSTM" else state[0], self.mode.lower()
        options = (self.bias, self.num_layers, self.dropout, self.training, self.bidirectional)
        run = getattr(recurrent, function)
        if batch_sizes is None:
            return run(input, hx, self._flat_weights, *options, self.batch_first)
        return run(input, batch_sizes, hx, self._flat_weights, *options)

    def extra_repr(self) -> str:
        return _settings(self, _DEFAULTS)


class RNN(RNNBase):
    """Each step is ``h = tanh(linear(x) + linear(h))``, or the same with ReLU."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}")
        mode = f"RNN_{nonlinearity.upper()}"
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory. Its state is a pair: hidden, then cell."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(Module):
    """The parameters of one time step, for ``num_chunks`` gates."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = num_chunks * hidden_size
        self.weight_ih = Parameter(empty(rows, input_size, device=device, dtype=dtype))
        self.weight_hh = Parameter(self.weight_ih.new_empty(rows, hidden_size))
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(
                name, Parameter(self.weight_ih.new_empty(rows)) if bias else None
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly within ``1 / sqrt(hidden_size)`` of zero."""
        _draw_parameters(self)

    def _batched(self, input: Tensor, *state: Tensor | None) -> list[Tensor]:
        """Return the input and the parts of the state as matrices. What is absent is zero."""
        zero_shape = (*input.shape[:-1], self.hidden_size)
        given = [input, *(input.new_zeros(zero_shape) if x is None else x for x in state)]
        for each in given:
            if each.ndim not in (1, 2):
                raise ValueError(f"{self._get_name()} takes 1-D or 2-D tensors, not {each.ndim}-D")
        return given if input.ndim == 2 else [each.unsqueeze(0) for each in given]

    def _weights(self) -> tuple[Any, ...]:
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh

    def extra_repr(self) -> str:
        return _settings(self, {"bias": True, "nonlinearity": "tanh"})


class RNNCell(RNNCellBase):
    """One time step of an ``RNN``."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"nonlinearity is 'tanh' or 'relu', not {self.nonlinearity!r}")
        step = getattr(recurrent, f"rnn_{self.nonlinearity}_cell")
        hidden = step(*self._batched(input, hx), *self._weights())
        return hidden if input.ndim == 2 else hidden.squeeze(0)


class LSTMCell(RNNCellBase):
    """One time step of an ``LSTM``."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, ...]:
        rows, *state = self._batched(input, *((None, None) if hx is None else hx))
        found = recurrent.lstm_cell(rows, state, *self._weights())
        return found if input.ndim == 2 else tuple(each.squeeze(0) for each in found)


class GRUCell(RNNCellBase):
    """One time step of a ``GRU``."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        rows, state = self._batched(input, hx)
        hidden = recurrent.gru_cell(rows, state, *self._weights())
        return hidden if input.ndim == 2 else hidden.squeeze(0)
