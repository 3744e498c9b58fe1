"""Find a step along a line that meets the strong Wolfe conditions.

The search lengthens the step until an interval must hold an acceptable one, and then narrows that
interval. Trial steps are the minima of cubics. It is all arithmetic on Python floats.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_DECREASE = 1e-4  # The share of the initial slope that the loss must really fall by.
_FLATNESS = 0.9  # The share of the initial slope that may be left.
_SMALLEST_MOVE = 1e-9


class Point(NamedTuple):
    step: float
    loss: float
    slope: float
    grad: Any


class StrongWolfe:
    """One search. ``evaluate`` is called once, and then at most ``budget`` more times."""

    def __init__(self, evaluate: Callable[[float], Point], start: Point, budget: int) -> None:
        self.evaluate, self.start, self.budget = evaluate, start, budget
        self.trials = 0

    def run(self, step: float, reach: float) -> Point:
        """Return the best point found. ``reach`` is the most that a step of 1 moves any element."""
        previous, latest = self.start, self.evaluate(step)
        while self.trials < self.budget:
            if self._too_high(latest) or (self.trials > 1 and latest.loss >= previous.loss):
                return self._narrow(previous, latest, reach)
            if self._flat(latest):
                return latest
            if latest.slope >= 0:
                return self._narrow(previous, latest, reach)
            least = latest.step + 0.01 * (latest.step - previous.step)
            step = _cubic_minimum(previous, latest, least, 10 * latest.step)
            previous, latest = latest, self._try(step)
        return self.start if self.start.loss <= latest.loss else latest

    def _narrow(self, first: Point, second: Point, reach: float) -> Point:
        best, other = (first, second) if first.loss <= second.loss else (second, first)
        crept = False  # Whether the last trial was close to an end, and so gained little.
        while self.trials < self.budget and abs(other.step - best.step) * reach >= _SMALLEST_MOVE:
            low, high = sorted((best.step, other.step))
            step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
            near_end = min(high - step, step - low) < margin
            if near_end and (crept or not low < step < high):
                step, near_end = (
                    (high - margin if high - step < step - low else low + margin),
                    False,
                )
            crept = near_end
            trial = self._try(step)
            if self._too_high(trial) or trial.loss >= best.loss:
                best, other = (trial, best) if trial.loss < best.loss else (best, trial)
            elif self._flat(trial):
                return trial
            else:
                overshot = trial.slope * (other.step - best.step) >= 0
                best, other = trial, best if overshot else other
        return best

    def _try(self, step: float) -> Point:
        self.trials += 1
        return self.evaluate(step)

    def _too_high(self, point: Point) -> bool:
        return point.loss > self.start.loss + _DECREASE * point.step * self.start.slope

    def _flat(self, point: Point) -> bool:
        return abs(point.slope) <= -_FLATNESS * self.start.slope


def _cubic_minimum(one: Point, another: Point, low: float, high: float) -> float:
    """Minimize, from ``low`` to ``high``, the cubic with the two points' losses and slopes."""
    left, right = (one, another) if one.step <= another.step else (another, one)
    with np.errstate(all="ignore"):  # A degenerate cubic gives the middle, below.
        width = np.float64(right.step - left.step)
        bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width
        root = np.sqrt(bend * bend - left.slope * right.slope)
        share = (right.slope + root - bend) / (right.slope - left.slope + 2 * root)
        step = right.step - width * share
    return (low + high) / 2 if np.isnan(step) else min(max(float(step), low), high)
