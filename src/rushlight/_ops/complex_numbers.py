"""Complex numbers and their parts. What has a complex dtype runs on the reference kernels."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes, prims, shapes
from rushlight._core.formats import contiguous_format
from rushlight._core.layout import strided
from rushlight._core.prims import Array
from rushlight._names import rules, shape_rules
from rushlight._ops import copies
from rushlight._ops.elementwise import ANY, REAL_TO_FLOAT, check_kind, no_slope, pointwise
from rushlight._ops.table import FLOAT32, FUNCTION, METHOD, op
from rushlight._tensor.tape import standalone, view_of
from rushlight._tensor.tensor import Tensor


@pointwise(ANY, lowered=False, grads={"input": lambda grad: grad.conj()})
def _conj(input: Array) -> Array:
    return np.conj(input)


@op(names=rules.keep)
def conj(input: Tensor) -> Tensor:
    """Return the complex conjugate, as a copy; a real tensor is returned as it is."""
    return _conj(input) if input.dtype.is_complex else input


@op(inplace=FUNCTION | METHOD, names=rules.keep)
def conj_physical(input: Tensor) -> Tensor:
    """Return ``conj(input)``, which is never a view here."""
    return conj(input)


@op(aliases=["resolve_neg"], names=rules.keep)
def resolve_conj(input: Tensor) -> Tensor:
    """Return ``input``: conjugation is never put off, so there is nothing to resolve."""
    return input


@op(aliases=["is_neg"], names=rules.nameless)
def is_conj(input: Tensor) -> bool:
    """Return False: no tensor has a conjugation or a negation still to be applied."""
    return False


def _paired(grad: Tensor) -> Tensor:
    return view_as_complex(grad.clone(memory_format=contiguous_format))


@op(forms=FUNCTION, grads={"input": _paired}, names=shape_rules.added_last)
def view_as_real(input: Tensor) -> Tensor:
    """Return a view with a new last dim that holds the real and the imaginary part."""
    old = input._layout
    if not old.dtype.is_complex:
        raise RuntimeError(f"view_as_real: expected a complex tensor, not {old.dtype}")
    strides = (*(2 * step for step in old.strides), 1)
    layout = strided(old.device, old.dtype.to_real(), (*old.shape, 2), strides, 2 * old.offset)
    return view_of(input, layout)


# Derivatives of ops with complex results are handed the conjugate of the gradient.
@op(
    forms=FUNCTION,
    grads={"input": lambda grad: view_as_real(conj(grad))},
    autocast=FLOAT32,
    names=lambda use: use.names[:-1],
)
def view_as_complex(input: Tensor) -> Tensor:
    """Return a view that reads a last dim of size 2 as real and imaginary parts."""
    old = input._layout
    if old.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"view_as_complex: expected float32 or float64, not {old.dtype}")
    odd = any(step % 2 and size != 1 for size, step in zip(old.shape, old.strides[:-1]))
    if old.shape[-1:] != (2,) or old.strides[-1] != 1 or odd or old.offset % 2:
        raise RuntimeError(f"view_as_complex: {old} does not hold aligned pairs in its last dim")
    strides = tuple(step // 2 for step in old.strides[:-1])
    layout = strided(old.device, old.dtype.to_complex(), old.shape[:-1], strides, old.offset // 2)
    return view_of(input, layout)


@op(forms=FUNCTION, names=rules.keep)
def real(input: Tensor) -> Tensor:
    """Return a view of the real parts."""
    return view_as_real(input)[..., 0] if input.dtype.is_complex else input


@op(forms=FUNCTION, names=rules.keep)
def imag(input: Tensor) -> Tensor:
    """Return a view of the imaginary parts."""
    if not input.dtype.is_complex:
        raise RuntimeError(f"imag: expected a complex tensor, not {input.dtype}")
    return view_as_real(input)[..., 1]


setattr(Tensor, "real", property(real, lambda self, value: real(self).copy_(value)))  # noqa: B010
setattr(Tensor, "imag", property(imag, lambda self, value: imag(self).copy_(value)))  # noqa: B010


@op(forms=FUNCTION, elementwise=True)
def complex__(real: Tensor, imag: Tensor) -> Tensor:
    """Return complex numbers made of the given parts."""
    if real.dtype is not imag.dtype:
        raise RuntimeError(f"complex: the parts are {real.dtype} and {imag.dtype}")
    shape = shapes.broadcast(real.shape, imag.shape)
    pairs = copies.stack([real.expand(shape), imag.expand(shape)], -1)
    return standalone(view_as_complex(pairs))


@op(forms=FUNCTION, autocast=FLOAT32, elementwise=True)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Return the complex numbers with the given magnitudes and angles."""
    check_kind("polar", abs.dtype, (dtypes.FLOAT,))
    if abs.dtype is not angle.dtype:
        raise RuntimeError(f"polar: abs is {abs.dtype}, but angle is {angle.dtype}")
    return complex__(abs * angle.cos(), abs * angle.sin())


@pointwise(REAL_TO_FLOAT, grads={"input": no_slope})
def _real_angle(input: Array) -> Array:
    upright = prims.where(input == input, 0, input)
    return prims.where(input < 0, math.pi, upright)


@op(elementwise=True)
def angle(input: Tensor) -> Tensor:
    """Return the angle of each number in the complex plane, from -pi to pi."""
    if not input.dtype.is_complex:
        return _real_angle(input)
    # Moving zero along its own axis keeps its angle, and avoids a NaN gradient there.
    real, is_zero = input.real, input == 0
    away = real.new_ones(()).copysign(real.detach()).where(is_zero, real)
    return input.imag.detach().where(is_zero, input.imag).atan2(away)
