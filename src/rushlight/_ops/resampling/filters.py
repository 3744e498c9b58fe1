"""Which input elements each output element of a resized dim reads, and with what weights.

These tables depend on sizes alone. Each is a pair of arrays of sizes ``(taps, outputs)``: places,
where -1 marks a tap that is unused, and weights. Positions are computed in the image's precision,
as PyTorch's are, since a last bit can decide which pixel is read.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

Table = tuple[np.ndarray, np.ndarray]
_REACH = {"linear": 1, "cubic": 2, "lanczos": 3}  # Pixels on each side that a filter covers.
_INT16_LIMIT, _MOST_FRACTION_BITS = 2**15, 22


@dataclass(frozen=True)
class Resize:
    """The resizing of one dim."""

    inputs: int
    outputs: int
    factor: float | None  # As the user gave it, if it sets the spacing rather than the sizes.
    filter: str
    align_corners: bool
    antialias: bool
    precision: type[np.floating]

    @property
    def spacing(self) -> Any:
        """The distance between outputs, in input pixels."""
        real = self.precision
        if self.align_corners:
            return real(self.inputs - 1) / real(self.outputs - 1) if self.outputs > 1 else real(0)
        return real(1 / self.factor) if self.factor else real(self.inputs) / real(self.outputs)


def cubic_near(distance: Any, slope: float) -> Any:
    """Keys's cubic convolution kernel, up to a distance of 1. It takes arrays or tensors."""
    return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1


def cubic_far(distance: Any, slope: float) -> Any:
    """The same kernel, from a distance of 1 to 2."""
    return ((slope * distance - 5 * slope) * distance + 8 * slope) * distance - 4 * slope


def cubic_weights(past: Any) -> list[Any]:
    """Return the weights of the four pixels round a point that lies ``past`` the second."""
    near = [cubic_near(each, -0.75) for each in (past, 1 - past)]
    return [cubic_far(past + 1, -0.75), *near, cubic_far(2 - past, -0.75)]


def table(resize: Resize) -> Table:
    steps = np.arange(resize.outputs, dtype=resize.precision)
    if resize.antialias:
        return _stretched(resize, steps)
    if resize.filter in _REACH:
        return _interpolating(resize, steps)
    centres = (steps + 0.5 if resize.filter == "nearest-exact" else steps) * resize.spacing
    places = np.minimum(centres.astype(np.float32).astype(np.int64), resize.inputs - 1)[None]
    return places, np.ones(places.shape, resize.precision)


def _interpolating(resize: Resize, steps: np.ndarray) -> Table:
    # One rounding, as from a fused multiply-add.
    wide, spacing = steps.astype(np.float64), float(resize.spacing)
    centres = spacing * wide if resize.align_corners else spacing * (wide + 0.5) - 0.5
    centres = centres.astype(resize.precision)
    if resize.filter == "linear":
        centres = np.maximum(centres, 0)
    below = np.minimum(np.floor(centres), resize.inputs - 1)
    past, reach = np.clip(centres - below, 0, 1), _REACH[resize.filter]
    weights = [1 - past, past] if resize.filter == "linear" else cubic_weights(past)
    places = below.astype(np.int64) + np.arange(1 - reach, 1 + reach)[:, None]
    return np.clip(places, 0, resize.inputs - 1), np.stack(weights)


def _stretched(resize: Resize, steps: np.ndarray) -> Table:
    """Widen the filter to cover every input when shrinking, and drop what falls outside."""
    stretch = max(resize.spacing, resize.precision(1))
    centres, reach = resize.spacing * (steps + 0.5), _REACH[resize.filter] * stretch
    starts = np.maximum((centres - reach + 0.5).astype(np.int64), 0)
    stops = np.minimum((centres + reach + 0.5).astype(np.int64), resize.inputs)
    places = starts + np.arange(max(1, (stops - starts).max()))[:, None]
    distances = np.abs((places.astype(resize.precision) - centres + 0.5) * (1 / stretch))
    used = places < stops
    weights = np.where(used & (distances < _REACH[resize.filter]), _kernel(resize, distances), 0)
    totals = weights.sum(0)
    return np.where(used, places, -1), weights / np.where(totals == 0, 1, totals)


def _kernel(resize: Resize, distances: np.ndarray) -> np.ndarray:
    if resize.filter == "linear":
        return 1 - distances
    if resize.filter == "cubic":
        return np.where(distances < 1, cubic_near(distances, -0.5), cubic_far(distances, -0.5))
    return np.sinc(distances) * np.sinc(distances / _REACH["lanczos"])


def transposed(places: np.ndarray, weights: np.ndarray, inputs: int) -> Table:
    """Return the table that sends each output back to the inputs that it read."""
    taps, readers = np.nonzero(places >= 0)
    order = np.argsort(places[taps, readers], kind="stable")
    taps, readers = taps[order], readers[order]
    sources = places[taps, readers]
    turns = np.arange(len(sources)) - np.searchsorted(sources, sources)
    shape = (turns.max(initial=0) + 1, inputs)
    new_places, new_weights = np.full(shape, -1), np.zeros(shape, weights.dtype)
    new_places[turns, sources], new_weights[turns, sources] = readers, weights[taps, readers]
    return new_places, new_weights


def fixed_point(places: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Return weights for bytes: integers that fit 16 bits, and how many bits are fraction."""
    weights = weights.copy()
    for tap in range(len(places) - 1, 0, -1):  # Taps that meet at an edge are rounded as one.
        repeated = places[tap] == places[tap - 1]
        weights[tap - 1, repeated] += weights[tap, repeated]
        weights[tap, repeated] = 0
    bits, largest = 0, weights.max()
    while bits < _MOST_FRACTION_BITS and int(0.5 + largest * 2 ** (bits + 1)) < _INT16_LIMIT:
        bits += 1
    return (weights * 2**bits + np.copysign(0.5, weights)).astype(np.int32), bits
