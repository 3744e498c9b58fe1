"""Samplers that take a varying number of uniforms for each sample.

Where one sample ends in the stream decides where the next begins, so these go element by element.
They are the published algorithms that PyTorch uses too, and so one seed gives the same numbers.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from rushlight._ops.generators import Generator

Uniform = Callable[[], float]
_BATCH = 2**14
_THIRD = float(np.float32(1 / 3))  # As PyTorch rounds it, so that float64 samples agree too.
_LARGE_MEAN = 10  # From here on, rejection beats counting events one by one.


def _one_by_one(
    source: Generator, sample: Callable[..., float], *parameters: np.ndarray
) -> list[float]:
    """Call ``sample(uniform, ...)`` for each element. Each call must draw at least once."""
    count = len(parameters[0])
    samples: list[float] = []

    def batches() -> Iterator[list[float]]:
        while True:  # No more than one for each sample still to come, so none is left over.
            yield source._uniform(min(count - len(samples), _BATCH), double=True).tolist()

    uniform = itertools.chain.from_iterable(batches()).__next__
    for each in zip(*(column.tolist() for column in parameters)):
        samples.append(sample(uniform, *each))
    return samples


def _log(x: float) -> float:
    return math.log(x) if x else -math.inf


def poisson(source: Generator, rate: np.ndarray) -> np.ndarray:
    if not (rate >= 0).all():
        raise RuntimeError("poisson: every rate must be a number that is not negative")
    samples = rate.copy()
    drawn = (rate > 0) & (rate < math.inf)
    samples[drawn] = _one_by_one(source, _poisson, rate[drawn])
    return samples


def _poisson(uniform: Uniform, rate: float) -> float:
    if rate >= _LARGE_MEAN:
        return _large_poisson(uniform, rate)
    events, product, bound = 0, uniform(), math.exp(-rate)
    while product > bound:
        events += 1
        product *= uniform()
    return events


def _large_poisson(uniform: Uniform, rate: float) -> float:
    """Hörmann's transformed rejection with a squeeze (PTRS, 1993), in the paper's symbols."""
    b = 0.931 + 2.53 * math.sqrt(rate)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = uniform() - 0.5, uniform()
        margin = 0.5 - abs(u)
        if margin < 0.013 and v >= margin:
            continue
        k = math.floor((2 * a / margin + b) * u + rate + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return k
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b)
        if k >= 0 and _log(height) <= k * math.log(rate) - rate - math.lgamma(k + 1):
            return k


def binomial(source: Generator, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
    samples = np.where((trials <= 0) | (chance <= 0), 0, np.where(chance >= 1, trials, math.nan))
    drawn = (trials > 0) & (trials < math.inf) & (chance > 0) & (chance < 1)
    samples[drawn] = _one_by_one(source, _binomial, trials[drawn], chance[drawn])
    return samples


def _binomial(uniform: Uniform, trials: float, chance: float) -> float:
    if chance > 0.5:
        return trials - _binomial(uniform, trials, 1 - chance)
    if trials * chance >= _LARGE_MEAN:
        return _large_binomial(uniform, trials, chance)
    # Skip from one success to the next: the gaps are geometric.
    successes, used, log_failure = -1, 0.0, math.log1p(-chance)
    while used <= trials:
        gap = _log(uniform()) / log_failure
        used += math.ceil(gap) if gap < math.inf else gap
        successes += 1
    return successes


def _large_binomial(uniform: Uniform, trials: float, chance: float) -> float:
    """Hörmann's transformed rejection with a squeeze (BTRS, 1993), in the paper's symbols."""
    deviation = math.sqrt(trials * chance * (1 - chance))
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    mode = math.floor((trials + 1) * chance)
    while True:
        u, v = uniform() - 0.5, uniform()
        margin = 0.5 - abs(u)
        k = math.floor((2 * a / margin + b) * u + trials * chance + 0.5) if margin else -1
        if not 0 <= k <= trials:
            continue
        if margin >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        height = v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b)
        ways = _log_factorial_ratio(mode, k) + _log_factorial_ratio(trials - mode, trials - k)
        if _log(height) <= ways + (k - mode) * math.log(chance / (1 - chance)):
            return k


def _log_factorial_ratio(m: float, n: float) -> float:
    """Return log(m! / n!). For large arguments Stirling's formula avoids the cancellation."""
    if min(m, n) < 1e6:
        return math.lgamma(m + 1) - math.lgamma(n + 1)
    return (n + 0.5) * math.log1p((m - n) / n) + (m - n) * (math.log(m) - 1)


def gamma(source: Generator, shape: np.ndarray) -> np.ndarray:
    """Return samples of unit scale. A negative shape gives NaN."""
    samples = np.where(shape >= 0, shape, math.nan)
    drawn = (shape > 0) & (shape < math.inf)
    samples[drawn] = _one_by_one(source, lambda *given: _gamma(source, *given), shape[drawn])
    return samples


def _gamma(source: Generator, uniform: Uniform, shape: float) -> float:
    """Marsaglia and Tsang's method (2000): the cube of a normal sample, if it passes a test."""
    shrink = 1.0
    if shape < 1:
        shrink = (1 - uniform()) ** (1 / shape)
        shape += 1
    centre = shape - _THIRD
    spread = 1 / math.sqrt(9 * centre)
    while True:
        normal = _normal(source, uniform)
        cube = (1 + spread * normal) ** 3
        if cube <= 0:
            continue
        height, square = 1 - uniform(), normal * normal
        if height < 1 - 0.0331 * square * square or (
            math.log(height) < square / 2 + centre * (1 - cube + math.log(cube))
        ):
            return shrink * centre * cube


def _normal(source: Generator, uniform: Uniform) -> float:
    spare, source._spare_normal = source._spare_normal, None
    if spare is not None:
        return spare
    angle, radius = uniform() * math.tau, math.sqrt(-2 * math.log1p(-uniform()))
    source._spare_normal = radius * math.sin(angle)
    return radius * math.cos(angle)
