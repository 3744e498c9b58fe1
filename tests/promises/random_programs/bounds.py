"""How far apart two correct libraries may be, by running error analysis.

Most ops round once, and sums of small whole numbers do not round at all, so most bounds are zero
and those results must be equal. Any other op may be off by ``ULPS`` units in the last place of the
largest quantity that it handles, and later ops scale that error by their slopes.
"""

import math
from dataclasses import dataclass

import torch

ULPS = 8
FLOAT32_ERROR = ULPS * torch.finfo(torch.float32).eps
EXACT_BELOW = 2**24  # Float32 holds every whole number below this.


@dataclass(frozen=True)
class Bound:
    """What is known of all the elements of one storage."""

    error: float = 0.0  # Absolute.
    gain: float = 0.0  # The largest gradient that a gradient of ones here can give a leaf.
    blur: float = 0.0  # The error of such a gradient, relative to the gain.

    def joined(self, other):
        """Return the bound after elements with the bound ``other`` are written here."""
        error, blur = max(self.error, other.error), max(self.blur, other.blur)
        return Bound(error, self.gain + other.gain, blur)

    def of_gradient(self, seed):
        """Return the error of the leaves' gradients, if none here is larger than ``seed``."""
        size = self.gain * seed
        return size * (self.blur + FLOAT32_ERROR) if self.blur or size >= EXACT_BELOW else 0.0


@dataclass(frozen=True)
class Effect:
    """What an op does to errors. The default suits one that moves or adds elements."""

    slopes: tuple = ()  # For each input, how far a result moves if all its elements move by one.
    rounds: float = 0.0  # The largest quantity handled, if libraries may round differently.
    curve: float = 0.0  # How far the slopes move, relatively, if the inputs move by one.
    fan: float = 1.0  # How much gradient one element may get, where the slopes' mean says less.
    whole: bool = True  # Whether all derivatives are whole numbers.

    def bound(self, result, inputs, bounds):
        error = gain = blur = 0.0
        slopes = self.slopes or [1] * len(inputs)
        for tensor, bound, slope in zip(inputs, bounds, slopes, strict=True):
            error += slope * bound.error
            if tensor.requires_grad:
                fan = max(self.fan, slope * result.numel() / max(tensor.numel(), 1))
                gain += fan * repeats(tensor) * bound.gain
                blur = max(blur, bound.blur)
        if not result.is_floating_point():
            return Bound()
        if error or self.rounds:
            error += ULPS * torch.finfo(result.dtype).eps * max(self.rounds, magnitude(result))
        blur += self.curve * sum(bound.error for bound in bounds)
        if blur or not self.whole:
            blur += FLOAT32_ERROR
        return Bound(error, gain, blur) if gain else Bound(error)


def magnitude(tensor):
    """Return the largest absolute value, counting NaN as infinite."""
    if not tensor.numel():
        return 0.0
    largest = tensor.detach().double().abs().max().item()
    return math.inf if math.isnan(largest) else largest


def is_whole(tensor):
    return not tensor.is_floating_point() or not tensor.detach().frac().any()


def repeats(tensor):
    """Return how many times an expanded tensor shows each of its elements."""
    return math.prod(size for size, step in zip(tensor.shape, tensor.stride()) if not step)


def sum_rounding(terms, count, largest):
    """Return ``Effect.rounds`` for sums of ``count`` products of elements of ``terms``."""
    total = count * largest
    if total < EXACT_BELOW and all(map(is_whole, terms)):
        return 0.0
    return total * drift(count)


def drift(count):
    """Return how much worse than a short sum a long one may be: its errors are a random walk."""
    return max(1.0, math.sqrt(count) / ULPS)
