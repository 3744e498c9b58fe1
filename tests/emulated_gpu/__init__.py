"""A stand-in for a GPU, so that the CUDA back end runs where there is none.

Each kernel is compiled by the real NVRTC, whose cubin is thrown away, and by g++, whose code runs.
CuPy, cuBLASLt, cuDNN and NCCL are imitated. This checks our logic, not NVIDIA's side.
"""

import contextlib
from unittest import mock

import rushlight as rl
from emulated_gpu import cublas_lt, cudnn_frontend, cupy_cuda, kernels, nccl
from rushlight._backends.cuda import cublas, cudnn, driver, nvrtc
from rushlight._core import devices
from rushlight.distributed import _nccl

_opened = {}
_real_cubin = nvrtc.cubin


def _cubin(source, architecture):
    assert _real_cubin(source, architecture).startswith(b"\x7fELF")
    return kernels.binary(source)


@contextlib.contextmanager
def installed():
    with (
        mock.patch.object(driver, "probe", lambda: (cupy_cuda.GPUS, "")),
        mock.patch.object(driver, "_cuda", lambda: cupy_cuda),
        mock.patch.object(driver, "opened", _opened),
        mock.patch.object(devices, "has_named_gpu", False),
        mock.patch.object(cublas, "_library", lambda: cublas_lt),
        mock.patch.object(cudnn, "frontend", lambda: cudnn_frontend),
        mock.patch.object(_nccl, "library", lambda: nccl),
        mock.patch.object(nvrtc, "cubin", _cubin),
    ):
        try:
            yield
        finally:
            cupy_cuda.state.limit = cupy_cuda.TOTAL_BYTES
            with contextlib.suppress(Exception):
                rl.lazy.mark_step()
    faults, cupy_cuda.state.faults = cupy_cuda.state.faults, []
    assert not faults
