"""Say what a plan's kernels are: which calls they came from, what they cost, and why they end."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._compiler import inlining, symbols
from rushlight._compiler.kernels import WRITES, Instruction, Kernel
from rushlight._compiler.nodes import IMMEDIATES, Node, View
from rushlight._compiler.symbols import Int, hint, product
from rushlight._core import vendor
from rushlight._runtime.recipes import Recipe

_MEMORY = ("load", "gather", *WRITES)
COPIED = "the whole tensor is copied first, since its old contents are still needed"


@dataclass(frozen=True)
class KernelInfo:
    step: int  # Its place among the plan's steps, and so in a report's ticks.
    kind: str  # "pointwise", "reduction", "scan", "scatter", or as in ``_kind``.
    shares: dict[int, float]  # Of its time, by the position of each call that it does work for.
    boundaries: tuple[tuple[int, str], ...]  # For each result that it stores: the call, and why.
    flops: int
    nbytes: int  # Read and written, counting each element once.


def kernels_of(recipe: Recipe, integers: tuple[int, ...]) -> list[KernelInfo]:
    """Describe a plan's kernels at the sizes of one of its runs."""
    outlines, bind = _outlines(recipe)
    sizes = bind(integers)
    assert sizes is not None
    return [KernelInfo(*each, *sizes[2 * at : 2 * at + 2]) for at, each in enumerate(outlines)]


@functools.lru_cache(maxsize=64)
def _outlines(recipe: Recipe) -> tuple[list[tuple[Any, ...]], symbols.Bind]:
    """Compiling again, only when asked, spares every plan from keeping its graph."""
    trace, _, _, schedule = recipe.compile()
    kernels = [(at, each) for at, each in enumerate(schedule.steps) if isinstance(each, Kernel)]
    makers = {node: kernel for _, kernel in kernels for node in kernel.written}
    outlines = [(at, _kind(x), _shares(x), _boundaries(x, makers)) for at, x in kernels]
    return outlines, trace.compile([n for _, x in kernels for n in (_flops(x), _nbytes(x))])


def _kind(kernel: Kernel) -> str:
    if kernel.attention is not None:
        return "attention"
    if kernel.routine is not None:
        return type(kernel.routine.detail.how).__name__.lower()
    if kernel.matmul is not None:
        return "convolution" if kernel.matmul.detail.window_rows else "product"
    special = next(kernel.instructions("reduce", "scan", "scatter"), None)
    return "pointwise" if special is None else special.op.replace("reduce", "reduction")


def _depth(kernel: Kernel) -> Int:
    if kernel.matmul is None:
        return 0
    part = kernel.matmul.detail.part_depth
    return kernel.operands[1].shape[-2] if part is None else part


def _is_arithmetic(instruction: Instruction) -> bool:
    return instruction.op not in (*IMMEDIATES, *_MEMORY, "watch")


def _call_of(node: Node) -> int:
    """A trap's watch stands in for the result that it watches."""
    return _call_of(node.operands[0].node) if node.op == "watch" else node.call


def _shares(kernel: Kernel) -> dict[int, float]:
    weights: Counter[int] = Counter()
    for each in kernel.code:
        if each.op == "product":
            weights[each.call] += hint(_depth(kernel))
        elif each.op in WRITES:
            weights[_call_of(each.node) if each.node.op == "watch" else each.call] += 1
        elif each.op == "gather":
            weights[each.call] += 1
        elif _is_arithmetic(each):
            weights[each.call] += inlining.cost_of(each.op)
    return {call: weight / weights.total() for call, weight in sorted(weights.items()) if weight}


def _boundaries(kernel: Kernel, makers: dict[Node, Kernel]) -> tuple[tuple[int, str], ...]:
    """A kernel that is not the last to write a node makes the copy that a partial write needs."""
    reasons = (
        (_call_of(x), (x.stored_because or inlining.PARTIAL) if makers[x] is kernel else COPIED)
        for x in kernel.written
    )
    return tuple(dict.fromkeys(reasons))


def _flops(kernel: Kernel) -> Int:
    """Count one for each float op, however costly, at each point of the domain."""
    if kernel.attention is not None:
        return _attention_flops(kernel.operands[1:4], kernel.attention.detail.backward)
    if kernel.routine is not None:
        return _routine_flops(kernel.routine)
    floats = (x for x in kernel.code if _is_arithmetic(x) and x.dtype.is_floating_point)
    each = sum(x.op not in ("product", "cast") for x in floats)
    return product(kernel.shape) * (each + 2 * _depth(kernel))


def _attention_flops(operands: Sequence[View], backward: bool) -> Int:
    (query, key, value), (by_key, by_value) = operands, (3, 2) if backward else (1, 1)
    scores = product(query.shape[:-1]) * key.shape[-2]
    return 2 * scores * (by_key * key.shape[-1] + by_value * value.shape[-1])


def _routine_flops(node: Node) -> Int:
    how = node.detail.how
    if isinstance(how, vendor.Attention):
        return _attention_flops(node.operands[:3], how.backward)
    first, second, result = *(each.shape for each in node.operands), node.detail.results[0][1]
    output, filters = {vendor.FORWARD: (result, second), vendor.BY_INPUT: (first, second)}.get(
        how.kind, (second, result)
    )
    return 2 * product(output) * product(filters[1:])


def _nbytes(kernel: Kernel) -> Int:
    total: Int = 0
    for each in kernel.instructions(*_MEMORY):
        ignored = () if each.op in ("gather", "scatter") else each.access.ignored_dims(kernel.shape)
        count = product(size for dim, size in enumerate(kernel.shape) if dim not in ignored)
        total = total + count * each.dtype.itemsize
    for view in kernel.operands:
        total = total + symbols.smaller(product(view.shape) * view.dtype.itemsize, view.node.nbytes)
    return total
