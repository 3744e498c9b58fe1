"""The processor that code is generated for."""

from __future__ import annotations

import contextlib
import functools
import os
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

from rushlight._backends.disk_cache import cache_folder
from rushlight._backends.threads import get_num_threads

_USUAL_CACHE_BYTES = 512 * 1024
# The levels of x86-64: each one's vector bytes, and what it needs beyond the level before.
_LEVELS = {
    "x86-64": (16, ""),
    "x86-64-v2": (16, "popcnt ssse3 sse4.2"),
    "x86-64-v3": (32, "avx2 bmi2 f16c fma lzcnt movbe"),
    "x86-64-v4": (64, "avx512bw avx512cd avx512dq avx512vl"),
}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    converts_half: bool
    multiplies_pairs: bool = False  # Of bfloat16s, in one instruction.

    @property
    def masks_stores(self) -> bool:
        """Whether masked stores are quick. With AVX2, AMD's take dozens of cycles."""
        return self.vector_bytes == 64

    @property
    def likes_wide_tiles(self) -> bool:
        """Intel's cores start two 512-bit products a cycle, and narrow tiles leave them waiting."""
        return self.vector_bytes == 64 and not self.cpu.startswith("znver")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")


@functools.cache
def host() -> Target:
    """Return this processor, or the lesser one that ``RUSHLIGHT_CPU`` names."""
    cpu = os.environ.get("RUSHLIGHT_CPU") or "native"
    target = named_target(cpu, "RUSHLIGHT_CPU")
    if cpu in _LEVELS:
        has = llvm.get_host_cpu_features()
        if lacking := [each for each in _LEVELS[cpu][1].split() if not has.get(each)]:
            raise ValueError(f"RUSHLIGHT_CPU is {cpu}, but this processor lacks {lacking[0]}")
    return target


@functools.cache
def _native() -> Target:
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    is_arm = triple.startswith(("aarch64", "arm64"))
    vector_bytes = 64 if features.get("avx512bw") else 32 if features.get("avx2") else 16
    return Target(
        triple,
        llvm.get_host_cpu_name(),
        features.flatten(),
        vector_bytes,
        registers=32 if is_arm or vector_bytes == 64 else 16,
        converts_half=is_arm or bool(features.get("f16c")),
        multiplies_pairs=bool(features.get("avx512bf16")),
    )


def named_target(cpu: str, source: str = "the cpu") -> Target:
    """Return this processor, or a level of x86-64 that many processors share."""
    known = ["native", *(_LEVELS if _native().is_x86 else ())]
    if cpu not in known:
        raise ValueError(f"{source} must be one of {', '.join(known)}, not {cpu!r}")
    if cpu == "native":
        return _native()
    width = _LEVELS[cpu][0]
    return Target(
        _native().triple, cpu, "", width, 32 if width == 64 else 16, converts_half=width > 16
    )


@functools.cache
def cache_bytes() -> int:
    """Return the size of one core's second-level cache, or a common size if the system hides it."""
    with contextlib.suppress(OSError, ValueError):
        text = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return max(1024 * int(text.strip().removesuffix("K")), _USUAL_CACHE_BYTES // 2)
    return _USUAL_CACHE_BYTES


def describe() -> dict[str, str]:
    """Return what ``rushlight info`` says of this back end."""
    return {
        "LLVM": ".".join(map(str, llvm.llvm_version_info)),
        "processor": host().cpu,
        "vector width": f"{8 * host().vector_bytes} bits",
        "threads": str(get_num_threads()),
        "cache folder": str(cache_folder()),
    }
