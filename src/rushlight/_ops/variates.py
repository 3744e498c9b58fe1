"""Draws with a parameter for each element, and the derivatives of the continuous ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes, prims, shapes
from rushlight._names import rules
from rushlight._ops import counting, elementwise, generators, rejection
from rushlight._ops.elementwise import no_slope
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor


def _draw(
    name: str, sample: Callable[..., np.ndarray], generator: Any, *parameters: Tensor
) -> Tensor:
    """Return a float64 sample for each element of the parameters, which have one shape."""
    first = parameters[0]
    for each in parameters:
        if not isinstance(each, Tensor):
            raise TypeError(f"{name}: expected a Tensor, not {type(each).__name__}")
        elementwise.check_kind(name, each.dtype, (dtypes.FLOAT,))
    source = generators.chosen(generator, first.device)
    if first.is_meta:
        return first.new_empty(first.shape, dtype=dtypes.float64)
    arrays = (counting.contents(name, each) for each in parameters)
    columns = [prims.cast(array, dtypes.float64).ravel() for array in arrays]
    return host.adopt(sample(source, *columns).reshape(first.shape), first.device)


@op(forms=FUNCTION, grads={"input": no_slope}, elementwise=True)
def poisson(input: Tensor, generator: Any = None) -> Tensor:
    """Return a Poisson sample for each rate in ``input``."""
    return _draw("poisson", rejection.poisson, generator, input).to(input.dtype)


@op(forms=FUNCTION, grads={}, elementwise=True)
def binomial(count: Tensor, prob: Tensor, generator: Any = None) -> Tensor:
    """Return the successes in ``count`` trials, each of which has the probability ``prob``."""
    for each in (count, prob):
        elementwise.check_kind("binomial", each.dtype, (dtypes.FLOAT,), ValueError)
    if count.dtype is not prob.dtype or count.device is not prob.device:
        raise RuntimeError("binomial: count and prob must have one dtype and one device")
    shape = shapes.broadcast(count.shape, prob.shape)
    parameters = count.expand(shape), prob.expand(shape)
    return _draw("binomial", rejection.binomial, generator, *parameters).to(count.dtype)


# A continuous sample x follows its parameter so that its quantile stays fixed (Figurnov, Mohamed
# and Mnih, 2018). Its slope is then the integral of the score times p(t) / p(x) from x upwards, or
# equally downwards with the sign changed. In the logarithm or the logit of x these densities are
# log-concave, so on the side away from the mode the integrand is smooth and decays. The side is
# chosen as if each shape were larger by one, since a small shape has a plateau that ends abruptly.


@functools.cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for (0, inf): the trapezoid rule in t, after s = exp(t - exp(-t))."""
    step = 0.25
    t = np.arange(-3, 20, step)
    nodes = np.exp(t - np.exp(-t))
    return nodes, step * nodes * (1 + np.exp(-t))


def _tail_integral(
    integrand: Callable[[Tensor], Tensor], slope: Tensor, curvature: Tensor
) -> Tensor:
    """Integrate from 0 to the infinity towards which a log-density with this slope falls."""
    nodes, weights = (host.adopt(each.copy(), slope.device) for each in _quadrature())
    width = (1 + slope.abs() + curvature.sqrt()).reciprocal().detach()
    reach = width.where(slope < 0, -width)
    return (integrand(reach * nodes) * weights * reach).sum(-1)


def _gamma_slope(shape: Tensor, sample: Tensor) -> Tensor:
    a, x = shape.double().unsqueeze(-1), sample.double().unsqueeze(-1)
    score = x.log() - a.digamma()

    def integrand(s: Tensor) -> Tensor:  # At x * exp(s). The clamp keeps that finite.
        return (score + s) * (a * s - x * s.clamp(max=100).expm1()).exp()

    return sample * _tail_integral(integrand, a + 1 - x, x).to(sample.dtype)


def _log_sigmoid(x: Tensor) -> Tensor:
    return x.clamp(max=0) - (-x.abs()).exp().log1p()


def _beta_logit_slope(first: Tensor, total: Tensor, sample: Tensor) -> Tensor:
    """Return how the logit of a Beta(first, total - first) sample moves with its first shape."""
    a, total, x = (each.double().unsqueeze(-1) for each in (first, total, sample))
    log_x, mean_log = x.log(), a.digamma() - total.digamma()
    logit = log_x - (-x).log1p()

    def integrand(s: Tensor) -> Tensor:  # At the logit plus s.
        log_t = _log_sigmoid(logit + s)
        return (log_t - mean_log) * (total * (log_t - log_x) - (total - a) * s).exp()

    slope = a + 1 - (total + 2) * x
    return _tail_integral(integrand, slope, total * x * (1 - x)).to(sample.dtype)


@op(
    grads={"input": lambda grad, input, result: grad * _gamma_slope(input, result)},
    names=rules.keep,
)
def _standard_gamma(input: Tensor, generator: Any = None) -> Tensor:
    """Return a gamma sample of unit scale, never zero, for each shape in ``input``."""
    samples = _draw("standard_gamma", rejection.gamma, generator, input)
    return samples.to(input.dtype).clamp(min=dtypes.finfo(input.dtype).tiny)


def _dirichlet_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    """Each part moves as its beta marginal does, and the others give way in proportion."""
    slope = result * _beta_logit_slope(input, input.double().sum(-1, keepdim=True), result)
    return slope * (grad - (grad * result).sum(-1, keepdim=True))


@op(grads={"input": _dirichlet_grad}, names=rules.keep)
def _sample_dirichlet(input: Tensor, generator: Any = None) -> Tensor:
    """Return a point strictly inside the simplex for each row of concentrations."""
    parts = _draw("sample_dirichlet", rejection.gamma, generator, input)
    parts = parts.clamp(min=dtypes.finfo(dtypes.float64).tiny)
    limits = dtypes.finfo(input.dtype)
    shares = (parts / parts.sum(-1, keepdim=True)).to(input.dtype)
    return shares.clamp(limits.tiny, 1 - limits.eps / 2)
