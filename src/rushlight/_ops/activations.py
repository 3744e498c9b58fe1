"""Activation functions. Each is one formula, and so is its derivative."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._core.shapes import wrap_dim
from rushlight._names import layer_rules, rules
from rushlight._ops.comparison import where
from rushlight._ops.elementwise import FLOATS, REALS, check_fits, check_kind, no_slope, pointwise
from rushlight._ops.series import logistic
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, LOWER, METHOD, op
from rushlight._tensor.tensor import Tensor

_ROOT_HALF = math.sqrt(0.5)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
# The tanh form of GELU is x * sigmoid(_LINEAR * x + _CUBIC * x**3), which needs only one exp.
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _apply(function: Callable[..., Tensor], input: Tensor, inplace: bool, **numbers: Any) -> Tensor:
    if not inplace:
        return function(input, **numbers)
    return input.copy_(function(input.clone(), **numbers))  # The derivative reads the clone.


@pointwise(
    FLOATS,
    grads={"upstream": lambda grad, output: _relu_backward(grad, output), "output": no_slope},
)
def _relu_backward(upstream: Array, output: Array) -> Array:
    return prims.where(output <= 0, 0, upstream)


@pointwise(
    REALS,
    grads={"input": lambda grad, result: _relu_backward(grad, result)},
    inplace=FUNCTION | METHOD,
)
def relu(input: Array) -> Array:
    """Replace negative elements by zero."""
    return prims.where(input < 0, 0, input)


def _smooth_backward(
    curvature: Callable[[Tensor], Tensor],
) -> Callable[[Callable[..., Array]], Callable[..., Tensor]]:
    """Declare ``f(upstream, input)``, an activation's derivative, given its second derivative."""

    def declare(function: Callable[..., Array]) -> Callable[..., Tensor]:
        grads: dict[str, Callable[..., Tensor]] = {
            "upstream": lambda grad, input: backward(grad, input),
            "input": lambda grad, upstream, input: grad * upstream * curvature(input),
        }
        backward = pointwise(FLOATS, grads=grads)(function)
        return backward

    return declare


@_smooth_backward(lambda x: _NORMAL_PEAK * (-0.5 * x * x).exp() * (2 - x * x))
def _gelu_backward(upstream: Array, input: Array) -> Array:
    density = _NORMAL_PEAK * prims.exp(-0.5 * input * input)
    return upstream * (0.5 * (1 + prims.erf(input * _ROOT_HALF)) + input * density)


@pointwise(FLOATS, grads={"input": lambda grad, input: _gelu_backward(grad, input)})
def _gelu(input: Array) -> Array:
    return 0.5 * input * (1 + prims.erf(input * _ROOT_HALF))


def _tanh_gelu_curvature(x: Tensor) -> Tensor:
    gate, rate = (x * (_LINEAR + _CUBIC * x * x)).sigmoid(), _LINEAR + 3 * _CUBIC * x * x
    return gate * (1 - gate) * (2 * rate + x * ((1 - 2 * gate) * rate * rate + 6 * _CUBIC * x))


@_smooth_backward(_tanh_gelu_curvature)
def _tanh_gelu_backward(upstream: Array, input: Array) -> Array:
    square = input * input
    gate = logistic(input * (_LINEAR + _CUBIC * square))
    return upstream * (gate + input * gate * (1 - gate) * (_LINEAR + 3 * _CUBIC * square))


@pointwise(FLOATS, grads={"input": lambda grad, input: _tanh_gelu_backward(grad, input)})
def _tanh_gelu(input: Array) -> Array:
    return input / (1 + prims.exp(input * (-_LINEAR - _CUBIC * (input * input))))


@op(forms=FUNCTIONAL, elementwise=True)
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Scale each element by the normal distribution function at it, or by its ``"tanh"`` fit."""
    if approximate == "none":
        return _gelu(input)
    if approximate == "tanh":
        return _tanh_gelu(input)
    raise RuntimeError(f"gelu: approximate is 'none' or 'tanh', not {approximate!r}")


def _silu_curvature(x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return gate * (1 - gate) * (2 + x * (1 - 2 * gate))


@_smooth_backward(_silu_curvature)
def _silu_backward(upstream: Array, input: Array) -> Array:
    gate = logistic(input)
    return upstream * gate * (1 + input * (1 - gate))


@pointwise(FLOATS, grads={"input": lambda grad, input: _silu_backward(grad, input)})
def _silu(input: Array) -> Array:
    return input / (1 + prims.exp(-input))


@op(forms=FUNCTIONAL, elementwise=True)
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return ``input * sigmoid(input)``."""
    return _apply(_silu, input, inplace)


