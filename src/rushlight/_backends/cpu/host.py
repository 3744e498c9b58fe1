"""The processor that code is generated for."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

from rushlight._backends.threads import get_num_threads


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    converts_half: bool

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")


@functools.cache
def host() -> Target:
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
    )


def cache_folder() -> Path:
    if given := os.environ.get("RUSHLIGHT_CACHE_DIR"):
        return Path(given)
    import platformdirs

    return platformdirs.user_cache_path("rushlight")


def describe() -> dict[str, str]:
    """Return what ``rushlight info`` says of this back end."""
    return {
        "LLVM": ".".join(map(str, llvm.llvm_version_info)),
        "processor": host().cpu,
        "vector width": f"{8 * host().vector_bytes} bits",
        "threads": str(get_num_threads()),
        "cache folder": str(cache_folder()),
    }
