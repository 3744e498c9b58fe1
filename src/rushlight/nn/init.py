"""Fill parameters with starting values. Each function works in place and returns its tensor."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

from rushlight._ops.factories import eye, zeros_like
from rushlight._ops.linalg.orthogonal import qr
from rushlight._ops.table import functions
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_LINEAR = ("linear", *(f"{kind}{n}d" for kind in ("conv", "conv_transpose") for n in (1, 2, 3)))
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 0.75,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the scale that makes up for an activation. ``param`` is a leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"no gain is known for the nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    if tensor.ndim != 2:
        raise ValueError(f"eye_: the tensor must be 2-D, but has {tensor.ndim} dims")
    with no_grad():
        return tensor.copy_(eye(*tensor.shape, device=tensor.device))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass on as many of each group's channels as it can."""
    if tensor.ndim not in (3, 4, 5):
        raise ValueError(f"dirac_: the tensor must have 3, 4 or 5 dims, not {tensor.ndim}")
    outputs, inputs, *window = tensor.shape
    if outputs % groups:
        raise ValueError(f"dirac_: {groups} groups do not divide {outputs} output channels")
    with no_grad():
        centre = tensor.zero_()[(..., *(size // 2 for size in window))]
        centre.copy_(eye(outputs // groups, inputs, device=tensor.device).repeat(groups, 1))
    return tensor


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Any = None) -> Tensor:
    """Draw a matrix normally, then set a random fraction ``sparsity`` of each column to zero."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_: the tensor must be 2-D, but has {tensor.ndim} dims")
    rows = len(tensor)
    for column in normal_(tensor, 0, std, generator).detach().unbind(1):
        order = functions["randperm"](rows, device=tensor.device)
        column[order[: math.ceil(sparsity * rows)]] = 0
    return tensor


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> Tensor:
    """Draw from the part of a normal distribution between ``a`` and ``b``, by rejection."""
    if not (a <= b and std > 0):
        raise ValueError(f"trunc_normal_: needs a <= b and std > 0, but {a=}, {b=} and {std=}")
    if tensor.is_meta:
        return tensor
    low, high = ((end - mean) / std for end in (a, b))
    peak = min(max(low, 0), high)  # Where the density is highest, in standard units.

    def from_normal(target: Tensor) -> tuple[Tensor, Tensor]:
        draws = normal_(target, mean, std, generator)
        return draws, (draws < a) | (draws > b)

    def from_uniform(target: Tensor) -> tuple[Tensor, Tensor]:
        draws = uniform_(target, a, b, generator)
        log_chance = -0.5 * ((draws - mean) / std) ** 2 + 0.5 * peak**2
        return draws, uniform_(zeros_like(tensor), generator=generator).log() > log_chance

    # Normal proposals are mostly wasted when the range holds little of the distribution.
    mass = (math.erf(high / math.sqrt(2)) - math.erf(low / math.sqrt(2))) / 2
    with no_grad():
        return tensor.copy_(_accepted(from_normal if mass > 0.3 else from_uniform, tensor))


def _accepted(propose: Callable[[Tensor], tuple[Tensor, Tensor]], tensor: Tensor) -> Tensor:
    values, rejected = propose(tensor)  # Its strides decide which draws a seed gives.
    while rejected.any():
        draws, again = propose(zeros_like(tensor))
        values, rejected = draws.where(rejected, values), rejected & again
    return values


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """Draw orthogonal rows or columns of length ``gain``. The dims after the first count as one."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_: the tensor needs 2 or more dims, not {tensor.ndim}")
    draws = normal_(tensor.new_empty(tensor.shape).flatten(1), generator=generator)
    is_wide = draws.shape[0] < draws.shape[1]
    Q, R = qr(draws.T if is_wide else draws)
    Q = Q * R.diagonal().sign()  # The factorization's own signs would favour some directions.
    with no_grad():
        return tensor.copy_((Q.T if is_wide else Q).reshape(tensor.shape) * gain)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"fan in and fan out need 2 or more dims, not {tensor.ndim}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Draw uniformly, with variance ``2 * gain**2 / (fan_in + fan_out)``."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Draw normally, with variance ``2 * gain**2 / (fan_in + fan_out)``."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor)))
    if mode.lower() not in fans:
        raise ValueError(f"mode is 'fan_in' or 'fan_out', not {mode!r}")
    return fans[mode.lower()]


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode)
    return calculate_gain(nonlinearity, slope) / math.sqrt(fan or 1)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    """Draw uniformly, with variance ``gain**2 / fan``. ``a`` is the leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    """Draw normally, with variance ``gain**2 / fan``. ``a`` is the leaky ReLU's slope."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def __getattr__(name: str) -> Any:
    """Offer each function under its deprecated name too, which has no underscore."""
    if f"{name}_" not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    warnings.warn(f"nn.init.{name} is now called nn.init.{name}_", FutureWarning, stacklevel=2)
    return globals()[f"{name}_"]
