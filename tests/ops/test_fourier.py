"""Fourier transforms, spectrograms and windows."""

import pytest
import torch
from line_parity import agrees, refuses, works_on_meta

import rushlight as rl

FORMS = [
    "(x(3, 6))",
    "(x(5, 3), 7, 0, 'ortho')",
    "2(x(2, 5, 4), (3, 9), norm='forward')",
    "n(x(4, 3, 5), (-1, 6), (2, 0))",
]
OF_ANY = [f"fft.{name}{form}" for name in ("fft", "ifft", "irfft", "hfft") for form in FORMS] + [
    "fft.fftshift(x(4, 5)), fft.ifftshift(x(4, 5), 1)",
    "x(2, 40).stft(8, 3, 5, x(5), return_complex=True)",
    "x(40).stft(9, center=False, normalized=True, onesided=False, return_complex=False)",
    "x(41).stft(8, 2, 4, center=False, return_complex=True, align_to_window=True)",
]
OF_REAL = [f"fft.{name}{form}" for name in ("rfft", "ihfft") for form in FORMS] + [
    "lib.complex(x(2, 5, 9), x(2, 5, 9)).istft(8, 2, 7, x(7), length=15)",
    "lib.complex(x(8, 9), x(8, 9)).istft(8, center=False, normalized=True, return_complex=True)",
    "lib.complex(x(5, 4), x(5, 4)).istft(8, length=20)",
]


@pytest.mark.parametrize("line", OF_ANY + OF_REAL)
def test_real_inputs(line):
    agrees(line, order=2)
    agrees(line, "float32", tolerance=1e-4)
    works_on_meta(line)


@pytest.mark.parametrize("line", OF_ANY)
def test_complex_inputs(line):
    agrees(line, "complex128", order=2)


@pytest.mark.usefixtures("compiled")
def test_a_long_signal_comes_back_from_its_spectrogram():
    signal, window = rl.randn(2, 16000), rl.hann_window(400)
    spectra = rl.stft(signal, 400, 160, window=window, return_complex=True)
    restored = rl.istft(spectra, 400, 160, window=window, length=16000)
    rl.testing.assert_close(restored, signal)
    assert rl.lazy.metrics.counter_value("aten::stft") == 1


@pytest.mark.usefixtures("every_mode")
def test_windows_that_leave_a_gap_cannot_be_inverted():
    with pytest.raises(RuntimeError, match="overlap add"):
        rl.ones(5, 4, dtype=rl.cfloat).istft(8, window=rl.zeros(8)).tolist()


@pytest.mark.parametrize("length", [1, 2, 7, 8])
def test_frequencies(length):
    agrees(f"fft.fftfreq({length}), fft.rfftfreq({length}, 0.1, dtype=lib.double)", tolerance=1e-7)


@pytest.mark.parametrize("length", [0, 1, 2, 9])
@pytest.mark.parametrize("periodic", [False, True])
def test_windows(length, periodic):
    for name in ("hann", "hamming", "blackman", "bartlett", "kaiser"):
        agrees(f"lib.{name}_window({length}, {periodic})", tolerance=1e-6)
    for name in torch.signal.windows.__all__:
        extra = "a=[0.5, 0.3, 0.1]" if name == "general_cosine" else ""
        agrees(f"lib.signal.windows.{name}({length}, sym={not periodic}, {extra})", tolerance=1e-6)


@pytest.mark.parametrize(
    "line",
    [
        "fft.fft(x(3), 0)",
        "fft.fft(x())",
        "fft.fft(x(3).half())",
        "fft.fft(x(3), norm='unit')",
        "fft.fft2(x(3))",
        "fft.fftn(x(3, 3), dim=(0, 0))",
        "fft.fftn(x(3), (2, 2))",
        "fft.rfft(x(3) * 1j)",
        "fft.irfft(x(1))",
        "x(20).stft(8)",
        "x(20).stft(8, window=x(7), return_complex=True)",
        "x(5, 4).istft(8)",
        "lib.hann_window(-1)",
        "lib.signal.windows.hann(-1)",
        "lib.signal.windows.gaussian(3, std=0)",
    ],
)
def test_bad_arguments_raise(line):
    refuses(line)