def _mish_gate(x: Array) -> Array:
    """tanh(softplus(x)) as a ratio in exp(x). It has reached 1 well before that overflows."""
    growth = prims.exp(prims.where(x > 20, 20, x))
    excess = growth * (growth + 2)
    return excess / (excess + 2)


def _mish_curvature(x: Tensor) -> Tensor:
    gate, rate = softplus(x).tanh(), x.sigmoid()
    return (1 - gate * gate) * rate * (2 + x * (1 - rate - 2 * gate * rate))


@_smooth_backward(_mish_curvature)
def _mish_backward(upstream: Array, input: Array) -> Array:
    gate = _mish_gate(input)
    return upstream * (gate + input * logistic(input) * (1 - gate * gate))


@pointwise(FLOATS, grads={"input": lambda grad, input: _mish_backward(grad, input)})
def _mish(input: Array) -> Array:
    return input * _mish_gate(input)


@op(forms=FUNCTIONAL, elementwise=True)
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return ``input * tanh(softplus(input))``."""
    return _apply(_mish, input, inplace)


@pointwise(FLOATS, grads={"input": lambda grad, input: grad * (-input).sigmoid()}, forms=FUNCTIONAL)
def logsigmoid(input: Array) -> Array:
    """Return ``log(sigmoid(input))`` without overflow."""
    return prims.where(input < 0, input, 0) - prims.log1p(prims.exp(-prims.absolute(input)))


def _softplus_grad(grad: Tensor, input: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = input * beta
    return where(scaled > threshold, grad, grad * scaled.sigmoid())


@pointwise(FLOATS, grads={"input": _softplus_grad})
def _softplus(input: Array, *, beta: Array, threshold: Array) -> Array:
    scaled = input * beta
    return prims.where(scaled > threshold, input, prims.log1p(prims.exp(scaled)) / beta)


@op(forms=FUNCTIONAL, gpu_autocast=FLOAT32, elementwise=True)
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return ``log(1 + exp(beta * input)) / beta``, or ``input`` past the threshold."""
    return _softplus(input, beta=beta, threshold=threshold)


def _leaky_relu_grad(grad: Tensor, input: Tensor, slope: float) -> Tensor:
    return _leaky_relu_backward(grad, input, slope=slope)


@pointwise(FLOATS, grads={"upstream": _leaky_relu_grad, "input": no_slope})
def _leaky_relu_backward(upstream: Array, input: Array, *, slope: Array) -> Array:
    return prims.where(input > 0, upstream, upstream * slope)


@pointwise(FLOATS, grads={"input": _leaky_relu_grad})
def _leaky_relu(input: Array, *, slope: Array) -> Array:
    return prims.where(input > 0, input, input * slope)


@op(forms=FUNCTIONAL, inplace=FUNCTIONAL, elementwise=True)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Scale negative elements by ``negative_slope``."""
    return _apply(_leaky_relu, input, inplace, slope=negative_slope)


@op(forms=FUNCTION, inplace=FUNCTION | FUNCTIONAL, elementwise=True)
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> Tensor:
    """Scale negative elements by random slopes in a range, or by its middle if not training."""
    if not lower <= upper:
        raise RuntimeError(f"rrelu: lower {lower} must not be greater than upper {upper}")
    check_kind("rrelu", input.dtype, FLOATS.accepts)
    if not training:
        return _leaky_relu(input, slope=(lower + upper) / 2)
    slopes = input.new_empty(input.shape).uniform_(lower, upper, generator=generator)
    return where(input > 0, input, input * slopes)


@op(namespace="nn.functional", elementwise=True)
def rrelu__(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """Scale negative elements by random slopes in a range, or by its middle if not training."""
    return _apply(rrelu, input, inplace, lower=lower, upper=upper, training=training)


@op(forms=FUNCTION | METHOD | FUNCTIONAL, autocast=LOWER, names=layer_rules.per_channel)
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """Scale negative elements by one learned slope, or by one for each channel (dim 1)."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.dtype is not input.dtype or weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(
            f"prelu: the weight must hold 1 or {channels} {input.dtype} slopes, "
            f"but is {weight.dtype} {list(weight.shape)}"
        )
    slopes = weight.reshape([-1] + [1] * (input.ndim - 2) if input.ndim else [])
    return where(input > 0, input, input * slopes)


