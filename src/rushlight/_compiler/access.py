"""Strided accesses, and the one operation on them that fusion needs: restating.

An access maps each point of an iteration domain to a position in a node's row-major elements. A dim
of size 1 is always the constant 1, and its stride is always the constant 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._compiler.symbols import Int, all_same, at_most, hint, is_constant, same, smaller

Shape = tuple[Int, ...]


class Access(NamedTuple):
    strides: Shape
    offset: Int = 0

    def permuted(self, order: Sequence[int]) -> Access:
        return Access(tuple(self.strides[dim] for dim in order), self.offset)

    def matches(self, other: Access) -> bool:
        return self is other or all_same(
            (*self.strides, self.offset), (*other.strides, other.offset)
        )

    def ignored_dims(self, domain: Shape) -> tuple[int, ...]:
        """Return the dims along which the position does not change, but for those of size 1."""
        pairs = enumerate(zip(domain, self.strides))
        return tuple(
            dim for dim, (size, step) in pairs if is_constant(step, 0) and not is_constant(size, 1)
        )

    def memory_order(self) -> list[int]:
        """Return the dims from the largest stride to the smallest; ignored ones come last."""
        return sorted(range(len(self.strides)), key=lambda dim: -hint(self.strides[dim]))


def row_major(shape: Shape) -> Access:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(0 if is_constant(size, 1) else step)
        if len(strides) < len(shape):
            step = size * step
    return Access(tuple(strides[::-1]))


def are_disjoint(first: Access, second: Access, domain: Shape) -> bool:
    def end(access: Access) -> Int:
        return access.offset + 1 + sum((n - 1) * step for n, step in zip(domain, access.strides))

    # One guard serves for both orders.
    return at_most(smaller(end(first) - second.offset, end(second) - first.offset), 0)


@dataclass(slots=True)
class _Run:
    """Neighbouring dims through which an access moves at one pace."""

    length: Int
    step: Int  # Of the access.
    unit: Int  # Of the row-major position.
    reach: Int = 0  # The furthest index along it that the view gets to.


def restate(access: Access, shape: Shape, view: Access, domain: Shape) -> Access | None:
    """Turn an access over ``shape`` into one over ``domain``, or return None if strides cannot.

    ``view`` takes each point of ``domain`` to a row-major position in ``shape``.
    """
    runs = _runs(access, shape)
    if len(runs) <= 1:
        step = runs[0].step if runs else 0
        return Access(
            tuple(each * step for each in view.strides), access.offset + view.offset * step
        )
    offset = access.offset
    for run in runs:
        run.reach = view.offset // run.unit % run.length
        offset = offset + run.reach * run.step
    strides = []
    for size, stride in zip(domain, view.strides):
        if same(stride, 0):
            strides.append(0)
            continue
        run = next(each for each in reversed(runs) if hint(each.unit) <= hint(stride))
        if same(stride, run.unit):
            count = 1
        elif same(stride % run.unit, 0):
            count = stride // run.unit
        else:
            return None
        run.reach = run.reach + (size - 1) * count
        strides.append(count * run.step)
    # An index that ran past the end of one run would carry into the next. The outermost has none.
    if all(at_most(run.reach + 1, run.length) for run in runs[:-1]):
        return Access(tuple(strides), offset)
    return None


def _runs(access: Access, shape: Shape) -> list[_Run]:
    """Return the runs, innermost first."""
    runs: list[_Run] = []
    unit = 1
    for size, step in zip(reversed(shape), reversed(access.strides)):
        if is_constant(size, 1):
            continue
        if runs and same(step, runs[-1].length * runs[-1].step):
            runs[-1].length = runs[-1].length * size
        else:
            runs.append(_Run(size, step, unit))
        unit = unit * size
    return runs
