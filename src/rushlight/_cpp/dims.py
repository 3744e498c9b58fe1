"""Dynamic dims: how they are declared, and at which sizes an export is checked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

_LARGEST = 2**31 - 1
_MOST_POINTS = 2**17
_SWEPT = 4096
_MOST_ELEMENTS = 2**40
_PRIMES = (3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 53, 97, 211, 389, 769, 1543, 6151, 98317)
_TYPICAL = 97


@dataclass(frozen=True)
class Dim:
    """A size that may be anything from ``min`` to ``max``. Dims that share a name are equal."""

    name: str
    _: KW_ONLY
    min: int = 1
    max: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"a dynamic dim's name must be a string, not {self.name!r}")
        if not 1 <= self.min <= (self.min if self.max is None else self.max) <= _LARGEST:
            raise ValueError(f"{self} must have 1 <= min <= max < 2**31")


def allows(dim: Dim, size: int) -> bool:
    return dim.min <= size and (dim.max is None or size <= dim.max)


def points(dims: Sequence[Dim]) -> np.ndarray:
    """Return rows of sizes: all that the dims allow, or a sample if those are too many.

    The most ordinary come first, since a plan made for them rests on no coincidence.
    """
    if not dims:
        return np.zeros((1, 0), np.int64)
    if math.prod((dim.max or math.inf) - dim.min + 1 for dim in dims) <= _MOST_POINTS:
        found = _grid([range(dim.min, (dim.max or 0) + 1) for dim in dims])
    else:
        found = _sample(dims)
    ordered = np.sort(found)
    oddities = (~np.isin(found, _PRIMES)).sum(1) + (ordered[:, 1:] == ordered[:, :-1]).sum(1)
    return found[np.lexsort((abs(np.log(found / _TYPICAL)).sum(1), oddities))]


def _sample(dims: Sequence[Dim]) -> np.ndarray:
    """Take a coarse grid, and a sweep along each dim with the others at a few sizes."""
    powers = [2**bits + step for bits in range(3, 41) for step in (-1, 0, 1)]
    coarse = [*range(1, 13), *_PRIMES, *powers]
    few = (1, 2, 3, 7, _TYPICAL) if len(dims) < 4 else (1, _TYPICAL)
    grids = [[_within(dim, coarse if len(dims) < 3 else few) for dim in dims]]
    for swept in dims:
        sweep = [*range(1, _SWEPT), *coarse]
        grids.append([_within(dim, sweep if dim is swept else few) for dim in dims])
    if len(dims) == 3:
        grids.append([_within(dim, [*coarse[:31], *powers[:66:2]]) for dim in dims])
    found = np.unique(np.concatenate([_grid(each) for each in grids]), axis=0)
    return found[found.prod(1, np.float64) <= _MOST_ELEMENTS]


def _within(dim: Dim, sizes: Sequence[int]) -> list[int]:
    return sorted({*(size for size in sizes if allows(dim, size)), dim.min, dim.max or dim.min})


def _grid(axes: Sequence[Sequence[int]]) -> np.ndarray:
    return np.stack(np.meshgrid(*map(np.array, axes)), -1).reshape(-1, len(axes))
