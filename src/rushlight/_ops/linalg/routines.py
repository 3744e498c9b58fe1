"""Run NumPy's and SciPy's routines on batches of matrices, as counted fallbacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends import reference
from rushlight._core import devices, dtypes
from rushlight._core.graph import Call, Formula
from rushlight._core.layout import packed
from rushlight._core.shapes import Shape
from rushlight._runtime import recording
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor, on_value

Kernel = Callable[..., Sequence[Any]]


class LinAlgError(RuntimeError):
    """The numbers in a matrix do not allow what was asked, as when it is singular."""

    __module__ = "rushlight.linalg"


class Part(NamedTuple):
    """One result of a routine: its sizes after the batch dims, and its dtype."""

    sizes: Shape
    dtype: dtypes.dtype


INFO = Part((), dtypes.int32)  # Zero for success, or else where the routine failed, from 1.


def run(name: str, kernel: Kernel, operands: Sequence[Tensor], *parts: Part) -> tuple[Tensor, ...]:
    """Return what ``kernel`` finds from the operands' arrays, counted as ``aten::name``.

    This stands in for a formula, which can have only one result. The batch dims are those of the
    first operand, a batch of matrices. The kernel must not write to its arguments.
    """
    device, batch = operands[0].device, operands[0]._layout.shape[:-2]
    if any(each.device is not device for each in operands):
        names = " and ".join(str(each.device) for each in operands)
        raise RuntimeError(f"{name}: tensors must be on one device, got {names}")
    layouts = [packed(device, part.dtype, batch + part.sizes) for part in parts]
    if device is devices.META or not any(layout.numel for layout in layouts):
        return tuple(on_value(recording.hollow(layout)) for layout in layouts)
    arrays = _read(Formula(name, kernel, lowered=False), operands)
    with np.errstate(all="ignore"):
        try:
            found = kernel(*arrays)
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"{name.replace('linalg_', 'linalg.')}: {error}") from None
        return tuple(_adopt(x, batch, part, device) for x, part in zip(found, parts, strict=True))


def _read(formula: Formula, operands: Sequence[Tensor]) -> list[np.ndarray]:
    layouts = tuple(each._layout for each in operands)
    values = [each._storage.value for each in operands]
    call = Call(formula, layouts, tuple(x.dtype for x in layouts), {}, layouts[0], layouts[0])
    recording.runs_now(call, values)  # This counts the fallback, and computes what is pending.
    return list(map(reference.view, values, layouts))


def _adopt(found: Any, batch: Shape, part: Part, device: devices.device) -> Tensor:
    """Matrices are stored by columns, as in PyTorch, so that the same views of them work."""
    array = np.broadcast_to(found, batch + part.sizes)
    if len(part.sizes) < 2:
        return host.adopt(np.array(array, part.dtype._numpy, order="C"), device)
    result = host.adopt(np.array(array.mT, part.dtype._numpy, order="C"), device)
    result._layout = result._layout.permute((*range(len(batch)), -1, -2))
    return result


def one_by_one(kernel: Kernel) -> Kernel:
    """Extend a kernel for single matrices to batches, which must not be empty."""

    def batched(*arrays: np.ndarray) -> list[np.ndarray]:
        batch = arrays[0].shape[:-2]
        found = [kernel(*(each[at] for each in arrays)) for at in np.ndindex(batch)]
        return [np.array(part).reshape(batch + np.shape(part[0])) for part in zip(*found)]

    return batched


def spreading_nan(kernel: Kernel) -> Kernel:
    """Give NaN for a matrix that holds one. Pivoting skips it, and leaves plausible numbers."""

    def guarded(a: np.ndarray, *others: np.ndarray) -> Sequence[Any]:
        tainted = np.isnan(a).any((-2, -1))
        if not tainted.any():
            return kernel(a, *others)
        stand_in = np.where(tainted[..., None, None], np.eye(*a.shape[-2:], dtype=a.dtype), a)
        found = [np.array(each) for each in kernel(stand_in, *others)]
        for each in found:
            if each.dtype.kind in "fc":
                each[tainted] = np.nan
        return found

    return guarded


def scipy_linalg(name: str) -> ModuleType:
    try:
        import scipy.linalg
    except ImportError as error:
        raise ImportError(f"{name} needs SciPy: pip install 'rushlight[scipy]'") from error
    return scipy.linalg


def raise_failure(name: str, info: np.ndarray, cause: str) -> None:
    """Raise for the first matrix whose ``info`` is not zero. That number fills ``cause``."""
    if len(failed := np.flatnonzero(info)):
        place = f" (batch element {failed[0]})" if info.ndim else ""
        raise LinAlgError(f"{name}{place}: {cause.format(info.flat[failed[0]])}")
