"""From CUDA C to a cubin, by way of the cache on disk. This needs neither a driver nor a GPU."""

from __future__ import annotations

import ctypes
import functools
from importlib import resources
from typing import Any

from rushlight._backends import disk_cache
from rushlight._backends.cuda import libraries


@functools.cache
def prelude() -> str:
    return resources.files(__package__).joinpath("prelude.cuh").read_text("utf-8")


@functools.cache
def _library() -> Any:
    return ctypes.CDLL(libraries.load("nvrtc"))


@functools.cache
def _version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _library().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def cubin(source: str, architecture: str) -> bytes:
    """Cubins, not PTX, since a driver refuses PTX from an NVRTC that is newer than itself."""
    source = prelude() + source
    key = f"NVRTC {_version()} {architecture}\n{source}"
    return disk_cache.cached(key, lambda: _compile(source, architecture))


def _compile(source: str, architecture: str) -> bytes:
    nvrtc, program = _library(), ctypes.c_void_p()
    options = [
        f"--gpu-architecture={architecture}",
        f"-I{libraries.headers('cudart')}",
        "--std=c++17",
        "--fmad=false",  # Each op rounds its own result.
    ]
    encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        if status := nvrtc.nvrtcCompileProgram(program, len(options), encoded):
            log = _product(program, "ProgramLog").rstrip(b"\0").decode()
            raise RuntimeError(f"NVRTC failed with status {status}: {log}")
        return _product(program, "CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def _product(program: ctypes.c_void_p, name: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{name}Size")(program, ctypes.byref(size))
    contents = ctypes.create_string_buffer(size.value)
    getattr(_library(), f"nvrtcGet{name}")(program, contents)
    return contents.raw
