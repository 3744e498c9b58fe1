"""Discrete Fourier transforms, as fallbacks on NumPy.

Three transforms do all the work: complex to complex, real to the half of the spectrum that
determines the rest, and back. Each one's derivative is another of the three.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, shapes
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops import elementwise
from rushlight._ops.factories import arange, build
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

Sizes = Sequence[int] | None
Dims = int | Sequence[int] | None
# The norm under which a transform in the other direction is scaled by the same factor.
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _with_sizes(shape: Shape, dims: Shape, sizes: Shape) -> Shape:
    changed = dict(zip(dims, sizes))
    return tuple(changed.get(dim, size) for dim, size in enumerate(shape))


def _sizes(shape: Shape, dims: Shape) -> Shape:
    return tuple(shape[dim] for dim in dims)


def _halved(sizes: Shape) -> Shape:
    return (*sizes[:-1], sizes[-1] // 2 + 1)


def _resized(input: Tensor, dims: Shape, sizes: Shape) -> Tensor:
    """Cut each dim to its size, or extend it with zeros."""
    shape = _with_sizes(input.shape, dims, sizes)
    if shape == input.shape:
        return input
    common = tuple(slice(min(pair)) for pair in zip(shape, input.shape))
    if (kept := input[common]).shape == shape:
        return kept
    result = input.new_zeros(shape)
    result[common] = kept
    return result


def _complex_rule(input: Layout, **options: Any) -> Signature:
    return Signature(input.shape, input.dtype.to_complex(), [input.dtype])


@formula(_complex_rule, lowered=False)
def _fft_c2c(x: Array, *, dims: Shape, norm: Any, inverse: bool) -> Array:
    return (np.fft.ifftn if inverse else np.fft.fftn)(x, axes=dims, norm=norm)


def _whole_grad(grad: Tensor, dims: Shape, norm: str, inverse: bool) -> Tensor:
    """The matrix of the transform is symmetric, so it is its own transpose."""
    return _whole(grad, dims, norm, inverse)


@op(grads={"input": _whole_grad}, history="FftC2C")
def _whole(input: Tensor, dims: Shape, norm: str, inverse: bool) -> Tensor:
    return _fft_c2c(input, dims=dims, norm=norm, inverse=inverse)


def _half_rule(input: Layout, *, dims: Shape, norm: str) -> Signature:
    shape = _with_sizes(input.shape, dims, _halved(_sizes(input.shape, dims)))
    return Signature(shape, input.dtype.to_complex(), [input.dtype])


@formula(_half_rule, lowered=False)
def _fft_r2c(x: Array, *, dims: Shape, norm: Any) -> Array:
    return np.fft.rfftn(x, axes=dims, norm=norm)


def _multiplicity(like: Tensor, dim: int, length: int) -> Tensor:
    """Return how often each frequency of the half spectrum occurs in the whole one."""
    frequencies = arange(length // 2 + 1, device=like.device)
    has_mirror = (frequencies > 0) & (2 * frequencies < length)
    return (has_mirror.to(like.dtype.to_real()) + 1).view([-1] + [1] * (like.ndim - 1 - dim))


def _to_half_grad(grad: Tensor, input_shape: Shape, dims: Shape, norm: str) -> Tensor:
    length = input_shape[dims[-1]]
    shares = grad.conj() / _multiplicity(grad, dims[-1], length)
    return _from_half(shares, dims, _OPPOSITE[norm], length)


@op(grads={"input": _to_half_grad}, history="FftR2C")
def _to_half(input: Tensor, dims: Shape, norm: str) -> Tensor:
    return _fft_r2c(input, dims=dims, norm=norm)


def _real_rule(input: Layout, *, dims: Shape, norm: str, length: int) -> Signature:
    shape = _with_sizes(input.shape, dims[-1:], (length,))
    return Signature(shape, input.dtype.to_real(), [input.dtype.to_complex()])


@formula(_real_rule, lowered=False)
def _fft_c2r(x: Array, *, dims: Shape, norm: Any, length: int) -> Array:
    return np.fft.irfftn(x, (*_sizes(x.shape, dims[:-1]), length), dims, norm)


def _from_half_grad(grad: Tensor, dims: Shape, norm: str, length: int) -> Tensor:
    return _to_half(grad, dims, _OPPOSITE[norm]) * _multiplicity(grad, dims[-1], length)


@op(grads={"input": _from_half_grad}, history="FftC2R")
def _from_half(input: Tensor, dims: Shape, norm: str, length: int) -> Tensor:
    return _fft_c2r(input, dims=dims, norm=norm, length=length)


def _inexact(name: str, input: Tensor) -> Tensor:
    if input.dtype._kind < dtypes.FLOAT:
        input = input.to(dtypes.get_default_dtype())
    if dtypes.widened(input.dtype) is not input.dtype:
        raise elementwise.UnsupportedDtypeError(f"{name} is not implemented for {input.dtype}")
    return input


def _norm(name: str, norm: str | None) -> str:
    if norm is not None and norm not in _OPPOSITE:
        raise RuntimeError(f"{name}: norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    return norm or "backward"


def _extent(name: str, input: Tensor, s: Sizes, dim: Dims, is_half: bool) -> tuple[Shape, Shape]:
    """Return the dims to transform, and the signal's length along each.

    With ``is_half``, the input holds half of a spectrum along the last of them.
    """
    asked = None if s is None else shapes.integers(s)
    if dim is None:
        dims = tuple(range(input.ndim))[-len(asked) :] if asked else tuple(range(input.ndim))
        dims = () if asked == () else dims
    else:
        dims = shapes.wrap_dims(dim, input.ndim)
    if dims and not input.ndim:
        raise IndexError(f"{name}: a 0-d tensor has no dim to transform")
    sizes = list(_sizes(input.shape, dims))
    if is_half and dims:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if asked is not None:
        if len(asked) != len(dims):
            raise RuntimeError(f"{name}: got {len(asked)} lengths for {len(dims)} dims")
        sizes = [own if length == -1 else length for own, length in zip(sizes, asked)]
    if min(sizes, default=1) < 1:
        raise RuntimeError(f"{name}: each length must be positive, but they are {sizes}")
    return dims, tuple(sizes)


def _complex_transform(
    name: str, input: Tensor, s: Sizes, dim: Dims, norm: str | None, *, inverse: bool
) -> Tensor:
    dims, sizes = _extent(name, input, s, dim, False)
    return _whole(_resized(_inexact(name, input), dims, sizes), dims, _norm(name, norm), inverse)


def _of_real(
    name: str, input: Tensor, s: Sizes, dim: Dims, norm: str | None, *, inverse: bool
) -> Tensor:
    if input.is_complex():
        raise RuntimeError(f"{name}: the input must be real, not {input.dtype}")
    (dims, sizes), norm = _extent(name, input, s, dim, False), _norm(name, norm)
    if not dims:
        raise RuntimeError(f"{name}: needs at least one dim to transform")
    signal = _resized(_inexact(name, input), dims, sizes)
    if inverse:
        return _to_half(signal, dims, _OPPOSITE[norm]).conj()
    return _to_half(signal, dims, norm)


def _to_real(
    name: str, input: Tensor, s: Sizes, dim: Dims, norm: str | None, *, inverse: bool
) -> Tensor:
    (dims, sizes), norm = _extent(name, input, s, dim, True), _norm(name, norm)
    if not dims:
        raise RuntimeError(f"{name}: needs at least one dim to transform")
    half = _resized(_inexact(name, input), dims, _halved(sizes))
    if inverse:
        return _from_half(half, dims, norm, sizes[-1])
    return _from_half(half.conj(), dims, _OPPOSITE[norm], sizes[-1])


def _declare(name: str, transform: Any, inverse: bool, summary: str) -> Any:
    """Declare a transform over one dim, two and any number. Return the first."""

    def over_one(
        input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        if n is not None and operator.index(n) < 1:
            raise RuntimeError(f"fft.{name}: the length must be positive, not {n}")
        return transform(f"fft.{name}", input, n, operator.index(dim), norm, inverse=inverse)

    def over_two(
        input: Tensor, s: Sizes = None, dim: Dims = (-2, -1), norm: str | None = None
    ) -> Tensor:
        return transform(f"fft.{name}2", input, s, dim, norm, inverse=inverse)

    def over_any(
        input: Tensor, s: Sizes = None, dim: Dims = None, norm: str | None = None
    ) -> Tensor:
        return transform(f"fft.{name}n", input, s, dim, norm, inverse=inverse)

    declared = []
    bodies: list[Any] = [over_one, over_two, over_any]
    for body, suffix, length in zip(bodies, ("", "2", "n"), "nss"):
        body.__name__ = name + suffix
        body.__doc__ = f"{summary}\n\nThe signal is cut or padded to ``{length}`` along ``dim``."
        declared.append(op(namespace="fft", autocast=FLOAT32, names=rules.keep)(body))
    return declared[0]


fft = _declare("fft", _complex_transform, False, "Return the discrete Fourier transform.")
ifft = _declare("ifft", _complex_transform, True, "Return the inverse Fourier transform.")
rfft = _declare("rfft", _of_real, False, "Return the first half of a real signal's spectrum.")
irfft = _declare("irfft", _to_real, True, "Return the real signal that half a spectrum describes.")
_declare("hfft", _to_real, False, "Return the real spectrum of half a Hermitian signal.")
_declare("ihfft", _of_real, True, "Return half the Hermitian signal of a real spectrum.")


def _shifted(input: Tensor, dim: Dims, direction: int) -> Tensor:
    dims = tuple(range(input.ndim)) if dim is None else shapes.integers(dim)
    return input.roll([direction * (input.size(each) // 2) for each in dims], dims)


@op(namespace="fft", names=rules.keep)
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Move the zero frequency to the middle."""
    return _shifted(input, dim, 1)


@op(namespace="fft", names=rules.keep)
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Move the zero frequency from the middle back to the start."""
    return _shifted(input, dim, -1)


def _frequencies(name: str, n: int, d: float, half: bool, options: dict[str, Any]) -> Tensor:
    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        elementwise.check_kind(name, dtype, (dtypes.FLOAT, dtypes.COMPLEX))
        steps = arange(n // 2 + 1 if half else n, dtype=dtypes.float64, device=device)
        signed = steps if half else steps.where(2 * steps < n, steps - n)
        return (signed / (n * float(d))).to(dtype)

    if (n := operator.index(n)) < 0:
        raise RuntimeError(f"{name}: the length must not be negative, but is {n}")
    return build(make, **options)


@op(namespace="fft", names=rules.new)
def fftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """Return the frequency of each element of ``fft``, for ``n`` samples taken ``d`` apart."""
    return _frequencies("fft.fftfreq", n, d, False, options)


@op(namespace="fft", names=rules.new)
def rfftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """Return the frequency of each element of ``rfft``, for ``n`` samples taken ``d`` apart."""
    return _frequencies("fft.rfftfreq", n, d, True, options)
