"""Settings that let PyTorch trade accuracy or repeatability for speed. rushlight never does."""

_PRECISIONS = ("highest", "high", "medium")
_precision = "highest"
_deterministic = False


def set_float32_matmul_precision(precision: str) -> None:
    """Say how much precision float32 matrix products may give up. They always keep all of it."""
    global _precision
    if precision not in _PRECISIONS:
        raise RuntimeError(f"the precision must be one of {_PRECISIONS}, not {precision!r}")
    _precision = precision


def get_float32_matmul_precision() -> str:
    """Return what ``set_float32_matmul_precision`` last set."""
    return _precision


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask that a program give the same bits on every run, which it does in any case."""
    global _deterministic
    _deterministic = bool(mode)


def are_deterministic_algorithms_enabled() -> bool:
    """Return what ``use_deterministic_algorithms`` last set."""
    return _deterministic
