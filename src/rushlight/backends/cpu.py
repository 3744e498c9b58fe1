"""The processor that kernels are generated for."""

__all__ = ["get_cpu_capability"]


def get_cpu_capability() -> str:
    """Return the vector instructions in use: "AVX512", "AVX2" or "DEFAULT"."""
    from rushlight._backends.cpu.host import host

    return {64: "AVX512", 32: "AVX2"}.get(host().vector_bytes, "DEFAULT")
