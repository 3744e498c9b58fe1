"""How a kernel's points are shared among threads. These are pure functions of its sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._backends.loop_specs import IGNORED, UNIT, LoopSpec
from rushlight._compiler.symbols import ceil_div

BLOCK = 256
_TERMS_PER_THREAD = 4
_COALESCED, _SECTOR = 32, 8  # Neighbouring columns in a block: as a rule, and at the least.
_ENOUGH_BLOCKS = 512


class Launch(NamedTuple):
    blocks: int
    threads: int
    team: int = 1  # How many threads share each row of a reduction.


def serial_dims(spec: LoopSpec, ordered: bool) -> tuple[int, ...] | None:
    """Return the dims that each thread walks in order, or None if the order is free."""
    for step in spec.steps:
        if step.op == "scan":
            return tuple(range(spec.rank - spec.reduced_rank, spec.rank))
        if step.op == "scatter" and ordered:
            return tuple(dim for dim, stride in enumerate(step.strides) if stride == IGNORED)
    return None


def run_length(spec: LoopSpec) -> int:
    """Return how many neighbours along the last dim a thread of a pointwise kernel takes."""
    direct = [step for step in spec.steps if step.op in ("load", "store")]
    if not spec.rank or any(step.op == "scatter" for step in spec.steps):
        return 1
    if any(step.strides[-1] not in (UNIT, IGNORED) for step in direct):
        return 1
    widest = max((step.dtype.itemsize for step in direct if step.strides[-1] == UNIT), default=4)
    return 8 if widest <= 2 else 4


def launch_for(spec: LoopSpec, shape: Sequence[int], ordered: bool) -> Launch:
    if (serial := serial_dims(spec, ordered)) is not None:
        return _one_each(math.prod(size for dim, size in enumerate(shape) if dim not in serial))
    if not spec.reduced_rank:
        return _one_each(math.prod(shape[:-1]) * ceil_div(math.prod(shape[-1:]), run_length(spec)))
    kept = spec.rank - spec.reduced_rank
    rows, length = math.prod(shape[:kept]), math.prod(shape[kept:])
    team = min(_power_of_two(ceil_div(length, _TERMS_PER_THREAD)), BLOCK)
    if spec.has_columns:  # Neighbouring threads take neighbouring rows, so leave room for those.
        wanted = _power_of_two(ceil_div(_ENOUGH_BLOCKS * BLOCK, rows))
        team = min(team, max(min(wanted, BLOCK // _SECTOR), BLOCK // _COALESCED))
    return Launch(ceil_div(rows, BLOCK // team), BLOCK, team)


def _one_each(count: int) -> Launch:
    return Launch(ceil_div(count, BLOCK), BLOCK)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