def _elu_grad(grad: Tensor, input: Tensor, alpha: float, scale: float, rate: float) -> Tensor:
    below = input <= 0
    decay = (where(below, input, 0) * rate).exp()  # An overflow would spoil the second derivative.
    return grad * where(below, decay * (alpha * scale * rate), scale)


@pointwise(FLOATS, grads={"input": _elu_grad})
def _elu(input: Array, *, alpha: Array, scale: Array, rate: Array) -> Array:
    return prims.where(input <= 0, prims.expm1(input * rate) * (alpha * scale), input * scale)


@op(forms=FUNCTIONAL, inplace=FUNCTIONAL, elementwise=True)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Replace negative elements by ``alpha * expm1(input)``."""
    return _apply(_elu, input, inplace, alpha=alpha, scale=1.0, rate=1.0)


@op(forms=FUNCTION | FUNCTIONAL, inplace=FUNCTION | FUNCTIONAL, elementwise=True)
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Replace negative elements by ``alpha * expm1(input / alpha)``."""
    if alpha == 0:
        raise RuntimeError("celu: ZeroDivisionError: alpha cannot be 0")
    return _apply(_elu, input, inplace, alpha=alpha, scale=1.0, rate=1 / alpha)


@op(forms=FUNCTION | FUNCTIONAL, inplace=FUNCTION | FUNCTIONAL, elementwise=True)
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return the scaled ``elu`` that keeps mean 0 and variance 1."""
    return _apply(_elu, input, inplace, alpha=_SELU_ALPHA, scale=_SELU_SCALE, rate=1.0)


def _hardtanh_grad(grad: Tensor, input: Tensor, low: float, high: float) -> Tensor:
    return _hardtanh_backward(grad, input, low=low, high=high)


@pointwise(FLOATS, grads={"upstream": _hardtanh_grad, "input": no_slope})
def _hardtanh_backward(upstream: Array, input: Array, *, low: Array, high: Array) -> Array:
    return prims.where((input <= low) | (input >= high), 0, upstream)


@pointwise(REALS, grads={"input": _hardtanh_grad})
def _hardtanh(input: Array, *, low: Array, high: Array) -> Array:
    return prims.where(input < low, low, prims.where(input > high, high, input))


@op(forms=FUNCTIONAL, inplace=FUNCTIONAL, elementwise=True)
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Limit each element to a range. Unlike ``clamp``, its ends get no gradient."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is greater than max_val {max_val}")
    if input.dtype._kind == dtypes.INTEGER:
        min_val, max_val, limits = int(min_val), int(max_val), dtypes.iinfo(input.dtype)
        if min_val < limits.min or max_val > limits.max:
            raise RuntimeError(f"hardtanh: {min_val} and {max_val} must fit in {input.dtype}")
    return _apply(_hardtanh, input, inplace, low=min_val, high=max_val)


@op(forms=FUNCTIONAL, elementwise=True)
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Limit each element to the range from 0 to 6."""
    return _apply(_hardtanh, input, inplace, low=0, high=6)


def _threshold_grad(grad: Tensor, input: Tensor, threshold: float) -> Tensor:
    return _threshold_backward(grad, input, threshold=threshold)


@pointwise(FLOATS, grads={"upstream": _threshold_grad, "input": no_slope})
def _threshold_backward(upstream: Array, input: Array, *, threshold: Array) -> Array:
    return prims.where(input <= threshold, 0, upstream)


@pointwise(REALS, grads={"input": _threshold_grad})
def _threshold(input: Array, *, threshold: Array, value: Array) -> Array:
    return prims.where(input <= threshold, value, input)


