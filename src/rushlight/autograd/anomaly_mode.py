"""Find the forward line behind an error, or a NaN, in a backward pass."""

from __future__ import annotations

import warnings

__all__ = ["detect_anomaly", "set_detect_anomaly"]

_enabled, _check_nan = False, True


def is_anomaly_enabled() -> bool:
    """Return whether anomaly detection is on. It is one setting for all threads."""
    return _enabled


def is_anomaly_check_nan_enabled() -> bool:
    """Return whether anomaly detection, when on, takes a NaN in a gradient as an error."""
    return _check_nan


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Turn anomaly detection on or off."""
    from rushlight._insight import trap

    global _enabled, _check_nan
    if not (isinstance(enabled, bool) and isinstance(check_nan, bool)):
        raise TypeError(f"set_anomaly_enabled: expected bools, got {enabled!r} and {check_nan!r}")
    trap.set_anomaly_check(enabled, check_nan)
    _enabled, _check_nan = enabled, check_nan


class detect_anomaly:
    """Within this, a backward step that fails warns with the line of its forward op.

    With ``check_nan``, a step that returns a NaN raises ``RuntimeError``. Each step is then a
    barrier; ``rushlight.debug.trap_nonfinite`` is faster, and watches the forward pass too.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        self._before: list[tuple[bool, bool]] = []
        warnings.warn("Anomaly Detection has been enabled, and slows backward passes", stacklevel=2)

    def __enter__(self) -> None:
        self._before.append((is_anomaly_enabled(), is_anomaly_check_nan_enabled()))
        set_anomaly_enabled(True, self.check_nan)

    def __exit__(self, *exception: object) -> None:
        set_anomaly_enabled(*self._before.pop())


class set_detect_anomaly:
    """Turn ``detect_anomaly`` on or off at once; in a ``with`` statement, until the block ends."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = is_anomaly_enabled(), is_anomaly_check_nan_enabled()
        set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_anomaly_enabled(*self._before)
