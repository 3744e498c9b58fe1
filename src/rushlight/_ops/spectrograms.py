"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from rushlight._core import dtypes, errors, prims
from rushlight._core.layout import Layout
from rushlight._core.names import Names
from rushlight._core.prims import Array
from rushlight._names import rules
from rushlight._names.use import Use
from rushlight._ops import elementwise, fourier
from rushlight._ops.complex_numbers import view_as_real
from rushlight._ops.factories import arange
from rushlight._ops.padding import pad
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

_LEAST_COVER = 1e-11


def _frame(
    name: str,
    like: Tensor,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Tensor | None,
) -> tuple[int, int, Tensor]:
    """Return the hop, the window's own length, and the window centred in ``n_fft`` samples."""
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    if hop <= 0 or not 0 < width <= n_fft:
        raise RuntimeError(
            f"{name}: needs hop_length > 0 and 0 < win_length <= n_fft, "
            f"but they are {hop}, {width} and {n_fft}"
        )
    if window is None:
        window = like.new_ones(width, dtype=like.dtype.to_real())
    elif window.shape != (width,):
        raise RuntimeError(f"{name}: the window has sizes {list(window.shape)}, not [{width}]")
    spare = n_fft - width
    return hop, width, pad(window, (spare // 2, spare - spare // 2))


def _stft_names(use: Use) -> Names:
    """The frames lie along time, and keep its name."""
    parts = (None,) if use["return_complex"] is False else ()
    return (*use.names[:-1], None, use.names[-1], *parts)


@op(autocast=FLOAT32, names=_stft_names)
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """Return the spectrum of each windowed frame of a signal, as ``[batch,] frequency, frame``."""
    elementwise.check_kind("stft", input.dtype, (dtypes.FLOAT, dtypes.COMPLEX))
    if input.ndim not in (1, 2):
        raise RuntimeError(f"stft: expected a signal or a batch of them, not {input.ndim} dims")
    hop, width, window = _frame("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or window.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: a real input needs return_complex; pass return_complex=True")
    if onesided and is_complex:
        raise RuntimeError("stft: the spectrum of a complex input or window cannot be onesided")
    if center:
        if align_to_window is not None:
            raise RuntimeError("stft: align_to_window needs center=False")
        input = pad(input.unsqueeze(0), [n_fft // 2] * 2, pad_mode).squeeze(0)
    if n_fft > input.shape[-1]:
        raise RuntimeError(f"stft: n_fft is {n_fft}, but there are only {input.shape[-1]} samples")
    if align_to_window:
        spare = n_fft - width
        input = pad(input, (spare // 2, spare - spare // 2))
    frames = input.unfold(-1, n_fft, hop) * window
    transform = fourier.fft if is_complex or onesided is False else fourier.rfft
    spectra = transform(frames, norm="ortho" if normalized else None).mT
    return view_as_real(spectra) if return_complex is False else spectra


def _unchanged(input: Layout) -> Signature:
    return Signature(input.shape, input.dtype, [input.dtype])


@formula(_unchanged)
def _cover_check(cover: Array) -> Array:
    return prims.require(
        cover,
        prims.absolute(cover) >= _LEAST_COVER,
        lambda _: RuntimeError("istft: the windows' overlap add is zero at some sample"),
    )


@op(grads={"cover": lambda grad: grad})
def _without_gaps(cover: Tensor) -> Tensor:
    return _cover_check.check(cover).clone()


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    *batch, count, width = frames.shape
    starts = arange(count, device=frames.device) * hop
    places = starts.unsqueeze(1) + arange(width, device=frames.device)
    signal = frames.new_zeros(*batch, width + hop * (count - 1))
    return signal.index_add(-1, places.view(-1), frames.flatten(-2))


@op(names=rules.pattern("... t", input="... _ t"))
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """Return the signal whose ``stft`` is nearest to ``input``, cut or padded to ``length``."""
    if not input.is_complex() or input.ndim not in (2, 3) or not input.numel():
        raise RuntimeError(
            f"istft: expected complex spectra in 2 or 3 dims, not {input.dtype} {list(input.shape)}"
        )
    hop, width, window = _frame("istft", input, n_fft, hop_length, win_length, window)
    if hop > width:
        raise RuntimeError(f"istft: a hop of {hop} leaves gaps between windows of {width}")
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    if input.shape[-2] != (expected := n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(f"istft: expected {expected} frequencies, not {input.shape[-2]}")
    if (onesided and return_complex) or (window.is_complex() and not return_complex):
        raise RuntimeError("istft: a complex signal needs return_complex and a two-sided input")
    transform = fourier.ifft if return_complex else fourier.irfft
    window = window.to(dtypes.widened(window.dtype))  # Or the order of its sums would show.
    frames = transform(input.mT, n_fft, norm="ortho" if normalized else None) * window
    signal = _overlap_add(frames, hop)
    cover = _overlap_add(window.square().expand(frames.shape[-2:]), hop)
    start = n_fft // 2 if center else 0
    end = len(cover) - start if length is None else start + length
    signal = signal[..., start:end] / _without_gaps(cover[start:end])
    if end > len(cover):
        errors.warn("istft: the signal is shorter than length, so zeros follow it")
        signal = pad(signal, (0, end - len(cover)))
    return signal
