"""The C++ library's kernels: ops of the op table, exported as models are, on canonical shapes.

Pointwise ops take flat operands, reductions take rows, and products take two matrices; C++ does the
broadcasting and permuting. Narrow dtypes are widened, which gives the same results for less code.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rushlight._backends.cpu.host import Target
from rushlight._core import devices, dtypes, memo
from rushlight._cpp import dims
from rushlight._cpp.dims import Dim
from rushlight._cpp.objects import DTYPES, Image
from rushlight._cpp.programs import Input, Program
from rushlight._ops import factories, table
from rushlight._tensor.tensor import Tensor
from rushlight.lazy import mode

POINTWISE, REDUCING, ALONG, PRODUCT = "pointwise", "reducing", "along", "product"

# Pointwise ops that are composites, and so are not found by their declaration.
_COMPOSITES = (
    "square sgn positive round logit pow div floor_divide remainder fmod clamp_min clamp_max rsub "
    "nextafter angle isreal gelu silu mish softplus softsign selu relu6 hardsigmoid "
    "hardswish tanhshrink"
)
_REDUCTIONS = "sum prod mean amax amin argmax argmin any all count_nonzero logsumexp nansum nanmean"
_ALONG = "softmax log_softmax cumsum cumprod"
_NOT_WIDENED = ("nextafter", "lcm", "softsign")
_FLAT, _ROWS = [Dim("count", min=2)], [Dim("rows"), Dim("length")]
_MATRICES = [Dim("rows"), Dim("depth")], [Dim("depth"), Dim("columns")]


@dataclass
class Kernel:
    """One op in every dtype. It is public if it is named as in the op table."""

    name: str
    kind: str
    function: Callable[..., Tensor]
    parameters: Sequence[str] = ("input",)
    programs: list[int] = field(default_factory=list)  # By common dtype; -1 if that is refused.
    results: list[dtypes.dtype] = field(default_factory=list)
    if_empty: float | None = None  # What a reduction of no elements gives, if anything.
    as_halves: int = 0  # A bit for each operand that, if a scalar, is rounded to a half type first.

    @property
    def shapes(self) -> Sequence[Sequence[Dim]]:
        if self.kind == PRODUCT:
            return _MATRICES
        return [_FLAT if self.kind == POINTWISE else _ROWS] * len(self.parameters)


def _op(name: str, **options: Any) -> Callable[..., Tensor]:
    return functools.partial(table.OPS[name].function, **options)


def kernels() -> Iterator[Kernel]:
    for name, entry in table.OPS.items():
        if getattr(entry.body, "is_lowered", False) or name in _COMPOSITES.split():
            parameters = inspect.signature(entry.body).parameters.values()
            yield Kernel(
                name, POINTWISE, _op(name), [x.name for x in parameters if x.default is x.empty]
            )
    for kind, names in ((REDUCING, _REDUCTIONS), (ALONG, _ALONG)):
        yield from (Kernel(name, kind, _op(name, dim=1)) for name in names.split())
    # What the hand-written functions are built on.
    pair, where = ("input", "other"), _op("where")
    yield Kernel("_mm", PRODUCT, _op("mm"), pair)
    yield Kernel("_var", REDUCING, _op("var", dim=1, correction=0))
    yield Kernel("_gelu_tanh", POINTWISE, _op("gelu", approximate="tanh"))
    yield Kernel("_where", POINTWISE, lambda mask, *both: where(mask != 0, *both), ("mask", *pair))
    for rounding in ("trunc", "floor"):
        yield Kernel(f"_div_{rounding}", POINTWISE, _op("div", rounding_mode=rounding), pair)
    for dtype in DTYPES:
        yield Kernel(f"_to_{dtype._name}", POINTWISE, _op("to", dtype=dtype))


def build(target: Target) -> tuple[list[Kernel], bytes]:
    found, image, programs = list(kernels()), Image(target), list[Program]()
    default = dtypes.get_default_dtype()
    try:
        dtypes.set_default_dtype(dtypes.float32)
        with devices.CPU, warnings.catch_warnings(action="ignore"):
            for kernel in found:
                _compile(kernel, image, programs)
    finally:
        dtypes.set_default_dtype(default)
        memo.forget_all()
    return found, image.object_code("library", programs, is_library=True)


def _compile(kernel: Kernel, image: Image, programs: list[Program]) -> None:
    numbers: dict[dtypes.dtype | None, int] = {None: -1}
    for common in DTYPES:
        result = _outcome(kernel, common, 2)
        wide = None if result is None else _computed_in(kernel, common, result.dtype)
        if wide is not None and wide not in numbers:
            numbers[wide] = len(programs)
            inputs = [Input(wide, shape) for shape in kernel.shapes]
            program = Program(lambda *x: [kernel.function(*x)], inputs, image)
            program.cover(_points(tuple(program.dims)))
            assert not any(each.failure for each in program.variants)
            programs.append(program)
        kernel.programs.append(numbers[wide])
        kernel.results.append(common if result is None else result.dtype)
    if kernel.kind == REDUCING and (empty := _outcome(kernel, dtypes.float32, 0)) is not None:
        kernel.if_empty = float(empty[0])
    if kernel.kind == POINTWISE and len(kernel.parameters) == 2:
        kernel.as_halves = sum(_rounds_scalar(kernel, at) << at for at in (0, 1))


_points: Callable[[tuple[Dim, ...]], np.ndarray] = functools.cache(dims.points)


def _outcome(kernel: Kernel, dtype: dtypes.dtype, length: int) -> Tensor | None:
    """Ask Python what the op gives, so that C++ takes and returns the same dtypes."""
    try:
        with mode("eager"):
            ones = factories.ones(2, length, dtype=dtype)
            return kernel.function(*[ones] * len(kernel.parameters))
    except (RuntimeError, TypeError, IndexError):
        return None


def _rounds_scalar(kernel: Kernel, at: int) -> bool:
    """Ask Python, since composites inherit this from their parts."""
    with mode("eager"), contextlib.suppress(RuntimeError):  # Some refuse halves, or mixed dtypes.
        halves = (factories.arange(1, 1024) / 256).to(dtypes.bfloat16)
        scalar = factories.full((), 0.6)
        narrow, wide = (
            kernel.function(*((x, scalar) if at else (scalar, x))) for x in (halves, halves.float())
        )
        return not narrow.equal(wide.to(narrow.dtype))
    return False


def _computed_in(kernel: Kernel, common: dtypes.dtype, result: dtypes.dtype) -> dtypes.dtype:
    if kernel.name in _NOT_WIDENED or kernel.name.startswith("_to_"):
        return common
    if common.is_floating_point or result.is_floating_point:
        return dtypes.widened(common if common.is_floating_point else result)
    return common if common is dtypes.bool_ else dtypes.int64