@op(forms=FUNCTION | FUNCTIONAL, inplace=FUNCTION | FUNCTIONAL, elementwise=True)
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Replace by ``value`` the elements that are not above ``threshold``."""
    for number in (threshold, value):
        check_fits("threshold", number, dtypes.widened(input.dtype))
    if input.dtype._kind <= dtypes.INTEGER:
        threshold, value = int(threshold), int(value)
    return _apply(_threshold, input, inplace, threshold=threshold, value=value)


def _shrink_grad(grad: Tensor, input: Tensor, lambd: float) -> Tensor:
    return _threshold_grad(grad, input.abs(), lambd)


@pointwise(FLOATS, grads={"input": _shrink_grad})
def _hardshrink(input: Array, *, lambd: Array) -> Array:
    return prims.where(prims.absolute(input) <= lambd, 0, input)


@op(forms=FUNCTION | METHOD | FUNCTIONAL, elementwise=True)
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Replace by zero the elements that are within ``lambd`` of it."""
    # As in a comparison, the number is first rounded to the tensor's dtype.
    return _hardshrink(input, lambd=input.new_full((), lambd))


@pointwise(FLOATS, grads={"input": _shrink_grad})
def _softshrink(input: Array, *, lambd: Array) -> Array:
    return prims.where(prims.absolute(input) <= lambd, 0, input - prims.copysign(lambd, input))


@op(forms=FUNCTIONAL, elementwise=True)
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move each element towards zero by ``lambd``, but not past it."""
    check_kind("softshrink", input.dtype, FLOATS.accepts)
    if not 0 <= lambd <= dtypes.finfo(input.dtype).max:
        raise RuntimeError(f"softshrink: lambd must be from 0 to the dtype's largest, not {lambd}")
    return _softshrink(input, lambd=lambd)


@op(forms=FUNCTIONAL, elementwise=True)
def tanhshrink(input: Tensor) -> Tensor:
    """Return ``input - tanh(input)``."""
    return input - input.tanh()


def _ramp(x: Array) -> Array:
    return prims.where(x < -3, 0, prims.where(x > 3, 6, x + 3))


@pointwise(FLOATS, grads={"input": lambda grad, input: _hardtanh_grad(grad / 6, input, -3, 3)})
def _hardsigmoid(input: Array) -> Array:
    return _ramp(input) / 6


@op(forms=FUNCTIONAL, elementwise=True)
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """Return a ramp from 0 at -3 to 1 at 3."""
    return _apply(_hardsigmoid, input, inplace)


def _hardswish_grad(grad: Tensor, input: Tensor) -> Tensor:
    return where(input <= -3, 0, where(input < 3, grad * (input / 3 + 0.5), grad))


@pointwise(FLOATS, grads={"input": _hardswish_grad})
def _hardswish(input: Array) -> Array:
    return input * _ramp(input) / 6


@op(forms=FUNCTIONAL, elementwise=True)
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return ``input * hardsigmoid(input)``."""
    return _apply(_hardswish, input, inplace)


@op(forms=FUNCTIONAL, elementwise=True)
def softsign(input: Tensor) -> Tensor:
    """Return ``input / (1 + abs(input))``."""
    return input / (input.abs() + 1)


@pointwise(
    FLOATS,
    grads={
        "input": lambda grad, gate: _gated(grad, gate),
        "gate": lambda grad, input, gate: _gated(_gated(grad * input, gate), -gate),
    },
)
def _gated(input: Array, gate: Array) -> Array:
    return input * logistic(gate)


@op(forms=FUNCTIONAL, names=rules.keep)
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """Multiply the first half along ``dim`` by the sigmoid of the second."""
    if not input.ndim or input.shape[wrap_dim(dim, input.ndim)] % 2:
        raise RuntimeError(f"glu: dim {dim} of sizes {list(input.shape)} must have an even size")
    half = input.shape[dim] // 2
    return _gated(input.narrow(dim, 0, half), input.narrow(dim, half, half))


@op(forms=FUNCTIONAL, names=rules.keep)
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """Draw a category from ``logits`` along ``dim``, as a softmax at temperature ``tau``.

    With ``hard`` the draw is one-hot, but has the softmax's gradient. ``eps`` has no effect.
    """
    noise = logits.new_empty(logits.shape).exponential_().log()
    soft = ((logits - noise) / tau).softmax(dim)
    if not hard:
        return soft
    chosen = soft.new_zeros(soft.shape).scatter(dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen + (soft - soft.detach())
